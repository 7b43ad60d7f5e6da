"""Cuts the line into rays, and evaluates densities along them.

Every landmark of p and q sends a ray each way, to halfway to the next landmark or to infinity. A point is a ray and an
offset from its anchor, never a plain x, so that it is as sharp near every landmark as floats are near 0.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from logscore.continuous._pieces import Density, Piece
from logscore.continuous._positions import EPSILON, Array, distance


@dataclass
class Rays:
    row: Array  # which pair of the batch
    anchor: Array
    direction: Array
    length: Array
    width: Array  # the unit of offsets: the finest scale on which a density varies near the anchor
    extent: Array  # the coarsest, in that unit
    from_zero: Array  # whether the offset is exp(t), which never arrives at a singular anchor, or expm1(t)

    def offsets(self, rays: Array, t: Array) -> Array:
        offsets = np.expm1(t)
        singular = self.from_zero[rays]
        offsets[singular] = np.exp(t[singular])
        return np.asarray(offsets)


class PieceOnRays:
    def __init__(self, piece: Piece, rays: Rays, level: Array) -> None:
        """`level` is added to the standard log-density on each ray, and is -inf where the piece is absent."""
        self.piece, self.row, self.level = piece, rays.row, level
        scale = piece.scale[rays.row]
        self.start = distance(piece.loc[rays.row], rays.anchor) / scale
        self.step = rays.direction * rays.width / scale
        self.edge_gaps = []
        for side, inward in enumerate((1, -1)):
            edge = piece.edges[:, side]
            if not (piece.family.discrete or piece.family.steps) and (np.isfinite(edge) & (edge != 0)).any():
                gap = distance(piece.place(edge)[rays.row], rays.anchor) / scale
                self.edge_gaps.append((side, inward, np.where(edge[rays.row] == 0, np.inf, inward * gap)))

    def __call__(self, rays: Array, offsets: Array) -> Array:
        present = self.level[rays] > -np.inf
        if self.piece.family.steps or not present.any():
            return np.repeat(self.level[rays, None], offsets.shape[1], 1)
        if present.all():
            return self._inside(rays, offsets)
        values = np.full(offsets.shape, -np.inf)
        values[present] = self._inside(rays[present], offsets[present])
        return values

    def _inside(self, rays: Array, offsets: Array) -> Array:
        rows, moves = self.row[rays], self.step[rays, None] * offsets
        z = self.start[rays, None] + moves
        added = self.level[rays, None]
        if self.piece.family.discrete:
            z = np.clip(np.rint(z), self.piece.edges[rows, :1], self.piece.edges[rows, 1:])
        for side, inward, gaps in self.edge_gaps:
            # Move to a float inside the edge, and let the density's power law make up the difference.
            edge, power = self.piece.edges[rows, side, None], self.piece.edge_powers[rows, side, None]
            gap, floor = gaps[rays, None] + inward * moves, np.abs(np.spacing(edge))
            near = gap < 1e-3 * np.abs(edge)
            z = np.where(near, edge + inward * np.maximum(gap, floor), z)
            correction = np.where(power == 0, 0, power * np.log(gap / np.abs(z - edge)))
            added = added + np.where(near & ~(np.isnan(power) & (gap > 4 * floor)), correction, 0)
        size = np.abs(z)
        z[size < 1e-305] = 0  # subnormal numbers have few digits
        beyond = ~(size < 1e305)
        z[beyond] = np.broadcast_to(self.piece.body[0][rows, None], z.shape)[beyond]
        values = self.piece.log_density(z, rows)
        values[beyond] = -np.inf
        values += added
        return values


@dataclass
class DensityOnRays:
    pieces: list[PieceOnRays]
    present: Array  # whether each ray is in the support

    def __call__(self, rays: Array, offsets: Array) -> Array:
        """The log-density, with a line of `offsets` for each of `rays`."""
        return reduce(np.logaddexp, (piece(rays, offsets) for piece in self.pieces))


def log_ratio(a: Array, b: Array) -> Array:
    ratio = a / b
    return np.where((ratio > 1e-300) & (ratio < 1e300), np.log(ratio), np.log(a) - np.log(b))


def _levels(piece: Piece, row: Array, knots_passed: Array, unit: Array) -> Array:
    steps = piece.family.steps[1] if piece.family.steps else np.zeros(1)
    segment = np.where(piece.scale[row] > 0, knots_passed, len(steps) + 1 - knots_passed)
    factor = np.log(piece.weight) + log_ratio(unit, np.abs(piece.scale))
    return np.asarray(np.r_[-np.inf, steps, -np.inf][segment] + factor[row])


def lay_out(densities: list[Density], unit: Array) -> tuple[Rays, list[DensityOnRays]]:
    """The rays that cover every support, and on them the densities per `unit` of length."""
    pieces = [piece for density in densities for piece in density]
    discrete = pieces[0].family.discrete
    landmarks = [piece.landmarks for piece in pieces]
    firsts = np.cumsum([0] + [marks.shape[1] for marks in landmarks])
    points = np.hstack(landmarks)
    order = np.argsort(points, axis=1)
    points = np.take_along_axis(points, order, 1)
    gaps = distance(points[:, :-1], points[:, 1:])
    ends = np.stack([points[:, :-1], points[:, 1:]], -1)
    first_half = np.floor(gaps / 2) if discrete else gaps / 2
    lengths = np.stack([first_half, np.where(np.isfinite(gaps), gaps - first_half, gaps)], -1)
    row, gap, side = np.nonzero(np.isfinite(ends) & (lengths > 0))
    anchor, length = ends[row, gap, side], lengths[row, gap, side]

    levels, finest, coarsest = [], np.minimum(length, 1e307), np.zeros(len(row))
    for piece, first in zip(pieces, firsts, strict=False):
        passed = np.cumsum((order >= first) & (order < first + piece.knots.shape[1]), axis=1)
        levels.append(_levels(piece, row, passed[row, gap], unit))
        centre, spread = piece.body
        reach = np.abs(distance(piece.place(centre)[row], anchor)) + np.abs(spread * piece.scale)[row]
        finest = np.where(levels[-1] > -np.inf, np.minimum(finest, reach), finest)
        coarsest = np.where(levels[-1] > -np.inf, np.maximum(coarsest, reach), coarsest)
    used = np.any(np.array(levels) > -np.inf, axis=0)
    width = np.ones(used.sum()) if discrete else finest[used]
    extent = np.fmin(coarsest[used] / width, 1e300)
    direction, from_zero = 1 - 2 * side[used], np.zeros(len(width), bool)
    rays = Rays(row[used], anchor[used], direction, length[used], width, extent, from_zero)

    placed, remaining = [], iter(levels)
    for density in densities:
        parts = [PieceOnRays(piece, rays, next(remaining)[used]) for piece in density]
        placed.append(DensityOnRays(parts, np.any([part.level > -np.inf for part in parts], axis=0)))
        if not discrete:
            near, nearer = placed[-1](np.arange(len(width)), np.tile([1e-11, 1e-30], (len(width), 1))).T
            steady = np.abs(near - nearer) < 1e-8 * (1 + np.abs(near))
            rays.from_zero |= placed[-1].present & ~steady
    return rays, placed


def escapes(rays: Rays, p: DensityOnRays, q: DensityOnRays) -> Array:
    """Whether p has mass outside the support of q, for each ray, by more than the rounding of an edge."""
    slack = np.zeros(len(rays.row))
    outside = p.present & ~q.present
    for part in p.pieces + q.pieces if outside.any() else ():
        # The edges of truncnorm((a - loc) / scale, ...) are meant to be a and b. Those of uniform are exact.
        edges = part.piece.edges[rays.row]
        computed = (np.isclose(part.start[:, None], edges, rtol=1e-14, atol=0) & (np.abs(edges) != 1)).any(1)
        slack = np.maximum(slack, np.where(computed, EPSILON * np.abs(part.start * part.piece.scale[rays.row]), 0))
    same_float = rays.anchor.real + (rays.anchor.imag + 2 * rays.direction * rays.length) == rays.anchor.real
    scale = np.abs(p.pieces[0].piece.scale[rays.row])
    return np.asarray(outside & ~(((rays.length <= slack) | same_float) & (rays.length < 1e-12 * scale)))
