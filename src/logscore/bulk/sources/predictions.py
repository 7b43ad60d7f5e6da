"""Looks into a table to see that the columns taken as its predictions can be them."""

from typing import Any

import numpy as np

from logscore._driver.cures import TOLERANCE
from logscore._errors import BadInput, Option, listing, located
from logscore._inputs.classes import ClassColumns, check_positive, class_columns, number_in, positive_beside
from logscore._inputs.patterns import are_numbered_alike, outside_pattern, rising_order
from logscore.bulk.sources.names import LOOKS_LIKE_ID
from logscore.bulk.sources.sources import Frame, Source, Tables, Tensors
from logscore.bulk.summary.options import Options

MOST_SIBLINGS = 1000  # columns among which to look for a lone one's other class


def _first_rows(source: Tables | Frame, names: list[Any]) -> Any:
    return np.array(source.head(names, "number"), float).T


def _sum_to_one(source: Tables | Frame, names: list[Any]) -> bool:
    totals = _first_rows(source, names).sum(axis=1)
    return not (np.abs(totals - 1) > TOLERANCE).any()


def check_lone_column(source: Tables | Frame, role: str, name: Any, taken: list[Any], options: Options) -> None:
    """`taken`: the columns that have a role."""
    if source.holds(name) == "lists":
        return
    others = [other for other in source.names.all[:MOST_SIBLINGS] if other not in taken]
    positive = None if source.has_default_columns else positive_beside(name, others, options.labels)
    if positive is not None and source.holds(positive) not in ("floats", "integers"):
        positive = None
    if positive is not None and options.kind == "probs" and not _sum_to_one(source, [name, positive]):
        positive = None  # two models, such as model_0 and model_1
    with located(source.name):
        check_positive(role, name, options.labels, positive)


def _named_by_labels(columns: ClassColumns, labelled: tuple[Source, Any] | None) -> set[Any] | None:
    """The columns that the first labels spell; or None, unless labels are matched with these columns as text."""
    if labelled is None or isinstance(source := labelled[0], Tensors):
        return None
    if isinstance(labelled[1], list):
        return set() if columns.order_in(ClassColumns(labelled[1])) else None
    (present,) = source.head([source.names.find(labelled[1])], "text")
    texts = {label for label in present if isinstance(label, str) and number_in(label) is None}
    return {columns.names[at] for at in map(columns.spelled_at, texts) if at is not None} or None


def _odd_column(
    source: Tables | Frame, columns: ClassColumns, labelled: tuple[Source, Any] | None, options: Options
) -> tuple[Any, str] | None:
    """A column that does not look like the others, and why."""
    names = columns.names
    contents = {name: source.holds(name) for name in names}
    usual = "floats" if "floats" in contents.values() else "integers"
    for name, content in contents.items():
        if content not in (usual, "integers", None):
            return name, f"holds {content}"
    numbered = are_numbered_alike(columns)
    odd = dict.fromkeys(
        outside_pattern(columns) if options.labels is None else (), "breaks the pattern of the other names"
    )
    odd |= {
        name: "holds integers among floats" for name in names if contents[name] == "integers" != usual and not numbered
    }
    ids = [name for name in names if LOOKS_LIKE_ID.search(str(name))]
    if not (odd or ids):
        return None
    named = _named_by_labels(columns, labelled)
    for name in set(ids).difference(named or ()):
        return name, "looks like an id"
    suspects = [name for name in odd if name not in (named or ())]
    if suspects and options.kind != "logits":
        is_empty = ~_first_rows(source, suspects).any(axis=0)
        # A rare class may begin with zeros alone. They change no sum, but would move the classes after them.
        may_be_empty = named is not None or len(columns.spellings) > 1
        if (may_be_empty or not is_empty.any()) and (is_empty.all() or _sum_to_one(source, names)):
            return None
    return (suspects[0], odd[suspects[0]]) if suspects else None


def class_columns_among(
    source: Tables | Frame, role: str, names: list[Any], labelled: tuple[Source, Any] | None, options: Options
) -> list[Any]:
    """`names` are all the columns without a role. `labelled` is the source of the labels, and their column."""
    columns, labels = class_columns(names), options.labels
    assert columns is not None
    if options.multilabel and _named_by_labels(columns, labelled) is not None:
        return names
    with located(source.name):
        if labels is not None and columns.order_of(labels):
            return names
    name_them = ("; name the predictions with ", Option(role))
    if odd := _odd_column(source, columns, labelled, options):
        or_id = (", or the id with ", Option("ids")) * bool(LOOKS_LIKE_ID.search(str(odd[0])))
        raise BadInput(f"{source.name}: column {odd[0]!r} {odd[1]}, so it may be no class", *name_them, *or_id)
    if labels is not None and len(labels) != len(names):
        cause = f"there are {len(labels)} labels, but {len(names)} columns have no other role: {listing(names, 10)}"
        raise BadInput(f"{source.name}: {cause}", *name_them)
    rising = rising_order(columns)
    if rising is None or rising == sorted(rising):
        return names
    if labels is None and not (columns.is_made_up and _named_by_labels(columns, labelled) is None):
        return names
    cause = f"the columns {listing(names, 10)} are read by position, but do not stand in the order of their numbers"
    raise BadInput(f"{source.name}: {cause}; list them in the classes' order with ", Option(role))
