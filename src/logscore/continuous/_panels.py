"""Covers the rays with panels, and halves those that hold a pair's error until it is small enough.

SciPy's adaptive integrators do not serve here: `cubature` makes all pairs share one subdivision, and `tanhsinh` takes
its error from a rate of convergence that kinks do not have.
"""

import numpy as np

from logscore.continuous._integrands import ROUNDING, VALUE, Integrand
from logscore.continuous._positions import Array
from logscore.continuous._rays import Rays
from logscore.continuous._rules import TERM_BY_TERM, add_up, integrate
from logscore.continuous._tails import FARTHEST, Tails

GOAL = 1e-10
MOST_HALVINGS = 60
MOST_PANELS = 20_000  # that one pair may add
BLOCK = 512  # panels evaluated together, to stay in the cache
BODY_STEP = 1.5  # in t
TAIL_CUTS = np.array([2.0, 6, 18, 54, 162, 486])


def _between(ray: Array, cuts: Array) -> tuple[Array, Array, Array]:
    """The panels between each ray's cuts, which come in any order."""
    order = np.lexsort((cuts, ray))
    ray, cuts = ray[order], cuts[order]
    kept = np.flatnonzero((ray[1:] == ray[:-1]) & (cuts[1:] > cuts[:-1]))
    return ray[kept], cuts[kept], cuts[kept + 1]


def _counted(counts: Array) -> tuple[Array, Array]:
    """Each index `counts` times, beside 0, 1, 2, ... for each."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


def _panels_in_t(rays: Rays, tails: Tails) -> tuple[Array, Array, Array]:
    """Even steps as far as any density has its body, then ever longer ones."""
    span = rays.length / rays.width
    low, high = np.zeros(len(span)), np.minimum(np.where(rays.from_zero, np.log(span), np.log1p(span)), FARTHEST)
    outward, farthest = tails.sign > 0, tails.reaches.max(0)
    low[tails.ray[~outward]], high[tails.ray[outward]] = -farthest[~outward], farthest[outward]
    body = np.minimum(np.log1p(rays.extent) + BODY_STEP, high)
    steps = np.maximum(np.ceil(body / BODY_STEP), 1).astype(int)
    body_ray, step = _counted(steps + 1)
    outer = np.column_stack([body[:, None] + TAIL_CUTS, high, low, np.tile(-TAIL_CUTS, (len(span), 1))])
    ray = np.r_[body_ray, np.repeat(np.arange(len(span)), outer.shape[1]), tails.ray, tails.ray]
    cuts = np.r_[body[body_ray] * (step / steps[body_ray]), outer.ravel(), (tails.sign * tails.reaches).ravel()]
    return _between(ray, np.clip(cuts, low[ray], high[ray]))


def _panels_in_cells(integrand: Integrand) -> tuple[Array, Array, Array]:
    """Panels that double in length, as far as a term is not 0."""
    limits = np.floor([integrand.p_range[:, 1], integrand.q_range[:, 1]])
    high = np.minimum(integrand.rays.length, limits.max(0))
    every = np.arange(len(high))
    rungs = np.minimum(2.0 ** np.r_[5:12, 12:24:3, 24, 32, 48, 64, 128, 256, 512, 1023], high[:, None])
    matters = integrand(every, rungs - 0.5, np.log(rungs)).any(0) | (rungs < 4 * integrand.rays.extent[:, None])
    last = np.where(matters, np.arange(rungs.shape[1]), -1).max(1)
    high = rungs[every, np.minimum(last + 1, rungs.shape[1] - 1)]
    ray, doubling = _counted(np.ceil(np.log2(np.maximum(high / 32, 1))).astype(int))
    ray, cuts = np.r_[ray, np.tile(every, 4)], np.r_[32 * 2.0**doubling, 0 * high, high, limits.ravel()]
    return _between(ray, np.minimum(cuts, high[ray]))


def by_row(row: Array, quantities: Array, rows: int) -> Array:
    return np.array([np.bincount(row, quantity, rows) for quantity in quantities], float)


def refine(integrand: Integrand, tails: Tails, rows: int, discrete: bool) -> tuple[Array, Array]:
    """For each pair, the integrals of the five quantities, and bounds on the errors of the first three."""
    rule, row_of = add_up if discrete else integrate, integrand.rays.row

    def evaluate(*panels: Array) -> tuple[Array, Array]:
        blocks = range(0, len(panels[0]), BLOCK)
        parts = [rule(integrand, *(array[first : first + BLOCK] for array in panels)) for first in blocks]
        return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])

    ray, start, stop = _panels_in_cells(integrand) if discrete else _panels_in_t(integrand.rays, tails)
    sums, errors = evaluate(ray, start, stop)
    stalls = np.zeros(len(ray), int)
    rest = by_row(row_of[tails.ray], tails.rest, rows)
    allowed = np.bincount(row_of[ray], minlength=rows) + MOST_PANELS
    allowed[row_of[tails.ray[tails.diverges]]] = 0
    for _ in range(MOST_HALVINGS):
        row = row_of[ray]
        total, count = by_row(row, sums, rows), np.bincount(row, minlength=rows)
        goal = np.full((3, rows), GOAL)
        goal[VALUE] = GOAL * np.abs(total[VALUE] + rest[VALUE]) + total[ROUNDING] + 1e-305
        wanting = (by_row(row, errors, rows) > goal) & (count < allowed)
        shares = np.where(wanting[:, row], errors / goal[:, row], 0)
        split = np.flatnonzero((shares.max(0) * count[row] > 1) & (stalls < 2))
        if not len(split):
            break
        middle = start[split] + (stop[split] - start[split]) / 2
        if discrete:
            middle = np.floor(middle)
        halves = np.tile(ray[split], 2), np.r_[start[split], middle], np.r_[middle, stop[split]]
        new_sums, new_errors = evaluate(*halves)

        # Halving does nothing for noise in the density, which is small and stays spread over both halves.
        worst, each = shares[:, split].argmax(0), np.arange(len(split))
        before, after = errors[worst, split], new_errors.reshape(3, 2, -1)[worst, :, each]
        noisy = (after.sum(1) > 0.6 * before) & (after.min(1) > before / 10)
        noisy &= before < 1e-5 * np.abs(sums[worst, split]) + 1e3 * sums[ROUNDING, split]
        if discrete:  # a sum that is short enough can be had exactly
            noisy &= stop[split] - start[split] > 64 * TERM_BY_TERM
        kept = np.ones(len(ray), bool)
        kept[split] = False
        stalls = np.r_[stalls[kept], np.tile(stalls[split] + noisy, 2)]
        ray, start, stop = (np.r_[old[kept], new] for old, new in zip((ray, start, stop), halves, strict=True))
        sums, errors = np.hstack([sums[:, kept], new_sums]), np.hstack([errors[:, kept], new_errors])
    total = by_row(row_of[ray], sums, rows)
    total[:3] += rest
    return total, by_row(row_of[ray], errors, rows)
