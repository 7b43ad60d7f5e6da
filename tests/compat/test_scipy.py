"""entropy and jensenshannon against SciPy's."""

import inspect
import itertools
import math

import mpmath
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from outcomes import outcome
from scipy import stats
from scipy.spatial import distance

from logscore import compat
from logscore.compat import _scipy

THEIRS = {"entropy": stats.entropy, "jensenshannon": distance.jensenshannon}
each_form = pytest.mark.parametrize(("name", "arrays"), [("entropy", 1), ("entropy", 2), ("jensenshannon", 2)])


@pytest.fixture
def on_kernels(monkeypatch):
    monkeypatch.setattr(_scipy, "upstream", lambda *why: pytest.fail(f"handed to upstream: {why}"))


def assert_same(name, *arguments, tolerance=1e-12, **options):
    value, remarks = outcome(getattr(compat, name), *arguments, **options)
    expected, expected_remarks = outcome(THEIRS[name], *arguments, **options)
    assert remarks == expected_remarks
    assert type(value) is type(expected)
    if expected is not None:
        assert (value.shape, value.dtype) == (expected.shape, expected.dtype)
        assert_allclose(value, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", THEIRS)
def test_signatures_are_scipys(name):
    ours, theirs = (inspect.signature(f).parameters.values() for f in (getattr(compat, name), THEIRS[name]))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@each_form
@pytest.mark.parametrize("shape", [(1,), (5,), (70_001,), (3, 4), (300, 41), (2, 35, 3)])
def test_every_axis_runs_on_the_kernels(on_kernels, rng, name, arrays, shape):
    inputs = [rng.random(shape) * 10, np.asfortranarray(rng.random(shape))][:arrays]
    axes = [*range(-len(shape), len(shape)), None, *itertools.permutations(range(len(shape)), 2)]
    for axis, keepdims, base in itertools.product(axes, (False, True), (None, 2)):
        assert_same(name, *inputs, base=base, axis=axis, keepdims=keepdims)


@each_form
def test_every_type_runs_on_the_kernels(on_kernels, rng, name, arrays):
    counts = rng.integers(0, 9, (2, 20, 3))
    counts[:, 0] = 1
    for codes in itertools.product("?bHiledf", repeat=arrays):
        tolerance = 3e-3 if "e" in codes else 1e-5 if "f" in codes else 1e-12  # SciPy divides in the input's type
        assert_same(name, *(c.astype(code) for c, code in zip(counts, codes, strict=False)), tolerance=tolerance)
    for holder in (np.ndarray.tolist, pd.DataFrame, lambda c: pd.Series(c[:, 0]), lambda c: tuple(c[:, 0])):
        assert_same(name, *map(holder, counts[:arrays]))


@pytest.mark.parametrize("name", THEIRS)
@pytest.mark.parametrize(
    ("p_shape", "q_shape", "axis"),
    [((6, 4), (4,), -1), ((1, 4), (6, 4), 1), ((4, 6), (4, 1), 0), ((3, 1, 4), (1, 5, 4), 2), ((6, 4), (4,), 1)],
)
def test_broadcast_rows_run_on_the_kernels(request, rng, name, p_shape, q_shape, axis):
    if name == "entropy" or axis < len(q_shape):
        request.getfixturevalue("on_kernels")
    assert_same(name, rng.random(p_shape), rng.random(q_shape), axis=axis, keepdims=True)


@each_form
def test_bad_rows_get_scipys_answer(rng, name, arrays):
    for row in ([0, 0, 0], [1, np.nan, 2], [1, np.inf, 2], [1, -0.5, 2], [-1, -2, -3]):
        for where, policy in itertools.product(range(arrays), ("propagate", "omit", "raise")):
            options = {"nan_policy": policy} if name == "entropy" else {}
            inputs = rng.random((arrays, 4, 3))
            inputs[where, 2] = row
            assert_same(name, *inputs, axis=1, **options)
            assert_same(name, *inputs[:, 2], base=2, keepdims=True, **options)


@each_form
def test_frames_that_are_not_one_block(rng, name, arrays):
    inputs = rng.random((arrays, 50, 4))
    inputs[0, 7] = 0
    frames = [pa.table({str(i): column for i, column in enumerate(array.T.copy())}) for array in inputs]
    for axis in (0, 1, None):
        assert_same(name, *frames, axis=axis)
    assert_same(name, frames[0], inputs[-1, :1], axis=1)


@each_form
def test_exotic_input_gets_scipys_answer(rng, name, arrays):
    x = rng.random((2, 4, 3))
    for inputs in (x.astype("g"), x.astype(object), x.astype(">f8"), x + 0j, x[:, :0], x[:, 0, 0], ["ab", "cd"],
                   np.ma.masked_less(x, 0.2), (x[0], x[1, :3]), (x[0], x[1, :1]), (x[0, :3], x[1, 0])):  # fmt: skip
        assert_same(name, *inputs[:arrays])
    for options in ({"base": 0.5}, {"base": 1}, {"base": -2}, {"axis": 2}, {"axis": 0.0}, {"axis": (0, 0)}):
        assert_same(name, *x[:arrays], **options)


def test_jensenshannon_is_right_where_scipy_rounds_to_nan_or_inf(on_kernels, rng):
    p = rng.random((40, 6))
    q = p * (1 + 1e-9 * rng.standard_normal(p.shape))
    with mpmath.workdps(60):
        exact = []
        for rows in zip(p.tolist(), q.tolist(), strict=True):
            a, b = ([value / mpmath.fsum(row) for value in row] for row in rows)
            terms = (
                x * mpmath.log(2 * x / (x + y)) + y * mpmath.log(2 * y / (x + y)) for x, y in zip(a, b, strict=True)
            )
            exact.append(float(mpmath.sqrt(mpmath.fsum(terms) / 2)))
    assert_allclose(compat.jensenshannon(p, q, axis=1), exact, rtol=1e-6)
    assert compat.jensenshannon([1, 5e-324], [1, 0]) < 1e-150
    assert compat.jensenshannon([1, 1, 0, 0], [0, 0, 1, 5e-324]) == pytest.approx(math.sqrt(math.log(2)), rel=1e-14)
    assert compat.entropy([1e308, 1e308]) == pytest.approx(math.log(2), rel=1e-14)
