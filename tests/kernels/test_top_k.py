"""`top_k`, and KL from a TopK, against float64 SciPy and mpmath."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_close, evaluate, output_type
from samples import awkward_layouts, every_float, full_floats
from scipy.special import log_softmax, logsumexp, softmax

import logscore as ls
from logscore.topk import blocks, compare_top_k, divergence


def merged(logits, indices, temperature=1):
    """The listed log-probabilities, and that of all the other classes."""
    logs = log_softmax(logits.astype(float) / temperature, -1)
    logs = np.concatenate([logs, np.full((*logs.shape[:-1], 1), -np.inf)], -1)  # for the padding
    listed = np.take_along_axis(logs, indices, -1)
    np.put_along_axis(logs, indices, -np.inf, -1)
    return np.concatenate([listed, logsumexp(logs, -1, keepdims=True)], -1)


def stored(base):
    return np.concatenate([base.logprobs, base.tail[..., None]], -1)


def expected_kl(base, logits, temperature=1):
    p, q = log_softmax(stored(base).astype(float), -1), merged(logits, base.indices, temperature)
    with np.errstate(invalid="ignore"):
        return np.where(p > -np.inf, np.exp(p) * (p - q), 0).sum(-1)


def assert_top(base, logits, temperature=1):
    order = np.argsort(-logits.astype(float), kind="stable")[..., : base.indices.shape[-1]]
    assert_array_equal(base.indices, np.where(np.take_along_axis(logits, order, -1) > -np.inf, order, -1))
    rtol = 1e-12 if output_type(logits) == np.float64 else 1e-5
    assert_allclose(stored(base), merged(logits, base.indices, temperature), rtol, 1e-15)


@every_float
@pytest.mark.parametrize(
    ("samples", "classes", "k"),
    [(530, 2, 1), (40, 7, 7), (70, 104, 3), (19, 1031, 300), (3, 20_011, 64), (1, 70_001, 9000)],
)
def test_random_rows(rng, dtype, samples, classes, k):
    a, noise = 3 * rng.normal(size=(2, samples, classes))
    a, b = a.astype(dtype), (a + noise).astype(dtype)
    base = ls.top_k(a, k, temperature=1.3)
    assert_top(base, a, 1.3)
    found = compare_top_k(base, b)
    assert found.kl.dtype == base.logprobs.dtype == output_type(a)
    assert_close(found.kl, expected_kl(base, b, 1.3), found.kl.dtype, 1e-8 if a.itemsize < 8 else 1e-14)
    assert_array_equal(found.same_top, a.argmax(1) == b.argmax(1))
    assert_array_equal(found.top_class, b.argmax(1))
    assert (found.kl <= ls.kl_divergence(a, b, kind="logits", temperature=1.3, reduction="none") * 1.0001 + 1e-6).all()


@full_floats
def test_rows_that_defeat_the_bar(dtype):
    ramp, zeros = np.arange(4000.0), np.zeros(4000)
    logits = np.array([
        ramp / 99, -ramp / 99, zeros, np.where(ramp % 2, zeros, -zeros), ramp % 3, (ramp % 32 == 5) * (1 + ramp / 999),
        np.where(ramp % 1500 == 7, 1, -np.inf), 1 + ramp * np.finfo(dtype).eps,
    ], dtype)  # fmt: skip
    assert_top(ls.top_k(logits, 8), logits)


@full_floats
@pytest.mark.parametrize("depth", [10, 45, 80, 700, 1e6])
def test_a_tiny_tail_keeps_its_digits_on_both_sides(rng, dtype, depth):
    a = rng.normal(size=(3, 6)).astype(dtype)
    b = a.copy()
    b[:, 2:] -= depth
    assert_top(ls.top_k(b, 2), b)
    base = ls.TopK([[0, 1]] * 3, log_softmax(a, 1)[:, :2])
    assert_close(ls.kl_divergence(base, b, kind="logits", reduction="none"), expected_kl(base, b), dtype)
    base = ls.top_k(b, 2)
    assert_close(ls.kl_divergence(base, a, kind="logits", reduction="none"), expected_kl(base, a), dtype)
    assert_close(ls.kl_divergence(base, -b, kind="logits", reduction="none"), expected_kl(base, -b), dtype)


@pytest.mark.parametrize("eps", [None, 1e-30])
@pytest.mark.parametrize(("classes", "k"), [(5000, 32), (50, 1)])
def test_nearly_equal_models(rng, classes, k, eps):
    a = (3 * rng.normal(size=(40, classes))).astype(np.float32)
    b = (a + np.geomspace(1e-5, 0.1, len(a))[:, None] * rng.normal(size=a.shape)).astype(np.float32)
    base = ls.top_k(a, k)
    exact = evaluate("kl_divergence", stored(base), merged(b, base.indices), kind="logits")
    assert_close(ls.kl_divergence(base, b, kind="logits", reduction="none", eps=eps), exact, "f")
    assert 0 <= ls.kl_divergence(base, a, kind="logits") < 1e-12


@pytest.mark.parametrize(("samples", "classes"), [(70, 9), (70, 1100), (2, 40_000)])
def test_layout_and_threads_change_no_bit(rng, samples, classes):
    a, b = rng.normal(size=(2, samples, classes)).astype(np.float32)
    base = ls.top_k(a, 5, threads=1)
    kl = ls.kl_divergence(base, b, kind="logits", reduction="none", threads=1)
    for (name, p), (_, q) in zip(awkward_layouts(a), awkward_layouts(b), strict=True):
        again = ls.top_k(p, 5, threads=3)
        assert_array_equal(stored(again), stored(base), name)
        assert_array_equal(ls.kl_divergence(again, q, kind="logits", reduction="none", threads=3), kl, name)
    assert_array_equal(ls.kl_divergence(base, b.T, kind="logits", reduction="none", axis=0), kl)


@pytest.mark.parametrize("block_values", [5, 20, 1 << 17])
def test_shift_mask_and_labels(rng, monkeypatch, block_values):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", block_values)
    (a, b), y = rng.normal(size=(2, 3, 5, 60)), rng.integers(50, size=(3, 5))
    mask = np.array([[0, 0, 1, 1, 1], [1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
    y[2, 1], weights = -100, rng.random((3, 5))
    kept = np.array([[0, 0, 1, 1], [1, 1, 0, 0], [0, 1, 1, 1]], bool)
    a[mask == 0] = b[mask == 0] = a[..., 50:] = np.nan
    base = ls.top_k(a, 4, y=y, shift=True, mask=mask, ignore_index=-100, classes=50)
    assert_array_equal(base.mask, kept)
    assert_top(base[kept], a[:, :-1, :50][kept])
    assert_close(base.label_logprobs[kept], log_softmax(a[:, :-1, :50][kept], 1)[range(7), y[:, 1:][kept]])
    exact = expected_kl(base[kept], b[:, :-1, :50][kept])
    values = ls.kl_divergence(base, b, kind="logits", reduction="none", base=2)
    assert_close(values[kept], exact / np.log(2))
    assert not values[~kept].any()
    mean = ls.kl_divergence(base, b, kind="logits", sample_weight=weights)
    assert_close(mean, np.average(exact, weights=weights[:, 1:][kept]))
    assert_close(ls.kl_divergence(base[2], b[2], kind="logits", reduction="sum"), exact[4:].sum())
    b[2, 3, 7] = np.nan
    with pytest.raises(ValueError, match=r"q at sample \(2, 3\) has a NaN.* at class 7"):
        ls.kl_divergence(base, b, kind="logits")


def test_rows_from_an_api(rng):
    logits = rng.normal(size=(3, 4))
    above_one = np.log([0.4, 0.601])
    base = ls.TopK([[3, 1], [2], [0, 1, 2, 3]], [above_one, [-0.5], np.log([0.1, 0.2, 0.3, 0.3999])])
    assert base.indices.tolist() == [[1, 3, -1, -1], [2, -1, -1, -1], [3, 2, 1, 0]]
    assert_close(base.tail[:2], [-np.inf, np.log(-np.expm1(-0.5))])
    q = softmax(logits, 1)
    classes = [(np.exp(above_one), q[0, [3, 1]], q[0, [0, 2]]), ([np.exp(-0.5)], q[1, [2]], q[1, [0, 1, 3]])]
    for eps in None, 0.3:
        exact = [
            ls.kl_divergence([*p, max(0, 1 - sum(p))], [*listed, rest.sum()], eps=eps) for p, listed, rest in classes
        ] + [ls.kl_divergence([0.1, 0.2, 0.3, 0.3999], q[2], eps=eps)]
        assert_close(ls.kl_divergence(base, logits, kind="logits", reduction="none", eps=eps), exact)
        assert_close(ls.kl_divergence(base, q, reduction="none", eps=eps), exact)
    padded = ls.TopK([[0, 2, 0], [-1, 2, np.nan]], [[-np.inf, -1e-20, -np.inf], [np.nan, -1e-20, np.nan]])
    assert_close(padded.tail, np.log([1e-20, 1e-20]))


def test_impossible_classes_single_rows_and_no_rows():
    base = ls.top_k([2.0, 1.0, 0.0], 1, y=2)
    assert base.shape == () and base.label_logprobs == pytest.approx(log_softmax([2.0, 1.0, 0.0])[2])
    for q in [-np.inf, 0, 0], [0, -np.inf, -np.inf]:
        assert ls.kl_divergence(base, q, kind="logits") == np.inf
    empty = ls.top_k(np.zeros((2, 1, 5)), 2, shift=True)
    assert ls.kl_divergence(empty, np.zeros((2, 1, 5)), kind="logits", reduction="none").shape == (2, 0)


Z = np.zeros((2, 5))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ls.TopK([[1, 2], [3, 3]], [[-1, -2]] * 2), "indices at sample 1 lists class 3 twice"),
        (lambda: ls.TopK([[1, -1]], [[-1, -2]]), "has -1, which is no class"),
        (lambda: ls.TopK([[1, 2**32]], [[-1, -2]]), "which is no class"),
        (lambda: ls.TopK([[1, 2.5]], [[-1, -2]]), "2.5, not a class index"),
        (lambda: ls.TopK([[1, 2]], [[-1, np.nan]]), "nan for class 2"),
        (lambda: ls.TopK([[1, 2]], [[3, 1]]), "sum to 22.8"),
        (lambda: ls.TopK([[1]], [[-1]], [-3]), "with its tail"),
        (lambda: ls.TopK([[1, 2], [1]], [[-1], [-1, -2]]), "has 1 values for 2 indices"),
        (lambda: ls.TopK([[1], []], [[-1], []]), "sample 1 lists no class"),
        (lambda: ls.TopK([[1]], [[-1]], labels=[1]), "go together"),
        (lambda: ls.kl_divergence(ls.TopK([[1], [5]], [[-1]] * 2), Z, kind="logits"), "sample 1 has 5, .* 0 to 4"),
        (lambda: ls.kl_divergence(ls.top_k(Z, 2), Z[:1], kind="logits"), "a row for each sample"),
        (lambda: ls.kl_divergence(ls.top_k(Z, 2), Z), "all 0"),
        (lambda: ls.kl_divergence(ls.top_k(Z, 2), Z - [1, 0, 0, 0, -2]), "negative"),
        (lambda: ls.kl_divergence(ls.top_k(Z, 2), Z + [np.nan, 0, 0, 0, 0], kind="logits"), "NaN"),
        (lambda: ls.kl_divergence(ls.top_k(Z, 2), Z + [np.inf, 0, 0, 0, 0], kind="logits"), r"\+inf"),
        (lambda: ls.kl_divergence(ls.top_k(Z, 2), Z, kind="logits", temperature=2), "made with temperature=1"),
        (lambda: ls.kl_divergence(ls.top_k(Z, 2), Z, kind="logits", classes=4), "made of 5 classes"),
        (lambda: ls.kl_divergence(ls.top_k(Z[:, :4], 2), Z, kind="logits"), "pass classes=4$"),
        (lambda: ls.kl_divergence(ls.top_k(Z, 2, shift=True), Z[:1], kind="logits"), "shift=True"),
        (lambda: ls.top_k(Z, 6), "from 1 to the 5 classes"),
        (lambda: ls.top_k(Z + [0, 0, 0, 0, np.nan], 2), "logits at sample 0 has a NaN"),
        (lambda: ls.top_k(Z + [0, 0, 0, 0, np.inf], 2), r"\+inf"),
        (lambda: ls.top_k(Z - np.inf, 2), "all -inf"),
        (lambda: ls.top_k(Z, 2, y=[0, -100], shift=True), "y at sample 1 .* ignore_index=-100"),
        (lambda: ls.top_k(Z, 2, ignore_index=-100), "needs the labels"),
        (lambda: ls.top_k(Z, 2, mask=[0, -np.inf]), "a mask is 1"),
    ],
)
def test_errors(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_it_is_only_ever_p():
    with pytest.raises(TypeError, match="can be p"):
        ls.kl_divergence(Z, ls.top_k(Z, 2), kind="logits")


def test_marks_reach_every_class_of_very_long_rows(rng):
    a, noise = rng.normal(size=(2, 9, 270_001)).astype(np.float32)
    a[:, [0, 8191, 8192, 253_951, 253_952, 270_000]] = 12
    base, b = ls.top_k(a, 40), a + noise
    kl = ls.kl_divergence(base, b, kind="logits", reduction="none")
    assert_close(kl, expected_kl(base, b), "f")
    assert_array_equal(ls.kl_divergence(base, np.asfortranarray(b), kind="logits", reduction="none"), kl)


def test_very_long_lists(rng):
    a, b = rng.normal(size=(2, 2, 40_000))
    for k in 16_383, 16_384, 40_000:
        base = ls.top_k(a, k)
        found = compare_top_k(base, b)
        assert_close(found.kl, expected_kl(base, b))
        assert_array_equal(found.top_class, b.argmax(1))


def test_float64_rows_keep_their_digits_against_float32_logits(rng):
    a, b = rng.normal(size=(2, 5, 300))
    base, b = ls.top_k(a, 7), b.astype(np.float32)
    for eps in None, 1e-30:
        assert_close(ls.kl_divergence(base, b, kind="logits", reduction="none", eps=eps), expected_kl(base, b))


@every_float
@pytest.mark.parametrize("k", [15, 16, 17, 256])
def test_ordinary_rows_are_visited_once(rng, monkeypatch, dtype, k):
    a, noise = rng.normal(size=(2, 200, 300))
    base = ls.top_k((3 * a).astype(dtype), k)
    monkeypatch.delattr(divergence, "merge_unlisted")
    assert ls.kl_divergence(base, (3 * a + noise).astype(dtype), kind="logits") > 0


def test_a_tail_far_below_the_listed_classes(rng):
    a = np.stack([np.zeros(500), rng.uniform(-12, -3, 500)], 1).astype(np.float32) + np.float32(0.1)
    b = (a + 0.03 * rng.normal(size=a.shape)).astype(np.float32)
    base = ls.top_k(a, 1, temperature=0.3)
    exact = evaluate("kl_divergence", stored(base), merged(b, base.indices, 0.3), kind="logits")
    assert_close(ls.kl_divergence(base, b, kind="logits", reduction="none"), exact, "f")
