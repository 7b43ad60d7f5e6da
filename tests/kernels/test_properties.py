"""Identities of information theory, on rows that Hypothesis chooses."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from reference import TOLERANCES, assert_accurate, assert_close, output_type
from samples import FLOATS, KINDS, rows

import logscore as ls

LOGITS = st.floats(-30, 30) | st.just(-np.inf)


@st.composite
def row_pairs(draw, dtypes=FLOATS, elements=LOGITS):
    kind, dtype = draw(st.sampled_from(KINDS)), draw(st.sampled_from(dtypes))
    logits = draw(arrays(float, (2, draw(st.integers(1, 3)), draw(st.integers(2, 20))), elements=elements))
    assume(np.isfinite(logits).any(axis=-1).all())
    return *rows(logits, kind, dtype), kind


@given(row_pairs(), st.sampled_from(["cross_entropy", "kl_divergence", "js_divergence"]))
def test_agrees_with_the_reference(pair, measure):
    p, q, kind = pair
    shifted = kind == "logits" and (p.max(axis=1) != q.max(axis=1)).any()
    assert_accurate(measure, p, q, kind=(kind, kind), shifted=shifted)


@given(row_pairs())
def test_cross_entropy_is_entropy_plus_kl(pair):
    p, q, kind = pair
    entropy = ls.entropy(p, kind=kind, reduction="none").astype(float)
    kl = ls.kl_divergence(p, q, kind=kind, reduction="none")
    relative, absolute = TOLERANCES[output_type(p)]
    cross_entropy = ls.cross_entropy(p, q, kind=(kind, kind), reduction="none")
    np.testing.assert_allclose(entropy + kl, cross_entropy, rtol=2 * relative, atol=3 * absolute, equal_nan=False)


@given(row_pairs())
def test_divergences_are_never_negative(pair):
    p, q, kind = pair
    for divergence in ls.kl_divergence, ls.js_divergence:
        assert not np.signbit(divergence(p, q, kind=kind, reduction="none")).any()


@given(row_pairs())
def test_divergences_are_exactly_zero_for_equal_rows(pair):
    p, _, kind = pair
    for divergence in ls.kl_divergence, ls.js_divergence:
        assert divergence(p, p.copy(), kind=kind) == 0
    if kind != "counts":
        assert ls.binary_kl_divergence(p, p.copy(), kind=kind) == 0


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=20), st.sampled_from(FLOATS[:2]), st.integers(1, 20))
def test_divergences_are_positive_for_different_rows(parts, dtype, bits):
    p = np.array([*parts, 2**15 - sum(parts)], dtype) / 2**15
    q = p.copy()
    step = max(2.0 ** (-15 - bits), np.spacing(p[:2].max()))
    q[:2] += [step, -step]
    assert ls.kl_divergence(p, q) > 0
    assert ls.js_divergence(p, q) > 0


@given(st.floats(1e-6, 0.4))
def test_kl_is_not_symmetric(x):
    skewed, uniform = [x, 1 - x], [0.5, 0.5]
    assert ls.kl_divergence(uniform, skewed) > 1.01 * ls.kl_divergence(skewed, uniform)


@given(row_pairs(dtypes=FLOATS[:1]))
def test_js_is_symmetric_and_bounded(pair):
    p, q, kind = pair
    forward = ls.js_divergence(p, q, kind=kind)
    assert forward == pytest.approx(ls.js_divergence(q, p, kind=kind), rel=2e-12, abs=1e-20)
    assert forward <= math.log(2) * (1 + 1e-12)


@given(row_pairs(), st.data())
def test_log_loss_is_the_cross_entropy_of_a_one_hot_row(pair, data):
    _, q, kind = pair
    y = data.draw(arrays(int, len(q), elements=st.integers(0, q.shape[1] - 1)))
    one_hot = np.eye(q.shape[1], dtype=q.dtype)[y]
    loss = ls.log_loss(y, q, kind=kind, reduction="none")
    assert_close(ls.cross_entropy(one_hot, q, kind=("probs", kind), reduction="none"), loss, loss.dtype)
    assert_close(ls.log_loss(one_hot, q, kind=kind, reduction="none"), loss, loss.dtype)


@given(st.floats(-700, 700), st.floats(-700, 700), st.integers(0, 1))
def test_binary_is_two_classes(a, b, y):
    assert_close(ls.log_loss([y], [a], kind="logits"), ls.log_loss([y], [[0, a]], kind="logits"))
    assert_close(ls.binary_kl_divergence([a], [b], kind="logits"), ls.kl_divergence([0, a], [0, b], kind="logits"))
