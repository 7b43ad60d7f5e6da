"""The floor: the time for all threads to read a case's inputs once and write a fresh output."""

import numba
import numpy as np

from logscore.bench.case import Call, Case
from logscore.bench.data import Array

STREAMS = 4  # one sequential stream a core leaves memory bandwidth unused


@numba.njit(parallel=True)
def _read(words: Array) -> int:
    # Integer sums vectorise freely, so the loop waits on memory alone.
    length = len(words) // STREAMS
    a, b, c, d = words[:length], words[length:], words[2 * length :], words[3 * length :]
    total = 0
    for i in numba.prange(length):
        total += a[i] ^ b[i] ^ c[i] ^ d[i]
    return total


@numba.njit(parallel=True)
def _write(output: Array) -> None:
    for i in numba.prange(len(output)):
        output[i] = 1


def _words(array: Array) -> Array:
    """The memory behind `array`. The gaps in a sliced case are shorter than a cache line, so they get read too."""
    octets = (array if array.base is None else array.base).ravel(order="K").view(np.uint8)
    return octets[: len(octets) // 8 * 8].view(np.int64)


def floor_call(case: Case) -> Call:
    """The floor's call, warmed up."""
    inputs = [_words(array) for array in (*case.arguments, case.weights) if array is not None]

    def call() -> None:
        for words in inputs:
            _read(words)
        if case.workload.reduction == "none":
            _write(np.empty(case.samples, case.output_dtype))

    call()
    return call
