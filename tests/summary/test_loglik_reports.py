"""Summaries of each token's log-probability, in arrays and in lists of any length."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sequences import BYTES, COUNTED, DOCUMENT, MASK, A, B, Y, logliks, ragged
from summaries import assert_same, clicks, close, nudged

import logscore as ls
from logscore.bulk.summary import base

LOGLIK = {"kind": "loglik"}
LA, LB = logliks(A), logliks(B)
SIDE = np.array(list("xyxyxy"))
OF_ONE = ("count", "clusters", "log_loss", "stderr", "perplexity", "bits_per_byte", "impossible", "quantiles")
OF_TWO = (
    "count",
    "clusters",
    "log_loss_a",
    "log_loss_b",
    "difference",
    "stderr",
    "perplexity_ratio",
    "bits_per_byte_b",
)
LISTS = {
    "lists": list,
    "arrays": lambda rows: list(map(np.array, rows)),
    "arrow": lambda rows: pa.chunked_array([pa.array([rows[0], *rows])[1:3], pa.array(rows[2:])]),
    "polars": pl.Series,
    "pandas": pd.Series,
    "pandas with arrow": lambda rows: pa.array(rows).to_pandas(types_mapper=pd.ArrowDtype),
}


def assert_alike(found, expected, names):
    assert list(found.groups) == list(expected.groups)
    for own, other in ((found, expected), *zip(found.groups.values(), expected.groups.values(), strict=True)):
        for name in names:
            assert getattr(own, name) == close(getattr(other, name)), name


def from_logits(*preds, **options):
    options |= {"kind": "logits", "shift": True, "mask": MASK, "cluster": DOCUMENT, "lengths": BYTES}
    return (ls.evaluate if len(preds) == 1 else ls.compare)(Y, *preds, by=SIDE[:, None], **options)


@pytest.mark.parametrize("wrap", [np.asarray, lambda values: da.from_array(values, (4, 3))])
def test_arrays_give_what_the_logits_do(wrap):
    options = {"mask": COUNTED, "cluster": DOCUMENT, "lengths": BYTES[:, 1:], "by": SIDE[:, None], "base": 2}
    a, b = (wrap(np.where(COUNTED, each, 7)) for each in (LA, LB))
    report, result = ls.evaluate(None, a, **LOGLIK, **options), ls.compare(None, a, b, **LOGLIK, **options)
    assert_alike(report, from_logits(A, base=2), OF_ONE)
    assert_alike(result, from_logits(A, B, base=2), OF_TWO)
    assert_same(result.delta_p, from_logits(A, B).delta_p)
    differences = np.where(COUNTED, LA - LB, -np.inf)
    assert result.worst[0]["position"] == np.unravel_index(differences.argmax(), differences.shape)
    assert result.worst[0]["value"] == close(differences.max() / np.log(2))


def test_what_does_not_apply_is_none_and_is_not_shown():
    report, result = ls.evaluate(None, LA, by=Y[:, 1:] % 2, **LOGLIK), ls.compare(None, LA, LB, by=DOCUMENT, **LOGLIK)
    assert {report.accuracy, report.ece, report.calibration, report.normalized_entropy, report.reliability} == {None}
    assert {result.kl, result.kl_stderr, result.kl_quantiles, result.kl_infinite, result.same_top} == {None}
    for each in (report, result):
        assert "perplexity" in str(each) and not {"KL", "n/a", "accuracy", "entropy", "top"} & set(str(each).split())
        assert each.to_frame().notna().all().all() and each.plot() and each.to_dict()["groups"]


@pytest.mark.parametrize("size", [3, 12, None])
@pytest.mark.parametrize("form", LISTS)
def test_a_list_is_a_document_and_a_cluster(form, size, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_SAMPLES", size or base.BLOCK_SAMPLES)
    a, b, lengths = (LISTS[form](ragged(each)) for each in (LA, LB, BYTES))
    options = {"by": SIDE, "lengths": lengths, "ids": pl.Series(list("abcdef")), **LOGLIK}
    report = ls.evaluate(None, a, **options)
    assert_alike(report, from_logits(A), OF_ONE)
    weights = DOCUMENT % 3
    assert_alike(
        ls.compare(None, a, b, sample_weight=weights[:, 0], **options), from_logits(A, B, sample_weight=weights), OF_TWO
    )
    for record in report.worst:
        row, token = record["position"]
        assert (record["value"], record["id"]) == (-ragged(LA)[row][token], "abcdef"[row])


def test_lists_of_masks_weights_keys_and_ids():
    lists = {"mask": COUNTED.tolist(), "sample_weight": BYTES[:, 1:], "ids": Y[:, 1:].tolist()}
    arrays = {name: np.array(each) for name, each in lists.items()} | LOGLIK
    a, by = np.where(COUNTED, LA, None).tolist(), {"side": SIDE[:, None].tolist()}
    assert_same(
        ls.evaluate(None, a, by=by, **lists, **LOGLIK), ls.evaluate(None, LA, by=by, cluster=DOCUMENT, **arrays)
    )
    found = ls.evaluate(None, a, by=(Y[:, 1:] % 2).tolist(), cluster=SIDE, **lists, **LOGLIK)
    assert_same(found, ls.evaluate(None, LA, by=Y[:, 1:] % 2, cluster=SIDE[:, None], **arrays))


def test_documents_count_on_across_batches_and_merges():
    parts = [ls.Evaluator(**LOGLIK).update(None, ragged(LA)[rows]) for rows in (slice(4), slice(4, 5), slice(5, 6))]
    assert not parts[1].seen
    merged = pickle.loads(pickle.dumps(parts[0])).merge(pickle.loads(pickle.dumps(parts[1]))).merge(parts[2])
    assert_same(merged.result(), ls.evaluate(None, ragged(LA), **LOGLIK))


@pytest.mark.parametrize("rate", [1, 0.003])
def test_of_two_outcomes_the_tests_are_those_of_the_probabilities(rate):
    y, p = clicks(3000)
    y, by = y * (np.random.default_rng(1).random(len(y)) < rate), np.arange(len(y)) % 7
    a, b = p * rate, np.where(by == 3, p**0.3, nudged(p)) * rate
    full = ls.compare(y, a, b, by=by)
    result = ls.compare(None, *(np.log(np.where(y, each, 1 - each)) for each in (a, b)), by=by, **LOGLIK)
    assert result.interval == close(full.interval, 0.02) and result.verdict() == full.verdict()
    assert (result.regressions(), result.untested()) == (full.regressions(), full.untested())
    assert (3 in result.regressions()) == (rate == 1)


def test_certain_and_impossible_tokens():
    result = ls.compare(None, [[0, -1, -np.inf], [-2.0]], [[-1, 0, -np.inf], [-np.inf]], **LOGLIK)
    assert (result.impossible_a, result.impossible_b, result.worst[0]["position"]) == (1, 2, (1, 0))
    assert ls.evaluate(None, [-np.inf], eps=1e-3, **LOGLIK).log_loss == close(np.log(1e3))
    assert ls.compare(None, np.tile([0, -1.0], 99), np.tile([-0.5, -2], 99), **LOGLIK).verdict() == "worse"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"pred_b": [[-1], [-1, -2, -3]], "ids": ["p", "q"]},
            "at sample 0 has 1 tokens for the document 'p', but pred_a has 2",
        ),
        ({"pred_b": [[-1, -2], [-1, 0.5]]}, r"pred_b at sample \(1, 1\) is 0.5"),
        ({"pred_b": [[-1, -2], [None, -1]]}, r"pred_b at sample \(1, 0\) is a NaN"),
        ({"pred_b": [[-1, -2], None]}, "pred_b at sample 1 is null"),
        ({"pred_b": [[-1, -2]]}, "pred_b has 1 documents, but pred_a has 2"),
        ({"pred_a": [[[-1, -2]]], "pred_b": [[[-1, -2]]]}, "lists of lists"),
        ({"pred_b": [-1, -2]}, "so pred_b needs the same"),
        ({"by": [[0, 1], [0, 1]]}, "name the documents with cluster="),
        ({"by": [0, 1, 2, 3]}, "one value or one list for each of the 2 documents"),
        ({"lengths": [7, 9]}, "needs a list for each document"),
        ({"y": [1, 0]}, "y= has no effect"),
        ({"shift": True}, "shift= has no effect"),
        ({"ignore_index": -100}, "leave tokens out with mask="),
        ({"axis": 0}, "axis= has no effect"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ls.compare(**{"y": None, "pred_a": [[-1, -2], [-3, -4]], "pred_b": [[-1, -2], [-3, -5]]} | LOGLIK | options)


@pytest.mark.parametrize("lazy", [np.asarray, da.from_array])
@pytest.mark.parametrize("shape", [(2, 1), (2,), (1, 2)])
def test_one_models_tokens_are_not_spread_over_the_others(shape, lazy):
    with pytest.raises(ValueError, match="only on the same tokens"):
        ls.compare(None, lazy(-np.ones((2, 2))), -np.ones(shape), **LOGLIK)
    assert ls.compare(None, lazy(-np.ones((2, 2))), -3.0, **LOGLIK).difference == 2


def test_weights_of_a_square_batch_must_say_which_way_they_go():
    square = np.array([[-1.0, -2], [-3, -5]])
    with pytest.raises(ValueError, match=r"sample_weight has shape \(2,\).*\(2, 1\).*\(1, 2\)"):
        ls.evaluate(None, square, sample_weight=[1, 0], **LOGLIK)
    assert ls.evaluate(None, square, sample_weight=[[1], [0]], **LOGLIK).log_loss == 1.5


def test_an_empty_batch_among_lists():
    running = ls.Evaluator(**LOGLIK).update(None, [[-1.0]]).update(None, []).update(None, [[-2.0, -3.0]])
    assert (running.result().log_loss, running.result().clusters) == (2, 2)


@pytest.mark.parametrize("on", [None, "name"])
def test_files_that_name_other_tokens(on, tmp_path):
    paths, options = [tmp_path / "a.jsonl", tmp_path / "b.parquet"], {"ids": "tok", "on": on, **LOGLIK}
    frame = pl.DataFrame({"name": ["x", "y"], "lp": [[-1.0], [-2.0, -3.0]], "tok": [["a"], ["b", "c"]]})
    frame.write_ndjson(paths[0])
    frame.write_parquet(paths[1])
    assert ls.compare(None, "lp", "lp", data=paths, **options).difference == 0
    frame.with_columns(pl.col("tok").list.reverse()).write_parquet(paths[1])
    with pytest.raises(ValueError, match=r"b\.parquet, row 1.*token 'c' where model a has 'b'"):
        ls.compare(None, "lp", "lp", data=paths, **options)
