"""Temperature scaling, against closed forms, a search on the loss itself, and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from samples import every_float
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import logscore as ls


class Scores(ClassifierMixin, BaseEstimator):
    """A classifier whose features are its logits."""

    def fit(self, logits, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, logits):
        return logits

    def predict(self, logits):
        return logits.argmax(1)


def drawn(rng, shape, temperature, spread=2):
    logits = spread * rng.normal(size=shape)
    return (logits + rng.gumbel(size=shape)).argmax(-1), logits * temperature


def exact(y, logits, near):
    z = logits.astype(float)
    z -= np.take_along_axis(z, y[:, None], 1)
    return brentq(lambda t: (softmax(z / t, 1) * z).sum(), near / 4, near * 4, xtol=1e-300, rtol=1e-14)


@every_float
@pytest.mark.parametrize("classes, temperature, spread", [(3, 0.01, 2), (10, 1, 4), (300, 40, 2), (2, 3, 0.2)])
def test_it_finds_the_least_loss(rng, dtype, classes, temperature, spread):
    y, logits = drawn(rng, (3000, classes), temperature, spread)
    logits = (logits + 10 * temperature).astype(dtype)
    expected = pytest.approx(exact(y, logits, temperature), rel=1e-8 if dtype == np.float64 else 1e-5)
    assert ls.fit_temperature(y, logits) == expected
    assert ls.fit_temperature(np.eye(classes)[y], logits) == expected


def test_it_agrees_with_scikit_learn(rng):
    y, logits = drawn(rng, (5000, 6), 2.5)
    weights = rng.random(5000)
    peer = CalibratedClassifierCV(FrozenEstimator(Scores().fit(logits, y)), method="temperature")
    beta = peer.fit(logits, y, sample_weight=weights).calibrated_classifiers_[0].calibrators[0].beta_
    assert ls.fit_temperature(y, logits, sample_weight=weights) == pytest.approx(1 / beta, rel=1e-6)


@pytest.mark.parametrize("temperature", [2e-6, 0.3, 1, 7, 9e5])
def test_soft_labels_give_back_their_temperature(rng, temperature):
    logits = rng.normal(size=(50, 4))
    assert ls.fit_temperature(softmax(logits, 1), logits * temperature) == pytest.approx(temperature, rel=1e-8)
    z = np.r_[logits[:, 0], np.inf]
    assert ls.fit_temperature(expit(z), z * temperature) == pytest.approx(temperature, rel=1e-8)


def test_one_mistake_in_very_many():
    found = ls.fit_temperature([1, 0], [1.0, 1.0], sample_weight=[1e15, 1])
    assert found == pytest.approx(1 / np.log(1e15), rel=1e-8)


def test_masks_names_and_ignored_samples(rng):
    y, logits = drawn(rng, (400, 3), 2)
    expected = pytest.approx(ls.fit_temperature(y[:300], logits[:300]), rel=1e-9)
    logits[300:], is_real = np.nan, np.arange(400) < 300
    assert ls.fit_temperature(np.where(is_real, y, -100), logits, ignore_index=-100) == expected
    assert ls.fit_temperature(y, logits.T, axis=0, mask=is_real) == expected
    assert ls.fit_temperature(np.eye(3)[y], logits, mask=is_real) == expected
    for mask in -np.inf, np.finfo(float).min:
        padded = np.pad(logits, ((0, 0), (0, 1)), constant_values=mask)
        assert ls.fit_temperature(y, padded, mask=is_real) == expected
        assert ls.fit_temperature(np.eye(4)[y], padded, mask=is_real) == expected
    frame = pd.DataFrame(logits[:300, ::-1], columns=["c", "b", "a"])
    assert ls.fit_temperature(np.array(["a", "b", "c"])[y[:300]], frame, labels=iter("abc")) == expected


@pytest.mark.parametrize(
    "y, logits, message",
    [
        ([0, 1], [[2, 0], [0, 1]], "every label has the largest logit"),
        ([1, 0], [[2, 0], [0, 1]], "least at the highest"),
        ([1, 1, 1, 0], [2e7] * 4, "logits are huge"),
        ([0, 1], [[0, 0], [0, 0]], "ties with it"),
        ([1, 0], [[0, -np.inf], [1, 0]], "infinite at every temperature"),
        ([[0, 1], [1, 0]], [[0, -np.inf], [1, 0]], "infinite at every temperature"),
        ([1, 0], [-np.inf, 1], "infinite at every temperature"),
        ([1, 0], [[0, 1], [np.nan, 0]], "logits at sample 1"),
        ([1, 0], [0, np.nan], "logits at sample 1"),
        ([1, 2], [[0, 1], [1, 0]], "y at sample 1"),
    ],
)
def test_errors(y, logits, message):
    with pytest.raises(ValueError, match=message):
        ls.fit_temperature(y, logits)
