"""A snapshot of a summary's figures, for the whole and for each group."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from logscore._inputs.keys import key_value
from logscore.bulk.output.base import Ranking, Result
from logscore.bulk.output.deferred import deferred
from logscore.bulk.summary.accumulator import Array, Columns
from logscore.bulk.summary.by import NAMELESS, in_key_order
from logscore.bulk.summary.gates import Evidence
from logscore.bulk.summary.moments import Moments
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.totals import Totals

Figures = dict[str, Any]

TOGETHER = 1024  # slices
NUMPY_TYPES = (np.generic, np.ndarray)


@dataclass(frozen=True)
class Reading[R: Result]:
    """How the accumulators' figures become a result."""

    kind: type[R]
    numbers: Callable[[Options, Figures], Figures]  # serves one slice, and arrays of many alike
    result: Callable[[Options, Figures], R]  # of one slice, whose figures include those numbers


def result_from[R: Result](kind: type[R], figures: Figures) -> R:
    """Takes the figures that are named like its fields."""
    named = {name: figures[name] for name in kind.__dataclass_fields__ if name in figures}
    return kind(**{name: each.item() if isinstance(each, NUMPY_TYPES) else each for name, each in named.items()})


def bits_per_byte(nats: Any, figures: Figures) -> Any:
    """From the mean loss. NaN if there are no bytes."""
    length = figures.get("length")
    return None if length is None else nats / np.where(length, length * np.log(2), np.nan)


