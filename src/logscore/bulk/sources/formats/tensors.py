"""Reads .npy, .npz and .safetensors files. They are read, not mapped: a map of a file that is cut kills the process."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from tokenize import TokenError
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from logscore._extras import require
from logscore.bulk.sources.file import File
from logscore.bulk.sources.names import Names
from logscore.bulk.sources.rows import Field, Rows

BATCH_BYTES = 1 << 23
BATCH_ROWS = 1 << 18
LONG_SEQUENCE = 1 << 21  # bytes
SAFETENSORS_TYPES = {"BOOL": "?"} | {
    f"{letter}{8 * size}": f"<{letter.lower()}{size}" for letter in "FIU" for size in (1, 2, 4, 8)
}
DAMAGE = (EOFError, SyntaxError, TokenError, OverflowError, zipfile.BadZipFile, zlib.error)


def _bfloat16() -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(require("ml_dtypes", "files").bfloat16)
    return dtype


@contextmanager
def _opened(file: File, member: str | None = None) -> Iterator[Any]:
    try:
        with file.open() as stream:
            if member is None:
                yield stream
            else:
                with zipfile.ZipFile(stream) as archive, archive.open(member) as inside:
                    yield inside
    except DAMAGE as error:
        raise _damaged(file, error) from None


def _damaged(file: File, cause: object) -> ValueError:
    return ValueError(f"{file.name}: cannot be read as .{file.format}; it may be truncated or damaged ({cause})")


@dataclass
class Tensor:
    name: str  # for messages
    file: File
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int
    order: Literal["C", "F"] = "C"
    member: str | None = None  # of a zip archive
    spread: tuple[int, ...] | None = None  # the shape that it is broadcast to

    def sample_shape(self, class_axis: int | None) -> tuple[int, ...]:
        return self.spread or self.shape if class_axis is None else tuple(np.delete(self.shape, class_axis).tolist())

    def _slab(self, stream: Any, shape: tuple[int, ...], axis: int, start: int, stop: int) -> NDArray[Any]:
        """From `start` to `stop` along one axis of an array in C order."""
        inner = math.prod(shape[axis + 1 :]) * self.dtype.itemsize
        lines = np.empty((math.prod(shape[:axis]), (stop - start) * inner), np.uint8)
        for at, line in enumerate(lines):
            stream.seek(self.offset + (at * shape[axis] + start) * inner)
            if stream.readinto(line.data) < len(line):
                raise EOFError("it ends early")
        return lines.view(self.dtype).reshape(*shape[:axis], stop - start, *shape[axis + 1 :])

    def _runs(
        self, class_axis: int | None, span: range, samples: tuple[int, ...]
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        """Consecutive samples in C order, each run with the index of its first."""
        row = () if class_axis is None else (self.shape[class_axis],)
        step = min(BATCH_ROWS, max(1, BATCH_BYTES // (math.prod(row) * self.dtype.itemsize)))
        with _opened(self.file, self.member) as stream:
            if self.order == "C" and class_axis in (None, len(self.shape) - 1):
                for start in span[::step]:
                    yield start, self._slab(stream, (math.prod(samples), *row), 0, start, min(start + step, span.stop))
                return
            # Otherwise a slab is some of the first sample axis, which takes a read for each index of those before it.
            axis, inner = int(class_axis == 0), math.prod(samples[1:])
            step = max(1, 16 * step // inner) if self.member is None else samples[0]  # an archive cannot seek back
            for start in range(span.start // inner, -(-span.stop // inner), step):
                ends = start, min(start + step, samples[0])
                if self.order == "C":
                    slab = self._slab(stream, self.shape, axis, *ends)
                else:
                    slab = self._slab(stream, self.shape[::-1], len(self.shape) - 1 - axis, *ends).T
                flat = (slab if class_axis is None else np.moveaxis(slab, class_axis, -1)).reshape(-1, *row)
                first = max(span.start, start * inner)
                yield first, flat[first - start * inner : span.stop - start * inner]

    def _spread_runs(self, span: range) -> Iterator[tuple[int, NDArray[Any]]]:
        """Reads the values for these samples at once, since they are far fewer."""
        assert self.spread is not None
        inner, own = math.prod(self.spread[1:]), (1,) * (len(self.spread) - len(self.shape)) + self.shape
        own = own[: len(self.spread)]  # without a last axis of length 1
        first, stop, width = span.start // inner, -(-span.stop // inner), math.prod(own[1:])
        stored = range(first * width, stop * width) if own[0] > 1 else range(width)
        values = np.concatenate([run for _, run in self._runs(None, stored, self.shape)]).reshape(-1, *own[1:])
        flat = np.broadcast_to(values, (stop - first, *self.spread[1:])).flat
        for start in span[::BATCH_ROWS]:
            yield start, flat[start - first * inner : min(start + BATCH_ROWS, span.stop) - first * inner]

    def _locate(self, rows: Any, samples: tuple[int, ...], row: int) -> str:
        index = tuple(map(int, np.unravel_index(rows[row], samples)))
        if self.spread:
            index = tuple(at % length for at, length in zip(index[-len(self.shape) :], self.shape, strict=False))
        return f"{self.name}, row {index[0] if len(index) == 1 else index} (from 0)"

    def batches(
        self, role: str, class_axis: int | None, drop: Literal["first", "last"] | None, span: range
    ) -> Iterator[Rows]:
        """`drop` leaves out that position of each sequence. `span`: the samples to read, counted without those."""
        samples = self.sample_shape(class_axis)
        length, skip = samples[-1], drop == "first"
        if not math.prod(self.shape):
            raise ValueError(f"{self.name}: has no classes")
        if drop is not None:
            first, last = (at + at // (length - 1) + skip for at in (span[0], span[-1]))
            span = range(first, last + 1)
        for start, values in self._spread_runs(span) if self.spread else self._runs(class_axis, span, samples):
            whole = range(start, start + len(values))
            for rows, kept in _without(0 if skip else -1, length, whole, values) if drop else [(whole, values)]:
                if len(rows):
                    yield Rows({role: Field(kept, [], partial(self._locate, rows, samples))}, len(rows))


def _without(position: int, length: int, rows: range, values: NDArray[Any]) -> list[tuple[Any, NDArray[Any]]]:
    """Leaves one position of each sequence out: by a copy only where that is cheaper than a batch for each sequence."""
    dropped = range((position - rows.start) % length, len(rows), length)
    if dropped and length * values[:1].nbytes < LONG_SEQUENCE:
        cut = slice(dropped.start, None, length)
        return [(np.delete(np.arange(rows.start, rows.stop), cut), np.delete(values, cut, 0))]
    return [(rows[a + 1 : b], values[a + 1 : b]) for a, b in pairwise([-1, *dropped, len(rows)])]


def open_npy(file: File, member: zipfile.ZipInfo | None = None) -> Tensor:
    name = file.name if member is None else f"{file.name}, array {member.filename.removesuffix('.npy')!r}"
    inside = member.filename if member else None
    with _opened(file, inside) as stream:
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            shape, is_fortran, dtype = read_header(stream)
        except ValueError as error:
            raise _damaged(file, error) from None
        offset = stream.tell()
    if dtype.hasobject:
        raise ValueError(f"{name}: holds pickled objects, which are never read; save numbers or text")
    spare = (member.file_size if member else file.size) - offset - math.prod(shape) * dtype.itemsize
    if spare < 0 or min(shape, default=0) < 0:
        raise _damaged(file, "it is shorter than its array")
    if spare:
        raise ValueError(f"{name}: has {spare:,} bytes after its array; save each array to a file of its own")
    dtype = _bfloat16() if dtype == np.dtype("V2") else dtype  # NumPy saves it as two bytes of no type
    return Tensor(name, file, dtype, shape, offset, "F" if is_fortran else "C", inside)


class Npz:
    def __init__(self, file: File) -> None:
        with _opened(file) as stream:
            self.members = {each.filename.removesuffix(".npy"): each for each in zipfile.ZipFile(stream).infolist()}
        self.file, self.names = file, Names(file.name, list(self.members), "array")

    def tensor(self, wanted: str) -> Tensor:
        return open_npy(self.file, self.members[self.names.find(wanted)])


class Safetensors:
    """Its library would copy each slice twice, and takes only local files. The header says where each tensor lies."""

    def __init__(self, file: File) -> None:
        with _opened(file) as stream:
            size = int.from_bytes(stream.read(8), "little")
            try:
                self.header = json.loads(stream.read(min(size, file.size, 1 << 27)))
                self.metadata = dict(self.header.pop("__metadata__", None) or {})
                end = max((int(entry["data_offsets"][1]) for entry in self.header.values()), default=0)
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise _damaged(file, error) from None
        if 8 + size + end != file.size:
            raise _damaged(file, f"its tensors end after {8 + size + end:,} of its {file.size:,} bytes")
        self.file, self.start, self.names = file, 8 + size, Names(file.name, sorted(self.header), "tensor")

    def tensor(self, wanted: str) -> Tensor:
        name = self.names.find(wanted)
        entry, title = self.header[name], f"{self.file.name}, tensor {name!r}"
        if entry.get("dtype") != "BF16" and entry.get("dtype") not in SAFETENSORS_TYPES:
            raise ValueError(f"{title}: {entry.get('dtype')} is not read; save it as BF16, F16, F32 or F64")
        dtype = _bfloat16() if entry["dtype"] == "BF16" else np.dtype(SAFETENSORS_TYPES[entry["dtype"]])
        (start, stop), shape = entry["data_offsets"], tuple(entry.get("shape", [-1]))
        if min([start, *shape]) < 0 or stop - start != math.prod(shape) * dtype.itemsize:
            raise _damaged(self.file, f"the shape of {name!r} does not fit its bytes")
        return Tensor(title, self.file, dtype, shape, self.start + start)
