"""Joins the small batches of small files and row groups."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

from logscore.bulk.sources.formats.table import joined, pa
from logscore.bulk.sources.rows import Field, Locate, Rows

GATHERED_BYTES = 1 << 22


def _forms(batch: Rows) -> list[Any]:
    return [
        (role, each.names, getattr(each.values, "schema", None) or each.values.type)
        for role, each in batch.columns.items()
    ]


def _size(batch: Rows) -> int:
    """In bytes. A column that is not Arrow's is never joined, so it counts as large."""
    values = [each.values for each in batch.columns.values()]
    return sum(
        each.get_total_buffer_size() if isinstance(each, pa.Array | pa.Table) else GATHERED_BYTES for each in values
    )


def _joined(batches: list[Rows]) -> Rows:
    starts = list(accumulate((batch.count for batch in batches), initial=0))

    def locate(places: list[Locate], row: int) -> str:
        at = bisect_right(starts, row) - 1
        return places[at](row - starts[at])

    columns = {}
    for role, first in batches[0].columns.items():
        values, _, places, _ = map(list, zip(*(batch.columns[role] for batch in batches), strict=True))
        whole = pa.concat_tables(values) if isinstance(first.values, pa.Table) else joined(pa.chunked_array(values))
        columns[role] = Field(whole, first.names, partial(locate, places))
    return Rows(columns, starts[-1])


def gathered(batches: Iterator[Rows]) -> Iterator[Rows]:
    """Joins small batches whose columns are alike, since an update has a fixed cost."""
    held, forms, size = list[Rows](), None, 0
    try:
        for batch in batches:
            own = _size(batch)
            own_forms = _forms(batch) if own < GATHERED_BYTES // 2 else None
            if held and (own_forms is None or own_forms != forms or size >= GATHERED_BYTES):
                ready, held, size = held, [], 0
                yield _joined(ready) if len(ready) > 1 else ready[0]
            if own_forms is None:
                yield batch
            else:
                held, forms, size = [*held, batch], own_forms, size + own
    except ValueError:
        yield from held  # a fault in an earlier row is named first
        raise
    yield from [_joined(held)] if len(held) > 1 else held