class Statistics[R: Result]:
    """Slice 0 is the whole, and slice g + 1 is group g."""

    def __init__(
        self,
        totals: Totals | None,
        options: Options,
        reading: Reading[R],
        margin: Callable[[tuple[str, ...], Reading[R]], R] | None,
    ) -> None:
        moments = None if totals is None else totals.moments.figures(len(totals.groups))
        if totals is None or moments is None or not moments.counts[0]:
            raise ValueError("the mean is over no samples: there are none, or all are ignored or have weight 0")
        self.options, self.reading, self.margin, form = options, reading, margin, totals.layout.form
        self.moments, self.keys, self.numbers = moments, list(totals.groups.keys), dict(totals.groups.numbers)
        others = {name: each for name, each in totals.accumulators.items() if name != Moments.name}
        self._others = [each.figures(len(self.keys)) for each in others.values()]
        columns = totals.inputs.get("columns") or {}
        self._shared = {"classes": form.classes, "columns": columns}
        self.by_names = form.by_names or (str(columns.get("by", NAMELESS)),) * form.grouped
        self._runs: dict[int, Figures] = {}
        self.inputs = None
        if totals.inputs:
            classes = options.labels or (None if form.classes or options.kind == "loglik" else (0, 1))
            self.inputs = {"files": 0, "columns": None, "classes": classes and list(classes), "encoding": None}
            self.inputs |= totals.inputs | {
                "left_out": totals.inputs.get("left_out", 0) + totals.seen - int(moments.counts[0])
            }
            if totals.classes:
                self.inputs["classes"] = list(totals.classes.labels)
            if form.classes == 2 and totals.classes and "calibration" in others:
                self.inputs["positive"] = totals.classes.labels[totals.classes.slots.index(1)]

    def _with_numbers(self, figures: Figures) -> Figures:
        with np.errstate(all="ignore"):
            return figures | self.reading.numbers(self.options, figures | self._shared)

    def _figures_around(self, run: int) -> Figures:
        """The fields that many slices give in little more time than one: arrays, and the evidence."""
        if run not in self._runs:
            found = self.columns(np.arange(run * TOGETHER, min((run + 1) * TOGETHER, len(self.keys) + 1)))
            named = ((name, found.get(name)) for name in self.reading.kind.__dataclass_fields__)
            self._runs[run] = {name: each for name, each in named if isinstance(each, np.ndarray | Evidence)}
        return self._runs[run]

    def deferred_result(self, number: int) -> R:
        run, at = divmod(number, TOGETHER)
        known = {name: each.item(at) for name, each in self._figures_around(run).items() if name != "_evidence"}
        return deferred(self.reading.kind, known, partial(self.result, number))

    def result(self, number: int = 0) -> R:
        found = self.moments(number)
        for figures in self._others:
            found |= figures(number)
        if number and "difference" in self.moments.names:
            found["_evidence"] = self._figures_around(number // TOGETHER)["_evidence"].at(number % TOGETHER)
        if not number:
            found |= {
                "groups": GroupResults(self) if self.keys else {},
                "by_names": self.by_names,
                "inputs": self.inputs,
            }
        return self.reading.result(self.options, self._with_numbers(found) | self._shared)

    def columns(self, numbers: Array, every: bool = False) -> Figures:
        """`every`: also from the accumulators that give their figures one slice at a time."""
        found = self.moments.columns(numbers)
        for figures in self._others:
            if isinstance(figures, Columns) or (every and hasattr(figures, "columns")):
                found |= figures.columns(numbers)
            elif every:
                names = [name for name, value in figures(0).items() if isinstance(value, Real)]
                rows = [[each[name] for name in names] for each in map(figures, numbers.tolist())]
                found |= {
                    name: np.array(column, float) for name, column in zip(names, zip(*rows, strict=True), strict=True)
                }
        return self._with_numbers(found)


class GroupResults[R: Result](Mapping[Any, R]):
    """A read-only dict from key to result. Results are made on demand, since there may be millions."""

    def __init__(self, statistics: Statistics[R]) -> None:
        self._statistics, self._counts = statistics, statistics.moments.counts[1:]

    def __getitem__(self, key: Any) -> R:
        number = self._statistics.numbers.get(key_value(key))
        if number is None or not self._counts[number]:
            raise KeyError(key)
        return self._statistics.deferred_result(number + 1)

    @cached_property
    def _order(self) -> Array:
        """The groups' numbers, by key."""
        return in_key_order(
            self._statistics.keys, np.flatnonzero(self._counts).tolist(), len(self._statistics.by_names)
        )

    def _keys_of(self, numbers: Array) -> list[Any]:
        return list(map(self._statistics.keys.__getitem__, numbers.tolist()))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys_of(self._order))

    def __len__(self) -> int:
        return int(np.count_nonzero(self._counts))

    def __repr__(self) -> str:
        return f"<{len(self):,} groups>"

    def columns(self) -> dict[str, Array]:
        """Each figure that is a number, as an array in the order of the keys. `interval` has two columns."""
        found, whole = self._statistics.columns(self._order + 1, every=True), self._statistics.result()
        names = (name for name in whole.__dataclass_fields__ if getattr(whole, name) is not None)
        columns = {name: np.stack(found[name], 1) if name == "interval" else found.get(name) for name in names}
        return {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}

    def margin(self, names: tuple[str, ...]) -> R:
        assert self._statistics.margin is not None
        return self._statistics.margin(names, self._statistics.reading)

    def _evidence(self, numbers: Array) -> Evidence:
        return self._statistics.columns(numbers + 1)["_evidence"]  # type: ignore[no-any-return]

    def regressions(self, margin: float | str) -> list[Any]:
        numbers = np.flatnonzero(self._counts)
        return self._keys_of(numbers[self._evidence(numbers).regressions(margin)])

    def untested(self) -> list[Any]:
        return self._keys_of(self._order[~self._evidence(self._order).is_tested])

    def ranking(self, limit: int) -> Ranking:
        """All the groups, largest first; or if they are more than `limit`, the worst, worst first."""
        keys, numbers = self._statistics.keys, np.flatnonzero(self._counts)
        counts, figures = self._counts[numbers], self._statistics.columns(numbers + 1)
        measure = next(name for name in ("difference", "log_loss", "kl") if name in figures)
        values, worse = figures[measure], np.zeros(len(numbers), int)  # 1: by itself, 2: among all the groups
        if evidence := figures.get("_evidence"):
            worse[evidence.is_worse()] = 1
            worse[evidence.regressions(0)] = 2
        if len(numbers) <= limit:
            order = np.array(sorted(range(len(numbers)), key=lambda at: (-counts[at], str(keys[numbers[at]]))))
        else:
            order = np.lexsort((-counts, -np.where(np.isnan(values), np.inf, values), -worse))
        shown, cut = [(key, self[key]) for key in self._keys_of(numbers[order[:limit]])], order[limit:]
        highest = float(values[cut].max(initial=-np.inf))
        return Ranking(shown, measure, len(cut), int(counts[cut].sum()), highest)
