"""Bad input raises ValueError, naming the argument, the first bad sample, the value and the likely cure."""

import re

import numpy as np
import pytest
from samples import every_float, every_form, every_kind, full_floats, problem, probs_and_logits

import logscore as ls

BAD = [137, 138, 290]
ROW_ARGUMENTS = [
    ("log_loss", 1, "pred"),
    ("soft_log_loss", 1, "pred"),
    ("entropy", 0, "p"),
    *((form, i, "pq"[i]) for form in ("cross_entropy", "kl_divergence", "js_divergence") for i in (0, 1)),
]
BINARY_ARGUMENTS = [
    ("binary_log_loss", 1, "pred"),
    ("soft_binary_log_loss", 1, "pred"),
    ("binary_kl_divergence", 0, "p"),
    ("binary_kl_divergence", 1, "q"),
]
row_arguments = pytest.mark.parametrize("form, position, name", ROW_ARGUMENTS)
binary_arguments = pytest.mark.parametrize("form, position, name", BINARY_ARGUMENTS)


def raises_naming(*words):
    pattern = "".join(rf"(?=.*(?<!\w){re.escape(str(word))}(?![a-z_]))" for word in words)
    return pytest.raises(ValueError, match="(?si)" + pattern)


def assert_refused(score, arguments, *words, **options):
    for reduction in "mean", "none":
        with raises_naming(*words):
            score(*arguments, reduction=reduction, **options)


@row_arguments
@every_kind
@pytest.mark.parametrize("classes", [3, 300])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_or_infinity_in_a_row(form, position, name, kind, classes, value):
    for dtype in np.float64, np.float32, np.float16:
        score, arguments = problem(form, (300,), classes, kind, dtype)
        arguments[position][BAD, -1] = value
        assert_refused(score, arguments, name, 137, value)


@row_arguments
@every_kind
@pytest.mark.parametrize("column", [0, 16384, 32999])
def test_nan_in_a_very_wide_row(form, position, name, kind, column):
    score, arguments = problem(form, (2,), 33000, kind, np.float32)
    arguments[position][1, column] = np.nan
    assert_refused(score, arguments, name, 1, "nan", threads=2)


@row_arguments
@pytest.mark.parametrize("kind", ["probs", "counts"])
@pytest.mark.parametrize("eps", [None, 1e-7])
def test_negative_value_in_a_row(form, position, name, kind, eps):
    score, arguments = problem(form, (300,), 3, kind)
    options = {} if form == "entropy" else {"eps": eps}
    arguments[position][BAD] = [0.5, 0.75, -0.25]
    assert_refused(score, arguments, name, 137, -0.25, "kind=", "logits", **options)
    arguments[position][BAD] = [0.5, 0.5, -5e-324]
    assert_refused(score, arguments, name, 137, **options)


@row_arguments
@full_floats
def test_row_that_does_not_sum_to_one(form, position, name, dtype):
    score, arguments = problem(form, (300,), 3, dtype=dtype)
    arguments[position][BAD] = [3, 4, 5]
    assert_refused(score, arguments, name, 137, 12, "kind=", "counts")
    for total in 0.979, 1.021:
        arguments[position][BAD] = total / 3
        assert_refused(score, arguments, name, 137)


@row_arguments
@every_kind
@pytest.mark.parametrize("classes", [3, 300])
def test_row_with_no_mass(form, position, name, kind, classes):
    score, arguments = problem(form, (300,), classes, kind)
    arguments[position][BAD] = -np.inf if kind == "logits" else 0
    assert_refused(score, arguments, name, 137)


@pytest.mark.parametrize("function", [ls.cross_entropy, ls.kl_divergence, ls.js_divergence])
def test_nan_is_found_where_it_would_add_nothing(function):
    with raises_naming("q", "nan"):
        function([1.0, 0.0], [1.0, np.nan])
    with raises_naming("q", "nan"):
        function([0.0, -np.inf], [0.0, np.nan], kind=("logits", "logits"))


@probs_and_logits
@pytest.mark.parametrize("row", [[0, 0, 0], [1, 1, 0], [np.nan, 0, 1], [-1, 1, 1]])
def test_bad_target_row(kind, row):
    score, (y, pred) = problem("soft_log_loss", (300,), 3, kind)
    y[BAD] = row
    assert_refused(score, [y, pred], "y", 137)


@binary_arguments
@probs_and_logits
@every_float
@pytest.mark.parametrize("options", [{}, {"eps": 1e-7}], ids=["plain", "eps"])
def test_binary_nan(form, position, name, kind, dtype, options):
    score, arguments = problem(form, (300,), kind=kind, dtype=dtype)
    arguments[position][BAD] = np.nan
    assert_refused(score, arguments, name, 137, "nan", **options)


