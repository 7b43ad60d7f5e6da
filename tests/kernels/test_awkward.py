"""Odd sizes, unaligned and negative strides, and wild values. Mainly for scripts/sanitize.py to watch."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import FLOATS, FORMS, KINDS, problem

import logscore as ls

SAMPLES = st.sampled_from([1, 2, 7, 9, 15, 17, 63, 65, 255, 257, 511, 513])
CLASSES = st.sampled_from([2, 3, 5, 31, 33, 255, 257, 1031])
LAYOUTS = st.tuples(st.integers(0, 9), st.sampled_from([1, -1, 2, -3]), st.sampled_from([1, -1, 2]), st.booleans())
LABEL_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4", "f2", "f4", "f8", "g"]


def laid_out(array, offset, first_step, last_step, transposed):
    """The same values, `offset` bytes into memory that ends where they end."""
    source = array.T if transposed else array
    steps = (first_step, last_step)[: source.ndim]
    shape = [(length - 1) * abs(step) + 1 for length, step in zip(source.shape, steps, strict=True)]
    memory = np.zeros(offset + np.prod(shape) * array.itemsize, np.uint8)
    view = memory[offset:].view(array.dtype).reshape(shape)[tuple(slice(None, None, step) for step in steps)]
    view[...] = source
    return view.T if transposed else view


@settings(max_examples=200)
@given(
    st.sampled_from(list(FORMS)),
    SAMPLES,
    CLASSES,
    st.sampled_from(KINDS[:2]),
    st.sampled_from(FLOATS),
    st.lists(LAYOUTS, min_size=4, max_size=4),
    st.booleans(),
)
def test_layout_changes_no_bit(form, samples, classes, kind, dtype, layouts, check):
    score, arguments = problem(form, (samples,), classes, kind, dtype)
    weights = np.arange(samples) % 3.0
    expected = score(*arguments, reduction="none", sample_weight=weights, check=check)
    out, weights, *arguments = map(
        lambda a, layout: laid_out(a, *layout), [expected * 0, weights, *arguments], layouts, strict=False
    )
    assert_array_equal(score(*arguments, reduction="none", sample_weight=weights, check=check, out=out), expected)


@settings(max_examples=200)
@given(SAMPLES, CLASSES, st.sampled_from(KINDS), st.sampled_from(LABEL_TYPES), LAYOUTS, st.integers(0, 99))
def test_wild_labels_are_refused_even_unchecked(samples, classes, kind, dtype, layout, seed):
    _, (y, pred) = problem("log_loss", (samples,), classes, kind)
    rng = np.random.default_rng(seed)
    y = (y % 100).astype(dtype)
    if y.dtype.kind == "f":
        wild = [np.nan, np.inf, -np.inf, -1, 0.5, classes, np.finfo(dtype).max, np.finfo(dtype).min]
    else:
        limits = np.iinfo(dtype)
        candidates = limits.min, limits.max, -1, classes, 2**31, 2**32, 2**32 + 1, -(2**32)
        wild = [label for label in candidates if limits.min <= label <= limits.max and not 0 <= label < classes]
    if wild:
        place = rng.integers(samples)
        y[place] = wild[rng.integers(len(wild))]
        with pytest.raises(ValueError) as error:
            ls.log_loss(laid_out(y, *layout), pred, kind=kind, check=False)
        assert error.value.index == (place,)


@settings(max_examples=200)
@given(st.sampled_from(list(FORMS)), SAMPLES, CLASSES, st.sampled_from(KINDS[:2]), st.sampled_from(FLOATS))
def test_unchecked_random_bits_spoil_only_their_own_sample(form, samples, classes, kind, dtype):
    score, (*others, last) = problem(form, (samples,), classes, kind, dtype)
    expected = score(*others, last, reduction="none", check=False)
    last[::2] = np.frombuffer(np.random.default_rng(samples).bytes(last[::2].nbytes), dtype).reshape(last[::2].shape)
    assert_array_equal(score(*others, last, reduction="none", check=False)[1::2], expected[1::2])
    with contextlib.suppress(ValueError), np.errstate(invalid="ignore"):  # signalling NaNs
        score(*others, last)
