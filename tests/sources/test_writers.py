"""Folders as pandas, Polars, Dask and deltalake write them give the answer that the table itself does."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import logscore as ls

HOURS = pd.DataFrame({"y": 1, "p": 0.5, "hour": pd.date_range("2026-01-01", periods=30, freq="h")})
SMALL = pd.DataFrame({"y": 1, "p": [0.2, 0.4, 0.6]})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()


def counts(report):
    return {key: each.count for key, each in report.groups.items()}


def test_polars_numbers_its_parts_in_hexadecimal():
    p = np.linspace(0.01, 0.99, 80)
    pl.LazyFrame({"p": p}).with_columns(y=1).sink_parquet(pl.PartitionBy("parts", max_rows_per_file=2))
    ls.evaluate("y", "p", data="parts", per_sample="losses.npy")
    assert Path("parts/0000001a.parquet").exists() and np.load("losses.npy") == pytest.approx(-np.log(p))


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("hour >= '2026-01-01T05:00:00'", 25),
        ("hour >= '2026-01-01 05:00:00+02:00'", 27),
        ("hour > date '2026-01-02'", 5),
    ],
)
def test_folders_of_times(where, count):
    HOURS.to_parquet("parts", partition_cols=["hour"])
    assert ls.evaluate("y", "p", data="parts", where=where).count == count


def test_a_folder_of_nulls_beside_text():
    SMALL.assign(key=["fr", "jp", None]).to_parquet("parts", partition_cols=["key"])
    report = ls.evaluate(
        "y", "p", data="parts", by="key", where="lower(key) = 'fr' or p > 0.5", per_sample="out.parquet"
    )
    assert counts(report) == {"fr": 1, None: 1} and set(pl.read_parquet("out.parquet")["key"]) == {"fr", None}


@pytest.mark.parametrize("keys", [[None, "x"], [Decimal("1.10"), Decimal("10.00")]])
def test_later_parts_with_wider_keys(keys):
    for at, key in enumerate(keys):
        SMALL[:1].assign(key=[key]).to_parquet(f"parts/{at}.parquet")
    ls.evaluate("y", "p", by="key", data="parts", per_sample="out.parquet")
    assert pl.read_parquet("out.parquet")["key"].to_list() == keys


@pytest.mark.parametrize("missing", ["", "NA"])
@pytest.mark.parametrize(("where", "count"), [("a > b", 3), ("a is not null", 4), ("new = true", 1), ("c <> d", 4)])
def test_csv_columns_that_begin_as_nulls(missing, where, count):
    late = {"a": [9, 10, 10, 10], "b": [10, 9, 9, 9], "new": [True] + [False] * 3, "c": ["x"] * 4, "d": ["z"] * 4}
    frame = pd.DataFrame({name: [None] * 1500 + cells for name, cells in late.items()}).assign(y=1, p=0.5)
    frame.to_csv("a.csv", index=False, na_rep=missing)
    assert ls.evaluate("y", "p", data="a.csv", where=where).count == count


def test_json_parts_of_one_row_or_none():
    for name, rows in (("a.json", SMALL), ("b.json", SMALL[:1][["p", "y"]]), ("c.jsonl", SMALL[:0])):
        rows.to_json(f"parts/{name}", orient="records", lines=True)
    assert ls.evaluate("y", "p", data="parts").count == 4


def test_drift_of_json_text_that_begins_as_nulls():
    frame = pd.DataFrame({"country": [None] * 1500 + ["fr"]})
    frame.to_json("a.jsonl", orient="records", lines=True)
    assert ls.drift("a.jsonl", frame, column="country").psi == 0


def test_the_columns_of_a_delta_table():
    write = pytest.importorskip("deltalake").write_deltalake
    write("parts", SMALL.assign(code=["1", "2", "2"], weight=[0.5, 1, 1]), partition_by=["code", "weight"])
    write("parts", SMALL.assign(code="1", weight=1.0, added="x"), mode="append", schema_mode="merge")
    assert counts(ls.evaluate("y", "p", data="parts", by="added")) == {"x": 3, None: 3}
    assert ls.evaluate("y", "p", data="parts", where="code = '1' and added is null").count == 1
    assert ls.evaluate("y", "p", data="parts", where="upper(added) = 'X'").count == 3
    expected = np.average(-np.log(np.tile(SMALL.p, 2)), weights=[0.5, 1, 1, 1, 1, 1])
    assert ls.evaluate("y", "p", data="parts", sample_weight="weight").log_loss == pytest.approx(expected)


def test_a_categorized_dask_frame():
    frame = pytest.importorskip("dask.dataframe").from_pandas(SMALL.assign(key=["a", "b", "a"], spare=0), 2)
    assert counts(ls.evaluate("y", "p", by="key", data=frame.categorize(["key"]))) == {"a": 2, "b": 1}


@pytest.mark.parametrize("form", [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_arrow])
def test_fields_of_a_frame(form):
    frame = form(pl.DataFrame({"y": [1, 0], "scores": [{"new": {"p": 0.9}}, {"new": {"p": 0.2}}]}))
    assert ls.evaluate("y", "scores.new.p", data=frame).log_loss == pytest.approx(-np.log([0.9, 0.8]).mean())
    with pytest.raises(ValueError, match=r"no column 'scores\.old\.p'"):
        ls.evaluate("y", "scores.old.p", data=frame)


def test_parts_with_random_names_are_not_paired_by_position():
    SMALL[["y"]].to_parquet("truth.parquet")
    SMALL.assign(split="test").to_parquet("one", partition_cols=["split"])
    assert ls.evaluate("y", "p", data="one", truth="truth.parquet").count == 3
    for row in range(3):
        SMALL[row : row + 1][["p"]].assign(id=row).to_parquet(f"parts/{'abc'[row] * 32}-0.parquet")
    with pytest.raises(ValueError, match="names do not show which rows come first.*on"):
        ls.evaluate("y", "p", data="parts", truth="truth.parquet")
    assert ls.evaluate("y", "p", data="parts", truth=pl.read_parquet("parts").select("id", y=1)).count == 3


@pytest.mark.parametrize("names", [("p_spam", "p_not_spam"), ("churn", "no_churn"), ("fraud", "nonfraud")])
def test_a_class_before_its_negation(names):
    frame = SMALL.assign(other=1 - SMALL.p).set_axis(["y", *names], axis=1)
    with pytest.raises(ValueError, match="labels"):
        ls.evaluate("y", data=frame)
    for found in (ls.evaluate("y", data=frame, labels=[1, 0]), ls.evaluate("y", data=frame.iloc[:, ::-1])):
        assert found.log_loss == pytest.approx(-np.log(SMALL.p).mean())


@pytest.mark.parametrize("values", [["1", "1.5", "2"], ["1", "1.0", None], ["True", "False", None]])
@pytest.mark.parametrize("rest", ["", "or p > 1"])
def test_a_folder_that_is_compared_with_text_is_as_it_is_spelled(values, rest):
    SMALL.assign(key=values).to_parquet("parts", partition_cols=["key"])
    report = ls.evaluate("y", "p", data="parts", where=f"key = '{values[0]}' {rest}")
    assert (report.count, report.log_loss) == (1, pytest.approx(-np.log(0.2)))


@pytest.mark.parametrize(
    ("where", "count"), [("hour <= cutoff", 25), ("timestamp >= cutoff", 6), ("time <= '02:00:00'", 6)]
)
def test_columns_of_times_in_a_csv_file(where, count):
    zoned = HOURS.hour.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    times = [f"{each}.000000" for each in HOURS.hour.dt.time]
    HOURS.assign(cutoff=pd.Timestamp("2026-01-02"), timestamp=zoned, time=times).to_csv("a.csv")
    assert ls.evaluate("y", "p", data="a.csv", where=where).count == count


def test_two_csv_files_that_spell_their_groups_in_two_ways():
    SMALL.assign(key=[1, 2, 2]).to_csv("a.csv")
    SMALL.assign(key=[1.0, 2, 2]).to_csv("b.csv")
    assert sorted(counts(ls.compare("y", "p", "p", data=["a.csv", "b.csv"], by="key")).values()) == [1, 2]
