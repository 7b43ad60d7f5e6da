"""The columns of pandas, Polars and Arrow, and their names."""

import sys
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._errors import ragged_row
from logscore._inputs import arrow, categories
from logscore._inputs.chunks import Chunk, Coded, Pieces, with_nulls


@lru_cache(256)
def _is_subclass(kind: type, module: str, classes: tuple[str, ...]) -> bool:
    return issubclass(kind, tuple(getattr(sys.modules.get(module), name, ()) for name in classes))


def is_a(values: object, module: str, *classes: str) -> bool:
    """isinstance, for a library that need not have been imported."""
    kind: type = type(values)
    return _is_subclass(kind, module, classes)


def _pandas_column(column: Any, name: str) -> list[Chunk]:
    if isinstance(column.dtype, np.dtype):
        values = column.to_numpy()
        first = categories.first_present(values) if values.dtype == object else None
        return [_stack(values, first, name) if isinstance(first, list | np.ndarray) else values]
    array = getattr(column, "array", column)
    if is_a(array, "pandas", "Categorical"):
        return [Coded(array.codes, np.asarray(array.categories))]
    if is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        return arrow.read_column(array.__arrow_array__(), name)
    if is_a(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        try:
            return [array.to_numpy(array.dtype.numpy_dtype)]
        except ValueError:  # the type has no NaN to put for a null
            return [with_nulls(array.to_numpy(array.dtype.numpy_dtype, na_value=0), array.isna())]
    return [np.asarray(array)]


def _stack(rows: NDArray[Any], first: Any, name: str) -> NDArray[Any]:
    """pandas keeps a column of lists as one object for each row."""
    lists = rows.tolist()
    try:
        return np.array(lists)
    except ValueError:
        missing = np.asarray(sys.modules["pandas"].isna(rows))
    for i, row in enumerate(lists):
        if missing[i]:
            lists[i] = first
        elif np.size(row) != np.size(first):
            raise ragged_row(name, i, np.size(row), np.size(first))
    return with_nulls(np.array(lists), missing)


def _polars_column(column: Any, name: str) -> list[Chunk]:
    if is_a(column.dtype, "polars", "Int128", "UInt128"):  # neither NumPy nor Arrow has these
        narrow = column.cast(sys.modules["polars"].Int64, strict=False)
        if narrow.null_count() > column.null_count():
            return [np.array(column.to_list(), object)]
        column = narrow
    # Exporting a Categorical recodes every row. That is the cheaper way only if it has very many categories, or
    # shares them with a column that has.
    shared: Any = getattr(column.dtype, "categories", None) if is_a(column.dtype, "polars", "Categorical") else None
    most = 32 + len(column) // 256
    if shared is not None and len(names := list(islice(shared, most))) < most:
        keys = np.array(names, object)
        chunks: list[Any] = arrow.read_column(column.to_physical(), name)
        return [arrow.coded(np.asarray(chunk), getattr(chunk, "mask", None), keys) for chunk in chunks]
    return arrow.read_column(column, name)


def read_column(column: object, name: str) -> list[Chunk] | None:
    """None for what is no column of these libraries."""
    if is_a(column, "pandas", "Series", "Index") or is_a(column, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_column(column, name)
    if is_a(column, "polars", "Series"):
        return _polars_column(column, name)
    if arrow.speaks_arrow(column) and column_names(column) is None:
        return arrow.read_column(column, name)
    return None


def read_frame(frame: Any, name: str) -> NDArray[Any] | Pieces | None:
    """None for what is no frame. A column at a time, because exporting a whole frame can copy it."""
    if is_a(frame, "pandas", "DataFrame"):
        # No public attribute says whether the columns are one block, which to_numpy would not copy.
        if frame.shape[1] > 1 and getattr(getattr(frame, "_mgr", None), "nblocks", 0) == 1:
            return frame.to_numpy()  # type: ignore[no-any-return]
        columns = [_pandas_column(column, name) for _, column in frame.items()]
    elif is_a(frame, "polars", "DataFrame"):
        columns = [_polars_column(column, name) for column in frame.get_columns()]
    elif is_a(frame, "pyarrow", "Table", "RecordBatch"):
        columns = [arrow.read_column(column, name) for column in frame.columns]
    elif arrow.speaks_arrow(frame):
        columns = arrow.read_batches(frame, name)
    else:
        return None
    if not columns:
        return np.empty((len(frame), 0))
    if any(isinstance(column[0], np.ndarray) and column[0].ndim > 1 for column in columns):
        if len(columns) > 1:
            raise ValueError(f"{name} is a frame with a column of lists; pass that column alone")
        return Pieces(columns, is_frame=False)
    return Pieces(columns, is_frame=True)


def _is_arrow(values: object) -> bool:
    """An Arrow table's `columns` are its data, not their names."""
    return hasattr(type(values), "column_names")


def column_names(values: object) -> list[Any] | None:
    attribute = "column_names" if _is_arrow(values) else "columns"
    # A pandas Series would answer with its item of that name, and a LazyFrame would warn.
    if not hasattr(type(values), attribute) or is_a(values, "polars", "LazyFrame"):
        return None
    names = getattr(values, attribute)
    return names.tolist() if hasattr(names, "tolist") else list(names)


@lru_cache(256)
def _may_have_a_name(kind: type) -> bool:
    is_series = any(_is_subclass(kind, library, ("Series",)) for library in ("pandas", "polars"))
    return is_series or hasattr(kind, "columns") or hasattr(kind, "column_names")


def lone_name(values: object) -> Any:
    """The name of a series or of a frame's only column, or None."""
    if not _may_have_a_name(type(values)):  # type: ignore[arg-type]
        return None
    if (names := column_names(values)) is not None:
        return names[0] if len(names) == 1 else None
    return None if (name := getattr(values, "name", None)) == "" else name
