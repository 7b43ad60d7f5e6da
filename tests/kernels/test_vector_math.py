"""The kernels' own log and exp, in units in the last place, over their whole domains."""

import mpmath
import numpy as np
import pytest
from samples import full_floats

from logscore._driver import dispatch

BOUNDS = {"log": 4, "log1p": 4, "exp": 2, "expm1": 4}


def vector_math(name, x):
    x = np.ascontiguousarray(x)
    results = np.empty_like(x)
    dispatch.vector_math(name, x.view(np.uint8), results.view(np.uint8), x.dtype == np.float32)
    return results


def floats_between(rng, low, high, dtype, size):
    """Uniform over the bit patterns between two non-negative floats, so that every binade is visited."""
    bits = np.array([low, high], dtype).view(f"u{dtype.itemsize}")
    return np.r_[bits, rng.integers(*bits, size=size, dtype=bits.dtype)].view(dtype)


def domain(rng, name, dtype, size):
    info = np.finfo(dtype)
    least, most = info.smallest_subnormal, info.max / 4
    near_zero = np.geomspace(info.epsneg, 0.5, size)
    if name == "log":
        subnormal = floats_between(rng, least, info.smallest_normal, dtype, size)
        parts = [floats_between(rng, least, most, dtype, size), subnormal, 1 + near_zero, 1 - near_zero]
        parts.append(rng.uniform(0.4, 2.1, size))
    elif name == "log1p":
        parts = [floats_between(rng, 0, most, dtype, size), -floats_between(rng, 0, 1 - info.epsneg, dtype, size)]
        parts += [near_zero - 1, near_zero, -near_zero, rng.uniform(-0.7, 2, size)]
    else:
        top = 88 if dtype == np.float32 else 709
        parts = [floats_between(rng, 0, top, dtype, size), -floats_between(rng, 0, info.max, dtype, size)]
        parts += [rng.uniform(-1.2 * top, top, size), rng.uniform(-1.2 * top, -0.98 * top, size)]
        parts.append(rng.uniform(-2, 2, size))
    return np.concatenate([part.astype(dtype) for part in parts])


def errors_in_ulps(name, x, actual):
    if x.dtype == np.float32:
        exact = getattr(np, name)(x.astype(float))
        return np.abs(actual - exact) / np.spacing(np.abs(exact).astype(np.float32))
    with mpmath.workprec(80):
        # Far below -800 only the size of mpmath's exponent changes.
        exact = [getattr(mpmath, name)(max(value, -800)) for value in x.tolist()]
        ulps = np.spacing(np.abs(np.array(exact, float))).tolist()
        return np.array([float(abs(a - e) / ulp) for a, e, ulp in zip(actual.tolist(), exact, ulps, strict=True)])


@full_floats
@pytest.mark.parametrize("name", BOUNDS)
def test_error_in_ulps(rng, name, dtype):
    x = domain(rng, name, dtype, 200_000 if dtype == np.float32 else 2000)
    errors = errors_in_ulps(name, x, vector_math(name, x))
    worst = errors.argmax()
    assert errors[worst] <= BOUNDS[name], f"{name}({x[worst]!r})"


@full_floats
@pytest.mark.parametrize(
    "name, x, expected",
    [
        ("log", 0, -np.inf),
        ("log", 1, 0),
        ("log1p", 0, 0),
        ("exp", 0, 1),
        ("exp", -np.inf, 0),
        ("expm1", 0, 0),
        ("expm1", -np.inf, -1),
    ],
)
def test_exact_points(name, x, expected, dtype):
    actual = vector_math(name, np.full(37, x, dtype))
    np.testing.assert_array_equal(actual, np.full(37, expected, dtype), strict=True)
