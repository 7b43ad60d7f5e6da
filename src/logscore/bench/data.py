"""Seeded inputs. A small random block is drawn and then repeated, since drawing costs far more than scoring."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore.bench.workloads import Workload

Array = NDArray[Any]

BLOCK_VALUES = 2**18  # too long a period for a branch predictor to learn
IGNORED = -100


def _stored(values: Array, dtype: str) -> Array:
    return values.astype(import_module("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)


def _distribution(workload: Workload, logits: Array, absent: Array) -> Array:
    if workload.kind == "logits":
        return _stored(np.where(absent, -np.inf, logits), workload.dtype)
    values = np.where(absent, 0, np.exp(logits))
    if workload.classes is None:
        # Half precision must not round a probability up to 1, nor (below) down to 0: the loss would be infinite.
        values = np.minimum(values / (1 + values), 0.99)
    elif workload.kind == "probs":
        values /= values.sum(-1, keepdims=True)
    if workload.dtype == "float16":
        values = np.where(absent, 0, np.clip(values, 2.0**-24, 2.0**15))
    return _stored(values, workload.dtype)


def draw_block(workload: Workload, samples: int, seed: int) -> tuple[list[Array], Array | None]:
    """The arguments and weights of at most `samples` samples, all with a finite score."""
    rng = np.random.default_rng(seed)
    classes = workload.classes
    rows = min(samples, max(2, BLOCK_VALUES // (classes or 1)))
    shape = (rows, classes) if classes else (rows,)
    logits = 2 * rng.standard_normal(shape)
    labels = rng.integers(classes or 2, size=rows)
    absent = rng.random(shape) < (0.3 if workload.zeros else 0)
    if classes:
        absent[np.arange(rows), labels] = False
    else:
        absent &= labels == 0
    weights = rng.uniform(0.5, 2, rows) if workload.weights else None

    arguments = [_distribution(workload, logits, absent)]
    if workload.labelled:
        if workload.ignore_index:
            labels[1:][rng.random(rows - 1) < 0.2] = IGNORED  # the first stays, so that a mean exists
        arguments.insert(0, labels.astype(workload.label_dtype))
    elif workload.measure != "entropy":
        noise = rng.standard_normal(shape) * (1e-3 if workload.nearly_equal else 1)
        arguments.append(_distribution(workload, logits + noise, absent))
    return arguments, weights


def repeat(block: Array, samples: int, layout: str = "C") -> Array:
    """`block` over and over, for `samples` samples."""
    if layout != "sliced":
        result = np.empty((samples, *block.shape[1:]), block.dtype, order="F" if layout == "Fortran" else "C")
    elif block.ndim == 1:
        result = np.zeros(2 * samples, block.dtype)[::2]
    else:
        result = np.zeros((samples, block.shape[1] + 2), block.dtype)[:, 1:-1]
    for start in range(0, samples, len(block)):
        result[start : start + len(block)] = block[: samples - start]
    return result
