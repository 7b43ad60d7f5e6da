"""The weight of each class in each group, whose entropy is the loss of the best constant prediction."""

from typing import Any, Self

import numpy as np

from logscore._inputs.tensors import widen
from logscore.bulk.summary.accumulator import Accumulator, Array, Columns, Layout, Placement, Scored, stored_column
from logscore.bulk.summary.keys import KeyedSums, paired, unpaired


def _entropies(groups: Array, weights: Array, count: int) -> Array:
    groups, weights = groups[weights > 0], weights[weights > 0]
    totals = np.bincount(groups, weights, count)[groups]
    shares = weights / totals
    # The logarithm of a share near 1 comes from the other classes' weight.
    others = np.bincount(groups, np.where(shares > 0.75, 0, shares), count)[groups]
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.where(shares > 0, shares * np.where(shares > 0.75, np.log1p(-others), np.log(shares)), 0)
    return 0 - np.bincount(groups, terms, count)


class LabelCounts(Accumulator):
    name = "label_counts"

    def __init__(self, layout: Layout) -> None:
        self.classes = layout.form.classes
        self.weights = KeyedSums(0)  # by group and slot

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return bool(layout.form.classes) and "log_loss" in layout.roles

    def add(self, scored: Scored) -> None:
        y: Any = scored.block.y
        groups, weights = scored.groups, scored.weights
        if scored.batch.y_is_rows:
            with np.errstate(all="ignore"):  # rows may be unchecked
                labels, groups, weights = self._shares(scored.kept(y.reshape(-1, self.classes)), groups, weights)
        else:
            labels = scored.kept(y.ravel())
            labels = labels if labels.dtype.kind == "i" else labels.astype(np.int32)
        labels = labels if scored.batch.slots is None else scored.batch.slots[labels]
        self.weights.add(labels if groups is None else paired(groups, labels), [], weights, scored.threads)

    def _shares(self, rows: Array, groups: Array | None, weights: Array | None) -> tuple[Array, Array | None, Array]:
        """One-hot or soft rows, as weighted labels."""
        rows = widen(rows).astype(float, copy=False)
        scales = (1 if weights is None else weights) / np.einsum("ij->i", rows)
        if groups is None:
            return np.arange(self.classes), None, np.einsum("i,ij->j", scales, rows)
        samples, labels = np.nonzero(rows)
        return labels, groups[samples], scales[samples] * rows[samples, labels]

    def merge(self, other: Self, placement: Placement) -> None:
        groups, slots = unpaired(other.weights.keys)
        slots = slots if placement.slots is None else placement.slots[slots]
        self.weights.absorb(paired(placement.groups[groups], slots), other.weights.sums)

    def state(self) -> dict[str, Any]:
        groups, slots = unpaired(self.weights.keys)
        return {"group": groups, "slot": slots, "weight": self.weights.sums[:, 0].copy()}

    def restore(self, state: dict[str, Any], group_count: int) -> None:
        length = len(state["weight"])
        groups = stored_column(state["group"], length, np.int64, max(group_count, 1))
        slots = stored_column(state["slot"], length, np.int64, self.classes)
        self.weights.absorb(paired(groups, slots), stored_column(state["weight"], length)[:, None])

    def figures(self, group_count: int) -> Columns:
        (groups, slots), weights = unpaired(self.weights.keys), self.weights.sums[:, 0]
        by_class = np.bincount(slots, weights) if group_count else weights
        entropies = _entropies(np.zeros(len(by_class), np.intp), by_class, 1)
        if group_count:
            entropies = np.append(entropies, _entropies(groups, weights, group_count))
        return Columns({"label_entropy": entropies})
