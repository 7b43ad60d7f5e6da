"""Rows are left out only when the user asks, and are then counted."""

import datetime
import json
import math
import re
import shlex
from pathlib import Path

import polars as pl
import pytest
from clicks import clicks, losses
from pytest import approx

import logscore as ls
from logscore.cli import main

DAYS = pl.Series([datetime.date(2026, 12, 25 + row % 5) for row in range(500)])
FRAME = clicks(500).with_columns(day=DAYS, new=pl.int_range(500) % 3 == 0, size=pl.int_range(500) % 20)
CONDITIONS = {
    "day >= '2026-12-28' and click is not null": pl.col("day") >= datetime.date(2026, 12, 28),
    "size between 2 and 11 and p < 0.5": pl.col("size").is_between(2, 11) & (pl.col("p") < 0.5),
    "size in (3, 10) or new": pl.col("size").is_in([3, 10]) | pl.col("new"),
    "day < '2026-12-27' and abs(size - 9) > abs(-2)": (pl.col("day") < DAYS[2]) & ((pl.col("size") - 9).abs() > 2),
    "COUNTRY not in ('Österreich')": pl.col("country") != "Österreich",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("route", ["parquet", "csv", "ndjson", "polars", "pandas", "partitions", "truth"])
@pytest.mark.parametrize("where", CONDITIONS)
def test_one_answer_on_every_route(route, where):
    options = {"data": {"polars": FRAME, "pandas": FRAME.to_pandas()}.get(route, f"a.{route}")}
    if route == "partitions":
        FRAME.write_parquet("a.partitions", partition_by=["day", "size"])
    elif route == "truth":
        options = {"data": FRAME.select("id", "p").reverse(), "truth": FRAME.drop("p"), "on": "id"}
    elif isinstance(options["data"], str):
        getattr(FRAME, f"write_{route}")(options["data"])
    report, kept = ls.evaluate("click", "p", by="country", where=where, **options), FRAME.filter(CONDITIONS[where])
    assert (report.count, report.log_loss) == (len(kept), approx(losses(kept).mean(), rel=1e-12))
    assert route == "partitions" or report.inputs["left_out"] == len(FRAME) - len(kept)


def test_a_file_that_fails_is_not_opened():
    FRAME.write_parquet("d", partition_by="day")
    next(Path("d/day=2026-12-26").iterdir()).write_bytes(b"damaged")
    report = ls.evaluate("click", "p", data="d", where="p between 0 and 1 and day > '2026-12-27'")
    assert (report.count, report.inputs["files"], report.inputs["files_left_out"]) == (200, 2, 3)
    assert "left out 3 files" in str(report)


def test_a_bad_value_keeps_its_row_number():
    Path("a.csv").write_text("y,p,keep\n1,7,0\n1,0.5,1\n1,3,1\n")
    with pytest.raises(ValueError, match="a.csv, row 4, column 'p': pred is 3"):
        ls.evaluate("y", "p", data="a.csv", where="keep = 1")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("p > avg(p)", "no aggregate"),
        ("p >", "cannot be evaluated"),
        ("q > 1", "names no column"),
        ("q > p", 'find column "q"'),
        ("rank() over (order by p) < 9", "window"),
        ("p > 1", "no rows"),
    ],
)
def test_conditions_that_make_no_sense(where, message):
    with pytest.raises(ValueError, match=message):
        ls.evaluate("click", "p", data=FRAME, where=where)


def test_the_cure_for_ignored_rows_of_a_solution(capsys):
    Path("s.csv").write_text("id,y,Usage\n1,1,Public\n2,0,\n3,0,Ignored\n")
    Path("p.csv").write_text("id,p\n1,.9\n2,.2\n3,.95\n")
    line = ["score", "p.csv", "--truth", "s.csv", "--on", "id", "--json"]
    assert main(line) == 2
    assert main(line + shlex.split(re.search("--where .*", capsys.readouterr().err)[0])) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["log_loss"], report["inputs"]["left_out"]) == (approx(-math.log(0.9 * 0.8) / 2), 1)


