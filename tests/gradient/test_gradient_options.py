"""What every gradient shares: reductions, weights, layouts, types, `out` and errors."""

from functools import partial

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gradient_reference import assert_rows_close
from numpy.testing import assert_allclose, assert_array_equal
from samples import FLOATS, awkward_layouts, every_float, rows

import logscore as ls
from logscore import gradient
from logscore._driver.driver import Gradient
from logscore.measures import BINARY_LOG_LOSS, LOG_LOSS

LOGITS = ("logits", "logits")
# The function's name, what its other argument holds, and which side the logits are.
FORMS = {
    "labels": ("log_loss", "labels", "q"),
    "soft labels": ("log_loss", "probs", "q"),
    "binary": ("binary_log_loss", "bits", "q"),
    "cross-entropy by p": ("cross_entropy", "logits", "p"),
    "KL": ("kl_divergence", "logits", "q"),
    "KL by p": ("kl_divergence", "logits", "p"),
    "JS": ("js_divergence", "logits", "q"),
    "TopK": ("kl_divergence", "top_k", "q"),
}
every_form = pytest.mark.parametrize("form", FORMS)
ROW_FORMS = [form for form in FORMS if form not in ("binary", "TopK")]


def problem(form, shape=(6,), classes=5, dtype=np.float64):
    """The gradient and the measure as functions of the logits alone, and logits for them."""
    rng = np.random.default_rng(2)
    name, holds, wrt = FORMS[form]
    logits, other = 2 * rng.normal(size=(2, *shape) if holds == "bits" else (2, *shape, classes))
    other = {
        "labels": lambda: rng.integers(classes, size=shape),
        "bits": lambda: other > 0,
        "top_k": lambda: ls.top_k(other.astype(np.float32), 2),
    }.get(holds, lambda: rows(other, holds, np.float64 if dtype == np.float64 else np.float32))()
    kind = LOGITS if holds == "logits" else "logits"

    def call(module, logits, **options):
        options |= {"wrt": wrt} if module is gradient and wrt == "p" else {}
        return getattr(module, name)(*((logits, other) if wrt == "p" else (other, logits)), kind=kind, **options)

    return partial(call, gradient), partial(call, ls), logits.astype(dtype)


@every_form
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_it_is_the_slope_of_the_measure(form, reduction):
    differentiate, measure, logits = problem(form, (2, 3))
    options = {"reduction": reduction, "sample_weight": [0.5, 0, 3], "base": 2}
    options |= {} if form == "TopK" else {"temperature": 1.5}
    value, grad = differentiate(logits, **options)
    assert_allclose(value, measure(logits, **options), rtol=1e-13)
    for at in np.ndindex(logits.shape):
        step = np.zeros_like(logits)
        step[at] = 1e-5
        rise = np.sum(measure(logits + step, **options) - measure(logits - step, **options))
        assert grad[at] == pytest.approx(rise / 2e-5, abs=1e-8)


@every_form
@pytest.mark.parametrize("classes", [5, 90])
def test_samples_that_are_left_out_get_zero_whatever_they_hold(form, classes):
    differentiate, _, logits = problem(form, (3, 20), classes)
    mask = np.arange(60).reshape(3, 20) % 3 > 0
    value, grad = differentiate(logits, mask=mask)
    assert_allclose(grad[mask] * mask.sum(), differentiate(logits, reduction="sum")[1][mask], rtol=1e-14)
    logits[~mask] = np.nan
    for options in {"mask": mask}, {"sample_weight": mask}, {"mask": mask * 1, "sample_weight": np.where(mask, 4, -1)}:
        found = differentiate(logits, out=np.full_like(logits, np.nan), **options)
        assert found[0] == value and not found[1][~mask].any()
        assert_array_equal(found[1], grad)


@pytest.mark.parametrize("shape", [(700,), (700, 3)])
def test_ignored_labels_are_not_counted_in_the_mean(rng, shape):
    logits, y = rng.normal(size=shape), rng.integers(-1, 2, size=700)
    expected = np.zeros(shape)
    expected[y >= 0] = gradient.log_loss(y[y >= 0], logits[y >= 0])[1]
    names = ["no", "yes", "maybe"][: 2 if len(shape) == 1 else 3]
    named = np.array([*names, "skip"])[y]
    for labels, options in (y, {"ignore_index": -1}), (named, {"ignore_index": "skip", "labels": names}):
        assert_array_equal(gradient.log_loss(labels, logits, **options)[1], expected)
        assert_array_equal(gradient.log_loss(pd.Series(labels, dtype="category"), logits, **options)[1], expected)


