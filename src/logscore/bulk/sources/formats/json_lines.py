"""Reads JSON Lines, a block at a time. The first rows give the columns their types."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from logscore._extras import require
from logscore.bulk.sources.contents import content_of_type
from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.table import Decoded, TypedTable, flat_types, pa
from logscore.bulk.sources.formats.text import Block, TextFile
from logscore.bulk.sources.rows import Reading

pjson = require("pyarrow.json", "files")

HEAD_ROWS = 1000
TEXT_OR_NAN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|NaN')


def _type_of(values: list[Any]) -> Any:
    """Null for values of several types, which spoil only a reading that asks for them."""
    records = [value for value in values if value is not None]
    if records and all(isinstance(value, dict) for value in records):
        names = dict.fromkeys(name for record in records for name in record)
        return pa.struct({name: _type_of([record.get(name) for record in records]) for name in names})
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(records).type
    return pa.uint64() if all(type(each) is int and 0 <= each < 2**64 for each in records) else pa.null()


def _to_read(stored_as: Any, how: Reading) -> Any:
    """JSON has one type of number, so a column that begins with whole ones may go on with fractions."""
    if pa.types.is_list(stored_as):
        return pa.list_(_to_read(stored_as.value_type, how))
    if how in ("number", "label") and (pa.types.is_integer(stored_as) or pa.types.is_null(stored_as)):
        return pa.float64()
    return pa.string() if pa.types.is_null(stored_as) else stored_as


def _struct(fields: dict[str, Any]) -> Any:
    return pa.struct({name: _struct(each) if isinstance(each, dict) else each for name, each in fields.items()})


def _parsed(data: bytes, parsing: Any) -> Any:
    if b"NaN" in data:  # which is no JSON, but Python writes it
        data = TEXT_OR_NAN.sub(lambda found: b"null" if found[0] == b"NaN" else found[0], data)
    table = pjson.read_json(pa.BufferReader(data), pjson.ReadOptions(False, len(data) + 1), parsing)
    table.validate(full=True)
    return table


def _first_bad(data: bytes, parsing: Any) -> int:
    """Found by halving, since the parser does not always say."""
    lines = [line for line in data.splitlines(keepends=True) if line.strip()]

    def fails(last: int) -> bool:
        with suppress(pa.ArrowInvalid):
            return _parsed(b"".join(lines[: last + 1]), parsing) is None
        return True

    return bisect_left(range(len(lines)), True, key=fails)


class JsonLines(TypedTable):
    def __init__(self, file: File, encoding: str | None) -> None:
        self.text = TextFile(file, encoding, "JSON Lines")
        self.encoding, records = self.text.encoding, []
        for number, line in enumerate(re.split(r"\r\n?|\n", self.text.head())[:HEAD_ROWS], 1):
            try:
                records += [json.loads(line)] if line.strip() else []
            except ValueError:
                records.append(None)
            if records and not isinstance(records[-1], dict):
                raise ValueError(f"{file.name}, line {number}: is no whole JSON object; save one object to a line")
        if not records:
            raise ValueError(f"{file.name}: the file is empty")
        super().__init__(file, pa.schema(_type_of(records)))

    def pieces(self, size: int, portable: bool) -> Iterator[tuple[Block | None, int]]:
        return self.text.pieces(0, False, portable)

    def _locate(self, number: int, row: int) -> str:
        """Reads the file again, since this is only wanted for an error."""
        above, lines = 0, list[bytes]()
        for block in islice(self.text.blocks(0, has_quotes=False), number + 1):
            above, lines = above + len(lines), self.text.data_of(block).splitlines()
        filled = [at for at, line in enumerate(lines) if line.strip()]
        return f"{self.file.name}, line {above + filled[min(row, len(filled) - 1)] + 1}"

    def _parsing(self, columns: dict[str, Reading], types: dict[str, Any]) -> Any:
        fields: dict[str, Any] = {}
        for name, how in columns.items():
            *outer, last = self.paths.get(name, [name])
            inner = fields
            for part in outer:
                inner = inner.setdefault(part, {})
            inner[last] = _to_read(types[name], how)
        others = {name: _to_read(types[name], "number") for name in self.stored if self.is_closed}
        schema, unexpected = pa.schema(_struct(others | fields)), "error" if self.is_closed else "ignore"
        return pjson.ParseOptions(schema, unexpected_field_behavior=unexpected)

    def _types_in(self, data: bytes, columns: dict[str, Reading]) -> dict[str, Any]:
        """Keys that began as nulls or small integers may go on as any numbers, and nulls as anything else too."""
        types = dict(self.types)
        with suppress(ValueError, TypeError):  # the parser names the fault
            schema = pa.schema(_type_of([json.loads(line) for line in data.splitlines() if line.strip()]))
            for name, own in flat_types(schema)[0].items():
                head = content_of_type(types[name]) if name in columns else "text"
                if head is None or head == "integers" and content_of_type(own) in ("integers", "floats"):
                    types[name] = own
        return types

    def decode(self, piece: Block | None, columns: dict[str, Reading]) -> Iterator[Decoded]:
        for block in self.text.blocks(0, has_quotes=False) if piece is None else [piece]:
            data, locate = self.text.data_of(block), partial(self._locate, block.number)
            if not data.strip():
                continue
            try:
                try:
                    table = _parsed(data, parsing := self._parsing(columns, self.types))
                except pa.ArrowInvalid:
                    table = _parsed(data, parsing := self._parsing(columns, self._types_in(data, columns)))
            except pa.ArrowInvalid as error:
                cause = re.sub(r" in row \d+", "", str(error))
                cause += "; JSON has no Infinity, but Parquet has" * ("number" in cause and b"Infinity" in data)
                raise ValueError(
                    f"{locate(_first_bad(data, parsing))}: cannot be read as JSON Lines ({cause})"
                ) from None
            for batch in table.combine_chunks().to_batches():
                yield Decoded(self.columns_of(batch, columns), batch.num_rows, locate)
