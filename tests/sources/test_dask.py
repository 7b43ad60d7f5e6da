"""Dask arrays and frames, on Dask's own threads and on a cluster of worker processes."""

import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from summaries import assert_same, clicks, nudged, tokens

import logscore as ls
from logscore._errors import BadSample
from logscore.bulk.sources.scheduler import merge_parts

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

Y, P = clicks(2000)
FRAME = pd.DataFrame({"y": Y, "p": P, "q": nudged(P), "w": nudged(P, 2), "user": np.arange(2000) % 70})
FRAME["country"], FRAME["id"] = np.array(["fr", "jp", "br"])[FRAME.user % 3], [f"{i:05}" for i in range(2000)]


def test_arrays_with_unlike_chunks_and_numpy_among_them():
    arguments = {name: FRAME[column].to_numpy() for name, column in (("by", "country"), ("ids", "id"))}
    lazy = ls.evaluate(da.from_array(Y, 700), da.from_array(P, 90), sample_weight=da.from_array(P, 333), **arguments)
    assert_same(lazy, ls.evaluate(Y, P, sample_weight=P, **arguments))
    assert_same(ls.evaluate(Y.tolist(), da.from_array(P[:, None], 300)), ls.evaluate(Y, P))


@pytest.mark.parametrize("chunks", [(2, 7, -1), (1, 9, 4), (-1, 1, -1)])
def test_tokens_chunked_along_every_axis(chunks):
    y, a, b = tokens((3, 20), 9)
    y[:, 15:] = -100
    options = {"kind": "logits", "ignore_index": -100, "cluster": np.arange(3)[:, None]}
    lazy_a, lazy_b = da.from_array(a, chunks), da.from_array(b, chunks)
    assert_same(ls.compare(y, lazy_a, lazy_b, **options), ls.compare(y, a, b, **options))
    swapped = ls.compare(None, lazy_a.swapaxes(1, 2), lazy_b.swapaxes(1, 2), axis=1, kind="logits")
    assert_same(swapped, ls.compare(None, a, b, kind="logits"))


def test_one_hot_rows_and_a_reference_row():
    y, a, _ = tokens((40,), 5)
    found = ls.compare(da.from_array(np.eye(5)[y], 7), np.zeros(5), da.from_array(a, 11), kind="logits")
    assert_same(found, ls.compare(y, np.zeros(5), a, kind="logits"))


def test_frames_series_and_arrays_of_unknown_length():
    lazy, frame = (
        each[(each.id > "00300") & (each.user > 9)] for each in (dd.from_pandas(FRAME, npartitions=10), FRAME)
    )
    expected = ls.evaluate(frame.y, frame.p, by=frame.country, ids=frame.id)
    assert_same(ls.evaluate("y", "p", by="country", ids="id", data=lazy), expected)
    assert_same(ls.evaluate(lazy.y, lazy.p.values, by=lazy.country, ids=lazy.id), expected)


def test_a_frame_with_a_column_for_each_class():
    y, a, _ = tokens((50,), 3)
    frame = pd.DataFrame(a, columns=["oak", "ash", "elm"]).assign(tree=np.array(["oak", "ash", "elm"])[y])
    for pred in (None, ["elm", "oak", "ash"]):
        found = ls.evaluate("tree", pred, data=dd.from_pandas(frame, npartitions=3), kind="logits")
        assert_same(found, ls.evaluate(frame.tree, a, kind="logits", labels=["oak", "ash", "elm"]))


def test_errors_name_the_place():
    p, lazy = np.where(np.arange(2000) == 1234, 7, P), dd.from_pandas(FRAME, npartitions=2)
    with pytest.raises(BadSample, match="pred at sample 1234 is 7"):
        ls.evaluate(Y, da.from_array(p, 500))
    bad = dd.from_pandas(FRAME.assign(p=p), npartitions=2)
    with pytest.raises(BadSample, match="partition 1: pred at sample 234 is 7"):
        ls.evaluate(bad.y, bad.p)
    with pytest.raises(ValueError, match=r"partition 1, row 234 \(from 0\), column 'p': pred is 7"):
        ls.evaluate("y", "p", data=bad)
    with pytest.raises(ValueError, match="no column 'prob'.*'p', 'q'"):
        ls.evaluate("y", "prob", data=lazy)
    with pytest.raises(ValueError, match="same partitions"):
        ls.evaluate(Y, lazy.p)
    with pytest.raises(ValueError, match=r"\(1999,\).*\(2000,\)"):
        ls.evaluate(Y[1:], da.from_array(P, 500))


