"""What lies beyond the reach of floats, towards infinity and towards a singular anchor.

In t, the logarithm of the offset, a power law is an exponential with a known integral. So a tail is followed as far as
its log-density is finite, and continued from there twice, from near and from far points. The two must agree.
"""

from dataclasses import dataclass

import numpy as np

from logscore.continuous._integrands import P_MASS, Q_MASS, VALUE, Integrand, Measure
from logscore.continuous._positions import EPSILON, Array
from logscore.continuous._rays import DensityOnRays, Rays

FARTHEST = 700.0  # in t; exp overflows soon after
LADDER = np.r_[0, np.geomspace(2, FARTHEST, 8)]
CLOSING = 1 - np.arange(4, -1, -1) / 20  # where a tail is sampled, as fractions of its reach


@dataclass
class Tails:
    ray: Array
    sign: Array  # of t along the tail
    reaches: Array  # of p and of q, in |t|
    rest: Array  # the value and the two masses beyond
    error: Array
    diverges: Array


def _reach(density: DensityOnRays, rays: Rays, ray: Array, sign: Array) -> tuple[Array, Array]:
    """How far the log-density stays finite, and whether it gets anywhere."""
    reach, tails = np.full(len(ray), FARTHEST), np.arange(len(ray))
    depths = np.tile(LADDER, (len(ray), 1))
    for _ in range(12):
        values = density(ray[tails], rays.offsets(ray[tails], sign[tails, None] * depths))
        stops = np.flatnonzero(~np.isfinite(values).all(1))
        first_bad = np.isfinite(values[stops]).argmin(1)
        last_good = np.maximum(first_bad - 1, 0)
        tails = tails[stops]
        reach[tails] = depths[stops, last_good]
        last, gap = values[stops, last_good], depths[stops, first_bad] - reach[tails]
        # Close in until the density is seen to overflow or underflow, so that no steep stretch is left out.
        at_limit = (last < -1e300) | (gap < 1e-2) & ((last < -1e100) | (np.abs(last + 700) < 100))
        going = (gap > 0) & ~at_limit
        if not going.any():
            break
        tails = tails[going]
        depths = reach[tails, None] + gap[going, None] * np.linspace(0, 1, 9)
    return np.where(reach > 0, reach, FARTHEST), reach > 0


def _continued(log_mass: Array, score: Array, spacing: Array) -> tuple[Array, Array]:
    """The integral of exp(log_mass) * score beyond the last of the five closing points, and its error."""
    polynomial, exponential = [], []
    for stride in (1, 2):
        step, (first, middle, last) = stride * spacing, score[:, [4 - 2 * stride, 4 - stride, 4]].T
        decay = (log_mass[:, 4 - stride] - log_mass[:, 4]) / step
        bend = (last - 2 * middle + first) / step**2
        slope = (last - middle) / step + bend * step / 2
        total = np.exp(log_mass[:, 4]) * (last + (slope + bend / decay) / decay) / decay
        polynomial.append(np.where(decay > 0, total, np.nan))
        decay = decay - np.log(last / middle) / step
        total = np.sign(last) * np.exp(log_mass[:, 4] + np.log(np.abs(last))) / decay
        exponential.append(np.where(decay > 0, total, np.nan))
    errors = np.nan_to_num([np.abs(a - b) for a, b in (polynomial, exponential)], nan=np.inf, posinf=np.inf)
    grows = np.abs(score[:, 4]) > 1e12  # no polynomial in t gets there
    use_exponential = grows | (errors[1] < errors[0])
    error = 10 * np.where(use_exponential, errors[1], errors[0])
    rest = np.where(error < np.inf, np.where(use_exponential, exponential[0], polynomial[0]), 0)
    # A slow decay is the small difference of terms as large as t.
    rounding = 100 * EPSILON * spacing / np.minimum(np.abs(log_mass[:, 3] - log_mass[:, 4]), 1)
    before, size = (log_mass + np.log(np.abs(score)))[:, 3:].T
    vanished = (size < -800) & (size <= before * (1 - 1e-12))
    return rest, np.where(vanished, 0, error + np.where(rest == 0, 0, np.abs(rest) * rounding))


