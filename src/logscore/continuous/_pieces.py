"""A batch of distributions, each a weighted sum of pieces: standard densities that are moved, scaled and cut."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logscore.continuous._positions import Array, position

QUARTILES = np.array([0.25, 0.5, 0.75])
SURVEY = np.geomspace(1e-6, 1e18, 80)


@dataclass(frozen=True)
class Family:
    """A standard density. Each function takes the shape parameters last, as flat arrays of one length."""

    log_density: Callable[..., Array]
    quantile: Callable[..., Array] | None
    support: Callable[..., tuple[Any, Any]]
    identity: object  # equal only for families that are known to be the same
    discrete: bool = False
    steps: tuple[Array, Array] | None = None  # a table's edges, and its log-density between them
    periodic: bool = False
    exact: bool = False  # the log-density keeps its relative accuracy near 0
    rounding: Callable[..., Array] | None = None  # a bound on its absolute error, where that grows with the shapes


@dataclass(frozen=True)
class Piece:
    """Every array has one value for each distribution of the batch."""

    family: Family
    shapes: tuple[Array, ...]
    loc: Any = 0j  # a position, like the cuts
    scale: Any = 1.0  # negative for a mirror image
    weight: Any = 1.0
    lower_cut: Any = complex(-np.inf)
    upper_cut: Any = complex(np.inf)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.loc, self.scale, self.weight, self.lower_cut, self.upper_cut, *self.shapes

    def with_arrays(self, arrays: list[Array]) -> Piece:
        return Piece(self.family, tuple(arrays[5:]), *arrays[:5])

    def take(self, rows: Any) -> Piece:
        return self.with_arrays([array[rows] for array in self.arrays])

    def moved(self, loc: Any, scale: Any) -> Piece:
        """The piece for loc + scale * X."""
        a, b = position(loc, scale, self.lower_cut), position(loc, scale, self.upper_cut)
        product = position(0.0, scale, self.scale)
        piece = self.rounded() if product.imag.any() else self
        piece = replace(piece, loc=position(loc, scale, self.loc), scale=product.real)
        return replace(piece, lower_cut=np.minimum(a, b), upper_cut=np.maximum(a, b))

    def rounded(self) -> Piece:
        """Marks parameters that were computed, so that their last digits are not taken for a difference."""
        return replace(self, family=replace(self.family, identity=object(), exact=False))

    def cut(self, lower: Any, upper: Any, mass: Any = 1.0) -> Piece:
        lower, upper = np.maximum(self.lower_cut, lower), np.minimum(self.upper_cut, upper)
        return replace(self, lower_cut=lower, upper_cut=upper, weight=self.weight / mass)

    def place(self, z: Array) -> Array:
        """The positions of standard values, one or a line of them for each distribution."""
        return position(self.loc, self.scale, z.T).T

    def log_density(self, z: Array, rows: Array) -> Array:
        """The standard log-density at `z`, which has a line of points for each of `rows`."""
        return self._call(self.family.log_density, z, rows)

    def _call(self, function: Callable[..., Array], z: Array, rows: Array) -> Array:
        shapes = (np.repeat(shape[rows], z.shape[1]) for shape in self.shapes)
        return np.array(np.broadcast_to(function(z.ravel(), *shapes), z.size), float).reshape(z.shape)

    @cached_property
    def edges(self) -> Array:
        """The standard support, with shape (rows, 2)."""
        return np.stack(np.broadcast_arrays(*self.family.support(*self.shapes), self.scale)[:2], 1).astype(float)

    @cached_property
    def _quartiles(self) -> Array:
        shared = all((shape == shape[0]).all() for shape in self.shapes)
        rows = np.arange(1 if shared else len(self.scale))
        quartiles = np.full((len(rows), 3), np.nan)
        if self.family.quantile:
            quartiles = self._call(self.family.quantile, np.tile(QUARTILES, (len(rows), 1)), rows)
        unknown = rows[np.isnan(quartiles).any(1)]
        for first in range(0, len(unknown), 128):
            quartiles[unknown[first : first + 128]] = self._surveyed_quartiles(unknown[first : first + 128])
        return np.broadcast_to(quartiles, (len(self.scale), 3))

    def _surveyed_quartiles(self, rows: Array) -> Array:
        """From the density on a grid that closes in on the mass. SciPy's search for a quantile can take hours."""
        low, high = self.edges[rows, :1], self.edges[rows, 1:]
        points = np.clip(0, low, high) + np.r_[-SURVEY, 0, SURVEY]
        grid = values = np.empty((len(rows), 0))
        for _ in range(8):
            points = np.clip(np.rint(points) if self.family.discrete else points, low, high)
            grid, values = np.hstack([grid, points]), np.hstack([values, self.log_density(points, rows)])
            order = grid.argsort(1)
            grid, values = np.take_along_axis(grid, order, 1), np.take_along_axis(values, order, 1)
            values[~np.isfinite(values)] = -np.inf
            if not np.isfinite(values).any(1).all():  # all underflow so far, so look between the points
                points = (grid[:, 1:] + grid[:, :-1]) / 2
                continue
            heights = np.exp(values - values.max(1, keepdims=True))
            mass = np.cumsum(heights * np.gradient(grid, axis=1), 1)
            index = (mass[:, None] < mass[:, -1:, None] * QUARTILES[:, None]).sum(2)
            index = np.clip(index + [-1, 0, 1], 0, grid.shape[1] - 1)
            quartiles = np.take_along_axis(grid, index, 1)
            if (index[:, 2] - index[:, 0] > 5).all():
                return quartiles
            points = np.linspace(quartiles[:, 0], quartiles[:, 2], 32, axis=1)
        return np.take_along_axis(grid, np.clip(values.argmax(1)[:, None] + [-1, 0, 1], 0, grid.shape[1] - 1), 1)

    @cached_property
    def body(self) -> tuple[Array, Array]:
        """The standard centre and spread."""
        first, median, third = self._quartiles.T
        low, high = self.edges.T
        centre = np.clip(np.where(np.isfinite(median), median, 0), low, high)
        spread = np.where((third > first) & np.isfinite(third - first), third - first, 1)
        if self.family.discrete:
            return np.floor(centre), spread
        # The quartiles of gamma(0.001) are hundreds of decades apart, and say nothing about where it bends.
        vague = (np.abs(centre) < 1e-6 * spread) & (first >= 0) | np.isinf(third)
        return np.where(vague, np.clip(0, low, high), centre), np.where(vague, 1, spread)

    @cached_property
    def knots(self) -> Array:
        """The ascending positions where the piece starts, steps and ends. A whole number owns the cell around it."""
        z = self.edges
        if self.family.steps:
            z = self.family.steps[0][None]
        elif self.family.discrete:
            around = self.body[0][:, None] + [-1, 0, 1]
            certain = (self.log_density(around, np.arange(len(z))) == [-np.inf, 0, -np.inf]) | self._outside(around)
            z = np.where(certain.all(1)[:, None], around[:, 1:2], z)  # SciPy gives bernoulli(0) the support 0 to 1
            z = position(z, 1.0, np.array([-0.5, 0.5]))
        knots = np.sort(self.place(z), axis=1)
        return np.asarray(np.minimum(np.maximum(knots, self.lower_cut[:, None]), self.upper_cut[:, None]))

    def _outside(self, z: Array) -> Array:
        return (z < self.edges[:, :1]) | (z > self.edges[:, 1:])

    @property
    def landmarks(self) -> Array:
        """The knots, the centre, and the origin, where a standard density has its cusp or pole if it has one."""
        if self.family.steps:
            return self.knots
        centre = self.body[0]
        z = centre[:, None] + 0.5 if self.family.discrete else np.stack([centre, np.zeros_like(centre)], 1)
        inner = self.place(z)
        return np.hstack([self.knots, np.minimum(np.maximum(inner, self.knots[:, :1]), self.knots[:, -1:])])

    @cached_property
    def edge_powers(self) -> Array:
        """The power of the distance that the density follows at each edge other than 0, or NaN if it follows none.

        Floats cannot come closer to 1 than 1e-16, where beta(2, 0.1) still has 3% of its mass.
        """
        powers = np.full(self.edges.shape, np.nan)
        for side, inward in enumerate((1, -1)):
            rows = np.flatnonzero(np.isfinite(self.edges[:, side]) & (self.edges[:, side] != 0))
            if not len(rows):
                continue
            edge = self.edges[rows, side, None]
            z = edge + inward * np.abs(np.spacing(edge)) * [1, 16, 256, 65536]
            gaps, values = np.abs(z - edge), self.log_density(z, rows)
            # Fit a + power * log(gap) + b * gap to the first three points, and to the last three.
            slopes = np.diff(values) / np.diff(gaps)
            log_slopes = np.log(gaps[:, 1:] / gaps[:, :-1]) / np.diff(gaps)
            near, far = (np.diff(slopes) / np.diff(log_slopes)).T
            noise = 1e-12 + 1e-14 * np.abs(values[:, 0])
            power = np.where(np.abs(far) < noise, 0, far)
            powers[rows, side] = np.where(np.abs(near - far) < noise, power, np.nan)
        return powers


type Density = list[Piece]


def take(density: Density, rows: Any) -> Density:
    return [piece.take(rows) for piece in density]
