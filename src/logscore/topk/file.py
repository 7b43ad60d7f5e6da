"""Writes and reads a whole safetensors file, with NumPy alone."""

import math
from collections.abc import Mapping
from typing import Any, BinaryIO
lazy import json
lazy from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from logscore._errors import BadInput
lazy from logscore._drafts import draft_of

TYPES = {"F64": "<f8", "I64": "<i8", "F32": "<f4", "I32": "<i4", "F16": "<f2", "U16": "<u2", "BOOL": "|b1"}
TYPE_NAMES = {np.dtype(code): name for name, code in TYPES.items()}
LONGEST_HEADER = 100_000_000  # the format's own limit


def write(path: Path, tensors: Mapping[str, NDArray[Any]], metadata: Mapping[str, str]) -> None:
    header: dict[str, Any] = {"__metadata__": metadata}
    arrays, start = [], 0
    for name, array in sorted(tensors.items(), key=lambda item: -item[1].itemsize):  # so that each is aligned
        arrays.append(np.asarray(array, array.dtype.newbyteorder("<"), order="C"))
        offsets = [start, start := start + array.nbytes]
        header[name] = {"dtype": TYPE_NAMES[arrays[-1].dtype], "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with draft_of(path, ()) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(array.reshape(-1).view(np.uint8).data for array in arrays)


def read_header(file: BinaryIO) -> tuple[dict[str, Any], dict[str, str]]:
    """Each tensor's entry, and the metadata."""
    size = int.from_bytes(file.read(8), "little")
    try:
        if size > LONGEST_HEADER:
            raise ValueError("it has no header")
        entries = dict(json.loads(file.read(size)))
        return entries, dict(entries.pop("__metadata__", {}))
    except (ValueError, TypeError) as error:
        raise _damaged(error) from None


def read_tensors(file: BinaryIO, entries: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """What follows the header."""
    tensors, end, data = {}, 0, file.read()
    try:
        for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
            dtype, count, start = np.dtype(TYPES[entry["dtype"]]), math.prod(entry["shape"]), end
            end += count * dtype.itemsize
            if entry["data_offsets"] != [start, end] or not start <= end <= len(data):
                raise ValueError(f"the shape of {name!r} does not fit its bytes")
            tensors[name] = np.frombuffer(data, dtype, count, start).reshape(entry["shape"])
        if end != len(data):
            raise ValueError(f"it has {len(data) - end:,} bytes after its tensors")
    except (ValueError, TypeError, LookupError) as error:
        raise _damaged(error) from None
    return tensors


def _damaged(cause: Exception) -> BadInput:
    return BadInput(f"cannot be read as .safetensors; it may be truncated or damaged ({cause})")
