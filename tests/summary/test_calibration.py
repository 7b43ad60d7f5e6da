"""Accuracy, reliability and the split of the log loss, against scikit-learn and plain NumPy."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression
from summaries import assert_same, binary_rows, clicks, close, tokens

import logscore as ls

NEW = ("accuracy", "ece", "uncertainty", "discrimination", "miscalibration")


def check_curve(report, y, p, w=None, rel=1e-10):
    """The bins are runs of the sorted samples, so their counts say which samples each holds."""
    w, order = np.ones(len(y)) if w is None else w, np.argsort(p)
    runs = np.split(order, np.cumsum([each["count"] for each in report.reliability]))
    assert len(runs.pop()) == 0 and len(runs) <= 20
    predicted, observed = (np.array([np.average(x[run], weights=w[run]) for run in runs]) for x in (p, y))
    assert [each["predicted"] for each in report.reliability] == close(predicted.tolist(), rel)
    assert [each["observed"] for each in report.reliability] == close(observed.tolist(), rel)
    assert report.ece == close(np.average(abs(predicted - observed), weights=[w[run].sum() for run in runs]), 100 * rel)


def recalibrated_loss(y, p, w=None):
    fitted = IsotonicRegression().fit_transform(p, y, sample_weight=w)
    return np.average(-special.xlogy(y, fitted) - special.xlog1py(1 - y, -fitted), weights=w)


@pytest.mark.parametrize(("centre", "slope", "bias"), [(0, 1, 0), (0, 2, 0), (-7.5, 1, 0.5), (6, 0.7, 1), (0, 12, 0)])
def test_binary_figures_agree_with_scikit_learn(centre, slope, bias):
    rng = np.random.default_rng(3)
    truth = rng.normal(centre, 1.2, 1_000_000)
    y, z = rng.random(len(truth)) < special.expit(truth), centre + slope * (truth - centre) + bias
    report, p = ls.evaluate(y, z, kind="logits"), special.expit(z)
    entropy, least = stats.entropy([y.mean(), 1 - y.mean()]), recalibrated_loss(y.astype(float), z)
    assert report.accuracy == close(np.mean((z > 0) == y)) and report.uncertainty == close(entropy)
    assert report.miscalibration == pytest.approx(report.log_loss - least, abs=min(2e-4, entropy / 100))
    assert report.uncertainty - report.discrimination + report.miscalibration == close(report.log_loss)
    assert [each["count"] for each in report.reliability] == pytest.approx([50_000] * 20, rel=0.3)
    if slope < 10:  # otherwise the probabilities round to 1
        check_curve(report, y, p)
        observed, predicted = calibration_curve(y, p, n_bins=20, strategy="quantile")
        assert [each["predicted"] for each in report.reliability] == pytest.approx(predicted, rel=0.04)
        assert report.ece == pytest.approx(np.mean(abs(observed - predicted)), rel=0.1)


def test_a_small_case_in_closed_form():
    report = ls.evaluate([0, 1, 0, 1, 1], [0.3, 0.3, 0.5, 0.9, 0.9], base=2)
    assert report.accuracy == 0.8  # the tie goes to class 0
    assert [tuple(each.values()) for each in report.reliability] == [(2, 0.3, 0.5), (1, 0.5, 0), (2, 0.9, 1)]
    assert report.ece == close((0.4 + 0.5 + 0.2) / 5)
    assert report.uncertainty == close(stats.entropy([2, 3], base=2))
    assert report.log_loss - report.miscalibration == close(0.6 * stats.entropy([1, 2], base=2))


def test_certain_predictions():
    report = ls.evaluate([0, 1, 1], [0.0, 1.0, 0.0])
    assert [tuple(each.values()) for each in report.reliability] == [(2, 0, 0.5), (1, 1, 1)]
    assert report.miscalibration == math.inf and report.discrimination == close(stats.entropy([1, 2]) - math.log(4) / 3)
    assert [getattr(ls.evaluate([1, 1], [1.0, 1.0]), name) for name in NEW] == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_groups_weights_and_soft_labels(soft, weighted):
    y, p = clicks(90_000)
    y, by = 0.9 * y + 0.05 if soft else y, np.arange(len(y)) % 7
    w = np.random.default_rng(0).integers(0, 4, len(y)) / 3 if weighted else np.ones(len(y))
    report = ls.evaluate(y, p, by=by, sample_weight=w if weighted else None)
    for each, kept in ((report, w > 0), (report.groups[3], (w > 0) & (by == 3))):
        check_curve(each, y[kept], p[kept], w[kept])
        assert each.accuracy == close(np.average(np.where(p > 0.5, y, 1 - y)[kept], weights=w[kept]))
        assert each.log_loss - each.miscalibration == pytest.approx(
            recalibrated_loss(y[kept], p[kept], w[kept]), abs=1e-3
        )
    assert report.groups.columns()["ece"][3] == report.groups[3].ece


def test_batches_with_and_without_weights():
    y, p = clicks(2000)
    running = ls.Evaluator().update(y[:500], p[:500]).update(y[500:], p[500:], sample_weight=1e9)
    check_curve(pickle.loads(pickle.dumps(running)).result(), y, p, np.where(np.arange(2000) < 500, 1, 1e9))


@pytest.mark.parametrize("kind", ["probs", "logits", "counts"])
@pytest.mark.parametrize("one_hot", [False, True])
def test_two_columns_get_the_binary_figures(kind, one_hot):
    y, p = clicks(5000)
    rows = binary_rows(p) if kind == "logits" else np.exp(binary_rows(p)) * (7 if kind == "counts" else 1)
    found, expected = ls.evaluate(np.eye(2)[y] if one_hot else y, rows, kind=kind), ls.evaluate(y, p)
    for name in (*NEW, "calibration", "reliability"):
        assert_same(getattr(found, name), getattr(expected, name))


def test_two_named_columns_in_either_order():
    y, p = clicks(500)
    for order in (["p0", "p1"], ["p1", "p0"]):
        check_curve(ls.evaluate(y, pd.DataFrame({"p0": 1 - p, "p1": p})[order]), y, p)


@pytest.mark.parametrize("classes", [3, 20, 300, 20_000])
@pytest.mark.parametrize("kind", ["logits", "probs", "counts"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_top_class(classes, kind, order):
    y, z, _ = tokens((max(40, 30_000 // classes),), classes)
    z[::7] *= 400  # too far apart for the vector form's first pass
    z[1::7, 1] = z[1::7, 2] = z[1::7].max(1) + 1
    p, y[1::14], y[2::9] = special.softmax(z, -1), 2, -100
    pred, kept = np.asarray({"logits": z, "probs": p, "counts": p * 1e300}[kind], order=order), y >= 0
    report = ls.evaluate(y, pred, kind=kind, ignore_index=-100, eps=0.01)
    right = (z.argmax(1) == y)[kept]
    assert report.accuracy == close(right.mean()) and report.miscalibration is None
    assert report.log_loss == close(ls.log_loss(y, pred, kind=kind, ignore_index=-100, eps=0.01))
    weights = [each["count"] for each in report.reliability]
    assert np.average([each["predicted"] for each in report.reliability], weights=weights) == close(
        p.max(1)[kept].mean()
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_the_curve_of_the_top_class_with_soft_rows(dtype):
    _, z, other = tokens((400,), 6)
    z, y = z.astype(dtype), special.softmax(other, -1)
    p = special.softmax(z.astype(float), -1)
    report = ls.evaluate(y, z, kind="logits")
    check_curve(report, y[np.arange(400), z.argmax(1)], p.max(1), rel=1e-10 if dtype is np.float64 else 1e-6)


@pytest.mark.parametrize("groups", [1, 5, 200])
def test_threads_change_no_bit(groups):
    y, p = clicks(1_500_000)
    by, w = np.arange(len(y)) % groups, 1 + np.sin(np.arange(len(y))) ** 2
    one, three = (ls.evaluate(y, p, by=by, sample_weight=w, threads=threads).to_dict() for threads in (1, 3))
    assert one == three


def test_too_many_groups_keep_their_accuracy():
    y, p = clicks(60_000)
    by = np.arange(len(y)) // 3
    first = ls.Evaluator().update(y[:300], p[:300], by=by[:300])
    rest = pickle.loads(pickle.dumps(ls.Evaluator().update(y[300:], p[300:], by=by[300:])))
    for report in (ls.evaluate(y, p, by=by), first.merge(rest).result()):
        assert report.groups.columns()["accuracy"] == close(((p > 0.5) == y).reshape(-1, 3).mean(1))
        assert report.groups[5].reliability is report.groups[5].miscalibration is None
        check_curve(report, y, p)


def test_widely_spread_values_are_pooled_and_lose_nothing_else():
    """A page for each sample would take 200 MB for the quantiles, and as much for the bins."""
    rng = np.random.default_rng(0)
    p, by = 10.0 ** rng.uniform(-300, 0, 450_000), rng.integers(1500, size=450_000)
    y = np.zeros(len(p), np.int8)
    report, plain = ls.evaluate(y, p, by=by), ls.evaluate(y, p)
    assert (report.quantiles, report.worst) == (plain.quantiles, plain.worst)
    assert_same(report.reliability, plain.reliability)
    group = report.groups[7]
    assert list(group.quantiles) == [0, 1] and group.reliability is None and len(group.worst) == 10
    assert group.accuracy == close(np.mean(p[by == 7] <= 0.5))


def test_summaries_whose_two_columns_stand_in_opposite_orders():
    y, p = clicks(1000)
    labels, pred = pd.DataFrame({"a": 1 - y, "b": y}), pd.DataFrame({"a": 1 - p, "b": p})
    second = ls.Evaluator().update(labels[500:][["b", "a"]], pred[500:][["b", "a"]], sample_weight=2)
    report = ls.Evaluator().update(labels[:500], pred[:500]).merge(second).result()
    w = 1.0 + (np.arange(1000) >= 500)
    check_curve(report, y, p, w)
    assert report.inputs["positive"] == "b" and report.accuracy == close(np.average((p > 0.5) == y, weights=w))


def test_the_positive_one_of_two_named_columns_is_shown():
    y, pred = ["click", "none", "none"], pd.DataFrame({"none": [0.2, 0.3, 0.4], "click": [0.8, 0.7, 0.6]})
    for labels, positive, ratio in ((None, "none", 0.45), (["none", "click"], "click", 2.1)):
        report = ls.evaluate(y, pred, labels=labels)
        assert report.calibration == close(ratio) and f"calibration is that of {positive}" in str(report)


def test_a_floor_adds_no_discrimination():
    report = ls.evaluate([1] + [0] * 999, np.full(1000, 0.001), eps=0.01)
    assert report.discrimination == close(0) and report.miscalibration == close(-math.log(10) / 1000)


def test_bins_that_are_too_large_only_when_the_tasks_are_taken_together():
    rng = np.random.default_rng(3)
    p, by = 10 ** rng.uniform(-60, 0, 400_000), rng.integers(1000, size=400_000)
    y = rng.random(len(p)) < 0.5
    running = ls.Evaluator().update(y, p, by=by).update(y, p, by=by)
    report, right = running.result(), y == (p > 0.5)
    assert report.groups[0].reliability is None
    assert sum(each["count"] for each in report.reliability) == 2 * len(p)
    assert report.groups.columns()["accuracy"] == pytest.approx(np.bincount(by, right) / np.bincount(by))
