"""Student's t: its 97.5% point, which makes a 95% interval, and its tail. The core cannot ask SciPy for them."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

NORMAL = 1.959963984540054
MANY = 300  # degrees of freedom, from which on expansions serve


def _coverage(angle: Any, freedom: int, library: Any = math) -> Any:
    """P(|t| < sqrt(freedom) tan(angle)), a finite series (Abramowitz and Stegun, 26.7.3 and 26.7.4)."""
    cosine, odd = library.cos(angle), freedom % 2
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total, term = total + term, term * (cosine * cosine * (power + 1) / (power + 2))
    return (angle + library.sin(angle) * total) * 2 / math.pi if odd else library.sin(angle) * total


@cache
def _by_bisection(freedom: int) -> float:
    low, high = 0.0, math.pi / 2
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _coverage(middle, freedom) < 0.95 else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def critical_value(freedom: int) -> float:
    if freedom < 1:
        return math.nan
    if freedom < MANY:
        return _by_bisection(freedom)
    square = NORMAL * NORMAL  # the expansion of 26.7.5
    terms = (
        (square + 1) / 4,
        ((5 * square + 16) * square + 3) / 96,
        (((3 * square + 19) * square + 17) * square - 15) / 384,
        ((((79 * square + 776) * square + 1482) * square - 1920) * square - 945) / 92160,
    )
    return NORMAL * (1 + sum(term / freedom**power for power, term in enumerate(terms, 1)))


def critical_values(freedoms: Any) -> Any:
    """For one number, or an array of them."""
    if isinstance(freedoms, int):
        return critical_value(freedoms)
    distinct, places = np.unique(freedoms, return_inverse=True)
    return np.array(list(map(critical_value, distinct.tolist())))[places]


def tails(ratios: NDArray[Any], freedoms: NDArray[Any]) -> NDArray[Any]:
    """P(t > ratio) for ratios of 0 or more, to 0.1% of itself down to 1e-12."""
    normal = np.sqrt((freedoms - 0.5) * np.log1p(np.square(ratios) / freedoms))
    found: NDArray[Any] = np.fromiter(map(math.erfc, (normal / math.sqrt(2)).tolist()), float, len(ratios)) / 2
    for freedom in np.unique(freedoms[(freedoms > 0) & (freedoms < MANY)]).tolist():
        own = freedoms == freedom
        found[own] = (1 - _coverage(np.arctan(ratios[own] / math.sqrt(freedom)), freedom, np)) / 2
    return found
