"""The panels of a picture. Each draws on the axes that it is given."""

import math
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from logscore.bulk.output.words import quoted, unmarked

Array = NDArray[Any]

BARS = 50
SHOWN_TAIL = 1e-4  # of the weight, at the small end, is folded into the first bar
CURVE_POINTS = 2000  # more than a panel has pixels
RARE = 0.1  # if most predicted rates are lower, they get logarithmic axes
BLUE, GREY, RED, GREEN, ORANGE = "#2b6cb0", "#4a5568", "#c53030", "#2f855a", "#dd6b20"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for all text that may hold a user's


def finish(axes: Any, title: str) -> None:
    """The legend stands above the axes, where nothing that is drawn can cross it."""
    has_legend = bool(axes.get_legend_handles_labels()[0])
    if has_legend:
        tight = {"borderaxespad": 0, "columnspacing": 1.2, "handlelength": 1.6, "handletextpad": 0.5}
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize="small", **tight)
    axes.set_title(unmarked(title), pad=20 if has_legend else 6, **LITERAL)
    axes.spines[["top", "right"]].set_visible(False)


def _histogram(axes: Any, pairs: Array, edges: Array, total: float) -> None:
    """Each bucket's weight is spread over its width, since bars do not end where buckets do."""
    values, weights = pairs.T
    half_widths = np.ldexp(1.0, np.frexp(values)[1] - 8) * (values != 0)
    ends = np.stack([values - half_widths, values + half_widths], axis=1).ravel()
    reached = np.repeat(np.cumsum(np.append(0, weights)), 2)[1:-1]
    below = np.concatenate([[0], np.interp(edges[1:-1], ends, reached), reached[-1:]])
    axes.stairs(100 * np.diff(below) / total, edges, fill=True, color=BLUE, alpha=0.75)
    axes.set_ylabel("% of samples")


def distribution(axes: Any, pairs: Array, mean: float, quantiles: dict[float, float], name: str) -> None:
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
    axes.set_xlabel(name)
    finish(axes, "Distribution" + (f" ({', '.join(notes)})" if notes else ""))


def changes(axes: Any, pairs: Array, quantiles: dict[float, float]) -> None:
    reach = 1.05 * max(-quantiles[0.0], quantiles[1.0]) or 1
    _histogram(axes, pairs, np.linspace(-reach, reach, BARS + 2), pairs[:, 1].sum())
    axes.set_yscale("log")
    axes.set_xlabel("probability of the true class, b - a")
    finish(axes, "Change in probability")


def reliability(axes: Any, bins: list[dict[str, Any]], ece: float, is_binary: bool) -> None:
    predicted, observed = (np.array([each[name] for each in bins]) for name in ("predicted", "observed"))
    rates = np.concatenate([predicted, observed])
    low, high = -0.02, 1.02
    if 0 < np.median(predicted) < RARE:
        low, high = rates[rates > 0].min() / 1.5, rates.max() * 1.5
        axes.set(xscale="log", yscale="log")
    axes.plot([low, high], [low, high], color=GREY, linewidth=0.8, label="calibrated")
    fits = (predicted > low) & (observed > low)
    axes.plot(predicted[fits], observed[fits], "o-", color=BLUE, markersize=4, label="bins of equal weight")
    if not fits.all():
        edge = np.maximum([predicted[~fits], observed[~fits]], low)
        axes.plot(*edge, "v", color=RED, clip_on=False, label="a rate of 0")
    axes.set(xlim=(low, high), ylim=(low, high))
    axes.set_xlabel("predicted rate" if is_binary else "probability of the top class")
    axes.set_ylabel("observed rate" if is_binary else "accuracy")
    finish(axes, f"Reliability (ECE {ece:.3g})")


def _name_rows(axes: Any, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(unmarked, names)), **LITERAL)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=5)


