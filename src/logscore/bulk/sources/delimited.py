"""Reads CSV and TSV files."""

import csv
import io
import re
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import clevercsv
import polars as pl

from logscore._errors import BadInput
from logscore._inputs.classes import folded
from logscore.bulk.sources.cells import BadRow, Lines, Parsed
from logscore.bulk.sources.contents import Content, content_of_cells
from logscore.bulk.sources.rows import Locate, Reading
from logscore.bulk.sources.table import Decoded, Table, reading
from logscore.bulk.sources.text import LONGEST_ROW, TextFile

SEPARATORS = [",", ";", "\t", "|"]
HEAD_ROWS = 100  # the header must be among these
SNIFFED_CHARACTERS = 20_000
BLOCKS_AHEAD = 3
FRACTION = r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?"
GROUPED = r"[-+]?[1-9]\d{0,2},\d{3}"
DAMAGE = (EOFError, zlib.error, csv.Error, clevercsv.Error)


class Delimited(Table):
    def __init__(self, path: Path, partition: dict[str, Any], expected: list[Any]) -> None:
        """The header is the first row that holds the most of the `expected` names."""
        with reading(path, "CSV", *DAMAGE):
            self.text = TextFile(path)
            self.encoding = self.text.encoding
            if not self.text.head.strip():
                raise ValueError(f"{path}: the file is empty")
            sniffed = "\n".join(self.text.head[:SNIFFED_CHARACTERS].split("\n")[:HEAD_ROWS])
            dialect = clevercsv.Detector().detect(sniffed, delimiters=SEPARATORS)
            if dialect is None:
                raise ValueError(f"{path}: its first lines do not show what separates the columns")
            self.separator = dialect.delimiter or ","
            csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
            reader = csv.reader(io.StringIO(self.text.head), delimiter=self.separator, skipinitialspace=True)
            rows = [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]
        wanted = set(map(folded, expected))
        scores = [(len(wanted.intersection(map(folded, row))), sum(map(bool, row))) for row, _ in rows]
        best = max(scores)
        # Without a name to go by, the first of the widest rows; a nameless index column makes the header one narrower.
        least = (best[0], best[1] - 1)
        self.header = next(at for at, (row, _) in enumerate(rows) if scores[at] >= least and len(row) >= best[1])
        header, self.lines_above = rows[self.header]
        if not best[0] and any(re.fullmatch(FRACTION, cell.strip()) for cell in header):
            raise ValueError(f"{path}: row {self.header + 1} holds numbers; put a row of column names above it")
        self.first_rows = [row for row, _ in rows[self.header + 1 :]]
        super().__init__(path, [name.strip() for name in header], partition)

    def is_untyped(self, wanted: Any) -> bool:
        return self.names.find(wanted) not in self.partition

    def stores(self, column: str) -> Content:
        return content_of_cells(self._cells(self.positions[column]))

    def sample(self, column: str) -> list[str]:
        name = self.names.find(column)
        return [] if name in self.partition else self._cells(self.positions[name])

    def _cells(self, position: int) -> list[str]:
        return [cell for row in self.first_rows if len(row) > position and (cell := row[position].strip())]

    def _has_decimal_commas(self, positions: list[int]) -> bool:
        """Only a number that cannot be a grouped one, as 1,250 can, settles it."""
        cells = (cell for position in positions for cell in self._cells(position) if "," in cell)
        return any(re.fullmatch(FRACTION, cell) and not re.fullmatch(GROUPED, cell) for cell in cells)

    def _locate(self, first: int, kept: pl.Series | None) -> Locate:
        return lambda row: f"{self.path}, row {first + (row if kept is None else kept[row])}"

    def _parsed(self, columns: dict[str, Reading]) -> Iterator[tuple[Future[Parsed], float]]:
        """In order, while the next few blocks are parsed."""
        readings = {self.positions[name]: how for name, how in columns.items()}
        commas = self._has_decimal_commas([position for position, how in readings.items() if how != "text"])
        small = {at for at, how in readings.items() if how == "label" and set(self._cells(at)) <= {"0", "1"}}
        ahead: deque[tuple[Future[Parsed], float]] = deque()
        with ThreadPoolExecutor(BLOCKS_AHEAD) as pool:
            for data, has_quotes, done in self.text.blocks(self.lines_above):
                lines = Lines(data, has_quotes, self.separator, self.stored, readings, commas, small)
                ahead.append((pool.submit(lines.parse), done))
                if len(ahead) > BLOCKS_AHEAD:
                    yield ahead.popleft()
            yield from ahead

    def chunks(self, columns: dict[str, Reading]) -> Iterator[Decoded]:
        first = self.header + 2  # rows are numbered as a spreadsheet shows them
        try:
            with reading(self.path, "CSV", *DAMAGE):
                for future, done in self._parsed(columns):
                    frame, kept, rows = future.result()
                    yield Decoded(frame, self._locate(first, kept), done)
                    first += rows
        except BadRow as error:
            raise BadInput(f"{self.path}, row {first + error.row}", *error.fault) from None
        except UnicodeError:
            raise ValueError(f"{self.path}: not all of it is {self.text.encoding}; save it as UTF-8") from None
