"""The ways in which libraries hold a column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

# Around the lengths where hashing or Arrow's views change course, and differing only at the start, middle or end.
WORDS = ["", "a", "é", "猫", *("x" * n for n in (7, 8, 9, 12, 13, 16, 17)), "y" + "x" * 16, "x" * 8 + "y" + "x" * 8]


def cut(values):
    """Uneven parts, one of them empty."""
    third = len(values) // 3
    return [values[:1], values[1:1], values[1 : third + 1], values[third + 1 :]]


def sliced(values, dtype=None):
    return pa.array([*values[:3], *values, *values[:2]], dtype).slice(len(values[:3]), len(values))


def arrow_chunks(values, dtype=None):
    dtype = dtype or pa.array(values).type
    return pa.chunked_array([sliced(part, dtype) for part in cut(values)])


def polars_chunks(values, dtype=None):
    return pl.concat(cut(pl.Series(values, dtype=dtype)), rechunk=False)


def present(values):
    return sorted(set(values) - {None})


TEXT_COLUMNS = {
    "objects": lambda values: np.array(values, object),
    "pandas objects": lambda values: pd.Series(values, dtype=object),
    "pandas python": lambda values: pd.Series(values, dtype="string[python]"),
    "pandas pyarrow": lambda values: pd.Series(values, dtype="string[pyarrow]"),
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "pandas index": pd.Index,
    "polars": pl.Series,
    "polars chunks": polars_chunks,
    "polars categorical": lambda values: polars_chunks(values, pl.Categorical),
    "polars enum": lambda values: polars_chunks(values, pl.Enum(["unused", *present(values)])),
    "arrow string": sliced,
    "arrow large_string": lambda values: arrow_chunks(values, pa.large_string()),
    "arrow string_view": lambda values: arrow_chunks(values, pa.string_view()),
    "arrow dictionaries": lambda values: arrow_chunks(values, pa.dictionary(pa.int8(), pa.string())),
    "arrow null in dictionary": lambda values: pa.array(values).dictionary_encode(null_encoding="encode"),
}
if hasattr(np.dtypes, "StringDType"):
    TEXT_COLUMNS["StringDType"] = lambda values: np.array(values, np.dtypes.StringDType(na_object=None))
