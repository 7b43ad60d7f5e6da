"""Files give what the same values give in memory."""

import io
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import logscore as ls
from logscore.bulk.drift import quantiles
from logscore.bulk.sources import parts
from logscore.bulk.sources.rows import Field

WRITERS = {
    "parquet": lambda frame, path: frame.write_parquet(path, row_group_size=500),
    "arrow": pl.DataFrame.write_ipc,
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
}


@pytest.fixture(autouse=True)
def small_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parts, "LEAST_BYTES", 1000)


def table(rng, size):
    columns = {
        "score": rng.beta(1, 9, size),
        "spend": rng.exponential(size=size) * (rng.random(size) < 0.1),
        "age": rng.integers(18, 90, size),
        "long": 2**62 + rng.integers(500, size=size),
        "flag": rng.random(size) < 0.01,
        "day": rng.integers(20_000, 20_100, size).astype("M8[D]"),
        "moment": rng.integers(10**18, 2 * 10**18, size).astype("M8[ns]"),
        "country": rng.choice(["NA", "fr", "1"], size),
        "sex": rng.choice(["F", "M"], size),
        "code": rng.choice(["007", "7"], size),
    }
    is_null = pl.Series(rng.random(size) < 0.05)
    return pl.DataFrame(columns).select(pl.when(~is_null).then(pl.all()), row=pl.int_range(size))


def csv(name, *cells):
    Path(name).write_text("".join(f"{at or 'row'},{cell}\n" for at, cell in enumerate(["x", *cells])))
    return name


def rows(result):
    return [(each["bin"], each["count_a"], each["count_b"]) for each in result.bins]


@pytest.mark.parametrize("form", WRITERS)
def test_every_type_in_every_format(form, rng, monkeypatch):
    monkeypatch.delattr(Field, "place")  # which reads a text file again, and so is only for errors
    a, b = table(rng, 1500), table(rng, 700)
    Path("a").mkdir()
    for at, part in enumerate(a.iter_slices(500)):
        WRITERS[form](part, f"a/{at}.{form}")
    WRITERS[form](b, f"b.{form}")
    for column in a.drop(["day", "moment"] * (form == "jsonl")).columns:  # JSON has no times
        expected = ls.drift(a[column], b[column])
        assert ls.drift("a", f"b.{form}", column=column, threads=3) == expected, column
        assert ls.drift(a, f"b.{form}", column=column, threads=1) == expected, column


def test_arrays_in_files(rng):
    a, b = rng.normal(size=3000), rng.normal(size=(500, 1)).astype(np.float32)
    np.save("a0.npy", a[:1000])
    np.save("a1.npy", a[1000:])
    np.savez("b.npz", p=b, q=np.ones((2, 2)))
    assert ls.drift([Path("a0.npy"), Path("a1.npy")], b) == ls.drift("a*.npy", "b.npz", column="p") == ls.drift(a, b)
    with pytest.raises(ValueError, match=r"array 'q' has shape \(2, 2\)"):
        ls.drift(a, "b.npz", column="q")


def test_where_and_inputs(rng):
    frame = table(rng, 1000).with_columns(week=pl.col("row") % 2)
    frame.write_parquet("a", partition_by="week")
    frame.write_csv("b.csv")
    kept = frame.filter(week=1).filter(pl.col("age") > 30)["age"]
    result = ls.drift("a", "b.csv", column="AGE", where="week = 1 and age > 30")
    assert result == ls.drift(kept, kept)
    assert result.inputs["columns"] == {"column": "age"}
    assert [result.inputs[name] for name in ("files", "files_left_out", "left_out")] == [2, 1, 1500 - 2 * len(kept)]
    assert ls.drift(kept, kept).inputs is None
    with pytest.raises(ValueError, match="there are no values that pass where='week = 2'"):
        ls.drift("a", "b.csv", column="age", where="week = 2")
    with pytest.raises(ValueError, match="name the values to compare with column="):
        ls.drift("a", "b.csv")


