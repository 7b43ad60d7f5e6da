"""A column for each label."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from summaries import assert_same, clicks, close, nudged, stderr

import logscore as ls
from logscore.bulk.summary import base

ROWS, LABELS = 400, ["toxic", "spam", "rude"]
Y, P = (each.reshape(ROWS, 3) for each in clicks(3 * ROWS))
Y[:, 1], P[:, 1] = Y[:, 0], P[:, 0] * 0.9  # so that a row's labels are far from independent
LOSSES, SIDE = -np.log(np.where(Y, P, 1 - P)), np.arange(ROWS) % 2
ROW = np.arange(ROWS).repeat(3).reshape(ROWS, 3)


def test_each_label_is_a_group_whatever_the_order_of_the_columns():
    y, pred = pd.DataFrame(Y, columns=LABELS), pd.DataFrame(P, columns=[f"p_{name}" for name in LABELS])
    report = ls.evaluate(y, pred.iloc[:, [2, 0, 1]], multilabel=True)
    assert (report.by_names, list(report.groups), report.count) == (("label",), sorted(LABELS), Y.size)
    for at, name in enumerate(LABELS):
        assert report.groups[name].log_loss == close(log_loss(Y[:, at], P[:, at]))
        assert report.groups[name].stderr == close(stderr(LOSSES[:, at], np.ones(ROWS)))
    assert ls.compare(y, y.mean()[::-1], pred, multilabel=True).log_loss_a == close(
        ls.compare(Y, Y.mean(0), P, multilabel=True).log_loss_a
    )
    assert list(ls.evaluate(Y, P, multilabel=True).groups) == [0, 1, 2]
    assert list(ls.evaluate(Y, pred, multilabel=True).groups) == sorted(pred)


@pytest.mark.parametrize("weights", [None, ROW[:, 0] % 3, ROW % 4 * [1, 2, 3]], ids=["none", "rows", "cells"])
@pytest.mark.parametrize("ignores", [False, True])
def test_a_row_is_one_unit_of_the_standard_error(weights, ignores, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_SAMPLES", 100)
    y = np.where(ignores & (ROW % 5 >= [2, 3, 4]), -1, Y)
    report = ls.evaluate(y, P, multilabel=True, by=SIDE, sample_weight=weights, ignore_index=-1 if ignores else None)
    w = (y >= 0) * (1.0 if weights is None else weights.reshape(ROWS, -1))
    for result, chosen in [
        (report, True),
        (report.by("group").groups[1], SIDE[:, None] == 1),
        (report.by("label").groups[2], np.arange(3) == 2),
        (report.groups[0, 1], (SIDE[:, None] == 0) & (np.arange(3) == 1)),
    ]:
        kept = chosen & (w > 0)
        assert result.log_loss == close(np.average(LOSSES[kept], weights=w[kept]))
        assert (result.stderr, result.clusters) == (close(stderr(LOSSES[kept], w[kept], ROW[kept])), None)


@pytest.mark.parametrize("users", [None, ROW[:, 0] // 7])
@pytest.mark.parametrize("other", [nudged(P), P.mean(0), 0.2], ids=["model", "rates", "constant"])
def test_a_comparison_is_that_of_the_cells(other, users):
    result = ls.compare(Y, P, other, multilabel=True, cluster=users)
    units = ROW.ravel() if users is None else users.repeat(3)
    cells = ls.compare(Y.ravel(), P.ravel(), np.broadcast_to(other, P.shape).ravel(), cluster=units)
    assert (result.difference, *result.interval, result.kl_stderr) == close(
        (cells.difference, *cells.interval, cells.kl_stderr)
    )
    assert ls.compare(None, P, other, multilabel=True).kl == close(cells.kl)


def test_batch_by_batch():
    def fed(rows):
        return ls.Evaluator(multilabel=True).update(Y[rows], P[rows], by=SIDE[rows], ids=ROW[rows, 0], out=out)

    out = {}
    running = pickle.loads(pickle.dumps(fed(slice(3)))).merge(fed(slice(3, None)))
    assert_same(running.result().by("group"), ls.evaluate(Y, P, by=SIDE, ids=ROW[:, 0], multilabel=True).by("group"))
    assert running.result().worst[0] == {
        "index": LOSSES.argmax(),
        "position": divmod(LOSSES.argmax(), 3),
        "id": LOSSES.argmax() // 3,
        "label": LOSSES.argmax() % 3,
        "observed": Y.flat[LOSSES.argmax()],
        "top": P.flat[LOSSES.argmax()] > 0.5,
        "value": close(LOSSES.max()),
    }
    np.testing.assert_allclose(out["log_loss"], LOSSES[3:])


@pytest.mark.parametrize(
    ("y", "pred", "options", "message"),
    [
        (Y[:, 0], P[:, 0], {}, r"a column for each label, but y has shape \(400,\)"),
        (Y, P[:, :2], {}, r"pred has shape \(400, 2\)"),
        (Y, P, {"by": {"label": SIDE}}, "adds the column 'label'"),
        (Y, P, {"cluster": ROW}, "one key for each row"),
        (Y, P, {"axis": 0}, "last axis"),
        (Y, np.where(ROW == 7, [0, 0, 2], P), {"sample_weight": SIDE}, r"pred at sample \(7, 2\)"),
        (pd.DataFrame(Y, columns=LABELS), pd.DataFrame(P, columns=["toxic", "spam", "ham"]), {}, "'rude', 'ham'"),
    ],
)
def test_what_is_refused(y, pred, options, message):
    with pytest.raises(ValueError, match=message):
        ls.evaluate(y, pred, multilabel=True, **options)
