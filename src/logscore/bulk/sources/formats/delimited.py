"""Reads CSV and TSV files, a block at a time, with PyArrow's parser."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from logscore._errors import BadInput, Option
from logscore._extras import require
from logscore.bulk.sources.contents import MISSING, Content, content_of_cells
from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.cells import FALSE, NOT_WESTERN, TRUE, BadCell, as_keys, as_numbers, not_western, pc
from logscore.bulk.sources.formats.dialect import dialect_of
from logscore.bulk.sources.formats.table import Decoded, Table, pa, reading
from logscore.bulk.sources.formats.text import Block, TextFile, count_of
from logscore.bulk.sources.rows import Reading

pcsv = require("pyarrow.csv", "files")

FRACTION = r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?"
GROUPED = r"[-+]?[1-9]\d{0,2},\d{3}"
SUMMARY_ROW = re.compile(rb"(?i)\b(average|mean|avg|total|overall|all)\b")
WIDEST_BLOCK = 1 << 24
PARSED_BYTES = 1 << 18  # at a time, which stay in the cache


def _spellings(words: list[str]) -> list[str]:
    return [spell(word) for word in words for spell in (str.lower, str.upper, str.title)]


class Delimited(Table):
    def __init__(self, file: File, expected: list[Any], encoding: str | None, has_header: bool) -> None:
        self.text = TextFile(file, encoding, "CSV")
        with reading(file, "CSV", csv.Error):
            self.dialect = dialect_of(file.name, self.text.head(), expected, has_header)
        self.encoding, self.has_header = self.text.encoding, has_header
        self.positions = {name: position for position, name in enumerate(self.dialect.names)}
        if self.text.is_guess and any(NOT_WESTERN.search(name) for name in self.dialect.names):
            missing = [name for name in expected if not str(name).isascii() and name not in self.positions]
            if missing:
                raise BadInput(f"{file.name}: the header ", *not_western(", ".join(self.dialect.names)))
        super().__init__(file, self.dialect.names)
        # The parser has a fixed cost for each column of a block.
        self.text.block_bytes = min(self.text.block_bytes * (1 + len(self.stored) // 256), WIDEST_BLOCK)
        self._has_decimal_commas: dict[str, bool] = {}

    def is_untyped(self, wanted: Any) -> bool:
        return self.names.find(wanted) not in self.partition

    def stores(self, column: str) -> Content:
        return content_of_cells(self.sample(column))

    def sample(self, column: str) -> list[str]:
        at = self.positions.get(self.names.find(column), self.dialect.width)
        return [cell for row in self.dialect.first_rows if len(row) > at and (cell := row[at].strip())]

    def _blocks(self) -> Iterator[Block]:
        return self.text.blocks(self.dialect.start, has_quotes=True)

    def pieces(self, size: int, portable: bool) -> Iterator[tuple[Block | None, int]]:
        return self.text.pieces(self.dialect.start, True, portable)

    def _in_standard_form(self, data: bytes) -> bytes:
        """With quotes that open right after their separator, and are doubled where Spark puts a backslash."""
        separator = re.escape(self.dialect.separator.encode())
        if b' "' in data:
            data = re.sub(b"(" + separator + b') +"(?!")', rb'\1"', data)
        is_escaped = b'\\"' in data and re.search(rb'\\"[^\r\n%b]' % separator, data)
        if is_escaped and not re.search(rb'[^\\\r\n%b]""' % separator, data):
            data = re.sub(rb'\\[\\"]', lambda pair: b'""' if pair[0] == b'\\"' else pair[0], data)
        return data

    def _parse(
        self, data: bytes, types: dict[int, Any], skipped: list[int], quoted: bool = True, **options: Any
    ) -> Any:
        """Adds the rows of nothing but spaces and separators to `skipped`, if they have too few or too many cells."""
        width, separator, faults = self.dialect.width, self.dialect.separator, []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f" \t\r\n{separator}"):
                skipped.append(row.number - 1)
                return "skip"
            cells = f"{row.actual_columns} cell{'s' * (row.actual_columns > 1)}"
            fault = f": has {cells}, but the header has {len(self.stored)}"
            cure = f"; a cell that holds {separator!r} needs quotes" * (row.actual_columns > width)
            is_open = row.text.count('"') % 2 and "\n" in row.text.strip()
            faults.append(
                BadCell(row.number - 1, ": a quote is not closed where the cell ends" if is_open else fault + cure)
            )
            return "error"

        names = list(map(str, range(width)))
        longest = PARSED_BYTES if len(self.stored) < 1000 and not quoted else len(data) + 1
        for block_size in dict.fromkeys([longest, len(data) + 1]):
            try:
                return pcsv.read_csv(
                    pa.BufferReader(data),
                    pcsv.ReadOptions(use_threads=False, block_size=block_size, column_names=names),
                    pcsv.ParseOptions(
                        delimiter=separator, quote_char='"' if quoted else False, newlines_in_values=quoted,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_ragged,
                    ),
                    pcsv.ConvertOptions(
                        column_types={names[at]: each for at, each in types.items()},
                        include_columns=[names[at] for at in types], strings_can_be_null=True, **options,
                    ),
                ).combine_chunks()  # fmt: skip
            except pa.ArrowInvalid:
                if faults:
                    raise faults[0] from None
                if block_size > len(data):  # else a line may only have been longer than a block
                    raise
                skipped.clear()

    def _check_quotes(self, data: bytes, rows: int) -> None:
        """Between two stray quotes, whole rows would pass for the lines of one cell."""
        if rows >= count_of(data, "\n"):
            return
        try:
            skipped: list[int] = []
            lines = self._parse(data, {0: pa.binary()}, skipped, quoted=False).num_rows + len(skipped)
        except BadCell:
            return
        if lines > rows and self.dialect.width > 1:
            row = next(at for at, line in enumerate(data.splitlines()) if line.count(b'"') % 2)
            cure = "; close it, or double it inside a quoted cell"
            raise BadCell(row, f": a quote is not closed on its line, and the lines after it look like rows{cure}")

    def _converted(self, data: bytes, readings: dict[int, Reading], commas: bool, skipped: list[int]) -> dict[int, Any]:
        """Numbers as the parser converts them if it can, and otherwise from their text."""
        texts = {"text": pa.string(), "category": pa.dictionary(pa.int32(), pa.string())}
        types = {at: texts.get(how) or self._number_type(at, how) for at, how in readings.items()}
        options: dict[str, Any] = {
            "decimal_point": "," if commas else ".",
            "true_values": _spellings(TRUE),
            "false_values": _spellings(FALSE),
        }
        parse = partial(self._parse, data, skipped=skipped, quoted=b'"' in data, null_values=[""])
        try:
            table = parse(types, **options)
        except pa.ArrowInvalid:
            skipped.clear()
            table = parse({at: texts.get(how, pa.string()) for at, how in readings.items()})
        return {
            at: column.chunk(0) if column.num_chunks else column.combine_chunks()
            for at, column in zip(readings, table.columns, strict=True)
        }

    def _number_type(self, at: int, how: Reading) -> Any:
        """The narrowest that the first rows allow, which parses fastest."""
        cells = {cell.lower() for cell in self.sample(self.stored[at])}.difference(MISSING) if how == "label" else {""}
        return pa.int8() if cells <= {"0", "1"} else pa.bool_() if cells <= {*TRUE, *FALSE} else pa.float64()

    def _shows_decimal_commas(self, name: str) -> bool:
        """Only a number that cannot be a grouped one, as 1,250 can, shows it."""
        if name not in self._has_decimal_commas:
            cells = (cell for cell in self.sample(name) if "," in cell)
            found = any(re.fullmatch(FRACTION, cell) and not re.fullmatch(GROUPED, cell) for cell in cells)
            self._has_decimal_commas[name] = found
        return self._has_decimal_commas[name]

    def _is_blank(self, data: bytes) -> Any:
        every = self._parse(data, dict.fromkeys(range(self.dialect.width), pa.binary()), [])
        blanks = (pc.match_substring_regex(cells, r"^\s*$").fill_null(True) for cells in every.columns)
        return np.logical_and.reduce([each.to_numpy() for each in blanks])

    def _read(self, block: Block, columns: dict[str, Reading]) -> tuple[dict[str, Any], Any]:
        """The columns, and each row's place in the block, or None if no row was left out."""
        data = self.text.data_of(block)
        has_quotes = b'"' in data
        if has_quotes:  # an empty row at the end comes out as such only if no quote is open there
            data = self._in_standard_form(data) + b"\n" * (1 + (data[-1:] not in b"\r\n"))
        if not data.isascii():
            try:
                data.decode()
            except UnicodeDecodeError as error:
                fault = ": not UTF-8, as the rows above it are; save the file as UTF-8, or name its encoding with "
                raise BadCell(data.count(b"\n", 0, error.start), fault, Option("encoding")) from None
        readings = {self.positions[name]: how for name, how in columns.items()}
        readings |= {at: "text" for at in range(len(self.stored), self.dialect.width)}
        commas = any(self._shows_decimal_commas(name) for name, how in columns.items() if how in ("number", "label"))
        skipped: list[int] = []
        found = self._converted(data, readings, commas, skipped)
        count = len(next(iter(found.values())))
        places = np.delete(np.arange(count + len(skipped)), skipped) if skipped else None
        if has_quotes:
            if count == 0 or any(each[-1].is_valid for each in found.values()):
                raise BadCell(count + len(skipped) - 1, ": a quote is not closed where the cell ends")
            self._check_quotes(data, count + len(skipped))
            found, count = {at: each[:-1] for at, each in found.items()}, count - 1
        is_plain = (
            data.isascii()
            and not has_quotes
            and b" " not in data
            and (b"\t" not in data or self.dialect.separator == "\t")
        )
        for at, how in readings.items():
            try:
                if how in ("text", "category"):
                    found[at] = as_keys(found[at], is_plain, self.text.is_guess)
                elif found[at].type == pa.string():
                    found[at] = as_numbers(found[at], how == "label", commas)
                if at >= len(self.stored) and found[at].null_count < count:
                    raise BadCell(pc.index(found[at].is_valid(), True).as_py(), ": has a cell beyond the header's")
            except BadCell as bad:
                column = f", column {self.stored[at]!r}" * (at < len(self.stored))
                raise BadCell(bad.row if places is None else places[bad.row], column, *bad.fault) from None
        if all(each.null_count for each in found.values()):  # there may be empty rows
            kept = np.flatnonzero(~self._is_blank(data)[:count])
            found, places = (
                {at: each.take(kept) for at, each in found.items()},
                kept if places is None else places[kept],
            )
        if block.is_last:
            self._refuse_averages(data, [found[at] for at, how in readings.items() if how == "label"], places)
        return {name: found[self.positions[name]] for name in columns}, places

    @staticmethod
    def _refuse_averages(data: bytes, labels: list[Any], places: Any) -> None:
        """A last row of averages would pass for a sample with a soft label."""
        for column in (each.to_numpy(zero_copy_only=False) for each in labels if each.type == pa.float64()):
            if len(column) > 2 and 0 < column[-1] < 1 and np.isin(column[:-1], (0, 1)).all():
                last_line = data.rstrip(b" \t\r\n,;|")[-4096:].splitlines()[-1]
                if SUMMARY_ROW.search(last_line) or abs(column[-1] - column[:-1].mean()) < 0.006:
                    row = len(column) - 1 if places is None else places[-1]
                    raise BadCell(row, ": looks like a row of averages, and not like a sample; remove it")

    def _row_number(self, block: Block, places: Any, row: int) -> int:
        """As a spreadsheet shows it. The earlier blocks are parsed again, since this is only wanted for an error."""
        number = self.dialect.rows_above + 1 + int(row if places is None else places[row])
        for earlier in islice(self._blocks(), block.number):
            skipped: list[int] = []
            with suppress(BadCell):  # which that block's own reader reports first
                data = self._in_standard_form(self.text.data_of(earlier))
                number += self._parse(data, {0: pa.binary()}, skipped).num_rows + len(skipped)
        return number

    def _locate(self, block: Block, places: Any, row: int) -> str:
        return f"{self.file.name}, row {self._row_number(block, places, row)}"

    def decode(self, piece: Block | None, columns: dict[str, Reading]) -> Iterator[Decoded]:
        for name in filter(NOT_WESTERN.search, columns if self.text.is_guess else ()):
            raise BadInput(f"{self.file.name}: the column ", *not_western(name))
        for block in self._blocks() if piece is None else [piece]:
            if not block.size:
                continue
            place = Block(block.number, block.start, block.size, None, block.is_last)  # which holds no text
            try:
                with reading(self.file, "CSV"):
                    found, places = self._read(block, columns)
            except BadCell as bad:
                raise BadInput(self._locate(place, None, bad.row), *bad.fault) from None
            yield Decoded(found, len(next(iter(found.values()))), partial(self._locate, place, places))
