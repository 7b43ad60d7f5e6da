"""The kernels read whole vectors. Beside unreadable pages, a read past either end of an array would crash."""

import ctypes
import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import logscore as ls

pytestmark = pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")


def fenced(array, order, at_end):
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0) == 0
    start = page + (size - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape, order=order)
    copy[...] = array
    return copy


def scores(y, p, q, weights):
    options = {"reduction": "none", "sample_weight": weights}
    return [
        ls.log_loss(y, q, **options),
        ls.log_loss(y, q, kind="logits", **options),
        ls.kl_divergence(p, q, **options),
        ls.js_divergence(p, q, kind="logits", **options),
        ls.binary_log_loss(p, q, reduction="none"),
        ls.binary_kl_divergence(p, q, reduction="none"),
    ]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
@pytest.mark.parametrize("classes", [2, 3, 5, 10, 79, 80, 103, 104, 257, 16385])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_is_read_outside_an_array(dtype, classes, order, at_end):
    rng = np.random.default_rng(classes)
    for samples in (1, 8, 17) if classes > 1000 else (1, 7, 8, 16, 17, 513):
        p, q = (rng.dirichlet(np.full(classes, 5.0), samples).astype(dtype) for _ in range(2))
        arrays = rng.integers(classes, size=samples), p, q, rng.random(samples)
        guarded = [fenced(array, order, at_end) for array in arrays]
        for step in (1, -1):
            found, expected = (scores(*(array[::step] for array in group)) for group in (guarded, arrays))
            for each_found, each_expected in zip(found, expected, strict=True):
                assert_array_equal(each_found, each_expected)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("samples", [8, 9, 16])
def test_short_rows_with_gaps_are_read_no_further_than_their_end(rng, classes, samples):
    whole = rng.random((samples, classes + 1), np.float32)
    found = ls.entropy(fenced(whole, "C", True)[:, 1:], kind="counts", reduction="none")
    assert_array_equal(found, ls.entropy(whole[:, 1:].copy(), kind="counts", reduction="none"))