@binary_arguments
@full_floats
def test_binary_probability_out_of_range(form, position, name, dtype):
    score, arguments = problem(form, (300,), dtype=dtype)
    info = np.finfo(dtype)
    for value in -0.25, 1.5:
        arguments[position][BAD] = value
        assert_refused(score, arguments, name, 137, value, "kind=", "logits")
    for value in -info.smallest_subnormal, 1 + info.eps, np.inf, -np.inf:
        arguments[position][BAD] = value
        assert_refused(score, arguments, name, 137)


@probs_and_logits
@full_floats
@pytest.mark.parametrize("label", [2, -1, 256, 2**32, 1.5, -0.25, np.nan, 1 + 1e-12, -1e-60])
def test_bad_binary_label(kind, dtype, label):
    score, (y, pred) = problem("binary_log_loss", (300,), kind=kind, dtype=dtype)
    y = y.astype(type(label))
    y[BAD] = label
    assert_refused(score, [y, pred], "y", 137, label)


@every_kind
@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("label", [5, -1, 2**32, -(2**63), 1.5, np.nan, np.inf, 1e300])
def test_class_index_out_of_range_is_always_refused(kind, check, label):
    score, (y, pred) = problem("log_loss", (300,), kind=kind)
    y = y.astype(type(label))
    y[BAD] = label
    assert_refused(score, [y, pred], "y", 137, label, check=check)


@pytest.mark.parametrize("form", ["log_loss", "binary_log_loss"])
@pytest.mark.parametrize("label, cure", [(-100, "ignore_index=-100"), (77, "labels=")])
def test_cure_for_a_label(form, label, cure):
    score, (y, pred) = problem(form, (300,))
    y[BAD] = label
    assert_refused(score, [y, pred], "y", 137, label, cure)


@pytest.mark.parametrize("pred", [[0.5, 0.5], [[0.5, 0.5], [0.5, 0.5]]])
def test_text_needs_labels(pred):
    with raises_naming("y", "labels="):
        ls.log_loss(["cat", "dog"], pred)


@pytest.mark.parametrize("labels", [["a"], ["a", "b", "c"], ["a", "a"]])
@pytest.mark.parametrize("pred", [[0.5], [[0.5, 0.5]]])
def test_labels_must_name_each_class_once(labels, pred):
    with raises_naming("labels"):
        ls.log_loss(["a"], pred, labels=labels)


def test_the_first_bad_sample_wins_whichever_argument_holds_it():
    for order in (0, 1, 2), (1, 2, 0), (2, 0, 1):
        arguments = {"y": np.ones(300), "pred": np.full((300, 2), 0.5), "sample_weight": np.ones(300)}
        for array, rank in zip(arguments.values(), order, strict=True):
            array[BAD[rank]] = np.nan
        with raises_naming(list(arguments)[order.index(0)], 137):
            ls.log_loss(**arguments)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("form", ["log_loss", "binary_log_loss"])
def test_index_among_several_sample_axes(form, order):
    score, arguments = problem(form, (20, 30))
    arguments[1][13, 27] = arguments[1][14, 2] = np.nan
    with pytest.raises(ValueError, match=r"\b13, 27\b"):
        score(*(np.asarray(x, order=order) for x in arguments))


@every_form
@pytest.mark.parametrize("weight", [-0.25, np.nan, np.inf, -5e-324])
def test_bad_weight(form, weight):
    score, arguments = problem(form, (300,), dtype=np.float32)
    weights = np.ones(300)
    weights[BAD] = weight
    assert_refused(score, arguments, "sample_weight", 137, weight, sample_weight=weights)


@every_form
def test_mean_over_no_samples(form):
    score, arguments = problem(form)
    with raises_naming("mean"):
        score(*(x[:0] for x in arguments))
    with raises_naming("mean"):
        score(*arguments, sample_weight=np.zeros(50))


def test_mean_over_ignored_samples():
    with raises_naming("mean"):
        ls.log_loss([-100], [[0.5, 0.5]], ignore_index=-100)


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(
    "function, first, second",
    [
        (ls.log_loss, (3,), (4,)),
        (ls.log_loss, (3,), (4, 2)),
        (ls.log_loss, (4, 3), (4, 2)),
        (ls.log_loss, (4, 2), (4,)),
        (ls.log_loss, (4, 2), (4, 3, 2, 2)),
        (ls.kl_divergence, (4, 2), (4, 3)),
        (ls.kl_divergence, (4, 2), (4, 1)),
        (ls.js_divergence, (4, 2), (3, 2)),
        (ls.cross_entropy, (4, 1, 2), (1, 4, 2)),
        (ls.binary_log_loss, (4,), (4, 1)),
        (ls.binary_kl_divergence, (4, 1), (4,)),
        (ls.binary_kl_divergence, (4,), (5,)),
    ],
)
def test_shapes_that_do_not_match(function, first, second, check):
    with raises_naming(first, second):
        function(np.full(first, 0.5), np.full(second, 0.5), check=check)


