"""Inputs are read in place: never copied whole, never modified."""

import tracemalloc

import numpy as np
import pytest
from numpy.dtypes import StringDType
from samples import awkward_layouts, every_float, every_form, problem, probs_and_logits

import logscore as ls


def peak_bytes(function, *arguments, **options):
    tracemalloc.start()
    try:
        function(*arguments, threads=1, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@every_float
@pytest.mark.parametrize(
    "form, shape", [("binary_log_loss", (400_000,)), ("log_loss", (200, 500)), ("kl_divergence", (100_000,))]
)
def test_no_temporary_as_large_as_an_input(form, shape, dtype):
    score, arguments = problem(form, shape, 4, dtype=dtype)
    weights = np.ones(shape, np.float32)
    limit = arguments[-1].nbytes / 4
    for i, argument in enumerate(arguments):
        for name, array in awkward_layouts(argument):
            assert peak_bytes(score, *arguments[:i], array, *arguments[i + 1 :], sample_weight=weights) < limit, name


def test_broadcasting_and_out_allocate_nothing_large():
    score, (p, q) = problem("kl_divergence", (200_000,), 3)
    out = np.empty(len(p))
    assert peak_bytes(score, p, q[0], reduction="none", out=out, base=2, eps=1e-9) < out.nbytes / 4


@pytest.mark.parametrize("dtype", ["i8", "f8", "U1", "S1", object, StringDType()], ids=str)
def test_labels_are_looked_up_without_a_large_temporary(dtype):
    _, (y, pred) = problem("binary_log_loss", (500_000,))
    labels = np.array([7, 3]).astype(dtype)
    assert peak_bytes(ls.log_loss, labels[y], pred, labels=labels) < pred.nbytes / 4


@every_form
@probs_and_logits
def test_inputs_are_not_modified(form, kind):
    score, arguments = problem(form, kind=kind)
    arguments[-1] *= 0.99
    weights = np.arange(50.0)
    before = [x.tobytes() for x in (*arguments, weights)]
    for reduction in "mean", "none":
        score(*arguments, sample_weight=weights, reduction=reduction, **({} if form == "entropy" else {"eps": 0.3}))
    assert [x.tobytes() for x in (*arguments, weights)] == before
