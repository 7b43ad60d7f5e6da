"""pandas input, whose columns are matched by name, and masked arrays."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reference import assert_close

import logscore as ls

PRED = np.array([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]])


def frame(columns, values=PRED):
    return pd.DataFrame(values, columns=columns)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_column_names_label_text(dtype):
    y = pd.Series(["cat", "ant"], dtype=dtype)
    assert_close(ls.log_loss(y, frame(["dog", "cat", "ant"]), reduction="none"), -np.log([0.3, 0.7]))


@pytest.mark.parametrize("columns", [[3, 1, 2], ["3", "1", "2"]])
@pytest.mark.parametrize("dtype", ["int64", "float64", "Int64", "category"])
def test_integer_column_names_label_integers(columns, dtype):
    y = pd.Series([3, 1], dtype=dtype)
    assert_close(ls.log_loss(y, frame(columns), reduction="none"), -np.log([0.5, 0.2]))


def test_integers_are_positions_under_other_names():
    assert_close(ls.log_loss([0, 2], frame(["c", "b", "a"]), reduction="none"), -np.log([0.5, 0.7]))


def test_explicit_labels_for_unnamed_columns():
    assert_close(ls.log_loss(["x", "z"], frame(None), labels=["x", "y", "z"], reduction="none"), -np.log([0.5, 0.7]))


def test_a_single_column_is_binary():
    assert_close(ls.log_loss(pd.Series([1, 0]), pd.DataFrame({"p": [0.25, 0.75]})), math.log(4))


@pytest.mark.parametrize(
    "function",
    [ls.log_loss, ls.cross_entropy, ls.kl_divergence, ls.js_divergence, ls.binary_log_loss, ls.binary_kl_divergence],
)
def test_two_frames_are_aligned_by_name(function):
    p, q = frame(["a", "b", "c"]), frame(["a", "b", "c"], PRED[::-1])
    assert_close(function(p, q[["c", "a", "b"]]), function(PRED, PRED[::-1]))
    with pytest.raises(ValueError, match="column"):
        function(p, frame(["a", "b", "d"]))


def test_label_missing_from_the_columns():
    with pytest.raises(ValueError, match="emu"):
        ls.log_loss(["cat", "emu"], frame(["dog", "cat", "ant"]))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_null_text_label(dtype):
    y = pd.Series(["a"] * 137 + [None], dtype=dtype)
    with pytest.raises(ValueError, match=r"\b137\b"):
        ls.log_loss(y, frame(["a", "b"], np.full((138, 2), 0.5)))


@pytest.mark.parametrize("position, dtype", [(0, "Int64"), (0, "boolean"), (0, object), (1, "Float64"), (1, object)])
def test_null_number(position, dtype):
    arguments = [[1] * 138, [1] * 138]
    arguments[position] = pd.Series([1] * 137 + [None], dtype=dtype)
    with pytest.raises(ValueError, match=r"\b137\b"):
        ls.log_loss(*arguments)
    assert ls.log_loss(*arguments, sample_weight=[1] * 137 + [0]) == 0


@pytest.mark.parametrize("name", ["y", "pred", "sample_weight"])
def test_masked_value(name):
    arguments = {"y": np.ones(200, int), "pred": np.full((200, 2), 0.5), "sample_weight": np.ones(200)}
    arguments[name] = np.ma.array(arguments[name], mask=False)
    assert_close(ls.log_loss(**arguments), math.log(2))
    arguments[name][[137, 150]] = np.ma.masked
    with pytest.raises(ValueError, match=rf"(?s)(?=.*\b{name}\b).*\b137\b"):
        ls.log_loss(**arguments)


def test_masked_values_in_samples_that_are_left_out():
    pred = np.ma.array([[0.75, 0.25], [0.5, 0.5]], mask=[[0, 0], [0, 1]])
    assert_close(ls.log_loss([1, 0], pred, sample_weight=[1, 0]), math.log(4))
    assert_close(ls.log_loss([1, -100], pred, ignore_index=-100), math.log(4))
    assert_close(ls.log_loss(np.ma.array([1, 0], mask=[0, 1]), pred.data, sample_weight=[1, 0]), math.log(4))


def test_masked_integer_labels_keep_every_digit():
    y = np.ma.array([2**62 + 1, 0], mask=[0, 1])
    assert_close(ls.log_loss(y, PRED, labels=[2**62, 2**62 + 1, 0], sample_weight=[1, 0]), -math.log(0.3))


@pytest.mark.parametrize("columns", [[True, False], [1.0, 0.0], ["1.0", "0.0"]])
def test_names_that_spell_whole_numbers_are_labels(columns):
    pred = pd.DataFrame([[0.25, 0.75]], columns=columns)
    assert ls.log_loss([True], pred) == pytest.approx(np.log(4), rel=1e-12)


def test_integer_names_match_their_spelling_in_another_frame():
    pred = pd.DataFrame([[0.25, 0.75]], columns=["1", "0"])
    assert ls.log_loss(pd.DataFrame([[0, 1]]), pred) == pytest.approx(np.log(4), rel=1e-12)


def test_an_arrow_table_is_matched_by_name():
    pred = pa.table({"1": [0.25], "0": [0.75]})
    assert ls.log_loss([1], pred) == pytest.approx(np.log(4), rel=1e-12)
    assert ls.kl_divergence(pa.table({"0": [0.75], "1": [0.25]}), pred) == 0
