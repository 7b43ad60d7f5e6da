"""Gradients against mpmath, above all where the plain forms lose their digits."""

import numpy as np
import pytest
from gradient_reference import assert_accurate_gradient, assert_rows_close, exact_gradient
from reference import assert_close
from samples import full_floats, rows
from scipy.special import expit, log_expit, log_softmax, softmax

import logscore as ls
from logscore import gradient
from logscore._driver.driver import Gradient
from logscore.measures import BINARY_LOG_LOSS, LOG_LOSS

MEASURES = ["cross_entropy", "kl_divergence", "js_divergence"]
SIDES = [(("logits", "logits"), "q"), (("logits", "logits"), "p"), (("probs", "logits"), "q")]
SIDES += [(("counts", "logits"), "q"), (("logits", "probs"), "p"), (("logits", "counts"), "p")]

every_measure = pytest.mark.parametrize("measure", MEASURES)
every_side = pytest.mark.parametrize("kinds, wrt", SIDES, ids=lambda each: "-".join(each))


def hard_pairs(rng, classes):
    """Rows of logits with at most five distinct values: spread, nearly equal, confident, at odds, and both."""
    a, b = [], []
    for spread, noise, lead_a, lead_b in [
        (1, 1, 0, 0), (12, 12, 0, 0), (1e-3, 1e-3, 0, 0), (2, 1e-3, 0, 0), (2, 1e-5, 0, 0), (1, 1, 25, 25),
        (1, 1e-4, 40, 40), (1, 1, 50, 8), (1, 1, 8, 50), (1, 1, 30, -30), (1, 1, -30, 30), (1, 1, 0, -60),
    ]:  # fmt: skip
        first = spread * rng.normal(size=5)
        second = first + noise * rng.normal(size=5)
        first[0], second[0] = first[0] + lead_a, second[0] + lead_b
        which = rng.permutation(np.r_[0, 1 + np.arange(classes - 1) % 4])
        a.append(first[which])
        b.append(second[which])
    return np.array(a), np.array(b)


@every_measure
@every_side
@full_floats
@pytest.mark.parametrize("classes, temperature", [(2, None), (5, 0.7), (93, None)])
def test_hard_rows(rng, measure, kinds, wrt, dtype, classes, temperature):
    heat = temperature or 1
    pair = hard_pairs(rng, classes)
    p, q = (rows(x * heat if kind == "logits" else x, kind, dtype) for x, kind in zip(pair, kinds, strict=True))
    assert_accurate_gradient(measure, p, q, kinds, wrt, temperature)


@every_measure
@pytest.mark.parametrize("wrt", ["p", "q"])
@full_floats
def test_long_rows_and_offsets(rng, measure, wrt, dtype):
    a, b = (each[[0, 4, 6, 9]] for each in hard_pairs(rng, 17_000))
    assert_accurate_gradient(measure, a.astype(dtype), b.astype(dtype), ("logits", "logits"), wrt)
    a, b = hard_pairs(rng, 5)
    for offset in 3, -1000:
        p, q = (a + 0.1).astype(dtype), (b + offset).astype(dtype)
        assert_accurate_gradient(measure, p, q, ("logits", "logits"), wrt, shifted=True)


@every_measure
@pytest.mark.parametrize("wrt", ["p", "q"])
@pytest.mark.parametrize("classes", [6, 90])
@full_floats
def test_masked_classes(rng, measure, wrt, classes, dtype):
    lowest = np.finfo(dtype).min
    for mask in -np.inf, lowest, -1e9:
        p, q = rng.integers(-2, 3, size=(2, 4, classes)).astype(dtype)
        p[:, 1] = q[:, 1] = p[1, 2] = mask
        if mask > -np.inf or wrt == "q" or measure == "js_divergence":  # otherwise there is no gradient
            q[2, 3] = q[3, p[3].argmax()] = mask
        assert_accurate_gradient(measure, p, q, ("logits", "logits"), wrt)
        grad = getattr(gradient, measure)(p, q, kind=("logits", "logits"), wrt=wrt)[1]
        assert (grad[:, 1] == 0).all()


@every_measure
@pytest.mark.parametrize("wrt", ["p", "q"])
@full_floats
def test_the_ends_of_the_range(measure, wrt, dtype):
    top = np.finfo(dtype).max
    p = np.array([[-top, -top, -top], [top, top, 0], [0, 1, 2]], dtype)
    q = np.array([[0, 1, 2], [1, 0, 3], [top, top, top]], dtype)
    assert_accurate_gradient(measure, p, q, ("logits", "logits"), wrt)
    p, q = np.array([[-10, 0]], dtype), np.array([[-top, 0]], dtype)
    assert_accurate_gradient(measure, p, q, ("logits", "logits"), wrt, temperature=0.5)


@full_floats
def test_equal_rows_have_no_gradient(rng, dtype):
    p = (5 * rng.normal(size=(9, 300))).astype(dtype)
    assert not gradient.kl_divergence(p, p)[1].any()
    assert not gradient.kl_divergence(p, p, wrt="p")[1].any()
    assert not gradient.js_divergence(p, p)[1].any()


