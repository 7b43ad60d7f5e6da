"""Turns what callers hold into NumPy arrays, in place wherever its memory allows."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._inputs import categories
from logscore._inputs.chunks import Pieces, StandIn, decode, stand_in
from logscore._inputs.frames import is_a, read_column, read_frame
from logscore._inputs.tensors import read_array, read_tensor


def refuse_lazy(values: Any, name: str) -> None:
    if hasattr(type(values), "__dask_graph__") and values.__dask_graph__() is not None:
        raise TypeError(f"{name} is a Dask collection; use logscore.evaluate, which scores it without gathering it")
    if is_a(values, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a LazyFrame; pass {name}.collect(), or use logscore.evaluate with data=")


def _read_sequence(values: list[Any] | tuple[Any, ...]) -> NDArray[Any]:
    if values and type(values[0]) is str:
        return np.array(values, object)
    array = np.asarray(values)
    # NumPy spells out a NaN or a number among text, and rounds large integers among floats.
    kind = array.dtype.kind
    if kind == "U" or (kind == "f" and int in map(type, values) and (np.abs(array) >= 2**53).any()):
        return np.array(values, object)
    masks = sys.modules.get("numpy.ma")
    if array.ndim > 1 and masks and masks.MaskedArray in map(type, values):  # asarray dropped the rows' masks
        return decode(masks.stack(values))
    return array


def read(values: Any, name: str) -> NDArray[Any] | Pieces:
    """An array if `values` is one block of memory, else its pieces."""
    if type(values) is list or type(values) is tuple:
        return _read_sequence(values)
    if isinstance(values, np.ndarray):
        return decode(values)
    if is_a(values, "torch", "Tensor"):
        return decode(read_tensor(values, name))
    refuse_lazy(values, name)
    chunks = read_column(values, name)
    if chunks is not None:
        is_block = len(chunks) == 1 and isinstance(chunks[0], np.ndarray)
        return decode(chunks[0]) if is_block else Pieces([chunks], is_frame=False)
    frame = read_frame(values, name)
    return decode(read_array(values, name)) if frame is None else frame


def as_array(values: object, name: str = "an input") -> NDArray[Any]:
    """Nulls become NaN or None. Without ml_dtypes, NumPy can compute with a bfloat16 result only after `widen`."""
    array = read(values, name)
    return array.joined() if isinstance(array, Pieces) else array


def as_operand(values: object, name: str, order: list[int] | None) -> NDArray[Any]:
    """For the driver: an array, or a stand-in for pieces that it can read. `order`: of a frame's columns."""
    if isinstance(values, StandIn):
        return values
    array = read(values, name)
    if order is not None:
        columns = array.columns if isinstance(array, Pieces) else [[column] for column in array.T]
        array = Pieces([columns[i] for i in order], is_frame=True)
    if not isinstance(array, Pieces):
        return array
    is_plain = array.dtype.kind in "biuf" and array.dtype.isnative and sum(map(len, array.columns)) > 1
    return stand_in(array) if array.holds_labels or is_plain else array.joined()


def objects_to_floats(array: NDArray[Any], name: str) -> NDArray[Any]:
    """For an array whose dtype the kernels cannot read as numbers."""
    if array.dtype.type.__module__ == "ml_dtypes" and np.can_cast(array.dtype, np.float32):  # float8, int4
        return array.astype(np.float32)
    if array.dtype.kind != "O":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    floats = np.empty(array.size)
    stop = categories.fill_floats(array, floats)
    if stop >= 0:
        index = tuple(map(int, np.unravel_index(stop, array.shape)))
        value = array[index]
        found = f"the text {value!r}" if isinstance(value, str | bytes) else f"a {type(value).__name__}, not a number,"
        raise ValueError(f"{name} holds {found} at index {index[0] if len(index) == 1 else index}")
    return floats.reshape(array.shape)
