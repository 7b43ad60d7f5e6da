"""Views of Arrow memory, whichever library holds it."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._errors import ragged_row
from logscore._inputs.arrow_import import Array, evenly_spaced, import_arrays
from logscore._inputs.categories import text_objects
from logscore._inputs.chunks import Chunk, Coded, Text, decode, with_nulls

# By the format strings of the C data interface.
NUMBERS: dict[str, np.dtype[Any]] = {
    format: np.dtype(name)
    for format, name in zip(
        "cCsSiIlLefg", ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"), strict=True
    )
}
TEXT_INDEXES: dict[str, np.dtype[Any]] = {"u": np.dtype("i4"), "U": np.dtype("i8"), "vu": np.dtype("V16")}
LIST_OFFSETS: dict[str, np.dtype[Any]] = {"+l": np.dtype("i4"), "+L": np.dtype("i8")}


def speaks_arrow(values: object) -> bool:
    return hasattr(type(values), "__arrow_c_stream__") or hasattr(type(values), "__arrow_c_array__")


def _is_readable(array: Array) -> bool:
    if array.dictionary is not None:
        return _is_readable(array.dictionary)
    if array.format in LIST_OFFSETS or array.format.startswith("+w:"):
        return _is_readable(array.children[0])
    return array.format in NUMBERS or array.format in TEXT_INDEXES or array.format == "b"


def _bits(array: Array, buffer: int, start: int, count: int) -> NDArray[np.bool_]:
    packed = array.buffer(buffer, NUMBERS["C"], start // 8, (start % 8 + count + 7) // 8)
    return np.unpackbits(packed, bitorder="little")[start % 8 : start % 8 + count].view(bool)


def _missing(array: Array, start: int, count: int) -> NDArray[np.bool_] | None:
    if not array.may_have_nulls:
        return None
    valid = _bits(array, 0, start, count)
    return None if valid.all() else ~valid


class _Reader:
    """Reads the chunks of one column in order."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rows_read = 0
        self.widths: dict[int, int] = {}  # of the lists at each depth
        self.last_keys: tuple[object, NDArray[Any]] | None = None

    def read_all(self, arrays: list[Array]) -> list[Chunk]:
        chunks = []
        for array in arrays:
            chunks.append(self.read(array, 0, array.length, 0))
            self.rows_read += array.length
        if self.widths:  # chunks of null lists that came before the width was known
            row = max(np.shape(chunk)[1:] for chunk in chunks)  # type: ignore[arg-type]
            for i, chunk in enumerate(chunks):
                if isinstance(chunk, np.ndarray) and chunk.shape[1:] != row:
                    chunks[i] = np.ma.array(np.zeros((len(chunk), *row), chunk.dtype), mask=True)
        return chunks

    def read(self, array: Array, start: int, count: int, depth: int) -> Chunk:
        start += array.offset
        missing = _missing(array, start, count)
        if array.format in NUMBERS:
            values = array.buffer(1, NUMBERS[array.format], start, count)
            if array.dictionary is None:
                return with_nulls(values, missing)
            return coded(values, missing, self.read_keys(array.dictionary, depth))
        if array.format == "b":
            return with_nulls(_bits(array, 1, start, count), missing)
        if array.format in TEXT_INDEXES:
            index = array.buffer(1, TEXT_INDEXES[array.format], start, count + (array.format != "vu"))
            return Text(index, array.text_addresses(), missing)
        if array.format in LIST_OFFSETS:
            offsets = array.buffer(1, LIST_OFFSETS[array.format], start, count + 1)
            return self.read_lists(array.children[0], offsets, missing, depth)
        width = int(array.format.removeprefix("+w:"))
        items = self.as_rows(array.children[0], start * width, count * width, depth + 1)
        return with_nulls(items.reshape(count, width, *items.shape[1:]), missing)

    def read_keys(self, dictionary: Array, depth: int) -> NDArray[Any]:
        place = dictionary.place()
        if self.last_keys is None or self.last_keys[0] != place:  # chunks often share their dictionary
            is_text = dictionary.format in TEXT_INDEXES and dictionary.length
            whole = dictionary, 0, dictionary.length, depth
            self.last_keys = place, text_objects(self.read(*whole)) if is_text else self.as_rows(*whole)
        return self.last_keys[1]

    def as_rows(self, array: Array, start: int, count: int, depth: int) -> NDArray[Any]:
        chunk = self.read(array, start, count, depth)
        return chunk if isinstance(chunk, np.ndarray) else decode(chunk)

    def read_lists(
        self, child: Array, offsets: NDArray[Any], missing: NDArray[np.bool_] | None, depth: int
    ) -> NDArray[Any]:
        count, start = len(offsets) - 1, int(offsets[0])
        items = self.as_rows(child, start, int(offsets[-1]) - start, depth + 1)
        if count == 0 or (missing is not None and missing.all()):
            return with_nulls(np.zeros((count, 0), items.dtype), missing)
        first = 0 if missing is None else int(missing.argmin())
        width = self.widths.setdefault(depth, int(offsets[first + 1] - offsets[first]))
        if evenly_spaced(offsets, width):
            return with_nulls(items.reshape(count, width, *items.shape[1:]), missing)
        lengths = np.diff(offsets)
        odd = (lengths != width) & (True if missing is None else ~missing)
        if odd.any():
            row = int(odd.argmax())
            if depth == 0:
                raise ragged_row(self.name, self.rows_read + row, lengths[row], width)
            raise ValueError(f"{self.name} has {lengths[row]} values in an inner list, but {width} in those before it")
        places = np.where(lengths == width, offsets[:-1] - start, 0)[:, None] + np.arange(width)
        return with_nulls(items[places], missing)


