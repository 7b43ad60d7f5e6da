"""Points of the real line with twice the precision of a float, so that a location does not swallow a small scale.

A position is a complex number: the rounded value, and as imaginary part what rounding left over. NumPy then sorts and
compares positions correctly as they are.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
EPSILON = 2.0**-52


def _sum_and_rest(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    from_b = total - a
    return total, np.where(np.isfinite(total), (a - (total - from_b)) + (b - from_b), 0)


def _halves(value: Array) -> tuple[Array, Array]:
    """Two parts of 26 bits each, whose products are exact."""
    fraction, exponent = np.frexp(value)
    high = np.ldexp(np.rint(fraction * 2.0**26), exponent - 26)
    return high, value - high


def position(origin: Any, scale: Any, z: Any) -> Array:
    """origin + scale * z, where `origin` and `z` may be positions."""
    product = scale * np.real(z)
    (a, b), (c, d) = _halves(scale), _halves(np.real(z))
    rest = ((a * c - product) + a * d + b * c) + b * d + scale * np.imag(z)
    total, carry = _sum_and_rest(np.real(origin), product)
    total, rest = _sum_and_rest(total, carry + np.where(np.isfinite(rest), rest, 0) + np.imag(origin))
    return np.asarray(total + 1j * rest)


def distance(start: Array, end: Array) -> Array:
    return np.asarray((end.real - start.real) + (end.imag - start.imag))
