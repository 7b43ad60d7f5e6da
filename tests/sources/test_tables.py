"""Tables on disk and in memory give what NumPy gives, and faults name their place."""

import gzip
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clicks import clicks, losses
from pytest import approx

import logscore as ls
from logscore.bulk.sources import names, parts, sources
from logscore.bulk.sources.formats import parquet, text

FRAME = clicks()
WRITERS = {
    "a.parquet": lambda frame, path: frame.write_parquet(path, row_group_size=700),
    "b.PARQUET": lambda frame, path: pq.write_table(frame.to_arrow(), path, row_group_size=1000),
    "000000_0": lambda frame, path: frame.write_parquet(path),
    "a [1].arrow": lambda frame, path: frame.write_ipc(path),
    "a.feather": lambda frame, path: frame.to_pandas().to_feather(path, chunksize=500),
    "stream.arrow": lambda frame, path: frame.write_ipc_stream(path),
    "a.csv": lambda frame, path: frame.write_csv(path),
    "a.tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "a.csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(parts, "LEAST_BYTES", 20_000)
    monkeypatch.setattr(parquet, "BATCH_VALUES", 6000)
    monkeypatch.setattr(sources, "FRAME_ROWS", 700)


def check(data, frame=FRAME):
    report = ls.evaluate("click", "p", sample_weight="w", by="country", ids="id", worst=3, data=data)
    loss, weights = losses(frame), frame["w"].to_numpy()
    assert report.count == len(frame)
    assert report.log_loss == approx(np.average(loss, weights=weights), rel=1e-12)
    assert set(report.groups) == set(frame["country"])
    for country, group in report.groups.items():
        inside = (frame["country"] == country).to_numpy()
        assert group.log_loss == approx(np.average(loss[inside], weights=weights[inside]), rel=1e-12)
    assert [record["id"] for record in report.worst] == frame["id"].gather(np.argsort(-loss)[:3]).to_list()


@pytest.mark.parametrize("name", WRITERS)
def test_each_format(tmp_path, name):
    WRITERS[name](FRAME, tmp_path / name)
    check(tmp_path / name)


def test_row_groups_too_large_to_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_VALUES", 1000)
    FRAME.write_parquet(tmp_path / "a.parquet")
    check(tmp_path / "a.parquet")


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("name", ["a.parquet", "b.PARQUET"])
def test_dictionaries_that_differ_between_row_groups(tmp_path, name, dtype):
    row = pl.int_range(pl.len())
    country = pl.when(row > 2900).then(pl.lit("late")).when(row.is_between(1500, 1510)).then(None).otherwise("country")
    frame = FRAME.with_columns(country.cast(dtype).alias("country"))
    WRITERS[name](frame, tmp_path / name)
    options = {"by": "country", "data": tmp_path / name}
    groups = ls.evaluate("click", "p", **options).groups
    expected = frame.with_columns(loss=losses(frame)).group_by("country").agg(pl.col("loss").mean())
    assert {key: group.log_loss for key, group in groups.items()} == approx(dict(expected.rows()), rel=1e-12)
    with pytest.raises(ValueError, match=r"row 1500 \(from 0\), column 'country': cluster is a NaN, null"):
        ls.compare("click", "p", "p", cluster="country", **options)


@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_arrow, pl.DataFrame.to_dict]
    + [lambda frame: frame.to_pandas().set_axis(np.arange(len(frame))[::-1] / 2), lambda f: f.to_arrow().to_reader()],
)
def test_frames_in_memory(convert):
    check(convert(FRAME))


def test_folder_glob_and_list_keep_the_order_of_their_numbers(tmp_path):
    paths = [tmp_path / f"part-{number}.parquet" for number in range(12)]
    for path, part in zip(paths, FRAME.iter_slices(250), strict=True):
        part.select(part.columns[:: 1 if path is paths[0] else -1]).write_parquet(path)
    FRAME.clear().write_parquet(tmp_path / "part-12.parquet")
    for stray in ("_SUCCESS", ".part-0.parquet.crc", "README.md"):
        (tmp_path / stray).write_text("x")
    for data in (tmp_path, str(tmp_path / "*.parquet"), paths):
        check(data)
        assert ls.evaluate("click", "p", data=data).worst[0]["index"] == losses(FRAME).argmax()
    (tmp_path / "part-13.orc").write_text("x")
    with pytest.raises(ValueError, match=r"part-13.orc: .orc files are not read"):
        ls.evaluate("click", "p", data=tmp_path)


