"""Reads .npy and .safetensors files through memory maps."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from logscore._extras import require
from logscore.bulk.sources.names import Names
from logscore.bulk.sources.rows import Field, Locate, Rows

BATCH_BYTES = 1 << 25
BATCH_ROWS = 1 << 20
SAFETENSORS_TYPES = {"BOOL": "?"} | {
    f"{letter}{8 * size}": f"<{letter.lower()}{size}" for letter in "FIU" for size in (1, 2, 4, 8)
}


def _bfloat16() -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(require("ml_dtypes", "files").bfloat16)
    return dtype


@dataclass
class Tensor:
    name: str  # for messages
    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int
    order: Literal["C", "F"] = "C"

    def mapped(self) -> NDArray[Any]:
        """A new map each time: its pages leave this process's memory with the batch that used them."""
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order))

    def sample_shape(self, class_axis: int | None) -> tuple[int, ...]:
        return self.shape if class_axis is None else tuple(np.delete(self.shape, class_axis).tolist())

    def _rows(self, rows: range | NDArray[Any], class_axis: int | None) -> NDArray[Any]:
        """These samples, counted in C order; a copy only if they do not lie in one run."""
        samples = self.sample_shape(class_axis)
        array = self.mapped() if class_axis is None else np.moveaxis(self.mapped(), class_axis, -1)
        if array.flags.c_contiguous or len(samples) == 1:
            flat = array.reshape(-1, *array.shape[len(samples) :])
            return flat[rows.start : rows.stop] if isinstance(rows, range) else flat[rows]
        return array[np.unravel_index(np.asarray(rows), samples)]

    def _locate(self, rows: range | NDArray[Any], samples: tuple[int, ...]) -> Locate:
        def locate(row: int) -> str:
            index = tuple(map(int, np.unravel_index(rows[row], samples)))
            return f"{self.name}, row {index[0] if len(index) == 1 else index} (from 0)"

        return locate

    def batches(self, role: str, class_axis: int | None, drop: Literal["first", "last"] | None) -> Iterator[Rows]:
        """`drop` leaves out that position of each sequence."""
        samples = self.sample_shape(class_axis)
        total = math.prod(samples)
        if not math.prod(self.shape):
            return
        step = min(BATCH_ROWS, max(1, BATCH_BYTES * total // (math.prod(self.shape) * self.dtype.itemsize)))
        for rows in _runs(total, step) if drop is None else _shifted_runs(total, step, samples[-1], drop == "first"):
            column = Field(self._rows(rows, class_axis), [], self._locate(rows, samples))
            yield Rows({role: column}, len(rows), (int(rows[-1]) + 1) / total)


def _runs(stop: int, step: int, start: int = 0) -> Iterator[range]:
    return (range(first, min(first + step, stop)) for first in range(start, stop, step))


def _shifted_runs(total: int, step: int, length: int, skip: int) -> Iterator[range | NDArray[Any]]:
    if length < 2:
        raise ValueError("shift needs sequences of at least 2 positions")
    if length >= min(step // 16, 4096):  # long enough to be worth a batch each, and so read in place
        for first in range(0, total, length):
            yield from _runs(first + skip + length - 1, step, first + skip)
        return
    for run in _runs(total // length * (length - 1), step):
        kept = np.arange(run.start, run.stop)
        yield kept + kept // (length - 1) + skip


def open_npy(path: Path) -> Tensor:
    try:
        array = npy.open_memmap(path, "r")
    except (ValueError, EOFError, SyntaxError, TokenError, OverflowError) as error:
        if "Python objects" in str(error):
            raise ValueError(f"{path}: holds pickled objects, which are never read; save numbers or text") from None
        raise ValueError(f"{path}: cannot be read as .npy; it may be truncated or damaged ({error})") from None
    # NumPy saves bfloat16 as two bytes of no type.
    dtype = _bfloat16() if array.dtype == np.dtype("V2") else array.dtype
    return Tensor(str(path), path, dtype, array.shape, array.offset, "C" if array.flags.c_contiguous else "F")


class Safetensors:
    def __init__(self, path: Path) -> None:
        safetensors = require("safetensors", "files")
        try:
            with safetensors.safe_open(path, "numpy") as checked:
                self.names = Names(str(path), checked.keys(), "tensor")
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path}: cannot be read as safetensors; it may be truncated ({error})") from None
        # The library has checked the header, but would copy each slice. The offsets let us map them instead.
        with open(path, "rb") as file:
            self.header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self.path, self.start = path, file.tell()

    def tensor(self, wanted: str) -> Tensor:
        name = self.names.find(wanted)
        entry, title = self.header[name], f"{self.path}, tensor {name!r}"
        if entry["dtype"] != "BF16" and entry["dtype"] not in SAFETENSORS_TYPES:
            raise ValueError(f"{title}: {entry['dtype']} is not read; save it as BF16, F16, F32 or F64")
        dtype = _bfloat16() if entry["dtype"] == "BF16" else np.dtype(SAFETENSORS_TYPES[entry["dtype"]])
        return Tensor(title, self.path, dtype, tuple(entry["shape"]), self.start + entry["data_offsets"][0])
