"""The types in which a condition sees its columns. Text takes that of what it is compared with."""

import re
from typing import Any

import polars as pl

from logscore._errors import BadInput, Option
from logscore.bulk.sources.contents import FALSE, FLOAT, MISSING, TRUE, present_cells
from logscore.bulk.sources.rows import Field
from logscore.bulk.sources.series import parsed_times, to_polars
from logscore.bulk.sources.sources import Source, Tables

TRUTH_VALUES = dict.fromkeys(TRUE, "1") | dict.fromkeys(FALSE, "0")
LINKS = {*"<=>!(-+*/%.", "not", "in", "between", "is", "distinct", "from", "date", "timestamp"}  # name ... literal
ISO_TIME = re.compile(r"'\d{4}-\d\d-\d\d([ T].*)?'")


def _literals(name: str, tokens: list[str]) -> list[str]:
    """What stands on either side of the name, beyond its operators."""
    places = [at for at, token in enumerate(tokens) if token.strip('"') == name]
    sides = [side for at in places for side in (tokens[at + 1 :], tokens[:at][::-1])]
    return [next((token for token in side if token.lower() not in LINKS), "") for side in sides]


def type_of(source: Source, name: str, tokens: list[str]) -> Any:
    """What its text is parsed as. None to leave it as it is read, and Unknown for numbers if they are."""
    literals = _literals(name, tokens)
    by_literal = pl.Float64 if any(each[:1].isdigit() for each in literals) else None
    if not isinstance(source, Tables):
        return by_literal
    is_folder = source.names.find(name) in source.first.partition
    if not is_folder and not source.first.encoding:
        return by_literal
    if any(map(ISO_TIME.fullmatch, literals)):
        return pl.Datetime
    is_quoted = any(each.startswith("'") or each.lower() in ("like", "ilike") for each in literals)
    if by_literal or is_quoted or not source.first.is_untyped(name):
        return by_literal or (pl.String if is_quoted and is_folder else None)
    cells = present_cells(source.first.sample(name))
    if not {"true", "false"}.isdisjoint(map(str.lower, literals)) or cells and cells <= TRUTH_VALUES.keys():
        return pl.Boolean
    has_zeros = any(re.match(r"0\d", cell) for cell in cells)
    return pl.Unknown if not cells else pl.Float64 if any(map(FLOAT.fullmatch, cells)) and not has_zeros else None


def _parsed(field: Field, cells: pl.Series, wanted: Any) -> pl.Series:
    if wanted != pl.Datetime and (whole := cells.cast(pl.Int64, strict=False)).null_count() == cells.null_count():
        return whole
    words = cells.str.to_lowercase().replace(dict.fromkeys([*MISSING, "nat"]) | TRUTH_VALUES)
    for exact in [pl.Datetime("us")] if wanted == pl.Datetime else [pl.Int64, pl.Int128, pl.Float64]:
        if wanted == pl.Datetime:
            values = (parsed_times(cells).cast(pl.Int128) // 1000).cast(pl.Int64).cast(exact)
        else:
            values = words.cast(exact, strict=False)
        if values.null_count() == words.null_count():
            return values
    if wanted == pl.Unknown:
        return cells
    row, noun = (
        (values.is_null() & words.is_not_null()).arg_true()[0],
        "ISO time" if wanted == pl.Datetime else "number",
    )
    raise BadInput(f"{field.place(row)}: {cells[row][:80]!r} is no {noun}, so ", Option("where"), " cannot test it")


def typed(field: Field, wanted: Any) -> pl.Series:
    """A NaN is null, and integers are wide, so that arithmetic does not wrap round."""
    values: pl.Series = to_polars(field.values)
    values = values.cast(pl.String) if values.dtype in (pl.Categorical, pl.Enum) else values
    if wanted == pl.String:
        return values.cast(wanted)
    if wanted is not None and values.dtype == pl.String:
        values = _parsed(field, values, wanted)
    if wanted == pl.Boolean:
        return values.cast(wanted)
    if values.dtype.is_integer() and values.dtype not in (pl.Int128, pl.UInt128):
        return values.cast(pl.Int128 if values.dtype == pl.UInt64 else pl.Int64)
    return values.fill_nan(None) if values.dtype.is_float() else values
