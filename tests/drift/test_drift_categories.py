"""A bin for each category, against pandas' counts."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import logscore as ls
from logscore.bulk.drift import samples

CONTAINERS = {
    "list": list,
    "objects": lambda x: np.array(x, object),
    "pandas": pd.Series,
    "categorical": lambda x: pd.Categorical(x, ["unused", "new", "null", "fr", "de"]),
    "polars": pl.Series,
    "enum": lambda x: pl.Series(x, dtype=pl.Enum(["unused", "new", "null", "fr", "de"])),
    "arrow": lambda x: pa.chunked_array([x[:9], x[9:]], pa.string()),
    "dictionary": lambda x: pa.array(x).dictionary_encode(),
}


def counts(result):
    return {each["value"]: (each["count_a"], each["count_b"]) for each in result.bins}


@pytest.mark.parametrize("container", CONTAINERS)
def test_against_pandas_and_scipy(container, rng, monkeypatch):
    monkeypatch.setattr(samples, "BLOCK", 100)
    a = [None] * 150 + rng.choice(["fr", "de", "null"], 300).tolist()
    b = rng.choice(["fr", "de", "new"], 200).tolist()
    table = pd.concat([pd.Series(x).value_counts(dropna=False) for x in (a, b)], axis=1).fillna(0).sort_index()
    result = ls.drift(CONTAINERS[container](a), np.array(b))
    assert list(counts(result)) == ["de", "fr", "new", "null", None]
    assert list(counts(result).values()) == list(map(tuple, table.to_numpy()))
    assert [each["kind"] for each in result.bins] == ["category"] * 4 + ["null"]
    assert result.kl == pytest.approx(stats.entropy(table.iloc[:, 1] + 0.5, table.iloc[:, 0] + 0.5), rel=1e-12)


def test_categories_are_equal_by_value():
    expected = {2: (1, 0), 10: (2, 1), None: (0, 1)}
    assert counts(ls.drift(pd.Categorical([10, 2, 10]), [10.0, np.nan])) == expected
    assert counts(ls.drift([10, 2, 10], [10.0, np.nan], bins="categories")) == expected
    days = ls.drift([datetime.date(2026, 1, 2)], np.array(["2026-01-02"], "M8[ns]"), bins="categories")
    assert (len(days.bins), days.psi) == (1, 0)
    assert counts(ls.drift(["a", 1], ["a"], bins="categories")) == {"a": (1, 1), 1: (1, 0)}


def test_too_many_categories_are_refused_before_all_are_read(monkeypatch):
    monkeypatch.setattr(samples, "BLOCK", 100_001)
    ids = np.array([*map(str, range(100_001)), {}], object)  # whose last would be another error
    with pytest.raises(ValueError, match="a: there are more than 100,000 categories"):
        ls.drift(ids, ["1"])


@pytest.mark.parametrize(
    "a, b, options, message",
    [
        (["1"], [1], {}, "a holds text, but b holds numbers"),
        (["oops", 0.5], ["x"], {}, "a holds 'oops', which is text, but a holds 0.5"),
        (["x"], ["x"], {"bins": 5}, "bins= has no effect"),
        (["x"], ["x"], {"bins": [0, 1]}, "bins= has no effect"),
        (["1.npy", "2.npy"], ["3.npy"], {}, "a could be a list of files or of categories"),
        ([{}], [{}], {}, "a value can be no category"),
    ],
)
def test_bad_input(a, b, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ls.drift(a, b, **options)
