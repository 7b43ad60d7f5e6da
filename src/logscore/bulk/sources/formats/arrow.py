"""Reads Arrow IPC files and streams."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.table import Decoded, TypedTable, pa, reading
from logscore.bulk.sources.rows import Reading, counted_from

BATCH_BYTES = 1 << 22


def _open(stream: Any, fields: list[int] | None = None) -> Any:
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)


class Arrow(TypedTable):
    def __init__(self, file: File) -> None:
        with reading(file, "Arrow IPC", UnicodeError), file.open(pa.OSFile) as stream:
            reader = _open(stream)
            self.batch_count = getattr(reader, "num_record_batches", None)  # a stream does not say
            super().__init__(file, reader.schema)

    def pieces(self, size: int, portable: bool) -> Iterator[tuple[range | None, int]]:
        if not self.batch_count:
            yield None, self.file.size
            return
        step = max(1, self.batch_count * size // self.file.size)
        for start in range(0, self.batch_count, step):
            run = range(start, min(start + step, self.batch_count))
            yield run, self.file.size * len(run) // self.batch_count

    def _locate(self, batches_before: int, first: int, row: int) -> str:
        """The footer does not say how long the earlier batches are, so they are read if an error needs it."""
        before = sum(each.rows for each in self.decode(range(batches_before), {self.stored[0]: "text"}))
        return counted_from(self.file.name, before + first)(row)

    def decode(self, piece: range | None, columns: dict[str, Reading]) -> Iterator[Decoded]:
        first, fields = 0, sorted({self.schema.names.index(self.paths.get(name, [name])[0]) for name in columns})
        with reading(self.file, "Arrow IPC", UnicodeError), self.file.open(pa.OSFile) as stream:
            reader, run = _open(stream, fields), range(self.batch_count or 0) if piece is None else piece
            for whole in reader if self.batch_count is None and piece is None else (reader.get_batch(at) for at in run):
                whole.validate(full=True)  # the format holds raw offsets, which a damaged file could aim anywhere
                rows = max(1, BATCH_BYTES * whole.num_rows // max(whole.nbytes, 1))
                for batch in (whole.slice(start, rows) for start in range(0, whole.num_rows, rows)):
                    locate = partial(self._locate, run.start, first)
                    yield Decoded(self.columns_of(batch, columns), batch.num_rows, locate)
                    first += batch.num_rows
            if self.batch_count is None and piece is None and stream.read(1):
                raise OSError("there are bytes after the end of its stream")
