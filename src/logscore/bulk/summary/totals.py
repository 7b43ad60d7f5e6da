"""Everything that a summary remembers: its groups, the names that it has read, and its accumulators."""

import math
from typing import Any, NamedTuple

import numpy as np

from logscore.bulk.summary.accumulator import Accumulator, Layout, Placement, Scored, Scores
from logscore.bulk.summary.batch import Batch, Block
from logscore.bulk.summary.by import TupleCache
from logscore.bulk.summary.calibration import Calibration
from logscore.bulk.summary.clusters import Clusters
from logscore.bulk.summary.keys import Groups
from logscore.bulk.summary.label_counts import LabelCounts
from logscore.bulk.summary.moments import Moments
from logscore.bulk.summary.named_classes import NamedClasses
from logscore.bulk.summary.side_tallies import Averages, DocumentErrors, HardLabels, RowErrors, WeightedSquares

# Those that can refuse a block come first. Clusters and a fused loss, which are the two, never meet.
ACCUMULATORS: list[type[Accumulator]] = [
    Clusters,
    Moments,
    Calibration,
    LabelCounts,
    RowErrors,
    DocumentErrors,
    Averages,
    WeightedSquares,
    HardLabels,
]


class Origin(NamedTuple):
    """Where a batch's first sample is, among all of them."""

    sample: int
    row: int | None  # on the first axis; None if it is not known


class Totals:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.seen = 0  # samples, with those left out
        self.rows: int | None = 0  # the batches' first axes together, which a version 0 state does not know
        self.positioned = False  # a caller has said where samples are, so merging must not move them
        self.groups = Groups()
        self._tuples: TupleCache | None = None
        self.classes: NamedClasses | None = None
        self.inputs: dict[str, Any] = {}  # what the first tables were, for the result
        self.accumulators = {kind.name: kind(layout) for kind in ACCUMULATORS if kind.applies(layout)}

    def empty_like(self) -> Totals:
        """For samples that will be merged into these."""
        totals = Totals(self.layout)
        for name, accumulator in totals.accumulators.items():
            accumulator.continue_from(self.accumulators.get(name, accumulator))
        return totals

    @property
    def moments(self) -> Moments:
        moments = self.accumulators[Moments.name]
        assert isinstance(moments, Moments)
        return moments

    def origin_of(self, batch: Batch, start: int | None) -> Origin:
        """With `start`, the earlier sequences are taken to be as long as the batch's own, if they can be."""
        if start is None:
            return Origin(self.seen, self.rows)
        row, rest = divmod(start, math.prod(batch.shape[1:]) or 1)
        return Origin(start, None if start and (rest or batch.documents) else row)

    def count_rows(self, rows: int | None) -> None:
        self.rows = None if self.rows is None or rows is None else self.rows + rows

    def add(self, batch: Batch, block: Block, scores: Scores, origin: Origin, threads: int, is_shared: bool) -> None:
        groups_before, codes, numbers = len(self.groups), None, None
        try:
            if block.kept is None or block.kept.any():
                if block.by is not None:
                    codes, cache = block.by
                    if block.kept is not None:  # a group that only such samples have must not count towards the limits
                        codes = np.where(block.kept, codes, codes[block.kept.argmax()])
                    if isinstance(cache, TupleCache):
                        cache = self._tuples = cache.or_earlier(self._tuples)
                    codes, numbers = self.groups.look_up(codes, cache, threads)
                place = origin.sample + block.start, origin.row, self.seen
                scored = Scored(batch, block, scores, *place, len(self.groups), codes, numbers, threads, is_shared)
                for accumulator in self.accumulators.values():
                    accumulator.add(scored)
        except Exception:
            self.groups.keep_first(groups_before)
            self._tuples = None
            raise
        if not self.seen:
            self.inputs = {"columns": columns} if (columns := batch.column_names()) else {}
        self.classes = self.classes or batch.named_classes
        self.seen += math.prod(block.shape)
        self.count_rows(0 if block.start else batch.rows)

    def merge(self, other: Totals, threads: int) -> None:
        slots = self.classes.slots_of(other.classes) if self.classes and other.classes else None
        if len(other.groups) or not self.layout.form.grouped:  # else no sample of it was kept
            groups_before = len(self.groups)
            groups = self.groups.number(other.groups.keys) if len(other.groups) else np.zeros(1, np.int32)
            shift, rows = (0, 0) if other.positioned else (self.seen, self.rows)
            placement = Placement(groups, len(self.groups), slots, shift, self.seen, threads, rows)
            # A figure that an older summary never gathered is not known for the two together.
            shared = {name: each for name, each in self.accumulators.items() if name in other.accumulators}
            try:
                for name, accumulator in shared.items():
                    accumulator.merge(other.accumulators[name], placement)
            except Exception:
                self.groups.keep_first(groups_before)
                raise
            self.accumulators = shared
        self.inputs, self.classes = self.inputs or dict(other.inputs), self.classes or other.classes
        self.seen += other.seen
        self.count_rows(other.rows)
        self.positioned |= other.positioned
