"""The 97.5% point of Student's t, which makes a 95% interval. The core cannot ask SciPy for it."""

import math
from functools import cache

NORMAL = 1.959963984540054


def _coverage(angle: float, freedom: int) -> float:
    """P(|t| < sqrt(freedom) tan(angle)), a finite series (Abramowitz and Stegun, 26.7.3 and 26.7.4)."""
    cosine, odd = math.cos(angle), freedom % 2
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total


@cache
def _by_bisection(freedom: int) -> float:
    low, high = 0.0, math.pi / 2
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _coverage(middle, freedom) < 0.95 else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def critical_value(freedom: int) -> float:
    if freedom < 1:
        return math.nan
    if freedom < 300:
        return _by_bisection(freedom)
    square = NORMAL * NORMAL  # the expansion of 26.7.5
    terms = (
        (square + 1) / 4,
        ((5 * square + 16) * square + 3) / 96,
        (((3 * square + 19) * square + 17) * square - 15) / 384,
        ((((79 * square + 776) * square + 1482) * square - 1920) * square - 945) / 92160,
    )
    return NORMAL * (1 + sum(term / freedom**power for power, term in enumerate(terms, 1)))
