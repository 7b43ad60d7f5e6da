"""Seeded inputs, shared by the tests."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from scipy.special import expit, softmax

import logscore as ls

KINDS = ["probs", "logits", "counts"]
KIND_PAIRS = list(product(KINDS, repeat=2))
FLOATS = [np.dtype(t) for t in (np.float64, np.float32, np.float16, ml_dtypes.bfloat16)]

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
full_floats = pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
every_kind = pytest.mark.parametrize("kind", KINDS)
every_kind_pair = pytest.mark.parametrize("kinds", KIND_PAIRS, ids="-".join)


def rows(logits, kind, dtype=np.float64):
    """The distributions with these logits, written as `kind`."""
    if kind == "logits":
        return np.asarray(logits).astype(dtype)
    return (softmax(logits, axis=-1) * (37.0 if kind == "counts" else 1.0)).astype(dtype)


def binary(logits, kind, dtype=np.float64):
    return (logits if kind == "logits" else expit(logits)).astype(dtype)


# Every way to call a measure: the function, and what each argument holds.
FORMS = {
    "log_loss": (ls.log_loss, ("labels", "rows")),
    "soft_log_loss": (ls.log_loss, ("targets", "rows")),
    "entropy": (ls.entropy, ("rows",)),
    "cross_entropy": (ls.cross_entropy, ("rows", "rows")),
    "kl_divergence": (ls.kl_divergence, ("rows", "rows")),
    "js_divergence": (ls.js_divergence, ("rows", "rows")),
    "binary_log_loss": (ls.binary_log_loss, ("bits", "binary")),
    "soft_binary_log_loss": (ls.binary_log_loss, ("soft", "binary")),
    "binary_kl_divergence": (ls.binary_kl_divergence, ("binary", "binary")),
}
ROW_FORMS = [form for form in FORMS if "binary" not in form]
every_form = pytest.mark.parametrize("form", FORMS)
every_row_form = pytest.mark.parametrize("form", ROW_FORMS)
probs_and_logits = pytest.mark.parametrize("kind", KINDS[:2])


def problem(form, shape=(50,), classes=5, kind="probs", dtype=np.float64):
    """A function with `kind` filled in, and valid arguments for it with samples of this shape."""
    rng = np.random.default_rng(1)
    function, roles = FORMS[form]
    makers = {
        "labels": lambda: rng.integers(classes, size=shape),
        "targets": lambda: rows(rng.normal(size=(*shape, classes)), "probs", dtype),
        "rows": lambda: rows(rng.normal(size=(*shape, classes)), kind, dtype),
        "bits": lambda: rng.integers(2, size=shape),
        "soft": lambda: rng.random(shape).astype(dtype),
        "binary": lambda: binary(rng.normal(size=shape), kind, dtype),
    }

    def score(*arguments, **options):
        return function(*arguments, kind=(kind, kind) if form == "cross_entropy" else kind, **options)

    return score, [makers[role]() for role in roles]


def awkward_layouts(array):
    """The same values under each memory layout that NumPy can give them, as (name, array)."""
    yield "fortran", np.asfortranarray(array)

    every_other = (slice(1, None, 2),) * array.ndim
    sliced = np.full([2 * n + 1 for n in array.shape], 99 if array.dtype.kind in "iu" else np.nan, array.dtype)
    sliced[every_other] = array
    yield "sliced", sliced[every_other]

    padded = np.concatenate([array, array[..., :1]], axis=-1)
    yield "padded", padded[..., :-1]
    yield "reversed", np.flip(np.flip(array).copy())
    yield "reversed samples", array[::-1].copy()[::-1]

    if array.dtype.kind in "iuf":
        yield "byte-swapped", array.astype(array.dtype.newbyteorder())

    unaligned = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    yield "unaligned", unaligned

    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    yield "record field", records["value"]

    read_only = array.copy()
    read_only.flags.writeable = False
    yield "read-only", read_only
