"""Log-likelihoods as a list of any length for each document, laid end to end."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._errors import BadInput, BadSample, Option
from logscore._inputs.arrays import as_array
from logscore._inputs.categories import first_present
from logscore._inputs.frames import is_a
from logscore.bulk.summary.by import is_by
from logscore.bulk.summary.ids import Ids, is_column

Array = NDArray[Any]

NULL = -1  # the length of a list that is missing


def _is_list(row: object) -> bool:
    return isinstance(row, list | tuple) or getattr(row, "ndim", 0) == 1


def _of_arrow(column: Any) -> tuple[Array, Any] | None:
    if not is_a(column.type, "pyarrow", "ListType", "LargeListType", "FixedSizeListType"):
        return None
    lists = column.combine_chunks() if is_a(column, "pyarrow", "ChunkedArray") else column
    return lists.value_lengths().fill_null(NULL).to_numpy(), lists.flatten()


def _of_polars(column: Any) -> tuple[Array, Any] | None:
    if not is_a(column.dtype, "polars", "List", "Array"):
        return None
    lists = column.arr.to_list() if is_a(column.dtype, "polars", "Array") else column
    lengths = lists.list.len().cast(int).fill_null(NULL).to_numpy()
    return lengths, lists.explode(empty_as_null=False, keep_nulls=False)


def _of_objects(rows: Any) -> tuple[Array, Any]:
    lengths = np.array([len(row) if _is_list(row) else NULL for row in rows])
    filled = [row for row, length in zip(rows, lengths, strict=True) if length > 0]
    if all(isinstance(row, list | tuple) for row in filled):
        return lengths, list(chain.from_iterable(filled))
    return lengths, np.concatenate(list(map(as_array, filled)))


def _of_matrix(values: Any) -> tuple[Array, Any] | None:
    """Beside lists of one length, an array may stand for lists."""
    shape: tuple[int, ...] = getattr(values, "shape", ())
    return (np.full(shape[0], shape[1]), as_array(values).ravel()) if len(shape) == 2 and shape[1] > 1 else None


def flattened(values: Any) -> tuple[Array, Any] | None:
    """The length of each list and all their items; or None, for what holds no lists."""
    if is_a(values, "pandas", "Series"):
        values = values.array.__arrow_array__() if hasattr(values.dtype, "pyarrow_dtype") else values
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return _of_arrow(values)
    if is_a(values, "polars", "Series"):
        return _of_polars(values)
    if isinstance(values, list | tuple):
        first = next((row for row in values if row is not None), None)
    elif getattr(values, "ndim", 0) == 1 and values.dtype == object:
        first = first_present(values := np.asarray(values))
    else:
        return None
    return _of_objects(values) if _is_list(first) else None


class Documents:
    """Each argument has a list like the predictions', or else one value for each document."""

    def __init__(self, given: dict[str, Any], lists: dict[str, tuple[Array, Any]], lead: str) -> None:
        self.lengths = lists[lead][0]
        self.starts = np.concatenate([[0], np.cumsum(self.lengths, dtype=np.int64)])  # and the end of the last
        self.arguments, self.per_token = dict(given), set[str]()
        for name, (lengths, items) in lists.items():
            is_key = is_by(name) or name in ("cluster", "ids")
            if not (is_key and len(lengths) == len(self.lengths) and (lengths == 1).all()):  # the shape (documents, 1)
                self._check_lengths(name, lengths, lead, None if "ids" in lists else given.get("ids"))
                self.per_token.add(name)
            self.arguments[name] = items
        for name in given.keys() - self.per_token:
            if name.startswith("pred"):
                raise BadInput(f"{lead} has a list of tokens for each document, so {name} needs the same")
        if "cluster" not in given and any(map(is_by, self.per_token)):
            cause = " has a key for each token, so a document may span groups; name the documents with "
            raise BadInput(Option("by"), cause, Option("cluster"))
        if "lengths" in given and "lengths" not in self.per_token:
            raise BadInput(Option("lengths"), " needs a list for each document, with the bytes of each token")

    def _check_lengths(self, name: str, lengths: Array, lead: str, ids: Any) -> None:
        if len(lengths) != len(self.lengths):
            raise BadInput(f"{name} has {len(lengths):,} documents, but {lead} has {len(self.lengths):,}")
        for row in np.flatnonzero((lengths != self.lengths) | (lengths == NULL))[:1].tolist():
            if lengths[row] == NULL:
                raise BadSample(name, (row,), "is null, and not a list of tokens")
            which = "this document"
            if np.shape(ids)[:1] == lengths.shape:
                which = f"the document {Ids(ids if is_column(ids) else as_array(ids)).at([row])[0]!r}"
            fault = f"has {lengths[row]:,} tokens for {which}, but {lead} has {self.lengths[row]:,}"
            cure = ("two models can be compared only on the same tokens",) * name.startswith("pred")
            raise BadSample(name, (row,), fault, cure)

    def for_each_token(self, array: Array, name: str) -> Array:
        if name in self.per_token or not array.ndim:
            return array
        if array.shape not in (self.lengths.shape, (*self.lengths.shape, 1)):
            needs = f"one value or one list for each of the {len(self.lengths):,} documents"
            raise ValueError(f"{name} has shape {array.shape}, but it needs {needs}")
        return np.repeat(array, self.lengths)

    def positions(self, places: Array) -> tuple[Array, Array]:
        """The document of each, and its place in that."""
        rows = self.starts.searchsorted(places, "right") - 1
        return rows, places - self.starts[rows]

    def cuts(self, size: int) -> list[tuple[slice]]:
        """Blocks of whole documents, which exceed `size` only if one document does."""
        found, start = [], 0
        while start < self.starts[-1]:
            fitting, shortest = self.starts.searchsorted([start + size, start], "right")
            stop = int(self.starts[max(fitting - 1, shortest)])
            found.append((slice(start, stop),))
            start = stop
        return found


def documents_in(given: dict[str, Any]) -> Documents | None:
    """None unless the predictions are lists."""
    lists = {name: found for name, each in given.items() if name.startswith("pred") and (found := flattened(each))}
    if not lists:
        return None
    for name, each in given.items():
        if name not in lists and (found := _of_matrix(each) or flattened(each)):
            lists[name] = found
    return Documents(given, lists, next(iter(lists)))
