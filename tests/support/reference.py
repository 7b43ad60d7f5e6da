"""The textbook formulas in mpmath, and the accuracy that logscore promises against them.

Cancellation is beaten by precision alone, so nothing here shares an idea with the kernels. Classes that hold the same
values are evaluated once, which keeps wide rows of few distinct values quick.
"""

from collections import Counter
from functools import lru_cache
from itertools import product

import mpmath
import numpy as np
from mpmath import mpf

import logscore as ls

TOLERANCES = {np.dtype("float64"): (1e-12, 1e-300), np.dtype("float32"): (1e-5, 1e-35)}
DIVERGENCES = ("kl_divergence", "js_divergence", "binary_kl_divergence")
USUAL_BITS = 200
TINY_RESULT_BITS = 1250  # resolves the smallest subnormal beside 1
LOWEST_EXPONENT = -5000  # exp of this is positive, yet nothing when multiplied by the largest float


def output_type(*distributions):
    narrow = all(x.dtype.kind in "fV" and x.dtype.itemsize <= 4 for x in distributions)
    return np.dtype("float32" if narrow else "float64")


def is_close(actual, expected, dtype, allowance=0.0):
    relative, absolute = TOLERANCES[np.dtype(dtype)]
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    with np.errstate(invalid="ignore", over="ignore"):
        within = np.abs(actual - expected) <= np.maximum(relative * np.abs(expected), absolute) + allowance
        return np.where(np.isfinite(expected), within, False) | (actual == expected.astype(dtype))


def assert_close(actual, expected, dtype="float64", allowance=0.0):
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    wrong = np.flatnonzero(~is_close(actual, expected, dtype, allowance))
    assert not wrong.size, f"at {wrong[:5]}: {actual.flat[wrong[:5]].tolist()} != {expected.flat[wrong[:5]].tolist()}"


def assert_accurate(measure, *arguments, kind="probs", eps=None, shifted=False, temperature=None):
    """Check each sample, the sum and the mean. `shifted` declares two rows of logits to be at different offsets."""
    function = getattr(ls, measure)
    options = {"kind": kind} if eps is None else {"kind": kind, "eps": eps}
    options["temperature"] = temperature
    has_labels = measure.endswith("log_loss") and (arguments[0].ndim == 1 or measure.startswith("binary"))
    dtype = output_type(*arguments[has_labels:])
    expected = evaluate(measure, *arguments, kind=kind, eps=eps, temperature=temperature)
    actual = function(*arguments, reduction="none", **options)
    assert actual.dtype == dtype
    assert actual.shape == expected.shape

    def allowance(i):
        if measure not in DIVERGENCES:
            return 0.0
        return one_ulp_allowance(measure, *(x[i] for x in arguments), kinds_at(kind, temperature), eps, dtype, shifted)

    for i in np.flatnonzero(~is_close(actual, expected, dtype)):
        shown = [x[i].astype(float).tolist() if x[i].size <= 20 else x.shape for x in arguments]
        assert is_close(actual[i], expected[i], dtype, allowance(i)), (
            f"{measure}(*{shown}, **{options}) in {arguments[-1].dtype}, sample {i}: {actual[i]} != {expected[i]}"
        )
    if measure in DIVERGENCES:
        assert (actual >= 0).all()
    with np.errstate(over="ignore"):
        total = expected.sum()
    if np.isinf(total) and np.isfinite(expected).all():
        return
    for reduction, count in ("sum", 1), ("mean", len(expected)):
        reduced = function(*arguments, reduction=reduction, **options)
        if not is_close(reduced, total / count, dtype):
            assert_close(reduced, total / count, dtype, sum(map(allowance, range(len(expected)))) / count)


def kinds_at(kind, temperature):
    """The kinds of p and q, and what divides the logits of either."""
    return *((kind, kind) if isinstance(kind, str) else kind), temperature or 1


def evaluate(measure, *arguments, kind="probs", eps=None, temperature=None):
    """One float64 per sample, for a flat batch of rows or of binary predictions."""
    first, second = arguments[0].astype(float), arguments[-1].astype(float)
    kinds = kinds_at(kind, temperature)
    if measure.endswith("log_loss"):
        kinds, measure = kinds_at(("probs", kind), temperature), "cross_entropy"
        if first.ndim < second.ndim:
            first = (first[:, None] == np.arange(second.shape[1])).astype(float)
    return np.array(
        [float(_sample(measure, _classes(p, q, kinds), kinds, eps)) for p, q in zip(first, second, strict=True)]
    )


def _classes(p, q, kinds):
    """Each distinct class of a sample as (p's value, q's value, how many classes hold them)."""
    if np.ndim(p) == 0:
        return tuple(zip(_bernoulli(p, kinds[0]), _bernoulli(q, kinds[1]), (1, 1), strict=True))
    return tuple((a, b, count) for (a, b), count in Counter(zip(p.tolist(), q.tolist(), strict=True)).items())


def _bernoulli(value, kind):
    if kind == "logits":
        return (-np.inf, 0.0) if value == np.inf else (0.0, float(value))
    return mpmath.fsub(1, float(value), exact=True), float(value)