@every_form
@pytest.mark.parametrize("size", [1e-320, 1e-200, 1e308])
def test_the_size_of_the_weights_does_not_change_a_mean(form, size):
    differentiate, _, logits = problem(form)
    for found, expected in zip(differentiate(logits, sample_weight=[size] * 6), differentiate(logits), strict=True):
        assert_allclose(found, expected, rtol=1e-13)


@every_form
@every_float
@pytest.mark.parametrize("shape, classes", [((37,), 3), ((3, 11), 2), ((600,), 9), ((19,), 301), ((2,), 18_435)])
def test_layout_changes_no_bit(form, dtype, shape, classes):
    differentiate, _, logits = problem(form, shape, classes, dtype)
    expected = differentiate(logits)[1]
    assert (expected.dtype, expected.shape) == (dtype, logits.shape)
    for name, awkward in awkward_layouts(logits.copy()):
        assert differentiate(awkward)[1].tobytes() == expected.tobytes(), name
        if name in ("fortran", "sliced", "padded", "reversed"):
            awkward = awkward.copy() if awkward.base is None and awkward.ndim == 1 else awkward
            owner = awkward if awkward.base is None else awkward.base
            awkward[...] = 0
            before = np.count_nonzero(owner)
            assert differentiate(logits, out=awkward)[1] is awkward
            assert awkward.tobytes() == expected.tobytes(), name
            assert np.count_nonzero(owner) == before + np.count_nonzero(expected), name


@every_form
@pytest.mark.parametrize("classes", [40_000, 300_000])
def test_rows_too_long_to_keep_are_found_again_piece_by_piece(form, classes):
    differentiate, _, logits = problem(form, (8,), classes, np.float32)
    grad = differentiate(logits, threads=1)[1]
    assert_array_equal(differentiate(np.asfortranarray(logits), threads=3)[1], grad)
    assert_rows_close(grad, differentiate(logits.astype(np.float64))[1], np.float32)


def test_a_class_axis_in_the_middle_keeps_its_layout(rng):
    logits, y = rng.normal(size=(3, 90, 5, 9)), rng.integers(90, size=(3, 5, 9))
    grad = gradient.log_loss(y, logits, axis=1)[1]
    assert grad.flags.c_contiguous and gradient.log_loss(y, np.asfortranarray(logits), axis=1)[1].flags.f_contiguous
    assert_array_equal(np.moveaxis(grad, 1, -1), gradient.log_loss(y, np.moveaxis(logits, 1, -1).copy())[1])


@every_form
@pytest.mark.parametrize("shape, classes", [((40_000,), 4), ((300,), 400), ((1,), 150_000)])
def test_threads_change_no_bit(form, shape, classes):
    differentiate, _, logits = problem(form, shape, classes, np.float16)
    alone, together = (differentiate(logits, threads=threads, reduction="sum") for threads in (1, 3))
    assert alone[0] == together[0] and alone[1].tobytes() == together[1].tobytes()


@every_form
@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
@pytest.mark.parametrize("classes", [5, 130])
def test_half_precision_is_rounded_once(form, dtype, classes):
    differentiate, _, logits = problem(form, (200,), classes, dtype)
    options = {"sample_weight": np.geomspace(1e-9, 1e7, 200), "reduction": "sum"}
    with np.errstate(over="ignore"):
        expected = differentiate(logits.astype(np.float32), **options)[1].astype(dtype)
    assert differentiate(logits, **options)[1].tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("logit_type", [np.float32, np.float64])
def test_every_tie_rounds_to_even(dtype, logit_type):
    with np.errstate(all="ignore"):
        every = np.arange(2**16, dtype=np.uint16).view(dtype).astype(float)
        ties = ((every[1:] + every[:-1]) / 2).astype(np.float32)
        values = np.r_[every, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), 65519, 65520, 1e6]
        expected = values.astype(np.float32).astype(dtype).astype(float)
    request = Gradient(out=np.empty(len(values), dtype), upstream=values)  # each slope is exactly 1
    BINARY_LOG_LOSS.score(0, np.full(len(values), np.inf, logit_type), "logits", "none", gradient=request)
    assert_array_equal(request.out.astype(float), expected)


def test_scale_and_upstream(rng):
    logits, y, upstream = rng.normal(size=(50, 4)), rng.integers(4, size=50), rng.normal(size=50)
    request = Gradient(scale=-3, upstream=upstream)
    assert LOG_LOSS.score(y, logits, "logits", gradient=request) == pytest.approx(ls.log_loss(y, logits, kind="logits"))
    assert_rows_close(request.out, -3 * upstream[:, None] * gradient.log_loss(y, logits)[1], np.float64)


