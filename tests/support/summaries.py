"""The statistics of bulk evaluation, worked out plainly in float64 from per-sample values."""

import math

import numpy as np
import pytest
from scipy import special, stats


def clicks(count, seed=0):
    rng = np.random.default_rng(seed)
    p = special.expit(rng.normal(-2, 1.5, count))
    return (rng.random(count) < p).astype(np.int8), p


def nudged(p, seed=1):
    return special.expit(special.logit(p) + np.random.default_rng(seed).normal(0, 0.3, p.shape))


def tokens(shape, classes, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(0, 2, (*shape, classes))
    return (a + rng.gumbel(size=a.shape)).argmax(-1), a, a + rng.normal(0, 0.3, a.shape)


def binary_rows(p):
    return np.log(np.stack([1 - p, p], -1))


def stderr(x, w, clusters=None):
    units = np.arange(len(x)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    count = units.max() + 1
    sums = np.bincount(units, w * (x - np.average(x, weights=w)))
    return math.sqrt(count / (count - 1) * math.fsum(sums**2)) / w.sum() if count > 1 else math.nan


def close(value, rel=1e-10):
    return pytest.approx(value, rel=rel, abs=1e-15, nan_ok=True)


def check_quantiles(found, x, w=None):
    assert {0.0, 0.01, 0.05, 0.1, 0.5, 0.9, 0.95, 0.99, 0.999, 1.0} <= set(found)
    order = np.argsort(x)
    for level, value in found.items():
        if level in (0, 1):
            assert value == close(x.max() if level else x.min())
        elif w is None:
            # Between samples of opposite sign, each is within 1% but their blend need not be.
            ends = [np.quantile(x, level, method=method) for method in ("lower", "higher")]
            scale = abs(np.quantile(x, level)) if ends[0] >= 0 or ends[1] <= 0 else max(map(abs, ends))
            assert abs(value - np.quantile(x, level)) <= 0.01 * scale
        else:
            reached = np.searchsorted(np.cumsum(w[order]), level * w.sum() * (1 - 1e-13))
            assert value == close(x[order][reached], 0.01)


def check_worst(found, x, index, count):
    order = np.lexsort((index, -x))[:count]
    assert [record["index"] for record in found] == index[order].tolist()
    assert [record["value"] for record in found] == close(x[order].tolist())


def _chosen(kept, weights, count):
    w = np.ones(count) if weights is None else np.asarray(weights, float).ravel()
    index = np.flatnonzero((w > 0) & (True if kept is None else np.ravel(kept)))
    return index, w[index]


def check_report(report, y, logits, weights=None, kept=None, binary=False, detailed=True, worst=10):
    index, w = _chosen(kept, weights, y.size)
    y, log_p = y.ravel()[index], special.log_softmax(logits.reshape(y.size, -1)[index], -1)
    loss = -log_p[np.arange(len(y)), y]
    mean, entropy = np.average(loss, weights=w), stats.entropy(np.bincount(y, w))
    assert (report.count, report.impossible) == (len(y), 0)
    assert (report.log_loss, report.stderr, report.perplexity) == close((mean, stderr(loss, w), math.exp(mean)))
    assert report.normalized_entropy == close(mean / entropy if entropy else math.nan)
    if binary:
        assert report.calibration == close(w @ np.exp(log_p[:, 1]) / (w @ y) if y.any() else math.nan)
    else:
        assert report.calibration is None
    if detailed:
        check_quantiles(report.quantiles, loss, None if weights is None else w)
        check_worst(report.worst, loss, index, worst)
    else:
        assert (report.quantiles, report.worst) == (close({0.0: loss.min(), 1.0: loss.max()}), [])


def check_comparison(result, y, a, b, weights=None, kept=None, clusters=None, detailed=True, is_large=True):
    index, w = _chosen(kept, weights, y.size)
    a, b = (special.log_softmax(logits.reshape(y.size, -1)[index], -1) for logits in (a, b))
    y, clusters = y.ravel()[index], None if clusters is None else np.ravel(clusters)[index]
    loss_a, loss_b = (-log_p[np.arange(len(y)), y] for log_p in (a, b))
    difference, delta_p = loss_b - loss_a, np.exp(-loss_b) - np.exp(-loss_a)
    kl = (np.exp(a) * (np.expm1(b - a) - (b - a))).sum(-1)
    means = [np.average(x, weights=w) for x in (loss_a, loss_b, difference, kl, a.argmax(-1) == b.argmax(-1))]
    units = len(y) if clusters is None else len(np.unique(clusters))
    assert (result.count, result.clusters) == (len(y), None if clusters is None else units)
    assert [result.log_loss_a, result.log_loss_b, result.difference, result.kl, result.same_top] == close(means)
    assert [result.perplexity_a, result.perplexity_b, result.perplexity_ratio] == close(np.exp(means[:3]).tolist())
    assert (result.stderr, result.kl_stderr) == close((stderr(difference, w, clusters), stderr(kl, w, clusters)))
    margin = stats.t.ppf(0.975, units - 1) * stderr(difference, w, clusters)
    plain = means[2] - margin, means[2] + margin
    # A small sample's interval may be wider than Student's, and test_gates.py checks by how much.
    ends = result.interval if is_large else (max(plain[0], result.interval[0]), min(plain[1], result.interval[1]))
    assert ends == close(plain, 1e-8)
    assert result.delta_p["mean"] == close(np.average(delta_p, weights=w))
    assert result.delta_p["rms"] == close(math.sqrt(np.average(delta_p**2, weights=w)))
    if detailed:
        check_quantiles(result.kl_quantiles, kl, None if weights is None else w)
        check_quantiles(result.delta_p["quantiles"], delta_p, None if weights is None else w)
        check_worst(result.worst, kl, index, 10)


def assert_same(found, expected, rel=1e-11):
    """The figures of two results, whatever each was read from; or two of their to_dict()."""
    if hasattr(found, "to_dict"):
        assert_same(*(each.to_dict() | {"inputs": None} for each in (found, expected)), rel)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()), rel)
    elif isinstance(expected, list):
        for own, other in zip(found, expected, strict=True):
            assert_same(own, other, rel)
    else:
        assert found == (close(expected, rel) if isinstance(expected, float) else expected)
