"""Reads statistics off a summary's totals, for the whole and for each group."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from logscore._kernels import tally
from logscore._kernels.tally import Role, Tally
from logscore.bulk.keys import KeyedSums
from logscore.bulk.totals import Totals

Array = NDArray[Any]
Result = TypeVar("Result")

SPREAD = int(Role.SPREAD)
LEVELS = (0.0, 0.01, 0.05, 0.1, 0.5, 0.9, 0.95, 0.99, 0.999, 1.0)


class Column(NamedTuple):
    mean: float
    infinite: int
    stderr: float = math.nan
    least: float = math.nan
    most: float = math.nan


class Part(NamedTuple):
    """The statistics of all samples, or of one group."""

    samples: int
    columns: list[Column]
    sketches: list[Array]  # empty where groups are too many
    worst: list[dict[str, Any]]
    weighted: bool
    label_entropy: float  # in nats, of categorical labels
    clusters: int | None
    clustered_stderrs: list[float]

    def quantiles(self, sketch: int, column: Column, levels: tuple[float, ...] = LEVELS) -> dict[float, float]:
        if not self.sketches:
            return {0.0: column.least, 1.0: column.most}
        if column.mean != column.mean:  # unchecked input
            return dict.fromkeys(levels, math.nan)
        return tally.quantiles(self.sketches[sketch], levels, self.weighted, column.least, column.most)


def exp(x: float) -> float:
    return math.inf if x > 709.782712893384 else math.exp(x)


def _columns(row: list[float], roles: tuple[int, ...]) -> list[Column]:
    count, weight, at, columns = row[0], row[1], 3, []
    for role in roles:
        column = Column(row[at] / weight, int(row[at + 1]))
        if role & SPREAD:
            second, least, most = row[at + 3 : at + 6]
            stderr = math.nan
            if count > 1 and math.isfinite(column.mean):
                stderr = 0.0 if least == most else math.sqrt(count / (count - 1) * max(second, 0))
            column = Column(column.mean, column.infinite, stderr, least, most)
        columns.append(column)
        at += 6 if role & SPREAD else 2
    return columns


def _label_entropies(groups: Array, weights: Array, count: int) -> Array:
    groups, weights = groups[weights > 0], weights[weights > 0]
    totals = np.bincount(groups, weights, count)[groups]
    shares = weights / totals
    # The logarithm of a share near 1 comes from the other classes' weight.
    others = np.bincount(groups, np.where(shares > 0.75, 0, shares), count)[groups]
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.where(shares > 0, shares * np.where(shares > 0.75, np.log1p(-others), np.log(shares)), 0)
    return 0 - np.bincount(groups, terms, count)


def _clustered_errors(table: KeyedSums, groups: Array | None, count: int) -> Array:
    """For each group, its number of clusters and then the standard error of each column."""

    def total(values: Array) -> Array:
        return values.sum(keepdims=True) if groups is None else np.bincount(groups, values, count)

    def each(values: Array) -> Array:
        return values if groups is None else values[groups]

    weights = table.sums[:, 0]
    clusters, weight = total(weights > 0), total(weights)
    found = [clusters]
    with np.errstate(all="ignore"):
        for sums in table.sums.T[1:]:
            deviations = weights * each(total(sums) / weight)
            deviations -= sums
            deviations /= each(weight)
            deviations *= deviations
            found.append(np.where(clusters > 1, np.sqrt(clusters / (clusters - 1) * total(deviations)), np.nan))
    return np.stack(found, axis=1)


class Statistics:
    """A snapshot. Part 0 is the whole, and part g + 1 is group g."""

    def __init__(self, totals: Totals | None) -> None:
        rows, details = totals.tally.state() if totals else (np.zeros((1, 1)), [])
        if totals is None or not rows[:, 0].any():
            raise ValueError("the mean is over no samples: there are none, or all are ignored or have weight 0")
        self.form, self.roles, self.weighted = totals.form, totals.tally.roles, totals.weighted
        self.ids, self.numbers = dict(totals.ids), dict(totals.groups.numbers)
        groups = len(self.numbers)
        if groups:
            whole = Tally(self.roles, totals.worst)
            whole.absorb(rows, details, np.zeros(groups, np.int32))
            whole_row, whole_detail = whole.state()
            rows = np.concatenate([whole_row, rows])
            details = whole_detail + (details if groups <= tally.MOST_DETAILED_GROUPS else [])
        if rows[0, 1] == math.inf:
            raise ValueError("the weights add up to more than float64 holds; scale them down")
        self.rows, self.details = rows, details
        self.entropies = self.errors = None
        if totals.classes.numbering.size:
            keys, weights = totals.classes.numbering.keys, totals.classes.sums[:, 0]
            by_class = np.bincount(keys & 0xFFFFFFFF, weights) if groups else weights
            self.entropies = _label_entropies(np.zeros(len(by_class), np.intp), by_class, 1)
            if groups:
                self.entropies = np.append(self.entropies, _label_entropies(keys >> 32, weights, groups))
        if self.form.clustered:
            self.errors = _clustered_errors(totals.clusters, None, 1)
            if groups:
                table = totals.clusters_in_groups
                self.errors = np.concatenate(
                    [self.errors, _clustered_errors(table, table.numbering.keys >> 32, groups)]
                )

    def part(self, number: int) -> Part:
        row = self.rows[number].tolist()
        sketches, samples = self.details[number] if number < len(self.details) else ([], np.empty(0))
        records: Any = samples.tolist()
        worst = [
            {"index": index, "id": self.ids[serial], "value": value}
            if serial in self.ids
            else {"index": index, "value": value}
            for value, index, serial in sorted(records, key=lambda sample: (-sample[0], sample[1]))
        ]
        entropy = math.nan if self.entropies is None else float(self.entropies[number])
        errors: list[Any] = [None] if self.errors is None else self.errors[number].tolist()
        clusters, *stderrs = errors
        columns = _columns(row, self.roles)
        return Part(int(row[0]), columns, sketches, worst, self.weighted, entropy, clusters and int(clusters), stderrs)


class GroupResults(Mapping[Any, Result]):
    """A read-only dict from key to result. Results are made on demand, since there may be millions."""

    def __init__(self, statistics: Statistics, make: Callable[[Part], Result]) -> None:
        self._statistics, self._make = statistics, make
        self._counts = statistics.rows[1:, 0]

    def __getitem__(self, key: Any) -> Result:
        number = self._statistics.numbers[key]
        if not self._counts[number]:
            raise KeyError(key)
        return self._make(self._statistics.part(number + 1))

    @cached_property
    def _keys(self) -> list[Any]:
        keys = [key for key, count in zip(self._statistics.numbers, self._counts.tolist(), strict=True) if count]
        named = [key for key in keys if key is not None]
        with suppress(TypeError):  # keys of several types stay in order of appearance
            named = sorted(named)
        return named + [None] * (len(keys) - len(named))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._counts))

    def __repr__(self) -> str:
        return f"<{len(self):,} groups>"

    def largest(self, limit: int) -> list[tuple[Any, Result]]:
        """The groups with the most samples, largest first."""
        keys = list(self._statistics.numbers)
        numbers = np.argsort(-self._counts, kind="stable")[: min(limit, len(self))].tolist()
        numbers.sort(key=lambda number: (-self._counts[number], str(keys[number])))
        return [(keys[number], self[keys[number]]) for number in numbers]
