"""Reads Parquet and Arrow IPC files."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import polars as pl

from logscore._extras import require
from logscore.bulk.sources.contents import Content, content_of_type
from logscore.bulk.sources.rows import Reading, counted_from
from logscore.bulk.sources.table import Decoded, Table, Take, reading

pa, pq = require("pyarrow", "files"), require("pyarrow.parquet", "files")

DAMAGE = (pa.ArrowException, UnicodeError)
# Polars decodes fastest, but holds several whole row groups. Larger ones than this go to PyArrow, which streams pages.
MOST_GROUP_VALUES = 2_200_000
SCANNED_VALUES = 3 << 23  # Polars reads as far ahead as it can, so it is given this many at a time
BATCH_VALUES = 1 << 20
LEAST_BYTES = 1 << 19  # smaller batches are joined, since an update has a fixed cost
LEAST_CODED_ROWS = 1 << 14  # in a row group, to be worth reading its dictionary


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


def _repeats(leaf: Any) -> bool:
    """Text that takes so little room is a few values, repeated."""
    return bool(leaf.physical_type == "BYTE_ARRAY" and leaf.total_uncompressed_size < 2 * leaf.num_values)


class _Typed(Table):
    def __init__(self, path: Path, schema: Any, partition: dict[str, Any]) -> None:
        self.schema = schema
        super().__init__(path, schema.names, partition)

    @property
    def index_range(self) -> range | None:
        indexes = (self.schema.pandas_metadata or {}).get("index_columns", [])
        return next(
            (range(each["start"], each["stop"], each["step"]) for each in indexes if isinstance(each, dict)), None
        )

    def stores(self, column: str) -> Content:
        return content_of_type(self.schema.field(column).type)

    def can_compare(self, wanted: Any) -> bool:
        """Polars refuses a time zone that is an offset."""
        if not super().can_compare(wanted) or (name := self.names.find(wanted)) in self.partition:
            return super().can_compare(wanted)
        return not (getattr(self.schema.field(name).type, "tz", None) or "").startswith(("+", "-"))


class PolarsOnly(Table):
    """A file with 128-bit integers, which Polars writes and PyArrow cannot open."""

    def __init__(self, path: Path, partition: dict[str, Any], form: str) -> None:
        self.form = form
        with reading(path, form):
            scan = pl.scan_parquet if form == "Parquet" else pl.scan_ipc
            self.scan = scan(path.absolute(), glob=False, hive_partitioning=False)
            self.schema = self.scan.collect_schema()
        super().__init__(path, self.schema.names(), partition)

    def stores(self, column: str) -> Content:
        return content_of_type(self.schema[column])

    def chunks(self, columns: dict[str, Reading]) -> Iterator[Decoded]:
        with reading(self.path, self.form):
            scan = self.scan.select(pl.nth([self.positions[name] for name in columns]))
            rows, step = self.scan.select(pl.len()).collect().item(), max(1, SCANNED_VALUES // 8 // len(columns))
            for start in range(0, rows, step):
                frame = scan.slice(start, step).collect()
                yield Decoded(frame, counted_from(str(self.path), start), (start + frame.height) / rows)


class Parquet(_Typed):
    def __init__(self, path: Path, partition: dict[str, Any]) -> None:
        with reading(path, "Parquet", *DAMAGE), pa.OSFile(str(path)) as file:
            self.metadata = pq.read_metadata(file)
            super().__init__(path, self.metadata.schema.to_arrow_schema(), partition)

    @cached_property
    def _groups(self) -> list[Any]:
        return list(map(self.metadata.row_group, range(self.metadata.num_row_groups)))

    @cached_property
    def _largest_group(self) -> Any:
        return max(self._groups, key=lambda group: group.num_rows, default=None)

    def _leaves(self, columns: Container[str]) -> list[Any]:
        """What the largest row group stores for these columns. A list's leaf is named like p.list.element."""
        group = self._largest_group
        return [
            leaf
            for leaf in (map(group.column, range(group.num_columns)) if group else ())
            if any(name in columns for name in accumulate(leaf.path_in_schema.split("."), "{}.{}".format))
        ]

    def _streamed(self, columns: list[str], rows: int) -> Iterator[Any]:
        """No batch spans two row groups, so each has one dictionary."""
        coded = [leaf.path_in_schema for leaf in self._leaves(columns) if _repeats(leaf)]
        options = {"metadata": self.metadata, "read_dictionary": coded, "pre_buffer": False, "buffer_size": 1 << 16}
        with pa.OSFile(str(self.path)) as file:
            reader = pq.ParquetFile(file, **options)
            for group in range(self.metadata.num_row_groups):
                for batch in reader.iter_batches(rows, [group], columns, use_threads=len(columns) > 1):
                    batch.validate(full=True)  # a damaged code could point past its dictionary
                    yield batch

    def _frames(self, columns: dict[str, Reading]) -> Iterator[pl.DataFrame]:
        values = sum(leaf.num_values for leaf in self._leaves(columns))
        if values > MOST_GROUP_VALUES:
            rows = max(1, BATCH_VALUES * self._largest_group.num_rows // values)
            yield from map(pl.DataFrame, self._streamed(list(columns), rows))
        elif values:
            scan = pl.scan_parquet(self.path.absolute(), glob=False, hive_partitioning=False, low_memory=True)
            scan = scan.select(pl.nth([self.positions[name] for name in columns]))
            scan.collect_schema()  # keeps the footer for every slice
            starts = list(accumulate((group.num_rows for group in self._groups), initial=0))
            step = max(1, SCANNED_VALUES // values)
            for start, stop in pairwise([*starts[:-1:step], starts[-1]]):
                yield from scan.slice(start, stop - start).collect_batches()

    def coded(self, column: str) -> Take | None:
        leaves = self._leaves([column])
        rows = self.metadata.num_rows
        if not (leaves and self.stores(column) == "text" and _repeats(leaves[0])):
            return None
        if rows < LEAST_CODED_ROWS * self.metadata.num_row_groups:
            return None
        batches = self._streamed([column], BATCH_VALUES)
        held: list[Any] = []

        def take(count: int) -> Any:
            with reading(self.path, "Parquet", *DAMAGE):
                while sum(map(len, held)) < count:
                    batch = next(batches, None)
                    if batch is None:
                        raise OSError(f"column {column!r} has fewer than its {rows:,} rows")
                    held.append(batch.column(column))
            whole = pa.chunked_array(held)
            held[:] = [chunk for chunk in whole[count:].chunks if len(chunk)]
            return whole[:count]

        return take

    def chunks(self, columns: dict[str, Reading]) -> Iterator[Decoded]:
        first = 0
        with reading(self.path, "Parquet", *DAMAGE):
            for frame in _not_too_small(self._frames(columns)):
                done = (first + frame.height) / max(self.metadata.num_rows, 1)
                yield Decoded(frame, counted_from(str(self.path), first), done)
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

    def chunks(self, columns: dict[str, Reading]) -> Iterator[Decoded]:
        first = 0
        with reading(self.path, "Arrow IPC", *DAMAGE), pa.OSFile(str(self.path)) as file:
            _, batches = _open_ipc(file, sorted(self.positions[name] for name in columns))
            size, read = file.size(), 0.0
            for frame in _not_too_small(frame for batch in batches for frame in _checked(batch)):
                read += frame.estimated_size() * len(self.stored) / len(columns)
                yield Decoded(frame, counted_from(str(self.path), first), min(read / size, 1))
                first += frame.height


def open_columnar(path: Path, partition: dict[str, Any], is_parquet: bool) -> Table:
    try:
        return (Parquet if is_parquet else Arrow)(path, partition)
    except ValueError as error:
        if not isinstance(error.__context__, pa.ArrowNotImplementedError):
            raise
    return PolarsOnly(path, partition, "Parquet" if is_parquet else "Arrow IPC")
