"""Leaves out the rows and the files that fail an SQL condition, which Polars evaluates."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any

import polars as pl

from logscore._errors import BadInput, Option, listing
from logscore.bulk.forks import require_polars
from logscore.bulk.sources.names import as_list
from logscore.bulk.sources.roles import Assignment
from logscore.bulk.sources.rows import CONDITION, Field, Reading, Rows
from logscore.bulk.sources.sources import Source, Tables, Tensors
from logscore.bulk.sources.where_types import type_of, typed

TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?s:/\*.*?\*/)|\w+|\S""")
UTC_OFFSET = re.compile(r"'\d{4}-\d\d-\d\d[ T][\d:. ]+[-+][\d:]+'")
ROW = "logscore row"


def _names_in(text: str, sources: list[Source]) -> list[str]:
    """Polars cannot list them without their types, which in turn are known only once they are read."""
    tokens = TOKEN.findall(text)
    words = (
        word.strip('"') for word, after in pairwise([*tokens, ""]) if after != "(" and re.match(r'[^\W\d]|"', word)
    )
    return [word for word in dict.fromkeys(words) if any(word in source.names for source in sources)]


def _is_reserved(word: str) -> bool:
    with suppress(pl.exceptions.PolarsError):
        return not pl.sql_expr(f"({word} is null)").meta.eq(pl.col(word).is_null())
    return True


def _with_quoted(text: str, names: Iterable[str]) -> str:
    """SQL takes a bare `user` or `current_date` for a function. Where a column has the name, it is that column."""
    reserved = {name for name in names if name.isidentifier() and _is_reserved(name)}

    def quoted(token: re.Match[str]) -> str:
        has_operand = text[token.end() :].lstrip().startswith(("(", "'"))  # as in interval '1 day'
        return f'"{token[0]}"' if token[0] in reserved and not has_operand else token[0]

    return TOKEN.sub(quoted, text)


def _calls(text: str) -> Iterator[str]:
    starts = []
    for before, token in pairwise(TOKEN.finditer(f"_ {text}")):
        if token[0] == "(":
            starts.append(before.start())
        elif token[0] == ")" and starts:
            yield token.string[starts.pop() : token.end()]


def _looks_across_rows(text: str, empty: pl.DataFrame) -> bool:
    """It would see one batch at a time. An aggregate is known by giving a value for no rows."""
    for call in _calls(text):
        with suppress(pl.exceptions.PolarsError):  # no function, but an operator and its brackets
            if re.search(r"(?i)^over\b|\(\s*select\b", call) or empty.sql(f"select {call} from self").height:
                return True
    return False


def _conjuncts(text: str) -> list[str]:
    """The conditions that must all hold."""
    ends, depth, is_between = [0], 0, False
    for token in TOKEN.finditer(text):
        word = token[0].lower()
        depth += (word in ("(", "[", "case")) - (word in (")", "]", "end"))
        if not depth and word in ("or", "xor"):
            return [text]
        if not depth and word in ("and", "between"):
            ends += token.span() if word == "and" and not is_between else ()
            is_between = word == "between"
    return [text[start:stop] for start, stop in zip(ends[::2], [*ends[1::2], len(text)], strict=True)]


def _passing(text: str, columns: dict[str, Any]) -> Any:
    frame = pl.DataFrame(columns).with_row_index(ROW)
    if UTC_OFFSET.search(text):  # which Polars would drop beside a time with no zone
        frame = frame.with_columns(pl.selectors.datetime(time_zone=None).dt.replace_time_zone("UTC"))
    if _looks_across_rows(text, frame.clear()):
        raise BadInput(Option("where", text), " must be a condition on one row, with no aggregate, window or subquery")
    try:
        return (
            frame.sql(f'select "{ROW}" from self where ({_with_quoted(text, columns)}\n)').to_series().sort().to_numpy()
        )
    except pl.exceptions.PolarsError as error:
        cause = re.split("\n|; valid columns", str(error).strip())[0]
        raise BadInput(Option("where", text), f" cannot be evaluated: {cause}") from None


@dataclass
class Condition:
    text: str
    types: dict[str, Any]  # for each name in it, what its text is to be parsed as, or None
    readings: dict[str, Reading]  # by role

    def __call__(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        require_polars()
        for batch in batches:
            if batch.count:
                columns = {name: typed(batch.columns.pop(CONDITION + name), each) for name, each in self.types.items()}
                batch = batch.take(_passing(self.text, columns))
            yield batch


def _partition_column(source: Tables, name: str) -> list[Any] | None:
    """A value for each file, if all their folders give one. Where the files hold the column too, it has their type."""
    if not all(name in file.partition for file in source.files):
        return None
    values = [file.partition[name] for file in source.files]
    if name in source.first.partition:
        return values
    stored = source.head([name], "text")[0][:1]
    with suppress(ValueError):
        if stored and type(stored[0]) is date:
            values = [value and date.fromisoformat(str(value)) for value in values]
    return values if stored == values[:1] and type(stored[0]) is type(values[0]) else None


def _leave_out_files(text: str, source: Tables) -> None:
    for conjunct in _conjuncts(text):
        columns = {name: _partition_column(source, source.names.find(name)) for name in _names_in(conjunct, [source])}
        if columns and source.files and None not in columns.values():
            fields = {
                name: Field(pl.Series(each), [name], lambda at: source.files[at].name) for name, each in columns.items()
            }
            found = {name: typed(each, type_of(source, name, TOKEN.findall(text))) for name, each in fields.items()}
            source.keep_only(_passing(conjunct, found).tolist())


def add_condition(text: str, assignments: list[Assignment], has_truth: bool) -> Condition:
    """Gives its columns a role, so that they are read. The truth is asked first, so no submission chooses its rows."""
    if not isinstance(text, str):
        raise TypeError(f"where must be an SQL condition, as text, not {type(text).__name__}")
    asked = [assignments[-1], *assignments[:-1]] if has_truth else assignments
    asked = [each for each in asked if each.source.names.all]
    if not asked:
        raise BadInput(Option("where"), " needs named columns, but these arrays have no names")
    types, readings = {}, dict[str, Reading]()
    if not (names := _names_in(text, [each.source for each in asked])):
        known = listing(dict.fromkeys(name for each in asked for name in each.source.names.all))
        raise BadInput(Option("where", text), f" names no column; the columns are {known}")
    for name in names:
        holder = next(each for each in asked if name in each.source.names)
        source, own = holder.source, holder.source.names.find(name)
        if isinstance(source, Tensors) and source.tensors(name)[0].shape[1:]:
            raise BadInput(Option("where"), f" tests one value for each row, but {name!r} has several axes")
        types[name] = type_of(source, name, TOKEN.findall(text))
        # The reader parses fractions best, but another role may need the text, and a long integer its last digits.
        has_role = any(own in source.names.matches(each) for spec in holder.roles.values() for each in as_list(spec))
        if types[name] == pl.Float64 and not has_role and isinstance(source, Tables) and source.holds(name) == "floats":
            readings[CONDITION + name] = "number"
        holder.roles[CONDITION + name] = own
    if len(assignments) == 1 and isinstance(lone := assignments[0].source, Tables):  # else rows would lose their pairs
        _leave_out_files(text, lone)
    return Condition(text, types, readings)
