"""Columns as their libraries store them: in chunks of numbers, of text, or of codes into a list of categories."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._inputs import categories


@dataclass(slots=True)
class Text:
    """Arrow strings."""

    index: NDArray[Any]  # one offset more than there are rows, or a 16-byte view for each
    addresses: NDArray[np.uintp]  # of the buffers that `index` points into; keeps them alive
    missing: NDArray[np.bool_] | None

    def __len__(self) -> int:
        return len(self.index) - (self.index.itemsize < 16)


@dataclass(slots=True)
class Coded:
    codes: NDArray[Any]  # -1: null
    keys: NDArray[Any]  # may be masked

    def __len__(self) -> int:
        return len(self.codes)


type Chunk = NDArray[Any] | Text | Coded  # an array with nulls is a masked array


def is_masked(array: object) -> bool:
    return type(array) is not np.ndarray and hasattr(array, "mask") and bool(np.ma.is_masked(array))


def with_nulls(array: NDArray[Any], missing: NDArray[np.bool_] | None) -> NDArray[Any]:
    """`missing` marks whole rows."""
    if missing is None:
        return array
    rows = missing.reshape(-1, *[1] * (array.ndim - 1))
    return np.ma.MaskedArray(np.asarray(array), np.ma.getmaskarray(array) | rows)


def plain_label(label: Any) -> Any:
    """A NumPy scalar as Python's own type, except a date, which could turn into an integer."""
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label


def keys_of(array: NDArray[Any]) -> list[Any]:
    """As Python objects, with None for a masked one."""
    keys = list(decode(array)) if array.dtype.kind in "mM" else array.tolist()
    return keys if array.dtype.kind != "O" or set(map(type, keys)) == {str} else list(map(plain_label, keys))


def _floats_hold(integers: NDArray[Any]) -> bool:
    """float64 would merge the largest 64-bit labels."""
    return integers.itemsize < 8 or max(-int(integers.min(initial=0)), int(integers.max(initial=0))) <= 2**53


def _fill_nulls(masked: NDArray[Any]) -> NDArray[Any]:
    array, missing = np.asarray(masked), np.ma.getmaskarray(masked)
    kind = array.dtype.kind
    if kind in "mM":
        return np.where(missing, np.array("NaT", array.dtype), array)
    fits = kind in "biu" and _floats_hold(array)
    array = array.astype(array.dtype if kind in "fcV" else np.float64 if fits else object)
    array[missing] = None if array.dtype == object else np.nan
    return array


def decode(chunk: Chunk) -> NDArray[Any]:
    """A plain array. Nulls become NaN or None, so that they are refused unless their sample is left out."""
    if isinstance(chunk, Text):
        codes, texts = categories.factorize_text([chunk])
        decoded: NDArray[Any] = np.array([*texts, None], object)[codes]
        return decoded
    if isinstance(chunk, Coded):
        keys = chunk.keys
        if len(chunk) and chunk.codes.min() < 0:
            null = np.ma.array(np.zeros((1, *keys.shape[1:]), keys.dtype), mask=True)
            keys = np.ma.append(np.ma.asarray(keys), null, axis=0)
        return decode(keys)[chunk.codes]  # type: ignore[no-any-return]
    return _fill_nulls(chunk) if is_masked(chunk) else np.asarray(chunk)


def _common_type(arrays: list[NDArray[Any]]) -> np.dtype[Any]:
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) == 1:
        return dtypes.pop()
    if any(dtype.kind not in "biufc" for dtype in dtypes):
        return np.dtype(object)
    common = np.result_type(*dtypes)
    exact = common.kind != "f" or all(_floats_hold(array) for array in arrays if array.dtype.kind in "iu")
    return common if exact else np.dtype(object)


def _ready(chunk: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    flags = chunk.flags
    if chunk.dtype == dtype and flags.aligned and (chunk.ndim == 1 or flags.c_contiguous):
        return chunk
    return np.array(chunk, dtype, order="C")


class Pieces:
    """An array that is not one block of memory: a column in chunks, a column of labels, or a frame's columns."""

    def __init__(self, columns: list[list[Chunk]], is_frame: bool) -> None:
        self.is_frame = is_frame
        self.holds_labels = len(columns) == 1 and not isinstance(columns[0][0], np.ndarray)
        self.columns: list[list[Any]] = columns
        self.dtype: np.dtype[Any] = np.dtype(object)
        row: tuple[int, ...] = ()
        if not self.holds_labels:
            self.columns = [[c if type(c) is np.ndarray else decode(c) for c in column] for column in columns]
            self.dtype = _common_type([chunk for column in self.columns for chunk in column])
            row = self.columns[0][0].shape[1:]
        self.shape = (sum(map(len, columns[0])), *[len(columns)] * is_frame, *row)
        self._joined: NDArray[Any] | None = None

    def in_sample_order(self, class_axis: int, order: list[int]) -> list[list[Any]] | None:
        """Columns of chunks that hold the samples in turn, when their axes are nested in `order`. None if none do."""
        by_column = self.is_frame and len(self.columns) > 1 and class_axis < 0
        axes = len(self.shape) - (class_axis >= 0)
        if class_axis == 0 or 0 < class_axis < len(self.shape) - 1:
            return None
        if axes > 1 and self.shape[1:] != (1,) and order != ([1, 0] if by_column else sorted(order)):
            return None
        if self.holds_labels:
            return self.columns
        columns = [[_ready(chunk, self.dtype) for chunk in column] for column in self.columns]
        return [[chunk for column in columns for chunk in column]] if by_column else columns

    def joined(self) -> NDArray[Any]:
        if self._joined is None:
            self._joined = self._join()
        return self._joined

    def _join(self) -> NDArray[Any]:
        columns = [list(map(decode, self.columns[0]))] if self.holds_labels else self.columns
        dtype = _common_type(columns[0]) if self.holds_labels else self.dtype
        if len(columns) == len(columns[0]) == 1:
            return columns[0][0].reshape(self.shape)
        whole = np.empty((len(columns), self.shape[0], *columns[0][0].shape[1:]), dtype)
        for place, column in zip(whole, columns, strict=True):
            np.concatenate(column, out=place)
        return whole.swapaxes(0, 1) if self.is_frame else whole[0]


class StandIn(np.ndarray[Any, Any]):
    """Has the shape and dtype of its pieces but not their values, so that a call checks it like any array."""

    pieces: Pieces


def stand_in(pieces: Pieces) -> StandIn:
    array = np.broadcast_to(np.zeros((), pieces.dtype), pieces.shape).view(StandIn)
    array.pieces = pieces
    return array


def whole(array: NDArray[Any]) -> NDArray[Any]:
    return array.pieces.joined() if isinstance(array, StandIn) else array


def unjoined(array: NDArray[Any]) -> NDArray[Any] | Pieces:
    return array.pieces if isinstance(array, StandIn) and array.pieces.holds_labels else whole(array)


def overlaps(out: NDArray[Any], array: NDArray[Any]) -> bool:
    if not isinstance(array, StandIn):
        return np.shares_memory(out, array)
    chunks = [chunk for column in array.pieces.columns for chunk in column]
    return any(isinstance(chunk, np.ndarray) and np.shares_memory(out, chunk) for chunk in chunks)
