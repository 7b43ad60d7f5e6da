"""Reads Parquet and Arrow IPC files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from logscore._extras import require
from logscore.bulk.files.batch import Reading, counted_from
from logscore.bulk.files.table import Chunk, Table, reading

pa, pq = require("pyarrow", "files"), require("pyarrow.parquet", "files")

DAMAGE = (pa.ArrowException, UnicodeError)
# Polars decodes fastest, but holds several whole row groups. Larger ones than this go to PyArrow, which streams pages.
MOST_GROUP_VALUES = 2_200_000
BATCH_VALUES = 1 << 20
LEAST_BYTES = 1 << 19  # smaller batches are joined, since an update has a fixed cost


def _not_too_small(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held: list[pl.DataFrame] = []
    size = 0.0
    for frame in frames:
        held.append(frame)
        size += frame.estimated_size()
        if size >= LEAST_BYTES:
            yield pl.concat(held, rechunk=True) if len(held) > 1 else frame
            held, size = [], 0
    if held:
        yield pl.concat(held, rechunk=True)


class _Typed(Table):
    def __init__(self, path: Path, schema: Any, partition: dict[str, Any]) -> None:
        self.schema = schema
        super().__init__(path, schema.names, partition)

    def stores_text(self, column: str) -> bool | None:
        stored = self.schema.field(column).type
        stored = stored.value_type if pa.types.is_dictionary(stored) else stored
        return None if pa.types.is_null(stored) else stored in (pa.string(), pa.large_string(), pa.string_view())


class Parquet(_Typed):
    def __init__(self, path: Path, partition: dict[str, Any]) -> None:
        with reading(path, "Parquet", *DAMAGE), pa.OSFile(str(path)) as file:
            self.metadata = pq.read_metadata(file)
            super().__init__(path, self.metadata.schema.to_arrow_schema(), partition)

    def _frames(self, columns: dict[str, Reading]) -> Iterator[pl.DataFrame]:
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        largest = max(groups, key=lambda group: group.num_rows, default=None)
        if largest is None:
            return
        leaves = [
            leaf
            for leaf in map(largest.column, range(largest.num_columns))
            if leaf.path_in_schema in columns or leaf.path_in_schema.rsplit(".", 2)[0] in columns  # p.list.element
        ]
        values = sum(leaf.num_values for leaf in leaves)
        if values <= MOST_GROUP_VALUES:
            scan = pl.scan_parquet(self.path.absolute(), glob=False, hive_partitioning=False)
            yield from scan.select(pl.nth([self.positions[name] for name in columns])).collect_batches()
            return
        rows = max(1, BATCH_VALUES * largest.num_rows // values)
        # Text that takes so little room is a few values, repeated.
        coded = [
            leaf.path_in_schema
            for leaf in leaves
            if leaf.physical_type == "BYTE_ARRAY" and leaf.total_uncompressed_size < 2 * leaf.num_values
        ]
        options = {"metadata": self.metadata, "read_dictionary": coded, "pre_buffer": False, "buffer_size": 1 << 16}
        with pa.OSFile(str(self.path)) as file:
            reader = pq.ParquetFile(file, **options)
            yield from map(pl.DataFrame, reader.iter_batches(rows, columns=list(columns)))

    def chunks(self, columns: dict[str, Reading]) -> Iterator[Chunk]:
        first = 0
        with reading(self.path, "Parquet", *DAMAGE):
            for frame in _not_too_small(self._frames(columns)):
                done = (first + frame.height) / max(self.metadata.num_rows, 1)
                yield Chunk(frame, counted_from(str(self.path), first), done)
                first += frame.height
            if first != self.metadata.num_rows:
                raise OSError(f"{first:,} of its {self.metadata.num_rows:,} rows were found")


def _open_ipc(file: Any, fields: list[int] | None = None) -> tuple[Any, Iterable[Any]]:
    """The schema and the record batches, of the file format or the stream format."""
    options = pa.ipc.IpcReadOptions(included_fields=fields)
    if file.read_at(6, 0) == b"ARROW1":
        reader = pa.ipc.open_file(file, options=options)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    file.seek(0)
    reader = pa.ipc.open_stream(file, options=options)
    return reader.schema, reader


def _checked(batch: Any) -> Iterator[pl.DataFrame]:
    batch.validate(full=True)  # the format holds raw offsets, which a damaged file could aim anywhere
    rows = max(1, 8 * BATCH_VALUES * batch.num_rows // max(batch.nbytes, 1))
    return (pl.DataFrame(batch.slice(start, rows)) for start in range(0, batch.num_rows, rows))


class Arrow(_Typed):
    def __init__(self, path: Path, partition: dict[str, Any]) -> None:
        with reading(path, "Arrow IPC", *DAMAGE), pa.OSFile(str(path)) as file:
            super().__init__(path, _open_ipc(file)[0], partition)

    def chunks(self, columns: dict[str, Reading]) -> Iterator[Chunk]:
        first = 0
        with reading(self.path, "Arrow IPC", *DAMAGE), pa.OSFile(str(self.path)) as file:
            _, batches = _open_ipc(file, sorted(self.positions[name] for name in columns))
            size, read = file.size(), 0.0
            for frame in _not_too_small(frame for batch in batches for frame in _checked(batch)):
                read += frame.estimated_size() * len(self.stored) / len(columns)
                yield Chunk(frame, counted_from(str(self.path), first), min(read / size, 1))
                first += frame.height
