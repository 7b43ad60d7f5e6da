"""The types in which a condition sees its columns. Text takes that of what it is compared with."""

import re
from itertools import pairwise
from typing import Any

import polars as pl

from logscore._errors import BadInput, Option
from logscore.bulk.sources.contents import FALSE, FLOAT, MISSING, TRUE, present_cells
from logscore.bulk.sources.rows import Field
from logscore.bulk.sources.series import parsed_times, to_polars
from logscore.bulk.sources.sources import Source, Tables

TRUTH_VALUES = dict.fromkeys(TRUE, "1") | dict.fromkeys(FALSE, "0")
LINKS = {*"<=>!(-+*/%.", "not", "in", "between", "is", "distinct", "from"}  # name ... literal
TIME_TYPES = ("date", "time", "timestamp")  # before a literal; otherwise they are columns
ISO_TIME = re.compile(r"'\d{4}-\d\d-\d\d([ T].*)?'")
TIME_OF_DAY = re.compile(r"'\d\d:\d\d:\d\d(\.\d+)?'")


def _literals(name: str, tokens: list[str]) -> list[str]:
    """What stands on either side of the name, beyond its operators."""
    pairs = pairwise([*tokens, ""])
    tokens = [token for token, after in pairs if not (token.lower() in TIME_TYPES and after.startswith("'"))]
    places = [at for at, token in enumerate(tokens) if token.strip('"') == name]
    sides = [side for at in places for side in (tokens[at + 1 :], tokens[:at][::-1])]
    return [next((token for token in side if token.lower() not in LINKS), "") for side in sides]


def _folder_texts(source: Tables, name: str) -> dict[Any, str]:
    return {file.partition[name]: file.spelled[name] for file in source.files if file.partition.get(name) is not None}


def type_of(source: Source, name: str, tokens: list[str]) -> Any:
    """What its text is parsed as. None to leave it as it is read, and Unknown for numbers if they are.

    For folders that are compared with text, a dict from each value to its text.
    """
    literals = _literals(name, tokens)
    by_literal = pl.Float64 if any(each[:1].isdigit() for each in literals) else None
    if not isinstance(source, Tables):
        return by_literal
    is_folder = source.names.find(name) in source.first.partition
    if not is_folder and not source.first.encoding:
        return by_literal
    is_beside_column = any(each.strip('"') in source.names for each in literals)
    spelled = [f"'{cell}'" for cell in source.head([name], "text")[0][:100] if cell] if is_beside_column else []
    for pattern, wanted in ((ISO_TIME, pl.Datetime), (TIME_OF_DAY, pl.Time)):
        if any(map(pattern.fullmatch, [*literals, *spelled])):
            return wanted
    is_quoted = any(each.startswith("'") or each.lower() in ("like", "ilike") for each in literals)
    if by_literal or is_quoted or not source.first.is_untyped(name):
        return by_literal or (_folder_texts(source, source.names.find(name)) if is_quoted and is_folder else None)
    cells = present_cells(source.first.sample(name))
    if not {"true", "false"}.isdisjoint(map(str.lower, literals)) or cells and cells <= TRUTH_VALUES.keys():
        return pl.Boolean
    has_zeros = any(re.match(r"0\d", cell) for cell in cells)
    return pl.Unknown if not cells else pl.Float64 if any(map(FLOAT.fullmatch, cells)) and not has_zeros else None


def _as_type(cells: pl.Series, words: pl.Series, exact: Any) -> pl.Series:
    if exact == pl.Datetime:
        return (parsed_times(cells).cast(pl.Int128) // 1000).cast(pl.Int64).cast(pl.Datetime("us"))
    return cells.str.to_time("%H:%M:%S%.f", strict=False) if exact == pl.Time else words.cast(exact, strict=False)


def _parsed(field: Field, cells: pl.Series, wanted: Any) -> pl.Series:
    is_time = wanted in (pl.Datetime, pl.Time)
    if not is_time and (whole := cells.cast(pl.Int64, strict=False)).null_count() == cells.null_count():
        return whole
    words = cells.str.to_lowercase().replace(dict.fromkeys([*MISSING, "nat"]) | TRUTH_VALUES)
    for exact in [wanted] if is_time else [pl.Int64, pl.Int128, pl.Float64]:
        if (values := _as_type(cells, words, exact)).null_count() == words.null_count():
            return values
    if wanted == pl.Unknown:
        return cells
    row, noun = (values.is_null() & words.is_not_null()).arg_true()[0], "ISO time" if is_time else "number"
    raise BadInput(f"{field.place(row)}: {cells[row][:80]!r} is no {noun}, so ", Option("where"), " cannot test it")


def typed(field: Field, wanted: Any) -> pl.Series:
    """A NaN is null, and integers are wide, so that arithmetic does not wrap round."""
    values: pl.Series = to_polars(field.values)
    values = values.cast(pl.String) if values.dtype in (pl.Categorical, pl.Enum) else values
    if isinstance(wanted, dict):
        return values.replace_strict(wanted, default=values.cast(pl.String), return_dtype=pl.String)
    if wanted is not None and values.dtype == pl.String:
        values = _parsed(field, values, wanted)
    if wanted == pl.Boolean:
        return values.cast(wanted)
    if values.dtype.is_integer() and values.dtype not in (pl.Int128, pl.UInt128):
        return values.cast(pl.Int128 if values.dtype == pl.UInt64 else pl.Int64)
    return values.fill_nan(None) if values.dtype.is_float() else values