def intervals(axes: Any, rows: list[tuple[str, float, float, float, str]], line: float) -> None:
    """A row is a name, a value, its interval's ends and a colour. What cannot be drawn is written."""
    for place, (_, value, low, high, colour) in enumerate(rows):
        if math.isfinite(value):
            axes.plot(value, place, "o", color=colour)
            # An untested group's interval is wide and says little, so it does not set the scale.
            add = axes.add_artist if colour == GREY and place else axes.add_line
            add(Line2D([low, high], [place, place], marker="|", color=colour))
        else:
            text = "undefined" if math.isnan(value) else f"{value:g}"
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.text(
                1, place, text, color=RED, ha="right", va="center", bbox=box, transform=axes.get_yaxis_transform()
            )
    if math.isfinite(line):
        axes.axvline(line, color=GREY, linewidth=0.8, zorder=0)
    _name_rows(axes, [row[0] for row in rows])
    axes.get_yticklabels()[0].set_fontweight("bold")
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_color(RED if row[-1] == RED else label.get_color())
    axes.grid(axis="y", alpha=0.25)


def curve(axes: Any, x: Array, values: Array, lows: Array, highs: Array, is_worse: Array, line: float) -> None:
    """`x` ascends. Values that are not finite leave a gap, and a mark at the top."""
    finite = np.isfinite(values)
    if is_worse[finite].any():
        axes.plot(x[is_worse & finite], values[is_worse & finite], "o", color=RED, ms=4, zorder=3, label="b is worse")
    if not finite.all():
        top = {"transform": axes.get_xaxis_transform(), "color": RED, "label": "not finite"}
        axes.plot(x[~finite], np.full((~finite).sum(), 0.98), "^", **top)
    values, lows, highs = (np.where(np.isfinite(each), each, np.nan) for each in (values, lows, highs))
    if len(x) > CURVE_POINTS:  # the extremes of neighbours look the same as them all, and are drawn at once
        starts = np.linspace(0, len(x), CURVE_POINTS // 2, endpoint=False).astype(int)
        values = np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)], 1).ravel()
        x, lows, highs = (
            each.repeat(2) for each in (x[starts], np.fmin.reduceat(lows, starts), np.fmax.reduceat(highs, starts))
        )
    axes.fill_between(x, lows, highs, color=BLUE, alpha=0.2, linewidth=0)
    gaps = np.pad(np.isnan(values), 1, constant_values=True)
    axes.plot(x, values, color=BLUE, linewidth=1.2, marker=".", markevery=gaps[:-2] & gaps[2:])  # where no line shows
    if math.isfinite(line):
        axes.axhline(line, color=GREY, linewidth=0.8, zorder=0)
    if x.dtype.kind == "M":
        concise: Any = dates.ConciseDateFormatter
        axes.xaxis.set_major_formatter(
            concise(axes.xaxis.get_major_locator(), show_offset=False)
        )  # it names only the end


def shares(axes: Any, bins: list[dict[str, Any]]) -> None:
    places = np.arange(len(bins))
    for side, shift, colour in (("a", -0.2, BLUE), ("b", 0.2, ORANGE)):
        axes.barh(places + shift, [each[f"share_{side}"] for each in bins], 0.4, color=colour, label=side)
    _name_rows(axes, [quoted(each["bin"], 32) for each in bins])
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set_xlabel("share of the sample")
    finish(axes, "Bins")


def terms(axes: Any, bins: list[dict[str, Any]]) -> None:
    """An infinite term, which only arises without smoothing, is written."""
    values = np.array([each["psi"] for each in bins])
    bars = axes.barh(range(len(bins)), np.where(np.isfinite(values), values, 0), 0.8, color=GREY)
    axes.bar_label(bars, ["" if math.isfinite(value) else f" {value:g}" for value in values], color=RED)
    _name_rows(axes, [""] * len(bins))
    axes.set_xlim(left=0)
    axes.set_xlabel("term of the PSI")
    finish(axes, "What moved")