@pytest.mark.parametrize("p", [0.5, np.ones((3, 0))])
def test_no_classes(p):
    with raises_naming("p"):
        ls.entropy(p)


@every_form
@pytest.mark.parametrize(
    "option, value",
    [
        ("reduction", "average"),
        *(("base", value) for value in (1, 0.5, 0, -2, np.nan, np.inf)),
        *(("threads", value) for value in (0, -1, 1025)),
        *(("sample_weight", np.ones(shape)) for shape in (49, (50, 2))),
    ],
)
def test_bad_option(form, option, value):
    score, arguments = problem(form)
    with raises_naming(option):
        score(*arguments, **{option: value})


@pytest.mark.parametrize("eps", [-1e-9, 1, np.nan])
def test_bad_eps(eps):
    with raises_naming("eps"):
        ls.log_loss([1], [0.5], eps=eps)


@pytest.mark.parametrize("axis", [2, -3])
def test_bad_axis(axis):
    with raises_naming("axis"):
        ls.entropy([[0.5, 0.5]], axis=axis)


@pytest.mark.parametrize(
    "function, kind",
    [
        (ls.log_loss, "logit"),
        (ls.log_loss, "counts"),
        (ls.binary_log_loss, "counts"),
        (ls.binary_kl_divergence, "counts"),
        (ls.binary_kl_divergence, ("probs", "counts")),
        (ls.kl_divergence, ("probs", "odds")),
        (ls.kl_divergence, ("probs", "probs", "probs")),
    ],
)
def test_bad_kind(function, kind):
    with raises_naming("kind"):
        function([0.5, 0.5], [0.5, 0.5], kind=kind)


def test_cross_entropy_asks_for_a_pair_of_kinds():
    with pytest.raises(ValueError, match=r"probs., .logits"):
        ls.cross_entropy([0.5, 0.5], [0.5, 0.5], kind="logits")


def test_ignore_index_needs_labels_rather_than_rows():
    with raises_naming("ignore_index"):
        ls.log_loss([[0, 1]], [[0.5, 0.5]], ignore_index=-100)


@pytest.mark.parametrize("pred", [[0.5 + 1j], ["half"]])
def test_predictions_must_be_real_numbers(pred):
    with pytest.raises((TypeError, ValueError), match="pred"):
        ls.log_loss([1], pred)


@pytest.mark.parametrize("out", [np.empty(49), np.empty((50, 2)), np.broadcast_to(0.0, 50)])
def test_unusable_out(out):
    score, arguments = problem("log_loss")
    with raises_naming("out"):
        score(*arguments, reduction="none", out=out)


@pytest.mark.parametrize("out", [np.empty(1, int), [0.0]])
def test_out_must_be_an_array_of_floats(out):
    with pytest.raises(TypeError, match="out"):
        ls.entropy([[0.5, 0.5]], reduction="none", out=out)


def test_out_needs_per_sample_values():
    with raises_naming("out"):
        ls.entropy([[0.5, 0.5]], out=np.empty(1))


@pytest.mark.parametrize("name", ["y", "pred", "sample_weight"])
def test_out_may_not_overlap_an_input(name):
    arguments = {"y": np.ones(9), "pred": np.full(9, 0.5), "sample_weight": np.ones(9)}
    with raises_naming("out"):
        ls.log_loss(**arguments, reduction="none", out=arguments[name][::-1])


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e-30])
def test_a_bad_value_opposite_the_leading_class(value):
    with pytest.raises(ValueError, match="p at sample 0"):
        ls.cross_entropy([[value, 0.5, 0.5]], [[0.8, 0.1, 0.1]])
    with pytest.raises(ValueError, match="q at sample 0 sums to 1.98"):
        ls.cross_entropy([[0, 0, 1]], [[0.99, 0.99, 0]])


def test_a_column_of_binary_predictions_or_weights_is_not_taken_for_rows():
    with pytest.raises(ValueError, match="pred at sample 0 is 7.0, which is not a probability"):
        ls.log_loss([1], [[7.0]])
    with pytest.raises(ValueError, match="sample_weight at sample 1 is -2.0, but a weight"):
        ls.log_loss([1, 0], [[0.5, 0.5]] * 2, sample_weight=[[1], [-2]])
