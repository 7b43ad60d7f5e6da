"""A block's samples as runs of one group each, which is how the compiled tally takes them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logscore.bulk.summary.sorting import sort_by_code
from logscore.bulk.summary.tally import MOST_SORTED_GROUPS

type Array = NDArray[Any]

LONG_RUN = 256  # samples


class Runs(NamedTuple):
    """Run r is of group `groups[r]`. With no `groups`, all the samples are in group 0."""

    groups: Array | None = None
    starts: Array | None = None  # of each run, and the end of the last
    origins: Array | None = None  # each sample's place in the block, if they have been sorted
    codes: Array | None = None  # in place of `starts`, where the groups are too many to sort: each sample's run
    kept: Array | None = None  # as bytes; never together with `starts`
    moved: dict[int, Array] | None = None  # the sorted columns, by the id of each original

    def arranged(self, column: Array | None) -> Any:
        return column if column is None or self.moved is None else self.moved[id(column)]


def runs_of(codes: Array | None, groups: Array | None, kept: Array | None, columns: list[Any], threads: int) -> Runs:
    """Sample i is in group `groups[codes[i]]`. The caller keeps `columns` alive."""
    if codes is None or groups is None or len(groups) > MOST_SORTED_GROUPS:
        return Runs(groups, codes=codes, kept=None if kept is None else kept.view(np.uint8))
    if kept is not None:
        codes = np.where(kept, codes, np.int32(len(groups)))  # which come last, and get no run
    elif len(codes) > LONG_RUN and (codes[:8] == codes[0]).all():  # perhaps they come in runs already
        changes = codes[1:] != codes[:-1]
        if np.count_nonzero(changes) * LONG_RUN < len(codes):
            starts = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(codes)]], dtype=np.int32)
            return Runs(groups[codes[starts[:-1]]], starts)
    distinct = {id(each): each for each in columns if each is not None}
    starts, origins, moved = sort_by_code(codes, len(groups) + 1, list(distinct.values()), threads)
    return Runs(groups, starts[:-1], origins, moved=dict(zip(distinct, moved, strict=True)))
