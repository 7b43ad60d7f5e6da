"""log_loss, d2_log_loss_score and the scorer against scikit-learn's."""

import inspect
import itertools
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from outcomes import outcome
from scipy import sparse
from sklearn import config_context, datasets, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score

from logscore import compat
from logscore.compat import _sklearn

each_function = pytest.mark.parametrize("name", ["log_loss", "d2_log_loss_score"])
WORDS = np.array([f"{letter}{number}" for letter in "zAm" for number in range(20, 0, -1)])
LABELS = {
    "indices": lambda y: y,
    "uint8": lambda y: y.astype(np.uint8),
    "spaced": lambda y: 1000 * y - 7,
    "floats": lambda y: y.astype(np.float32) + 1,
    "list": lambda y: y.tolist(),
    "column": lambda y: y[:, None],
    "text": lambda y: WORDS[y],
    "text list": lambda y: WORDS[y].tolist(),
    "objects": lambda y: WORDS[y].astype(object),
    "series": pd.Series,
    "nullable series": lambda y: pd.Series(y, dtype="Int64"),
    "text series": lambda y: pd.Series(WORDS[y]),
    "text frame": lambda y: pd.DataFrame({"label": WORDS[y]}),
    "categorical": lambda y: pd.Series(pd.Categorical(WORDS[y], categories=WORDS[::-1])),
    "categorical numbers": lambda y: pd.Categorical(-y),
    "arrow chunks": lambda y: pa.chunked_array([y[:1], y[1:]]),
    "one-hot": lambda y: np.eye(y.max() + 1, dtype=int)[y],
    "one-hot frame": lambda y: pd.get_dummies(y),
}


@pytest.fixture
def on_kernels(monkeypatch):
    monkeypatch.setattr(_sklearn, "_hand_over", lambda *why, **_: pytest.fail(f"handed to upstream: {why[:2]}"))


def assert_same(name, *arguments, tolerance=1e-12, **options):
    value, remarks = outcome(getattr(compat, name), *arguments, **options)
    expected, expected_remarks = outcome(getattr(metrics, name), *arguments, **options)
    assert remarks == expected_remarks
    assert type(value) is type(expected)
    if expected is not None:
        assert_allclose(value, expected, rtol=tolerance, atol=tolerance * (name != "log_loss"))


def sample(rng, samples, classes):
    """Every class occurs, and some predictions are certain."""
    pred = rng.dirichlet(np.ones(classes), samples)
    pred[::5] = np.eye(classes)[rng.integers(classes, size=len(pred[::5]))]
    return rng.permutation(np.arange(samples) % classes), pred


@each_function
def test_signatures_are_scikit_learns(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters.values() for module in (compat, metrics))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@each_function
@pytest.mark.parametrize("form", LABELS)
def test_every_form_of_label_runs_on_the_kernels(on_kernels, rng, name, form):
    for samples, classes in ((2, 2), (1500, 2), (700, 5), (130, 40)):
        y, pred = sample(rng, samples, classes)
        for weights in (None, rng.integers(1, 5, samples) * (np.arange(samples) != 3)):
            assert_same(name, LABELS[form](y), pred, sample_weight=weights)
            if classes == 2:
                assert_same(name, LABELS[form](y), pred[:, 1], sample_weight=weights)


@each_function
@pytest.mark.parametrize("classes", [2, 3, 10, 300])
def test_every_form_of_prediction_runs_on_the_kernels(on_kernels, rng, name, classes):
    y, pred = sample(rng, 700, classes)
    for held in (pred.tolist(), pd.DataFrame(pred), np.asfortranarray(pred), pred.repeat(2, axis=1)[:, ::2]):
        assert_same(name, y, held)
    assert_same(name, y, np.eye(classes, dtype=int)[pred.argmax(axis=1)])
    assert_same(name, y, pred.astype(np.float32), tolerance=1e-5)
    assert_same(name, np.eye(classes, dtype=np.float32)[y], pred.astype(np.float32), tolerance=1e-5)
    assert_same(name, y, pred.astype(np.float16), tolerance=3e-3)  # scikit-learn computes in float16
    if classes == 2:
        for dtype, tolerance in (("d", 1e-12), ("f", 1e-5), ("e", 3e-3), ("?", 1e-12)):
            assert_same(name, y > 0, pred[:, 1:].astype(dtype), tolerance=tolerance)