def test_hive_partitions_are_columns(tmp_path):
    frame = FRAME.with_columns(shop=pl.when(pl.col("user") < 9).then(pl.lit("007")).when(pl.col("user") < 20).then(7))
    pq.write_to_dataset(frame.to_arrow(), tmp_path, partition_cols=["country", "click", "shop"])
    check(tmp_path)
    groups = ls.evaluate("click", "p", by="shop", data=tmp_path).groups
    assert {key: group.count for key, group in groups.items()} == dict(frame["shop"].value_counts().rows())


CLASSES = np.random.default_rng(1).dirichlet([1, 1, 1], 500)
CODES = np.random.default_rng(2).integers(0, 3, 500)
CLASS_LOSS = -np.log(CLASSES[np.arange(500), CODES]).mean()


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        (["cat", "dog", "eel"], ["cat", "dog", "eel"]),
        (["Cat ", "DOG", "eel"], ["cat", "dog", "Eel"]),
        (["p0", "p1", "p2"], [0, 1, 2]),
        (["3", "1", "20"], [3, 1, 20]),
        (["007", "7", "x"], ["007", "7", "x"]),
    ],
)
def test_a_column_for_each_class_in_any_order(tmp_path, name, columns, labels):
    frame = pl.DataFrame(CLASSES, columns).with_columns(y=pl.Series(labels).gather(CODES))
    paths = [tmp_path / f"{half}{name}" for half in range(2)]
    WRITERS[name](frame[:200].select(frame.columns[::-1]), paths[0])
    WRITERS[name](frame[200:], paths[1])
    assert ls.evaluate("y", data=paths).log_loss == approx(CLASS_LOSS, rel=1e-12)
    assert ls.evaluate("y", columns, data=paths).log_loss == approx(CLASS_LOSS, rel=1e-12)


@pytest.mark.parametrize("name", ["a.parquet", "a [1].arrow"])
@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 3)])
def test_a_list_column(tmp_path, name, dtype):
    frame = pl.DataFrame({"y": CODES, "p": pl.Series(CLASSES).cast(dtype)})
    WRITERS[name](frame, tmp_path / name)
    assert ls.evaluate("y", data=tmp_path / name).log_loss == approx(CLASS_LOSS, rel=1e-12)


def test_a_list_of_another_length_names_its_row(tmp_path):
    rows = CLASSES.tolist() * 4
    rows[1501] = [0.5, 0.5]
    pl.DataFrame({"y": np.tile(CODES, 4), "p": rows}).write_parquet(tmp_path / "a.parquet", row_group_size=1000)
    with pytest.raises(ValueError, match=r"a.parquet, row 1501 \(from 0\), column 'p'"):
        ls.evaluate("y", "p", data=tmp_path / "a.parquet")


def test_a_saved_index_or_an_id_is_never_a_class(tmp_path):
    frame = pd.DataFrame(np.log(CLASSES), columns=["a", "b", "c"]).assign(y=CODES)
    frame.to_csv(tmp_path / "a.csv")
    assert ls.evaluate("y", data=tmp_path / "a.csv", kind="logits").log_loss == approx(CLASS_LOSS, rel=1e-12)
    with pytest.raises(ValueError, match="'RowId' looks like an id"):
        ls.evaluate("y", data=frame.assign(RowId=1), kind="logits")


