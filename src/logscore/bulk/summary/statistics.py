"""A snapshot of a summary's figures, for the whole and for each group."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from logscore._inputs.keys import key_value
from logscore.bulk.output.base import Ranking, Result
from logscore.bulk.summary.accumulator import Array
from logscore.bulk.summary.clusters import ClusterFigures, Clusters
from logscore.bulk.summary.moments import Moments
from logscore.bulk.summary.student import NORMAL, critical_value
from logscore.bulk.summary.totals import Totals

R = TypeVar("R", bound=Result)


def result_from(kind: type[R], figures: dict[str, Any]) -> R:
    """Takes the figures that are named like its fields."""
    return kind(**{name: figures[name] for name in kind.__dataclass_fields__ if name in figures})


class Statistics:
    """Slice 0 is the whole, and slice g + 1 is group g."""

    def __init__(self, totals: Totals | None, labels: tuple[Any, ...] | None) -> None:
        moments = None if totals is None else totals.moments.figures(len(totals.groups))
        if totals is None or moments is None or not moments.counts[0]:
            raise ValueError("the mean is over no samples: there are none, or all are ignored or have weight 0")
        self.moments, self.keys, self.numbers = moments, list(totals.groups.keys), dict(totals.groups.numbers)
        others = {name: each for name, each in totals.accumulators.items() if name != Moments.name}
        self._others = {name: each.figures(len(self.keys)) for name, each in others.items()}
        self.inputs = None
        if totals.inputs:
            classes = labels or (None if totals.layout.form.classes else (0, 1))
            self.inputs = {"files": 0, "columns": None, "classes": classes and list(classes), "encoding": None}
            self.inputs |= totals.inputs | {
                "left_out": totals.inputs.get("left_out", 0) + totals.seen - int(moments.counts[0])
            }
            if totals.classes:
                self.inputs["classes"] = list(totals.classes.labels)

    def figures(self, number: int) -> dict[str, Any]:
        found = self.moments(number)
        for figures in self._others.values():
            found |= figures(number)
        return found

    def are_clearly_positive(self, name: str) -> Array:
        """For each slice, whether the 95% interval of a per-sample value's mean is above 0, or the mean is infinite."""
        clusters = self._others.get(Clusters.name)
        (means, errors), units = self.moments.means_and_errors(name), self.moments.counts
        if isinstance(clusters, ClusterFigures):
            errors, units = clusters.errors[name], clusters.counts
        with np.errstate(all="ignore"):
            near = np.flatnonzero(means > NORMAL * errors)
            counts, places = np.unique(units[near], return_inverse=True)
            critical = np.array([critical_value(int(count) - 1) for count in counts])[places]
            positive: Array = means == np.inf
            positive[near] = means[near] > critical * errors[near]
        return positive


class GroupResults(Mapping[Any, R]):
    """A read-only dict from key to result. Results are made on demand, since there may be millions."""

    def __init__(self, statistics: Statistics, make: Callable[[dict[str, Any]], R]) -> None:
        self._statistics, self._make = statistics, make
        self._counts = statistics.moments.counts[1:]

    def __getitem__(self, key: Any) -> R:
        number = self._statistics.numbers.get(key_value(key))
        if number is None or not self._counts[number]:
            raise KeyError(key)
        return self._make(self._statistics.figures(number + 1))

    @cached_property
    def _keys(self) -> list[Any]:
        keys = [key for key, count in zip(self._statistics.keys, self._counts.tolist(), strict=True) if count]
        named = [key for key in keys if key is not None]
        try:
            named = sorted(named, key=key_value)
        except TypeError:
            with suppress(TypeError):  # keys that cannot be compared stay in order of appearance
                named = sorted(named)
        return named + [None] * (len(keys) - len(named))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._counts))

    def __repr__(self) -> str:
        return f"<{len(self):,} groups>"

    def ranking(self, limit: int) -> Ranking:
        """All the groups, largest first; or if they are more than `limit`, the worst, worst first."""
        keys, counts, moments = self._statistics.keys, self._counts, self._statistics.moments
        measure = next(name for name in ("difference", "log_loss", "kl") if name in moments.names)
        values, numbers = moments.means_and_errors(measure)[0][1:], np.flatnonzero(counts)
        worse = self._statistics.are_clearly_positive(measure)[1:] & (measure == "difference")
        if len(numbers) <= limit:
            order = np.array(sorted(numbers, key=lambda number: (-counts[number], str(keys[number]))))
        else:
            badness = np.where(np.isnan(values), np.inf, values)
            order = numbers[np.lexsort((-counts[numbers], -badness[numbers], ~worse[numbers]))]
        shown, cut = [(keys[number], self[keys[number]]) for number in order[:limit]], order[limit:]
        highest = float(values[cut].max(initial=-np.inf))
        return Ranking(shown, measure, len(cut), int(counts[cut].sum()), highest, int(worse[cut].sum()))
