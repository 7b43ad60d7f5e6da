"""Work on a batch's columns that needs Polars, whatever library they came from."""

from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from logscore._extras import require
from logscore._inputs.keys import key_text, key_value
from logscore.bulk.output.per_sample import Samples, Values
from logscore.bulk.sources.rows import Field, NamedMatrix, Rows
from logscore.bulk.summary.by import is_by
from logscore.bulk.summary.multilabel import LABEL, label_names

TEXT = (pl.String, pl.Categorical, pl.Enum)
UUID_TEXT = r"(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$"
ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}


def _from_objects(values: list[Any]) -> pl.Series:
    return pl.Series([value.bytes if isinstance(value, UUID) else value for value in values], nan_to_null=True)


def to_polars(values: Any) -> Any:
    if isinstance(values, NamedMatrix):
        return pl.DataFrame(np.asarray(values), list(values.column_names), orient="row")
    if isinstance(values, pl.Series) and values.dtype == pl.Object:
        return _from_objects(values.to_list())
    if isinstance(values, pl.Series | pl.DataFrame):
        return values
    if not isinstance(values, np.ndarray):
        require("pyarrow", "files")
    if not hasattr(values, "iloc"):
        return pl.DataFrame(values) if hasattr(values, "column_names") else pl.Series(values)
    # Arrow has no integers beyond 64 bits.
    if values.ndim == 1 and values.dtype == object and len(values) and isinstance(values.iloc[0], int | UUID):
        return _from_objects(values.to_numpy(na_value=None).tolist())
    return pl.from_pandas(values)


def with_keys(batch: Rows, values: Values) -> Samples:
    """For a per-sample file: the ids, groups and clusters under their own names."""
    columns, shape = {}, next(iter(values.values())).shape
    taken = [*values, LABEL] if len(shape) > 1 else list(values)
    for role in filter(batch.columns.__contains__, ("on", "ids", *filter(is_by, batch.columns), "cluster")):
        name, keys = str(next(iter(batch.columns[role].names), role)), to_polars(batch.columns[role].values)
        is_text = isinstance(keys.dtype, TEXT) or keys.dtype in (pl.Int128, pl.UInt128)  # Parquet has no such integers
        columns[role if name in taken else name] = keys.cast(pl.String) if is_text else keys
    if len(shape) > 1:  # a row for each label of each row
        rows, places = np.indices(shape).reshape(2, -1)
        scored = [batch.columns[role].values for role in ("y", "pred", "pred_a", "pred_b") if role in batch.columns]
        labels = pl.Series(label_names(scored, shape[1]), strict=False)
        columns = {name: keys[rows] for name, keys in columns.items()} | {LABEL: labels[places]}
    first = next(iter(batch.columns.values()))
    return Samples({name: each.ravel() for name, each in values.items()}, columns, partial(first.locate, first.first))


def keys_in(field: Field) -> pl.Series:
    keys: pl.Series = to_polars(field.values)
    if keys.dtype.is_nested():
        raise ValueError(f"{field.place(0)}: holds {keys.dtype}, but an id is text or a number")
    return keys


def shown(keys: pl.Series, row: int) -> str:
    """One key, for a message."""
    key = keys[row : row + 1]
    return key_text((key.to_numpy() if key.dtype.is_temporal() else key)[0])


def _nanoseconds(times: pl.Series) -> pl.Series:
    unit = 86_400 * 10**9 if times.dtype == pl.Date else NANOSECONDS[getattr(times.dtype, "time_unit", "ns")]
    return (times.to_physical().cast(pl.Int128) * pl.Series([unit], dtype=pl.Int128)).cast(pl.String)


def _without_trailing_zeros(numbers: pl.Series) -> pl.Series:
    return numbers.str.replace(r"^(-?\d+)(?:\.0*|(\.\d*[1-9])0*)$", "${1}${2}")


def parsed_times(texts: pl.Series) -> pl.Series:
    """ISO 8601 alone, which cannot be misread. Only nanoseconds hold nine places, and only microseconds year 9999."""
    spaced, found = texts.str.replace("T", " ", literal=True), pl.Series([None] * len(texts), dtype=pl.String)
    for form in ISO_FORMATS:
        times = spaced.str.replace(r"(\.\d{6})\d+", "${1}").str.to_datetime(form, time_unit="us", strict=False)
        rest = spaced.str.extract(r"\.\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int128).fill_null(0)
        found = found.fill_null((_nanoseconds(times).cast(pl.Int128) + rest).cast(pl.String))
    return found


def _hexadecimal(keys: pl.Series) -> pl.Series:
    if keys.dtype == pl.Binary:
        return keys.bin.encode("hex")
    if keys.dtype.is_numeric():
        numbers = map(key_value, keys)
        return pl.Series(
            [f"{n % 2**128:032x}" if isinstance(n, int) else n and str(n) for n in numbers], dtype=pl.String
        )
    texts = keys.cast(pl.String)
    digits = texts.str.replace_all("-", "", literal=True).str.to_lowercase()
    return digits.zip_with(texts.str.contains(UUID_TEXT), texts.str.encode("hex"))


def as_text(keys: pl.Series, others: Any) -> pl.Series:
    """Text that is the same for keys of one value, here and in a column of the type `others`.

    Text is read as the other column's type. Beside integers it stays as it is, so that 007 is not 7.
    """
    own = keys.dtype
    if pl.Binary in (own, others):
        return _hexadecimal(keys)
    if own in (pl.Date, pl.Datetime, pl.Duration):
        return _nanoseconds(keys)
    if own.is_float():
        whole = keys.fill_nan(None).cast(pl.Int128, strict=False)
        return whole.cast(pl.String).zip_with((keys == keys.floor()) & whole.is_not_null(), keys.cast(pl.String))
    texts = keys.cast(pl.String)
    if own.is_decimal() or (isinstance(own, TEXT) and others.is_decimal()):
        return _without_trailing_zeros(texts)
    if isinstance(own, TEXT) and others.is_float():
        return as_text(texts.cast(others, strict=False), others).fill_null(texts)
    return parsed_times(texts).fill_null(texts) if isinstance(own, TEXT) and others in (pl.Date, pl.Datetime) else texts
