"""Means, standard errors, quantiles and worst samples of the per-sample values, which the compiled tally gathers."""

import math
from bisect import bisect_left
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from logscore.bulk.summary import tally
from logscore.bulk.summary.accumulator import (
    Accumulator,
    Array,
    Layout,
    Placement,
    Scored,
    named_fields,
    stored_column,
    stored_records,
)
from logscore.bulk.summary.tally import ENTRY, MOST_SORTED_GROUPS, SAMPLE, Role, Tally
from logscore.bulk.summary.worst import Notebook, Notes, Pages, notes_on

LEVELS = (0.0, 0.01, 0.05, 0.1, 0.5, 0.9, 0.95, 0.99, 0.999, 1.0)
# A row of the tally, as tally_parts/moments.pxi lays it out: the head, and then the sums of each per-sample value.
HEAD = ("count", "weight", "concentration")
POOLED = ("sketches", "worst")
SUMS = ("total", "infinite")
SPREAD_SUMS = (*SUMS, "first", "second", "least", "most")


def column_names(roles: dict[str, int]) -> list[str]:
    sums = [f"{name}.{each}" for name, role in roles.items() for each in (SPREAD_SUMS if role & Role.SPREAD else SUMS)]
    return [*HEAD, *sums]


def _sketched(roles: dict[str, int]) -> list[str]:
    return [name for name, role in roles.items() if int(role) & int(Role.SKETCHED)]


class Contents(NamedTuple):
    """A copy of what a tally holds."""

    rows: Array
    sketches: Array  # ENTRY records, by group
    worst: Array  # SAMPLE records, by group
    pooled: tuple[bool, bool]  # those two, so that group 0 has them for all


class Estimate(NamedTuple):
    """What is known of one per-sample value, in one slice."""

    mean: float
    stderr: float
    infinite: float  # samples
    least: float
    most: float
    sketch: Array | None  # (value, weight) pairs; None if it has none, or if the groups are too many
    weighted: bool

    def quantiles(self, levels: tuple[float, ...] = LEVELS) -> dict[float, float]:
        if self.sketch is None:
            return {0.0: self.least, 1.0: self.most}
        if math.isnan(self.mean) or not len(self.sketch):  # unchecked input
            return dict.fromkeys(levels, math.nan)
        return tally.quantiles(self.sketch, levels, self.weighted, self.least, self.most)


class MomentFigures:
    """The figures of each slice."""

    def __init__(self, moments: Moments, whole: Contents, groups: Contents | None) -> None:
        self._whole, self._groups, self._weighted = whole, groups, moments.weighted
        self._pages = Pages(moments.notebook)
        self.names, self._sketched, self._roles = list(moments.roles), moments.sketched, moments.tally.roles
        self._rows = whole.rows if groups is None else np.concatenate([whole.rows, groups.rows])
        self.counts = self._rows[:, HEAD.index("count")]

    def _details(self, number: int) -> tuple[list[Array], Any]:
        """A slice's sketches and worst samples."""
        if not number or self._groups is None:
            return tally.sketches_in(self._whole.sketches, 0, len(self._sketched)), self._whole.worst.tolist()
        _, entries, worst, pooled = self._groups
        start, stop = (0, 0) if pooled[1] else (bisect_left(worst["group"], at) for at in (number - 1, number))
        return [] if pooled[0] else tally.sketches_in(entries, number - 1, len(self._sketched)), worst[
            start:stop
        ].tolist()

    def columns(self, numbers: Array) -> dict[str, Any]:
        """The figures that are numbers, as arrays."""
        rows = self._rows[numbers]
        found = tally.estimates(self._roles, rows).transpose(1, 2, 0)
        estimates = {
            name: Estimate._make((*each, None, self._weighted)) for name, each in zip(self.names, found, strict=True)
        }
        concentration = rows[:, HEAD.index("concentration")]
        return {"count": self.counts[numbers].astype(np.int64), "concentration": concentration, "estimates": estimates}

    def __call__(self, number: int) -> dict[str, Any]:
        sketches, records = self._details(number)
        named = dict(zip(self._sketched, sketches, strict=False))
        records = sorted(records, key=lambda sample: (-sample[1], sample[2]))
        worst = [{"index": index, "value": value} for _, value, index, _ in records]
        self._pages.fill_in({sample[3]: record for sample, record in zip(records, worst, strict=True)})
        (found,) = tally.estimates(self._roles, self._rows[number : number + 1]).tolist()
        estimates = {
            name: Estimate._make((*each, named.get(name), self._weighted))
            for name, each in zip(self.names, found, strict=True)
        }
        head = {"count": int(self.counts[number]), "concentration": self._rows[number, HEAD.index("concentration")]}
        return head | {"worst": worst, "_sketches": sketches, "estimates": estimates}