@full_floats
@pytest.mark.parametrize("classes, temperature", [(2, None), (3, 2), (7, None), (100, 0.3), (17_000, None)])
def test_labels(rng, dtype, classes, temperature):
    logits = np.concatenate(hard_pairs(rng, classes))[:: 1 if classes < 1000 else 5]
    logits = (np.concatenate([logits, 4 * logits[-3:]]) * (temperature or 1)).astype(dtype)
    for y in logits.argmax(1), logits.argmin(1):
        one_hot = (y[:, None] == np.arange(classes)).astype(dtype)
        expected = exact_gradient("cross_entropy", one_hot, logits, ("probs", "logits"), temperature=temperature)
        for labels in y, one_hot:
            values, grad = gradient.log_loss(labels, logits, reduction="none", temperature=temperature)
            assert_rows_close(grad, expected, dtype)
            assert_close(
                values, ls.log_loss(y, logits, kind="logits", reduction="none", temperature=temperature), dtype
            )


@full_floats
@pytest.mark.parametrize("temperature", [None, 1.7])
def test_binary(rng, dtype, temperature):
    z = np.r_[0, 1e-20, np.inf, 70, 700, 1e30, 10 * rng.random(600)].astype(dtype)
    z = np.r_[z, -z]
    scaled = z.astype(float) / (temperature or 1)
    for label, expected in (0, expit(scaled)), (1, -expit(-scaled)):
        values, grad = gradient.log_loss(np.full(len(z), label), z, reduction="none", temperature=temperature)
        assert_close(grad, expected / (temperature or 1), dtype)
        assert_close(values, -log_expit(scaled if label else -scaled), dtype)


@full_floats
@pytest.mark.parametrize("label_type", [np.float32, np.float64])
def test_soft_binary_labels_with_a_positive_weight(rng, dtype, label_type):
    z = (8 * rng.normal(size=(300, 3))).astype(dtype)
    y = rng.choice([0, 1, 1e-9, 1 - 1e-9, 0.3], z.shape).astype(label_type)
    wide_y, wide_z = y.astype(float), z.astype(float)
    for weight in None, np.array([0, 1, 7.5]):
        yes, no = wide_y * (1 if weight is None else weight), 1 - wide_y
        expected = -yes * log_expit(wide_z) - no * log_expit(-wide_z)
        for wrt in None, "q":
            request = Gradient(wrt, positive_weight=weight)
            assert_close(BINARY_LOG_LOSS.score(y, z, "logits", "none", gradient=request), expected, dtype)
        up, down = no * expit(wide_z), yes * expit(-wide_z)
        assert_close(request.out, up - down, dtype, 2 * np.finfo(dtype).eps * (up + down))


@full_floats
@pytest.mark.parametrize("classes", [3, 200])
def test_label_smoothing(rng, dtype, classes):
    z, y = (6 * rng.normal(size=(40, classes))).astype(dtype), rng.integers(classes, size=40)
    spread = rng.random(classes) * 0.2 / classes
    for weights in None, spread.sum() + np.r_[0, rng.random(39)]:
        whole = np.ones(40) if weights is None else weights
        targets = spread + (y[:, None] == np.arange(classes)) * (whole - spread.sum())[:, None]
        expected = -(targets * log_softmax(z.astype(float) / 2, 1)).sum(1)
        for wrt in None, "q":
            request = Gradient(wrt, smoothing=spread)
            values = LOG_LOSS.score(y, z, "logits", "none", weights, temperature=2, gradient=request)
            assert_close(values, expected, dtype)
        assert_rows_close(request.out, (softmax(z.astype(float) / 2, 1) * whole[:, None] - targets) / 2, dtype)


@full_floats
@pytest.mark.parametrize("classes, k, temperature", [(9, 3, None), (400, 20, 2), (6, 6, None)])
def test_a_top_k_teacher(rng, dtype, classes, k, temperature):
    teacher = 3 * rng.normal(size=(20, classes))
    student = (teacher + rng.normal(size=teacher.shape)).astype(dtype)
    base = ls.top_k(teacher.astype(dtype), k, temperature=temperature)
    values, grad = gradient.kl_divergence(base, student, reduction="none")
    assert (values == ls.kl_divergence(base, student, kind="logits", reduction="none")).all()

    # The teacher is, in effect, the student with the listed classes replaced and the others scaled.
    q = softmax(student.astype(float) / (temperature or 1), 1)
    p = q.copy()
    np.put_along_axis(p, base.indices, 0, 1)
    p *= np.exp(base.tail.astype(float))[:, None] / np.maximum(p.sum(1, keepdims=True), 1e-300)
    np.put_along_axis(p, base.indices, np.exp(base.logprobs.astype(float)), 1)
    assert_rows_close(grad, (q - p / p.sum(1, keepdims=True)) / (temperature or 1), dtype)
