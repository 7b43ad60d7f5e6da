"""The Numba peer: a formula for one sample, inlined into a parallel loop."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from logscore.bench.data import Array

Formula = Callable[[Array, Array, int], float]

_inline = numba.njit(fastmath=True, error_model="numpy", forceinline=True)
_parallel = numba.njit(fastmath=True, error_model="numpy", parallel=True)
ZERO, ONE = np.float32(0), np.float32(1)  # plain literals would widen float32 arithmetic


@_inline
def _binary(y: Array, p: Array, i: int) -> float:
    return -np.log(abs(ONE - np.float32(y[i]) - p[i]))


@_inline
def _binary_from_logits(y: Array, x: Array, i: int) -> float:
    return max(x[i], ZERO) - x[i] * np.float32(y[i]) + np.log1p(np.exp(-abs(x[i])))


@_inline
def _categorical(y: Array, p: Array, i: int) -> float:
    total = ZERO
    for k in range(p.shape[1]):
        total += p[i, k]
    return np.log(total / p[i, y[i]])


@_inline
def _log_sum_exp(x: Array, i: int) -> float:
    top, total = x[i, 0], ZERO
    for k in range(x.shape[1]):
        top = max(top, x[i, k])
    for k in range(x.shape[1]):
        total += np.exp(x[i, k] - top)
    return top + np.log(total)


@_inline
def _categorical_from_logits(y: Array, x: Array, i: int) -> float:
    return _log_sum_exp(x, i) - x[i, y[i]]


@_inline
def _kl(p: Array, q: Array, i: int) -> float:
    total = ZERO
    for k in range(p.shape[1]):
        total += p[i, k] * np.log(p[i, k] / q[i, k])
    return total


@_inline
def _kl_from_logits(a: Array, b: Array, i: int) -> float:
    top, total, gap = a[i, 0], ZERO, ZERO
    for k in range(a.shape[1]):
        top = max(top, a[i, k])
    for k in range(a.shape[1]):
        weight = np.exp(a[i, k] - top)
        total += weight
        gap += weight * (a[i, k] - b[i, k])
    return gap / total - top - np.log(total) + _log_sum_exp(b, i)


FORMULAS: dict[tuple[str, str], Formula] = {
    ("binary", "probs"): _binary,
    ("binary", "logits"): _binary_from_logits,
    ("categorical", "probs"): _categorical,
    ("categorical", "logits"): _categorical_from_logits,
    ("kl", "probs"): _kl,
    ("kl", "logits"): _kl_from_logits,
}


@cache
def loops(formula: Formula) -> tuple[Callable[..., float], Callable[..., Array]]:
    """The mean of `formula`, and its value for each sample."""

    @_parallel
    def mean(a: Array, b: Array) -> float:
        total = 0.0
        for i in numba.prange(len(a)):
            total += formula(a, b, i)
        return total / len(a)

    @_parallel
    def per_sample(a: Array, b: Array, output: Array) -> Array:
        for i in numba.prange(len(a)):
            output[i] = formula(a, b, i)
        return output

    return mean, per_sample
