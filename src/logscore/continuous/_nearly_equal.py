"""The KL divergence of two members of one family that are too close for their log-densities to tell apart.

Along the line from p's parameters (t = 0) through q's (t = 1), KL / t**2 is smooth. It is integrated at larger t, where
rounding does not matter, and extrapolated back.
"""

from dataclasses import replace

import numpy as np

from logscore.continuous._estimates import estimate
from logscore.continuous._integrands import Measure
from logscore.continuous._pieces import Density, take
from logscore.continuous._positions import EPSILON, Array, distance, position

MULTIPLES = np.arange(1.0, 7.0)


def same_family(p: Density, q: Density) -> bool:
    return [piece.family.identity for piece in p] == [piece.family.identity for piece in q]


def _pairs_of_arrays(p: Density, q: Density) -> list[tuple[Array, Array]]:
    return [pair for a, b in zip(p, q, strict=True) for pair in zip(a.arrays, b.arrays, strict=True)]


def same_parameters(p: Density, q: Density) -> Array:
    return np.asarray(np.all([a == b for a, b in _pairs_of_arrays(p, q)], axis=0))


def _change(p: Density, q: Density) -> Array:
    """The largest relative difference of a parameter."""
    change = np.full(len(p[0].scale), 1e-300)
    for a, b in zip(p, q, strict=True):
        change = np.maximum(change, np.abs(distance(a.loc, b.loc) / a.scale))
        for x, y in zip((a.scale, a.weight, *a.shapes), (b.scale, b.weight, *b.shapes), strict=True):
            change = np.fmax(change, np.abs(x - y) / np.where(x == 0, 1, np.abs(x)))
    return change


def shape_rounding(p: Density, q: Density) -> Array:
    """The relative error that comes of a density rounding its shapes, as in 1 - p, which no integral can show."""
    exposed = np.zeros(len(p[0].scale), bool)
    for a, b in zip(p, q, strict=True):
        if a.shapes and not a.family.exact:  # where the edges differ, the divergence is mostly their exact gap
            exposed |= (np.array(a.shapes) != np.array(b.shapes)).any(0) & (a.edges == b.edges).all(1)
    return np.where(exposed, 2 * EPSILON / _change(p, q), 0)


def _stretched(p: Density, q: Density, t: Array) -> Density:
    def stretch(a: Array, b: Array) -> Array:
        far = position(a, t, np.where(a == b, 0, distance(a, b)))
        return far if np.iscomplexobj(a) else far.real

    pieces = [a.with_arrays([stretch(*pair) for pair in _pairs_of_arrays([a], [b])]) for a, b in zip(p, q, strict=True)]
    # Mixture weights that each sum to 1 within rounding do not once their difference is stretched.
    excess = sum(piece.weight for piece in pieces) / sum(piece.weight for piece in p)
    return [replace(piece, weight=piece.weight / excess) for piece in pieces]


def _weights(nodes: Array, at: Array) -> Array:
    """Lagrange's, with a line for each value of `at`."""
    others = [np.delete(nodes, index) for index in range(len(nodes))]
    return np.stack(
        [((at[:, None] - rest) / (node - rest)).prod(1) for node, rest in zip(nodes, others, strict=True)], 1
    )


def extrapolate(p: Density, q: Density, goal: float) -> tuple[Array, Array]:
    """The divergences and their errors, from where the divergence is about `goal`. Either may be inf or NaN."""
    change = _change(p, q)
    t = 1e-6 / change
    for _ in range(2):
        trial = estimate(Measure.KL_DIVERGENCE, p, _stretched(p, q, t)).value
        t = t * np.clip(np.sqrt(goal / np.nan_to_num(trial, nan=np.inf)), 1e-4, 1e4)
        t = np.minimum(t, np.sqrt(goal) / change)  # a rare outcome adds little divergence, however much it changes
    t = 2.0 ** np.rint(np.log2(t))  # so that most stretched parameters are exact

    rows = np.repeat(np.arange(len(t)), len(MULTIPLES))
    p, q = take(p, rows), take(q, rows)
    far = estimate(Measure.KL_DIVERGENCE, p, _stretched(p, q, np.outer(t, MULTIPLES).ravel()))
    values, errors = (array.reshape(len(t), -1) / MULTIPLES**2 for array in (far.value, far.error))
    weights = _weights(MULTIPLES, 1 / t)
    value = (weights * values).sum(1)
    coarser = (_weights(MULTIPLES[:-1], 1 / t) * values[:, :-1]).sum(1)
    # The bounds on the integrals are loose, and their real errors show in the difference of the two extrapolations.
    return value / t / t, (10 * np.abs(value - coarser) + errors.max(1)) / t / t
