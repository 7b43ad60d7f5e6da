"""What making a TopK and comparing with one share. Both go a block of samples at a time, to keep temporaries small."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._driver.driver import Measure
from logscore._errors import BadSample

type Array = NDArray[Any]
type Block = Any  # slices of the first sample axes, and then an ellipsis, so that even one sample is an array

BLOCK_VALUES = 1 << 17  # listed ones
LOG_LOSS = Measure("log_loss", "y", "logits")


def blocks(shape: tuple[int, ...], k: int) -> Iterator[Block]:
    """Runs of samples, in order."""
    if not shape:
        yield (...,)
        return
    step = BLOCK_VALUES // max(1, math.prod(shape[1:]) * k)
    for start in range(0, shape[0], max(step, 1)):
        for inner in [(...,)] if step else blocks(shape[1:], k):
            yield slice(start, start + max(step, 1)), *inner


@contextmanager
def placed(block: Block) -> Iterator[None]:
    """Turns a bad sample's place in the block into that among all the samples."""
    try:
        yield
    except BadSample as bad:
        starts = [part.start for part in block[:-1]] + [0] * len(bad.index)
        raise bad.replace(index=tuple(map(sum, zip(starts, bad.index, strict=False)))) from None


def output_type(*arrays: Array) -> type[np.floating[Any]]:
    return np.float32 if all(each.dtype.kind in "fV" and each.itemsize <= 4 for each in arrays) else np.float64


def normalise(logits: Array, wanted: Array | None, threads: int | None) -> None:
    """Turns rows of logits into log-probabilities in place. Those that are not wanted become -inf."""
    if wanted is not None:
        logits[~wanted] = -np.inf
    tops = logits.argmax(-1, keepdims=True)
    losses = LOG_LOSS.score(tops[..., 0], logits, "logits", "none", wanted, check=False, threads=threads)
    logits -= np.nan_to_num(np.take_along_axis(logits, tops, -1), neginf=0)
    logits -= losses[..., None]
