"""Joins a second table to the rows of the first, one to one, on ids that are equal by value."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, count
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logscore._errors import listing
from logscore.bulk.sources.rows import Field, Locate, Rows
from logscore.bulk.sources.series import TEXT, as_text, keys_in, shown, to_polars
from logscore.bulk.summary.by import is_by
from logscore.bulk.summary.numbering import Numbering

MOST_ROWS = 1_000_000_000
NAMED = 5

Read = Callable[[], Iterator[Rows]]
Spare = Literal["first", "second"] | None  # the table whose rows may lack a partner, and are then left out


class _Collision(Exception):
    """Two ids share the half of their digest that the table is keyed on."""


def _ids(batch: Rows) -> pl.Series:
    ids = keys_in(batch.columns["on"])
    if ids.has_nulls():
        raise ValueError(f"{batch.columns['on'].place(ids.is_null().arg_true()[0])}: the id is empty")
    return ids


def _type_of_ids(batch: Rows | None) -> Any:
    return pl.String() if batch is None else keys_in(batch.cut(0, 1).columns["on"]).dtype


def _digests(ids: pl.Series, seed: int) -> list[NDArray[np.int64]]:
    """128 bits stand for an id of any length."""
    return [ids.hash(2 * seed + half).to_numpy().view(np.int64) for half in range(2)]


def _compact(values: Any, categories: pl.Categorical | None) -> Any:
    values = to_polars(values)
    is_text = isinstance(values, pl.Series) and isinstance(values.dtype, TEXT)
    return values.cast(pl.String).cast(categories) if is_text and categories is not None else values


class Lookup:
    """A table held in memory, except for its ids. They are read again if a message needs one."""

    def __init__(self, read: Read, name: str, seed: int, other_type: Any) -> None:
        """`other_type` is that of the ids in the first table."""
        self.read, self.name, self.seed = read, name, seed
        self.other_type, self.own_type = other_type, other_type
        self.numbering = Numbering()
        self.starts: list[int] = []
        self.locates: list[Locate] = []
        self.names: dict[str, list[Any]] = {}
        checks, pieces = [np.empty(0, np.int64)], dict[str, list[Any]]()
        categories = defaultdict[str, Any](lambda: pl.Categorical(pl.Categories.random()))  # for text that repeats
        for batch in read():
            self.own_type = self.own_type if self.starts else _type_of_ids(batch)
            self.starts.append(self.numbering.size)
            self.locates.append(batch.columns["on"].locate)
            checks.append(self._add(batch))
            for role in batch.columns.keys() - {"on"}:
                self.names[role] = batch.columns[role].names
                values = _compact(batch.columns[role].values, categories[role] if role == "y" or is_by(role) else None)
                pieces.setdefault(role, []).append(values)
        self.checks = np.concatenate(checks)
        del checks
        self.values = {role: _joined(pieces.pop(role)) for role in list(pieces)}
        self.met = np.full(len(self.checks), -1, np.int32)  # the row of the first table that has each id

    def _add(self, batch: Rows) -> NDArray[np.int64]:
        start, ids = self.numbering.size, _ids(batch)
        if start + batch.count > MOST_ROWS:
            raise ValueError(f"{self.name}: a join takes at most {MOST_ROWS:,} rows; merge the files beforehand")
        texts = as_text(ids, self.other_type)
        keys, checks = _digests(texts, self.seed)
        numbers = self.numbering.number(keys, 1)
        if self.numbering.size < start + batch.count:
            row = int((numbers != np.arange(start, start + batch.count)).argmax())
            if as_text(self._ids_at(numbers[row : row + 1])[0], self.other_type)[0] != texts[row]:
                raise _Collision
            first = self._locate(int(numbers[row]))
            raise ValueError(
                f"{batch.columns['on'].place(row)}: the id {shown(ids, row)!r} is repeated; it is also at {first}"
            )
        return checks

    def _locate(self, row: int) -> str:
        at = bisect_right(self.starts, row) - 1
        return self.locates[at](row - self.starts[at])

    def _ids_at(self, rows: NDArray[Any]) -> list[pl.Series]:
        found: list[pl.Series] = []
        for start, batch in zip(self.starts, self.read(), strict=False):
            ids = keys_in(batch.columns["on"])
            found += [ids.slice(row - start, 1) for row in rows.tolist() if start <= row < start + batch.count]
            if len(found) == len(rows):
                break
        return found

    def _listed(self, rows: NDArray[Any]) -> str:
        return listing(shown(one, 0) for one in self._ids_at(rows))

    def _rows_of(self, batch: Rows, start: int, spare: Spare) -> tuple[Rows, NDArray[np.int32]]:
        """The part of the batch that has partners, and their rows."""
        ids = _ids(batch)
        keys, checks = _digests(as_text(ids, self.own_type), self.seed)
        rows: NDArray[np.int32] = self.numbering.number(keys, 1)
        extra = rows >= len(self.checks)
        if len(self.checks):
            extra |= self.checks.take(rows, mode="clip") != checks
        if extra.any() and spare != "first":
            row = int(extra.argmax())
            like = self._listed(np.arange(min(2, len(self.checks)))) or "none"
            cause = f"is not in {self.name} (text is compared letter by letter; its first ids are {like})"
            raise ValueError(f"{batch.columns['on'].place(row)}: the id {shown(ids, row)!r} {cause}")
        if extra.any():
            kept = np.flatnonzero(~extra)
            batch, ids, rows = batch.take(kept), ids[kept], rows[kept]
        own = np.arange(start, start + batch.count, dtype=np.int32)
        repeated = self.met[rows] >= 0
        self.met[rows] = own
        if repeated.any() or (self.met[rows] != own).any():
            row = int((repeated | ~pl.Series(rows).is_first_distinct().to_numpy()).argmax())
            raise ValueError(f"{batch.columns['on'].place(row)}: the id {shown(ids, row)!r} is repeated")
        return batch, rows

    def _column(self, role: str, rows: NDArray[np.int32]) -> Field:
        return Field(self.values[role][rows], self.names[role], lambda row: self._locate(int(rows[row])))

    def join(self, batches: Iterator[Rows], name: str, spare: Spare) -> Iterator[Rows]:
        start = 0
        for batch in batches:
            batch, rows = self._rows_of(batch, start, spare)
            batch.columns |= {role: self._column(role, rows) for role in self.values}
            yield batch
            start += batch.count
        missing = np.flatnonzero(self.met < 0)
        if len(missing) and spare != "second":
            named = self._listed(missing[:NAMED]) + " and more" * (len(missing) > NAMED)
            raise ValueError(f"{name}: {len(missing):,} of the ids in {self.name} are missing: {named}")


def _joined(pieces: list[Any]) -> Any:
    """Files may store a column in different widths."""
    if isinstance(pieces[0], pl.Series):
        return _joined([piece.to_frame("values") for piece in pieces]).to_series()
    return pl.concat(pieces, how="vertical_relaxed", rechunk=True)


def joined(batches: Iterator[Rows], read: Read, names: tuple[str, str], spare: Spare) -> Iterator[Rows]:
    first = next(batches, None)
    batches = chain([first] if first else [], batches)
    for seed in count():
        try:
            lookup = Lookup(read, names[1], seed, _type_of_ids(first))
        except _Collision:
            continue
        yield from lookup.join(batches, names[0], spare)
        return
