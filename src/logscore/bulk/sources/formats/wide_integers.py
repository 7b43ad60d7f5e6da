"""Reads Parquet and Arrow files with 128-bit integers, which Polars writes and PyArrow cannot open."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from logscore.bulk.forks import require_polars
from logscore.bulk.sources.contents import Content, content_of_type
from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.table import Decoded, Table, reading
from logscore.bulk.sources.rows import Reading, counted_from

BATCH_VALUES = 1 << 21


class WideIntegers(Table):
    def __init__(self, file: File) -> None:
        self.file = file
        with self._scanned() as scan:
            self.schema = scan.collect_schema()
        super().__init__(file, self.schema.names())

    @contextmanager
    def _scanned(self) -> Iterator[Any]:
        pl, is_parquet = require_polars(), self.file.format == "parquet"
        errors = pl.exceptions.PolarsError, pl.exceptions.PanicException
        with reading(self.file, "Parquet" if is_parquet else "Arrow IPC", *errors), self.file.open() as stream:
            yield (pl.scan_parquet if is_parquet else pl.scan_ipc)(stream.read())  # not mapped, in case it is cut

    def stores(self, column: str) -> Content:
        return content_of_type(self.schema[column])

    def decode(self, piece: None, columns: dict[str, Reading]) -> Iterator[Decoded]:
        pl, step = require_polars(), max(1, BATCH_VALUES // len(columns))
        with self._scanned() as scan:
            wanted = scan.select(pl.nth(list(map(self.stored.index, columns))))
            for start in range(0, scan.select(pl.len()).collect().item(), step):
                frame = wanted.slice(start, step).collect()
                wide = (pl.Int128, pl.UInt128)
                found = {each.name: each if each.dtype in wide else each.to_arrow() for each in frame}
                yield Decoded(found, frame.height, counted_from(self.file.name, start))
