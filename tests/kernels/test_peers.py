"""Agreement with scikit-learn and SciPy on a real classifier's predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.spatial.distance import jensenshannon
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

import logscore as ls


@pytest.fixture(scope="module")
def digits():
    """Held-out labels, and two models' logits, softened so that scikit-learn clips nothing."""
    x, y = load_digits(return_X_y=True)
    models = [LinearDiscriminantAnalysis(solver="lsqr", shrinkage=s).fit(x[::2], y[::2]) for s in (0.1, 0.6)]
    return y[1::2], *(model.decision_function(x[1::2]) / 5 for model in models)


def test_log_loss(rng, digits):
    y, logits, _ = digits
    pred, weights = special.softmax(logits, axis=1), rng.random(len(y))
    assert_allclose(ls.log_loss(y, pred), log_loss(y, pred), rtol=1e-12)
    assert_allclose(ls.log_loss(y, logits, kind="logits"), log_loss(y, pred), rtol=1e-12)
    assert_allclose(ls.log_loss(y, pred, reduction="sum"), log_loss(y, pred, normalize=False), rtol=1e-12)
    assert_allclose(ls.log_loss(y, pred, sample_weight=weights), log_loss(y, pred, sample_weight=weights), rtol=1e-12)
    assert_allclose(ls.log_loss(y == 3, pred[:, 3]), log_loss(y == 3, pred[:, 3]), rtol=1e-12)


def test_entropy_and_divergences(digits):
    p, q = (special.softmax(logits, axis=1) for logits in digits[1:])
    bernoulli = special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)
    for actual, expected in [
        (ls.entropy(p, base=2, reduction="none"), stats.entropy(p, base=2, axis=1)),
        (ls.cross_entropy(p, q, reduction="none"), -special.xlogy(p, q).sum(axis=1)),
        (ls.kl_divergence(p, q, reduction="none"), stats.entropy(p, q, axis=1)),
        (ls.kl_divergence(p, q, kind="counts", axis=0, reduction="none"), stats.entropy(p, q)),
        (ls.js_divergence(p, q, reduction="none"), np.square(jensenshannon(p, q, axis=1))),
        (ls.binary_kl_divergence(p, q, reduction="none"), bernoulli),
    ]:
        # SciPy's sums cancel, which leaves it an absolute error of a few roundings.
        assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)
