"""Which column is which class, for frames and Series that are passed as arguments."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import logscore as ls

ROWS = np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
LOSS = -np.log([0.9, 0.8, 0.6]).mean()
scorers = pytest.mark.parametrize("score", [ls.log_loss, lambda *a, **k: ls.evaluate(*a, **k).log_loss])


def frame(names, rows=ROWS):
    return pd.DataFrame(rows, columns=names)


@scorers
@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ([".pred_TRUE", ".pred_FALSE"], True, False),
        ([".pred_1", ".pred_0"], 1, 0),
        (["P(yes)", "P(no)"], "yes", "no"),
        (["class_10_prob", "class_9_prob"], 10, 9),
        (["p1", "p2"], 1.0, 2.0),
        (["p1", "p-1"], 1, -1),
        (["p_-1", "p_-2"], -1, -2),
        (["class-2", "class-1"], 2, 1),
        (["p1.5", "p1.25"], 1.5, 1.25),
        (["pred.2", "pred.1"], 2, 1),
        (["X1", "X0"], 1, 0),
        (["p2", "p1"], "2", "1"),
        (["probTrue", "probFalse"], True, False),
        ([" Prob Dog", "prob CAT "], "dog ", "Cat"),
        (["p_Iris-virginica", "p_Iris-setosa"], "Iris-virginica", "Iris-setosa"),
        (["p_>50K", "p_<=50K"], ">50K", "<=50K"),
        (["p_spam", "p_not_spam"], "spam", "not_spam"),
        (["p_C++", "p_C"], "C++", "C"),
        (["a", "A"], "a", "A"),
        (["V2", "V1"], "V2", "V1"),
        (["p_é", "p_e"], "e\u0301", "e"),
        (pd.to_datetime(["2024-01-02", "2024-01-01"]), np.datetime64("2024-01-02"), np.datetime64("2024-01-01")),
    ],
)
def test_what_a_column_spells(score, names, first, second):
    for y in (np.array([first, second, first]), pd.Series([first, second, first], dtype="category")):
        assert score(y, frame(names)) == approx(LOSS, rel=1e-12)
        assert score(y, frame(names).iloc[:, ::-1]) == approx(LOSS, rel=1e-12)


@scorers
@pytest.mark.parametrize("names", [None, ["V1", "V2"], ["X1", "X2"], ["column_1", "column_2"], ["dog", "cat"]])
def test_otherwise_integers_are_positions(score, names):
    assert score([0, 1, 0], frame(names)) == approx(LOSS, rel=1e-12)


@scorers
@pytest.mark.parametrize(
    ("names", "y"),
    [
        (["p1", "p2"], [0, 1, 0]),
        (["p_yes", "p_no"], [1, 0, 1]),
        (["T", "F"], [True, False, True]),
        (["a", "b"], ["x", "y", "x"]),
    ],
)
def test_a_label_that_no_column_spells_needs_labels(score, names, y):
    with pytest.raises(ValueError, match="sample 0 is the unknown label.*spells it.*labels="):
        score(y, frame(names))
    assert score(y, frame(names), labels=y[:2]) == approx(LOSS, rel=1e-12)


@scorers
def test_labels_by_name_or_in_order(score):
    assert score([1, 0, 1], frame(["p1", "p0"]), labels=[0, 1]) == approx(LOSS, rel=1e-12)
    assert score([1, 0, 1], frame(None), labels=[1, 0]) == approx(LOSS, rel=1e-12)
    assert score(["yes", "no", "yes"], frame(["p0", "p1"]), labels=["yes", "no"]) == approx(LOSS, rel=1e-12)
    one_hot = np.eye(2)[[1, 0, 1]]
    assert score(one_hot, frame(["p_dog", "p_cat"]), labels=["cat", "dog"]) == approx(LOSS, rel=1e-12)
    with pytest.raises(ValueError, match="the classes are 'cat', 'elk', and not 'dog'"):
        score(["cat"] * 3, frame(["dog", "cat"]), labels=["cat", "elk"])
    with pytest.raises(ValueError, match="may be classes or a saved default index"):
        score([1, 0, 1], frame(["0", "1"]), labels=[1, 0])


@scorers
def test_every_spelling_of_an_ignored_class_is_left_out(score):
    y = pl.Series(["Dog", "cat", "DOG"])
    assert score(y, frame(["p_dog", "p_cat"]), ignore_index="dog") == approx(-np.log(0.8), rel=1e-12)


@scorers
def test_a_lone_column_of_the_negative_class(score):
    pred = frame([".pred_no", ".pred_yes"])
    for lone, y, labels in (
        (pred[".pred_no"], [0, 1, 0], None),
        (pred[[".pred_no"]], ["no", "yes", "no"], ["no", "yes"]),
    ):
        with pytest.raises(ValueError, match="spells the negative class.*labels="):
            score(y, lone, labels=labels)
        assert score(y, lone, labels=(labels or [0, 1])[::-1]) == approx(LOSS, rel=1e-12)
    for name in ("no_show_prob", "model_0", 0):
        assert score([1, 0, 1], pred[".pred_no"].rename(name)) == approx(LOSS, rel=1e-12)


@pytest.mark.parametrize("function", [ls.kl_divergence, ls.binary_log_loss, lambda a, b: ls.compare(None, a, b).kl])
def test_two_frames_under_two_tools_names(function):
    a, b = frame(["cat", "dog"]), frame(["P(dog)", "P(cat)"], ROWS[::-1, ::-1])
    assert function(a, b) == approx(function(ROWS, ROWS[::-1]), rel=1e-12)
    with pytest.raises(ValueError, match="overlap only in part: 'dog', 'p_eel'"):
        function(a, frame(["p_cat", "p_eel"]))


def test_each_model_gets_the_loss_that_it_gets_alone():
    y, named = ["cat", "dog", "cat"], frame(["cat", "dog"])
    assert ls.compare(y, ROWS, named).log_loss_a == approx(LOSS, rel=1e-12)
    for labels, a, b in ((y, named, frame(["hund", "katze"])), ([1, 0, 1], frame(["p1", "p0"]), ROWS)):
        with pytest.raises(ValueError, match="classes of pred_b cannot be matched.*labels="):
            ls.compare(labels, a, b)
        result = ls.compare(labels, a.iloc[:, ::-1], b, labels=labels[:2])
        assert (result.log_loss_a, result.log_loss_b) == approx((LOSS, LOSS), rel=1e-12)
    with pytest.raises(ValueError, match="pred_b at sample 2 has a NaN"):
        ls.compare(y, named, np.where(ROWS == 0.6, np.nan, ROWS))


@pytest.mark.parametrize("index", [["ios", "web", "tv"], [7, 0, 3], [("a", 1), ("a", 2), ("b", 1)], ["a", None, "b"]])
def test_series_are_matched_by_their_index(index):
    old, new = pd.Series([80, 20], pd.Index(index[:2])), pd.Series([70, 10, 20], pd.Index(index)[[1, 2, 0]])
    assert ls.kl_divergence(old, new, kind="counts") == approx(stats.entropy([80, 20, 0], [20, 70, 10]), rel=1e-12)
    assert ls.kl_divergence(new, old, kind="counts") == np.inf
    logits = np.log(old), np.log(new)
    assert ls.js_divergence(*logits, kind="logits") == approx(ls.js_divergence([8, 2, 0], [2, 7, 1], kind="counts"))


def test_series_with_a_default_index():
    p, q = pd.Series([0.8, 0.2]), pd.Series([0.3, 0.7])
    assert ls.kl_divergence(p, q) == ls.kl_divergence(p, q[::-1]) == ls.kl_divergence(p.to_numpy(), q.to_numpy())
    with pytest.raises(ValueError, match="q names its classes in its index, but p has a default index"):
        ls.kl_divergence(p, q.set_axis(["a", "b"]))
    with pytest.raises(ValueError, match="index repeats 'a'"):
        ls.kl_divergence(p.set_axis(["a", "a"]), q.set_axis(["a", "b"]))
    assert ls.binary_kl_divergence(p, q.set_axis([1, 0])) == ls.binary_kl_divergence(p, q)  # samples


def test_a_series_as_a_reference_row_and_classes_down_the_index():
    pred, prior = frame(["p_cat", "p_dog"]), pd.Series({"dog": 0.25, "cat": 0.75})
    expected = approx(stats.entropy(ROWS, [0.75, 0.25], axis=1).mean(), rel=1e-12)
    assert ls.kl_divergence(pred, prior) == expected and ls.compare(None, pred, prior).kl == expected
    assert ls.kl_divergence(pred.T, prior, axis=0) == expected
    assert ls.kl_divergence(pred.T, pred.T[::-1], axis=0) == ls.compare(None, pred.T, pred.T[::-1], axis=0).kl == 0
    assert ls.kl_divergence(pd.Series({"dog": 1.0}), pred) == approx(-np.log(ROWS[:, 1]).mean(), rel=1e-12)


@pytest.mark.parametrize("one_hot", [False, True])
def test_batches_and_merges_may_order_their_columns_otherwise(one_hot):
    y, pred = pd.Series(["dog", "Cat", "dog"]), frame(["dog", "Cat"])
    y = pd.get_dummies(y) if one_hot else y
    other = pred.iloc[:, ::-1].set_axis(["p_cat", "p_Dog"], axis=1)
    expected = approx(LOSS / stats.entropy([2, 1]), rel=1e-12)
    assert ls.Evaluator().update(y, pred).update(y[::-1], other[::-1]).result().normalized_entropy == expected
    assert ls.Evaluator().update(y, pred).merge(ls.Evaluator().update(y, other)).result().normalized_entropy == expected


def test_batches_whose_classes_differ_or_cannot_be_told():
    running = ls.Evaluator().update(["a", "b", "a"], frame(["a", "b"]))
    with pytest.raises(ValueError, match="'c', 'd', but the earlier ones were 'a', 'b'"):
        running.update(["c"] * 3, frame(["c", "d"]))
    with pytest.raises(ValueError, match="another order than before"):
        running.update([0, 1, 0], frame(["b", "a"]))
    assert running.seen == 3


def test_labels_that_name_columns_by_position_do_so_for_two_models_too():
    y, pred = ["yes", "no", "yes"], frame(["p1", "p0"])
    assert ls.compare(y, pred, pred, labels=["yes", "no"]).log_loss_a == approx(LOSS, rel=1e-12)


@pytest.mark.parametrize("other", [ROWS, frame(["V1", "V2"]), frame(["a", "b"])])
def test_numbered_columns_out_of_order_are_not_paired_by_position(other):
    for call in (lambda pred: ls.compare(None, pred, other), lambda pred: ls.evaluate(other, pred)):
        with pytest.raises(ValueError, match="cannot be matched with the columns"):
            call(frame(["p1", "p0"]))
        assert call(frame(["p0", "p1"])).count == 3


def test_categories_keep_the_words_that_they_share():
    def kl(first, second):
        return ls.kl_divergence(pd.Series([8, 2], first), pd.Series([8, 2, 0][: len(second)], second), kind="counts")

    with pytest.raises(ValueError, match="'ios 16' in p and 'android 16' in q may be one class or two"):
        kl(["ios 16", "ios 17"], ["android 16", "android 17"])
    assert kl(*(pd.to_datetime([f"{year}-01-01", f"{year}-02-01"]) for year in (2023, 2024))) == np.inf
    assert kl(["p_a", "p_b"], ["a", "b"]) == kl([1.0, 2.5], ["1.0", "2.5", "x"]) == 0
    assert kl(pd.MultiIndex.from_tuples([("a",), ("b",)]), ["a", "b", "c"]) == 0


def test_value_counts_in_a_comparison():
    old, new = (pd.Series(list(letters)).value_counts(normalize=True) for letters in ("aaab", "abbb"))
    with pytest.raises(ValueError, match="two distributions or binary predictions"):
        ls.compare(None, old, new)
    prior = pd.Series([1, 1, 0]).value_counts(normalize=True)
    with pytest.raises(ValueError, match="pred_a has its classes out of order.*sort its index"):
        ls.compare([1, 1, 0], prior, ROWS)
    assert ls.compare([1, 1, 0], prior.sort_index(), ROWS).log_loss_a == approx(stats.entropy([2, 1]))
