"""Joins a second table to the rows of the first, one to one, on ids that are text."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logscore._kernels.numbering import Numbering
from logscore.bulk.files.batch import Batch, Column, Locate
from logscore.bulk.files.names import listing
from logscore.bulk.files.series import TEXT, as_text, to_polars

MOST_ROWS = 1_000_000_000
NAMED = 5

Read = Callable[[], Iterator[Batch]]


class _Collision(Exception):
    """Two ids share the half of their digest that the table is keyed on."""


def _ids(batch: Batch) -> pl.Series:
    ids = as_text(batch.columns["on"])
    if ids.has_nulls():
        raise ValueError(f"{batch.columns['on'].place(ids.is_null().arg_true()[0])}: the id is empty")
    return ids


def _digests(ids: pl.Series, seed: int) -> list[NDArray[np.int64]]:
    """128 bits stand for an id of any length."""
    return [ids.hash(2 * seed + half).to_numpy().view(np.int64) for half in range(2)]


def _compact(values: Any, categories: pl.Categorical | None) -> Any:
    values = to_polars(values)
    is_text = isinstance(values, pl.Series) and isinstance(values.dtype, TEXT)
    return values.cast(pl.String).cast(categories) if is_text and categories is not None else values


class Lookup:
    """A table held in memory, except for its ids. They are read again if a message needs one."""

    def __init__(self, read: Read, name: str, seed: int) -> None:
        self.read, self.name, self.seed = read, name, seed
        self.numbering = Numbering()
        self.starts: list[int] = []
        self.locates: list[Locate] = []
        self.names: dict[str, list[Any]] = {}
        checks, pieces = [np.empty(0, np.int64)], dict[str, list[Any]]()
        categories = {role: pl.Categorical(pl.Categories.random()) for role in ("y", "by")}  # text that repeats
        for batch in read():
            self.starts.append(self.numbering.size)
            self.locates.append(batch.columns["on"].locate)
            checks.append(self._add(batch))
            for role in batch.columns.keys() - {"on"}:
                self.names[role] = batch.columns[role].names
                values = _compact(batch.columns[role].values, categories.get(role))
                pieces.setdefault(role, []).append(values)
        self.checks = np.concatenate(checks)
        del checks
        self.values = {role: _joined(pieces.pop(role)) for role in list(pieces)}
        self.met = np.full(len(self.checks), -1, np.int32)  # the row of the first table that has each id

    def _add(self, batch: Batch) -> NDArray[np.int64]:
        start, ids = self.numbering.size, _ids(batch)
        if start + batch.rows > MOST_ROWS:
            raise ValueError(f"{self.name}: a join takes at most {MOST_ROWS:,} rows; merge the files beforehand")
        keys, checks = _digests(ids, self.seed)
        numbers = self.numbering.number(keys, 1)
        if self.numbering.size < start + batch.rows:
            row = int((numbers != np.arange(start, start + batch.rows)).argmax())
            if self._ids_at(numbers[row : row + 1]) != [ids[row]]:
                raise _Collision
            first = self._locate(int(numbers[row]))
            raise ValueError(
                f"{batch.columns['on'].place(row)}: the id {ids[row]!r} is repeated; it is also at {first}"
            )
        return checks

    def _locate(self, row: int) -> str:
        at = bisect_right(self.starts, row) - 1
        return self.locates[at](row - self.starts[at])

    def _ids_at(self, rows: NDArray[Any]) -> list[str]:
        found: list[str] = []
        for start, batch in zip(self.starts, self.read(), strict=False):
            inside = rows[(rows >= start) & (rows < start + batch.rows)]
            found += as_text(batch.columns["on"]).gather(inside - start).to_list()
            if len(found) == len(rows):
                break
        return found

    def _rows_of(self, batch: Batch, start: int) -> NDArray[np.int32]:
        ids, place = _ids(batch), batch.columns["on"].place
        keys, checks = _digests(ids, self.seed)
        rows: NDArray[np.int32] = self.numbering.number(keys, 1)
        extra = rows >= len(self.checks)
        if len(self.checks):
            extra |= self.checks.take(rows, mode="clip") != checks
        if extra.any():
            row = int(extra.argmax())
            like = listing(self._ids_at(np.arange(min(2, len(self.checks))))) or "none"
            cause = f"is not in {self.name} (ids are compared as text; its first are {like})"
            raise ValueError(f"{place(row)}: the id {ids[row]!r} {cause}")
        own = np.arange(start, start + batch.rows, dtype=np.int32)
        repeated = self.met[rows] >= 0
        self.met[rows] = own
        if repeated.any() or (self.met[rows] != own).any():
            row = int((repeated | ~ids.is_first_distinct().to_numpy()).argmax())
            raise ValueError(f"{place(row)}: the id {ids[row]!r} is repeated")
        return rows

    def _column(self, role: str, rows: NDArray[np.int32]) -> Column:
        return Column(self.values[role][rows], self.names[role], lambda row: self._locate(int(rows[row])))

    def join(self, batches: Iterator[Batch], name: str) -> Iterator[Batch]:
        start = 0
        for batch in batches:
            rows = self._rows_of(batch, start)
            batch.columns |= {role: self._column(role, rows) for role in self.values}
            yield batch
            start += batch.rows
        missing = np.flatnonzero(self.met < 0)
        if len(missing):
            named = listing(self._ids_at(missing[:NAMED])) + " and more" * (len(missing) > NAMED)
            raise ValueError(f"{name}: {len(missing):,} of the ids in {self.name} are missing: {named}")


def _joined(pieces: list[Any]) -> Any:
    """Files may store a column in different widths."""
    if isinstance(pieces[0], pl.Series):
        return _joined([piece.to_frame("values") for piece in pieces]).to_series()
    return pl.concat(pieces, how="vertical_relaxed", rechunk=True)


def joined(batches: Iterator[Batch], read: Read, names: tuple[str, str]) -> Iterator[Batch]:
    for seed in count():
        try:
            lookup = Lookup(read, names[1], seed)
        except _Collision:
            continue
        yield from lookup.join(batches, names[0])
        return
