"""entr, rel_entr and kl_div against mpmath and SciPy, and as ufuncs."""

import itertools
import os
import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from threadpoolctl import threadpool_limits

from logscore import compat

pytestmark = pytest.mark.filterwarnings("error")
each_ufunc = pytest.mark.parametrize("name", ["entr", "rel_entr", "kl_div"])
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
EXACT = {
    "entr": lambda x, y: -x * mpmath.log(x),
    "rel_entr": lambda x, y: x * mpmath.log(x / y),
    "kl_div": lambda x, y: x * mpmath.log(x / y) - x + y,
}
MOST_ULPS = {"entr": 4, "rel_entr": 4, "kl_div": 32}


def call(module, name, x, y, **options):
    return getattr(module, name)(*((x,) if name == "entr" else (x, y)), **options)


def hard_pairs(rng, dtype):
    """Over the whole range, subnormals too: far apart, within a factor of 4, and nearly equal."""
    info = np.finfo(dtype)
    anywhere = np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp - 3, (2, 500)))
    x = np.concatenate([anywhere[0], rng.random(500), np.ones(500)])
    near = 1 + rng.choice([-1, 1], x.size) * np.exp2(-rng.uniform(1, info.nmant, x.size))
    ends = np.array([info.smallest_subnormal, info.tiny, 1, info.max / 3, info.max * 0.99, info.max], float)
    pairs = [
        anywhere,
        (x, x * rng.uniform(0.25, 4, x.size)),
        (x * near, x),
        np.reshape(np.meshgrid(ends, ends), (2, -1)),
    ]
    with np.errstate(under="ignore"):
        return np.maximum(np.concatenate(pairs, axis=1).astype(dtype), info.smallest_subnormal)


@each_ufunc
@each_dtype
def test_accurate_over_the_whole_range(rng, name, dtype):
    x, y = hard_pairs(rng, dtype)
    with mpmath.workdps(60), np.errstate(over="ignore"):
        exact = [float(EXACT[name](mpmath.mpf(a), mpmath.mpf(b))) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
        exact = np.array(exact).astype(dtype)
    with np.errstate(all="raise"):
        values = call(compat, name, x, y)
    info = np.finfo(dtype)
    assert_allclose(values, exact, rtol=MOST_ULPS[name] * info.eps, atol=4 * info.smallest_subnormal)


@each_ufunc
@each_dtype
def test_special_values_are_scipys_and_raise_no_flag(name, dtype):
    specials = np.array([0, -0.0, 1, -1, np.finfo(dtype).smallest_subnormal, np.inf, -np.inf, np.nan], dtype)
    x, y = np.array(list(itertools.product(specials, specials))).T
    keep = (x != 1) | (y != specials[4])  # there SciPy's x / y overflows
    x, y = x[keep], y[keep]
    with np.errstate(all="raise"):
        values = call(compat, name, x, y)
    expected = call(special, name, x, y)
    assert_allclose(values, expected, rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).smallest_subnormal)
    assert_array_equal(np.signbit(values[expected == 0]), np.signbit(expected[expected == 0]))


@each_ufunc
def test_types_resolve_as_in_scipy(name):
    assert isinstance(getattr(compat, name), np.ufunc)
    operands = [np.ones(2, code) for code in "?bBhHiIlLefdgFO"] + [1, 1.0, True, np.float32(1), [1, 2]]
    for x, y in itertools.product(operands, operands):
        try:
            expected = call(special, name, x, y)
        except TypeError:
            with pytest.raises(TypeError):
                call(compat, name, x, y)
        else:
            values = call(compat, name, x, y)
            assert (type(values), values.dtype) == (type(expected), expected.dtype)


@each_ufunc
@each_dtype
@pytest.mark.parametrize("size", [1, 7, 257, 100_003])
def test_layout_threads_and_overlap_change_no_bit(rng, name, dtype, size):
    x, y = (rng.random((2, size)) * (rng.random((2, size)) < 0.9)).astype(dtype)
    with threadpool_limits(1):
        expected = call(compat, name, x, y)
    assert_allclose(expected, call(special, name, x, y), rtol=1e-5, atol=1e-6)
    with threadpool_limits(3), np.errstate(all="raise"):
        assert_array_equal(call(compat, name, x, y), expected)
        assert_array_equal(call(compat, name, x[::-1], y[::-1])[::-1], expected)
        assert_array_equal(call(compat, name, x.astype(x.dtype.newbyteorder()), y), expected)
        for target in range(3):
            columns = np.stack([x, y, x], axis=1)
            assert_array_equal(call(compat, name, columns[:, 0], columns[:, 1], out=columns[:, target]), expected)
            rows = np.stack([x, y, x])
            assert_array_equal(call(compat, name, rows[0], rows[1], out=rows[target]), expected)
        for source, target in itertools.permutations([slice(1, None), slice(None, -1)]):
            shifted = np.empty(size + 1, dtype)
            shifted[source] = x
            assert_array_equal(call(compat, name, shifted[source], y, out=shifted[target]), expected)


@each_ufunc
def test_where_and_broadcasting(rng, name):
    x, y, where = rng.random((50, 40)), rng.random(40), rng.random((50, 1)) < 0.5
    values, expected = (
        call(module, name, x, y, out=np.full(x.shape, 7.0), where=where) for module in (compat, special)
    )
    assert_allclose(values, expected, atol=1e-15)


def test_methods_that_feed_results_back(rng):
    x = rng.uniform(1, 2, (300, 3))
    for method, axis in itertools.product(("reduce", "accumulate"), (0, 1)):
        values, expected = (getattr(module.kl_div, method)(x, axis=axis) for module in (compat, special))
        assert_allclose(values, expected, atol=1e-12)
    assert_allclose(compat.rel_entr.outer(x[0], x[1]), special.rel_entr.outer(x[0], x[1]))


@each_ufunc
def test_pickles_by_name(name):
    assert pickle.loads(pickle.dumps(getattr(compat, name))) is getattr(compat, name)
    assert b"logscore.compat" in pickle.dumps(getattr(compat, name))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_use_threads():
    program = """
import os, signal, numpy as np
from logscore.compat import entr
x = np.linspace(0, 1, 200_000)
expected = entr(x)
if os.fork() == 0:
    signal.alarm(20)
    os._exit(0 if (entr(x) == expected).all() else 1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True, env={**os.environ, "OMP_NUM_THREADS": "2"})
