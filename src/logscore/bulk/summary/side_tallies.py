"""What only some summaries need, gathered beside the main tally so that the others pay nothing."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from logscore.bulk.summary.accumulator import Accumulator, Array, Columns, Layout, Placement, Scored, Scores
from logscore.bulk.summary.batch import Block, computable
from logscore.bulk.summary.clusters import CLUSTERED
from logscore.bulk.summary.moments import Moments
from logscore.bulk.summary.multilabel import LABEL
from logscore.bulk.summary.tally import Role


class _SideTally(Accumulator):
    def __init__(self, layout: Layout, roles: dict[str, int]) -> None:
        self.moments = Moments(Layout(layout.form, roles, 0))

    def merge(self, other: Self, placement: Placement) -> None:
        self.moments.merge(other.moments, placement)

    def state(self) -> dict[str, Any]:
        return self.moments.state()

    def restore(self, state: dict[str, Any], group_count: int) -> None:
        self.moments.restore(state, group_count)

    def _columns(self, group_count: int) -> dict[str, Any]:
        return self.moments.figures(group_count).columns(np.arange(group_count + 1))


class _UnitErrors(_SideTally):
    """For clusters that never span blocks, and so need no memory of their own: each one's mean is a sample here."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, {name: Role.SPREAD for name in CLUSTERED if name in layout.roles})

    def _add_means(self, scored: Scored, means: dict[str, Array], weights: Array, members: Array) -> None:
        """`members`: for each cluster, a sample whose group it counts in."""
        block = scored.block._replace(shape=weights.shape, weights=weights, kept=None if weights.all() else weights > 0)
        codes = None if scored.codes is None else scored.codes[members]
        self.moments.add(replace(scored, block=block, scores=Scores(means), codes=codes))

    def _errors(self, group_count: int) -> dict[str, Array]:
        found = self._columns(group_count)
        return {f"{name}.stderr": each.stderr for name, each in found["estimates"].items()} | {"units": found["count"]}


def _weights_of(block: Block) -> Array:
    """0 for the samples that are left out."""
    weights = np.ones(block.shape).ravel() if block.weights is None else block.weights.astype(float, copy=False)
    return weights if block.kept is None else np.where(block.kept, weights, 0)


class RowErrors(_UnitErrors):
    """The labels of a row are one cluster.

    A row counts in the group of its first label. That is the row's own group once the labels have been merged.
    """

    name = "row_errors"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._is_by_label = LABEL in layout.form.by_names

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return layout.form.multilabel and not layout.form.clustered

    def add(self, scored: Scored) -> None:
        block = scored.block
        rows, labels = block.shape
        if block.weights is None and block.kept is None:
            totals, shares, first = np.full(rows, float(labels)), np.full((1, labels), 1 / labels), np.zeros(rows, int)
        else:
            weights = _weights_of(block).reshape(block.shape)
            totals, first = np.einsum("ij->i", weights), (weights > 0).argmax(1)
            shares = weights / np.where(totals > 0, totals, 1)[:, None]
        values = scored.scores.values
        means = {name: np.einsum("ij,ij->i", values[name].reshape(block.shape), shares) for name in self.moments.roles}
        self._add_means(scored, means, totals, np.arange(rows) * labels + first)

    def figures(self, group_count: int) -> Columns:
        errors = self._errors(group_count)
        return Columns({name: each[:1] for name, each in errors.items()} if self._is_by_label else errors)


class DocumentErrors(_UnitErrors):
    """The tokens of a document are one cluster."""

    name = "document_errors"

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return layout.form.documents and not layout.form.clustered

    @np.errstate(invalid="ignore")  # infinite differences of both signs
    def add(self, scored: Scored) -> None:
        block, documents, values = scored.block, scored.batch.documents, scored.scores.values
        assert documents is not None
        first, stop = documents.starts.searchsorted([block.start, block.start + block.shape[0]])
        lengths = documents.lengths[first:stop]
        starts, lengths = documents.starts[first:stop][lengths > 0] - block.start, lengths[lengths > 0]
        weights = _weights_of(block)
        totals = np.add.reduceat(weights, starts)
        shares = weights / np.repeat(np.where(totals > 0, totals, 1), lengths)
        means = {name: np.add.reduceat(values[name] * shares, starts) for name in self.moments.roles}
        if block.kept is not None:  # only a sample that is kept has its own group
            kept = np.flatnonzero(block.kept)
            starts = kept.take(kept.searchsorted(starts), mode="clip")
        self._add_means(scored, means, totals, starts)

    def figures(self, group_count: int) -> Columns:
        errors = self._errors(group_count)
        return Columns(errors | {"clusters": errors["units"]})


class Averages(_SideTally):
    """The means of values that only some summaries have."""

    name = "averages"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, dict.fromkeys(self._names(layout), Role.SPREAD))

    @staticmethod
    def _names(layout: Layout) -> list[str]:
        return ["length"] * layout.form.measured + ["tail_mass"] * bool(layout.form.top_k_temperature)

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return bool(cls._names(layout))

    def add(self, scored: Scored) -> None:
        self.moments.add(scored)

    def figures(self, group_count: int) -> Columns:
        return Columns({name: each.mean for name, each in self._columns(group_count)["estimates"].items()})


class WeightedSquares(_SideTally):
    """The mean square of weighted differences. Without weights it follows from the standard error."""

    name = "weighted_squares"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, {"difference": Role.SQUARED | Role.SPREAD})

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return "difference" in layout.roles

    def add(self, scored: Scored) -> None:
        self.moments.tally.grow(scored.group_count)
        if scored.block.weights is not None:
            self.moments.add(scored)

    def figures(self, group_count: int) -> Columns:
        if not self.moments.weighted:
            return Columns({})
        return Columns({"mean_square": self._columns(group_count)["estimates"]["difference"].mean})


class HardLabels(Accumulator):
    """Whether every label is one class. Soft labels vary less than the predictions imply."""

    name = "hard_labels"

    def __init__(self, layout: Layout) -> None:
        self.are_hard = True

    @classmethod
    def applies(cls, layout: Layout) -> bool:
        return layout.form.labelled and "difference" in layout.roles

    def add(self, scored: Scored) -> None:
        y, classes = scored.block.y, scored.batch.classes
        assert y is not None
        if self.are_hard and scored.batch.y_is_rows:
            rows = computable(scored.kept(y.reshape(-1, classes)))
            self.are_hard = bool(np.count_nonzero(rows != 0) == len(rows))
        elif self.are_hard and not classes and y.dtype.kind == "f":
            labels: Array = scored.kept(y.ravel())
            self.are_hard = not ((labels > 0) & (labels < 1)).any()

    def merge(self, other: Self, placement: Placement) -> None:
        self.are_hard &= other.are_hard

    def state(self) -> dict[str, Any]:
        return {"are_hard": self.are_hard}

    def restore(self, state: dict[str, Any], group_count: int) -> None:
        self.are_hard = bool(state["are_hard"])

    def figures(self, group_count: int) -> Columns:
        return Columns({"has_hard_labels": np.broadcast_to(self.are_hard, group_count + 1)})
