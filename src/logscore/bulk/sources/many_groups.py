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
ROWS_PER_OCTAVE = 40  # of a group's scores: as many take as long to add, and about as much memory, as its sums for one
USUAL_OCTAVES, MANY_GROUPS = 14, 64
SCORED_ROWS, SCORED_SHARE = 4096, 16
MOST_HELD_BYTES = 1 << 26


def _octaves(template: Summary, first: Rows) -> int:
    """That the scores touch, by a small sample of them."""
    probed = first.cut(0, min(SCORED_ROWS, first.count // SCORED_SHARE + 1))
    arguments, scores = probed.arguments().items(), dict[str, keys.Array]()
    template.empty_like(worst=0)._update({role: each for role, each in arguments if not is_by(role)}, None, scores)
    return max((len(np.unique(np.frexp(each)[1])) for each in scores.values()), default=0)


def rows_worth_a_summary(template: Summary, first: Rows) -> int:
    """A guess from the groups at the start of a part. 0 if it has none."""
    columns = [each.cut(0, PROBED_ROWS).values for role, each in first.columns.items() if is_by(role)]
    if not columns:
        return 0
    try:  # an Arrow dictionary may hold many keys that these rows lack
        groups = math.prod(len(factorize(getattr(each, "indices", each))[1]) for each in columns)
        octaves = max(USUAL_OCTAVES, _octaves(template, first) if groups > MANY_GROUPS else 0)
    except ValueError, TypeError:  # which the summary will word
        return 0
    size = sum(getattr(each.values, "nbytes", MOST_HELD_BYTES) for each in first.columns.values())
    return min(groups * octaves * ROWS_PER_OCTAVE, MOST_HELD_BYTES * first.count // max(size, 1))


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
                for block in Batch(given, summary.options, None, keys.Groups()).blocks(BLOCK_SAMPLES):
                    assert block.by is not None
                    codes = block.by.codes[... if block.kept is None else block.kept]
                    if len(codes):
                        places, hashes = (block.by.cache or keys.KeyCache()).look_up(codes, _hashes, 1)
                        yield hashes[places]
