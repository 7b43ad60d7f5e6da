"""Takes SciPy's distribution objects apart into pieces. All use of SciPy's private attributes is here.

The public methods will not do: they round x - loc, and cannot be asked about some of their parameters alone.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from logscore._errors import BadSample
from logscore._extras import require
from logscore.continuous._formulas import EXACT_NEAR_ZERO, LOG_DENSITIES
from logscore.continuous._pieces import Density, Family, Piece
from logscore.continuous._positions import EPSILON, Array, distance, position

LOG_SMALLEST_NORMAL = -708


def _floats(values: Any) -> Array:
    return np.asarray(np.ma.filled(np.ma.asarray(values, float), np.nan))


def _positions(values: Any) -> Array:
    """Keeps every digit of a large integer, such as a time in nanoseconds."""
    if np.asarray(values).dtype.kind not in "iu" or np.ma.is_masked(values):
        return _floats(values) + 0j
    high, low = np.divmod(np.asarray(values), np.uint16(4096))
    return position(_floats(low), 4096.0, _floats(high))


def _table(edges: Array, densities: Array, discrete: bool) -> Family:
    """A step function. It is never evaluated, since it is constant along a ray."""

    def quantile(level: Array) -> Any:
        return np.interp(level, np.cumsum(np.r_[0, densities * np.diff(edges)]), edges)

    logs = np.log(densities / np.sum(densities * np.diff(edges)))
    return Family(np.zeros_like, quantile, lambda: (edges[0], edges[-1]), object(), discrete, (edges, logs))


def _log_gamma_rounding(*shapes: Array) -> Any:
    size = sum(np.abs(shape) for shape in shapes) + np.float64(2)
    return EPSILON * size * np.log(size)


def _scipy_name(generator: Any) -> str | None:
    """None for a user's family, whatever it is called."""
    name = str(generator.name)
    namesake = getattr(require("scipy.stats", "continuous"), name, None)
    return name if type(namesake) is type(generator) else None


def _classic_family(generator: Any) -> Family:
    stats = require("scipy.stats", "continuous")
    if isinstance(generator, stats.rv_histogram):
        return _table(_floats(generator._hbins), _floats(generator._hpdf[1:-1]), discrete=False)
    discrete = isinstance(generator, stats.rv_discrete)
    name = _scipy_name(generator)
    method = "_logpmf" if discrete else "_logpdf"

    def has_own(method: str) -> bool:
        generic = stats.rv_discrete if discrete else stats.rv_continuous
        return getattr(type(generator), method) is not getattr(generic, method)

    def log_density(z: Array, *shapes: Array) -> Any:
        value = getattr(generator, method)(z, *shapes)
        if not has_own(method):  # the logarithm of a subnormal density has few digits
            return np.where(value < LOG_SMALLEST_NORMAL, -np.inf, value)
        return value

    return Family(
        LOG_DENSITIES.get(name or "", log_density),
        generator._ppf if has_own("_ppf") else None,
        generator._get_support,
        identity=(name, generator.a, generator.b) if name else object(),
        discrete=discrete,
        exact=name in EXACT_NEAR_ZERO,
        rounding=_log_gamma_rounding if discrete and name not in LOG_DENSITIES else None,
    )


def _classic(generator: Any, shapes: Any = (), loc: Any = 0.0, scale: Any = 1.0) -> Density:
    piece = Piece(_classic_family(generator), tuple(map(_floats, shapes)), _positions(loc), _floats(scale))
    if piece.family.discrete and any(_positions(shape).imag.any() for shape in shapes):
        raise ValueError(f"{generator.name} has an integer parameter that a float cannot hold: move it into loc")
    # For two families, support() is the whole line though the mass is not on all of it.
    if piece.family.identity == ("vonmises", -np.inf, np.inf):
        piece = replace(piece, family=replace(piece.family, support=lambda kappa: (-np.pi, np.pi), periodic=True))
    elif _scipy_name(generator) == "pearson3" and np.all(np.abs(skew := piece.shapes[0]) > 1e-4):
        (gamma,) = _classic(require("scipy.stats", "continuous").gamma, [4 / skew**2], -2 / skew, skew / 2)
        piece = gamma.rounded().moved(piece.loc, piece.scale)
    return [piece]


