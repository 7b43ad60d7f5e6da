"""Sequences of tokens: shift, mask, lengths, temperature, classes, and where the worst samples are."""

import pickle
import tracemalloc

import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sequences import BYTES, CLASSES, COUNTED, DOCUMENT, MASK, A, B, Y, bound, logliks, spoilt
from summaries import assert_same, check_comparison, check_report, clicks, close, tokens

import logscore as ls
from logscore.bulk.summary import base

SHIFTED = {"kind": "logits", "shift": True}
PER_TOKEN = {"mask": MASK, "lengths": spoilt(BYTES, -1), "cluster": DOCUMENT, "ids": Y + 100, "by": Y % 2}
PADDED = spoilt(Y, -100), spoilt(A, np.nan), spoilt(B, np.nan)


@pytest.fixture(params=[5, 20, None])
def blocks(request, monkeypatch):
    for name in ("BLOCK_SAMPLES", "LARGEST_BLOCK") if request.param else ():
        monkeypatch.setattr(base, name, request.param)


def test_padding_on_either_side_is_never_scored(blocks):
    weights = BYTES / 2
    report = ls.evaluate(*PADDED[:2], sample_weight=spoilt(weights, np.nan), **SHIFTED, **PER_TOKEN | {"cluster": None})
    check_report(report, Y[:, 1:], A[:, :-1], weights[:, 1:], COUNTED)
    check_report(report.groups[1], Y[:, 1:], A[:, :-1], weights[:, 1:], COUNTED & (Y[:, 1:] % 2 == 1))
    result, clusters = ls.compare(*PADDED, **SHIFTED, **PER_TOKEN, base=None), np.broadcast_to(DOCUMENT, COUNTED.shape)
    check_comparison(result, Y[:, 1:], A[:, :-1], B[:, :-1], kept=COUNTED, clusters=clusters, is_large=False)


@pytest.mark.parametrize("unit", [None, 2])
def test_bits_per_byte(unit):
    result = ls.compare(*PADDED, **SHIFTED, **PER_TOKEN, base=unit)
    report = ls.evaluate(*PADDED[:2], **SHIFTED, **PER_TOKEN, base=unit)
    for key, kept in ((None, COUNTED), (0, COUNTED & (Y[:, 1:] % 2 == 0))):
        a, b = (-logliks(each)[kept].sum() / np.log(2) / BYTES[:, 1:][kept].sum() for each in (A, B))
        pair, one = (each if key is None else each.groups[key] for each in (result, report))
        assert (pair.bits_per_byte_a, pair.bits_per_byte_b, one.bits_per_byte) == close((a, b, a))
    assert report.to_frame().bits_per_byte[0] == close(a) and "bits per byte" in str(result)
    assert ls.evaluate(Y, A, kind="logits").bits_per_byte is None


def test_batches_pickles_and_dask_agree(blocks):
    def fed(rows, **options):
        per_token = {name: each[rows] for name, each in PER_TOKEN.items()}
        running = ls.Comparer(**SHIFTED).update(*(each[rows] for each in PADDED), **per_token, **options)
        return pickle.loads(pickle.dumps(running))

    whole = ls.compare(*PADDED, **SHIFTED, **PER_TOKEN)
    assert_same(fed(slice(2)).merge(fed(slice(2, None))).result(), whole)
    assert_same(fed(slice(2, None), start=16).merge(fed(slice(2), start=0)).result(), whole)


def test_dask_chunks_may_end_within_a_sequence():
    y, a, b = PADDED
    lazy = ls.compare(y, da.from_array(a, (4, 4, -1)), b, **SHIFTED, **PER_TOKEN)
    assert_same(lazy, ls.compare(*PADDED, **SHIFTED, **PER_TOKEN))
    with pytest.raises(ValueError, match=r"y at sample \(1, 5\) is the unknown label -100"):
        ls.evaluate(y[[3, 1]], da.from_array(A[[3, 1]], (1, 4, -1)), **SHIFTED)
    with pytest.raises(ValueError, match=r"has shape \(6, 1\)"):
        ls.evaluate(Y[:, :6], da.from_array(A[:, :6]), kind="logits", cluster=np.arange(6))


def test_the_logits_are_not_copied():
    logits = np.zeros((2, 64, 20_000), np.float32)
    y, mask = np.zeros((2, 64), int), np.ones((2, 64), int)
    tracemalloc.start()
    ls.compare(y, logits, logits, mask=mask, lengths=mask, temperature=2, classes=19_000, **SHIFTED)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 5


