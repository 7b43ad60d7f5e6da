"""A competition's solution marks the rows that must not be scored with Usage=Ignored."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from logscore._errors import BadInput, Option
from logscore._inputs.classes import folded
from logscore._inputs.factorize import factorize
from logscore.bulk.sources.roles import Assignment
from logscore.bulk.sources.rows import WITNESS, Rows
from logscore.bulk.sources.sources import Tensors
from logscore.bulk.summary.by import is_by

ROLE = "usage"


def _refusing_ignored(where: str | None, batches: Iterator[Rows]) -> Iterator[Rows]:
    for batch in batches:
        if batch.count and (field := batch.columns.get(ROLE)):
            codes, keys = factorize(field.values, ROLE)
            for code in (code for code, key in enumerate(keys) if folded(key) == "ignored"):
                for row in np.flatnonzero(codes == code)[:1].tolist():
                    cure = f"({where}) and " * bool(where) + f"lower(trim({field.names[0]})) is distinct from 'ignored'"
                    cause = f"{field.place(row)}: the solution marks this row as ignored; leave such rows out with "
                    raise BadInput(cause, Option("where", cure))
        yield batch


def add_usage(truth: Assignment, where: str | None) -> list[Callable[[Iterator[Rows]], Iterator[Rows]]]:
    """The check, if the truth has such a column and the user's condition has not dealt with it."""
    source = truth.source
    if isinstance(source, Tensors) or not source.can_compare(ROLE) or source.holds(ROLE) != "text":
        return []
    if any(
        folded(spec) == ROLE for role, spec in truth.roles.items() if not is_by(role) and not role.startswith(WITNESS)
    ):
        return []
    truth.roles[ROLE] = ROLE
    return [partial(_refusing_ignored, where)]