@each_function
@pytest.mark.parametrize("form", ["indices", "spaced", "floats", "text", "categorical"])
def test_rare_classes_in_large_input_run_on_the_kernels(on_kernels, rng, name, form):
    pred = sample(rng, 40_000, 4)[1]
    y = np.zeros(len(pred), int)
    y[[11, 12, 13]] = 1, 2, 3
    assert_same(name, LABELS[form](y), pred)
    assert_same(name, LABELS[form](y // 3), pred[:, 0])


@each_function
@pytest.mark.parametrize("form", ["indices", "spaced", "floats", "text", "objects", "categorical"])
def test_given_labels_run_on_the_kernels(on_kernels, rng, name, form):
    y, pred = sample(rng, 60, 5)
    labels = np.sort(np.asarray(LABELS[form](np.arange(5))))
    for given in (labels, labels.tolist(), labels[::-1].tolist()):
        assert_same(name, LABELS[form](y % 3), pred, labels=given)
        assert_same(name, LABELS[form](y * 0), pred, labels=given)


@each_function
def test_warnings_and_odd_weights_run_on_the_kernels(on_kernels, rng, name):
    y, pred = sample(rng, 600, 3)
    for dtype, excess in itertools.product("df", (0.5, 2)):
        off = pred.astype(dtype)
        off[401] *= 1 - excess * np.sqrt(np.finfo(dtype).eps)
        assert_same(name, y, off, tolerance=1e-5)
        assert_same(name, np.eye(3)[y], off, sample_weight=np.arange(600) != 401, tolerance=1e-5)
    assert_same(name, y, y_pred=pred)
    assert_same(name, y, pred, sample_weight=rng.uniform(-1, 3, 600))
    assert_same(name, rng.integers(2, size=pred.shape), pred)
    assert_same("log_loss", y, pred, normalize=False, sample_weight=pd.Series(rng.random(600)))
    assert_same("log_loss", y[:1], pred[:1], labels=[0, 1, 2])


@each_function
@pytest.mark.parametrize("classes", [1, 3, 40])
def test_one_bad_value_gets_scikit_learns_error(rng, name, classes):
    y, pred = sample(rng, 3000, max(classes, 2))
    pred = pred[:, :classes]
    unseen = np.arange(len(y)) != 1234  # scikit-learn checks a sample of weight 0 too
    for bad, weights in itertools.product((np.nan, np.inf, -1e-9, 1 + 1e-9), (None, unseen)):
        spoiled = pred.copy()
        spoiled[1234, 0] = bad
        assert_same(name, y, spoiled, sample_weight=weights)
        assert_same(name, np.eye(y.max() + 1)[y], spoiled, sample_weight=weights)
        assert_same(name, y, pred, sample_weight=np.where(unseen, 1, bad))
    for bad, weights in itertools.product((np.nan, 0.5, -1, 99), (None, unseen)):
        assert_same(name, np.where(unseen, y, bad), pred, sample_weight=weights)
        assert_same(name, np.where(unseen, y, bad), pred, sample_weight=weights, labels=np.unique(y))
        assert_same(name, np.where(unseen[:, None], np.eye(y.max() + 1)[y], bad), pred, sample_weight=weights)
    assert_same(name, np.where(unseen, WORDS[y], None), pred)
    assert_same(name, pd.Categorical(np.where(unseen, WORDS[y], None)), pred)


@each_function
def test_exotic_input_gets_scikit_learns_answer(rng, name):
    y, pred = sample(rng, 12, 3)
    for labels in (y.astype(object), y + 0.5, y.astype("S"), y.astype("M8[D]"), y[:5], y % 2, y * 0, y[:0], "abc", None,
                   sparse.csr_array(np.eye(3)[y]), pred, 2 * np.eye(3)[y], iter(y), set(y)):  # fmt: skip
        assert_same(name, labels, pred)
    for held in (pred.astype("g"), pred.astype(object), pred.astype(">f4"), pred[None], pred[:, :2], 0.5, None,
                 sparse.csr_array(pred), np.ma.masked_less(pred, 0.1), [[0.5], [0.5, 0.5]]):  # fmt: skip
        assert_same(name, y, held)
    for weights in (np.zeros(12), np.ones(5), np.ones((12, 1)), 2.0, np.resize([1, -1], 12)):
        assert_same(name, y, pred, sample_weight=weights)
    for labels in ([0, 1], [0, 1, 1, 2], [0, 1, 3], ["0", "1", "2"], [], [[0, 1, 2]], {0, 1, 2}, "012", [0, 1, 2.5]):
        assert_same(name, y, pred, labels=labels)
    assert_same(name, y, pred, y_pred=pred)
    assert_same(name, np.eye(3)[y], pred, labels=[0, 1, 2])
    assert_same(name, y[:1], pred[:1] / 2, labels=[2, 1, 0])
    assert_same("log_loss", y, pred, normalize=1)


@each_function
def test_frames_chunks_and_tensors_run_on_the_kernels(on_kernels, rng, name):
    pl, torch = pytest.importorskip("polars"), pytest.importorskip("torch")
    y, pred = sample(rng, 20_000, 3)
    weights = rng.random(len(y))

    def chunked(column):
        return pa.chunked_array([column[:777], column[777:]])

    def check(labels, held, plain_labels, plain):
        expected = getattr(metrics, name)(plain_labels, plain, sample_weight=weights)
        assert getattr(compat, name)(labels, held, sample_weight=chunked(weights)) == pytest.approx(expected, rel=1e-12)

    for labels in (pl.Series(WORDS[y]), pl.Series(WORDS[y], dtype=pl.Categorical), chunked(WORDS[y])):
        check(labels, pl.DataFrame(pred), WORDS[y], pred)
    check(pl.DataFrame(np.eye(3)[y]), pl.DataFrame(pred), y, pred)
    check(torch.tensor(y), torch.tensor(pred, requires_grad=True), y, pred)
    for held in (chunked(pred[:, 0]), pa.table({"p": chunked(pred[:, 0])})):
        check(chunked(y > 0), held, y > 0, pred[:, 0])
        check(np.eye(2)[y % 2], held, y % 2, pred[:, 0])


def test_tiny_losses_keep_their_digits():
    assert compat.log_loss([0, 0], [1e-13, 1e-13], labels=[0, 1]) == pytest.approx(
        -math.log1p(-1e-13), rel=1e-14, abs=0
    )


def test_equal_weights_do_not_move_the_score_of_many_samples(rng):
    y, pred = rng.random(2_000_000) < 0.3, np.full(2_000_000, 0.4)
    weighted = compat.d2_log_loss_score(y, pred, sample_weight=np.full(len(y), 0.1))
    assert weighted == pytest.approx(compat.d2_log_loss_score(y, pred), rel=0, abs=1e-12)


def test_the_scorer_in_parallel_searches():
    x, y = datasets.load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=500)
    for labels in (y, WORDS[y % 2]):
        scores = cross_val_score(model, x, labels, scoring=compat.neg_log_loss_scorer, n_jobs=2, error_score="raise")
        assert_allclose(scores, cross_val_score(model, x, labels, scoring="neg_log_loss"), rtol=1e-9)
    scoring = {"ours": compat.neg_log_loss_scorer, "theirs": "neg_log_loss"}
    search = GridSearchCV(model, {"alpha": [100, 0.1]}, scoring=scoring, refit="ours", n_jobs=2)
    search.fit(x, y, sample_weight=np.linspace(0.1, 2, len(y)))
    assert search.best_params_ == {"alpha": 0.1}
    assert_allclose(search.cv_results_["mean_test_ours"], search.cv_results_["mean_test_theirs"], rtol=1e-12)
    with config_context(enable_metadata_routing=True):
        routes = (scorer.get_metadata_routing().score.requests for scorer in map(metrics.get_scorer, scoring.values()))
        assert next(routes) == next(routes)


def test_numpy_alone_is_enough():
    program = """
import sys, warnings
sys.modules.update(sklearn=None, scipy=None, pandas=None)
from logscore.compat import *
assert abs(log_loss(["b", "a"], [0.5, 0.5]) - entropy([1, 1])) < 1e-15
assert d2_log_loss_score([0, 1], [0.5, 0.5]) == jensenshannon([1, 2], [1, 2]) == rel_entr(1, 1) == 0
with warnings.catch_warnings(record=True) as caught:
    log_loss([0, 1], [[0.5, 0.4], [0.5, 0.5]])
print(caught[0].filename, caught[0].message)
for call in (lambda: log_loss([0, 1], [0.5, 2]), lambda: entropy([1, -1])):
    try:
        call()
    except ValueError as error:
        print(error)
try:
    from logscore.compat import neg_log_loss_scorer
except ImportError as error:
    print(error)
"""
    lines = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    warning, *errors = lines.splitlines()
    assert warning == "<string> a row of y_proba does not add up to 1"
    assert len(errors) == 3
    assert "outside [0, 1]" in errors[0] and "scikit-learn, which is not installed" in errors[0]
    assert "negative value" in errors[1] and "SciPy, which is not installed" in errors[1]
    assert "needs scikit-learn" in errors[2]
