"""Reads CSV and TSV files, a block at a time, and gives each column the type that its role needs."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from logscore._errors import BadInput
from logscore.bulk.sources.contents import FALSE, TRUE, Content, content_of_cells, present_cells
from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats import wide
from logscore.bulk.sources.formats.cells import NOT_WESTERN, BadCell, as_keys, as_numbers, not_western, pc
from logscore.bulk.sources.formats.csv_block import CsvBlock
from logscore.bulk.sources.formats.dialect import dialect_of
from logscore.bulk.sources.formats.spellings import with_alike_clusters
from logscore.bulk.sources.formats.table import CODED_TEXT, Decoded, Table, Unlike, pa, reading
from logscore.bulk.sources.formats.text import Block, TextFile
from logscore.bulk.sources.rows import Reading, Rows

FRACTION = r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?"
GROUPED = r"[-+]?[1-9]\d{0,2},\d{3}"
SUMMARY_ROW = re.compile(rb"(?i)\b(average|mean|avg|total|overall|all)\b")
FOOTER = re.compile(rb'(?i)[\s",;|]*((?:grand )?totals?(?=[":]*[,;|\t])|average(?=[":]*[,;|\t])|```)')
WIDEST_BLOCK = 1 << 23
TEXTS = {"text": pa.string(), "category": CODED_TEXT}
TRUTH_VALUES = {
    option: [spell(word) for word in words for spell in (str.lower, str.upper, str.title)]
    for option, words in (("true_values", TRUE), ("false_values", FALSE))
}


class Delimited(Table):
    def __init__(self, file: File, expected: list[Any], encoding: str | None, has_header: bool) -> None:
        self.text = TextFile(file, encoding, "CSV")
        with reading(file, "CSV", csv.Error):
            self.dialect = dialect_of(file.name, self.text.head(), expected, has_header)
        self.encoding, self.has_header = self.text.encoding, has_header
        self.positions = {name: position for position, name in enumerate(self.dialect.names)}
        self._label_cells: dict[int, set[str]] = {}  # the first of each column, kept for every block
        if self.text.is_guess and any(NOT_WESTERN.search(name) for name in self.dialect.names):
            missing = [name for name in expected if not str(name).isascii() and name not in self.positions]
            if missing:
                raise BadInput(f"{file.name}: the header ", *not_western(", ".join(self.dialect.names)))
        super().__init__(file, self.dialect.names)
        # A block has a fixed cost for each column.
        self.text.block_bytes = min(self.text.block_bytes * (1 + len(self.stored) // 256), WIDEST_BLOCK)

    def is_untyped(self, wanted: Any) -> bool:
        return self.names.find(wanted) not in self.partition

    def stores(self, column: str) -> Content:
        return content_of_cells(self.sample(column))

    def sample(self, column: str) -> list[str]:
        at = self.positions.get(self.names.find(column), self.dialect.width)
        return [cell for row in self.dialect.first_rows if len(row) > at and (cell := row[at].strip())]

    def batches(self, piece: Any, roles: dict[str, Any], readings: dict[str, Reading]) -> Iterator[Rows]:
        batches = super().batches(piece, roles, readings)
        return with_alike_clusters(batches) if "cluster" in roles else batches

    def _blocks(self) -> Iterator[Block]:
        return self.text.blocks(self.dialect.start, has_quotes=True)

    def pieces(self, size: int, portable: bool) -> Iterator[tuple[Block | None, int]]:
        return self.text.pieces(self.dialect.start, True, portable)

    def _number_type(self, at: int, how: Reading) -> Any:
        """The narrowest that the first rows allow, which parses fastest."""
        if how != "label":
            return pa.float64()
        if at not in self._label_cells:
            self._label_cells[at] = present_cells(self.sample(self.stored[at]))
        cells = self._label_cells[at]
        return pa.int8() if cells <= {"0", "1"} else pa.bool_() if cells <= {*TRUE, *FALSE} else pa.float64()

    @cached_property
    def _with_decimal_commas(self) -> set[int]:
        """The places of such columns. Only a number that cannot be a grouped one, as 1,250 can, shows them."""
        cells = ((at, cell.strip()) for row in self.dialect.first_rows for at, cell in enumerate(row) if "," in cell)
        return {at for at, cell in cells if re.fullmatch(FRACTION, cell) and not re.fullmatch(GROUPED, cell)}

    def _has_decimal_commas(self, readings: dict[int, Reading]) -> bool:
        return any(readings.get(at, "text") not in TEXTS for at in self._with_decimal_commas)

    def _converted(self, block: CsvBlock, readings: dict[int, Reading]) -> dict[int, Any]:
        """Numbers as the parser converts them if it can, and otherwise from their text."""
        commas = self._has_decimal_commas(readings)
        texts = TEXTS | {"category": pa.string()} if block.has_plain_text else TEXTS  # codes pay only for tidying
        types = {at: texts.get(how) or self._number_type(at, how) for at, how in readings.items()}
        try:
            found = block.columns(types, decimal_point="," if commas else ".", **TRUTH_VALUES)
        except pa.ArrowInvalid:
            found = block.columns({at: texts.get(how, pa.string()) for at, how in readings.items()})
        numeric = [at for at, how in readings.items() if how == "number"]
        block.refuse_swallowed_rows(len(next(iter(found.values()))), numeric)
        for at, how in readings.items():
            try:
                if how in TEXTS:
                    found[at] = as_keys(found[at], block.has_plain_text, self.text.is_guess)
                elif found[at].type == pa.string():
                    found[at] = as_numbers(found[at], how == "label", commas)
                if at >= len(self.stored) and found[at].null_count < len(found[at]):
                    raise BadCell(pc.index(found[at].is_valid(), True).as_py(), ": has a cell beyond the header's")
            except BadCell as bad:
                column = f", column {self.stored[at]!r}" if at < len(self.stored) else ""
                raise BadCell(bad.row, column, *bad.fault) from None
        return found

    def _read_wide(self, block: CsvBlock, readings: dict[int, Reading]) -> dict[str, Any] | None:
        """None unless it has very many columns of numbers, and nothing unusual."""
        numeric = [at for at, how in readings.items() if how == "number"]
        others: dict[int, Reading] = {at: how for at, how in readings.items() if how != "number"}
        if len(numeric) < wide.LEAST_COLUMNS or not block.has_plain_text:
            return None
        with suppress(pa.ArrowInvalid, BadCell):
            cells = wide.WideBlock(block, numeric)
            found = self._converted(cells, others) if others else {}
            named = {self.stored[at]: each for at, each in found.items() if at < len(self.stored)}
            return wide.WideColumns(named, cells.numbers, [self.stored[at] for at in numeric])
        return None

    def _read(self, piece: Block, columns: dict[str, Reading]) -> tuple[dict[str, Any], Any]:
        """The columns, and each row's place in the block, or None if no row was left out."""
        block, places = CsvBlock(self.text.data_of(piece), self.dialect), None
        readings = {self.positions[name]: how for name, how in columns.items()}
        readings |= {at: "text" for at in range(len(self.stored), self.dialect.width)}
        if (whole := self._read_wide(block, readings)) is not None:
            labels = [whole[name] for name, how in columns.items() if how == "label"]
            self._refuse_averages(block.data, labels * piece.is_last, None)
            return whole, None
        found = self._converted(block, readings)
        is_null_row = self.may_be_null and self.dialect.width == 1  # as Polars and pandas write a null there
        if not is_null_row and all(each.null_count for each in found.values()):  # there may be empty rows
            places = np.flatnonzero(~block.blank_rows())
            found = {at: each.take(places) for at, each in found.items()}
        if piece.is_last and self.may_be_null:
            self._refuse_footer(block.data, len(next(iter(found.values()))), places)
        if piece.is_last:
            self._refuse_averages(block.data, [found[at] for at, how in readings.items() if how == "label"], places)
        return {name: found[self.positions[name]] for name in columns}, places

    @staticmethod
    def _refuse_footer(data: bytes, rows: int, places: Any) -> None:
        """Where there are no labels to give it away, it would pass for a sample."""
        above, _, last = data.rstrip(b" \t\r\n,;|").rpartition(b"\n")
        if rows and (word := FOOTER.match(last)) and word[1] not in above:
            raise BadCell(
                rows - 1 if places is None else places[-1], ": looks like a footer or a row of totals; remove it"
            )

    @staticmethod
    def _refuse_averages(data: bytes, labels: list[Any], places: Any) -> None:
        """A last row of averages would pass for a sample with a soft label."""
        for column in (each.to_numpy(zero_copy_only=False) for each in labels if each.type == pa.float64()):
            if len(column) > 2 and 0 < column[-1] < 1 and np.isin(column[:-1], (0, 1)).all():
                last_line = data.rstrip(b" \t\r\n,;|")[-4096:].splitlines()[-1]
                if SUMMARY_ROW.search(last_line) or abs(column[-1] - column[:-1].mean()) < 0.006:
                    row = len(column) - 1 if places is None else places[-1]
                    raise BadCell(row, ": looks like a row of averages, and not like a sample; remove it")

    def decode_together(self, files: list[File], columns: dict[str, Reading]) -> tuple[dict[str, Any], int]:
        """As one block, if they begin with this file's header and nothing in them needs care."""
        header, bodies = self.text.stored_start(self.dialect.start), []
        readings = {self.positions[name]: how for name, how in columns.items()}
        has_commas = self._has_decimal_commas(readings)
        if header is None or has_commas or self.dialect.width > len(self.stored) or "" in self.stored:
            raise Unlike
        for data in (file.read() for file in files):
            has_odd_quotes = b'"' in data and (b"\\" in data or data.count(b'"') % 2)
            has_other_encoding = b"\0" in data or data.startswith(codecs.BOM_UTF8)
            if not data.startswith(header) or not data.endswith(b"\n") or has_other_encoding or has_odd_quotes:
                raise Unlike
            bodies.append(memoryview(data)[len(header) :])
        block = CsvBlock(b"".join(bodies), self.dialect)
        found = self._converted(block, readings)
        labels = (found[at] for at, how in readings.items() if how == "label")
        may_hold_averages = any(each.type == pa.float64() and (np.asarray(each) % 1).any() for each in labels)
        may_hold_footers = self.may_be_null and any(
            FOOTER.match(bytes(each[-4096:-1]).rpartition(b"\n")[2]) for each in bodies
        )
        if block.was_uneven or may_hold_averages or may_hold_footers or all(each.null_count for each in found.values()):
            raise Unlike
        return {name: found[self.positions[name]] for name in columns}, len(next(iter(found.values())))

    def _row_number(self, block: Block, places: Any, row: int) -> int:
        """As a spreadsheet shows it. The earlier blocks are parsed again, since this is only wanted for an error."""
        number = self.dialect.rows_above + 1 + int(row if places is None else places[row])
        for earlier in islice(self._blocks(), block.number):
            with suppress(BadCell):  # which that block's own reader reports first
                number += len(CsvBlock(self.text.data_of(earlier), self.dialect).columns({0: pa.binary()})[0])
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
            yield Decoded(found, len(found[next(iter(columns))]), partial(self._locate, place, places))
