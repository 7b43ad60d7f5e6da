"""An unweighted total takes shortcuts through whole batches. It must agree with the samples, and check them all."""

import numpy as np
import pytest
from reference import assert_close
from samples import rows

import logscore as ls

COUNT = 3000
LABEL_TYPES = ["?", "i1", "u1", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">i4"]


def assert_mean_of_samples(y, pred, **options):
    exact = ls.log_loss(y, pred.astype(np.float64), reduction="none", **options)
    counted = y != options.get("ignore_index", -1)
    assert_close(ls.log_loss(y, pred, **options), exact[counted].mean(), pred.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("label_type", LABEL_TYPES)
def test_binary_labels_of_every_type(rng, label_type, dtype):
    y, pred = rng.integers(2, size=COUNT).astype(label_type), rng.random(COUNT).astype(dtype)
    for options in ({}, {"kind": "logits"}, {"eps": 1e-3}, {"ignore_index": 0}, {"labels": [1, 0]}):
        assert_mean_of_samples(y, pred, **options)
    assert_mean_of_samples(y[::-1], pred)
    assert ls.log_loss(y, pred) == ls.log_loss(y.astype(np.int8), pred)


@pytest.mark.parametrize("label_type", LABEL_TYPES[1:])
def test_binary_faults_inside_a_batch(label_type):
    for label, value in [(2, 0.5), (0, -1e-30), (1, -1e-30), (0, 1 + 1e-15), (1, 1 + 1e-15), (1, np.nan)]:
        y, pred = np.ones(COUNT, label_type), np.full(COUNT, 0.5)
        y[777], pred[777] = label, value
        with pytest.raises(ValueError, match="at sample 777"):
            ls.log_loss(y, pred)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["probs", "logits"])
@pytest.mark.parametrize("classes", [2, 3, 10, 32, 79, 103])
def test_short_rows_at_every_confidence(rng, classes, kind, dtype):
    y = rng.integers(classes, size=COUNT)
    for lead in [-60, -5, *np.arange(0, 14, 0.5), 30]:
        for noise in (0, 1):  # equal rows all round the same way
            logits = noise * rng.standard_normal((COUNT, classes))
            logits[np.arange(COUNT), y] += lead
            assert_mean_of_samples(y, rows(logits, kind, dtype), kind=kind)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("kind", "row", "label"),
    [
        ("probs", [0.3, 0.3, 0.3, 0.2], 0),
        ("probs", [0.5, 0.5, -1e-30, 0], 0),
        ("probs", [0.5, 0.5, np.nan, 0], 0),
        ("probs", [0.25] * 4, 4),
        ("logits", [0, 0, np.nan, 0], 0),
        ("logits", [0, 0, np.inf, 0], 0),
        ("logits", [np.inf, 0, 0, 0], 0),
        ("logits", [-np.inf] * 4, 0),
    ],
)
def test_short_row_faults_inside_a_batch(kind, row, label, dtype):
    y, pred = np.zeros(COUNT, int), np.full((COUNT, 4), 0.25, dtype)
    y[777], pred[777] = label, row
    with pytest.raises(ValueError, match="at sample 777"):
        ls.log_loss(y, pred, kind=kind)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["probs", "logits"])
@pytest.mark.parametrize("label_type", ["i1", "i4", "i8", "f4"])
def test_ignored_samples_inside_a_batch_may_hold_anything(rng, label_type, kind, dtype):
    y, pred = rng.choice([0, 1, -100], COUNT).astype(label_type), rng.random(COUNT).astype(dtype)
    pred[y == -100] = np.nan
    assert_mean_of_samples(y, pred, kind=kind, ignore_index=-100)
    y[777] = -99
    with pytest.raises(ValueError, match="at sample 777"):
        ls.log_loss(y, pred, kind=kind, ignore_index=-100)


@pytest.mark.parametrize("classes", [(), (2,), (3,)])
@pytest.mark.parametrize(
    ("label", "label_type"),
    [(2**32, "i8"), (2**32 - 100, "i8"), (-(2**32) + 1, "i8"), (2**32 - 100, "u4"), (2**64 - 100, "u8")],
)
def test_a_label_is_not_cut_to_32_bits(label, label_type, classes):
    y, pred = np.zeros(COUNT, label_type), np.full((COUNT, *classes), 1 / np.prod(classes))
    y[777] = label
    for ignore_index in (None, -100):
        with pytest.raises(ValueError, match="at sample 777"):
            ls.log_loss(y, pred, ignore_index=ignore_index)


def takes_a_shortcut(y, pred, **options):
    """Weights of 1 rule the shortcuts out and change nothing else. A shortcut soon shows in the last bits."""
    parts = [slice(start, start + 1024) for start in range(0, 1900, 50)]
    totals = [[ls.log_loss(y[part], pred[part], sample_weight=w, **options) for part in parts] for w in (None, 1)]
    return totals[0] != totals[1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["probs", "logits"])
def test_the_shortcuts_are_taken_where_they_should_be(rng, kind, dtype):
    pred = rng.random(COUNT).astype(dtype)
    for label_type in LABEL_TYPES:
        assert takes_a_shortcut(rng.integers(2, size=COUNT).astype(label_type), pred, kind=kind)
    assert takes_a_shortcut(rng.choice([0, 1, -100], COUNT), pred, kind=kind, ignore_index=-100)
    assert not takes_a_shortcut(rng.random(COUNT), pred, kind=kind)
    for classes in (2, 3, 10, 32, 79, 80, 103, 104):
        y, pred = rng.integers(classes, size=COUNT), rows(rng.standard_normal((COUNT, classes)), kind, dtype)
        assert takes_a_shortcut(y, pred, kind=kind) == (classes <= (103 if dtype is np.float32 else 79))
