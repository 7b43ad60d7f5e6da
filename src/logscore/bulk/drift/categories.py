"""A bin for each distinct value."""

from contextlib import suppress
from typing import Any

import numpy as np

from logscore._errors import BadInput
from logscore._inputs.factorize import factorize
from logscore._inputs.keys import key_values
from logscore.bulk.drift.bins import Bin, label_of, null_bins
from logscore.bulk.drift.samples import Sample
from logscore.bulk.drift.values import AS_CATEGORIES, Array, refuse_lists
from logscore.bulk.sources.rows import Field
from logscore.bulk.summary.keys import Groups

MOST_CATEGORIES = 100_000


def _counted(field: Field) -> tuple[list[Any], Array, int]:
    """The keys that occur, their counts, and the nulls."""
    try:
        codes, keys = factorize(field.values, "the column")
    except TypeError as error:
        raise TypeError(f"in or after {field.place(0)}: a value can be no category ({error})") from None
    refuse_lists(field, codes)
    counts = np.bincount(np.add(codes.reshape(-1), 1, dtype=np.intp, casting="unsafe"))
    present = np.flatnonzero(counts[1:])[: MOST_CATEGORIES + 1]  # which are enough to refuse
    return [keys[at] for at in present.tolist()], counts[1:][present], int(counts[0])


def _refuse_mixed(keys: list[Any], counts: Array, samples: list[Sample]) -> None:
    """7 and "7" would be two categories, and a stray word would turn each number into one."""
    is_text = [isinstance(key, str) for key in keys]
    if any(is_text) and not all(is_text):
        text, other = (
            f"{samples[int(not counts[0, at])].name} holds {keys[at]!r:.80}" for at in map(is_text.index, (True, False))
        )
        raise BadInput(f"{text}, which is text, but {other}; convert them to one type", *AS_CATEGORIES)


def category_bins(samples: list[Sample], may_mix: bool) -> list[Bin]:
    groups, counts, nulls = Groups(), np.zeros((2, MOST_CATEGORIES), np.int64), [0, 0]
    for side, sample in enumerate(samples):
        for (keys, own, missing), _ in sample.blocks(_counted):
            numbers = groups.number(keys)
            if max(len(keys), len(groups)) > MOST_CATEGORIES:
                cause = f"{sample.name}: there are more than {MOST_CATEGORIES:,} categories, which is the limit"
                raise BadInput(f"{cause}; join the rare ones, or convert the values to numbers")
            np.add.at(counts[side], numbers, own)
            nulls[side] += missing
    keys, order = groups.keys, list(range(len(groups)))
    if not may_mix:
        _refuse_mixed(keys, counts, samples)
    with suppress(TypeError):  # keys that have no order stay as they came
        order = sorted(order, key=key_values(keys).__getitem__)
    a, b = counts[:, : len(keys)].tolist()
    bins = [Bin(label_of(keys[at]), "category", None, None, keys[at], a[at], b[at]) for at in order]
    return bins + null_bins(*nulls)
