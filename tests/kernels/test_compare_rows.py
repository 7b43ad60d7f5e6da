import ml_dtypes
import numpy as np
import pytest
from reference import assert_close
from samples import rows

import logscore as ls
from logscore._driver.comparison import compare_rows


def two_models(classes, dtype, kind="logits", noise=0.1, offset=0.0):
    """Rounded logits, so that many rows have tied tops, and labels that are the top half the time."""
    rng = np.random.default_rng(classes)
    count = min(700, 2 + 600_000 // classes)
    a = np.round(rng.standard_normal((count, classes)) * rng.choice([0.5, 3, 12], (count, 1)))
    b = a + rng.standard_normal(a.shape) * noise * rng.integers(0, 2, (count, 1))
    y = np.where(rng.random(count) < 0.5, a.argmax(1), rng.integers(0, classes, count))
    if kind == "logits":
        return y, (a + 0.3 * offset).astype(dtype), (b + 0.4 * offset).astype(dtype)
    return y, rows(a, kind, dtype), rows(b, kind, dtype)


def assert_matches_the_measures(y, a, b, threads=None, **options):
    found = compare_rows(y, a, b, threads=threads, **options)
    np.testing.assert_array_equal(found.kl, ls.kl_divergence(a, b, reduction="none", **options))
    a, b = a.astype(np.float64), b.astype(np.float64)
    np.testing.assert_array_equal(found.same_top, a.argmax(-1) == b.argmax(-1))
    for losses, pred in ((found.loss_a, a), (found.loss_b, b)):
        assert_close(losses, ls.log_loss(y, pred, reduction="none", **options), found.kl.dtype)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("classes", [2, 10, 33, 300, 5000, 50_257])
def test_logits(classes, dtype, order):
    for noise, offset, threads in ((0.1, 0, 1), (0.1, 150, 4), (15, 0, None), (1, 1e6, None)):
        y, a, b = two_models(classes, dtype, noise=noise, offset=offset)
        assert_matches_the_measures(y, np.asarray(a, order=order), np.asarray(b, order=order), threads, kind="logits")


@pytest.mark.parametrize("eps", [None, 1e-4])
@pytest.mark.parametrize("kind", ["probs", "counts", "logits"])
@pytest.mark.parametrize("classes", [3, 300, 40_000])
def test_every_kind(classes, kind, eps):
    assert_matches_the_measures(*two_models(classes, np.float64, kind), kind=kind, eps=eps)


def test_masks_and_transposed_samples():
    y, a, b = two_models(40, np.float32)
    a[:, 5:9] = b[:, 5:8] = -np.inf
    y, a, b = (x.reshape(70, 10, *x.shape[1:]).swapaxes(0, 1) for x in (y, a, b))
    assert_matches_the_measures(y, a, b, kind="logits")


def test_unwanted_samples_are_not_read_and_bad_ones_are_named():
    y, a, b = two_models(40, np.float32)
    y[3], b[5, 7] = -100, np.nan
    wanted = ~np.isin(np.arange(len(y)), [3, 5])
    for values in compare_rows(y, a, b, wanted=wanted, kind="logits"):
        assert not values[~wanted].any()
    with pytest.raises(ValueError, match="pred_b at sample 5 has a NaN"):
        compare_rows(y, a, b, kind="logits")
    with pytest.raises(ValueError, match="y at sample 3 is the unknown label -100"):
        compare_rows(y, a, a, kind="logits")
