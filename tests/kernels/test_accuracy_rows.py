"""The accuracy table for rows of classes, against mpmath."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from reference import assert_accurate
from samples import FLOATS, every_float, every_kind, every_kind_pair, full_floats, rows

import logscore as ls

PAIR_MEASURES = ["cross_entropy", "kl_divergence", "js_divergence"]


def assert_pair_accurate(p, q, kinds, **options):
    for measure in PAIR_MEASURES:
        assert_accurate(measure, p, q, kind=kinds, **options)


def assert_all_accurate(p, q, kind):
    assert_accurate("entropy", q, kind=kind)
    for pick in np.argmax, np.argmin:
        assert_accurate("log_loss", pick(q.astype(float), axis=1), q, kind=kind)
    assert_pair_accurate(p, q, (kind, kind))


def spread_logits(rng, classes=7):
    return rng.normal(size=(8, classes)) * np.array([0.01, 0.3, 1, 1, 3, 10, 30, 100])[:, None]


@every_float
@every_kind
def test_random_rows(rng, kind, dtype):
    p, q = rows(spread_logits(rng), kind, dtype), rows(spread_logits(rng), kind, dtype)
    assert_all_accurate(p, q, kind)
    assert_accurate("log_loss", rows(spread_logits(rng), "probs", dtype), q, kind=kind)
    assert_accurate("log_loss", np.eye(7, dtype=dtype), q[:7], kind=kind)


@every_float
@every_kind_pair
@pytest.mark.parametrize("eps", [None, 1e-15, 1e-3])
def test_kind_pairs(rng, kinds, dtype, eps):
    p, q = (rows(spread_logits(rng, 5), kind, dtype) for kind in kinds)
    assert_pair_accurate(p, q, kinds, eps=eps)


@every_float
@every_kind
@pytest.mark.parametrize("eps", [0.0, 1e-300, 1e-15, 1e-3, 0.4])
def test_eps(rng, kind, dtype, eps):
    logits = spread_logits(rng)
    logits[::2, 1] = -np.inf
    q, targets = rows(logits, kind, dtype), rows(spread_logits(rng), "probs", dtype)
    for y in np.ones(8, int), logits.argmax(axis=1), targets:
        assert_accurate("log_loss", y, q, kind=kind, eps=eps)
    assert_pair_accurate(targets, q, ("probs", kind), eps=eps)


@pytest.mark.parametrize("first, second", [(a, b) for a, b in product(FLOATS, FLOATS) if a != b], ids=str)
@every_kind
def test_widest_argument_sets_the_accuracy(rng, kind, first, second):
    logits = rng.normal(size=(4, 5))
    assert_pair_accurate(rows(logits, kind, first), rows(logits, kind, second), (kind, kind))


@full_floats
@every_kind_pair
@pytest.mark.parametrize("classes", [2, 5, 19])
def test_nearly_equal_rows(rng, kinds, dtype, classes):
    noise = np.geomspace(1, np.finfo(dtype).eps, 16 if kinds[0] == kinds[1] else 6)[:, None]
    logits = 2 * rng.normal(size=(len(noise), classes))
    p, q = rows(logits, kinds[0], dtype), rows(logits + noise * rng.normal(size=logits.shape), kinds[1], dtype)
    for measure in PAIR_MEASURES[1:]:
        assert_accurate(measure, p, q, kind=kinds)


@full_floats
@every_kind
def test_nearly_equal_rows_under_an_idle_eps(rng, kind, dtype):
    logits = rng.normal(size=(8, 5))
    noise = np.geomspace(0.1, np.finfo(dtype).eps, 8)[:, None] * rng.normal(size=logits.shape)
    assert_pair_accurate(rows(logits, kind, dtype), rows(logits + noise, kind, dtype), (kind, kind), eps=1e-15)


@every_float
@every_kind
def test_rows_one_ulp_apart(rng, kind, dtype):
    p = rows(rng.normal(size=(6, 6)), kind, dtype)
    q = p.copy()
    q.view(f"u{dtype.itemsize}")[np.diag_indices(6)] += 1
    assert_pair_accurate(p, q, (kind, kind))


@full_floats
@pytest.mark.parametrize("offset", [0.5, -30, 1000, 1e6])
def test_logits_at_different_offsets(rng, dtype, offset):
    p = rng.normal(size=(8, 6))
    q = p + offset + np.geomspace(1, 1e-12, 8)[:, None] * rng.normal(size=p.shape)
    assert_pair_accurate(p.astype(dtype), q.astype(dtype), ("logits", "logits"), shifted=True)


@full_floats
@pytest.mark.parametrize("offset", [500, -9000, 1e6])
@pytest.mark.parametrize("eps", [None, 1e-30])
def test_confident_logits_at_another_offset(rng, dtype, offset, eps):
    # One ulp barely moves a confident row, so the allowance does not hide a rounded offset.
    p = rng.normal(size=(8, 3))
    q = rng.normal(size=(8, 3)) + [0, 0, 20] + offset
    assert_pair_accurate(p.astype(dtype), q.astype(dtype), ("logits", "logits"), eps=eps, shifted=True)
    assert_pair_accurate(q.astype(dtype), p.astype(dtype), ("logits", "logits"), eps=eps, shifted=True)


@full_floats
@pytest.mark.parametrize("eps", [None, 1e-30])
def test_one_dominant_logit_in_otherwise_equal_rows(rng, dtype, eps):
    p = rng.normal(size=(12, 3)).astype(dtype)
    q = p.copy()
    q[:, 0] += np.geomspace(30, 1e7, 12)
    assert_pair_accurate(p, q, ("logits", "logits"), eps=eps)
    assert_pair_accurate(q, p, ("logits", "logits"), eps=eps)


@full_floats
@pytest.mark.parametrize("offset", [100, -1000, 1e6, -1e30])
def test_logits_at_a_shared_offset(rng, dtype, offset):
    p = rng.normal(size=(6, 6)) + offset
    q = p + np.geomspace(1, 1e-8, 6)[:, None] * rng.normal(size=p.shape)
    assert_all_accurate(p.astype(dtype), q.astype(dtype), "logits")


@full_floats
def test_sums_off_by_up_to_two_percent(rng, dtype):
    logits = rng.normal(size=(6, 5))
    p = rows(logits, "probs") * np.linspace(0.981, 1.019, 6)[:, None]
    q = rows(logits + np.geomspace(1, 1e-8, 6)[:, None] * rng.normal(size=(6, 5)), "probs") * 1.015
    assert_all_accurate(p.astype(dtype), q.astype(dtype), "probs")


@every_float
@every_kind
@pytest.mark.parametrize("noise", [1, 1e-3])
def test_confident_rows(rng, kind, dtype, noise):
    margins = [5, 10, 17, 25, 37, 60, 78, 90, 105, 300, 680, 720, 760]
    logits = rng.normal(size=(len(margins), 4))
    logits[np.arange(len(margins)), rng.integers(4, size=len(margins))] += margins
    p, q = rows(logits, kind, dtype), rows(logits + noise * rng.normal(size=logits.shape), kind, dtype)
    assert_all_accurate(p, q, kind)


@full_floats
@every_kind_pair
def test_rows_of_unequal_confidence(kinds, dtype):
    margins = np.array(list(product([-50, 3, 20, 70, 110, 700], repeat=2)), float)
    p, q = (
        rows(np.outer(margin, [0, 1, 0]) + [0, 0, -1], kind, dtype)
        for margin, kind in zip(margins.T, kinds, strict=True)
    )
    assert_pair_accurate(p, q, kinds)


@every_float
@every_kind_pair
def test_zeros(rng, kinds, dtype):
    p, q = rng.normal(size=(2, 5, 6))
    p[0, :2] = q[1, :2] = p[2, 3:] = q[2, 3:] = p[3, :3] = q[3, 3:] = p[4, 1:] = q[4, 1:] = -np.inf
    p, q = rows(p, kinds[0], dtype), rows(q, kinds[1], dtype)
    assert_pair_accurate(p, q, kinds)
    assert_accurate("entropy", p, kind=kinds[0])
    assert_accurate("log_loss", np.zeros(5, int), q, kind=kinds[1])


@every_float
@every_kind
def test_negative_zero_is_zero(kind, dtype):
    p, q = np.array([[[-0.0, 0.25, 0.75], [0.5, 0.5, -0.0]], [[-0.0, 0.5, 0.5], [-0.0, 0.5, 0.5]]]).astype(dtype)
    assert_all_accurate(p, q, kind)


@every_float
@pytest.mark.parametrize("mask", ["-inf", "lowest", "-1e9"])
@pytest.mark.parametrize("classes, masked", [(9, 4), (700, 600), (17000, 16500)])
def test_masked_blocks(rng, dtype, mask, classes, masked):
    lowest = float(ml_dtypes.finfo(dtype).min)
    value = {"-inf": -np.inf, "lowest": lowest, "-1e9": max(-1e9, lowest)}[mask]
    p, q = rng.normal(size=(2, 5, 3))[..., rng.integers(3, size=classes)]
    q[1] = p[1] + 1e-3 * q[1]
    p[0, :masked] = q[0, :masked] = p[1, -masked:] = q[1, -masked:] = value
    p[2, 1 : masked + 1] = q[2, 1 : masked + 1] = p[3, :masked] = q[4, :masked] = value
    assert_all_accurate(p.astype(dtype), q.astype(dtype), "logits")


@full_floats
@pytest.mark.parametrize("kind", ["probs", "counts"])
def test_long_blocks_of_zeros(rng, kind, dtype):
    p, q = rng.normal(size=(2, 3, 3))[..., rng.integers(3, size=17000)]
    p[0, :16500] = q[0, :16500] = p[1, 300:] = q[2, :16500] = -np.inf
    assert_all_accurate(rows(p, kind, dtype), rows(q, kind, dtype), kind)


@every_float
@every_kind
@pytest.mark.parametrize("classes", [2, 3, 1000, 40001])
def test_constant_rows(kind, dtype, classes):
    p = rows(np.full((1, classes), 0.1), kind, dtype)
    q = p.copy()
    q[0, -1] *= 1.25 if classes > 3 else 1.02
    assert_all_accurate(p, p, kind)
    assert_all_accurate(p, q, kind)


@every_float
@pytest.mark.parametrize("kind", ["probs", "counts"])
def test_subnormal_probabilities(kind, dtype):
    info = ml_dtypes.finfo(dtype)
    least, normal = float(info.smallest_subnormal), float(info.smallest_normal)
    choices = [[1, least, 0], [1, 3 * least, normal / 2], [0.5, 0.5, least], [normal, 0.25, 0.75], [0.25, 0.25, 0.5]]
    p, q = np.array(list(product(choices, repeat=2))).transpose(1, 0, 2).astype(dtype)
    assert_all_accurate(p, q, kind)


@every_float
def test_huge_and_tiny_counts(rng, dtype):
    info = ml_dtypes.finfo(dtype)
    scales = [float(info.smallest_subnormal) * 64, float(info.smallest_normal), 1, float(info.max)]
    scales = np.array(list(product(scales, repeat=2))).T[..., None]
    p, q = (rng.uniform(0.3, 1, size=(2, 16, 5)) * scales).astype(dtype)
    assert_all_accurate(p, q, "counts")


@every_float
def test_counts_spanning_the_whole_range(dtype):
    info = ml_dtypes.finfo(dtype)
    least, most = float(info.smallest_subnormal), float(info.max)
    choices = [[most, least, 1], [least, most, most], [1, 2, 3]]
    p, q = np.array(list(product(choices, repeat=2))).transpose(1, 0, 2).astype(dtype)
    assert_all_accurate(p, q, "counts")


@every_float
def test_huge_logits(dtype):
    large = float(ml_dtypes.finfo(dtype).max) / 4
    choices = [[large, 0, -large], [large, large, 0], [-large, -large, -large], [0, 1, 2]]
    p, q = np.array(list(product(choices, repeat=2))).transpose(1, 0, 2).astype(dtype)
    assert_all_accurate(p, q, "logits")


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_integer_counts(rng, dtype):
    p, q = rng.integers(min(np.iinfo(dtype).max, 2**53), size=(2, 4, 5)).astype(dtype)
    p[0, 0] = 0
    assert_all_accurate(p, q, "counts")


@full_floats
@every_kind
@pytest.mark.parametrize("boundary", [4, 8, 16, 32, 48, 64, 79, 96, 103, 256, 512, 1024, 2048, 16384, 32768])
def test_class_counts_around_tile_boundaries(rng, kind, dtype, boundary):
    for classes in boundary - 1, boundary, boundary + 1:
        # The first and last classes are unlike the rest, so neither can be dropped or read twice unnoticed.
        which = np.r_[3, rng.integers(3, size=classes - 2), 4]
        p, q = rng.normal(size=(2, 2, 5)) + [0, 0, 0, 4, 6]
        q[1] = p[1] + 1e-4 * rng.normal(size=5)
        assert_all_accurate(rows(p[:, which], kind, dtype), rows(q[:, which], kind, dtype), kind)


@full_floats
@every_kind
def test_confident_wide_rows(rng, kind, dtype):
    p = rng.normal(size=(3, 3))[:, rng.integers(3, size=33000)]
    p[[0, 1, 2], [0, 16384, 32999]] = 45
    assert_all_accurate(rows(p, kind, dtype), rows(p * 1.001, kind, dtype), kind)


@every_kind
def test_a_single_class(kind):
    p = np.ones((3, 1))
    assert_accurate("entropy", p, kind=kind)
    assert_pair_accurate(p, p * 0.99, (kind, kind))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["probs", "logits"])
@pytest.mark.parametrize("classes", [48, 79, 103])
def test_the_longest_rows_that_are_summed_in_order(rng, kind, dtype, classes):
    """Equal terms all round the same way, and a total that is off magnifies their error."""
    a, b = np.zeros((2, 60, classes))
    a[:, 0], b[:, 0] = rng.uniform(0, 9, 60), rng.uniform(0, 9, 60)
    for measure in ("kl_divergence", "js_divergence", "cross_entropy"):
        assert_accurate(measure, rows(a, kind, dtype), rows(b, kind, dtype), kind=(kind, kind))


@full_floats
@pytest.mark.parametrize("measure", ["kl_divergence", "js_divergence"])
def test_proportional_counts_are_at_0_and_their_neighbours_are_not(rng, measure, dtype):
    shares = rng.integers(1, 9, (40, 3)) * (rng.random((40, 3)) < [1, 0.5, 0.2])
    p, q = (shares * 3).astype(dtype), (shares * 7).astype(dtype)
    divergence = getattr(ls, measure)
    assert not divergence(p, q, kind="counts", reduction="none").any()
    q[:, 2] = np.maximum(np.nextafter(q[:, 2], q[:, 2] + 1), 1e-20)
    assert divergence(p, q, kind="counts", reduction="none").all()
    assert_accurate(measure, p, q, kind=("counts", "counts"))


@full_floats
@pytest.mark.parametrize("temperature", [None, 0.7])
def test_js_of_logits_on_both_sides_of_its_two_series(dtype, temperature):
    gaps = np.concatenate([np.linspace(0.01, 3, 60), np.nextafter(1.5, [0, 2]), [20, 79, 81, 699, 701]])
    p = np.stack([gaps, 0 * gaps], 1).astype(dtype)
    assert_accurate("js_divergence", p, p[:, ::-1], kind="logits", temperature=temperature)
