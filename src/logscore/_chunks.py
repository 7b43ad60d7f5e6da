"""Columns as their libraries store them: in chunks of numbers, of text, or of codes into a list of categories."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from logscore._kernels import categories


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


Chunk: TypeAlias = NDArray[Any] | Text | Coded  # an array with nulls is a masked array


def is_masked(array: object) -> bool:
    return type(array) is not np.ndarray and hasattr(array, "mask") and bool(np.ma.is_masked(array))


def with_nulls(array: NDArray[Any], missing: NDArray[np.bool_] | None) -> NDArray[Any]:
    """`missing` marks whole rows."""
    if missing is None:
        return array
    rows = missing.reshape(-1, *[1] * (array.ndim - 1))
    return np.ma.MaskedArray(np.asarray(array), np.ma.getmaskarray(array) | rows)


def _fill_nulls(masked: NDArray[Any]) -> NDArray[Any]:
    array, missing = np.asarray(masked), np.ma.getmaskarray(masked)
    kind = array.dtype.kind
    if kind in "mM":
        return np.where(missing, array.dtype.type("NaT"), array)
    # float64 would merge the largest 64-bit labels.
    fits = kind in "biu" and max(-int(array.min()), int(array.max())) <= 2**53
    array = array.astype(array.dtype if kind in "fcV" else np.float64 if fits else object)
    array[missing] = None if array.dtype == object else np.nan
    return array


def decode(chunk: Chunk) -> NDArray[Any]:
    """A plain array. Nulls become NaN or None, so that they are refused unless their sample is left out."""
    if isinstance(chunk, Text):
        codes, texts = categories.factorize_text([chunk])
        return np.array([*texts, None], object)[codes]
    if isinstance(chunk, Coded):
        keys = chunk.keys
        if len(chunk) and chunk.codes.min() < 0:
            keys = np.ma.concatenate([keys, np.ma.array(np.zeros(1, keys.dtype), mask=True)])
        return decode(keys)[chunk.codes]  # type: ignore[no-any-return]
    return _fill_nulls(chunk) if is_masked(chunk) else np.asarray(chunk)


def _common_type(arrays: list[NDArray[Any]]) -> np.dtype[Any]:
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) == 1:
        return dtypes.pop()
    return np.result_type(*dtypes) if all(dtype.kind in "biufc" for dtype in dtypes) else np.dtype(object)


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

    def joined(self) -> NDArray[Any]:
        columns = [list(map(decode, self.columns[0]))] if self.holds_labels else self.columns
        dtype = _common_type(columns[0]) if self.holds_labels else self.dtype
        if len(columns) == len(columns[0]) == 1:
            return columns[0][0].reshape(self.shape)
        whole = np.empty((len(columns), self.shape[0], *columns[0][0].shape[1:]), dtype)
        for place, column in zip(whole, columns, strict=True):
            np.concatenate(column, out=place)
        return whole.swapaxes(0, 1) if self.is_frame else whole[0]
