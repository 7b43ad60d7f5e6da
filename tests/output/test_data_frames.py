"""Results as pandas and Polars frames."""

import datetime
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from summaries import clicks, nudged

import logscore as ls

Y, P = clicks(600)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_row_for_each_group(library):
    table = pd.DataFrame({"site": np.array(["b", "a"])[np.arange(600) % 2], "count": np.arange(600) % 3})
    table["loss"] = -np.log(np.where(Y, P, 1 - P))
    expected = table.groupby(["site", "count"])["loss"].agg(["mean", "sem"])
    by = {name: table[name] for name in ("site", "count")}
    frame = ls.evaluate(Y, P, by=by).to_frame(library)
    assert list(zip(frame["site"], frame["by_count"], strict=True)) == list(expected.index)
    assert list(frame["count"]) == [100] * 6
    np.testing.assert_allclose(np.transpose([frame["log_loss"], frame["stderr"]]), expected, rtol=1e-12)
    result = ls.compare(Y, P, nudged(P), by=by)
    frame = result.to_frame(library)
    assert (frame["interval_low"][5], frame["interval_high"][5]) == pytest.approx(result.groups["b", 2].interval)


@pytest.mark.parametrize(
    ("keys", "in_pandas", "in_polars"),
    [
        ([1, 2**62 + 1, None], "Int64", pl.Int64),
        ([False, True, None], "boolean", pl.Boolean),
        ([0.5, 1.5, 2.5], "float64", pl.Float64),
        (np.array(["2026-01", "2026-02", "NaT"], "M8[M]"), "datetime64[s]", pl.Date),
        (np.array([1, 2, "NaT"], "M8[ns]"), "datetime64[ns]", pl.Datetime("ns")),
        (np.array([1, 2, "NaT"], "m8[s]"), "timedelta64[s]", pl.Duration("ms")),
        (["a", 1, datetime.time(1)], "object", pl.Object),
        ([1, 2**130, 2**131], "object", pl.Object),
    ],
)
def test_keys_keep_their_types(keys, in_pandas, in_polars):
    report = ls.evaluate([1, 1, 1], [0.5, 0.5, 0.5], by=keys)
    ours, theirs = report.to_frame()["group"], report.to_frame("polars")["group"]
    assert (ours.dtype, theirs.dtype) == (in_pandas, in_polars)
    assert ours[1] == keys[1] and theirs.to_numpy()[0] == keys[0]
    assert (ours.isna().sum(), theirs.null_count()) == (None in report.groups,) * 2


def test_without_groups_there_is_one_row_with_the_same_columns():
    result = ls.compare(Y, P, nudged(P))
    grouped = ls.compare(Y, P, nudged(P), by=np.zeros(600)).to_frame()
    pd.testing.assert_frame_equal(result.to_frame(), grouped.drop(columns=["group", "regression", "untested"]))


def test_a_row_for_each_bin():
    frame = ls.drift([0.5, 1.5, 1.7], [0.5, np.nan], bins=[0, 1, 2]).to_frame()
    np.testing.assert_array_equal(frame[["low", "count_a", "count_b"]], [[0, 1, 1], [1, 2, 0], [np.nan, 0, 1]])


@pytest.mark.parametrize("values", [np.arange(40).astype("M8[D]"), 2**60 + np.arange(40)])
def test_edges_that_no_float_holds(values):
    assert ls.drift(values, values, bins=2).to_frame()["low"][1] == values[20]


def test_a_library_that_is_unknown_or_missing(monkeypatch):
    with pytest.raises(ValueError, match='"pandas" or "polars"'):
        ls.evaluate(Y, P).to_frame("os")
    report = ls.evaluate(Y, P)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="this needs pandas"):
        report.to_frame()