@pytest.mark.parametrize("form", [*ROW_FORMS, "TopK"])
def test_classes_beyond_those_read_get_zero(form):
    differentiate, _, logits = problem(form)
    padded = np.pad(logits, ((0, 0), (0, 2)), constant_values=np.nan)
    grad = differentiate(padded, classes=5, out=np.ones_like(padded))[1]
    assert_array_equal(grad, np.pad(differentiate(logits)[1], ((0, 0), (0, 2))))


def test_a_shifted_top_k_in_many_blocks(rng):
    teacher, student = rng.normal(size=(2, 5, 400, 120))
    mask = rng.random((5, 400)) < 0.9
    grad = gradient.kl_divergence(ls.top_k(teacher, 100, shift=True, mask=mask), student, out=np.ones_like(student))[1]
    counts = mask[:, 1:] & mask[:, :-1]
    expected = np.zeros_like(student)
    expected[:, :-1][counts] = gradient.kl_divergence(ls.top_k(teacher[:, :-1][counts], 100), student[:, :-1][counts])[
        1
    ]
    assert_allclose(grad, expected, rtol=1e-12)
    assert_array_equal(gradient.kl_divergence(ls.top_k(teacher, 100, shift=True), student, mask=mask)[1], grad)
    options = {"mask": mask, "sample_weight": np.full((5, 399), 2)}
    assert_allclose(gradient.kl_divergence(ls.top_k(teacher, 100, shift=True), student, **options)[1], grad, rtol=1e-12)


def test_a_mask_beside_a_column_of_rows():
    grad = gradient.log_loss([0, 1], pl.Series(np.zeros((2, 2))), mask=[1, 0])[1]
    assert_array_equal(grad, [[-0.5, 0.5], [0, 0]])


def test_a_frame_and_integers():
    frame = pd.DataFrame({"dog": [1, 0], "cat": [2.0, 3.0]})
    expected = gradient.log_loss([1, 0], [[1, 2], [0, 3]])[1]
    assert expected.dtype == np.float64
    assert_array_equal(gradient.log_loss(["cat", "dog"], frame)[1], expected)
    with pytest.raises(ValueError, match="classes of q are matched by name in another order"):
        gradient.kl_divergence(frame, frame[["cat", "dog"]])


ROWS = np.zeros((2, 3))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: gradient.log_loss([0, 1], ROWS + 1 / 3, kind="probs"), 'by logits, so pred needs kind="logits"'),
        (lambda: gradient.kl_divergence(ROWS, ROWS, kind=("probs", "logits"), wrt="p"), "so p needs"),
        (lambda: gradient.kl_divergence(ROWS, ROWS, wrt="x"), 'wrt= must be "p" or "q"'),
        (lambda: gradient.kl_divergence(ROWS, ROWS[0]), r"q is shared by samples of shape \(2,\)"),
        (lambda: gradient.kl_divergence(ls.top_k(ROWS, 1), ROWS, wrt="p"), "logits of q alone"),
        (lambda: gradient.cross_entropy(ROWS, ROWS, kind="logits"), "ambiguous"),
        (lambda: gradient.log_loss([0, 3], ROWS), "y at sample 1"),
        (lambda: gradient.log_loss([0, 2], ROWS, classes=2), "classes=2 leaves that class out"),
        (lambda: gradient.log_loss([0, 1], [[0, 0], [np.nan, 0]]), "pred at sample 1"),
        (lambda: gradient.log_loss([0, 1.5], [0.0, 0.0]), "y at sample 1"),
        (lambda: gradient.log_loss([0, 1], [0.0, np.nan]), "pred at sample 1"),
        (lambda: gradient.log_loss([0, 1], ROWS, sample_weight=[1, -1]), "sample_weight at sample 1"),
        (lambda: gradient.log_loss([0, 1], ROWS, mask=[0, 0]), "mean is over no samples"),
        (lambda: gradient.log_loss([0, 1], ROWS, mask=[1, 2]), "mask at sample 1 is 2"),
        (lambda: gradient.log_loss([0, 1], ROWS, mask=[1]), r"mask has shape \(1,\)"),
        (lambda: gradient.log_loss([0, 1], ROWS, out=ROWS), "overlaps an input"),
        (lambda: gradient.log_loss([0, 1], ROWS, out=np.zeros(2)), r"pred has shape \(2, 3\)"),
        (lambda: gradient.log_loss([0, 1], ROWS, out=ROWS.astype(int)), "native floats"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
