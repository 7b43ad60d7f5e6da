"""Parses one block of a CSV file: at Polars' speed if it is tidy, else cell by cell with the same result."""

import csv
import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from logscore._errors import Option, Words
from logscore.bulk.sources import text
from logscore.bulk.sources.contents import MISSING
from logscore.bulk.sources.rows import Reading


class BadRow(Exception):
    def __init__(self, row: int, *fault: str | Option) -> None:
        self.row, self.fault = row, fault


class Parsed(NamedTuple):
    frame: pl.DataFrame
    kept: pl.Series | None  # the rows that were not empty, if any were
    rows: int


@dataclass
class Lines:
    data: bytes
    has_quotes: bool
    separator: str
    header: list[str]
    readings: dict[int, Reading]  # by position
    decimal_commas: bool
    small: set[int]  # the columns that begin with digits alone, which parse faster as such

    def parse(self) -> Parsed:
        frame = self._tidy()
        if frame is not None:
            return Parsed(frame, None, frame.height)
        cells = self._cells().select(pl.all().str.strip_chars().fill_null(""))
        rows = cells.height
        kept = cells.select(pl.any_horizontal(pl.all() != "")).to_series().arg_true()
        columns = {at: cells.to_series(at).gather(kept) for at in self.readings}
        for at, how in self.readings.items():
            columns[at] = self._text(columns[at]) if how == "text" else self._numbers(columns[at], at, kept)
        return Parsed(self._named(columns), kept, rows)

    def _named(self, columns: dict[int, pl.Series]) -> pl.DataFrame:
        return pl.DataFrame({self.header[at]: column for at, column in columns.items()})

    def _scan(self, types: dict[int, Any]) -> pl.LazyFrame:
        schema = {str(at): types.get(at, pl.String) for at in range(len(self.header))}
        quote = '"' if self.has_quotes else None
        return pl.scan_csv(self.data, has_header=False, separator=self.separator, quote_char=quote, schema=schema)

    def _has_spaced_quotes(self) -> bool:
        """Polars would keep the quotes of `a, "b"`."""
        return self.has_quotes and f'{self.separator} "'.encode() in self.data

    def _tidy(self) -> pl.DataFrame | None:
        if self.decimal_commas or self._has_spaced_quotes():
            return None
        numbers = [at for at, how in self.readings.items() if how != "text"]
        scan = self._scan({at: pl.Int8 if at in self.small else pl.Float64 for at in numbers})
        # When it skips columns, Polars overlooks a row with too many cells, and loses the rows between two stray
        # quotes. So it skips them only where that saves time, and the rows can be vouched for: if each has
        # its last cell and the separators add up, none has too many.
        last = len(self.header) - 1
        needed = sorted({*self.readings, last})
        skips = len(needed) <= last and len(self.data) >= text.BLOCK_BYTES and not self.has_quotes
        try:
            frame = (scan.select(map(str, needed)) if skips else scan).collect()
            if skips and frame.get_column(str(last)).has_nulls():
                frame, skips = scan.collect(), False
        except pl.exceptions.PolarsError:
            return None
        if skips and text.count(self.data, self.separator) != frame.height * last:
            return None
        columns = {at: frame.get_column(str(at)) for at in self.readings}
        texts = [at for at, how in self.readings.items() if how == "text"]
        if texts and (self.has_quotes or b" " in self.data or b"\t" in self.data or not self.data.isascii()):
            columns |= {at: self._text(columns[at].str.strip_chars()) for at in texts}
        if all(column.has_nulls() for column in columns.values()):  # there may be an empty row
            return None
        return self._named(columns)

    def _cells(self) -> pl.DataFrame:
        if not self._has_spaced_quotes():
            with suppress(pl.exceptions.PolarsError):
                return self._scan({}).collect()
        # Python's reader can say which row is at fault, and takes stray quotes and spaces before a quote.
        try:
            lines = io.StringIO(self.data.decode(), None)
        except UnicodeDecodeError as error:
            fault = ": not UTF-8, as the rows above it are; save the file as UTF-8"
            raise BadRow(self.data.count(b"\n", 0, error.start), fault) from None
        rows: list[list[str]] = []
        width = len(self.header)
        try:
            for row in csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True):
                if "".join(row[width:]).strip():
                    fault = f": has {len(row)} cells, but the header has {width}"
                    raise BadRow(len(rows), f"{fault}; a cell that holds {self.separator!r} needs quotes")
                rows.append(row[:width] + [""] * (width - len(row)))
        except csv.Error as error:
            raise BadRow(len(rows), f": a quote is not closed where the cell ends ({error})") from None
        return pl.DataFrame(rows, schema={str(at): pl.String for at in range(width)}, orient="row")

    def _text(self, cells: pl.Series) -> pl.Series:
        cells = cells.replace("", None)
        return cells if self.data.isascii() else cells.str.normalize("NFC")

    def _numbers(self, cells: pl.Series, position: int, rows: pl.Series) -> pl.Series:
        # Swapped, so that a point among decimal commas is refused: it may group thousands.
        pointed = cells.str.replace_many([",", "."], [".", ","]) if self.decimal_commas else cells
        numbers = pointed.cast(pl.Float64, strict=False)
        if not numbers.has_nulls():
            return numbers
        words = cells.str.to_lowercase()
        if self.readings[position] == "label":
            numbers = numbers.fill_null(words.replace_strict({"false": 0.0, "true": 1.0}, default=None))
        unread = (numbers.is_null() & ~words.is_in(MISSING)).arg_true()
        if len(unread):
            cell = cells[unread[0]]
            place = f", column {self.header[position]!r}: {cell[:80]!r} "
            raise BadRow(rows[unread[0]], place, *self._why_unread(cell, position))
        return numbers

    def _why_unread(self, cell: str, position: int) -> Words:
        if cell.isascii() and cell.lstrip("+-").replace(",", "").replace(".", "").isdigit():
            mark = "commas" if self.decimal_commas else "points, or none"
            cure = "use one decimal mark and no thousands separator"
            return (f"is ambiguous: the first rows have decimal {mark}; {cure}",)
        if self.readings[position] == "label":
            cure = (
                "if the labels are words, name them in the order of pred (if binary, negative and then positive) with "
            )
            return f"is not a number, true or false; {cure}", Option("labels")
        return ("is not a number",)
