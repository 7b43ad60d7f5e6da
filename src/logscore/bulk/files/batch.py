"""A run of rows on its way to a summary, which remembers where each column came from."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from logscore._errors import BadSample
from logscore._extras import require

Reading = Literal["number", "label", "text"]  # how to parse a column of a file that has no types
Locate = Callable[[int], str]  # from a row of a batch to its file and row, in words


class Column(NamedTuple):
    values: Any
    names: list[Any]  # as its file spells them: one, or one for each class; none in a tensor
    locate: Locate
    first: int = 0  # the row that `locate` knows as the first of `values`

    def cut(self, start: int, stop: int) -> "Column":
        return self._replace(values=getattr(self.values, "iloc", self.values)[start:stop], first=self.first + start)

    def place(self, row: int, class_index: int | None = None) -> str:
        names = self.names if class_index is None or len(self.names) < 2 else [self.names[class_index]]
        where = self.locate(self.first + row)
        if len(names) > 1:
            return f"{where}, columns {names[0]!r} to {names[-1]!r}"
        return f"{where}, column {names[0]!r}" if names else where


@dataclass
class Batch:
    columns: dict[str, Column]  # by role: the name of an argument of `update`, or "on"
    rows: int
    done: float  # the share of its source that has been read

    def cut(self, start: int, stop: int) -> "Batch":
        if stop - start == self.rows:
            return self
        return Batch({role: column.cut(start, stop) for role, column in self.columns.items()}, stop - start, self.done)

    def explain(self, error: BadSample) -> ValueError:
        if error.argument not in self.columns:
            return error
        place = self.columns[error.argument].place(error.index[0] if error.index else 0, error.class_index)
        return ValueError(f"{place}: {error.argument} {error.fault}")

    def explain_whole(self, error: Exception) -> Exception:
        """For a fault of a whole column, such as its type or width."""
        first_word = str(error).partition(" ")[0]
        column = self.columns.get(first_word) or self.columns.get("pred") or self.columns["pred_a"]
        if ragged := re.search(r"(has \d+ values) in row (\d+)(.*)", str(error)):
            return ValueError(f"{column.place(int(ragged[2]))}: {ragged[1]}{ragged[3]}")
        return (TypeError if isinstance(error, TypeError) else ValueError)(f"in or after {column.place(0)}: {error}")


def counted_from(name: str, first: int) -> Locate:
    return lambda row: f"{name}, row {first + row} (from 0)"


def side_by_side(left: Iterator[Batch], right: Iterator[Batch], names: tuple[str, str]) -> Iterator[Batch]:
    """Pairs two sources row by row, however each is cut into batches. A role that both play must agree."""
    paired = 0
    a, b = next(left, None), next(right, None)
    while a and b:
        rows = min(a.rows, b.rows)
        ours, theirs = a.cut(0, rows).columns, b.cut(0, rows).columns
        for role in sorted(ours.keys() & theirs.keys()):
            require("polars", "files")
            from logscore.bulk.files.series import check_same

            check_same(ours[role], theirs[role])
        yield Batch(ours | theirs, rows, a.done)
        paired += rows
        a = a.cut(rows, a.rows) if rows < a.rows else next(left, None)
        b = b.cut(rows, b.rows) if rows < b.rows else next(right, None)
    if a or b:
        longer, shorter = names if a else names[::-1]
        raise ValueError(f"{shorter} ends after {paired:,} rows, but {longer} has more")
