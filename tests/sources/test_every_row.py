"""No row is lost or counted twice, whatever the files and folders are like."""

import io
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clicks import clicks, losses
from pytest import approx

import logscore as ls
from logscore.bulk.sources import parts
from logscore.bulk.sources.formats import gathering, parquet, text
from logscore.cli import main

TABLE = pa.table({"y": [1, 0, 1], "p": [0.9, 0.2, 0.6]})
THREE = approx(-math.log(0.9 * 0.8 * 0.6) / 3, rel=1e-14)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content=TABLE, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pa.Table):
        pq.write_table(content, name, **options)
    else:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def score(data, **options):
    return ls.evaluate("y", "p", data=data, **options)


@pytest.mark.parametrize(
    "data", ["runs", ["out", "out/part-0.parquet"], "out/**/*.parquet", ["out/_SUCCESS", "out/part-0.parquet"], "out/*"]
)
def test_a_file_counts_once(data):
    for name in ("runs/2026-01/a", "out/part-0", "out/_temporary/0/part-0"):
        put(f"{name}.parquet")
    put("out/_SUCCESS", "")
    os.symlink("2026-01", "runs/latest")
    os.symlink("..", "runs/2026-01/up")
    assert score(data).count == 3


def test_hard_links_and_copies_are_other_files():
    os.link(put("d/a.parquet"), "d/b.parquet")
    put("d/c.parquet")
    assert score("d").count == 9


def test_json_rows_in_a_folder_are_read_and_settings_are_not():
    put("d/a.csv", "y,p\n1,.9\n")
    put("d/more.json", '{"y": 0, "p": 0.2}\n{"y": 1, "p": 0.6}\n')
    put("d/config.json", '{\n"seed": 1\n}\n')
    assert score("d").log_loss == THREE
    put("d/one.json", '{"y": 1, "p": 0.5}\n'), put("d/part-9.json", "")
    assert score("d").count == 4
    put("d/last.xlsx", "rows")
    with pytest.raises(ValueError, match="last.xlsx: .xlsx files are not read"):
        score("d")


def test_a_delta_table_is_read_through_its_log():
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake("t", pa.table({"y": [1] * 5, "p": [0.5] * 5}), partition_by="y")
    deltalake.write_deltalake("t", TABLE, mode="overwrite", partition_by="y")
    assert score("t").log_loss == score("t/*/*.parquet").log_loss == THREE
    assert score("t/y=1").count == 2


@pytest.mark.parametrize("mark", [".hoodie/hoodie.properties", "metadata/v1.metadata.json", "_spark_metadata/0"])
def test_other_tables_with_a_log_are_refused(mark):
    put("t/data/a.parquet"), put(f"t/{mark}", "{}")
    with pytest.raises(ValueError, match="whose log is not read"):
        score("t/data")


def _stream():
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, TABLE.schema) as writer:
        writer.write_table(TABLE)
    return sink.getvalue().to_pybytes()


def test_bytes_after_the_data():
    with pytest.raises(ValueError, match="a.arrows.*after the end"):
        score(put("a.arrows", _stream() * 2))
    with pytest.raises(ValueError, match="b.parquet.*several files"):
        score(put("b.parquet", Path(put("a.parquet")).read_bytes() * 2))
    with open("p.npy", "wb") as file:
        np.save(file, [0.5]), np.save(file, [0.5])
    np.save("y.npy", [1])
    with pytest.raises(ValueError, match="p.npy.*after its array"):
        ls.evaluate(None, data="p.npy", truth="y.npy")


def test_page_checksums_are_verified():
    put("a.parquet", write_page_checksum=True, compression="none", use_dictionary=False, write_statistics=False)
    stored = bytearray(Path("a.parquet").read_bytes())
    stored[stored.find(np.float64(0.6).tobytes()) + 6] ^= 1
    with pytest.raises(ValueError, match="a.parquet.*checksum"):
        score(put("a.parquet", bytes(stored)))


