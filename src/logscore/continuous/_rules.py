"""Integrates or sums over many panels at once. A panel is a stretch of one ray."""

from functools import cache
from math import factorial
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from logscore._extras import require
from logscore.continuous._integrands import Integrand
from logscore.continuous._positions import Array

NODES = 24
ENDS = np.array([1e-13, 1 - 1e-13])  # just inside, since a density may jump at a panel's end
TERM_BY_TERM = 128  # the most terms that a sum takes one by one


@cache
def _misfit_weights() -> Array:
    """Turns values at the nodes and the ends into four numbers that are 0 for a polynomial.

    They are the last two Legendre coefficients, and how far the interpolant misses each end. The usual difference of
    two Gauss rules is blind to a kink between the last node and the end, and can be 0 by chance.
    """
    to_coefficients = np.linalg.inv(legendre.legvander(legendre.leggauss(NODES)[0], NODES - 1))
    at_ends = legendre.legvander(2 * ENDS - 1, NODES - 1) @ to_coefficients
    return np.block([[to_coefficients[-2:] / 4, np.zeros((2, 2))], [at_ends / 20, -np.eye(2) / 20]]).T.copy()


def integrate(integrand: Integrand, ray: Array, start: Array, stop: Array) -> tuple[Array, Array]:
    """The integrals over t from `start` to `stop`, and bounds on the errors of the first three."""
    size, misfits = stop - start, []

    def at(nodes: Array) -> Array:
        t = start[:, None] + size[:, None] * np.concatenate([nodes, ENDS])
        values = integrand(ray, integrand.rays.offsets(ray, t), t)
        misfits.append(np.einsum("qpn,nm->qpm", values[:3], _misfit_weights(), optimize=False))
        return values[..., :NODES]

    means = require("scipy.integrate", "continuous").fixed_quad(at, 0, 1, n=NODES)[0]
    return means * size, np.abs(misfits[0]).sum(-1) * size


@cache
def _midpoint_means() -> Array:
    """The mean of each Legendre polynomial over n midpoints, as a polynomial in 1 / n**2 (Euler-Maclaurin)."""
    bernoulli = require("scipy.special", "continuous").bernoulli(NODES)
    terms = [np.eye(NODES)[0]]
    for order in range(2, NODES, 2):
        right, left = legendre.legval(np.array([1, -1]), legendre.legder(np.eye(NODES), order - 1)).T
        terms.append((2 - 2.0**order) * bernoulli[order] / factorial(order) * (right - left) / 2)
    return np.array(terms)


def add_up(integrand: Integrand, ray: Array, start: Array, stop: Array) -> tuple[Array, Array]:
    """The sums over the cells from `start` to `stop`. A long one is the sum of a polynomial through a few terms."""
    size = stop - start
    sums, errors = np.zeros((5, len(ray))), np.zeros((3, len(ray)))
    short, long = size <= TERM_BY_TERM, size > TERM_BY_TERM
    if short.any():
        cells: Any = np.arange(size[short].max()) + 0.5
        terms = integrand(ray[short], start[short, None] + np.minimum(cells, size[short, None] - 0.5), 0.0)
        sums[:, short] = terms.sum(-1, where=cells < size[short, None])
    if long.any():
        count = size[long, None]
        cells = np.rint((count - 1) * np.sin(np.linspace(0, np.pi / 2, NODES)) ** 2) + 0.5
        terms = integrand(ray[long], start[long, None] + cells, np.log(count))
        coefficients = np.linalg.solve(legendre.legvander(cells / count * 2 - 1, NODES - 1), terms.transpose(1, 2, 0))
        means = count ** -np.arange(0.0, NODES, 2) @ _midpoint_means()
        sums[:, long] = np.einsum("pn,pnq->qp", means, coefficients)
        errors[:, long] = np.abs(coefficients[:, -4:, :3]).sum(1).T / 8
    return sums, errors