@lru_cache(maxsize=4096)
def _distribution(values, counts, kind, bits, temperature=1):
    """The probability of each class and its logarithm."""
    with mpmath.workprec(bits):
        values = [mpf(value) for value in values]
        if kind == "logits":
            top = max(values)
            logs = [(value - top) / temperature for value in values]
            weights = [mpf(0) if mpmath.isinf(log) else mpmath.exp(max(log, LOWEST_EXPONENT)) for log in logs]
        else:
            weights, logs = values, [mpmath.log(value) for value in values]
        total = mpmath.fdot(weights, counts)
        log_total = mpmath.log(total)
        return [weight / total for weight in weights], [log - log_total for log in logs]


def _distributions(classes, kinds, eps, rescale):
    first, second, counts = zip(*classes, strict=True)
    p, log_p = _distribution(first, counts, kinds[0], mpmath.mp.prec, kinds[2])
    q, log_q = _distribution(second, counts, kinds[1], mpmath.mp.prec, kinds[2])
    if eps and min(q) < eps:
        q = tuple(max(value, mpf(eps)) for value in q)
        if rescale:
            q, log_q = _distribution(q, counts, "counts", mpmath.mp.prec)
        else:
            log_eps = mpmath.log(eps)
            log_q = [max(log, log_eps) for log in log_q]
    return p, log_p, q, log_q, counts


def _mean_log_ratio(p, log_p, log_q, counts):
    return mpmath.fsum(count * x * (a - b) for x, a, b, count in zip(p, log_p, log_q, counts, strict=True) if x)


def _log_midpoint(p, q):
    return [mpmath.log((a + b) / 2) for a, b in zip(p, q, strict=True)]


def _formula(measure, classes, kinds, eps):
    p, log_p, q, log_q, counts = _distributions(classes, kinds, eps, measure in DIVERGENCES)
    if measure in ("entropy", "cross_entropy"):
        return _mean_log_ratio(p, [0] * len(p), log_q, counts)
    if measure == "js_divergence":
        log_m = _log_midpoint(p, q)
        return (_mean_log_ratio(p, log_p, log_m, counts) + _mean_log_ratio(q, log_q, log_m, counts)) / 2
    return _mean_log_ratio(p, log_p, log_q, counts)


@lru_cache(maxsize=4096)
def _sample(measure, classes, kinds, eps):
    with mpmath.workprec(USUAL_BITS):
        value = _formula(measure, classes, kinds, eps)
    if value > 2.0 ** (80 - USUAL_BITS):
        return value
    with mpmath.workprec(TINY_RESULT_BITS):
        return _formula(measure, classes, kinds, eps)


def _moved(value, direction, kind, dtype):
    """The neighbouring float. Zero probabilities and masks are exact, and stay."""
    if np.isinf(value) or (value == 0 and kind != "logits"):
        return value
    with np.errstate(over="ignore"):
        moved = float(np.nextafter(dtype.type(value), dtype.type(direction * np.inf)))
    return moved if np.isfinite(moved) and (moved > 0 or kind == "logits") else value


def _needs_rescaling(classes, kinds, eps, dtype, shifted):
    if "counts" in kinds or kinds[0] != kinds[1] or shifted:
        return True
    if eps and min(_distributions(classes, kinds, None, False)[2]) < eps:
        return True
    if kinds[0] == "logits":
        return False
    return abs(mpmath.fsum(count * (mpf(a) - b) for a, b, count in classes)) > 2 * np.finfo(dtype).eps


def _steepest_directions(measure, classes, kinds, eps):
    """For each class, the signs of the divergence's derivatives by p's value and by q's."""
    p, log_p, q, log_q, counts = _distributions(classes, kinds, eps, True)

    def signs(x, log_x, log_other):
        mean = _mean_log_ratio(x, log_x, log_other, counts)
        return [1 if value and a - b > mean else -1 for value, a, b in zip(x, log_x, log_other, strict=True)]

    if measure == "js_divergence":
        log_m = _log_midpoint(p, q)
        return list(zip(signs(p, log_p, log_m), signs(q, log_q, log_m), strict=True))
    return list(zip(signs(p, log_p, log_q), [1 if b > a else -1 for a, b in zip(p, q, strict=True)], strict=True))


def one_ulp_allowance(measure, p, q, kinds, eps, dtype, shifted):
    """How far moving each input by one ulp moves the divergence; 0 unless the rows must be rescaled or shifted."""
    p, q = p.astype(float), q.astype(float)
    classes = _classes(p, q, kinds)
    with mpmath.workprec(TINY_RESULT_BITS):
        exact = _sample(measure, classes, kinds, eps)
        if mpmath.isinf(exact) or not _needs_rescaling(classes, kinds, eps, dtype, shifted):
            return 0.0
        if p.ndim == 0:

            def moved(value, sign, kind):
                return value if kind == "probs" and value == 1 else _moved(float(value), sign, kind, dtype)

            corners = [
                _classes(moved(p, s, kinds[0]), moved(q, t, kinds[1]), kinds) for s, t in product((1, -1), repeat=2)
            ]
        else:
            # Where the rows are equal once rescaled, the gradient vanishes and gives no direction.
            alternating = [(1, -1) if i % 2 else (-1, 1) for i in range(len(classes))]
            corners = [
                tuple(
                    (_moved(a, way * s, kinds[0], dtype), _moved(b, way * t, kinds[1], dtype), count)
                    for (a, b, count), (s, t) in zip(classes, directions, strict=True)
                )
                for directions in (_steepest_directions(measure, classes, kinds, eps), alternating)
                for way in (1, -1)
            ]
        return float(max(abs(_sample(measure, corner, kinds, eps) - exact) for corner in corners))
