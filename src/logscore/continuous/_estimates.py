"""Estimates a measure for a batch of pairs, with a bound on each error and its main cause."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from logscore.continuous._integrands import P_MASS, Q_MASS, ROUNDING, UNKNOWN, VALUE, Integrand, Measure
from logscore.continuous._panels import by_row, refine
from logscore.continuous._pieces import Density
from logscore.continuous._positions import EPSILON, Array, distance
from logscore.continuous._rays import escapes, lay_out, log_ratio
from logscore.continuous._tails import follow_tails

TOLERANCE = 5e-9  # half of what is promised
MASS_TOLERANCE = 2e-9


class Cause(IntEnum):
    """Of an error, in the order in which they take the blame."""

    Q_NOT_FINITE = 0
    TAIL = 1
    P_MASS = 2
    Q_MASS = 3
    ROUNDING = 4
    ROUGH = 5


@dataclass
class Estimate:
    value: Array
    error: Array
    cause: Array
    masses: Array  # of p and of q

    @property
    def good(self) -> Array:
        return np.asarray((self.error <= TOLERANCE * np.abs(self.value) + 1e-300) & ~np.isnan(self.value))


def _noise(density: Density) -> Array:
    noise = np.zeros(len(density[0].scale))
    for piece in density:
        if not piece.family.exact or len(density) > 1:
            noise = np.maximum(noise, 2 * EPSILON)
        noise = np.maximum(noise, np.where(piece.weight == 1, 0, 2 * EPSILON))
        if piece.family.rounding:
            noise = np.maximum(noise, piece.family.rounding(*piece.shapes))
    return noise


def estimate(measure: Measure, p: Density, q: Density) -> Estimate:
    rows, discrete, relative = len(p[0].scale), p[0].family.discrete, measure is Measure.KL_DIVERGENCE
    off_lattice = np.zeros(rows, bool)
    if discrete and q is not p:
        shift, size = distance(p[0].loc, q[0].loc), np.abs(p[0].loc) + np.abs(q[0].loc)
        off_lattice = np.abs(shift - np.rint(shift)) > np.minimum(4 * EPSILON * size, 1e-6)
        p, q = [replace(p[0], loc=0 * p[0].loc)], [replace(q[0], loc=np.rint(shift) + 0j)]
    # A divergence is the same in any unit of length, and in p's own the log-densities are small.
    unit = np.abs(p[0].scale) if relative else np.ones(rows)
    rays, placed = lay_out([p] if q is p else [p, q], unit)
    noise = np.maximum(_noise(p), _noise(q)) if relative else _noise(q)
    ranges = np.tile([0, np.inf], (2, len(rays.row), 1))
    log_width = log_ratio(rays.width, unit[rays.row])
    integrand = Integrand(measure, rays, placed[0], placed[-1], log_width, noise[rays.row], *ranges)

    tails = follow_tails(integrand)
    total, errors = refine(integrand, tails, rows, discrete)
    tail_errors = by_row(rays.row[tails.ray], tails.error, rows)
    value, masses = total[VALUE], total[[P_MASS, Q_MASS]]
    # Mass that is missing was either not found or lost to a wrong constant in the density.
    p_miss, q_miss = np.abs(masses - 1)
    if relative:
        p_effect, q_effect = (
            p_miss * np.abs(value) + (masses[0] - masses[1]) ** 2,
            q_miss * np.minimum(np.abs(value), 1),
        )
    else:
        p_effect, q_effect = p_miss * np.abs(value), np.where((noise == 0) & (q_miss < 1e-13), 0, q_miss)
    p_effect = np.where(p_miss < MASS_TOLERANCE, 3 * p_effect, np.inf)
    q_effect = np.where(q_miss < MASS_TOLERANCE * np.maximum(np.abs(value), 1), q_effect, np.inf)
    parts = np.array([total[UNKNOWN], tail_errors[VALUE], p_effect, q_effect, total[ROUNDING], errors[VALUE]])
    parts = np.nan_to_num(parts, nan=np.inf, posinf=np.inf)
    error = parts.sum(0)
    culprits = parts > TOLERANCE * np.abs(value) / len(parts)
    culprits[[Cause.P_MASS, Cause.Q_MASS]] &= np.array([p_miss, q_miss]) > 1e-13 + errors[[P_MASS, Q_MASS]]
    cause = np.where(culprits.any(0), culprits.argmax(0), Cause.ROUGH)

    if relative:
        error, value = error - np.minimum(value, 0), np.maximum(value, 0)
    else:  # a density of exactly 1 throughout
        error[(value == 0) & (errors[VALUE] == 0) & (error < 1e-14)] = 0
    infinite = off_lattice | (value == np.inf)
    infinite[rays.row[tails.ray[tails.diverges]]] = True
    infinite[rays.row[escapes(rays, placed[0], placed[-1])]] = True
    value[infinite], error[infinite] = np.inf, 0
    return Estimate(value, error, cause, masses)