@pytest.mark.parametrize("classes", [2, 7, 35])
def test_temperature_and_classes(classes):
    y, options = Y % classes, {"kind": "logits", "temperature": 1.7, "classes": classes}
    a, b = A[..., :classes] / 1.7, B[..., :classes] / 1.7
    assert_same(ls.evaluate(y, A, **options), ls.evaluate(y, a, kind="logits"))
    assert_same(ls.compare(y, A, B[..., :36], **options), ls.compare(y, a, b, kind="logits"))


def test_temperature_of_log_odds():
    y, p = clicks(40_000)
    logits = special.logit(p)
    assert_same(ls.evaluate(y, 2 * logits, kind="logits", temperature=2), ls.evaluate(y, logits, kind="logits"))


@pytest.mark.parametrize(("classes", "dtype"), [(5, float), (3000, np.float16), (3000, ml_dtypes.bfloat16)])
def test_the_worst_say_where_they_are_and_what_was_preferred(classes, dtype):
    batches = [tokens(shape, classes, seed) for seed, shape in enumerate([(3, 5), (2, 8), (4, 3)])]
    batches = [(y, a.astype(dtype), (a + 9 * (b - a)).astype(dtype)) for y, a, b in batches]
    one, two = ls.Evaluator(**SHIFTED, worst=4), ls.Comparer(**SHIFTED, worst=4)
    for y, a, b in batches:
        one.update(y, a, ids=-y)
        two.update(y, a, b, ids=-y, by=y % 2)
    y, a, b = ([row for batch in batches for row in batch[at]] for at in range(3))
    for record in (*one.result().worst, *two.result().worst, *two.result().groups[1].worst):
        row, at = record["position"]
        assert record["index"] == sum(len(each) - 1 for each in y[:row]) + at
        assert record["label"] == -record["id"] == y[row][at + 1]
        assert record.get("top", record.get("top_a")) == a[row][at].astype(float).argmax()
        assert "top" in record or record["top_b"] == b[row][at].astype(float).argmax()
    assert "position" in str(two.result()) and "top b" in str(two.result())


def test_the_worst_name_their_classes():
    frame = pd.DataFrame({"oak": [0.1, 0.8], "ash": [0.7, 0.1], "elm": [0.2, 0.1]})
    running = ls.Evaluator().update(["oak", "oak"], frame).update(["ash"], frame[["elm", "ash", "oak"]][1:] ** 1)
    assert [(each["label"], each["top"]) for each in running.result().worst] == [
        ("oak", "ash"),
        ("ash", "oak"),
        ("oak", "oak"),
    ]
    assert ls.evaluate(["no"], [0.9], labels=["no", "yes"]).worst[0].items() >= {"label": "no", "top": "yes"}.items()
    assert ls.evaluate([0.25], [0.2]).worst[0].items() >= {"label": 0.25, "top": 0}.items()
    assert ls.evaluate([[0, 0, 1]], frame[:1].to_numpy()).worst[0].items() >= {"label": 2, "top": 1}.items()
    worst = ls.evaluate(frame > 0.15, frame, multilabel=True).worst[0]
    assert worst.items() >= {"position": (0, 2), "label": "elm", "observed": 1, "top": 0}.items()


