"""What a source does about many groups, whose state can cost more than their rows."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from logscore._inputs.factorize import factorize
from logscore._inputs.keys import key_values
from logscore.bulk.sources.rows import Rows
from logscore.bulk.summary import keys
from logscore.bulk.summary.base import BLOCK_SAMPLES, Summary
from logscore.bulk.summary.batch import Batch
from logscore.bulk.summary.by import is_by

PROBED_ROWS = 1 << 14
ROWS_PER_GROUP = 500  # that take as long to add as a group takes to merge
MOST_HELD_BYTES = 1 << 26


def rows_worth_a_summary(first: Rows) -> int:
    """A guess from the groups at the start of a part. 0 if it has none."""
    columns = [each.cut(0, PROBED_ROWS).values for role, each in first.columns.items() if is_by(role)]
    if not columns:
        return 0
    try:  # an Arrow dictionary may hold many keys that these rows lack
        groups = math.prod(len(factorize(getattr(each, "indices", each))[1]) for each in columns)
    except ValueError, TypeError:  # which the summary will word
        return 0
    size = sum(getattr(each.values, "nbytes", MOST_HELD_BYTES) for each in first.columns.values())
    return min(groups * ROWS_PER_GROUP, MOST_HELD_BYTES * first.count // max(size, 1))


def _hashes(found: list[Any]) -> keys.Array:
    return np.fromiter(map(hash, key_values(found)), np.int64, len(found))


class GroupLimit:
    """Where nearly every row is a new group, reads ahead to count them, so that too many are never made."""

    def __init__(self, read: Callable[[], Iterator[Rows]]) -> None:
        self._read, self._is_counted = read, False

    def check(self, summary: Summary) -> None:
        if not self._is_counted and summary._group_count > max(keys.MOST_GROUPS // 16, 0.9 * summary.seen):
            self._is_counted = True
            keys.check_codes_ahead(self._hashed_keys(summary))

    def _hashed_keys(self, summary: Summary) -> Iterator[keys.Array]:
        with suppress(ValueError, TypeError):  # the summary will meet it in its turn
            for rows in filter(lambda rows: rows.count, self._read()):
                given = {name: each for name, each in rows.arguments().items() if each is not None}
                for block in Batch(given, summary.options, None).blocks(BLOCK_SAMPLES):
                    assert block.by is not None
                    codes = block.by.codes[... if block.kept is None else block.kept]
                    if len(codes):
                        places, hashes = (block.by.cache or keys.KeyCache()).look_up(codes, _hashes, 1)
                        yield hashes[places]
