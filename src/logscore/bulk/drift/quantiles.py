"""Finds a sample's exact quantiles in flat memory.

Each pass counts the keys in fine cells, and the next looks only at the cells that hold a quantile. Once those have few
enough keys, it keeps them and sorts them. Two passes are enough for most samples.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from logscore._errors import BadInput
from logscore.bulk.drift.samples import Sample
from logscore.bulk.drift.scale import KEYS, first_key, scale_of, value_at
from logscore.bulk.drift.sieve import FineSieve
from logscore.bulk.drift.values import Array, Kind, Numbers, no_common_type, numbers_in
from logscore.bulk.sources.rows import Field

CELL_BITS, LEAST_CELL_BITS = 18, 6  # for all the brackets of a pass, and for one
MOST_KEPT = 1 << 21
SORTED_AT_ONCE = 1 << 17  # which is quicker than a second pass


class Quantile(NamedTuple):
    value: Any
    below: int  # values
    equal: int
    is_repeated: bool


class Quantiles(NamedTuple):
    distinct: list[Quantile]  # in order, without levels 0 and 1
    values: int
    nulls: int


class _Bracket(NamedTuple):
    """The keys from `low` to `high`, of which the sample has `size`, and `below` before them."""

    low: int
    high: int
    below: int
    size: Any


class _Misfit(Exception):
    """Carries a type that holds a block which the present one does not, with the block and a value that was lost."""


def _on_scale(field: Field, kind: Kind | None, scale: np.dtype[Any]) -> list[Numbers]:
    """A sample's files, or the blocks of a CSV file, may differ in type."""
    blocks = numbers_in(field, kind)
    for at, (values, nulls) in enumerate(blocks):
        if scale_of(values.dtype) != scale:
            with np.errstate(invalid="ignore"):
                cast = values.astype(scale)
                is_lost = np.where(values == values, cast.astype(values.dtype) != values, cast == cast)
            if scale.kind in "iu":
                is_lost |= (cast < 0) != (values < 0)
            if is_lost.any():
                raise _Misfit(scale_of(values.dtype), field, values[is_lost.argmax()])
            blocks[at] = Numbers(cast, nulls)
    return blocks


def _ranks(count: int, bins: int) -> list[int]:
    """As in `numpy.quantile` with method="higher"."""
    return [-(-level * (count - 1) // bins) for level in range(bins + 1)]


def _among(ranks: list[int], below: int, size: int) -> list[int]:
    return ranks[bisect_left(ranks, below) : bisect_left(ranks, below + size)]


class _Pass:
    def __init__(self, brackets: list[_Bracket], room: int, threads: int) -> None:
        """Keeps the keys of the smallest brackets, as far as there is `room`."""
        by_size = sorted(brackets, key=lambda bracket: bracket.size)
        held = accumulate(bracket.size for bracket in by_size)
        self.kept = {bracket for bracket, total in zip(by_size, held, strict=True) if total <= room}
        bits = max(LEAST_CELL_BITS, CELL_BITS - (len(brackets) - len(self.kept) - 1).bit_length())
        self.brackets, self.segments = brackets, {0: (0, 0, False)}  # a shift, cells and whether to keep, by first key
        for bracket in brackets:
            reach, is_kept = bracket.high - bracket.low, bracket in self.kept
            shift = max(0, reach.bit_length() - bits)
            cells = 0 if is_kept else (reach >> shift) + 1
            self.segments |= {bracket.low: (shift, cells, is_kept), bracket.high + 1: (0, 0, False)}
        self.segments.pop(KEYS, None)
        shifts, sizes, marks = zip(*self.segments.values(), strict=True)
        room = sum(bracket.size for bracket in self.kept)
        self.sieve = FineSieve(list(self.segments), shifts, sizes, marks, room, threads)

    def narrowed(self, ranks: list[int], name: str) -> Iterator[_Bracket]:
        """The cells, or the single keys, that hold the ranks."""
        counts, kept = self.sieve.counts(), self.sieve.kept()
        extremes = dict(zip(self.segments, zip(*self.sieve.extremes(), strict=True), strict=True))
        for bracket in self.brackets:
            (shift, cells, is_kept), (least, most) = self.segments[bracket.low], extremes[bracket.low]
            own, counts = counts[:cells], counts[cells:]
            keys, kept = np.split(kept, [kept.searchsorted(np.uint64(bracket.high), "right") * is_kept])
            if own.sum() + len(keys) != bracket.size:
                raise BadInput(f"{name}: its values changed between two readings")
            wanted = np.array(_among(ranks, bracket.below, bracket.size), np.int64) - bracket.below
            if is_kept:
                found = np.unique(keys[wanted])
                firsts, ends = (keys.searchsorted(found, side).tolist() for side in ("left", "right"))
                for key, first, end in zip(found.tolist(), firsts, ends, strict=True):
                    yield _Bracket(key, key, bracket.below + first, end - first)
                continue
            totals: Array = own.cumsum()
            for cell in np.unique(totals.searchsorted(wanted, "right")).tolist():
                low, below = bracket.low + (cell << shift), bracket.below + int(totals[cell] - own[cell])
                yield _Bracket(max(low, least), min(low + (1 << shift) - 1, most), below, int(own[cell]))


def _sift(sample: Sample, kind: Kind | None, scale: np.dtype[Any], sieve: FineSieve) -> int:
    """Returns the number of rows."""
    rows = 0
    for blocks, threads in sample.blocks(partial(_on_scale, kind=kind, scale=scale)):
        for values, nulls in blocks:
            sieve.add(values, threads)
            rows += len(values) + nulls
    return rows


def _select(sample: Sample, kind: Kind | None, scale: np.dtype[Any], bins: int) -> Quantiles:
    whole = _Bracket(first_key(scale), KEYS - 1, 0, sample.size)
    sweep = _Pass([whole], SORTED_AT_ONCE, sample.threads)
    rows, count = _sift(sample, kind, scale, sweep.sieve), sweep.sieve.total()
    sweep.brackets, ranks = [whole._replace(size=count)], _ranks(count, bins)
    found = list[_Bracket]()
    while True:
        brackets = list(sweep.narrowed(ranks[1:-1], sample.name))
        found += [bracket for bracket in brackets if bracket.low == bracket.high]
        if not (brackets := [bracket for bracket in brackets if bracket.low < bracket.high]):
            break
        sweep = _Pass(brackets, MOST_KEPT, sample.threads)
        _sift(sample, kind, scale, sweep.sieve)
    distinct = [
        Quantile(value_at(scale, key), below, size, size == count or len({*_among(ranks, below, size)}) > 1)
        for key, _, below, size in sorted(found)
    ]
    return Quantiles(distinct, count, rows - count)


def quantiles_of(sample: Sample, kind: Kind | None, bins: int) -> Quantiles:
    def first_scale(field: Field) -> np.dtype[Any] | None:
        return next((scale_of(values.dtype) for values, _ in numbers_in(field, kind) if len(values)), None)

    first = sample.first(first_scale)
    tried = [np.dtype(np.float64) if first is None else first]
    while True:
        try:
            return _select(sample, kind, tried[-1], bins)
        except _Misfit as misfit:
            scale, field, value = misfit.args
            if scale in tried:
                raise no_common_type(field, value) from None
            tried.append(scale)