def test_notes_on_samples_that_are_no_longer_the_worst_are_dropped():
    running = ls.Evaluator(kind="loglik", worst=3)
    for step in range(50):
        running.update(None, -np.arange(3.0 * step, 3 * step + 3), ids=["a", "b", f"c{step}"])
    assert running._totals.moments.notebook.size < 20
    assert running.result().worst[0] == {"index": 149, "position": (149,), "id": "c49", "value": 149}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": np.arange(6)}, r"by has shape \(6,\).*each sequence has shape \(6, 1\).*each position has \(1, 6\)"),
        ({"cluster": list("abcdef")}, r"each sequence has shape \(6, 1\)"),
        ({"ids": pd.Series(range(6))}, r"each sequence has shape \(6, 1\)"),
        ({"lengths": np.full((6, 1), 99)}, "needs the bytes of each token"),
        ({"lengths": np.where(np.eye(6, k=4), np.nan, 1)}, r"lengths at sample \(0, 4\) is not a number of bytes"),
        ({"mask": np.where(np.eye(6, k=-5), -np.inf, 0)}, r"mask at sample \(5, 0\) is neither 0 for padding nor 1"),
        ({"mask": np.ones((6, 5))}, r"mask has shape \(6, 5\).*shape \(6, 6\) before the shift"),
        ({"sample_weight": np.where(np.eye(6, k=3), -1, 1)}, r"sample_weight at sample \(0, 3\) is -1"),
        ({"sample_weight": pd.Series(np.ones(6), name="attention_mask")}, "padding from a prompt; give it as mask="),
        ({"classes": 41}, "classes=41 is more than the 40 that pred has"),
        ({"classes": 1}, "at least 2"),
        ({"classes": 3}, r"y at sample \(0, 1\) is the unknown label"),
        ({"kind": "counts", "temperature": 2}, "divides logits"),
        ({"multilabel": True}, "not for multilabel"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ls.evaluate(Y[:, :6], A[:, :6], **SHIFTED | options)


def test_a_bad_logit_is_named_where_it_is_and_not_at_the_padding():
    a = PADDED[1].copy()
    a[2, 4, 7] = np.inf
    for options in (SHIFTED, {"kind": "logits"}):
        with pytest.raises(ValueError, match=r"pred_b at sample \(2, 4\) has inf at class 7"):
            ls.compare(PADDED[0], PADDED[2], a, mask=MASK, **options)


class TestTopK:
    BASE = ls.top_k(2 * PADDED[1], 5, y=PADDED[0], shift=True, mask=MASK, temperature=2)
    ROWS = 2 * PADDED[2]

    @pytest.mark.parametrize("repeated", [{}, {"shift": True, "mask": MASK, "temperature": 2}])
    @pytest.mark.parametrize("y", [None, PADDED[0]])
    def test_figures(self, y, repeated, blocks):
        options = {"kind": "logits", "lengths": BYTES, "cluster": DOCUMENT, "base": 2, "eps": 1e-30}
        result = ls.compare(y, self.BASE, self.ROWS, **options, **repeated)
        full = ls.compare(*PADDED, shift=True, mask=MASK, **options)
        kl, tail = (each[COUNTED] for each in bound(A[:, :-1], B[:, :-1], 5))
        assert (result.kl, result.tail_mass) == close((kl.mean() / np.log(2), tail.mean())) and result.kl < full.kl
        for name in ("count", "log_loss_a", "log_loss_b", "stderr", "same_top", "bits_per_byte_a"):
            assert getattr(result, name) == close(getattr(full, name))
        worst = result.worst[0]
        at = worst["position"]
        assert (worst["label"], worst["top_a"], worst["top_b"]) == (Y[:, 1:][at], A[at].argmax(), B[at].argmax())
        assert result.to_dict()["kl_is_lower_bound"] and not full.to_dict()["kl_is_lower_bound"]
        assert "a lower bound" in str(result) and "bound" not in str(full)

    def test_batches_and_dask(self):
        whole, running = (
            ls.compare(None, self.BASE, self.ROWS, kind="logits", by=DOCUMENT % 2),
            ls.Comparer(kind="logits"),
        )
        for rows in (slice(4), slice(4, None)):
            running = pickle.loads(
                pickle.dumps(running.update(None, self.BASE[rows], self.ROWS[rows], by=DOCUMENT[rows] % 2))
            )
        assert_same(running.result(), whole)
        assert_same(
            ls.compare(None, self.BASE, da.from_array(self.ROWS, (4, 5, -1)), kind="logits", by=DOCUMENT % 2), whole
        )
        with pytest.raises(ValueError, match="earlier ones had.*from a TopK"):
            running.update(Y, A, B, by=DOCUMENT)

    def test_ignored_labels_and_no_labels(self):
        y = np.where(Y < 9, -100, Y)
        base, options = ls.top_k(A, CLASSES, y=y, ignore_index=-100), {"kind": "logits", "ignore_index": -100}
        for result in (ls.compare(y, base, B, kind="logits"), ls.compare(None, base, B, **options)):
            assert (result.kl, result.difference) == close(
                tuple(getattr(ls.compare(y, A, B, **options), name) for name in ("kl", "difference"))
            )
        assert "at least" in str(ls.compare(None, ls.top_k(A, 3), B, kind="logits"))
        with pytest.raises(ValueError, match="the TopK has no labels"):
            ls.compare(Y, ls.top_k(A, 3), B, kind="logits")

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"temperature": 1}, "temperature=1 disagrees with the TopK, which was made with temperature=2"),
            ({"ignore_index": 3}, "ignore_index=3 disagrees with the TopK, which was made without"),
            ({"classes": 39}, "classes=39 disagrees"),
            ({"y": Y[::-1]}, r"y at sample \(0, 4\) is not the label"),
            ({"mask": np.ones_like(MASK)}, r"mask at sample \(0, 1\) disagrees"),
            ({"pred_b": B[:, :-1]}, r"samples of shape \(6, 9\), but those of pred_b are of shape \(6, 8\)"),
            ({"pred_b": B[..., :-1]}, "pred_b has 39 classes"),
            ({"pred_b": np.where(B[3, 2, 1] == B, np.nan, B)}, r"pred_b at sample \(3, 2\) has a NaN"),
        ],
    )
    def test_a_call_that_disagrees(self, options, message):
        with pytest.raises(ValueError, match=message):
            ls.compare(**{"y": None, "pred_a": self.BASE, "pred_b": self.ROWS, "kind": "logits"} | options)
