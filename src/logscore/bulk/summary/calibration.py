"""Accuracy, the reliability curve and what a recalibration would gain, from the outcomes at each probability."""

from typing import Any, Self

import numpy as np

from logscore.bulk.summary.accumulator import (
    Accumulator,
    Array,
    Figures,
    Layout,
    Placement,
    Scored,
    named_fields,
    stored_column,
    stored_records,
)
from logscore.bulk.summary.tally import ENTRY, Bins, mirror, reliability_of

HITS = ("wrong", "right")


class Calibration(Accumulator):
    name = "calibration"

    def __init__(self, layout: Layout) -> None:
        self.bins = Bins(layout.form.classes > 2)

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return layout.form.labelled and "log_loss" in layout.roles

    def add(self, scored: Scored) -> None:
        assert scored.scores.forecast is not None
        (predicted, observed, are_logits, _), runs = scored.scores.forecast, scored.runs
        predicted, observed, weights = map(runs.arranged, (predicted, observed, scored.block.weights))
        self.bins.grow(scored.group_count)
        self.bins.add(predicted, observed, are_logits, weights, runs, scored.is_shared, scored.threads)

    def merge(self, other: Self, placement: Placement) -> None:
        self.bins.grow(placement.group_count)
        bins = other.bins
        if placement.slots is not None and placement.slots.tolist() == [1, 0]:  # its positive class is the other one
            (entries, hits), bins = bins.state(), Bins(False)
            mirror(entries)
            bins.grow(len(placement.groups))
            bins.absorb(entries, hits)
        self.bins.merge(bins, placement.groups)

    def state(self) -> dict[str, Any]:
        entries, hits = self.bins.state()
        pooled = None if hits is None else dict(zip(HITS, hits.T.copy(), strict=True))
        return {"bins": named_fields(entries), "hits": pooled}

    def restore(self, state: dict[str, Any], group_count: int) -> None:
        self.bins.grow(group_count)
        hits = state["hits"] and np.stack([stored_column(state["hits"][name], max(group_count, 1)) for name in HITS], 1)
        self.bins.absorb(stored_records(state["bins"], ENTRY), hits)

    def figures(self, group_count: int) -> Figures:
        whole = self.bins
        if group_count:
            whole = Bins(self.bins.of_top_class)
            whole.merge(self.bins, np.zeros(group_count, np.int32))
        return _Figures(self.bins.of_top_class, whole.state()[0], *(self.bins.state() if group_count else (None, None)))


class _Figures:
    def __init__(self, of_top_class: bool, whole: Array, groups: Array | None, hits: Array | None) -> None:
        self._of_top_class, self._whole, self._groups, self._hits = of_top_class, whole, groups, hits

    def __call__(self, number: int, with_curve: bool = True) -> dict[str, Any]:
        if number and self._hits is not None:
            wrong, right = self._hits[number - 1].tolist()
            return {"accuracy": right / (wrong + right)}
        entries = self._groups if number else self._whole
        accuracy, curve, gap, ratio, recalibrated = reliability_of(
            entries, max(number - 1, 0), self._of_top_class, with_curve
        )
        binary = {} if self._of_top_class else {"calibration": ratio, "recalibrated": recalibrated}
        return {"accuracy": accuracy, "reliability": curve, "ece": gap} | binary

    def columns(self, numbers: Array) -> dict[str, Any]:
        if self._hits is not None:
            wrong, right = self._hits[numbers - 1].T
            return {"accuracy": right / (wrong + right)}
        found = [self(number, with_curve=False) for number in numbers.tolist()]
        return {name: np.array([each[name] for each in found]) for name in self(0) if name != "reliability"}
