"""Inputs are read in place: never copied whole, never modified."""

import sys
import tracemalloc

import numpy as np
import pytest
from fresh import printed
from samples import awkward_layouts, every_float, every_form, problem, probs_and_logits

import logscore as ls

NEW_STRINGS = [np.dtypes.StringDType()] if hasattr(np.dtypes, "StringDType") else []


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


@pytest.mark.parametrize("dtype", ["i8", "f8", "U1", "S1", object, *NEW_STRINGS], ids=str)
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


LEAKS = """
import contextlib, gc, resource, sys
import numpy as np
import logscore as ls

y, pred, large = np.array([1, 0]), np.array([[0.2, 0.8], [0.6, 0.4]]), np.full((4000, 10), 0.1)
text, objects, out = np.array(["a", "b"]), np.array(["a", "b"], object), np.empty(2)

def run(thousands):
    for _ in range(thousands):
        for _ in range(250):
            ls.log_loss(y, pred)
            ls.kl_divergence(pred, pred, reduction="none")
            ls.entropy(pred, reduction="none", out=out)
            ls.binary_log_loss(pred, pred, sample_weight=pred)
        for _ in range(5):
            ls.entropy(large, threads=2)
            ls.log_loss(text, pred, labels=["a", "b"])
            ls.log_loss(objects, pred, labels=["a", "b"])
            with contextlib.suppress(ValueError):
                ls.log_loss(y + 1, pred)
    gc.collect()
    references = sum(map(sys.getrefcount, (y, pred, large, text, objects, out)))
    return np.array([references, sys.getallocatedblocks(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss])

before = run(50)
print(*(run(1000) - before))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads resident memory in Linux's unit")
def test_a_million_calls_leak_nothing():
    references, objects, kilobytes = map(int, printed(LEAKS, OMP_WAIT_POLICY="passive").split())
    assert references == 0
    assert objects < 1000  # the rarest call is made 5,000 times
    assert kilobytes < 1024
