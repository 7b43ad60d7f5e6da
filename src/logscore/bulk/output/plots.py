"""Results as pictures."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._extras import require
from logscore.bulk.output.results import Comparison, Report
from logscore.bulk.output.text import name_of, ranking_of, unit_of, what_was_cut

PLOTTED_GROUPS = 20
BARS = 50
SHOWN_TAIL = 1e-4  # of the weight, at the small end, is folded into the first bar
BLUE, GREY, RED, GREEN = "#2b6cb0", "#4a5568", "#c53030", "#2f855a"


def _histogram(axes: Any, pairs: NDArray[Any], edges: NDArray[Any], total: float) -> None:
    """Each bucket's weight is spread over its width, since bars do not end where buckets do."""
    values, weights = pairs.T
    half_widths = np.ldexp(1.0, np.frexp(values)[1] - 8) * (values != 0)
    ends = np.stack([values - half_widths, values + half_widths], axis=1).ravel()
    reached = np.repeat(np.cumsum(np.append(0, weights)), 2)[1:-1]
    below = np.concatenate([[0], np.interp(edges[1:-1], ends, reached), reached[-1:]])
    axes.stairs(100 * np.diff(below) / total, edges, fill=True, color=BLUE, alpha=0.75)
    axes.set_ylabel("% of samples")


def _distribution(axes: Any, pairs: NDArray[Any], mean: float, quantiles: dict[float, float], name: str) -> None:
    """On a logarithmic axis, which leaves 0 and infinity to the title."""
    total = pairs[:, 1].sum()
    notes = [f"{100 * weight / total:.3g}% are {value:g}" for value, weight in pairs if value in (0, math.inf)]
    shown = pairs[(pairs[:, 0] > 0) & (pairs[:, 0] < math.inf)]
    if len(shown):
        least = shown[np.searchsorted(np.cumsum(shown[:, 1]), SHOWN_TAIL * shown[:, 1].sum()), 0]
        _histogram(axes, shown, np.geomspace(least / 1.1, shown[-1, 0] * 1.1, BARS + 1), total)
        axes.set_xscale("log")
        marks = (("median", quantiles[0.5], ":"), ("mean", mean, "-"), ("99%", quantiles[0.99], "--"))
        for label, value, style in marks:
            if 0 < value < math.inf:
                axes.axvline(value, color=GREY, linestyle=style, linewidth=1.2, label=f"{label} {value:.3g}")
        if axes.lines:
            axes.legend(frameon=False)
    axes.set_xlabel(name)
    axes.set_title("Distribution" + (f" ({', '.join(notes)})" if notes else ""))


def _changes(axes: Any, pairs: NDArray[Any], quantiles: dict[float, float]) -> None:
    reach = 1.05 * max(-quantiles[0.0], quantiles[1.0]) or 1
    _histogram(axes, pairs, np.linspace(-reach, reach, BARS + 2), pairs[:, 1].sum())
    axes.set_yscale("log")
    axes.set_xlabel("probability of the true class, b - a")
    axes.set_title("Change in probability")


def _intervals(axes: Any, parts: list[tuple[str, Any]], points: Sequence[tuple[float, float]], line: float) -> None:
    """`points` holds a value and its margin for each part. What cannot be drawn is written."""
    for place, (value, margin) in enumerate(points):
        colour = BLUE if line != 0 else RED if value - margin > 0 else GREEN if value + margin < 0 else GREY
        if math.isfinite(value):
            axes.errorbar(
                value, place, xerr=margin if math.isfinite(margin) else None, fmt="o", color=colour, capsize=3
            )
        else:
            text = "undefined" if math.isnan(value) else f"{value:g}"
            axes.text(0.98, place, text, color=RED, ha="right", va="center", transform=axes.get_yaxis_transform())
    if math.isfinite(line):
        axes.axvline(line, color=GREY, linewidth=0.8, zorder=0)
    axes.set_yticks(
        range(len(parts)), [f"{name} ({part.count:,})" for name, part in parts], parse_math=False, usetex=False
    )
    axes.get_yticklabels()[0].set_fontweight("bold")
    axes.set_ylim(len(parts) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="y", alpha=0.25)


def draw(result: Report | Comparison, path: str | os.PathLike[str] | None) -> Any:
    figures = require("matplotlib.figure", "plot")
    if not result._sketches:
        raise ValueError("among so many groups, a single one keeps no distribution to plot")
    ranking = ranking_of(result.groups, PLOTTED_GROUPS)
    parts: list[tuple[str, Any]] = [("all", result), *((name_of(key, 28), part) for key, part in ranking.shown)]
    has_labels = isinstance(result, Comparison) and result.delta_p is not None
    panels = 3 if has_labels else 1 + (len(parts) > 1)
    figure = figures.Figure(figsize=(5.4 * panels + 0.6, max(4, 1.6 + 0.24 * len(parts))), layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False)[0]
    unit, last = unit_of(result.base), axes[-1]
    if isinstance(result, Report):
        name, value = "log loss", result.log_loss
        _distribution(axes[0], result._sketches[0], value, result.quantiles, f"log loss of a sample ({unit})")
        points = [(part.log_loss, part.stderr) for _, part in parts]
    else:
        name, value = "KL(a || b)", result.kl
        _distribution(axes[0], result._sketches[0], value, result.kl_quantiles, f"{name} of a sample ({unit})")
        points = [(part.kl, part.kl_stderr) for _, part in parts]
    if isinstance(result, Comparison) and result.delta_p is not None:
        _changes(axes[1], result._sketches[1], result.delta_p["quantiles"])
        _intervals(last, parts, [(part.difference, part.interval[1] - part.difference) for _, part in parts], 0)
        last.set_xlabel(f"log loss, b - a ({unit}), with 95% interval")
        last.set_title("Difference (b is better to the left of 0)")
    elif panels > 1:
        _intervals(last, parts, points, value or math.nan)
        last.set_xlabel(f"{name} ({unit}), with standard error")
        last.set_title("By group")
    if ranking.cut:
        figure.supxlabel("; ".join(what_was_cut(ranking)), x=0.99, ha="right", fontsize="medium", color=GREY)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{result.count:,} samples, mean {name} {value:.5g} {unit}", fontweight="bold")
    if path is not None:
        figure.savefig(path)
    return figure
