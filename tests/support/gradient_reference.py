"""Gradients by logits from the chain rule in mpmath, and the accuracy that logscore promises against them."""

from collections import Counter

import mpmath
import numpy as np
from reference import TINY_RESULT_BITS, TOLERANCES, _distribution, _moved, kinds_at, output_type
from reference import assert_close as assert_values_close

import logscore as ls
from logscore import gradient


def _slopes(measure, classes, kinds, wrt):
    first, second, counts = zip(*classes, strict=True)
    p, log_p = _distribution(first, counts, kinds[0], TINY_RESULT_BITS, kinds[2])
    q, log_q = _distribution(second, counts, kinds[1], TINY_RESULT_BITS, kinds[2])
    if measure != "js_divergence" and wrt == "q":
        return [(b - a) / kinds[2] for a, b in zip(p, q, strict=True)]
    if wrt == "q":
        p, log_p, q, log_q = q, log_q, p, log_p
    by_probability = {
        "cross_entropy": lambda i: -log_q[i],
        "kl_divergence": lambda i: log_p[i] - log_q[i],
        "js_divergence": lambda i: mpmath.log(2 * p[i] / (p[i] + q[i])) / 2,
    }[measure]
    costs = [by_probability(i) if p[i] else 0 for i in range(len(p))]
    mean = mpmath.fsum(n * a * cost for n, a, cost in zip(counts, p, costs, strict=True))
    return [a * (cost - mean) / kinds[2] for a, cost in zip(p, costs, strict=True)]


def _row(measure, p, q, kinds, wrt, dtype=None):
    """The gradient; or with a dtype, how far it can move if each input moves by one unit in its last place."""
    pairs = list(zip(p.tolist(), q.tolist(), strict=True))
    classes = [(*pair, count) for pair, count in Counter(pairs).items()]
    with mpmath.workprec(TINY_RESULT_BITS):
        exact = found = np.array(_slopes(measure, classes, kinds, wrt))
        if dtype is not None:
            found = 0 * exact
            for i, side in np.ndindex(len(classes), 2):
                moved = [list(each) for each in classes]
                away = -1 if moved[i][side] < 0 else 1
                moved[i][side] = _moved(moved[i][side], away, kinds[side], dtype)
                found = found + abs(np.array(_slopes(measure, moved, kinds, wrt)) - exact)
    by_pair = {each[:2]: float(value) for each, value in zip(classes, found, strict=True)}
    return np.array([by_pair[pair] for pair in pairs])


def exact_gradient(measure, p, q, kind="logits", wrt="q", temperature=None):
    """Of each row's own value."""
    kinds = kinds_at(kind, temperature)
    return np.array([_row(measure, a, b, kinds, wrt) for a, b in zip(p.astype(float), q.astype(float), strict=True)])


def bounds(expected, dtype):
    relative, absolute = TOLERANCES[np.dtype(dtype)]
    return np.maximum(relative * np.abs(expected).max(-1, keepdims=True), absolute)


def assert_rows_close(actual, expected, dtype):
    assert actual.shape == expected.shape
    wrong = ~(np.abs(actual.astype(float) - expected) <= bounds(expected, dtype))
    assert not wrong.any(), f"at {np.argwhere(wrong)[:3].tolist()}: {actual[wrong][:3]} != {expected[wrong][:3]}"


def assert_accurate_gradient(measure, p, q, kind="logits", wrt="q", temperature=None, shifted=False):
    """For float32 or float64 rows. `shifted` declares two rows of logits to be at different offsets."""
    options = {"kind": kind, "temperature": temperature, "reduction": "none"}
    values, actual = getattr(gradient, measure)(p, q, wrt=wrt, **options)
    dtype, kinds = output_type(p, q), kinds_at(kind, temperature)
    assert_values_close(values, getattr(ls, measure)(p, q, **options), dtype)
    expected = exact_gradient(measure, p, q, kind, wrt, temperature)
    excess = np.abs(actual - expected) - bounds(expected, dtype)
    for i in np.flatnonzero(~(excess <= 0).all(-1)):
        has_allowance = shifted or kinds[0] != kinds[1]
        allowance = _row(measure, p[i].astype(float), q[i].astype(float), kinds, wrt, dtype) if has_allowance else 0
        assert (excess[i] <= allowance).all(), (
            f"row {i}: {p[i, :9]!r}, {q[i, :9]!r}: {actual[i, :9]}, {expected[i, :9]}"
        )
