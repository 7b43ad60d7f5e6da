"""Parses one block of a CSV file with PyArrow, so that no row is lost in it."""

from typing import Any

import numpy as np

from logscore._errors import Option
from logscore._extras import require
from logscore.bulk.sources.contents import FLOAT
from logscore.bulk.sources.formats.cells import BadCell, pc
from logscore.bulk.sources.formats.dialect import Dialect
from logscore.bulk.sources.formats.quotes import in_standard_form, places_of
from logscore.bulk.sources.formats.table import pa

pcsv = require("pyarrow.csv", "files")

NOT_CLOSED = ": a quote is not closed where the cell ends"


class CsvBlock:
    """Its rows are those of a spreadsheet: an empty line is one, and a line inside quotes is none."""

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        self.dialect, self.has_quotes, is_ascii = dialect, b'"' in data, data.isascii()
        self.line_end = "\n" if b"\n" in data else "\r"
        try:
            is_ascii or data.decode()
        except UnicodeDecodeError as error:
            fault = ": not UTF-8, as the rows above it are; save the file as UTF-8, or name its encoding with "
            raise BadCell(data.count(self.line_end.encode(), 0, error.start), fault, Option("encoding")) from None
        has_spaces = b" " in data or (b"\t" in data and dialect.separator != "\t")
        self.has_plain_text = is_ascii and not self.has_quotes and not has_spaces
        if self.has_quotes:  # an empty row is added, which comes out as one only if no quote is left open
            data = in_standard_form(data + b"\n" * (2 - data.endswith(b"\n")), dialect.separator)
        self.data, self.was_uneven = data, False

    def _parsed(self, types: dict[int, Any], uneven: list[Any], options: dict[str, Any]) -> Any:
        def skip(row: Any) -> str:
            uneven.append(row)
            return "skip"

        names = list(map(str, range(self.dialect.width)))
        reading = pcsv.ReadOptions(use_threads=False, block_size=len(self.data) + 1, column_names=names)
        parsing = pcsv.ParseOptions(
            delimiter=self.dialect.separator,
            quote_char=self.has_quotes and '"',
            newlines_in_values=self.has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        )
        named = {names[at]: each for at, each in types.items()}
        converting = pcsv.ConvertOptions(
            column_types=named,
            include_columns=list(named),
            strings_can_be_null=True,
            null_values=[""],
            check_utf8=False,
            **options,
        )
        return pcsv.read_csv(pa.BufferReader(self.data), reading, parsing, converting)

    def _evened(self, row: Any) -> bytes:
        """Empty cells at the end of a row may be missing, or spare."""
        separator, spare, text = (
            self.dialect.separator,
            row.actual_columns - self.dialect.width,
            row.text.rstrip("\r\n"),
        )
        if text.count('"') % 2 and ("\n" in row.text or "\r" in row.text):
            raise BadCell(row.number - 1, NOT_CLOSED)
        if spare > 0 and "".join(text.rsplit(separator, spare)[1:]).strip():
            fault = f": has {row.actual_columns} cells, but the header has {len(self.dialect.names)}"
            raise BadCell(row.number - 1, f"{fault}; a cell that holds {separator!r} needs quotes")
        return str(text.rsplit(separator, spare)[0] if spare > 0 else text + separator * -spare).encode()

    def _even_out(self, uneven: list[Any], rows: int) -> None:
        evened, lines = {row.number - 1: self._evened(row) for row in uneven}, self.data.splitlines(keepends=True)
        if len(lines) > rows:  # some cells hold line breaks, so lines are joined until their quotes are closed
            starts = [0, *np.flatnonzero(np.cumsum([line.count(b'"') for line in lines]) % 2 == 0) + 1]
            lines = [b"".join(lines[start:stop]) for start, stop in zip(starts, starts[1:], strict=False)]
        if len(lines) != rows:
            raise BadCell(
                min(evened), ": has another number of cells than the header, and a quote near it is not closed"
            )
        self.data = b"".join(evened[at] + b"\n" if at in evened else line for at, line in enumerate(lines))

    def columns(self, types: dict[int, Any], **options: Any) -> dict[int, Any]:
        """By position. Raises ArrowInvalid for a cell that is not of its type."""
        uneven: list[Any] = []
        table = self._parsed(types, uneven, options)
        if uneven:
            self.was_uneven = True
            self._even_out(uneven, table.num_rows + len(uneven))
            table = self._parsed(types, uneven := [], options)
        if uneven:
            raise BadCell(uneven[0].number - 1, NOT_CLOSED)
        if self.has_quotes:
            if not table.num_rows or any(each[-1].is_valid for each in table.columns):
                raise BadCell(max(table.num_rows - 1, 0), NOT_CLOSED)
            table = table.slice(0, table.num_rows - 1)
        return {
            at: each.chunk(0) if each.num_chunks == 1 else each.combine_chunks()
            for at, each in zip(types, table.columns, strict=True)
        }

    def blank_rows(self) -> Any:
        every = self.columns(dict.fromkeys(range(self.dialect.width), pa.binary())).values()
        blanks = (pc.match_substring_regex(cells, r"^\s*$").fill_null(True) for cells in every)
        return np.logical_and.reduce([each.to_numpy(zero_copy_only=False) for each in blanks])

    def refuse_swallowed_rows(self, rows: int, numeric: list[int]) -> None:
        """Between two stray quotes, whole rows would pass for lines of one cell. `numeric`: columns of numbers."""
        ends = places_of(self.data, self.line_end) if self.has_quotes else np.empty(0, np.intp)
        if len(ends) <= rows + 1 or self.dialect.width == 1:
            return
        quotes, separators = (
            np.searchsorted(places_of(self.data, each), ends) for each in ('"', self.dialect.separator)
        )
        starts, fits = np.append(0, ends + 1), np.diff(separators, prepend=0) == self.dialect.width - 1

        def is_row(line: int) -> bool:
            cells = self.data[starts[line] : ends[line]].decode().lower().split(self.dialect.separator)
            return all(FLOAT.fullmatch(cells[column].strip('" \r\n')) for column in numeric)

        inside = np.flatnonzero(quotes[:-1] % 2)  # the lines that end in a cell
        suspects = inside[fits[inside] & fits[inside + 1]]
        for line in suspects if numeric or len(suspects) == len(inside) else ():
            if is_row(line) and is_row(line + 1):
                cure = "; close it, or double it inside a quoted cell"
                row = int(line - np.searchsorted(inside, line))
                raise BadCell(row, f": a quote is not closed on its line, and the lines after it look like rows{cure}")
