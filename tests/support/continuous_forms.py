"""Cross-entropies of SciPy's families in closed form, in mpmath. A distribution is (name, shapes, loc, scale)."""

import mpmath as mp
from mpmath import digamma, euler, exp, inf, log, loggamma, pi, psi, sqrt

POSITIVE = ["expon", "gamma", "invgamma", "lognorm", "weibull_min", "beta", "pareto"]
SHAPES = {"gamma": 1, "invgamma": 1, "lognorm": 1, "weibull_min": 1, "beta": 2, "pareto": 1, "t": 1}
# Pairs of positive families must share their loc.
PAIRS = [(p, q) for p in POSITIVE for q in POSITIVE[:5]]
PAIRS += [(p, "norm") for p in [*POSITIVE, "norm", "laplace", "uniform", "t", "gumbel_r", "logistic"]]
PAIRS += [(name, name) for name in ["cauchy", "laplace", "gumbel_r", "beta", "pareto"]]
PAIRS += [("norm", "laplace"), ("norm", "gumbel_r")]


def _power(name, shapes, k):
    """E[z**k] of a positive family."""
    a, b = (*shapes, 1, 1)[:2]
    if name in ("expon", "gamma", "invgamma"):
        k = -k if name == "invgamma" else k
        return exp(loggamma(a + k) - loggamma(a)) if a + k > 0 else inf
    if name == "lognorm":
        return exp((k * a) ** 2 / 2)
    if name == "weibull_min":
        return mp.gamma(1 + k / a) if a + k > 0 else inf
    if name == "beta":
        return mp.beta(a + k, b) / mp.beta(a, b) if a + k > 0 else inf
    return a / (a - k) if k < a else inf


def _log_moments(name, shapes):
    """The mean and the variance of log z."""
    a, b = (*shapes, 1, 1)[:2]
    return {
        "expon": lambda: (-euler, pi**2 / 6),
        "gamma": lambda: (digamma(a), psi(1, a)),
        "invgamma": lambda: (-digamma(a), psi(1, a)),
        "lognorm": lambda: (0, a**2),
        "weibull_min": lambda: (-euler / a, pi**2 / 6 / a**2),
        "beta": lambda: (digamma(a) - digamma(a + b), psi(1, a) - psi(1, a + b)),
        "pareto": lambda: (1 / a, 1 / a**2),
    }[name]()


def _moments(name, shapes):
    """The mean and the variance of z."""
    if name in POSITIVE:
        mean, square = _power(name, shapes, 1), _power(name, shapes, 2)
        return (0, inf) if square == inf else (mean, square - mean**2)
    if name == "t":
        return 0, shapes[0] / (shapes[0] - 2) if shapes[0] > 2 else inf
    fixed = {"norm": (0, 1), "laplace": (0, 2), "gumbel_r": (euler, pi**2 / 6), "logistic": (0, pi**2 / 3)}
    return fixed.get(name, (0.5, mp.mpf(1) / 12))


def _standard(p, shapes, q, q_shapes, shift, ratio):
    """-E[log q(shift + ratio * z)] for the standard families."""
    a, b = (*q_shapes, 1, 1)[:2]
    if q == "norm":
        mean, variance = _moments(p, shapes)
        return log(2 * pi) / 2 + ((shift + ratio * mean) ** 2 + ratio**2 * variance) / 2
    if q == "cauchy":
        return log(pi * ((1 + ratio) ** 2 + shift**2))
    if q == "laplace":
        m = abs(shift) / ratio
        tail = exp(-m) if p == "laplace" else 2 * mp.npdf(m) - m * mp.erfc(m / sqrt(2))
        return log(2) + ratio * (m + tail)
    if q == "gumbel_r":
        growth = ratio**2 / 2 if p == "norm" else loggamma(1 + ratio)
        return shift + ratio * _moments(p, shapes)[0] + exp(growth - shift)
    if q in ("uniform", "logistic"):
        return 2 * (q == "logistic")
    if q == "t":
        return (a + 1) / 2 * (digamma((a + 1) / 2) - digamma(a / 2)) + log(sqrt(a) * mp.beta(a / 2, 0.5))
    mean_log, variance_log = _log_moments(p, shapes)
    mean_log += log(ratio)
    if q in ("expon", "gamma"):
        return loggamma(a) - (a - 1) * mean_log + ratio * _power(p, shapes, 1)
    if q == "invgamma":
        return loggamma(a) + (a + 1) * mean_log + _power(p, shapes, -1) / ratio
    if q == "lognorm":
        return log(a * sqrt(2 * pi)) + mean_log + (mean_log**2 + variance_log) / (2 * a**2)
    if q == "weibull_min":
        return -log(a) - (a - 1) * mean_log + ratio**a * _power(p, shapes, a)
    if q == "pareto":
        return -log(a) + (a + 1) * mean_log if ratio >= 1 else inf
    assert q == "beta" and ratio == 1
    return log(mp.beta(a, b)) - (a - 1) * mean_log - (b - 1) * _log_moments(p, shapes[::-1])[0]


def _cross_entropy(p, q):
    (p, shapes, loc, scale), (q, q_shapes, q_loc, q_scale) = p, q
    shift, ratio = (mp.mpf(loc) - q_loc) / q_scale, mp.mpf(scale) / q_scale
    return log(q_scale) + _standard(p, [*map(mp.mpf, shapes)], q, [*map(mp.mpf, q_shapes)], shift, ratio)


def exact(p, q):
    """H[p], H[p, q] and KL(p || q)."""
    with mp.workdps(80):
        entropy, cross_entropy = _cross_entropy(p, p), _cross_entropy(p, q)
        return float(entropy), float(cross_entropy), float(cross_entropy - entropy)
