"""Where the values lie in memory changes no bit of the result."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from reference import assert_close
from samples import (
    FLOATS,
    FORMS,
    KINDS,
    awkward_layouts,
    every_float,
    every_form,
    every_row_form,
    full_floats,
    problem,
    probs_and_logits,
)

import logscore as ls


def assert_same(score, plain, awkward, name="", **options):
    values = score(*plain, reduction="none")
    assert_array_equal(score(*awkward, reduction="none", **options), values, err_msg=name, strict=True)
    if values.ndim == 1:
        assert score(*awkward, **options) == score(*plain), name
    else:
        assert_close(score(*awkward, **options), score(*plain), values.dtype)


def assert_layout_is_irrelevant(score, arguments):
    for variants in zip(*map(awkward_layouts, arguments), strict=False):
        assert_same(score, arguments, [array for _, array in variants], variants[-1][0])
    for i, argument in enumerate(arguments):
        for name, array in awkward_layouts(argument):
            assert_same(score, arguments, [*arguments[:i], array, *arguments[i + 1 :]], f"argument {i} {name}")


@every_form
@every_float
@probs_and_logits
def test_awkward_arrays(form, kind, dtype):
    assert_layout_is_irrelevant(*problem(form, (531,), 5, kind, dtype))


@every_row_form
@full_floats
@probs_and_logits
@pytest.mark.parametrize("shape, classes", [((19,), 300), ((9,), 2310), ((2,), 16400)])
def test_awkward_wide_rows(form, kind, dtype, shape, classes):
    assert_layout_is_irrelevant(*problem(form, shape, classes, kind, dtype))


@given(
    st.sampled_from(list(FORMS)),
    st.lists(st.integers(1, 9), min_size=1, max_size=3),
    st.integers(2, 70),
    st.sampled_from(KINDS),
    st.sampled_from(FLOATS),
)
def test_awkward_arrays_of_any_shape(form, shape, classes, kind, dtype):
    kind = "probs" if kind == "counts" and "binary" in form else kind
    assert_layout_is_irrelevant(*problem(form, tuple(shape), classes, kind, dtype))


@every_form
def test_awkward_weights(rng, form):
    score, arguments = problem(form, (531,))
    weights = rng.random(531)
    for name, awkward in awkward_layouts(weights):
        assert score(*arguments, sample_weight=awkward) == score(*arguments, sample_weight=weights), name


@every_form
@full_floats
def test_sample_axes_are_a_flat_batch(form, dtype):
    score, arguments = problem(form, (3, 4, 37), dtype=dtype)
    flat = [x.reshape(-1, *x.shape[3:]) for x in arguments]
    assert_array_equal(score(*arguments, reduction="none"), score(*flat, reduction="none").reshape(3, 4, 37))
    assert_close(score(*arguments), score(*flat), dtype)


@every_row_form
@probs_and_logits
@pytest.mark.parametrize("shape, axis", [((70,), 0), ((70,), -2), ((4, 33), 0), ((4, 33), 1), ((2, 3, 9), -3)])
@pytest.mark.parametrize("classes", [3, 40])
def test_class_axis(form, kind, shape, axis, classes):
    score, arguments = problem(form, shape, classes, kind)
    moved = [np.moveaxis(x, -1, axis) if x.ndim > len(shape) else x for x in arguments]
    assert_same(score, arguments, moved, axis=axis)
    assert_same(score, arguments, [x.copy() for x in moved], axis=axis)


@pytest.mark.parametrize("form", ["cross_entropy", "kl_divergence", "js_divergence", "binary_kl_divergence"])
@probs_and_logits
@pytest.mark.parametrize("classes", [3, 300])
def test_many_samples_against_one(form, kind, classes):
    score, (p, q) = problem(form, (70,), classes, kind)
    repeated = np.broadcast_to(q[0], q.shape)
    for one in q[0], q[:1], repeated:
        assert_same(score, [p, repeated.copy()], [p, one])
        assert_same(score, [repeated.copy(), p], [one, p])


def test_broadcast_along_one_of_several_sample_axes():
    score, (p, q) = problem("kl_divergence", (4, 6))
    for part in q[0], q[:1], q[:, :1]:
        assert_same(score, [p, np.broadcast_to(part, q.shape).copy()], [p, part])


def test_broadcast_along_the_class_axis():
    score, (p, _) = problem("kl_divergence", classes=4)
    assert_same(score, [p, np.full(p.shape, 0.25)], [p, np.broadcast_to(0.25, p.shape)])


@every_form
def test_memory_maps(form, tmp_path):
    score, arguments = problem(form)
    for i, argument in enumerate(arguments):
        np.save(tmp_path / f"{i}.npy", argument)
    assert_same(score, arguments, [np.load(tmp_path / f"{i}.npy", mmap_mode="r") for i in range(len(arguments))])


@every_form
def test_lists(form):
    score, arguments = problem(form)
    assert_same(score, arguments, [x.tolist() for x in arguments])


@pytest.mark.parametrize("classes", [16_385, 50_257, 69_616, 69_617, 69_700])
def test_long_rows_that_are_converted_once_or_twice(rng, classes):
    a, b = rng.standard_normal((2, 9, classes)).astype(np.float16)
    for measure in (ls.kl_divergence, ls.js_divergence):
        found = measure(a, b, kind="logits", reduction="none", threads=1)
        assert_array_equal(found, measure(np.float32(a), np.float32(b), kind="logits", reduction="none"))


@every_row_form
@every_float
@pytest.mark.parametrize("classes, gap", [(2, 1), (3, 19), (3, 20), (9, 2), (79, 95), (79, 96), (103, 119), (103, 120)])
def test_what_lies_between_short_rows_is_not_scored(form, dtype, classes, gap):
    score, arguments = problem(form, (531,), classes, "logits", dtype)
    sliced = []
    for x in arguments:
        if x.ndim == 2:
            wider = np.full((len(x), classes + gap), np.nan, x.dtype)
            wider[:, gap:] = x
            x = wider[:, gap:]
        sliced.append(x)
    assert_same(score, arguments, sliced)