def test_extra_predictions():
    truth, kept = FRAME.select("id", "click").head(100), FRAME.head(100)
    a, b = FRAME.select("id", "p").reverse(), FRAME.select("id", p="p_new").head(300)
    options = {"truth": truth, "on": "id", "extra": "ignore"}
    report = ls.evaluate("click", "p", data=a, **options)
    assert (report.log_loss, report.inputs["left_out"]) == (approx(losses(kept).mean()), 400)
    result = ls.compare("click", "p", "p", data=[a, b], **options)
    assert result.log_loss_b == approx(losses(kept, "p_new").mean())
    for data in ([a.head(450), b], [a, b.tail(250)]):
        with pytest.raises(ValueError, match="missing|is not in"):
            ls.compare("click", "p", "p", data=data, **options)


@pytest.mark.parametrize(
    ("cells", "where", "count"),
    [
        (["2026-12-28T11:00:00.000", "2026-12-28T13:00:00.000", None], "k >= '2026-12-28 12:00:00'", 1),
        (["2026-12-28T00:00:00", "2026-12-29T00:00:00"], "k <= '2026-12-28'", 1),
        (["2026-12-28", "2026-12-29"], "k > date '2026-12-28'", 1),
        (["F"] * 200 + ["M"], "k != 'F'", 1),
        ([None] * 2000 + [1000, 95], "k > 900", 1),
        ([1] * 2000 + [1.5], "1.2 < k", 1),
        (["007", "7"], "k = '007'", 1),
        ([2**60, 2**60 + 1], f"k = {2**60}", 1),
        ([True, False, False], "not k", 2),
        ([2**60, 2**60 + 1], "k % 2 = 0", 1),
        ([1] * 2000 + [2**60 + 1, 2**63 + 2], "k % 2 = 0", 1),
        (["5.00", "9.99", "10.00", "100.00"], "k > 9.5", 3),
        (["F", "M"], "k = 'F'", 1),
        (["F", "M"], "lower(k) = 'f'", 1),
        (["1.10", "1.1"], "k = '1.10'", 1),
        ([f"2026-01-01T{hour}:00:00+02:00" for hour in range(10, 16)], "k >= '2026-01-01T12:00:00+02:00'", 4),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_text_files_have_no_types(name, cells, where, count):
    lines = ["y,p,k", *(f"1,0.5,{'' if cell is None else cell}" for cell in cells)]
    lines = lines if "csv" in name else [json.dumps({"y": 1, "p": 0.5, "k": cell}) for cell in cells]
    Path(name).write_text("\n".join(lines))
    assert ls.evaluate("y", "p", data=name, where=where).count == count


@pytest.mark.parametrize("name", ["user", "current_date", "interval", "group"])
def test_a_column_with_a_name_that_sql_reserves(name):
    frame = pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.2, 0.6], name: [1, 2, 3], "note": [name, name, ""]})
    assert ls.evaluate("y", "p", data=frame, where=f"abs({name}) > 1 and note = '{name}'").count == 1


@pytest.mark.parametrize(("where", "count"), [("month != 1", 11), ("month = 9 or month = 10", 2), ("month > 8.5", 4)])
def test_text_that_is_compared_with_a_number(where, count):
    frame = pl.DataFrame({"y": 1, "p": 0.5, "month": [f"{month:02}" for month in range(1, 13)]})
    for (month,), rows in frame.group_by("month"):
        rows.drop("month").write_parquet(f"parts/month={month}/a.parquet", mkdir=True)
    for data in (frame, "parts"):
        assert ls.evaluate("y", "p", data=data, where=where).count == count
        assert ls.evaluate("y", "p", data=data, where=f"{where} or p > 1").count == count


def test_a_time_with_no_zone_is_utc():
    frame = pl.DataFrame({"y": 1, "p": 0.5, "t": [datetime.datetime(2026, 1, 1, hour) for hour in range(8, 14)]})
    assert ls.evaluate("y", "p", data=frame, where="t >= '2026-01-01 12:00:00+02:00'").count == 4


def test_rows_of_the_text_that_polars_writes_to_arrow():
    pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.2, 0.6], "g": ["fr", "jp", "us"]}).write_ipc("a.arrow")
    assert list(ls.evaluate("y", "p", data="a.arrow", where="p > 0.5", by="g").groups) == ["fr", "us"]


def test_numbers_in_a_condition():
    frame = pl.DataFrame({"y": 1, "p": 0.5, "z": [math.nan, 0.25], "u": pl.Series([5, 200], dtype=pl.UInt8)})
    frame.write_csv("a.csv", separator=";", decimal_comma=True)
    for data in (frame, "a.csv"):
        for where in ("z > 0", "z is null", "u - 100 > 0"):
            assert ls.evaluate("y", "p", data=data, where=where).count == 1
