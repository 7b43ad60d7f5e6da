"""The types in which a condition sees its columns. A text file has none, so what they are compared with decides."""

import re
from typing import Any

import polars as pl

from logscore._errors import BadInput, Option
from logscore.bulk.sources.contents import FALSE, MISSING, TRUE, present_cells
from logscore.bulk.sources.rows import Field
from logscore.bulk.sources.series import parsed_times, to_polars
from logscore.bulk.sources.sources import Tables

TRUTH_VALUES = dict.fromkeys(TRUE, "1") | dict.fromkeys(FALSE, "0")
LINKS = {*"<=>!(-+*/%.", "not", "in", "between", "is", "distinct", "from", "date", "timestamp"}  # name ... literal
ISO_TIME = re.compile(r"'\d{4}-\d\d-\d\d([ T].*)?'")


def _literals(name: str, tokens: list[str]) -> list[str]:
    """What stands on either side of the name, beyond its operators."""
    places = [at for at, token in enumerate(tokens) if token.strip('"') == name]
    sides = [side for at in places for side in (tokens[at + 1 :], tokens[:at][::-1])]
    return [next((token for token in side if token.lower() not in LINKS), "") for side in sides]


def type_of(source: Tables, name: str, tokens: list[str]) -> Any:
    """None to leave the column as it is read."""
    if source.first.encoding is None or source.names.find(name) in source.first.partition:
        return None
    literals = _literals(name, tokens)
    if any(map(ISO_TIME.fullmatch, literals)):
        return pl.Datetime
    if any(each[:1].isdigit() for each in literals) and source.first.is_untyped(name):
        return pl.Int64 if _has_truth_values(source, name) else pl.Float64
    is_quoted = any(each.startswith("'") or each.lower() in ("like", "ilike") for each in literals)
    if not source.first.is_untyped(name):
        return pl.Float64 if source.holds(name) in (None, "integers") and any(map(str.isdigit, literals)) else None
    if _has_truth_values(source, name):
        return None if is_quoted else pl.Boolean
    has_zeros = any(re.match(r"0\d", cell) for cell in source.first.sample(name))
    return pl.Float64 if source.holds(name) in ("floats", "integers") and not has_zeros else None


def _has_truth_values(source: Tables, name: str) -> bool:
    cells = present_cells(source.first.sample(name))
    return bool(cells) and cells <= TRUTH_VALUES.keys()


def _parsed(field: Field, cells: pl.Series, wanted: Any) -> pl.Series:
    words = cells.str.to_lowercase().replace(dict.fromkeys([*MISSING, "nat"]) | TRUTH_VALUES)
    for exact in [pl.Datetime("us")] if wanted == pl.Datetime else [pl.Int64, pl.Int128, pl.Float64]:
        if wanted == pl.Datetime:
            values = (parsed_times(cells).cast(pl.Int128) // 1000).cast(pl.Int64).cast(exact)
        else:
            values = words.cast(exact, strict=False)
        if values.null_count() == words.null_count():
            return values
    row, noun = (
        (values.is_null() & words.is_not_null()).arg_true()[0],
        "ISO time" if wanted == pl.Datetime else "number",
    )
    raise BadInput(f"{field.place(row)}: {cells[row][:80]!r} is no {noun}, so ", Option("where"), " cannot test it")


def typed(field: Field, wanted: Any) -> pl.Series:
    """A NaN is null, and integers are wide, so that arithmetic does not wrap round."""
    values: pl.Series = to_polars(field.values)
    values = values.cast(pl.String) if values.dtype in (pl.Categorical, pl.Enum) else values
    if wanted is not None and values.dtype == pl.String:
        values = _parsed(field, values, wanted)
    if wanted == pl.Boolean:
        return values.cast(wanted)
    if values.dtype.is_integer() and values.dtype not in (pl.Int128, pl.UInt128):
        return values.cast(pl.Int128 if values.dtype == pl.UInt64 else pl.Int64)
    return values.fill_nan(None) if values.dtype.is_float() else values