def coded(codes: NDArray[Any], missing: NDArray[np.bool_] | None, keys: NDArray[Any]) -> Coded:
    if missing is not None:
        codes = codes.astype(np.min_scalar_type(-1 - len(keys)))
        codes[missing] = -1
    return Coded(codes, keys)


def _holds_matrices(stored_as: object) -> bool:
    """Arrow's tensors are stored flat. PyArrow and Polars both print their shape in the name of the type."""
    return bool(re.search(r'fixed_shape_tensor.*shape(=|":) ?\[\d+, ?\d', str(stored_as)))


def read_column(column: object, name: str) -> list[Chunk]:
    arrays = import_arrays(column)
    if arrays[0].format in NUMBERS and not any([a.may_have_nulls or a.dictionary for a in arrays]):  # the usual case
        dtype = NUMBERS[arrays[0].format]
        return [array.buffer(1, dtype, array.offset, array.length) for array in arrays]
    if arrays[0].format == "+s":
        raise TypeError(f"{name} holds structs; pass their fields as the columns of a data frame or table")
    if arrays[0].format.startswith("+w:") and _holds_matrices(getattr(column, "dtype", getattr(column, "type", 0))):
        raise TypeError(f"{name} is a column of tensors; pass it as an array, from Arrow's to_numpy_ndarray()")
    if _is_readable(arrays[0]):
        return _Reader(name).read_all(arrays)
    return [np.asarray(column)]  # dates, decimals, bytes: their library's own conversion, which keeps nulls


def read_batches(frame: object, name: str) -> list[list[Chunk]]:
    """The columns of a stream of record batches."""
    batches, columns = import_arrays(frame), []
    for fields in zip(*(batch.children for batch in batches), strict=True):
        if not _is_readable(fields[0]):
            raise TypeError(f"{name} has a column of Arrow type {fields[0].format!r}; cast it to floats")
        reader = _Reader(name)
        columns.append([reader.read(f, b.offset, b.length, 0) for f, b in zip(fields, batches, strict=True)])
    return columns