@pytest.mark.parametrize(
    ("name", "row"), [("a.parquet", r"2500 \(from 0\)"), ("a.feather", "2500 "), ("a.csv", "2502")]
)
@pytest.mark.parametrize(("column", "value"), [("p", 1.5), ("p", None), ("click", 3), ("click", None), ("w", -1.0)])
def test_a_bad_value_names_file_row_and_column(tmp_path, name, row, column, value):
    WRITERS[name](FRAME, tmp_path / f"1{name}")
    WRITERS[name](FRAME.with_columns(FRAME[column].clone().scatter(2500, value)), tmp_path / f"2{name}")
    with pytest.raises(ValueError, match=f"2{name}, row {row}.*column '{column}'"):
        ls.evaluate("click", "p", sample_weight="w", data=tmp_path)


def test_a_bad_class_names_its_column():
    frame = pl.DataFrame({"y": ["a", "b"], "a": [0.5, 1.0], "b": [0.5, None]})
    with pytest.raises(ValueError, match=r"data, row 1 \(from 0\), column 'b'"):
        ls.evaluate("y", data=frame)


@pytest.mark.parametrize("name", WRITERS)
def test_a_missing_column_lists_those_there_are(tmp_path, name):
    WRITERS[name](FRAME, tmp_path / name)
    with pytest.raises(ValueError, match="no column 'q'; the columns are 'id', 'click', 'p', 'p_new'"):
        ls.evaluate("click", "q", data=tmp_path / name)


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "stream.arrow", "a.csv.gz"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.99])
def test_a_truncated_file_is_named(tmp_path, name, share):
    path = tmp_path / name
    WRITERS[name](FRAME, path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ValueError, match=re.escape(str(path)) + ": .*(truncated|empty)"):
        ls.evaluate("click", "p", data=path)


def test_names_that_differ_only_in_case():
    frame = pa.table({"y": [1], "prob": [0.5], "PROB": [0.25]})
    assert ls.evaluate("Y", "PROB", data=frame).log_loss == approx(np.log(4))
    with pytest.raises(ValueError, match="'Prob' could be any of the columns 'prob', 'PROB'"):
        ls.evaluate("y", "Prob", data=frame)


def test_too_many_columns(monkeypatch):
    monkeypatch.setattr(names, "MOST_COLUMNS", 5)
    with pytest.raises(ValueError, match="7 columns, but the limit is 5"):
        ls.evaluate("click", "p", data=FRAME)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": "absent/*.parquet"}, "no such file"),
        ({"data": np.ones((3, 2))}, "data must be a path"),
        ({"data": FRAME, "by": np.ones(3)}, "by must be a column's name or a list"),
        ({"data": FRAME, "on": "id"}, "no second table"),
        ({"data": FRAME, "shift": True}, "needs .npy, .npz or .safetensors"),
        ({"data": FRAME.clear()}, "no rows"),
    ],
)
def test_requests_that_make_no_sense(arguments, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        ls.evaluate("click", "p", **arguments)


def test_compare_two_columns(tmp_path):
    FRAME.write_parquet(tmp_path / "a.parquet", row_group_size=700)
    result = ls.compare("click", "p", "p_new", cluster="user", data=tmp_path)
    difference = losses(FRAME, "p_new") - losses(FRAME)
    sums = np.bincount(FRAME["user"], difference - difference.mean())
    assert result.difference == approx(difference.mean(), rel=1e-12)
    assert result.stderr == approx(np.sqrt(50 / 49 * (sums**2).sum()) / len(FRAME), rel=1e-10)


def test_a_key_of_two_types_is_not_taken_for_two_keys(tmp_path):
    FRAME.write_parquet(tmp_path / "a.parquet")
    FRAME.write_csv(tmp_path / "b.csv")
    assert len(ls.evaluate("click", "p", by="country", data=tmp_path).groups) == 3
    with pytest.raises(ValueError, match="b.csv: column 'user' is text here, but not in the files before"):
        ls.evaluate("click", "p", by="user", data=tmp_path)


def test_threads_do_not_change_the_sums(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 15_000)
    FRAME.write_csv(tmp_path / "a.csv")
    check(tmp_path)
    reports = [ls.evaluate("click", "p", by="user", data=tmp_path, threads=threads) for threads in (1, 2, 5)]
    assert reports[0].to_dict() == reports[1].to_dict() == reports[2].to_dict()
