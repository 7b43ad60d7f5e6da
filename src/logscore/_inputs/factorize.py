"""Numbers the distinct values of a column."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._inputs import categories
from logscore._inputs.arrays import as_array, refuse_lazy
from logscore._inputs.chunks import Chunk, Coded, Pieces, Text, is_masked, keys_of, plain_label
from logscore._inputs.frames import read_column
from logscore._inputs.tensors import widen


def _merge(parts: list[tuple[NDArray[Any], list[Any]]]) -> tuple[NDArray[Any], list[Any]]:
    """One list of keys for all the parts, without nulls or repeats."""
    codes, keys = parts[0]
    if len(parts) == 1 and set(map(type, keys)) == {str} and len(set(keys)) == len(keys):
        return codes, keys
    every_key = np.fromiter(chain.from_iterable(keys for _, keys in parts), object)
    places, merged = categories.factorize_objects(every_key)
    recoded, start = [], 0
    for codes, keys in parts:
        own = places[start : start + len(keys)]
        start += len(keys)
        recoded.append(codes if (own == np.arange(len(keys))).all() else np.append(own, np.int32(-1))[codes])
    return recoded[0] if len(recoded) == 1 else np.concatenate(recoded), merged


def _factorize_array(array: NDArray[Any]) -> tuple[NDArray[Any], list[Any]]:
    if is_masked(array):
        present = ~np.ma.getmaskarray(array)
        codes = np.full(len(array), -1, np.int32)
        codes[present], keys = _factorize_array(np.asarray(array)[present])
        return codes, keys
    array = np.asarray(array)
    if array.dtype.hasobject or array.dtype.kind == "T":
        codes, keys = categories.factorize_objects(array)
        return codes, list(map(plain_label, keys))
    codes, distinct = categories.factorize_bytes(array)
    keys = keys_of(widen(distinct))
    # Other types have nulls, or values that can be stored in more than one way.
    return (codes, keys) if array.dtype.kind in "iuUS" else _merge([(codes, keys)])


def _chunks_of(column: object, name: str) -> list[Chunk]:
    if isinstance(column, np.ndarray):
        return [column]
    if isinstance(column, Pieces):
        return column.columns[0]
    if isinstance(column, list | tuple):  # NumPy would turn a NaN or a number among strings into text
        return [np.fromiter(column, object, len(column))]
    refuse_lazy(column, name)
    return read_column(column, name) or [as_array(column, name)]


def factorize(column: object, name: str = "a column of keys") -> tuple[NDArray[Any], list[Any]]:
    """Integer codes, -1 for a null or NaN, and the distinct keys that they index.

    Keys come in order of first appearance. A categorical keeps its own codes, which may be unsigned or read-only,
    and its categories, which may include some that no row has. The codes have the shape of `column`.
    """
    chunks: list[Any] = _chunks_of(column, name)
    if isinstance(chunks[0], Text):
        return categories.factorize_text(chunks)
    if isinstance(chunks[0], Coded):
        if len(chunks) > 1 and all(chunk.keys is chunks[0].keys for chunk in chunks):
            chunks = [Coded(np.concatenate([chunk.codes for chunk in chunks]), chunks[0].keys)]
        return _merge([(chunk.codes, keys_of(chunk.keys)) for chunk in chunks])
    array = chunks[0] if len(chunks) == 1 else (np.ma if any(map(is_masked, chunks)) else np).concatenate(chunks)
    codes, keys = _factorize_array(np.asanyarray(array).reshape(-1))
    return codes.reshape(array.shape), keys
