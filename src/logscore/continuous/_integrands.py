"""What each measure integrates."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from logscore.continuous._positions import EPSILON, Array
from logscore.continuous._rays import DensityOnRays, Rays

# The quantities that are integrated side by side. The masses must come to 1, which shows that nothing was missed.
VALUE, P_MASS, Q_MASS, ROUNDING, UNKNOWN = range(5)


class Measure(Enum):
    ENTROPY = "entropy"
    CROSS_ENTROPY = "cross-entropy"
    KL_DIVERGENCE = "KL divergence"


@dataclass
class Integrand:
    measure: Measure
    rays: Rays
    p: DensityOnRays
    q: DensityOnRays  # p again, for entropy
    log_width: Array  # of each ray, in the densities' unit of length
    noise: Array  # for each ray, the absolute error of a log-density that is near 0
    p_range: Array  # for each ray, the offsets between which the log-density is finite; the tails supply the rest
    q_range: Array

    def score(self, log_p: Array, log_q: Array) -> Array:
        """What the measure is the mean of, under p."""
        return log_p - log_q if self.measure is Measure.KL_DIVERGENCE else -log_q

    def __call__(self, rays: Array, offsets: Array, log_jacobian: Array | float) -> Array:
        """The five quantities, with a line of `offsets` for each of `rays`."""
        log_p = self.p(rays, offsets)
        log_q = log_p if self.q is self.p else self.q(rays, offsets)
        q_counts = (offsets >= self.q_range[rays, :1]) & (offsets <= self.q_range[rays, 1:])
        has_p = np.isfinite(log_p) & (offsets >= self.p_range[rays, :1]) & (offsets <= self.p_range[rays, 1:])
        has_q = np.isfinite(log_q) & q_counts
        both = has_p & has_q
        log_jacobian = log_jacobian + self.log_width[rays, None]

        result = np.zeros((5, *offsets.shape))
        value, p, q, rounding, unknown = result
        np.exp(log_p + log_jacobian, out=p, where=has_p)
        np.exp(log_q + log_jacobian, out=q, where=has_q)
        score = np.where(both, self.score(log_p, log_q), 0)
        np.multiply(p, score, out=value)
        vast = np.abs(score) > 1e30  # the product can matter though p underflows
        value[vast] = np.exp((log_p + log_jacobian)[vast] + np.log(np.abs(score[vast])))
        noise = self.noise[rays, None] + EPSILON * np.where(both, np.abs(log_q), 0)
        if self.measure is Measure.KL_DIVERGENCE:
            # Adding q - p, whose integral is 0, makes every term non-negative and of second order in the score.
            series = score * (1 / 2 - score * (1 / 6 - score * (1 / 24 - score * (1 / 120 - score / 720))))
            small = both & (np.abs(score) < 0.01)
            value[...] = np.where(small, value * series, value + (q - p))
            noise *= 2 * np.minimum(np.abs(score), 1)
        np.multiply(p, noise, out=rounding)

        sliver = ~self.q.present[rays]  # unless the result is inf, the edges differ only by rounding
        value[sliver], rounding[sliver] = 0, p[sliver]
        lost = has_p & q_counts & ~has_q & ~sliver[:, None]
        if lost.any():  # log q has underflowed or overflowed, so all we know is that it is far below its neighbours
            unknown[lost] = (p * 1e3 * np.maximum(np.abs(score).max(1, keepdims=True), 1e6))[lost]
        return result
