"""Work on a batch's columns that needs Polars, whatever library they came from."""

from typing import Any

import numpy as np
import polars as pl

from logscore._extras import require
from logscore.bulk.files.batch import Column
from logscore.bulk.files.names import folded

TEXT = (pl.String, pl.Categorical, pl.Enum)


def to_polars(values: Any) -> Any:
    if isinstance(values, pl.Series | pl.DataFrame):
        return values
    if not isinstance(values, np.ndarray):
        require("pyarrow", "files")
    if hasattr(values, "iloc"):
        return pl.from_pandas(values)
    return pl.DataFrame(values) if hasattr(values, "column_names") else pl.Series(values)


def as_text(column: Column) -> pl.Series:
    values: pl.Series = to_polars(column.values)
    if values.dtype.is_nested():
        raise ValueError(f"{column.place(0)}: holds {values.dtype}, but an id is text or a number")
    return values.cast(pl.String)


def check_same(left: Column, right: Column) -> None:
    a, b = to_polars(left.values), to_polars(right.values)
    if a.dtype != b.dtype:
        # A CSV file spells what another file stores as a number.
        are_numbers = any(each.dtype.is_numeric() or each.dtype == pl.Boolean for each in (a, b))
        exact = any(each.dtype.is_integer() for each in (a, b)) and not any(each.dtype.is_float() for each in (a, b))
        common = pl.String if not are_numbers else pl.Int128 if exact else pl.Float64
        a, b = (each.cast(common, strict=False) for each in (a, b))
    differing = a.ne_missing(b).arg_true()
    if len(differing):
        row = differing[0]
        held = [f"{column.place(row)} holds {to_polars(column.values)[row]!r}" for column in (left, right)]
        raise ValueError(f"the rows are not in the same order: {held[0]}, but {held[1]}; join them on an id with on=")


def spelled_as_classes(labels: Any, pred: Any) -> Any:
    """Text labels in the letter case and spacing of the columns that they name."""
    if not (isinstance(labels, pl.Series) and isinstance(pred, pl.DataFrame) and isinstance(labels.dtype, TEXT)):
        return labels
    odd = set(labels.unique().drop_nulls()).difference(pred.columns)
    if not odd:
        return labels
    spellings = {folded(name): name for name in pred.columns}
    if len(spellings) < pred.width:  # the case tells two classes apart
        return labels
    return labels.cast(pl.String).replace({label: spellings.get(folded(label), label) for label in odd})