def test_no_damaged_footer_ends_the_process():
    table = TABLE.append_column("g", pa.array(["a", None, "b"])).append_column("v", pa.array([[0.5, 0.5]] * 3))
    put("whole.parquet", table)
    code = """
import logscore as ls
whole, refused = open("whole.parquet", "rb").read(), 0
start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
for at in range(start, whole.index(b"ARROW:schema")):
    with open("a.parquet", "wb") as file:
        file.write(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
    for pred in "pv":
        try:
            ls.evaluate("y", pred, by="g", data="a.parquet")
        except (ValueError, TypeError):
            refused += 1
print(refused)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 100


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
@pytest.mark.parametrize("change", ["cut", "replaced"])
def test_a_file_that_changes_while_it_is_read(monkeypatch, name, change):
    for module, limit in ((parts, "LEAST_BYTES"), (text, "BLOCK_BYTES"), (parquet, "SMALL_BYTES")):
        monkeypatch.setattr(module, limit, 2000)
    frame, update = clicks(3000).rename({"click": "y"}), ls.Evaluator._update
    frame.write_csv(name) if "csv" in name else frame.write_parquet(name, row_group_size=300)
    other = put("other", Path(name).read_bytes())

    def update_and_change(*arguments, **options):
        if change == "cut":
            os.truncate(name, 5000)
        elif os.path.exists(other):
            os.replace(other, name)
        return update(*arguments, **options)

    monkeypatch.setattr(ls.Evaluator, "_update", update_and_change)
    with pytest.raises(ValueError, match=f"{name}: changed while it was being read"):
        score(name, threads=1)


def test_a_column_that_nobody_asked_for():
    times = pa.array([0, 1, 2], pa.timestamp("us", "+05:30"))
    assert score(put("a.parquet", TABLE.append_column("at", times))).log_loss == THREE


@pytest.mark.parametrize(("yes", "no"), [("1.0", "0.0"), ("True", "False"), ("1", "0")])
def test_labels_as_partitions(yes, no):
    put(f"d/y={yes}/a.parquet", pa.table({"p": [0.9, 0.6]})), put(f"d/y={no}/a.parquet", pa.table({"p": [0.2]}))
    assert score("d").log_loss == THREE


@pytest.mark.parametrize("gathered", [1, 20_000, 1 << 21])
@pytest.mark.parametrize("least", [1, 30_000])
def test_many_small_files(monkeypatch, gathered, least):
    monkeypatch.setattr(gathering, "GATHERED_BYTES", gathered)
    monkeypatch.setattr(parts, "LEAST_BYTES", least)
    frame = clicks(2000).rename({"click": "y"})
    for at, part in enumerate(frame.iter_slices(50)):
        put(f"d/{at}.parquet", part.to_arrow())
    one, two = (score("d", by="country", ids="id", threads=threads) for threads in (1, 3))
    assert one.to_dict() == two.to_dict()
    expected = losses(frame.rename({"y": "click"}))
    assert (one.log_loss, one.worst[0]["index"]) == (approx(expected.mean(), rel=1e-13), expected.argmax())
    assert one.worst[0]["id"] == frame["id"][int(expected.argmax())]
    part[7, "p"] = 2
    put("d/11.parquet", part.to_arrow()), put("d/12.parquet", b"damaged")
    with pytest.raises(ValueError, match=r"11.parquet, row 7 \(from 0\), column 'p'"):
        score("d", threads=3)


def test_quotes_escaped_with_a_backslash():
    titles = ["shirt"] * 1000
    titles[100], titles[900] = r'"55\" TV"', r'"27\" monitor, black"'
    report = score(put("a.csv", "title,y,p\n" + "".join(f"{title},1,0.5\n" for title in titles)), by="title")
    assert (report.count, set(report.groups)) == (1000, {"shirt", '55" TV', '27" monitor, black'})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("t\ty\tp\n" + "x\t1\t.9\n" * 200 + '"So\t1\t.1\n' + "x\t0\t.9\n" * 50 + '12"\t0\t.2\n', "row 202: a quote"),
        ("name,y,p\na,1,0.9\nb,0,0.2\nc,1,0.6\nAverage,0.667,0.567\n", "row 5: looks like a row of averages"),
    ],
)
def test_rows_that_are_no_samples(content, message):
    with pytest.raises(ValueError, match=message):
        score(put("a.csv", content))


@pytest.mark.parametrize(
    "content",
    [
        '"y","p"\n"1",1,0.9\n"2",0,0.2\n"3",1,0.6\n',
        "y,p\nt,0.9\nf,0.2\nt,0.6\n",
        "tokens\ty\tp\n1,2,3,4,5\t1\t0.9\n2,3,4,5,6\t0\t0.2\n3,4,5,6,7\t1\t0.6\n",
    ],
)
def test_as_r_postgresql_and_pandas_write_them(content):
    assert score(put("a.txt", content)).log_loss == THREE


@pytest.mark.parametrize(("encoding", "cities"), [("cp1251", ["Москва", "Казань"]), ("shift_jis", ["東京", "大阪"])])
def test_names_in_other_encodings(encoding, cities):
    put("a.csv", ("y,p,city\n" + "".join(f"1,0.5,{city}\n" for city in cities)).encode(encoding))
    with pytest.raises(ValueError, match="encoding="):
        score("a.csv", by="city")
    assert set(score("a.csv", by="city", encoding=encoding).groups) == set(cities)


def test_no_header(capsys):
    put("p.txt", "9e-01\n0.2\n0.6\n"), put("y.txt", "1\n0\n1\n")
    assert main(["score", "p.txt", "--truth", "y.txt"]) == 2 and "--no-header" in capsys.readouterr().err
    assert ls.evaluate(None, data="p.txt", truth="y.txt", header=False).log_loss == THREE
    put("a.csv", "1,0.1,0.9\n0,0.8,0.2\n1,0.4,0.6\n")
    assert ls.evaluate("0", data="a.csv", header=False).log_loss == THREE
    with pytest.raises(ValueError, match="row 1 holds numbers"):
        ls.evaluate("1", data="a.csv")


def test_a_class_that_appears_late_in_json_lines():
    put("a.jsonl", '{"y": "a", "a": 0, "b": 0}\n' * 1500 + '{"y": "a", "a": 0, "b": 0, "c": 5}\n')
    with pytest.raises(ValueError, match="line 1501.*unexpected field"):
        ls.evaluate("y", data="a.jsonl", kind="logits")


def test_json_lines_as_python_writes_a_nan():
    rows = [row | {"note": math.nan, "g": 'a "NaN"'} for row in TABLE.to_pylist()]
    assert score(put("a.jsonl", "\r".join(map(json.dumps, rows))), by="g").groups['a "NaN"'].log_loss == THREE


def test_a_bom_beside_a_named_encoding():
    assert score(put("a.csv", "y,p\n1,0.5\n".encode("utf-8-sig")), encoding="utf-8").count == 1


def test_standard_input_and_an_odd_suffix(monkeypatch, capsys, tmp_path):
    lines = "".join(json.dumps({"y": row["y"], "scores": {"p": row["p"]}}) + "\n" for row in TABLE.to_pylist())
    assert ls.evaluate("y", "scores.p", data=put("batch.out", lines), format="jsonl").log_loss == THREE
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    assert main(["score", "-", "--format", "jsonl", "--label", "y", "--pred", "scores.p", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["log_loss"] == THREE and os.listdir() == ["batch.out"]


@pytest.mark.parametrize("data", ["-", ("-",), Path("-")])
def test_no_copy_of_standard_input_is_left(monkeypatch, tmp_path, data):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"y,p\n1,0.5\n")))
    assert score(data).count == 1 and os.listdir() == []


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    save("a.npz", y=[1, 0, 1], p=[0.9, 0.2, 0.6])
    assert score("a.npz").log_loss == THREE


def test_spark_vectors_dense_and_sparse():
    rows = [{"type": 1, "values": [0.1, 0.9, 0]}, {"type": 0, "size": 3, "indices": [0, 2], "values": [0.8, 0.2]}]
    kind = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    table = pa.table({"y": [1.0, 2.0], "p": pa.array(rows, pa.struct(kind))})
    assert score(put("a.parquet", table)).log_loss == approx(-math.log(0.9 * 0.2) / 2)


def test_an_object_store():
    store = pytest.importorskip("fsspec").filesystem("memory")
    try:
        store.pipe("/bucket/day=1/a.parquet", Path(put("a.parquet")).read_bytes())
        store.pipe("/bucket/day=2/a.csv", pd.DataFrame(TABLE.to_pydict()).to_csv().encode())
        store.pipe("/bucket/_temporary/a.csv", b"y,p\n1,0.5\n")
        for data in ("memory://bucket", "memory://bucket/*/a.*"):
            report = score(data, by="day")
            assert {day: group.log_loss for day, group in report.groups.items()} == {1: THREE, 2: THREE}
    finally:
        store.rm("/bucket", recursive=True)


@pytest.mark.parametrize("option", [{"format": "csv"}, {"encoding": "utf-8"}, {"header": False}, {"extra": "ignore"}])
def test_an_option_that_cannot_act(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}=.* (has no effect|needs)"):
        score(put("a.parquet"), **option)