def _opaque(variable: Any) -> Density:
    """One of the newer classes, known only through its methods."""
    names = list(variable._original_parameters)

    def call(method: str, *arrays: Array) -> Any:
        points, shapes = arrays[: len(arrays) - len(names)], arrays[len(arrays) - len(names) :]
        return getattr(variable, method)(
            *points, **variable._process_parameters(**dict(zip(names, shapes, strict=True)))
        )

    discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(variable).__mro__)
    family = Family(
        lambda *arrays: call("_logpmf_dispatch" if discrete else "_logpdf_dispatch", *arrays),
        lambda *arrays: call("_icdf_dispatch", *arrays),
        lambda *shapes: call("_support", *shapes),
        identity=_lineage(variable),
        discrete=discrete,
        rounding=_log_gamma_rounding if discrete else None,
    )
    return [Piece(family, tuple(map(_floats, variable._original_parameters.values())))]


def _lineage(variable: Any) -> object:
    inner = _lineage(variable._dist) if hasattr(variable, "_dist") else None
    known = type(variable).__module__.startswith("scipy.")
    return type(variable) if known else variable, getattr(variable, "_g", None), tuple(variable._parameters), inner


def _newer(variable: Any) -> Density:
    stats = require("scipy.stats", "continuous")
    if isinstance(variable, stats.Mixture):
        weights = _floats(variable.weights)
        if abs(weights.sum() - 1) > 1e-14:  # SciPy allows 1e-5
            weights = weights / weights.sum()
        parts = [(part, weight) for part, weight in zip(variable.components, weights, strict=True) if weight > 0]
        return [replace(piece, weight=piece.weight * weight) for part, weight in parts for piece in _newer(part)]
    given = {name: _floats(value) for name, value in variable._original_parameters.items()}
    match type(variable).__name__ if type(variable).__module__.startswith("scipy.") else None:
        case "Normal" | "StandardNormal":
            return _classic(stats.norm, (), given.get("mu", 0), given.get("sigma", 1))
        case "Binomial":
            return _classic(stats.binom, (given["n"], given["p"]))
        case "Uniform":
            a, b = given["a"], given["b"]
            width = position(b, -1.0, a)  # the cut, not the rounded width, sets the upper end
            (piece,) = _classic(stats.uniform, (), a, np.where(width.imag > 0, np.nextafter(b - a, np.inf), b - a))
            return [piece.cut(a, b)]
        case "ShiftedScaledDistribution":
            return [piece.moved(given.get("loc", 0.0), given.get("scale", 1.0)) for piece in _newer(variable._dist)]
        case "TruncatedDistribution" if np.all(variable.logmass.real > LOG_SMALLEST_NORMAL):
            mass = np.exp(_floats(variable.logmass.real))
            return [piece.cut(given["lb"], given["ub"], mass) for piece in _newer(variable._dist)]
        case "FoldedDistribution":
            return [piece.moved(0.0, sign).cut(0, np.inf) for piece in _newer(variable._dist) for sign in (1.0, -1.0)]
    formula = getattr(variable, "_pdf_formula", None), getattr(variable, "_pmf_formula", None)
    for generator in (getattr(method, "__self__", None) for method in formula):
        if isinstance(generator, stats.rv_continuous | stats.rv_discrete):  # from make_distribution
            return _classic(generator, [given[shape.name] for shape in generator._shape_info()])
    return _opaque(variable)


def _frozen(distribution: Any, argument: str) -> Any:
    """The distribution, frozen if it is a family without shapes, such as a histogram."""
    stats = require("scipy.stats", "continuous")
    if not isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        return distribution
    if distribution.numargs:
        raise TypeError(f"{argument} is the family {distribution.name}: call it with its shapes, {distribution.shapes}")
    return distribution()


def _atoms(distribution: Any) -> Array | None:
    """The values of an `rv_discrete(values=...)`."""
    if not hasattr(getattr(distribution, "dist", None), "xk"):
        return None
    loc = distribution.dist._parse_args(*distribution.args, **distribution.kwds)[1]
    if np.ndim(loc):
        raise ValueError("a distribution from rv_discrete(values=...) must have a single loc, not an array")
    return _floats(distribution.dist.xk + loc)


