"""The number of threads changes no bit of the result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import FORMS, every_form, every_row_form, full_floats, problem, probs_and_logits
from threadpoolctl import threadpool_limits

import logscore as ls


def assert_threads_are_irrelevant(score, arguments, counts=(2, 3, 7), **options):
    for reduction in "none", "mean":
        alone = score(*arguments, reduction=reduction, threads=1, **options)
        for threads in counts:
            assert_array_equal(score(*arguments, reduction=reduction, threads=threads, **options), alone)


@every_form
@probs_and_logits
@full_floats
def test_many_samples(rng, form, kind, dtype):
    score, arguments = problem(form, (300_001 if "binary" in form else 70_001,), 3, kind, dtype)
    assert_threads_are_irrelevant(score, arguments)
    assert_threads_are_irrelevant(score, arguments, [3], sample_weight=rng.random(len(arguments[0])))


@every_row_form
@probs_and_logits
@full_floats
@pytest.mark.parametrize("samples", [1, 2, 3])
def test_few_very_wide_rows(form, kind, dtype, samples):
    assert_threads_are_irrelevant(*problem(form, (samples,), 150_001, kind, dtype))


@given(st.sampled_from(list(FORMS)), st.integers(1, 40), st.integers(1, 300), st.integers(2, 40), st.integers(2, 9))
def test_any_shape(form, outer, inner, classes, threads):
    assert_threads_are_irrelevant(*problem(form, (outer, inner), classes), [threads])


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_first_bad_sample_is_named(threads):
    pred = np.full(1_000_000, 0.5)
    pred[[499_999, 500_001, 999_999]] = np.nan
    with pytest.raises(ValueError, match=r"\b499,?999\b"):
        ls.log_loss(np.ones(len(pred), bool), pred, threads=threads)


def test_calls_from_several_python_threads():
    score, arguments = problem("kl_divergence", (50_000,))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: score(*arguments, threads=2), range(8))) == {score(*arguments)}


@pytest.mark.parametrize("limit", [1, 2])
def test_threadpoolctl_sets_the_default(limit):
    with threadpool_limits(limit, user_api="openmp"):
        config = ls.show_config(mode="dicts")
    assert config["threads"] == (limit if config["openmp"] else 1)
