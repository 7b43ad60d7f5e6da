"""Small files are read in runs. One that differs must give what it gives alone."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from summaries import assert_same

import logscore as ls
from logscore.bulk.sources import sources

CSV = b"g,y,p\nfr,1,0.7\njp,0,0.2\nfr,0,0.4\n"
FRAME = pd.read_csv(io.BytesIO(CSV))


def parquet(frame, **options):
    pq.write_table(pa.Table.from_pandas(frame), stream := io.BytesIO(), **options)
    return stream.getvalue()


ODD_CSV = [
    CSV[:-1],
    b"\xef\xbb\xbf" + CSV,
    CSV.replace(b"\n", b"\r\n"),
    CSV.decode().encode("utf-16"),
    CSV.replace(b"jp", "é".encode("cp1252")),
    b"p,y,g\n0.7,1,fr\n",
    b"g,y,p\n",
    b'g,y,p\n"1","fr",1,0.7\n"2","jp",0,0.2\n',
    CSV + b'"a\nb",1,0.5\n',
    CSV + b'"a,1,0.5\n',
    CSV + b"\n,,\n",
    CSV + b"mean,0.333,0.43\n",
    CSV + b"jp,1,1.5\n",
    CSV + b"jp,1,x\n",
    CSV + b"\0\0\0\n",
]
ODD_PARQUET = [
    parquet(FRAME[["p", "y", "g"]]),
    parquet(FRAME.rename(columns={"g": "G"})),
    parquet(FRAME.drop(columns="g")),
    parquet(FRAME.astype({"p": "float32"})),
    parquet(FRAME.assign(g=7)),
    parquet(FRAME.assign(p=[0.5, 1.5, 0.5]), row_group_size=1),
    parquet(FRAME[:0]),
    parquet(FRAME) * 2,
    parquet(FRAME) + parquet(FRAME[:0]),
    parquet(FRAME)[:-9],
]


def outcome(folder, *columns, **options):
    try:
        return ls.evaluate(*columns, data=folder, **options).to_dict()
    except ValueError as error:
        return str(error)


def check(folder, monkeypatch, *columns, **options):
    opened, open_table = [], sources.open_table
    monkeypatch.setattr(sources, "open_table", lambda *arguments: opened.append(0) or open_table(*arguments))
    together, count = outcome(folder, *columns, **options), len(opened)
    monkeypatch.setattr(sources, "takes_together", lambda *_: [])
    assert_same(together, outcome(folder, *columns, **options))
    return together, count


def write(folder, suffix, usual, odd):
    for at in range(6):
        (folder / f"{at}.{suffix}").write_bytes(odd if at == 3 else usual)


@pytest.mark.parametrize(("suffix", "usual"), [("csv", CSV), ("parquet", parquet(FRAME))], ids=["csv", "parquet"])
def test_only_the_first_of_alike_files_is_opened(suffix, usual, tmp_path, monkeypatch):
    write(tmp_path, suffix, usual, usual)
    report, opened = check(tmp_path, monkeypatch, "y", "p", by="g")
    assert (report["count"], opened) == (18, 1)


@pytest.mark.parametrize("odd", range(len(ODD_CSV)))
def test_an_odd_csv_file(odd, tmp_path, monkeypatch):
    write(tmp_path, "csv", CSV, ODD_CSV[odd])
    found, _ = check(tmp_path, monkeypatch, "y", "p", by="g")
    assert isinstance(found, dict) or "3.csv" in found


@pytest.mark.parametrize("odd", range(len(ODD_PARQUET)))
def test_an_odd_parquet_file(odd, tmp_path, monkeypatch):
    write(tmp_path, "parquet", parquet(FRAME), ODD_PARQUET[odd])
    found, _ = check(tmp_path, monkeypatch, "y", "p", by="g")
    assert found["count"] == 18 - 3 * (odd == 6) if odd in (0, 1, 3, 6) else "3.parquet" in found


def test_a_byte_order_mark_without_a_header(tmp_path, monkeypatch):
    write(tmp_path, "csv", CSV[6:], b"\xef\xbb\xbf" + CSV[6:])
    assert list(check(tmp_path, monkeypatch, "1", "2", by="0", header=False)[0]["groups"]) == ["fr", "jp"]


def test_each_partition_keeps_its_value(tmp_path, monkeypatch):
    for day in range(3):
        (tmp_path / f"day={day}").mkdir()
        write(tmp_path / f"day={day}", "parquet", *[parquet(FRAME[: day + 1])] * 2)
    groups = check(tmp_path, monkeypatch, "y", "p", by="day")[0]["groups"]
    np.testing.assert_equal([each["count"] for each in groups.values()], [6, 12, 18])
