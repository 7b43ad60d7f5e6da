"""Results as pictures: the headline, and then rows of panels."""

import io
import math
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Annotation

from logscore.bulk.output import headlines, panels
from logscore.bulk.output.drift import Drift
from logscore.bulk.output.panels import BLUE, GREEN, GREY, LITERAL, RED
from logscore.bulk.output.results import Comparison, Report
from logscore.bulk.output.sections import SHOWN_ROWS, shown_bins
from logscore.bulk.output.slicing import Slicing
from logscore.bulk.output.words import quoted, unit_of, unmarked

PLOTTED_GROUPS = 20
PANELS_IN_A_ROW = 2
WIDTH, PANEL_HEIGHT, LINE_HEIGHT = 13, 3.8, 0.24  # inches
TITLE_LETTERS, LINE_LETTERS = 85, 130
AXIS_NAMES = {
    "difference": "log loss, b - a ({}), with 95% interval",
    "log_loss": "log loss ({}), with standard error",
    "kl": "KL(a || b) ({}), with standard error",
}


class Picture(Figure):
    """A notebook shows a plain Figure only once pyplot is in use, and pyplot keeps each of its figures for ever."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


class Panel(NamedTuple):
    draw: Callable[[Any], None]
    rows: int = 0  # of text

    @property
    def height(self) -> float:
        return max(PANEL_HEIGHT, 1.5 + LINE_HEIGHT * self.rows)


def _estimate(measure: str, figure: Callable[[str], Any]) -> tuple[Any, Any, Any]:
    """The value and its interval's ends, of one slice or of arrays of them."""
    value = figure(measure)
    if measure == "difference":
        return value, *figure("interval")
    error = figure("kl_stderr" if measure == "kl" else "stderr")
    return value, value - error, value + error


def _reference(slicing: Slicing) -> float:
    return 0.0 if slicing.measure == "difference" else float(getattr(slicing.result, slicing.measure))


def _axis_name(slicing: Slicing) -> str:
    return AXIS_NAMES[slicing.measure].format(unit_of(slicing.result.base))


