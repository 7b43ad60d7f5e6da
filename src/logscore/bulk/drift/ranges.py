"""Bins of numbers and times: at the first sample's quantiles, or between given edges."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from logscore._errors import BadInput, Option
from logscore._inputs.categories import is_null
from logscore._inputs.chunks import plain_label
from logscore.bulk.drift.bins import Bin, digits_for, label_of, null_bins
from logscore.bulk.drift.quantiles import quantiles_of
from logscore.bulk.drift.samples import Sample
from logscore.bulk.drift.scale import KEYS, Cut, exact, first_key, key_at, scale_of
from logscore.bulk.drift.sieve import Sieve
from logscore.bulk.drift.values import Kind, kind_of_value, numbers_in, order_of


def _counts(sample: Sample, kind: Kind | None, cuts: list[Cut]) -> list[int]:
    """The nulls, the values below the first cut, and those from each cut to the next."""
    counts, sieves = np.zeros(len(cuts) + 2, np.int64), {}
    for blocks, threads in sample.blocks(partial(numbers_in, kind=kind)):
        for values, nulls in blocks:
            counts[0] += nulls
            if not len(values):
                continue
            if (scale := scale_of(values.dtype)) not in sieves:
                keys = [0, first_key(scale), *(key_at(scale, cut) for cut in cuts)]
                starts = {key: at for at, key in enumerate(keys) if key < KEYS}  # without bins that can hold nothing
                sieves[scale] = list(starts.values()), Sieve(list(starts), sample.threads)
            sieves[scale][1].add(values, threads)
    for places, sieve in sieves.values():
        counts[places] += sieve.counts()
    return counts.tolist()


def _bin(start: Cut | None, end: Cut | None, digits: int) -> Bin:
    low, high = start and start.value, end and end.value
    first, last = label_of(low, digits), label_of(high, digits)
    if start and end:
        if end.is_above and not start.is_above and exact(low) == exact(high):
            return Bin(first, "value", low, high, low)
        return Bin(f"{'[('[start.is_above]}{first}, {last}{')]'[end.is_above]}", "range", low, high)
    label = f"< {last}" if end else f"{'>' if start.is_above else '>='} {first}" if start else "any"
    return Bin(label, "range", low, high)


def _bins(cuts: list[Cut], counts_a: list[int], counts_b: list[int]) -> list[Bin]:
    digits = digits_for(cut.value for cut in cuts)
    return [
        _bin(start, end, digits)._replace(count_a=a, count_b=b)
        for (start, end), a, b in zip(pairwise([None, *cuts, None]), counts_a[1:], counts_b[1:], strict=True)
    ]


def _filled(cuts: list[Cut], counts_a: list[int], counts_b: list[int]) -> list[Bin]:
    bins = [each for each in _bins(cuts, counts_a, counts_b) if each.count_a or each.count_b]
    return bins + null_bins(counts_a[0], counts_b[0])


def truth_bins(a: Sample, b: Sample) -> list[Bin]:
    cuts = [Cut(value, is_above) for value in (False, True) for is_above in (False, True)]
    return _filled(cuts, _counts(a, "numbers", cuts), _counts(b, "numbers", cuts))


def quantile_bins(a: Sample, b: Sample, kind: Kind | None, bins: int) -> list[Bin]:
    quantiles, cuts, totals = quantiles_of(a, kind, bins), [], [0]
    for value, below, equal, is_repeated in quantiles.distinct:
        cuts += [Cut(value), Cut(value, is_above=True)][: 1 + is_repeated]
        totals += [below, below + equal][: 1 + is_repeated]
    return _filled(cuts, [quantiles.nulls, *np.diff([*totals, quantiles.values]).tolist()], _counts(b, kind, cuts))


def _edge(given: Any, kind: Kind | None) -> Any:
    edge = plain_label(given)
    if isinstance(edge, str) and kind == "times":
        try:
            edge = np.datetime64(edge)
        except ValueError:
            raise BadInput(Option("bins"), f" holds {given!r}, which is no ISO 8601 time") from None
    own = order_of(kind_of_value(edge))
    if is_null(edge) or own in ("text", "categories") or kind not in (None, own):
        raise BadInput(Option("bins"), f" holds {given!r}, but its edges must be {kind or 'numbers'}")
    return float(edge) if own == "numbers" and not isinstance(edge, int) else edge


def given_bins(a: Sample, b: Sample, kind: Kind | None, given: list[Any]) -> list[Bin]:
    edges = [_edge(edge, kind) for edge in given]
    for low, high in pairwise(edges):
        if exact(high) < exact(low):
            raise BadInput(Option("bins"), f" must rise, but {label_of(high)} follows {label_of(low)}")
    cuts = [*map(Cut, edges[:-1]), Cut(edges[-1], is_above=True)]
    counts_a, counts_b = (_counts(sample, kind, cuts) for sample in (a, b))
    below, *inner, above = _bins(cuts, counts_a, counts_b)
    return [
        *[below._replace(kind="below")] * bool(below.count_a or below.count_b),
        *inner,
        *[above._replace(kind="above")] * bool(above.count_a or above.count_b),
        *null_bins(counts_a[0], counts_b[0]),
    ]
