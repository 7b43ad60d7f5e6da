"""A run of rows on its way to a summary, which remembers where each column came from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from logscore._errors import BadInput, BadSample
from logscore.bulk.summary.by import is_by
from logscore.bulk.summary.tokens import PRECEDING

Reading = Literal["number", "label", "text", "category"]  # how to read a column; a category is text that repeats
Locate = Callable[[int], str]  # from a row of a batch to its file and row, in words
ROLES = ("y", "pred", "pred_a", "pred_b", "sample_weight", "mask", "lengths", "by", "cluster", "ids", "on")
WITNESS = "witness "  # begins a role that only shows the order of the rows, and that a file may lack
CONDITION = "condition "  # begins a role that only decides which rows are scored


def _taken(values: Any, rows: Any) -> Any:
    if (stored_as := str(getattr(values, "type", ""))) in ("string_view", "binary_view"):  # PyArrow cannot take these
        values = values.cast(f"large_{stored_as.removesuffix('_view')}")
    return values.take(rows) if hasattr(values, "take") else values[rows]  # PyArrow's way, or Polars'


class NamedMatrix(np.ndarray[Any, Any]):
    """Serves as a frame whose columns are too many to be arrays of their own."""

    column_names: Sequence[str] = ()

    def __array_finalize__(self, source: Any) -> None:
        self.column_names = getattr(source, "column_names", ())


class Field(NamedTuple):
    values: Any
    names: list[Any]  # as its file spells them: one, or one for each class; none in a tensor
    locate: Locate
    first: int = 0  # the row that `locate` knows as the first of `values`

    def cut(self, start: int, stop: int) -> Field:
        return self._replace(values=getattr(self.values, "iloc", self.values)[start:stop], first=self.first + start)

    def take(self, rows: Any) -> Field:
        values = self.values.take(rows, 0) if hasattr(self.values, "ndim") else _taken(self.values, rows)
        return Field(values, self.names, lambda row: self.locate(self.first + int(rows[row])))

    def place(self, row: int, class_column: Any = None) -> str:
        names = self.names if class_column is None else [class_column]
        where = self.locate(self.first + row)
        if len(names) > 1:
            return f"{where}, columns {names[0]!r} to {names[-1]!r}"
        return f"{where}, column {names[0]!r}" if names else where


@dataclass
class Rows:
    columns: dict[str, Field]  # by role: the name of an argument of `update`, "on", or a witness
    count: int
    left_out: int = 0  # rows that it had before

    def cut(self, start: int, stop: int) -> Rows:
        if stop - start == self.count:
            return self
        return Rows({role: column.cut(start, stop) for role, column in self.columns.items()}, stop - start)

    def take(self, rows: Any) -> Rows:
        """Leaves out the others. `rows` are in order."""
        if len(rows) == self.count:
            return self
        columns = {role: column.take(rows) for role, column in self.columns.items()}
        return Rows(columns, len(rows), self.left_out + self.count - len(rows))

    def arguments(self) -> dict[str, Any]:
        """Of an update."""
        values = {role: column.values for role, column in self.columns.items()}
        arguments = {role: values[role] for role in ROLES if role in values and role != "on"}
        arguments["ids"] = values.get("ids", values.get("on"))
        return arguments | {role: each for role, each in values.items() if is_by(role) or role == PRECEDING}

    def explain(self, error: Exception) -> Exception:
        """The error of an update, with the file and the row."""
        argument = getattr(error, "argument", None)
        field = self.columns.get(argument or "") or self.columns.get("pred") or self.columns["pred_a"]
        if isinstance(error, BadSample):
            place = field.place(error.index[0] if error.index else 0, error.column)
            token = f", token {error.index[1]} (from 0)" if len(error.index) == 2 and error.column is None else ""
            return BadInput(f"{place}{token}: {argument} ", *error.explanation())
        place = f"in or after {field.place(0)}: "
        if isinstance(error, TypeError):
            return TypeError(place + str(error))
        return BadInput(place, *(error.words() if isinstance(error, BadInput) else [str(error)]))


def counted_from(name: str, first: int) -> Locate:
    return lambda row: f"{name}, row {first + row} (from 0)"


def side_by_side(left: Iterator[Rows], right: Iterator[Rows], names: tuple[str, str]) -> Iterator[Rows]:
    """Pairs two sources row by row, however each is cut into batches."""
    paired = 0
    a, b = next(left, None), next(right, None)
    while a and b:
        rows = min(a.count, b.count)
        yield Rows(a.cut(0, rows).columns | b.cut(0, rows).columns, rows)
        paired += rows
        a = a.cut(rows, a.count) if rows < a.count else next(left, None)
        b = b.cut(rows, b.count) if rows < b.count else next(right, None)
    if a or b:
        longer, shorter = names if a else names[::-1]
        raise ValueError(f"{shorter} ends after {paired:,} rows, but {longer} has more")
