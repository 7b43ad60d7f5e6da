"""factorize, against a plain dict."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from columns import TEXT_COLUMNS, WORDS
from hypothesis import given
from hypothesis import strategies as st

from logscore._inputs.factorize import factorize


def check(column, values):
    codes, keys = factorize(column)
    assert codes.dtype.kind in "iu"
    assert len(set(keys)) == len(keys) and None not in keys
    found = [None if code == -1 else keys[code] for code in codes.tolist()]
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize("make", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
@pytest.mark.parametrize("words", [WORDS, [*WORDS, None]], ids=["full", "nulls"])
def test_text(make, words, rng):
    values = [words[i] for i in rng.integers(len(words), size=500)]
    check(make(values), values)
    check(make(values)[:0], [])


@given(st.lists(st.none() | st.text("a\0é猫😀", max_size=20) | st.text("ab", min_size=17, max_size=19)))
def test_any_text(values):
    for column in np.array(values, object), pa.array(values, pa.string()), pl.Series(values, dtype=pl.String):
        check(column, values)


def test_equal_bytes_in_different_encodings():
    check(np.array(["ab", "\u6261", "ab"], object), ["ab", "\u6261", "ab"])


@pytest.mark.parametrize("make", [np.array, lambda values: np.array(values, object), pl.Series, pa.array])
@pytest.mark.parametrize("key", [int, "user-{:020}-id".format])
def test_many_keys_in_order_of_appearance(make, key, rng):
    values = list(map(key, rng.integers(40_000, size=60_000).tolist()))
    check(make(values), values)
    assert factorize(make(values))[1] == list(dict.fromkeys(values))


@pytest.mark.parametrize("values", [[2**62 + 1, None, 2**62, -1, 2**62], [True, None, False, True], [0.5, None, 0.5]])
@pytest.mark.parametrize(
    "make",
    [
        list, pd.array, pl.Series, pa.array, pd.Categorical,
        lambda values: pa.chunked_array([values[:1], values[1:]]),
        lambda values: pa.array(values).dictionary_encode(null_encoding="encode"),
    ],
)  # fmt: skip
def test_numbers_with_nulls(make, values):
    check(make(values), values)


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8", "?", "f4", "U3", "S3"])
def test_numpy_types(dtype):
    array = np.array([3, 0, 100, 3, 7, 0, 0]).astype(dtype)[::-2]
    check(array, array.tolist())


def test_values_with_several_spellings():
    check(np.array([0.0, np.nan, -0.0, -np.nan]), [0.0, None, 0.0, None])
    check(np.array([1, 255, 0], np.uint8).view(bool), [True, True, False])
    check(["a", np.nan, pd.NA, pd.NaT, np.str_("b"), np.int8(1)], ["a", None, None, None, "b", 1])
    check(np.array(["2020-01-01", "NaT"], "M8[ns]"), [np.datetime64("2020-01-01", "ns"), None])


def test_a_categorical_hands_over_its_codes():
    column = pd.Categorical(["b", "a"], categories=["z", "b", "a"])
    codes, keys = factorize(column)
    assert np.shares_memory(codes, column.codes) and keys == ["z", "b", "a"]


@pytest.mark.parametrize("make", [np.asarray, lambda array: np.array(["a", "b"], object)[array], None])
def test_more_rows_than_a_block(make):
    values = np.zeros(2**22 + 5, np.int8)
    values[-2] = 1
    assert np.array_equal(factorize(make(values) if make else pa.array(["a", "b"]).take(values))[0], values)
