"""The metrics for XGBoost and LightGBM, in training runs beside the built-in ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from logscore.compat import lightgbm_log_loss, xgboost_log_loss

ROUNDS = 5
weighted_or_not = pytest.mark.parametrize("weighted", [False, True])


def training_data(rng, target, weighted):
    x = rng.standard_normal((400, 4))
    noisy = x + rng.standard_normal(x.shape)
    y = {
        "binary": (noisy[:, 0] > 0).astype(int),
        "soft": 1 / (1 + np.exp(-noisy[:, 0])),
        "classes": noisy[:, :3].argmax(axis=1),
        "targets": (noisy[:, :3] > 0).astype(int),
    }[target]
    return x, y, rng.uniform(0.1, 3, len(x)) if weighted else None


@weighted_or_not
@pytest.mark.parametrize("target", ["binary", "soft", "classes", "targets"])
def test_xgboost(rng, target, weighted):
    xgboost = pytest.importorskip("xgboost")
    x, y, weights = training_data(rng, target, weighted)
    options = (
        {"objective": "multi:softprob", "num_class": 3} if target == "classes" else {"objective": "binary:logistic"}
    )
    built_in = "mlogloss" if target == "classes" else "logloss"
    data, history = xgboost.DMatrix(x, y, weight=weights), {}
    xgboost.train({**options, "nthread": 1}, data, ROUNDS, evals=[(data, "train")], custom_metric=xgboost_log_loss,
                  evals_result=history, verbose_eval=False)  # fmt: skip
    assert len(history["train"]["log_loss"]) == ROUNDS
    assert_allclose(history["train"]["log_loss"], history["train"][built_in], atol=1e-6)  # XGBoost keeps six decimals
    if target != "soft":
        model = xgboost.XGBClassifier(n_estimators=ROUNDS, n_jobs=1, eval_metric=xgboost_log_loss)
        model.fit(x, y, eval_set=[(x, y)], sample_weight_eval_set=[weights], verbose=False)
        history = model.evals_result()["validation_0"]
        assert_allclose(history["xgboost_log_loss"], history[built_in], atol=1e-6)


@weighted_or_not
@pytest.mark.parametrize(
    ("target", "objective", "built_in"),
    [
        ("binary", "binary", "binary_logloss"),
        ("soft", "cross_entropy", "cross_entropy"),
        ("classes", "multiclass", "multi_logloss"),
        ("classes", "multiclassova", "multi_logloss"),
    ],
)
def test_lightgbm(rng, target, objective, built_in, weighted):
    lightgbm = pytest.importorskip("lightgbm")
    x, y, weights = training_data(rng, target, weighted)
    options = {"objective": objective, "num_class": 3 if target == "classes" else 1, "verbose": -1, "n_jobs": 1}
    data, history = lightgbm.Dataset(x, y, weight=weights), {}
    lightgbm.train(
        options, data, ROUNDS, [data], feval=lightgbm_log_loss, callbacks=[lightgbm.record_evaluation(history)]
    )
    assert len(history["training"]["log_loss"]) == ROUNDS
    assert_allclose(history["training"]["log_loss"], history["training"][built_in], rtol=1e-7)  # its labels are float32
    if target != "soft":
        model = lightgbm.LGBMClassifier(n_estimators=ROUNDS, **options)
        model.fit(x, y, eval_X=x[:99], eval_y=y[:99], eval_metric=lightgbm_log_loss,
                  eval_sample_weight=[weights[:99]] if weighted else None)  # fmt: skip
        history = model.evals_result_["valid_0"]
        assert_allclose(history["log_loss"], history[built_in], rtol=1e-7)


def test_raw_margins_are_refused():
    for y, margins in (([0, 1], [-1.5, 2.0]), ([0, 1], [[0.5, -1.0], [0.2, 0.3]]), ([0, 1], [[0.5, 1.0], [0.2, 3.0]])):
        with pytest.raises(ValueError, match='kind="logits"'):
            xgboost_log_loss(y, margins)


@weighted_or_not
def test_lightgbm_reads_labels_as_each_objective_does(rng, weighted):
    lightgbm = pytest.importorskip("lightgbm")
    x, y, weights = training_data(rng, "binary", weighted)
    soft = lightgbm.Dataset(x, 0.3 * y, weight=weights)  # which keeps the first objective among its parameters
    for data, objective, built_in in [
        (soft, "xentropy", "cross_entropy"),
        (soft, "binary", "binary_logloss"),
        (soft, "cross_entropy_lambda", "cross_entropy_lambda"),
        (lightgbm.Dataset(x, 2 * y - 1, weight=weights), "binary", "binary_logloss"),
    ]:
        history = {}
        options = {"application": objective, "verbose": -1, "n_jobs": 1}
        lightgbm.train(
            options, data, 2, [data], feval=lightgbm_log_loss, callbacks=[lightgbm.record_evaluation(history)]
        )
        assert_allclose(history["training"]["log_loss"], history["training"][built_in], rtol=1e-7)


def test_lightgbm_where_the_objective_does_not_say(rng):
    lightgbm = pytest.importorskip("lightgbm")
    x, y, _ = training_data(rng, "binary", False)
    with pytest.raises(ValueError, match="neither is the objective"):
        lightgbm_log_loss(0.3 * y, np.full(len(y), 0.5))
    options, data = {"objective": lambda pred, _: (pred - 0.5, pred + 1), "verbose": -1}, lightgbm.Dataset(x, y)
    with pytest.raises(ValueError, match="custom objective gives raw margins"):
        lightgbm.train(options, data, 1, [data], feval=lightgbm_log_loss)
