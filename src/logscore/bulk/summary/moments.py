"""Means, standard errors, quantiles and worst samples of the per-sample values, which the compiled tally gathers."""

import math
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from logscore.bulk.summary import tally
from logscore.bulk.summary.accumulator import Accumulator, Array, Layout, Placement, Scored, stored_column
from logscore.bulk.summary.tally import MOST_DETAILED_GROUPS, SAMPLE, Role, Tally

LEVELS = (0.0, 0.01, 0.05, 0.1, 0.5, 0.9, 0.95, 0.99, 0.999, 1.0)
# A row of the tally, as tally_parts/moments.pxi lays it out: the head, and then the sums of each per-sample value.
HEAD = ("count", "weight", "concentration")
SUMS = ("total", "infinite")
SPREAD_SUMS = (*SUMS, "first", "second", "least", "most")


def column_names(roles: dict[str, int]) -> list[str]:
    sums = [f"{name}.{each}" for name, role in roles.items() for each in (SPREAD_SUMS if role & Role.SPREAD else SUMS)]
    return [*HEAD, *sums]


def _sketched(roles: dict[str, int]) -> list[str]:
    return [name for name, role in roles.items() if int(role) & int(Role.SKETCHED)]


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

    def __init__(self, moments: "Moments", rows: Array, details: list[Any]) -> None:
        self._rows, self._details, self._ids, self._weighted = rows, details, dict(moments.ids), moments.weighted
        self.names, self._sketched, self._new_tally = list(moments.roles), moments.sketched, moments.new_tally
        self.counts = rows[:, HEAD.index("count")]

    def columns(self, numbers: Array) -> dict[str, Any]:
        """The figures that are numbers, as arrays."""
        rows = self._rows[numbers]
        found = self._new_tally().estimates(rows, 0, len(self.names)).transpose(1, 2, 0)
        estimates = {
            name: Estimate._make((*each, None, self._weighted)) for name, each in zip(self.names, found, strict=True)
        }
        concentration = rows[:, HEAD.index("concentration")]
        return {"count": self.counts[numbers].astype(np.int64), "concentration": concentration, "estimates": estimates}

    def __call__(self, number: int) -> dict[str, Any]:
        sketches, samples = self._details[number] if number < len(self._details) else ([], np.empty(0))
        named = dict(zip(self._sketched, sketches, strict=False))
        records: Any = samples.tolist()
        worst = [
            {"index": index, "id": self._ids[serial], "value": value}
            if serial in self._ids
            else {"index": index, "value": value}
            for value, index, serial in sorted(records, key=lambda sample: (-sample[0], sample[1]))
        ]
        (found,) = self._new_tally().estimates(self._rows[number : number + 1], 0, len(self.names)).tolist()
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
        self.ids: dict[int, Any] = {}  # of the worst samples, by serial
        self.weighted = False
        self.is_pooled = False  # it is a margin of groups that were too many to have details of their own

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return True

    def add(self, scored: Scored) -> None:
        block, fused = scored.block, scored.scores.fused
        before = self.tally.state() if fused else None
        self.tally.grow(scored.group_count)
        sound = self.tally.add(
            [scored.scores.values[name] for name in self.roles],
            weights=block.weights,
            kept=None if block.kept is None else block.kept.view(np.uint8),
            codes=scored.codes,
            groups=scored.group_of_code,
            index=scored.index,
            serial=scored.serial,
            threads=scored.threads,
            scoring=fused,
        )
        if before and not sound:
            self._replace_tally(*before)
            scored.batch.refuse(ValueError("a sample could not be scored; was an input changed during the call?"))
        self.weighted |= block.weights is not None
        if scored.batch.ids is not None and (serials := self.tally.worst_serials(scored.serial)):
            places = [serial - scored.serial + block.start for serial in serials]
            self._keep_ids(dict(zip(serials, scored.batch.ids.at(places), strict=True)), scored.group_count)

    def _keep_ids(self, ids: dict[int, Any], group_count: int) -> None:
        self.ids.update(ids)
        if len(self.ids) > 2 * self.worst * min(group_count + 1, MOST_DETAILED_GROUPS):
            self.ids = {serial: self.ids[serial] for serial in self.tally.worst_serials(0) if serial in self.ids}

    def merge(self, other: Self, placement: Placement) -> None:
        self.tally.grow(placement.group_count)
        self.tally.merge(other.tally, placement.groups, placement.index_shift, placement.serial_shift)
        ids = {serial + placement.serial_shift: name for serial, name in other.ids.items()}
        self._keep_ids(ids, placement.group_count)
        self.weighted |= other.weighted
        self.is_pooled |= len(placement.groups) > MOST_DETAILED_GROUPS

    def _replace_tally(self, rows: Array, details: list[Any]) -> None:
        self.tally = self.new_tally()
        self.tally.grow(len(rows))
        self.tally.absorb(rows, details, np.arange(len(rows), dtype=np.int32))

    def place_within(self, shape: tuple[int, ...], corner: tuple[int, ...], whole: tuple[int, ...]) -> None:
        """Turns indices in a chunk of this shape into indices in the whole array."""
        rows, details = self.tally.state()
        for _, samples in details:
            places = np.unravel_index(samples["index"], shape)
            samples["index"] = np.ravel_multi_index([a + b for a, b in zip(places, corner, strict=True)], whole)
        self._replace_tally(rows, details)

    def state(self) -> dict[str, Any]:
        return state_of(self.roles, *self.tally.state()) | {"ids": dict(self.ids), "weighted": self.weighted}

    def restore(self, state: dict[str, Any], group_count: int) -> None:
        length = max(group_count, 1)
        rows = np.stack([stored_column(state["columns"][name], length) for name in column_names(self.roles)], axis=1)
        if len(state["details"]) != (length if length <= MOST_DETAILED_GROUPS else 1):
            raise ValueError(f"there are details of {len(state['details'])} groups, but {length} groups")
        details = []
        for detail in state["details"]:
            samples = np.empty(len(detail["worst"]["value"]), SAMPLE)
            for name in SAMPLE.names:
                samples[name] = stored_column(detail["worst"][name], len(samples), SAMPLE[name])
            details.append(([np.array(detail["sketches"][name], float, order="C") for name in self.sketched], samples))
        self._replace_tally(rows, details)
        self.ids, self.weighted = dict(state["ids"]), bool(state["weighted"])

    def figures(self, group_count: int) -> MomentFigures:
        rows, details = self.tally.state()
        if group_count:
            whole = self.new_tally()
            whole.merge(self.tally, np.zeros(group_count, np.int32))
            whole_row, whole_detail = whole.state()
            rows = np.concatenate([whole_row, rows])
            details = whole_detail + ([] if self.is_pooled or group_count > MOST_DETAILED_GROUPS else details)
        if rows[0, HEAD.index("weight")] == math.inf:
            raise ValueError("the weights add up to more than float64 holds; scale them down")
        return MomentFigures(self, rows, details)


def state_of(roles: dict[str, int], rows: Array, details: list[Any]) -> dict[str, Any]:
    """A tally's rows and details, with a name for everything in them."""
    sketched = _sketched(roles)
    return {
        "columns": dict(zip(column_names(roles), np.ascontiguousarray(rows.T), strict=True)),
        "details": [
            {
                "sketches": dict(zip(sketched, sketches, strict=True)),
                "worst": {name: samples[name].copy() for name in SAMPLE.names},
            }
            for sketches, samples in details
        ],
    }