def _title(slicing: Slicing) -> str:
    names = ", ".join(quoted(name, max(8, 44 // len(slicing.names))) for name in slicing.names)
    return f"By {names}" if slicing.result.groups else "Difference"


def _curve(axes: Any, slicing: Slicing, positions: Any) -> None:
    order = np.argsort(positions)
    order = order[np.isfinite(positions[order])]
    columns = {name: column.T for name, column in slicing.result.groups.columns().items()}
    arrays = (positions, *_estimate(slicing.measure, columns.__getitem__), slicing.are_among(slicing.worse))
    x, values, lows, highs, is_worse = (each[order] for each in arrays)
    panels.curve(axes, x, values, lows, highs, is_worse, _reference(slicing))
    left_out = "\ngroups with no position are not drawn" * (len(order) < len(positions))
    period = ", {} to {}".format(*x[[0, -1]].astype("M8[D]")) if x.dtype.kind == "M" else ""
    axes.set_xlabel(unmarked(quoted(slicing.names[0], 44)) + period + left_out, **LITERAL)
    axes.set_ylabel(_axis_name(slicing).replace(", with", ",\nwith"))
    panels.finish(axes, _title(slicing))


def _intervals(axes: Any, slicing: Slicing, parts: list[tuple[Any, Any]], notes: tuple[str, ...]) -> None:
    verdict = slicing.result.verdict(slicing.margin) if slicing.measure == "difference" else ""
    named = [("all", slicing.result, verdict)]
    named += [(slicing.name_of(key, 32), part, slicing.findings.get(key, "")) for key, part in parts]
    colours = {"worse": RED, "better": GREEN, "untested": GREY}
    rows = [
        (
            f"{name} ({part.count:,}{f', {finding}' * (finding in colours)})",
            *_estimate(slicing.measure, partial(getattr, part)),
            colours.get(finding, BLUE),
        )
        for name, part, finding in named
    ]
    panels.intervals(axes, rows, _reference(slicing))
    axes.set_xlabel("\n".join([_axis_name(slicing), *notes[:1], *notes[2:]]))
    panels.finish(axes, _title(slicing))


def _groups(slicing: Slicing) -> Panel:
    if len(slicing.result.groups) > PLOTTED_GROUPS and slicing.series is not None:
        return Panel(partial(_curve, slicing=slicing, positions=slicing.series))
    parts, notes = slicing.shown(PLOTTED_GROUPS) if slicing.result.groups else ([], ())
    return Panel(partial(_intervals, slicing=slicing, parts=parts, notes=notes), len(parts) + len(notes))


def _report(report: Report, slicing: Slicing) -> list[Panel]:
    found = list(map(_groups, slicing.with_margins()))
    if report.reliability and report.ece is not None:
        diagram = partial(panels.reliability, bins=report.reliability, ece=report.ece, is_binary=report.classes <= 2)
        found.append(Panel(diagram))
    name = f"log loss of a sample ({unit_of(report.base)})"
    losses = report._sketches[0], report.log_loss, report.quantiles
    return [*found, Panel(lambda axes: panels.distribution(axes, *losses, name))]


def _comparison(result: Comparison, slicing: Slicing) -> list[Panel]:
    found = list(map(_groups, slicing.with_margins() or [slicing] * (result.delta_p is not None)))
    if result.kl is not None and result.kl_quantiles is not None:
        name = f"KL(a || b) of a sample ({unit_of(result.base)})" + ", a lower bound" * (result.tail_mass is not None)
        divergences = result._sketches[0], result.kl, result.kl_quantiles
        found.append(Panel(lambda axes: panels.distribution(axes, *divergences, name)))
    if result.delta_p is not None:
        found.append(Panel(partial(panels.changes, pairs=result._sketches[-1], quantiles=result.delta_p["quantiles"])))
    return found


def _contents(result: Any, margin: float | str) -> tuple[list[str], list[Panel]]:
    if isinstance(result, Drift):
        bins, notes = shown_bins(result, SHOWN_ROWS)
        both = [Panel(partial(panel, bins=bins), len(bins)) for panel in (panels.shares, panels.terms)]
        return [*headlines.of_drift(result), *notes], both
    if not result._sketches:
        raise ValueError("among so many groups, a single one keeps no distribution to plot")
    slicing = Slicing(result, margin)
    if isinstance(result, Report):
        return headlines.of_report(result), _report(result, slicing)
    return headlines.of_comparison(slicing), _comparison(result, slicing)


def draw(result: Any, margin: float | str) -> Figure:
    lines, found = _contents(result, margin)
    title = textwrap.wrap(unmarked(lines[0]), TITLE_LETTERS)
    rest = [piece for line in lines[1:] for piece in textwrap.wrap(unmarked(line), LINE_LETTERS)]
    heights = [0.1 + LINE_HEIGHT * len(title + rest)]
    rows = [found[start : start + PANELS_IN_A_ROW] for start in range(0, len(found), PANELS_IN_A_ROW)]
    heights += [max(panel.height for panel in row) for row in rows]
    figure = Picture(figsize=(WIDTH, math.fsum(heights)), layout=ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.08))
    head, *strips = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat
    first = head.text(
        0.01, 1 - 0.1 / heights[0], "\n".join(title), va="top", fontsize="large", fontweight="bold", **LITERAL
    )
    below: Any = {"xycoords": first, "xytext": (0, -5), "textcoords": "offset points", "va": "top", "linespacing": 1.5}
    head.add_artist(Annotation("\n".join(rest), (0, 0), **below, **LITERAL))
    for strip, row in zip(strips, rows, strict=True):
        for axes, panel in zip(strip.subplots(1, len(row), squeeze=False)[0], row, strict=True):
            panel.draw(axes)
    return figure