@pytest.mark.parametrize(
    "first, second",
    [
        ([1, 2], [0.5, np.nan]),
        ([0.5], [1, 2]),
        ([1.0], [2**62 + 1, 2**62 + 3]),
        ([1], [2**64 - 1, 2**64 - 2]),
        (np.array([1, "NaT"], "M8[D]"), np.array([1, 2], "M8[ns]")),
    ],
)
def test_files_of_one_sample_may_differ_in_type(first, second):
    np.save("0.npy", first)
    np.save("1.npy", second)
    whole = [int(value) if isinstance(value, float) and value.is_integer() else value for value in [*first, *second]]
    assert rows(ls.drift("*.npy", "*.npy")) == rows(ls.drift(whole, whole))


@pytest.mark.parametrize(
    "second, message",
    [([2**62 + 1], "no 64-bit type holds both"), (["x"], r"1.npy, row 0 \(from 0\): holds 'x', but .* are numbers")],
)
def test_files_that_no_type_holds(second, message):
    np.save("0.npy", [0.5])
    np.save("1.npy", second)
    with pytest.raises(ValueError, match=message):
        ls.drift("*.npy", [1])


def test_the_first_cells_of_a_csv_file_do_not_bind_the_rest():
    cells = [None] * 200 + [1, 2] * 1000 + [2.5, None]
    assert ls.drift(csv("a.csv", *(cell or "NA" for cell in cells)), [2], column="x") == ls.drift(cells, [2])
    sizes = ls.drift(csv("a.csv", 8, 10), csv("b.csv", "S", "M", 8), column="x")
    assert rows(sizes) == [("10", 1, 0), ("8", 1, 1), ("M", 0, 1), ("S", 0, 1)]
    codes = ls.drift(csv("a.csv", 8, 10), csv("b.csv", "8.0", ""), column="x", bins="categories")
    assert rows(codes) == [("8", 1, 1), ("10", 1, 0), ("null", 0, 1)]


@pytest.mark.parametrize(
    "cells, fault",
    [
        ([0.5, 1.5, "oops"], "'oops' is not a number"),
        ([1, 2, "3+"], r"'3\+' is not a number; to give each distinct value a bin, pass bins=\"categories\""),
        (["2026-01-01", "2026-01-02", "soon"], "'soon' is not written like the times above it"),
    ],
)
def test_a_stray_cell(cells, fault):
    with pytest.raises(ValueError, match=f"a.csv, row 4, column 'x': {fault}"):
        ls.drift(csv("a.csv", *cells), "a.csv", column="x")
    assert rows(ls.drift("a.csv", "a.csv", column="x", bins="categories")) == [(str(cell), 1, 1) for cell in cells]


def test_nulls_in_a_file_of_one_column():
    values = [0.5, None, 0.25, None]
    pl.DataFrame({"p": values}).write_csv("a.csv")
    pd.DataFrame({"p": values}).to_csv("b.csv", index=False)
    nulls = ls.drift("a.csv", "b.csv").bins[-1]
    assert (nulls["kind"], nulls["count_a"], nulls["count_b"]) == ("null", 2, 2)


@pytest.mark.parametrize("footer", ["Total,0.75", "```"])
def test_a_footer_is_no_sample(footer):
    Path("a").mkdir()
    for at in range(4):
        Path(f"a/{at}.csv").write_text("id,p\n1,0.5\n2,0.25\n" + f"{footer}\n" * (at == 2))
    with pytest.raises(ValueError, match=r"2\.csv, row 4: looks like a footer"):
        ls.drift("a", "a/0.csv", column="p")


def test_standard_input_and_no_header(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"0.5\n1.5\n2.5\n")))
    assert ls.drift("-", pd.Series([1]), header=False) == ls.drift([0.5, 1.5, 2.5], [1])


def test_values_that_change_between_readings(rng):
    frame = pl.LazyFrame({"x": np.zeros(1000)}).select(
        pl.col("x").map_batches(lambda x: pl.Series(rng.random(len(x))), pl.Float64)
    )
    with pytest.raises(ValueError, match="a: its values changed between two readings"):
        ls.drift(frame, [1])


def test_memory_is_flat(rng, monkeypatch):
    monkeypatch.setattr(quantiles, "MOST_KEPT", 1000)
    np.save("a.npy", values := rng.normal(size=3_000_000))
    for sample in ("a.npy", values, values[::-1]):
        tracemalloc.start()
        ls.drift(sample, sample, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < values.nbytes * 0.6
