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
    holdings = {name: source.holds(name) for name in names}
    usual = "floats" if "floats" in holdings.values() else "integers"
    for name, holding in holdings.items():
        if holding not in (usual, "integers", None):
            return name, f"holds {holding}"
    ids = [name for name in names if LOOKS_LIKE_ID.search(str(name))]
    integers = [name for name in names if holdings[name] == "integers" != usual and not are_numbered_alike(columns)]
    strays = outside_pattern(columns)
    if not (ids or integers or strays):
        return None
    # Labels that match the columns show that a shared word is part of some classes' names, and vouch for those named.
    named = _named_by_labels(columns, labelled)
    for name in set(ids).difference(named or ()):
        return name, "looks like an id"
    if named is None and strays:
        return strays[0], "breaks the pattern of the other names"
    integers = [name for name in integers if name not in (named or ())]
    if integers and named is not None and options.kind != "logits":  # a rare class may begin with nothing but 0 and 1
        is_harmless = _sum_to_one(source, names) if options.kind == "probs" else not _first_rows(source, integers).any()
        integers = [] if is_harmless else integers
    return (integers[0], "holds integers among floats") if integers else None


def class_columns_among(
    source: Tables | Frame, role: str, names: list[Any], labelled: tuple[Source, Any] | None, options: Options
) -> list[Any]:
    """`names` are all the columns without a role. `labelled` is the source of the labels, and their column."""
    columns, labels = class_columns(names), options.labels
    assert columns is not None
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
    if labels is None and not columns.is_made_up:
        return [names[at] for at in rising]  # so that class k is at position k, as it is in an array beside them
    cause = f"the columns {listing(names, 10)} are read by position, but do not stand in the order of their numbers"
    raise BadInput(f"{source.name}: {cause}; list them in the classes' order with ", Option(role))