def _listed(cells: Array, probabilities: Array) -> Density:
    """Probabilities at whole numbers."""
    edges = np.unique([cells - 0.5, cells + 0.5])
    densities = np.zeros(len(edges) - 1)
    densities[np.searchsorted(edges, cells) - 1] = probabilities
    return [Piece(_table(edges, densities, discrete=True), ())]


def _pieces(distribution: Any, argument: str, all_atoms: Array | None) -> Density:
    if (atoms := _atoms(distribution)) is not None:
        if all_atoms is not None:
            return _listed(np.searchsorted(all_atoms, atoms), distribution.dist.pk)
        if ((atoms - atoms[0]) % 1).any():
            raise ValueError(f"{argument} has values that are not whole steps apart, unlike the other distribution")
        return [piece.moved(atoms[0], 1.0) for piece in _listed(atoms - atoms[0], distribution.dist.pk)]
    if hasattr(getattr(distribution, "dist", None), "_parse_args"):
        generator = distribution.dist
        shapes, loc, scale = generator._parse_args(*distribution.args, **distribution.kwds)
        return _classic(generator, shapes, loc, scale)
    if any(kind.__name__ == "_ProbabilityDistribution" for kind in type(distribution).__mro__):
        return _newer(distribution)
    raise TypeError(
        f"{argument} must be a univariate scipy.stats distribution, such as scipy.stats.norm(0, 1), not "
        f"{type(distribution).__name__}; for arrays of probabilities use the functions of logscore itself"
    )


def _check_parameters(distribution: Any, density: Density, argument: str) -> None:
    valid = ~np.isnan(distribution.support()[0])
    for piece in density:
        valid = valid & np.isfinite(piece.loc) & np.isfinite(piece.scale) & (piece.scale != 0)
        if piece.family.steps:
            valid = valid & (piece.family.steps[1] < np.inf).all()
    if not np.all(valid):
        index = tuple(map(int, np.argwhere(~valid)[0])) if np.ndim(valid) else ()
        raise BadSample(argument, index, "has a parameter that is NaN, infinite or outside its family's range")


def _on_one_turn(p: Piece, q: Piece) -> list[Density]:
    """Two distributions on a circle, with q repeated over the turn that is centred on p."""
    if (p.scale != q.scale).any():
        raise ValueError("p and q are von Mises distributions of different scales, so they are on different circles")
    turn = 2 * np.pi * p.scale
    nearest = position(q.loc, turn, np.rint(distance(q.loc, p.loc) / turn))
    q = replace(q, loc=nearest, family=replace(q.family, support=lambda kappa: (-np.inf, np.inf)))
    return [[piece.cut(*p.knots.T)] for piece in (p, q)]


def read(**distributions: Any) -> tuple[list[Density], tuple[int, ...]]:
    """The densities, broadcast together and flattened, and the shape that they had."""
    distributions = {argument: _frozen(given, argument) for argument, given in distributions.items()}
    atoms = [values for values in map(_atoms, distributions.values()) if values is not None]
    all_atoms = np.unique(np.concatenate(atoms)) if len(atoms) == len(distributions) else None  # only order matters
    densities, shapes = [], []
    for argument, distribution in distributions.items():
        density = _pieces(distribution, argument, all_atoms)
        _check_parameters(distribution, density, argument)
        densities.append(density)
        shapes.append(np.broadcast_shapes(*(np.shape(array) for piece in density for array in piece.arrays)))
    if densities[0][0].family.discrete != densities[-1][0].family.discrete:
        raise TypeError("one of p and q is discrete and the other is continuous: they have no common density")
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"shapes do not match: p has parameters of shape {shapes[0]} and q of {shapes[1]}") from None

    def flat(piece: Piece) -> Piece:
        return piece.with_arrays([np.broadcast_to(array, shape).ravel() for array in piece.arrays])

    densities = [list(map(flat, density)) for density in densities]
    if len(densities) == 2 and densities[0][0].family.periodic and densities[1][0].family.periodic:
        densities = _on_one_turn(densities[0][0], densities[1][0])
    return densities, shape
