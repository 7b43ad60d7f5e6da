"""Past 2^32 values. Pages of zeros that are never written take no memory."""

import sys

import pytest
from fresh import printed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's shared page of zeros")

PRELUDE = """
import math, mmap
import numpy as np
import logscore as ls

def zeros(*shape, dtype=np.float16):
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)

N = 2**32 + 2**17 + 3
"""


def test_the_last_sample_counts_and_is_named():
    code = """
y, pred = zeros(N, dtype=np.int8), zeros(N)
y[-1], pred[-1] = 1, 0.25
print(ls.log_loss(y, pred) * N / math.log(4))
y[-2] = 7
try:
    ls.log_loss(y, pred)
except ValueError as error:
    print(error.index[0] - N)
"""
    assert list(map(float, printed(PRELUDE + code).split())) == [pytest.approx(1, rel=1e-5), -2]


def test_the_last_row_and_the_last_class():
    code = """
logits = zeros(2**16 + 3, 2**16)
logits[-1, -1] = 12
losses = ls.log_loss(np.full(len(logits), 2**16 - 1), logits, kind="logits", reduction="none")
print(losses[-1] / math.log1p((2**16 - 1) * math.exp(-12)), losses[:-1].min() / math.log(2**16))
row = zeros(N)
row[0], row[-1] = 1, 1
print(ls.entropy(row, kind="counts", base=2))
"""
    assert list(map(float, printed(PRELUDE + code).split())) == pytest.approx([1, 1, 1], rel=1e-5)
