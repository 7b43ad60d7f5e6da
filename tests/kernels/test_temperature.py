"""`temperature` and `classes`, against mpmath and against slicing."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from reference import assert_accurate, assert_close, evaluate
from samples import FORMS, ROW_FORMS, awkward_layouts, binary, every_float, every_form, full_floats, problem, rows

import logscore as ls
from logscore._driver.comparison import compare_rows
from logscore._driver.driver import Measure

PAIR_MEASURES = ["cross_entropy", "kl_divergence", "js_divergence"]
temperatures = pytest.mark.parametrize("temperature", [1e-6, 0.7, 2.9, 1e6])
with_logits = pytest.mark.parametrize("kinds", [("logits", "logits"), ("probs", "logits"), ("logits", "probs")])


def assert_all_accurate(p, q, **options):
    assert_accurate("entropy", q, kind="logits", **options)
    for pick in np.argmax, np.argmin:
        assert_accurate("log_loss", pick(q.astype(float), axis=1), q, kind="logits", **options)
    for measure in PAIR_MEASURES:
        assert_accurate(measure, p, q, kind=("logits", "logits"), **options)


@every_float
def test_random_rows(rng, dtype):
    p, q = (rng.normal(size=(2, 5, 5)) * [[0.01], [1], [3], [30], [100]]).astype(dtype)
    assert_all_accurate(p, q, temperature=0.3)


@full_floats
@temperatures
def test_nearly_equal_rows_far_from_0_keep_their_digits(rng, dtype, temperature):
    p = 1000 + rng.normal(size=(5, 4))
    q = p + np.geomspace(1, 1000 * np.finfo(dtype).eps, 5)[:, None] * rng.normal(size=p.shape)
    p, q = (p * temperature).astype(dtype), (q * temperature).astype(dtype)
    assert_all_accurate(p, q, temperature=temperature)
    assert_accurate("binary_kl_divergence", p[:, 0] / 99, q[:, 0] / 99, kind="logits", temperature=temperature)


@full_floats
@temperatures
def test_confident_masked_and_huge_rows(rng, dtype, temperature):
    p, q = rng.normal(size=(2, 8, 3)) * temperature
    p[:, 0] += np.array([10, 45, 68, 250, 680, 0, 0, 0]) * temperature
    q[:, 0] = p[:, 0]
    p[5, 1] = q[5, 1] = -np.inf
    large = 0.7 * float(np.finfo(dtype).max)
    q[6, 1], p[7, :2], q[7] = -np.inf, large, -large
    assert_all_accurate(p.astype(dtype)[:7], q.astype(dtype)[:7], temperature=temperature)
    assert_accurate("kl_divergence", p.astype(dtype), q.astype(dtype), kind="logits", temperature=temperature)


@full_floats
@with_logits
@pytest.mark.parametrize("eps", [None, 1e-2])
def test_only_logits_are_divided(rng, dtype, kinds, eps):
    options = {"kind": kinds, "eps": eps, "temperature": 0.3}
    for measure in PAIR_MEASURES:
        assert_accurate(measure, *(rows(2 * rng.normal(size=(4, 4)), kind, dtype) for kind in kinds), **options)
    assert_accurate("binary_kl_divergence", *(binary(3 * rng.normal(size=8), kind, dtype) for kind in kinds), **options)


@full_floats
@pytest.mark.parametrize("eps", [None, 1e-2])
def test_binary_losses(rng, dtype, eps):
    logits = np.r_[rng.normal(size=6), -20, 20, 200, -np.inf].astype(dtype)
    for y in rng.integers(2, size=10), (logits > 0).astype(int), rng.random(10), rng.random(10).astype(dtype):
        assert_accurate("binary_log_loss", y, logits, kind="logits", eps=eps, temperature=0.3)


@full_floats
@every_form
@pytest.mark.parametrize(("samples", "classes"), [(1024, 5), (9, 300), (2, 17_000)])
def test_totals_shortcuts_and_layouts(form, dtype, samples, classes):
    score, arguments = problem(form, (samples,), classes, "logits", dtype)
    are_logits = [role in ("rows", "binary") for role in FORMS[form][1]]
    divided = [each.astype(float) / 1.7 if is_so else each for each, is_so in zip(arguments, are_logits, strict=True)]
    assert_close(score(*arguments, temperature=1.7), score(*divided), dtype)
    values = score(*arguments, temperature=1.7, reduction="none")
    assert_array_equal(score(*map(np.asfortranarray, arguments), temperature=1.7, reduction="none"), values)


@full_floats
def test_by_products(rng, dtype):
    (a, b), y = (20 + rng.normal(size=(2, 6, 9))).astype(dtype), rng.integers(7, size=6)
    options = {"kind": "logits", "temperature": 0.6}
    found = compare_rows(y, a, b, classes=7, **options)
    a, b = a[:, :7], b[:, :7]
    assert_close(found.loss_a, evaluate("log_loss", y, a, **options), dtype)
    assert_close(found.loss_b, evaluate("log_loss", y, b, **options), dtype)
    assert_close(found.kl, evaluate("kl_divergence", a, b, **options), dtype)
    assert_array_equal(found.same_top, a.argmax(1) == b.argmax(1))
    _, top, confidence, _ = Measure("evaluation", "y", "pred").score(y, a, reduction="none", **options)
    assert_close(confidence, np.exp(-evaluate("log_loss", top.astype(int), a, **options)), "float32")


@pytest.mark.parametrize("form", ROW_FORMS)
@pytest.mark.parametrize("classes", [2, 7, 300])
def test_classes_beyond_the_first_are_never_read(form, classes):
    score, arguments = problem(form, (32,), classes, "probs")
    padded = [
        each if each.ndim == 1 else np.pad(each, [(0, 0), (0, 3 + at)], constant_values=np.nan)
        for at, each in enumerate(arguments)
    ]
    assert score(*padded, classes=classes) == score(*arguments)
    expected = score(*arguments, reduction="none")
    chunked = pa.chunked_array(
        [pa.FixedSizeListArray.from_arrays(part.ravel(), part.shape[1]) for part in np.split(padded[-1], 2)]
    )
    for name, last in [*awkward_layouts(padded[-1]), ("chunked", chunked)]:
        assert_array_equal(score(*padded[:-1], last, classes=classes, reduction="none"), expected, name)
    assert_array_equal(score(*(each.T for each in padded), classes=classes, axis=0, reduction="none"), expected)


ROW = [[0.5, 0.25, 0.25]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ls.entropy(ROW, temperature=2), 'needs kind="logits"'),
        (lambda: ls.entropy(ROW, kind="logits", temperature=0), "from 1e-6 to 1e6, not 0"),
        (lambda: ls.entropy(ROW, kind="logits", temperature=np.nan), "not nan"),
        (lambda: ls.entropy(ROW, classes=0), "from 1 up, not 0"),
        (lambda: ls.entropy(ROW, classes=["a", "b"]), "how many classes"),
        (lambda: ls.kl_divergence([0.5, 0.5], ROW, classes=3), "classes=3 is more than the 2 that p has"),
        (lambda: ls.entropy([[0.5, 0.25, np.nan]], classes=2), "sums to 0.75"),
        (lambda: ls.log_loss([2], ROW, kind="logits", classes=2), "class indices are 0 to 1"),
        (lambda: ls.log_loss([1], [0.5], classes=2), "element by element"),
        (lambda: ls.log_loss(["c"], pd.DataFrame(ROW, columns=[*"abc"]), classes=2), "by name"),
    ],
)
def test_errors(call, words):
    with pytest.raises(ValueError, match=words):
        call()
