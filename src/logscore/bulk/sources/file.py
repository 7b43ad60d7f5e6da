"""One input file, on disk or in an object store, which must not change while it is read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import FileIO
from typing import Any, BinaryIO

STAMP_KEYS = ("size", "mtime", "ETag", "etag", "generation")


def local_stamp(status: os.stat_result) -> tuple[Any, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ino


def remote_stamp(info: dict[str, Any]) -> tuple[Any, ...]:
    """A listing and a look at one file may differ in the quotes around a tag."""
    return tuple(each.strip('"') if isinstance(each, str) else each for each in map(info.get, STAMP_KEYS))


@dataclass
class File:
    name: str  # for messages
    path: str  # absolute, or within its store
    stamp: tuple[Any, ...]  # its size first, as it was when it was found
    store: Any = None  # an fsspec file system
    format: str = ""
    partition: dict[str, Any] = field(default_factory=dict)  # the columns that its folders spell as name=value
    spelled: dict[str, str] = field(default_factory=dict)  # those values' own text
    null_types: dict[str, Any] = field(default_factory=dict)  # Arrow's, of columns that are null unless it has them

    @property
    def size(self) -> int:
        return int(self.stamp[0])

    def _check(self) -> None:
        if self.store is None:
            stamp = local_stamp(os.stat(self.path))
        else:
            self.store.invalidate_cache(self.path)
            stamp = remote_stamp(self.store.info(self.path))
        # A store may tell less about one file than it does in a listing.
        if any(now != then for now, then in zip(stamp, self.stamp, strict=True) if None not in (now, then)):
            raise ValueError(f"{self.name}: changed while it was being read")

    def read(self) -> bytes:
        with self.open(FileIO) as stream:  # which asks the system for less than a buffered file does
            return stream.read()

    @contextmanager
    def open(self, opener: Any = None) -> Iterator[BinaryIO]:
        """`opener` is a quicker way to open a local path. A change to the file outranks any error that it causes."""
        if self.store is not None:
            stream = self.store.open(self.path, "rb")
        else:
            stream = opener(self.path) if opener else open(self.path, "rb")  # noqa: SIM115
        try:
            with stream:
                yield stream
        except Exception:
            self._check()
            raise
        self._check()
