"""Reads runs of small files as one piece of the table before them, since opening a file costs more than its rows."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from logscore._inputs.classes import folded
from logscore.bulk.sources.file import File
from logscore.bulk.sources.formats.cells import BadCell
from logscore.bulk.sources.formats.table import Alike, Table, Unlike, pa
from logscore.bulk.sources.names import as_list
from logscore.bulk.sources.rows import Reading, Rows

RUN_BYTES = 3 << 20


def takes_together(table: Table | None, waiting: deque[tuple[Any, Any]], roles: dict[str, Any]) -> list[File]:
    """Removes the next unopened files from `waiting`, while they have the table's format and one wanted partition."""
    if table is None:
        return []
    named = {folded(name) for spec in roles.values() for name in as_list(spec)} if table.partition else ()
    wanted, files, size = [name for name in table.partition if folded(name) in named], list[File](), 0
    while waiting and isinstance(file := waiting[0][0], File) and (size := size + file.size) <= RUN_BYTES:
        if file.format != table.file.format or file.partition.keys() != table.file.partition.keys():
            break
        if files and any(file.partition.get(name) != files[0].partition.get(name) for name in wanted):
            break
        files.append(waiting.popleft()[0])
    return files


def _locate(one_by_one: Callable[[], Iterable[Rows]], row: int) -> str:
    """The files are read again, since this is only wanted for an error."""
    for rows in one_by_one():
        if row < rows.count:
            field = next(iter(rows.columns.values()))
            return field.locate(field.first + row)
        row -= rows.count
    raise ValueError("a file changed while it was being read")


def read_together(
    table: Table,
    files: list[File],
    roles: dict[str, Any],
    readings: dict[str, Reading],
    one_by_one: Callable[[], Iterable[Rows]],
) -> Iterable[Rows]:
    """Whatever is wrong with a file is worded by reading it alone."""
    try:
        return list(table.batches(Alike(files, partial(_locate, one_by_one)), roles, readings))
    except Unlike, BadCell, ValueError, KeyError, OSError, pa.ArrowException:
        return one_by_one()