def _diverges(log_mass: Array, log_q: Array) -> Array:
    """Whether -log q grows at least like a power, and the mass of p does not fall faster and never will."""
    size = np.log(-log_q)
    growth = np.diff(size)
    acceleration = growth[:, 1:] / growth[:, :-1]
    steady = (size[:, -1] > 9) & (growth > 0).all(1) & (acceleration.min(1) > 0.99) & (np.ptp(acceleration, 1) < 0.05)
    earlier, before, now = (-np.diff(log_mass) / growth)[:, 1:].T  # the order of p's decay; 1 or less diverges
    rise, last_rise = now - before, before - earlier
    still_to_rise = np.where(rise < 1e-9, 0, np.where(rise < 0.9 * last_rise, 10 * rise, np.inf))
    outgrown = (now > 0) & (now + still_to_rise < 1 + 1e-9)
    # A double exponential overflows long before it overtakes a tail such as a narrow lognormal's, but it does.
    will_be = (acceleration[:, -1] > 1.1) & (now > 0) & (now < before * acceleration[:, -1] ** -0.02)
    overflows = (log_mass[:, -1] + size[:, -1] > 690) & (now < 0.1)
    return np.asarray(steady & (outgrown | will_be | overflows))


def follow_tails(integrand: Integrand) -> Tails:
    """Also narrows the integrand's ranges to what is left for the panels."""
    rays = integrand.rays
    outward, inward = np.flatnonzero(rays.length == np.inf), np.flatnonzero(rays.from_zero)
    ray, sign = np.r_[outward, inward], np.r_[np.ones(len(outward)), -np.ones(len(inward))]
    rest, error = np.zeros((2, 3, len(ray)))

    def closing(density: DensityOnRays, reach: Array, fractions: Array = CLOSING) -> tuple[Array, Array]:
        t = (sign * reach)[:, None] * fractions
        log_density = density(ray, rays.offsets(ray, t))
        return log_density, log_density + t + integrand.log_width[ray, None]

    reaches, followed = [], np.ones(len(ray), bool)
    for mass, density, limits in ((P_MASS, integrand.p, integrand.p_range), (Q_MASS, integrand.q, integrand.q_range)):
        reach, finite = _reach(density, rays, ray, sign)
        limits[ray, (sign > 0).astype(int)] = rays.offsets(ray, (sign * reach)[:, None])[:, 0]
        log_mass = closing(density, reach)[1]
        rest[mass], error[mass] = np.where(finite, _continued(log_mass, np.ones_like(log_mass), reach / 20), 0)
        reaches.append(reach)
        followed &= finite

    reach = np.minimum(*reaches)
    (log_p, log_mass), (log_q, _) = closing(integrand.p, reach), closing(integrand.q, reach)
    rest[VALUE], error[VALUE] = np.where(followed, _continued(log_mass, integrand.score(log_p, log_q), reach / 20), 0)
    overflows = followed & (reaches[1] < reaches[0]) & (log_q[:, -1] < -1e100)
    if overflows.any():  # the closing points can step over a last steep rise
        last = np.array([1 - 1e-7, 1])
        size = closing(integrand.p, reach, last)[1] + np.log(-closing(integrand.q, reach, last)[0])
        error[VALUE, overflows & (size[:, 1] > size[:, 0])] = np.inf
    if integrand.measure is Measure.KL_DIVERGENCE:
        rest[VALUE] += rest[Q_MASS] - rest[P_MASS]
        error[VALUE] += error[Q_MASS] + error[P_MASS]
    return Tails(ray, sign, np.array(reaches), rest, error, followed & _diverges(log_mass, log_q))
