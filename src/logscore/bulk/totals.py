"""Everything that a summary remembers."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logscore._inputs import widen
from logscore._kernels.tally import MOST_DETAILED_GROUPS, Tally, restore
from logscore.bulk.batch import Batch, Block
from logscore.bulk.keys import Groups, KeyedSums, cluster_identities, paired, unpaired

Array = NDArray[Any]


class Form(NamedTuple):
    """What all the batches of a summary must share."""

    classes: int  # 0: binary
    labelled: bool
    grouped: bool
    clustered: bool

    def __str__(self) -> str:
        given = zip(("y", "by", "cluster"), self[1:], strict=True)
        extras = ", ".join(f"{'with' if present else 'without'} {name}" for name, present in given)
        return f"{f'{self.classes} classes' if self.classes else 'binary predictions'} {extras}"


class Scores(NamedTuple):
    """Flat per-sample values of one block."""

    columns: list[Any]  # one for each role of the tally
    clustered: list[Array]  # those with a clustered standard error
    named: dict[str, Array]  # for the caller's `out`
    counts_classes: bool = False
    scoring: tuple[float, float, bool] | None = None  # the tally is to find the first column itself


class Totals:
    def __init__(self, form: Form, roles: tuple[int, ...], worst: int) -> None:
        self.form, self.worst = form, worst
        self.seen = 0  # samples, with those left out
        self.weighted = False
        self.positioned = False  # a caller has said where samples are, so merging must not move them
        self.tally = Tally(roles, worst)
        self.groups = Groups()
        self.ids: dict[int, Any] = {}  # of the worst samples, by serial
        self.classes = KeyedSums(0)  # by group and class
        self.clusters = KeyedSums(1 + form.labelled)
        self.clusters_in_groups = KeyedSums(1 + form.labelled)

    def add(self, batch: Batch, block: Block, scores: Scores, start: int, threads: int) -> None:
        """`start` is the index of the batch's first sample."""
        places = numbers = None
        if block.by is not None:
            places, numbers = self.groups.look_up(*block.by, threads)
            self.tally.grow(len(self.groups.numbers))
        kept = None if block.kept is None else block.kept.view(np.uint8)
        before = self.tally.state() if scores.scoring else None
        sound = self.tally.add(
            scores.columns,
            block.weights,
            kept,
            places,
            numbers,
            start + block.start,
            self.seen,
            threads,
            scores.scoring,
        )
        if before and not sound:
            self.tally = restore(self.tally.roles, self.worst, *before)
            batch.refuse(ValueError("a sample could not be scored; was an input changed during the call?"))
        if batch.has_ids:
            self._keep_ids(batch, block)
        self.seen += math.prod(block.shape)
        self.weighted |= block.weights is not None
        if scores.counts_classes or block.cluster is not None:
            chosen: Any = slice(None) if block.kept is None else block.kept
            weights = None if block.weights is None else block.weights[chosen]
            groups = None if numbers is None else numbers[places][chosen]
            if block.cluster is not None:
                keys = cluster_identities(*block.cluster, threads)[chosen]
                self._add_clusters(keys, groups, [column[chosen] for column in scores.clustered], weights, threads)
            elif block.y is not None and batch.y_is_rows:
                self._add_label_rows(block.y.reshape(-1, batch.classes)[chosen], groups, weights, threads)
            elif block.y is not None:
                self._add_labels(block.y.ravel()[chosen], batch.class_order, groups, weights, threads)

    def _keep_ids(self, batch: Batch, block: Block) -> None:
        serials = self.tally.worst_serials(self.seen)
        if serials:
            places = [serial - self.seen + block.start for serial in serials]
            self.ids.update(zip(serials, batch.ids_at(places), strict=True))
            self._drop_spare_ids()

    def _drop_spare_ids(self) -> None:
        if len(self.ids) > 2 * self.worst * min(len(self.groups.numbers) + 1, MOST_DETAILED_GROUPS):
            self.ids = {serial: self.ids[serial] for serial in self.tally.worst_serials(0) if serial in self.ids}

    def _add_clusters(
        self, keys: Array, groups: Array | None, columns: list[Array], weights: Array | None, threads: int
    ) -> None:
        columns = [np.require(column, float, ["C", "A"]) for column in columns]
        numbers = self.clusters.add(keys, columns, weights, threads)
        if groups is not None:
            self.clusters_in_groups.add(paired(groups, numbers), columns, weights, threads)

    def _add_labels(
        self, labels: Array, order: Array | None, groups: Array | None, weights: Array | None, threads: int
    ) -> None:
        labels = labels if labels.dtype.kind == "i" else labels.astype(np.int32)
        labels = labels if order is None else order[labels]
        self.classes.add(labels if groups is None else paired(groups, labels), [], weights, threads)

    def _add_label_rows(self, rows: Array, groups: Array | None, weights: Array | None, threads: int) -> None:
        rows = widen(rows).astype(float, copy=False)
        scales = (1 if weights is None else weights) / np.einsum("ij->i", rows)
        if groups is None:
            self.classes.add(np.arange(rows.shape[1]), [], np.einsum("i,ij->j", scales, rows), threads)
        else:
            samples, labels = np.nonzero(rows)
            self._add_labels(labels, None, groups[samples], scales[samples] * rows[samples, labels], threads)

    def absorb(self, other: "Totals", threads: int) -> None:
        groups = self.groups.number(list(other.groups.numbers)) if self.form.grouped else np.zeros(1, np.int32)
        self.tally.grow(len(self.groups.numbers))
        self.tally.absorb(*other.tally.state(), groups, 0 if other.positioned else self.seen, self.seen)
        if other.ids:
            self.ids.update({serial + self.seen: name for serial, name in other.ids.items()})
            self._drop_spare_ids()
        if other.classes.numbering.size:
            own, labels = unpaired(other.classes.numbering.keys)
            self.classes.absorb(paired(groups[own], labels), other.classes.sums, threads)
        if self.form.clustered:
            numbers = self.clusters.absorb(other.clusters.numbering.keys, other.clusters.sums, threads)
            own, clusters = unpaired(other.clusters_in_groups.numbering.keys)
            self.clusters_in_groups.absorb(
                paired(groups[own], numbers[clusters]), other.clusters_in_groups.sums, threads
            )
        self.seen += other.seen
        self.weighted |= other.weighted
        self.positioned |= other.positioned

    def place_within(self, shape: tuple[int, ...], corner: tuple[int, ...], whole: tuple[int, ...]) -> None:
        """Turn indices in a chunk of this shape into indices in the whole array."""
        rows, details = self.tally.state()
        for _, samples in details:
            places = np.unravel_index(samples["index"], shape)
            samples["index"] = np.ravel_multi_index([a + b for a, b in zip(places, corner, strict=True)], whole)
        self.tally, self.positioned = restore(self.tally.roles, self.worst, rows, details), True
