"""Where both models' tables name each document's tokens, the names must agree."""

from collections.abc import Iterator

import numpy as np

from logscore._inputs.arrays import as_array
from logscore.bulk.sources.roles import Assignment
from logscore.bulk.sources.rows import Rows
from logscore.bulk.sources.sources import Tensors
from logscore.bulk.summary.documents import flattened

ROLE = "ids of b"


def add_token_check(models: list[Assignment]) -> bool:
    """Whether there is anything to check."""
    name = models[0].roles.get("ids")
    tables = [each.source for each in models if not isinstance(each.source, Tensors)]
    if (
        name is None
        or len(tables) != 2
        or not all(name in each.names and each.holds(name) == "lists" for each in tables)
    ):
        return False
    models[1].roles[ROLE] = name
    return True


def with_same_tokens(batches: Iterator[Rows]) -> Iterator[Rows]:
    """Lists of different lengths are left to the summary, which says how long they are."""
    for batch in batches:
        other = batch.columns.pop(ROLE)
        a, b = flattened(batch.columns["ids"].values), flattened(other.values)
        if a and b and np.array_equal(a[0], b[0]):
            ours, theirs = (as_array(each[1]) for each in (a, b))
            for at in np.flatnonzero(ours != theirs)[:1].tolist():
                place = other.place(int(np.cumsum(a[0].clip(0)).searchsorted(at, "right")))
                found = f"has the token {theirs.item(at)!r} where model a has {ours.item(at)!r}"
                raise ValueError(f"{place}: {found}; two models can be compared only on the same tokens")
        yield batch
