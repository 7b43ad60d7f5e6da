"""Entropy, cross-entropy and KL divergence of scipy.stats distributions."""

import math
from typing import Any

import numpy as np

from logscore._docstrings import with_shared_parameters
from logscore.continuous._estimates import TOLERANCE, Cause, Estimate, estimate
from logscore.continuous._integrands import Measure
from logscore.continuous._nearly_equal import extrapolate, same_family, same_parameters, shape_rounding
from logscore.continuous._pieces import Density, take
from logscore.continuous._positions import Array
from logscore.continuous._reading import read

BATCH = 8192  # knots in the pairs that are integrated together, which bounds the memory
INDISTINGUISHABLE = 1e-28  # the divergence of log-densities that agree to 1e-14

REASONS = {
    Cause.Q_NOT_FINITE: "the log-density of q is not finite (it underflows, overflows or has a gap) at points inside "
    "q's support where p has mass",
    Cause.TAIL: "a tail or a singularity still contributes where floating point ends, and is too close to call",
    Cause.P_MASS: "the density of p comes to a mass of {p_mass:.12g}, not 1: it is not computed or normalised "
    "accurately enough, or has a feature that its quantiles do not show",
    Cause.Q_MASS: "the density of q comes to a mass of {q_mass:.12g}, not 1: it is not computed or normalised "
    "accurately enough, or has a feature that its quantiles do not show",
    Cause.ROUNDING: "it is too close to 0 for the rounding of the log-densities",
    Cause.ROUGH: "a density is too noisy or too rough for the integral to settle",
}


class AccuracyError(ValueError):
    """A result could not be had to 1e-8 relative."""


@with_shared_parameters
def entropy(p: Any, *, base: float | None = None) -> float | Array:
    """H[p] = -E[log p]: the differential entropy, if the distribution is continuous.

    Parameters
    ----------
    p : scipy.stats distribution
        Univariate and frozen.
    {shared}

    Returns
    -------
    float or ndarray
        An array if the parameters are. It is right to 1e-8 relative, or an `AccuracyError` says why not.

    Examples
    --------
    >>> from scipy import stats
    >>> round(entropy(stats.uniform(0, 8), base=2), 4)
    3.0
    """
    return _measure(Measure.ENTROPY, base, p=p)


@with_shared_parameters
def cross_entropy(p: Any, q: Any, *, base: float | None = None) -> float | Array:
    """H[p, q] = -E[log q] under p.

    Parameters
    ----------
    p, q : scipy.stats distribution
        Univariate and frozen; both continuous or both discrete. Array parameters broadcast.
    {shared}

    Returns
    -------
    float or ndarray
        An array if the parameters are. It is right to 1e-8 relative, or an `AccuracyError` says why not.
        It is inf if p has mass outside the support of q, or if the integral diverges.

    Examples
    --------
    >>> from scipy import stats
    >>> round(cross_entropy(stats.uniform(), stats.expon()), 4)
    0.5
    """
    return _measure(Measure.CROSS_ENTROPY, base, p=p, q=q)


@with_shared_parameters
def kl_divergence(p: Any, q: Any, *, base: float | None = None) -> float | Array:
    """KL(p || q) = E[log(p / q)] under p, which is never negative.

    Parameters
    ----------
    p, q : scipy.stats distribution
        Univariate and frozen; both continuous or both discrete. Array parameters broadcast.
    {shared}

    Returns
    -------
    float or ndarray
        An array if the parameters are. It is right to 1e-8 relative, or an `AccuracyError` says why not.
        It is inf if p has mass outside the support of q, or if the integral diverges.

    Examples
    --------
    >>> from scipy import stats
    >>> round(kl_divergence(stats.norm(2), stats.norm()), 4)
    2.0
    """
    return _measure(Measure.KL_DIVERGENCE, base, p=p, q=q)


def _divergence(p: Density, q: Density) -> Estimate:
    related = same_family(p, q)
    equal = same_parameters(p, q) if related else np.zeros(len(p[0].scale), bool)
    if equal.all():
        zeros = np.zeros(len(equal))
        return Estimate(zeros, zeros, zeros, np.ones((2, len(equal))))
    result = estimate(Measure.KL_DIVERGENCE, p, q)
    if related:
        result.cause[result.good] = Cause.ROUNDING  # should what follows spoil it
        result.error[result.value < INDISTINGUISHABLE] += INDISTINGUISHABLE
        result.error += np.nan_to_num(result.value, posinf=0) * shape_rounding(p, q)
    else:  # perhaps two spellings of one distribution, such as expon() and gamma(1)
        equal = (result.value + result.error < INDISTINGUISHABLE) & ~result.good
    result.value[equal] = result.error[equal] = 0
    for goal in (1e-6, 1e-8, 1e-10) if related else ():
        close = np.flatnonzero(~result.good & (result.value < goal))
        if not len(close):
            break
        value, error = extrapolate(take(p, close), take(q, close), goal)
        agrees = np.abs(value - result.value[close]) <= 100 * result.error[close]
        better = agrees & (error <= TOLERANCE * value + 1e-300) & (value >= 0) & (value < goal)
        result.value[close[better]], result.error[close[better]] = value[better], error[better]
    return result


def _measure(measure: Measure, base: float | None, **distributions: Any) -> float | Array:
    if base is not None and not 1 < base < math.inf:
        raise ValueError(f"base must be finite and above 1, not {base!r}")
    # The densities are probed far beyond where they work, and every value is checked here.
    with np.errstate(all="ignore"):
        densities, shape = read(**distributions)
        values = np.empty(math.prod(shape))
        pieces = [piece for density in densities for piece in density]
        knots = len(pieces) * sum(len(piece.family.steps[0]) if piece.family.steps else 2 for piece in pieces)
        size = max(BATCH // knots, 1)
        for first in range(0, len(values), size):
            batch = [take(density, slice(first, first + size)) for density in densities]
            p, q = batch[0], batch[-1]
            result = _divergence(p, q) if measure is Measure.KL_DIVERGENCE else estimate(measure, p, q)
            if not result.good.all():
                raise _refusal(measure, result, first, shape)
            values[first : first + size] = result.value + 0.0
    if base is not None:
        values /= math.log(base)
    return values.reshape(shape) if shape else float(values[0])


def _refusal(measure: Measure, result: Estimate, first: int, shape: tuple[int, ...]) -> AccuracyError:
    row = int(result.good.argmin())
    index = tuple(map(int, np.unravel_index(first + row, shape)))
    place = f" at index {index[0] if len(index) == 1 else index}" if index else ""
    reason = REASONS[Cause(result.cause[row])].format(p_mass=result.masses[0, row], q_mass=result.masses[1, row])
    if result.cause[row] >= Cause.ROUNDING and np.isfinite(result.error[row]):
        reason += f" (about {result.value[row]:.3g} +- {result.error[row]:.1g} nats)"
    return AccuracyError(f"the {measure.value}{place} cannot be had to 1e-8 relative: {reason}")
