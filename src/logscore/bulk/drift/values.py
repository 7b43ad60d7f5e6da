"""What a column holds, and its values as numbers that a sieve can read."""

import datetime
import numbers
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logscore._errors import BadInput, Option, Words
from logscore._inputs.categories import is_null
from logscore._inputs.chunks import Chunk, Coded, Text, decode, is_masked, keys_of
from logscore._inputs.frames import is_a, read_column
from logscore._inputs.keys import ATTOSECONDS
from logscore._inputs.tensors import widen
from logscore.bulk.drift.scale import SIGN, exact
from logscore.bulk.sources.rows import Field

Array = NDArray[Any]
Kind = Literal["numbers", "truth values", "times", "durations", "text", "categories"]

DTYPES: dict[Kind, str] = {"numbers": "iuf", "truth values": "b", "times": "M", "durations": "m", "text": "UT"}
KINDS = {letter: kind for kind, letters in DTYPES.items() for letter in letters}
AS_CATEGORIES: Words = ("; to give each distinct value a bin, pass ", Option("bins", "categories"))


class StrayCell(BadInput):
    """A cell of a CSV file that is not written like those above it."""


class Numbers(NamedTuple):
    values: Array  # NaN and NaT among them are nulls too
    nulls: int


def order_of(kind: Kind | None) -> Kind | None:
    """Kinds that have the same can be compared."""
    return "numbers" if kind == "truth values" else kind


def kind_of_value(value: Any) -> Kind:
    if isinstance(value, np.generic):
        return KINDS.get(value.dtype.kind, "categories")
    if isinstance(value, numbers.Real) or is_a(value, "decimal", "Decimal"):
        return "truth values" if isinstance(value, bool) else "numbers"
    if isinstance(value, datetime.date | datetime.timedelta):
        return "times" if isinstance(value, datetime.date) else "durations"
    return "text" if isinstance(value, str) else "categories"


def refuse_lists(field: Field, values: Array) -> None:
    if values.size != len(values):
        raise BadInput(f"{field.place(0)}: holds {values[0].size:,} values, but a sample has one in each row")


def _chunks(field: Field) -> list[Chunk]:
    column = field.values
    if is_a(getattr(column, "dtype", None), "pandas", "DatetimeTZDtype"):  # NumPy would make an object of each
        column = column.to_numpy(f"M8[{column.dtype.unit}]")
    chunks: list[Chunk] = read_column(column, "the column") or [column]
    for at, chunk in enumerate(chunks):
        if not isinstance(chunk, np.ndarray):
            continue
        refuse_lists(field, chunk)
        if chunk.dtype.kind == "c":
            raise TypeError(f"{field.place(0)}: complex numbers have no order; pass their real parts or their sizes")
        is_short_float = chunk.dtype.type.__module__ == "ml_dtypes"
        chunks[at] = widen(chunk.astype(np.float32) if is_short_float else chunk).reshape(-1)
    return chunks


def _kind_of_chunk(chunk: Chunk) -> Kind | None:
    if isinstance(chunk, Text):
        return "text" if len(chunk) and (chunk.missing is None or not chunk.missing.all()) else None
    if isinstance(chunk, Coded):
        return (
            None if not (chunk.codes >= 0).any() else "text" if _kind_of_chunk(chunk.keys) == "text" else "categories"
        )
    values = np.ma.compressed(chunk) if is_masked(chunk) else np.asarray(chunk)
    if values.dtype.hasobject:
        return next((kind_of_value(value) for value in values if not is_null(value)), None)
    if not len(values) or values[0] != values[0] and (values != values).all():
        return None
    return KINDS.get(values.dtype.kind, "categories")


def kind_of(field: Field) -> Kind | None:
    """Of the first value that is no null."""
    return next(filter(None, map(_kind_of_chunk, _chunks(field))), None)


def _misfit(field: Field, kind: Kind | None) -> BadInput:
    values = [value for chunk in _chunks(field) for value in keys_of(decode(chunk))]
    others = (at for at, value in enumerate(values) if not is_null(value) and order_of(kind_of_value(value)) != kind)
    row = next(others, 0)
    return BadInput(f"{field.place(row)}: holds {values[row]!r:.80}, but the values before it are {kind}")


def _from_objects(field: Field, values: list[Any], kind: Kind | None) -> Array:
    examples = dict(zip(map(type, values), values, strict=True))
    if any(order_of(kind_of_value(value)) != kind for value in examples.values()):
        raise _misfit(field, kind)
    if kind != "numbers":
        attoseconds = list(map(exact, values))
        unit = next(unit for unit in ("D", "us", "ns", "as") if not any(at % ATTOSECONDS[unit] for at in attoseconds))
        steps = np.array([at // ATTOSECONDS[unit] for at in attoseconds], np.int64)
        return steps.view(f"{'M' if kind == 'times' else 'm'}8[{unit}]")
    integers = {each for each in examples if issubclass(each, numbers.Integral)}
    whole = [int(value) for value in values if type(value) in integers] if integers else []
    if len(whole) == len(values):
        for dtype, low in ((np.int64, -SIGN), (np.uint64, 0)):
            if low <= min(whole, default=0) and max(whole, default=0) < low + 2 * SIGN:
                return np.array(whole, dtype)
    for value in (value for value in whole if value.bit_length() > 1023 or float(value) != value):
        raise no_common_type(field, value)
    return np.array(values, np.float64)


def no_common_type(field: Field, value: Any) -> BadInput:
    cause = f"no 64-bit type holds both {value!s:.80} and the other values exactly; convert them all to one type"
    return BadInput(f"in or after {field.place(0)}: {cause}")


def _readable(values: Array) -> Array:
    dtype: Any = values.dtype.newbyteorder("=")
    if dtype.kind == "M" and np.datetime_data(dtype)[0] in ("Y", "M"):
        dtype = "M8[D]"
    elif dtype.kind == "f":
        dtype = np.float32 if dtype.itemsize <= 4 else np.float64
    elif dtype.kind in "biu" and dtype.itemsize < 8:
        dtype = np.int64
    return np.require(values, dtype, ["C", "A", "E"])


def numbers_in(field: Field, kind: Kind | None) -> list[Numbers]:
    """Refuses values of another kind."""
    found = []
    for chunk in _chunks(field):
        values: Any = decode(chunk) if isinstance(chunk, Text | Coded) else chunk
        values = np.ma.compressed(values) if is_masked(values) else values
        if values.dtype.hasobject:
            values = _from_objects(field, [value for value in values.tolist() if not is_null(value)], kind)
        if (own := order_of(_kind_of_chunk(values))) not in (None, kind):
            raise _misfit(field, kind)
        values = _readable(values) if own else np.empty(0)
        found.append(Numbers(values, len(chunk) - len(values)))
    return found
