"""Opens a text file, gzipped or not, and cuts it into blocks of whole rows in UTF-8."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from logscore._errors import BadInput, Option
from logscore._extras import require
from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.quotes import end_of_lines, end_of_rows
from logscore.bulk.sources.formats.table import reading

HEAD_BYTES = 1 << 17
BLOCK_BYTES = 1 << 20
LONGEST_ROW = 1 << 24
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
LINE_END = re.compile(rb"\r\n?|\n")


@dataclass
class Block:
    number: int
    start: int  # in the decoded text
    size: int
    data: bytes | None  # None: it is to be read from the file again
    is_last: bool


class TextFile:
    def __init__(self, file: File, encoding: str | None, form: str) -> None:
        self.file, self.form = file, form
        self.block_bytes = BLOCK_BYTES * min(1 + (file.size >> 24), 4)  # each has a fixed cost, but threads need many
        with self._open() as stream:
            start = stream.read(HEAD_BYTES)
        options = {"include_encodings": ENCODINGS, "no_match_encoding": "utf-8", "empty_input_encoding": "utf-8"}
        found = encoding or require("chardet", "files").detect(start, **options)["encoding"]
        if found is None:
            cure = "; if it has another format, say which with "
            raise BadInput(f"{file.name}: holds binary data, such as NUL bytes, and not text{cure}", Option("format"))
        found = "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else found
        self._is_utf8 = codecs.lookup(found).name in ("utf-8", "ascii")  # an ASCII start may go on as UTF-8
        self.encoding = "utf-8" if self._is_utf8 else found.lower()
        self.is_guess = encoding is None and not self.encoding.startswith("utf")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with reading(self.file, self.form, EOFError, zlib.error), self.file.open() as stream:
            yield gzip.GzipFile(fileobj=stream) if self._is_zipped else stream

    @property
    def _is_zipped(self) -> bool:
        return self.file.name.lower().endswith(".gz")

    def _decoded(self, size: int) -> Iterator[bytes]:
        with self._open() as stream:
            stored = iter(lambda: stream.read(size), b"")
            try:
                yield from stored if self._is_utf8 else map(str.encode, codecs.iterdecode(stored, self.encoding))
            except UnicodeError:
                cure = "; name its encoding with "
                raise BadInput(
                    f"{self.file.name}: not all of it is {self.encoding}{cure}", Option("encoding")
                ) from None

    def head(self) -> str:
        """Whole lines from the start, two of them at least if there are two."""
        data = b""
        for piece in self._decoded(HEAD_BYTES):
            data += piece
            if len(data) >= HEAD_BYTES and len(LINE_END.split(data, 2)) > 2:
                return data[: end_of_lines(data)].decode(errors="surrogateescape")
            self._check_length(len(LINE_END.split(data, 1)[-1]))
        return data.decode(errors="surrogateescape")

    def stored_start(self, size: int) -> bytes | None:
        """None unless the file holds its text as plain UTF-8."""
        if not self._is_utf8 or self._is_zipped:
            return None
        with self._open() as stream:
            return bytes(stream.read(size))

    def _check_length(self, length: int) -> None:
        if length > LONGEST_ROW:
            raise ValueError(f"{self.file.name}: a line is longer than the limit of {LONGEST_ROW >> 20} MiB")

    def blocks(self, start: int, has_quotes: bool, keeps_data: bool = True) -> Iterator[Block]:
        """From `start`, a place in the decoded text."""
        held, skip, block = b"", start, None
        for piece in self._decoded(self.block_bytes):
            piece, skip = piece[skip:], max(0, skip - len(piece))
            if held and (keeps_data or b'"' in held or b'"' in piece or not end_of_lines(piece)):
                piece, held = held + piece, b""  # otherwise the copy is spared, and `held` stays before the piece
            # A lone quote, as in 5" nail, never closes. The parser finds out if a block does end inside quotes.
            end = end_of_rows(piece) if has_quotes else 0
            end = end or (end_of_lines(piece) if not has_quotes or len(piece) > LONGEST_ROW else 0)
            self._check_length(len(piece) - end_of_lines(piece))
            if end:
                yield from [block] if block else ()
                data = piece[:end] if keeps_data else None
                block = Block(block.number + 1 if block else 0, start, len(held) + end, data, False)
                start += block.size
            held = piece[end:]
        if held.strip() or not block:
            yield from [block] if block else ()
            block = Block(block.number + 1 if block else 0, start, len(held), held if keeps_data else None, True)
        yield replace(block, is_last=True)

    def pieces(self, start: int, has_quotes: bool, portable: bool) -> Iterator[tuple[Block | None, int]]:
        """A block of a plain file in UTF-8 is read again when its turn comes, so that a part need not hold it."""
        can_seek = self._is_utf8 and not self._is_zipped
        if portable and not can_seek:
            yield None, self.file.size
            return
        is_light = can_seek and (portable or self.file.store is None)
        yield from ((block, block.size) for block in self.blocks(start, has_quotes, not is_light))

    def data_of(self, block: Block) -> bytes:
        if block.data is not None:
            return block.data
        with self._open() as stream:
            stream.seek(block.start)
            return bytes(stream.read(block.size))
