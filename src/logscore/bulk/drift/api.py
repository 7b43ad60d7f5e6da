"""One call for two unpaired samples, wherever they live."""

import math
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from logscore._docstrings import with_shared_parameters
from logscore._driver.team import default_threads
from logscore._errors import BadInput, Option
from logscore.bulk.drift.bins import BINS, MOST_BINS, Bin
from logscore.bulk.output.drift import Drift
from logscore.measures import js_divergence, kl_divergence
lazy from logscore.bulk.drift.counting import counted


def _checked_bins(bins: Any) -> int | str | list[Any]:
    if isinstance(bins, Integral) and 2 <= int(bins) <= MOST_BINS:
        return int(bins)
    if isinstance(bins, str) and bins == "categories":
        return bins
    wanted = f' must be a number from 2 to {MOST_BINS:,}, the edges of 1 to {MOST_BINS:,} bins, or "categories"'
    if isinstance(bins, str | Mapping | Set) or not isinstance(bins, Iterable):
        raise BadInput(Option("bins"), f"{wanted}, not {bins!r:.80}")
    if not 2 <= len(edges := list(bins)) <= MOST_BINS + 1:
        raise BadInput(Option("bins"), f"{wanted}, not a sequence of {len(edges):,}")
    return edges


def _measured(bins: list[Bin], smoothing: float, base: float | None, inputs: dict[str, Any] | None) -> Drift:
    counts = np.array([[each.count_a for each in bins], [each.count_b for each in bins]])
    totals, (a, b) = counts.sum(1), counts + smoothing
    kl, reverse = (kl_divergence(p, q, kind="counts", base=base) for p, q in ((b, a), (a, b)))
    p, q = a / a.sum(), b / b.sum()
    with np.errstate(all="ignore"):
        terms = np.where(p == q, 0, np.abs(q - p) * np.log1p(np.abs(q - p) / np.minimum(p, q)))
    figures = zip(*(counts / totals[:, None]).tolist(), (terms / math.log(base or math.e)).tolist(), strict=True)
    return Drift(
        count_a=int(totals[0]),
        count_b=int(totals[1]),
        kl=kl,
        js=js_divergence(a, b, kind="counts", base=base),
        psi=kl + reverse,
        base=base,
        smoothing=smoothing,
        bins=[
            each._asdict() | {"share_a": share_a, "share_b": share_b, "psi": term}
            for each, (share_a, share_b, term) in zip(bins, figures, strict=True)
        ],
        inputs=inputs,
    )


@with_shared_parameters
def drift(
    a: Any,
    b: Any,
    *,
    column: str | int | None = None,
    bins: int | Iterable[Any] | Literal["categories"] = BINS,
    smoothing: float = 0.5,
    base: float | None = None,
    where: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    threads: int | None = None,
    progress: bool = True,
) -> Drift:
    """How far sample b has moved from sample a: the KL, JS and PSI between their bins, and the bins that moved most.

    Parameters
    ----------
    a, b : array_like, column, data frame, path or list of paths
        Two unpaired samples of any lengths, of numbers, times or categories. Files are read in flat memory.
    column : column name, optional
        Which column of the data frames or files to compare. It is needed if they have several.
    bins : int, sequence or "categories", default 20
        How many bins to make at the exact quantiles of a, where a repeated quantile is a bin of its own; or their
        edges, closed as in `numpy.histogram`. Text and categoricals get a bin for each value, and with "categories"
        numbers do too. Nulls, and values beyond given edges, get bins if there are any.
    smoothing : float, default 0.5
        Is added to each count. With 0, a bin that only one sample has makes the PSI infinite.
    {shared}

    Returns
    -------
    Drift

    Examples
    --------
    >>> result = drift([1, 2, 3, 4, 5, 6], [1, 4, 5, 5, 6, 7, 8, 9], bins=2)
    >>> [(each["bin"], each["count_a"], each["count_b"]) for each in result.bins]
    [('< 4', 3, 1), ('>= 4', 3, 7)]
    >>> round(result.psi, 4), result.moved(1)[0]["bin"]
    (0.5365, '< 4')
    >>> drift("last_week/", "this_week/", column="p")  # doctest: +SKIP
    """
    if not isinstance(smoothing, Real) or not 0 <= smoothing < 1e300:
        raise BadInput(Option("smoothing"), f" must be a finite number of at least 0, not {smoothing!r}")
    if not isinstance(column, str | int | None):
        raise TypeError(f"column must be one column's name, not this {type(column).__name__}")
    kl_divergence([1.0], [1.0], base=base, threads=threads)  # checks them before anything is read
    checked, files = _checked_bins(bins), (format, encoding, header)
    found, inputs = counted(a, b, column, checked, where, files, threads or default_threads(), progress)
    return _measured(found, float(smoothing), base, inputs)