@pytest.fixture(scope="module")
def address():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options, silence_logs=50) as cluster:
        yield cluster.scheduler_address


def test_collections_stay_on_the_cluster(address):
    client_process = os.getpid()

    def elsewhere(part):
        assert os.getpid() != client_process
        return part

    lazy = dd.from_pandas(FRAME, npartitions=10).map_partitions(elsewhere, meta=FRAME[:0])
    found = ls.compare("y", "p", "q", data=lazy, cluster="user", by="country", sample_weight="w", scheduler=address)
    assert_same(found, ls.compare(Y, FRAME.p, FRAME.q, cluster=FRAME.user, by=FRAME.country, sample_weight=FRAME.w))
    with distributed.Client(address):
        assert_same(ls.evaluate(Y, da.from_array(P, 150).map_blocks(elsewhere, meta=P[:0])), ls.evaluate(Y, P))


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_frame_takes_a_condition_and_writes_its_samples(address, tmp_path, is_remote):
    options = {"where": "user > 9 and id >= '00700'", "ids": "id", "by": "country"}
    lazy, scheduler = dd.from_pandas(FRAME, npartitions=7), address if is_remote else None
    found = ls.evaluate("y", "p", data=lazy, per_sample=tmp_path / "parts.csv", scheduler=scheduler, **options)
    expected = ls.evaluate("y", "p", data=FRAME, per_sample=tmp_path / "whole.csv", **options)
    assert_same(found, expected)
    assert found.inputs == expected.inputs and found.count == ((FRAME.user > 9) & (FRAME.index >= 700)).sum()
    parts = pd.concat(map(pd.read_csv, sorted((tmp_path / "parts.csv").iterdir())), ignore_index=True)
    pd.testing.assert_frame_equal(parts, pd.read_csv(tmp_path / "whole.csv"))


def test_a_worker_dies_midway(address, tmp_path):
    def score(marker, y, p, start):
        try:
            if start == 1000:
                marker.touch(exist_ok=False)
                os._exit(1)
        except FileExistsError:
            pass
        return ls.Evaluator().update(y[start : start + 50], p[start : start + 50], start=start)

    merged = merge_parts([partial(score, tmp_path / "died", Y, P)] * 40, range(0, 2000, 50), address)
    assert (tmp_path / "died").exists()
    assert_same(merged.result(), ls.evaluate(Y, P))


def merged_frame():
    y, p = clicks(20_000)
    truth = pd.DataFrame({"id": range(len(y)), "y": y}).sample(frac=1, random_state=0).reset_index(drop=True)
    both = dd.from_pandas(pd.DataFrame({"id": range(len(y)), "p": p}), 8).merge(dd.from_pandas(truth, 8), on="id")
    return both, pytest.approx(ls.log_loss(y, p), rel=1e-12)


@pytest.mark.parametrize(
    "change",
    [lambda frame: frame, lambda frame: frame[frame.p > 0].shuffle("id"), lambda frame: frame.drop_duplicates()],
)
def test_series_of_one_frame_stay_paired(change):
    both, loss = merged_frame()
    both = change(both)
    assert ls.evaluate(both.y, both.p).log_loss == loss
    assert ls.compare(both.y.astype(float), both.p / 2, both[["p"]], by=both.id % 3).log_loss_b == loss


def test_arrays_from_separate_shuffles_are_refused():
    both, loss = merged_frame()
    with pytest.raises(ValueError, match="y and pred come from separate shuffles.*persist"):
        ls.evaluate(both.y.to_dask_array(lengths=True), both.p.to_dask_array(lengths=True))
    both = both.persist()
    assert ls.evaluate(both.y.to_dask_array(lengths=True), both.p.to_dask_array(lengths=True)).log_loss == loss
