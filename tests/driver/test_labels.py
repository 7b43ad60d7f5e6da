"""How log_loss reads y: shapes, types and `labels=`."""

import math

import numpy as np
import pytest
from reference import assert_close
from samples import FLOATS, awkward_layouts, full_floats, problem

import logscore as ls

NUMBER_TYPES = [*map(np.dtype, ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4", "?", "O"]), *FLOATS]
PRED = np.array([[0.5, 0.25, 0.25], [0.1, 0.2, 0.7], [0.3, 0.6, 0.1], [0.8, 0.1, 0.1]])
POSITIONS = np.array([0, 2, 1, 1])
LOSSES = -np.log([0.5, 0.7, 0.6, 0.1])
LABEL_SETS = {
    "str": np.array(["pear", "apple", "pea"]),
    "non-ascii": np.array(["é", "猫", ""]),
    "bytes": np.array([b"pear", b"apple", b"pea"]),
    "object": np.array(["pear", "apple", "pea"], object),
    "mixed objects": np.array(["pear", 7, 2.5], object),
    "permuted": np.array([2, 0, 1]),
    "sparse": np.array([1000, -5, 2**40]),
    "beyond float64": np.array([2**62 + 1, 2**62, 2**62 + 2]),
    "uint64": np.array([2**64 - 1, 0, 2**63], np.uint64),
    "float": np.array([0.5, -1.5, 3.0]),
    "float32": np.array([0.1, -1.5, 3.0], np.float32),
}
if hasattr(np.dtypes, "StringDType"):
    LABEL_SETS["StringDType"] = np.array(["pear", "apple" * 9, "pea"], np.dtypes.StringDType())
label_sets = pytest.mark.parametrize("labels", LABEL_SETS.values(), ids=LABEL_SETS)


@pytest.mark.parametrize("label_type", NUMBER_TYPES, ids=str)
@pytest.mark.parametrize("form", ["log_loss", "binary_log_loss"])
@full_floats
def test_number_types(form, label_type, dtype):
    _, (y, pred) = problem(form, (300,), 2 if label_type == np.bool_ else 5, dtype=dtype)
    values = ls.log_loss(y.astype(label_type), pred, reduction="none")
    assert values.dtype == dtype
    assert_close(values, ls.log_loss(y, pred, reduction="none"), dtype)


def test_narrow_labels_with_more_classes_than_they_can_name():
    pred = np.arange(1.0, 301.0)[None]
    assert_close(ls.log_loss(np.array([255], np.uint8), pred, kind="counts"), math.log(pred.sum() / 256))
    with pytest.raises(ValueError, match="-1"):
        ls.log_loss(np.array([-1], np.int8), pred, kind="counts")


def test_whole_float_labels_are_not_rounded_to_the_type_of_pred():
    with pytest.raises(ValueError, match=r"\by\b"):
        ls.log_loss([1 + 1e-12], np.array([[0.5, 0.5]], np.float32))


@label_sets
def test_labels_keep_the_callers_order(labels):
    for given in labels, labels.tolist():
        assert_close(ls.log_loss(labels[POSITIONS], PRED, labels=given, reduction="none"), LOSSES)


@label_sets
@pytest.mark.parametrize("function", [ls.log_loss, ls.binary_log_loss])
def test_binary_labels_are_negative_then_positive(labels, function):
    values = function(labels[[1, 0]], [0.25, 0.25], labels=labels[:2], reduction="none")
    assert_close(values, -np.log([0.25, 0.75]))


@label_sets
def test_unknown_label(labels):
    y = labels[np.r_[np.zeros(137, int), 2, 1, 2]]
    with pytest.raises(ValueError, match=r"\b137\b"):
        ls.log_loss(y, np.full((140, 2), 0.5), labels=labels[:2])


@label_sets
def test_ignore_index_is_a_label(labels):
    values = ls.log_loss(labels[POSITIONS], PRED, labels=labels, ignore_index=labels[1], reduction="none")
    assert_close(values, LOSSES * (POSITIONS != 1))


@pytest.mark.parametrize("y, labels, ignored", [([7, -100], [9, 7], -100), (["a", "pad"], ["b", "a"], "pad")])
def test_ignore_index_need_not_be_a_class(y, labels, ignored):
    assert_close(ls.log_loss(y, [[0.75, 0.25], [np.nan, 0]], labels=labels, ignore_index=ignored), math.log(4))


def test_unknown_label_of_weight_zero():
    assert_close(ls.log_loss(["a", "?"], [0.25, 0.5], labels=["b", "a"], sample_weight=[1, 0]), math.log(4))


@pytest.mark.parametrize(
    "y, labels", [(np.array(["pea"]), ["pear", "x"]), (np.array([44], np.uint8), [300, 1]), ([1], [1.5, 2.5])]
)
def test_labels_are_not_truncated_to_the_type_of_y(y, labels):
    with pytest.raises(ValueError, match="label"):
        ls.log_loss(y, [[0.5, 0.5]], labels=labels)


def test_ignore_index_does_not_wrap_around():
    with pytest.raises(ValueError, match="156"):
        ls.log_loss(np.array([0, 156], np.uint8), PRED[:2], ignore_index=-100)


def test_many_labels_in_many_samples(rng):
    _, (y, pred) = problem("log_loss", (4, 700), 300)
    for labels in rng.permutation(300) * 1024, rng.permutation(300).astype(str):
        expected = ls.log_loss(y, pred, reduction="none")
        assert_close(ls.log_loss(labels[y], pred, labels=labels, reduction="none"), expected)


@pytest.mark.parametrize("name", ["str", "bytes", "sparse", "float"])
def test_awkward_label_arrays(name):
    labels = LABEL_SETS[name]
    y = labels[POSITIONS]
    for layout, awkward in [*awkward_layouts(y), ("swapped", y.astype(y.dtype.newbyteorder()))]:
        assert ls.log_loss(awkward, PRED, labels=labels) == ls.log_loss(POSITIONS, PRED), layout


@pytest.mark.parametrize("y_shape", [(3,), (3, 1)])
@pytest.mark.parametrize("pred_shape", [(3,), (3, 1)])
def test_binary_columns(y_shape, pred_shape):
    values = ls.log_loss(np.reshape([1, 0, 1], y_shape), np.reshape([0.5, 0.25, 0.1], pred_shape), reduction="none")
    assert_close(values.ravel(), -np.log([0.5, 0.75, 0.1]))


def test_a_column_of_class_indices():
    assert_close(ls.log_loss(POSITIONS[:, None], PRED, reduction="none"), LOSSES)


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f8"])
def test_one_hot_rows(dtype):
    assert_close(ls.log_loss(np.eye(3, dtype=dtype)[POSITIONS], PRED, reduction="none"), LOSSES)


def test_y_with_one_axis_fewer_holds_labels_even_if_it_looks_like_a_row():
    assert_close(ls.log_loss([0.0, 1.0, 0.0], PRED[:3], reduction="none"), -np.log([0.5, 0.2, 0.3]))


def test_classes_are_not_inferred_from_the_batch():
    assert_close(ls.log_loss([2, 2], PRED[:2], reduction="none"), -np.log([0.25, 0.7]))


@pytest.mark.parametrize("labels", [None, [False, True]])
def test_true_stored_as_any_byte_is_true(labels):
    y = np.array([255, 0, 2], np.uint8).view(bool)
    assert ls.log_loss(y, [0.25, 0.75, 0.25], labels=labels) == pytest.approx(np.log(4), rel=1e-12)


def test_an_interrupt_during_a_lookup_is_not_an_unknown_label():
    class Interrupted:
        def __hash__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ls.log_loss(np.array([Interrupted()]), [0.5], labels=["a", "b"])
