"""Several `by` columns and multilabel tables give from every source what they give from arrays."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from summaries import assert_same, clicks, nudged

import logscore as ls

ROWS, BY, LABELS, PREDS = 240, ["country", "device"], ["toxic", "spam"], ["p_spam", "p_toxic"]
Y, P = (each.reshape(ROWS, 2) for each in clicks(2 * ROWS))
ROW = np.arange(ROWS)
KEYS = {"country": np.array(["br", "fr", "jp"])[ROW // 80], "device": np.array(["ios", "web"])[ROW % 2]}
TABLE = pd.DataFrame({"id": ROW, "user": ROW % 31, **KEYS, "toxic": Y[:, 0], "spam": Y[:, 1]})
TABLE = TABLE.assign(p_toxic=P[:, 0], p_spam=P[:, 1])


@pytest.fixture(params=["pandas", "polars", "dask", "csv", "partitions"])
def data(request, tmp_path):
    if request.param == "csv":
        TABLE.to_csv(tmp_path / "table.csv", index=False)
    elif request.param == "partitions":
        TABLE.to_parquet(tmp_path, partition_cols=["country"])
    frames = {"pandas": TABLE, "polars": pl.from_pandas(TABLE), "dask": dd.from_pandas(TABLE, 3)}
    return frames.get(request.param, tmp_path)


def test_several_columns_and_clusters(data):
    report = ls.evaluate("toxic", "p_toxic", by=BY, cluster="user", data=data)
    expected = ls.evaluate(Y[:, 0], P[:, 0], by=KEYS, cluster=ROW % 31)
    assert_same(report, expected)
    assert_same(report.by("device"), expected.by("device"))
    assert report.inputs["columns"]["by"] == BY
    assert ls.evaluate("toxic", "p_toxic", by=["device"], data=data).by_names == ("device",)


def test_multilabel(data):
    report = ls.evaluate(LABELS, PREDS, by="country", multilabel=True, data=data)
    assert_same(report, ls.evaluate(TABLE[LABELS], P, by=TABLE.country, multilabel=True))
    assert report.by_names == ("country", "label") and report.inputs["left_out"] == 0


def test_dask_collections():
    by = {"country": da.from_array(KEYS["country"], 50), "device": KEYS["device"]}
    assert_same(ls.evaluate(Y[:, 0], P[:, 0], by=by), ls.evaluate(Y[:, 0], P[:, 0], by=KEYS))
    frame = dd.from_pandas(TABLE, 3)
    assert_same(ls.evaluate(frame.toxic, frame.p_toxic, by=frame[BY]), ls.evaluate(Y[:, 0], P[:, 0], by=KEYS))
    for weights in (ROW % 3, Y + 1):
        options = {"multilabel": True, "sample_weight": weights}
        lazy = ls.compare(da.from_array(Y, (70, 1)), 0.2, da.from_array(P, 100), by=by, **options)
        assert_same(lazy, ls.compare(Y, 0.2, P, by=KEYS, **options))


@pytest.mark.parametrize("on", [None, "id"])
def test_columns_from_two_tables_keep_their_order_in_keys_and_outputs(on, tmp_path):
    TABLE[["id", "country", "toxic"]].to_csv(truth := tmp_path / "truth.csv", index=False)
    TABLE[["id", "device", "p_toxic"]].to_csv(data := tmp_path / "preds.csv", index=False)
    report = ls.evaluate("toxic", "p_toxic", by=BY, data=data, truth=truth, on=on, per_sample=tmp_path / "out.parquet")
    assert list(report.groups) == list(ls.evaluate(Y[:, 0], P[:, 0], by=KEYS).groups)
    assert pd.read_parquet(tmp_path / "out.parquet").iloc[:, -3:-1].equals(TABLE[BY])


def test_a_multilabel_submission(tmp_path):
    TABLE[["id", *LABELS]][::-1].to_csv(truth := tmp_path / "solution.csv", index=False)
    submission = TABLE[["id", *PREDS]].set_axis(["id", "spam", "toxic"], axis=1)
    submission.to_csv(data := tmp_path / "submission.csv", index=False)
    options = {"data": data, "truth": truth, "on": "id", "multilabel": True}
    losses = -np.log(np.where(Y, P, 1 - P))
    report = ls.evaluate(None, per_sample=tmp_path / "out.csv", **options)
    assert [report.groups[name].log_loss for name in LABELS] == pytest.approx(losses.mean(0))
    written = pd.read_csv(tmp_path / "out.csv").pivot(index="id", columns="label", values="log_loss")
    np.testing.assert_allclose(written[LABELS], losses)
    submission.assign(toxic=np.where(ROW == 5, 1.5, P[:, 0])).to_csv(data, index=False)
    with pytest.raises(ValueError, match="row 7, column 'toxic'"):
        ls.evaluate(None, **options)


def test_multilabel_tensors_and_list_columns(tmp_path):
    np.savez(path := tmp_path / "both.npz", y=Y, p=P)
    pl.DataFrame({"y": Y.tolist(), "p": P.tolist()}).write_parquet(lists := tmp_path / "lists.parquet")
    for data in (path, lists):
        report = ls.evaluate("y", "p", data=data, multilabel=True, per_sample=tmp_path / "out.npy")
        assert_same(report, ls.evaluate(Y, P, multilabel=True))
        np.testing.assert_allclose(np.load(tmp_path / "out.npy"), -np.log(np.where(Y, P, 1 - P)))


def test_models_are_named_for_their_files(tmp_path):
    paths = [tmp_path / name for name in ("old/p.csv", "new/p.csv", "new/q.csv")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        TABLE.assign(p=nudged(P[:, 0])).to_csv(path, index=False)
    assert ls.compare("toxic", "p", "p", data=paths[:2]).names == ("old", "new")
    assert ls.compare("toxic", "p", "p", data=paths[1:]).names == ("p.csv", "q.csv")
    assert ls.compare("toxic", "P", "p_toxic", data=paths[0]).names == ("p", "p_toxic")


def test_what_is_refused():
    with pytest.raises(ValueError, match="a column twice"):
        ls.evaluate("toxic", "p_toxic", by=["country", "country"], data=TABLE)
    with pytest.raises(TypeError, match="by must be a column's name or a list of names"):
        ls.evaluate("toxic", "p_toxic", by=KEYS, data=TABLE)
