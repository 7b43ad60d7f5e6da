"""Reads Parquet files, a run of row groups at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

from logscore._extras import require
from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.table import CODED_TEXT, Decoded, TypedTable, Unlike, joined, pa, reading
from logscore.bulk.sources.rows import Reading, counted_from

pq = require("pyarrow.parquet", "files")

BATCH_ROWS = 1 << 18  # enough to repay an update's fixed cost, and still in the cache when they are scored
BATCH_VALUES = 1 << 21
BUFFER_BYTES = 1 << 18
UNBUFFERED_BYTES = 1 << 22  # of a row group
SMALL_BYTES = 1 << 19
MANY_CODES = 1 << 15  # from which on NumPy checks them sooner than PyArrow
SEAM = b"PAR1PAR1"  # where one file ends and another begins


def _reader(stream: Any, coded: list[str], **options: Any) -> Any:
    reader = pq.ParquetReader()
    reader.open(
        stream, read_dictionary=coded, pre_buffer=False, page_checksum_verification=True, arrow_extensions_enabled=True,
        **options,
    )  # fmt: skip
    return reader


def _end_of(metadata: Any, leaf: int) -> int:
    """Where a column's data ends. It must have been read: damaged metadata would otherwise end the process."""
    if not metadata.num_rows or not (group := metadata.row_group(metadata.num_row_groups - 1)).num_rows:
        return 0
    chunk = group.column(leaf)
    return max(0, int((chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size))


def _refuse_seam(stream: Any, start: int, end: int) -> None:
    for at in range(start, end, 1 << 22):
        stream.seek(at)
        if SEAM in stream.read((1 << 22) + 7):
            raise OSError("it holds several files, end to end")


def _check_codes(columns: list[Any]) -> None:
    """A damaged one could point past its dictionary."""
    for chunk in chain.from_iterable(getattr(column, "chunks", [column]) for column in columns):
        if len(chunk) > MANY_CODES and chunk.type == CODED_TEXT and not chunk.null_count:
            codes = chunk.indices.to_numpy().view("u4")
            chunk = chunk.dictionary if codes.max() < len(chunk.dictionary) else chunk
        if not pa.types.is_primitive(chunk.type):
            chunk.validate(full=True)


class Parquet(TypedTable):
    def __init__(self, file: File) -> None:
        self.file, self._data = file, None
        if file.size <= SMALL_BYTES:  # each call to the system would hand the GIL to another thread
            with reading(file, "Parquet"):
                self._data = file.read()
        with self._open() as stream:
            reader = _reader(stream, [])
            self.metadata = reader.metadata
            super().__init__(file, reader.schema_arrow)
            if self._starts[-1] != self.metadata.num_rows:
                raise OSError(f"{self._starts[-1]:,} of its {self.metadata.num_rows:,} rows were found")
            if not self.metadata.num_rows:
                _refuse_seam(stream, 0, file.size)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with reading(self.file, "Parquet", UnicodeError):
            if self._data is not None:
                yield pa.BufferReader(self._data)
            else:
                with self.file.open(pa.OSFile) as stream:
                    yield stream

    @cached_property
    def _starts(self) -> list[int]:
        """Of each row group, and the end of the last."""
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        return list(accumulate((group.num_rows for group in groups), initial=0))

    def _chunks(self, reader: Any, group: int, leaves: list[int]) -> list[Any]:
        """Asked for a damaged chunk's metadata, PyArrow ends the process. Asked for a row of it, it raises an error."""
        has_rows = next(reader.iter_batches(1, [group], leaves, use_threads=False), None) is not None
        return [self.metadata.row_group(group).column(leaf) for leaf in leaves] if has_rows else []

    def _refuse_two_files_in_one(self, reader: Any, stream: Any, leaf: int) -> None:
        """The last one's footer may fit the first one's data, and then leaves a wide gap. `leaf` has been read."""
        group, end = self.metadata.num_row_groups - 1, self.file.size - self.metadata.serialized_size

        def is_far(chunk: Any) -> bool:
            return bool(end - chunk.data_page_offset - chunk.total_compressed_size > self.file.size // 4)

        if self._starts[-1] == self._starts[-2] or not is_far(chunk := self.metadata.row_group(group).column(leaf)):
            return
        with suppress(OSError, pa.ArrowException):  # a column that nobody asked for
            (chunk,) = self._chunks(reader, group, [self.metadata.num_columns - 1])
        if is_far(chunk):
            _refuse_seam(stream, max(chunk.data_page_offset, 0), end)

    def pieces(self, size: int, portable: bool) -> Iterator[tuple[range, int]]:
        first, per_row = 0, self.file.size / max(self.metadata.num_rows, 1)
        for stop, row in enumerate(self._starts[1:], 1):
            if (own := round((row - self._starts[first]) * per_row)) >= size or stop == len(self._starts) - 1:
                yield range(first, stop), own
                first = stop

    def _batch_rows(self, reader: Any, groups: range, leaves: list[int], has_lists: bool) -> int:
        width = len(leaves)
        if has_lists and groups:
            rows, group = max((self._starts[group + 1] - self._starts[group], group) for group in groups)
            width = sum(chunk.num_values for chunk in self._chunks(reader, group, leaves)) // max(rows, 1)
        return max(1, min(BATCH_ROWS, BATCH_VALUES // max(width, 1)))

    def _buffer_bytes(self, groups: range) -> int:
        """0 reads each column of a row group whole, which spares a copy."""
        rows = max((self._starts[group + 1] - self._starts[group] for group in groups), default=0)
        return BUFFER_BYTES if rows * self.file.size > UNBUFFERED_BYTES * self.metadata.num_rows else 0

    def _coded(self, columns: dict[str, Reading]) -> list[str]:
        return [name for name, how in columns.items() if how == "category" and self.stores(name) == "text"]

    def _leaves(self, reader: Any, columns: dict[str, Reading]) -> list[int]:
        paths = {tuple(self.paths.get(name, [name])) for name in columns}
        return [
            leaf
            for leaf, path in enumerate(reader.column_paths)
            if any(tuple(path[:depth]) in paths for depth in range(1, len(path) + 1))
        ]

    def decode_together(self, files: list[File], columns: dict[str, Reading]) -> tuple[dict[str, Any], int]:
        coded, tables, count = self._coded(columns), [], 0
        if any(self.stores(name) == "lists" for name in columns):
            raise Unlike
        with self._open() as stream:
            own = _reader(stream, coded, metadata=self.metadata)
            schema, leaves = own.schema_arrow, self._leaves(own, columns)
        for file in files:
            reader = _reader(pa.BufferReader(data := file.read()), coded)
            count += reader.metadata.num_rows
            if not reader.schema_arrow.equals(schema) or count * len(leaves) > 2 * BATCH_VALUES:
                raise Unlike
            tables.append(reader.read_all(leaves, use_threads=False))
            if data.find(SEAM, _end_of(reader.metadata, leaves[-1])) >= 0:
                raise Unlike
        if (whole := pa.concat_tables(tables)).num_rows != count:
            raise Unlike
        _check_codes(whole.columns)
        return {name: joined(each) for name, each in self.columns_of(whole, columns).items()}, count

    def decode(self, piece: range | None, columns: dict[str, Reading]) -> Iterator[Decoded]:
        groups = range(self.metadata.num_row_groups) if piece is None else piece
        coded, has_lists = self._coded(columns), any(self.stores(name) == "lists" for name in columns)
        with self._open() as stream:
            reader = _reader(stream, coded, metadata=self.metadata, buffer_size=self._buffer_bytes(groups))
            leaves = self._leaves(reader, columns)
            rows, first = self._batch_rows(reader, groups, leaves, has_lists), self._starts[groups.start]
            has_codes = coded or any(pa.types.is_dictionary(self.types[name]) for name in columns)
            # Each row group has a dictionary of its own, so a batch must not span two.
            for run in ([group] for group in groups) if has_codes else [list(groups)] * bool(groups):
                count = self._starts[run[-1] + 1] - self._starts[run[0]]
                even = -(-count // max(1, round(count / rows)))  # leaves no small remainder
                for batch in reader.iter_batches(max(even, 1), run, leaves, use_threads=False):
                    if has_codes:
                        _check_codes(batch.columns)
                    yield Decoded(self.columns_of(batch, columns), batch.num_rows, counted_from(self.file.name, first))
                    first += batch.num_rows
            if first != self._starts[groups.stop]:
                raise OSError(f"row {first:,} of its {self.metadata.num_rows:,} was not found")
            if groups and groups.stop == self.metadata.num_row_groups:
                self._refuse_two_files_in_one(reader, stream, leaves[-1])
