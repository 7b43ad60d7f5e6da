"""Standard log-densities for the families where SciPy's underflow, overflow or cancel.

SciPy takes the logarithm of many densities, which is -inf a few hundred scales out, well inside the bulk of another
distribution. For large shapes, its sums of log-gamma functions lose as many digits as the shape has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from logscore._extras import require
from logscore.continuous._positions import Array, position

LOG_ROOT_TWO_PI = 0.9189385332046727
LARGE = 30  # shapes from here on use Stirling's series


def _special() -> Any:
    return require("scipy.special", "continuous")


def _normal(z: Array) -> Any:
    return -0.5 * z * z - LOG_ROOT_TWO_PI


def _log1p_square(z: Array) -> Any:
    return np.where(np.abs(z) < 1e100, np.log1p(z * z), 2 * np.log(np.abs(z)))


def _stirling_rest(n: Array) -> Any:
    """log(n!) - (n log n - n)."""
    x = 1 / (n * n)
    rest = 0.5 * np.log(n) + LOG_ROOT_TWO_PI + (1 / 12 - x * (1 / 360 - x * (1 / 1260 - x / 1680))) / n
    small = n < LARGE
    rest[small] = _special().gammaln(n[small] + 1) - _special().xlogy(n[small], n[small]) + n[small]
    return rest


def _deviance(count: Array, mean: Array, excess: Array) -> Any:
    """count log(count / mean) - excess, where excess = count - mean."""
    v = excess / (count + mean)
    x = v * v
    series = excess * v + 2 * count * v * x * np.polyval(1 / np.arange(17.0, 2, -2), x)
    ratio = count / mean
    log_ratio = np.where((ratio > 1e-300) & (ratio < 1e300), np.log(ratio), np.log(count) - np.log(mean))
    return np.where(np.abs(v) < 0.1, series, np.where(count == 0, 0, count * log_ratio) - excess)


def _poisson(k: Array, mu: Array) -> Any:
    return -_deviance(k, mu, k - mu) - _stirling_rest(k)


def _successes(k: Array, failures: Array, p: Array) -> Any:
    """The binomial log-probability, for counts that need not be whole."""
    n = k + failures
    excess = position(k, -p, position(k, 1.0, failures)).real  # k - n p, rounded once
    rests = _stirling_rest(n) - _stirling_rest(k) - _stirling_rest(failures)
    inner = rests - _deviance(k, n * p, excess) - _deviance(failures, n * (1 - p), -excess)
    return np.where(k == 0, _special().xlog1py(n, -p), np.where(failures == 0, _special().xlogy(n, p), inner))


def _gamma(z: Array, a: Array) -> Any:
    value = _special().xlogy(a - 1, z) - z - _special().gammaln(a)
    large = a > LARGE
    value[large] = _poisson(a[large] - 1, z[large])
    return value


def _beta(z: Array, a: Array, b: Array) -> Any:
    value = _special().xlogy(a - 1, z) + _special().xlog1py(b - 1, -z) - _special().betaln(a, b)
    large = (a + b > LARGE) & (z > 0) & (z < 1)
    z, a, b = z[large], a[large], b[large]
    value[large] = _successes(a, b, z) + np.log(a / (a + b) * b) - np.log(z) - np.log1p(-z)
    return value


def _student(z: Array, df: Array) -> Any:
    # log of Gamma(h + 1/2) / (Gamma(h) sqrt(h)), which tends to 0
    h = df / 2
    x = 1 / (h * h)
    ratio = (-1 / 8 + x * (1 / 192 - x * (1 / 640 - x * 17 / 14336))) / h
    small = h < LARGE
    ratio[small] = np.log(_special().poch(h[small], 0.5) / np.sqrt(h[small]))
    return np.where(df == np.inf, _normal(z), ratio - LOG_ROOT_TWO_PI - (h + 0.5) * _log1p_square(z / np.sqrt(df)))


def _levy(z: Array) -> Any:
    return -0.5 / z - 1.5 * np.log(z) - LOG_ROOT_TWO_PI


def _burr(z: Array, c: Array, d: Any) -> Any:
    log_z = np.log(z)
    return np.log(c * d) - log_z - np.logaddexp(0, c * log_z) - d * np.logaddexp(0, -c * log_z)


def _johnson_bounded(z: Array, a: Array, b: Array) -> Any:
    return np.log(b) - np.log(z) - np.log1p(-z) + _normal(a + b * _special().logit(z))


def _normal_inverse_gaussian(z: Array, a: Array, b: Array) -> Any:
    root = np.hypot(1, z)
    return np.log(a / np.pi * _special().k1e(a * root)) - np.log(root) + b * z - a * root + np.sqrt(a * a - b * b)


def _jones_faddy(z: Array, a: Array, b: Array) -> Any:
    angle = 2 * np.arcsinh(z / np.sqrt(a + b))
    sides = (a + 0.5) * np.logaddexp(0, -angle) + (b + 0.5) * np.logaddexp(0, angle)
    return np.log(4) - 0.5 * np.log(a + b) - _special().betaln(a, b) - sides


def _symmetric_beta(z: Array, c: Array) -> Any:
    return (c / 2 - 1) * (np.log1p(z) + np.log1p(-z)) - _special().betaln(0.5, c / 2)


def _zipfian(k: Array, a: Array, n: Array) -> Any:
    shapes, index = np.unique(a + 1j * n, return_inverse=True)  # the normalising sum is slow
    first = require("scipy.stats", "continuous").zipfian.logpmf(1, shapes.real, shapes.imag.astype(np.int64))
    return first[index] - a * np.log(k)


# By the name of SciPy's family, with its shapes in its order.
LOG_DENSITIES: dict[str, Callable[..., Any]] = {
    "norm": _normal,
    "uniform": np.zeros_like,
    "t": _student,
    "gamma": _gamma,
    "erlang": _gamma,
    "chi2": lambda z, df: _gamma(z / 2, df / 2) - np.log(2),
    "invgamma": lambda z, a: _gamma(1 / z, a) - 2 * np.log(z),
    "beta": _beta,
    "laplace": lambda z: -np.abs(z) - np.log(2),
    "loglaplace": lambda z, c: np.log(c / 2) - np.log(z) - c * np.abs(np.log(z)),
    "hypsecant": lambda z: np.log(2 / np.pi) - np.logaddexp(z, -z),
    "pareto": lambda z, b: np.log(b) - (b + 1) * np.log(z),
    "levy": _levy,
    "levy_l": lambda z: _levy(-z),
    "moyal": lambda z: -0.5 * (z + np.exp(-z)) - LOG_ROOT_TWO_PI,
    "foldnorm": lambda z, c: np.logaddexp(_normal(z - c), _normal(z + c)),
    "invweibull": lambda z, c: np.log(c) - (c + 1) * np.log(z) - z**-c,
    "rice": lambda z, b: np.log(z) - 0.5 * (z - b) ** 2 + np.log(_special().i0e(z * b)),
    "johnsonsu": lambda z, a, b: np.log(b) - 0.5 * _log1p_square(z) + _normal(a + b * np.arcsinh(z)),
    "johnsonsb": _johnson_bounded,
    "norminvgauss": _normal_inverse_gaussian,
    "jf_skew_t": _jones_faddy,
    "rdist": _symmetric_beta,
    "burr": _burr,
    "fisk": lambda z, c: _burr(z, c, 1),
    "poisson": _poisson,
    "bernoulli": lambda k, p: np.where(k == 0, np.log1p(-p), np.log(p)),
    "binom": lambda k, n, p: _successes(k, n - k, p),
    "nbinom": lambda k, n, p: _successes(n, k, p) - np.log1p(k / n),
    "geom": lambda k, p: _special().xlog1py(k - 1, -p) + np.log(p),
    "randint": lambda k, low, high: -np.log(high - low),
    "zipf": lambda k, a: -a * np.log(k) - np.log1p(_special().zetac(a)),
    "zipfian": _zipfian,
    "logser": lambda k, p: k * np.log(p) - np.log(k) - np.log(-np.log1p(-p)),
    "planck": lambda k, rate: np.log(-np.expm1(-rate)) - rate * k,
    "boltzmann": lambda k, rate, n: np.log(np.expm1(-rate) / np.expm1(-rate * n)) - rate * k,
    "dlaplace": lambda k, a: np.log(np.tanh(a / 2)) - a * np.abs(k),
}
EXACT_NEAR_ZERO = {"uniform", "bernoulli", "binom", "nbinom", "poisson", "geom", "zipf"}
