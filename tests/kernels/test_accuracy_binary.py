"""The accuracy table for binary predictions, against mpmath."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from reference import assert_accurate
from samples import binary, every_float, full_floats, probs_and_logits

import logscore as ls

binary_kind_pairs = pytest.mark.parametrize("kinds", list(product(["probs", "logits"], repeat=2)), ids="-".join)


def extremes(kind, dtype):
    info = ml_dtypes.finfo(dtype)
    if kind == "probs":
        values = [0, -0.0, info.smallest_subnormal, info.smallest_normal, 1e-20, 0.3, 0.5, 1 - float(info.epsneg), 1]
    else:
        sizes = [1e-10, 20, 88, 104, 730, float(info.max), np.inf]
        values = [0, *sizes, *(-size for size in sizes)]
    return np.array(values, float).astype(dtype)


def random_predictions(rng, kind, dtype):
    return binary(rng.normal(size=40) * np.geomspace(0.01, 200, 40), kind, dtype)


def all_pairs(first, second):
    return np.repeat(first, len(second)), np.tile(second, len(first))


@every_float
@probs_and_logits
@pytest.mark.parametrize("eps", [None, 1e-300, 1e-15, 1e-3, 0.6])
@pytest.mark.parametrize("measure", ["log_loss", "binary_log_loss"])
def test_hard_labels(rng, measure, kind, dtype, eps):
    for pred in random_predictions(rng, kind, dtype), extremes(kind, dtype):
        assert_accurate(measure, *all_pairs(np.arange(2), pred), kind=kind, eps=eps)


@every_float
@probs_and_logits
@pytest.mark.parametrize("size", [1, 1000])
def test_sum_of_tiny_losses(rng, kind, dtype, size):
    pred = binary(-rng.uniform(10, 60, size=10), kind, dtype)
    assert_accurate("binary_log_loss", np.zeros(10 * size, bool), np.tile(pred, size), kind=kind)


@full_floats
@probs_and_logits
def test_sum_of_large_losses(rng, kind, dtype):
    pred = binary(-rng.uniform(60, 85, size=10), kind, dtype)
    assert_accurate("binary_log_loss", np.ones(5000, bool), np.tile(pred, 500), kind=kind)


@every_float
@probs_and_logits
@pytest.mark.parametrize("eps", [None, 1e-7])
def test_soft_labels(rng, kind, dtype, eps):
    y = rng.random(40).astype(dtype)
    assert_accurate("binary_log_loss", y, random_predictions(rng, kind, dtype), kind=kind, eps=eps)
    assert_accurate("binary_log_loss", *all_pairs(extremes("probs", dtype), extremes(kind, dtype)), kind=kind, eps=eps)


@probs_and_logits
@pytest.mark.parametrize("measure", ["log_loss", "binary_log_loss"])
def test_float64_soft_labels_keep_their_precision_beside_float32(measure, kind):
    y = np.array([0, 1e-60, 1e-42, 1e-12, 0.3, 1 - 1e-6, 1 - 1e-9, 1 - 1e-15, 1])
    assert_accurate(measure, *all_pairs(y, extremes(kind, np.float32)), kind=kind)


@every_float
@binary_kind_pairs
@pytest.mark.parametrize("eps", [None, 1e-15, 1e-3])
def test_divergence(rng, kinds, dtype, eps):
    p, q = (random_predictions(rng, kind, dtype) for kind in kinds)
    assert_accurate("binary_kl_divergence", p, q, kind=kinds, eps=eps)
    assert_accurate("binary_kl_divergence", *all_pairs(*(extremes(kind, dtype) for kind in kinds)), kind=kinds, eps=eps)


@full_floats
@binary_kind_pairs
@pytest.mark.parametrize("eps", [None, 1e-200])
def test_nearly_equal_divergence(rng, kinds, dtype, eps):
    logits, noise = all_pairs([-60, -12, -2, -1e-3, 0, 0.7, 5, 14, 40], np.geomspace(3, np.finfo(dtype).eps, 18))
    p, q = binary(logits, kinds[0], dtype), binary(logits + noise * rng.normal(size=noise.size), kinds[1], dtype)
    assert_accurate("binary_kl_divergence", p, q, kind=kinds, eps=eps)


@full_floats
def test_divergence_of_logits_on_both_sides_of_each_change_of_form(dtype):
    logits = np.r_[0, np.geomspace(0.1, 90, 12), 19.9, 20.1, 39.9, 40.1]
    a, gap = all_pairs(np.r_[logits, -logits], np.r_[0.68, 0.7, 1.1, logits, -0.68, -0.7, -logits])
    assert_accurate("binary_kl_divergence", a.astype(dtype), (a + gap).astype(dtype), kind="logits")


def test_every_float16_is_read_exactly():
    logits = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    logits = logits[~np.isnan(logits)]
    found, exact = (ls.binary_log_loss(0, x, kind="logits", reduction="none") for x in (logits, np.float32(logits)))
    assert np.array_equal(found, exact)
    assert ls.binary_kl_divergence(logits, np.float32(logits), kind="logits") == 0
