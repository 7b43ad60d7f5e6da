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


def test_different_calls_at_once_share_nothing():
    widths = {np.float32: 3, np.float64: 40}
    calls = [problem(form, (12_000,), widths[dtype], dtype=dtype) for form in FORMS for dtype in widths]
    expected = [score(*arguments, threads=1) for score, arguments in calls]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda call: call[0](*call[1], threads=3), calls * 4)) == expected * 4


def test_a_call_releases_the_gil():
    out = np.zeros(2_000_000)
    rows = np.broadcast_to(np.arange(100.0), (len(out), 100))
    seen_half_done = False
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(ls.entropy, rows, kind="logits", reduction="none", out=out, threads=1)
        while not call.done():
            seen_half_done |= out[0] != 0 and out[-1] == 0
    assert seen_half_done


@pytest.mark.parametrize("threads", [0, -1, 1025, 10**9, 10**30])
def test_an_absurd_thread_count_is_an_error(threads):
    with pytest.raises(ValueError, match="threads must be from 1 to 1024"):
        ls.log_loss([1], [0.5], threads=threads)


@pytest.mark.parametrize("limit", [1, 2])
def test_threadpoolctl_sets_the_default(limit):
    with threadpool_limits(limit, user_api="openmp"):
        config = ls.show_config(mode="dicts")
    assert config["threads"] == (1 if config["openmp"].startswith("none") else limit)