class Moments(Accumulator):
    name = "moments"

    def __init__(self, layout: Layout) -> None:
        self.roles, self.worst = layout.roles, layout.worst
        self.new_tally = partial(Tally, tuple(self.roles.values()), self.worst)
        self.sketched = _sketched(self.roles)
        self.tally = self.new_tally()
        self.notebook = Notebook()
        self.weighted = False

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return True

    def add(self, scored: Scored) -> None:
        block, values, runs = scored.block, scored.scores.values, scored.runs
        fused = scored.scores.fused if runs.codes is None else ()
        columns = list(map(runs.arranged, fused or [values[name] for name in self.roles]))
        self.tally.grow(scored.group_count)
        weights, scoring = runs.arranged(block.weights), scored.batch.options if fused else None
        sound = self.tally.add(columns, weights, runs, scored.index, scored.serial, scored.threads, scoring)
        if not sound:
            scored.batch.refuse(ValueError("a sample could not be scored; was an input changed during the call?"))
        self.weighted |= block.weights is not None
        if self.worst and len(serials := self.tally.worst_serials(scored.serial)):
            self._keep([notes_on(scored, serials)], scored.group_count)

    def _keep(self, notes: list[Notes], group_count: int) -> None:
        room = self.worst * min(group_count + 1, MOST_SORTED_GROUPS)
        self.notebook.extend(notes, room, partial(self.tally.worst_serials, 0))

    def merge(self, other: Self, placement: Placement) -> None:
        self.tally.grow(placement.group_count)
        self.tally.merge(other.tally, placement.groups, placement.index_shift, placement.serial_shift)
        notes = [each.moved(placement.serial_shift, placement.row_shift) for each in other.notebook.notes]
        self._keep(notes, placement.group_count)
        self.weighted |= other.weighted

    def place_within(self, shape: tuple[int, ...], corner: tuple[int, ...], whole: tuple[int, ...]) -> None:
        """Turns indices in a chunk of this shape into indices in the whole array."""
        contents = Contents(*self.tally.state())
        places = np.unravel_index(contents.worst["index"], shape)
        contents.worst["index"] = np.ravel_multi_index([a + b for a, b in zip(places, corner, strict=True)], whole)
        self.tally = self.new_tally()
        self.tally.absorb(*contents)
        self.notebook.relocate(lambda positions: positions + corner)

    def state(self) -> dict[str, Any]:
        notes = [each._asdict() for each in self.notebook.notes]
        return state_of(self.roles, Contents(*self.tally.state())) | {"notes": notes, "weighted": self.weighted}

    def restore(self, state: dict[str, Any], group_count: int) -> None:
        columns = [stored_column(state["columns"][name], max(group_count, 1)) for name in column_names(self.roles)]
        sketches, worst = stored_records(state["sketches"], ENTRY), stored_records(state["worst"], SAMPLE)
        self.tally.absorb(np.stack(columns, axis=1), sketches, worst, [state["pooled"][name] for name in POOLED])
        self.notebook, self.weighted = Notebook(map(Notes.restored, state["notes"])), bool(state["weighted"])

    def figures(self, group_count: int) -> MomentFigures:
        whole = self.tally
        if group_count:
            whole = self.new_tally()
            whole.merge(self.tally, np.zeros(group_count, np.int32))
        contents = Contents(*whole.state())
        if contents.rows[0, HEAD.index("weight")] == math.inf:
            raise ValueError("the weights add up to more than float64 holds; scale them down")
        return MomentFigures(self, contents, Contents(*self.tally.state()) if group_count else None)


def state_of(roles: dict[str, int], contents: Contents) -> dict[str, Any]:
    """With a name for everything. tally_parts/sketch.pxi says which values a sketch's cell holds."""
    return {
        "columns": dict(zip(column_names(roles), np.ascontiguousarray(contents.rows.T), strict=True)),
        "sketches": named_fields(contents.sketches),
        "worst": named_fields(contents.worst),
        "pooled": dict(zip(POOLED, contents.pooled, strict=True)),
    }
