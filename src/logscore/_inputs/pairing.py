"""Lines up the classes of two arguments that name them: frames by their columns, and pandas Series by their index."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logscore._errors import listing
from logscore._inputs.arrays import as_array
from logscore._inputs.categories import is_null
from logscore._inputs.classes import ClassColumns, class_columns, class_orders, folded, matching_order, number_in
from logscore._inputs.frames import column_names, is_a
from logscore._inputs.keys import key_value


def reordered(columns: ClassColumns, order: list[int] | None) -> ClassColumns:
    return (order and class_columns([columns.names[at] for at in order])) or columns


def _is_default(index: Any) -> bool:
    return is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)


def _category(key: Any, fold: bool) -> Any:
    if isinstance(key, tuple):  # a frame's value_counts() has these, even for one column
        return _category(key[0], fold) if len(key) == 1 else tuple(_category(part, fold) for part in key)
    if fold and isinstance(key, str):
        return folded(key) if (number := number_in(key.strip())) is None else number
    return None if is_null(key) else key_value(key)


def _spelled_alike(indexes: Sequence[Any], arguments: Sequence[str]) -> list[int] | None:
    """The order of the second, where one index has the other's classes with words added, as a frame's columns may."""
    first, second = (ClassColumns(index.tolist()) for index in indexes)
    order = first.order_in(second) if {str} in [set(map(type, each.names)) for each in (first, second)] else None
    if order and not (first.order_in(second, whole=True) or second.order_in(first, whole=True)):
        raise ValueError(
            f"{first.names[0]!r} in {arguments[0]} and {second.names[order[0]]!r} in {arguments[1]} may be one class "
            "or two; give both the same index, with 0 for a category that one lacks"
        )
    return order


def _places_in_union(indexes: Sequence[Any], arguments: Sequence[str]) -> list[Any]:
    """For each index, the place in it of every category that either has, or -1."""
    for index, argument in zip(indexes, arguments, strict=True):
        if not index.is_unique:
            repeated = listing(index[index.duplicated()][:1].tolist())
            raise ValueError(f"{argument} cannot be matched by name, because its index repeats {repeated}")
    first, second = indexes
    if len(first) == len(second):
        order = second.get_indexer(first) if first.dtype == second.dtype and first.nlevels == second.nlevels else [-1]
        if np.min(order) < 0:
            order = _spelled_alike(indexes, arguments)
        if order is not None:
            return [np.arange(len(first)), np.asarray(order)]
    keys = [[_category(key, True) for key in index.tolist()] for index in indexes]
    if any(len(set(each)) < len(each) for each in keys):  # letter case tells two categories apart
        keys = [[_category(key, False) for key in index.tolist()] for index in indexes]
    if any(map(_is_default, indexes)) and set(keys[0]) != set(keys[1]):
        default, named = arguments if _is_default(first) else arguments[::-1]
        raise ValueError(
            f"{named} names its classes in its index, but {default} has a default index; give both the same index, "
            "or pass both as arrays if the classes stand in the same order"
        )
    tables = [{key: place for place, key in enumerate(each)} for each in keys]
    union = tables[0] | tables[1]
    return [np.array([table.get(key, -1) for key in union]) for table in tables]


def _gathered(values: Any, places: Any, argument: str, kind: object) -> Any:
    """A class that is absent has no weight."""
    array = as_array(values, argument)
    if places.min() >= 0:
        return array[places]
    absent = np.full((1, *array.shape[1:]), -np.inf if kind == "logits" else 0, np.result_type(array, np.float16))
    return np.concatenate([array.astype(np.float64) if array.dtype.kind in "biu" else array, absent])[places]


def may_name_classes(values: Any) -> bool:
    """Whether it is a pandas Series with an index of its own."""
    return is_a(values, "pandas", "Series") and not _is_default(values.index)


def by_index(first: Any, second: Any, arguments: Sequence[str], kinds: Sequence[object]) -> tuple[Any, Any]:
    """For pandas objects whose index is the class axis."""
    indexes = first.index, second.index
    if indexes[0].equals(indexes[1]) or all(map(_is_default, indexes)) or not min(map(len, indexes)):
        return first, second
    places = _places_in_union(indexes, arguments)
    first, second = map(_gathered, (first, second), places, arguments, kinds, strict=True)
    return first, second


def row_like(columns: ClassColumns, row: Any, arguments: Sequence[str], kind: object) -> Any:
    """A Series that serves as one row beside a frame, in the order of that frame's columns."""
    if not may_name_classes(row):
        return row
    own = ClassColumns(row.index.tolist())
    places = list(map(columns.spelled_at, own.names))
    if len(set(places) - {None}) == len(places) < len(columns.names):  # counts of the labels that occurred
        order: Any = np.full(len(columns.names), -1)
        order[places] = range(len(places))
    else:
        order = matching_order(columns, own, arguments)
    return row if order is None else _gathered(row, np.asarray(order), arguments[1], kind)


def paired(
    given: dict[str, Any], kind: Any, axis: int, are_rows: bool, labels: Sequence[Any] | None
) -> tuple[Any, Any, dict[str, list[int]]]:
    """The two arguments, and the order in which to read the columns of each frame that needs one.

    `are_rows`: both have a class axis, so that a Series is one distribution and not many samples.
    """
    arguments, (first, second) = list(given), given.values()
    kinds = kind if isinstance(kind, tuple | list) and len(kind) == 2 else (kind, kind)
    named = {name: columns for name, values in given.items() if (columns := class_columns(column_names(values)))}
    classes_run_down = axis in (0, -2) or not named
    orders = class_orders(named, None if classes_run_down else labels) if named else {}
    if classes_run_down:
        if are_rows and all(is_a(each, "pandas", "Series", "DataFrame") for each in (first, second)):
            second = second.iloc[:, orders.pop(arguments[1])] if orders else second
            first, second = by_index(first, second, arguments, kinds)
    elif is_a(second, "pandas", "Series"):
        second = row_like(reordered(named[arguments[0]], orders.get(arguments[0])), second, arguments, kinds[1])
    elif is_a(first, "pandas", "Series") and are_rows:
        first = row_like(named[arguments[1]], first, arguments[::-1], kinds[0])
    return first, second, orders
