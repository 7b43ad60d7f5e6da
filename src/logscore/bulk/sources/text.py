"""Opens a text file, gzipped or not, and cuts it into blocks of whole rows in UTF-8."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np

HEAD_BYTES = 1 << 17
BLOCK_BYTES = 1 << 23
LONGEST_ROW = 1 << 24
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def count(block: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`, and frees the GIL."""
    codes, step = np.frombuffer(block, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(codes[at : at + step] == ord(character))) for at in range(0, len(codes), step))


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (file, _):
            start = file.read(HEAD_BYTES)
            found = chardet.detect(start, include_encodings=ENCODINGS, no_match_encoding="utf-8")["encoding"]
            if found is None:
                raise ValueError(f"{path}: holds binary data, such as NUL bytes, and not text")
            self.encoding = found.lower().replace("ascii", "utf-8")  # only the start was seen
            file.seek(0)
            text = io.TextIOWrapper(file, self.encoding, errors="replace")
            self.head = text.read(HEAD_BYTES) + self._line(text)
            self.head += self._line(text)  # a row below even the widest header
            # Polars takes UTF-8 with LF or CRLF as it is.
            self._is_ready = self.encoding.startswith("utf-8") and text.newlines in ("\n", "\r\n", ("\n", "\r\n"))

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, IO[bytes]]]:
        with open(self.path, "rb") as stored:
            yield gzip.GzipFile(fileobj=stored) if self.path.suffix.lower() == ".gz" else stored, stored

    def _line(self, file: IO[Any]) -> Any:
        line = file.readline(LONGEST_ROW)
        if len(line) == LONGEST_ROW:
            raise ValueError(f"{self.path}: a line is longer than the limit of {LONGEST_ROW >> 20} MiB")
        return line

    def _whole_lines(self, file: IO[Any], seeks_freely: bool) -> list[Any]:
        """In one piece where possible, since joining two copies the block."""
        if not seeks_freely:
            return [file.read(BLOCK_BYTES), self._line(file)]
        start = file.tell()
        file.seek(start + BLOCK_BYTES)
        size = BLOCK_BYTES + len(self._line(file))
        file.seek(start)
        return [file.read(size)]

    def blocks(self, skip_lines: int) -> Iterator[tuple[bytes, bool, float]]:
        """Each block, whether it has quotes, and the share of the file read so far. No block ends inside quotes."""
        size = max(self.path.stat().st_size, 1)
        with self._open() as (file, stored):
            if not self._is_ready:
                file = io.TextIOWrapper(file, self.encoding)
            for _ in range(skip_lines):
                self._line(file)
            while pieces := [_utf8(piece) for piece in self._whole_lines(file, file is stored) if piece]:
                quotes = sum(count(piece, '"') for piece in pieces if b'"' in piece)
                added = 0
                # A lone quote, as in 5" nail, never closes, and so the search for its end must.
                while quotes % 2 and added < LONGEST_ROW and (line := _utf8(self._line(file))):
                    pieces.append(line)
                    quotes += line.count(b'"')
                    added += len(line)
                yield b"".join(pieces), quotes > 0, stored.tell() / size


def _utf8(piece: str | bytes) -> bytes:
    return piece.encode() if isinstance(piece, str) else piece
