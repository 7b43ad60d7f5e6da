"""Each loss as a call of the kernels, in PyTorch's conventions.

Each function takes a `Wanted` and the arguments of its namesake in `_plain.py`. It returns the value and the gradient
as NumPy holds them, and raises ValueError for values that the kernels do not cover.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from logscore._driver.driver import Gradient, Measure
from logscore._inputs.tensors import read_tensor
from logscore.measures import BINARY_LOG_LOSS, JS_DIVERGENCE, KL_DIVERGENCE, LOG_LOSS
from logscore.topk import TopK, kl_from_top_k

UNSCALED_CROSS_ENTROPY = Measure("unscaled", "p", "q")

type Array = NDArray[Any]
type Scored = tuple[Any, Any]


class Wanted(NamedTuple):
    """The first four arguments of a `Gradient`. With no side, only the value is wanted."""

    side: str | None = None
    out: Array | None = None
    scale: float = 1.0
    upstream: Array | None = None


def _score(
    wanted: Wanted,
    measure: Measure,
    first: Tensor,
    second: Tensor,
    reduction: str,
    weights: Array | None,
    *,
    kind: str | tuple[str, str] = "logits",
    divisor: float | None = None,
    terms: dict[str, Array] | None = None,
    **options: Any,
) -> Scored:
    """A mean divides by `divisor`, or else by the samples' weight. `terms` are those of a `Gradient`."""
    factor, request = 1.0, None
    if reduction == "mean" and divisor is not None:
        if divisor == 0:
            raise ValueError("the mean is over no samples")
        reduction, factor = "sum", 1 / divisor
    if wanted.side or terms:
        request = Gradient(wanted.side, wanted.out, wanted.scale * factor, wanted.upstream, **terms or {})
    arrays = read_tensor(first, "p"), read_tensor(second, "q")
    value = measure.score(
        *arrays, kind, reduction, weights, threads=torch.get_num_threads(), gradient=request, **options
    )
    return value if factor == 1 else value * factor, request and request.out


def _array(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else read_tensor(tensor, "weight")


def _class_weights(weight: Tensor) -> Array:
    weights = read_tensor(weight.double(), "weight")
    if not 0 <= weights.min() <= weights.max() < np.inf:
        raise ValueError("a class weight is negative or not finite")
    return weights


def _weights_of_labels(class_weights: Array, labels: Array) -> Array:
    weights: Array = np.asarray(class_weights.take(labels, mode="clip"))
    if not (class_weights[0] and class_weights[-1]):  # a weight of 0 would hide a label out of range from the check
        weights[(labels < 0) | (labels >= len(class_weights))] = 1
    return weights


def cross_entropy(
    wanted: Wanted,
    target: Tensor,
    input: Tensor,
    weight: Tensor | None,
    reduction: str,
    ignore_index: int,
    smoothing: float,
) -> Scored:
    axis = min(1, input.ndim - 1)
    classes = input.shape[axis]
    weights = divisor = None
    spread = np.full(classes, smoothing / classes) if smoothing else None
    if weight is not None:
        class_weights, labels = _class_weights(weight), read_tensor(target, "target")
        weights = _weights_of_labels(class_weights, labels)
        if spread is not None:
            divisor = float(weights.sum(where=labels != ignore_index))
            spread *= class_weights
            weights *= 1 - smoothing
            weights += spread.sum()
    terms = None if spread is None else {"smoothing": spread}
    return _score(
        wanted,
        LOG_LOSS,
        target,
        input,
        reduction,
        weights,
        divisor=divisor,
        terms=terms,
        axis=axis,
        ignore_index=ignore_index,
    )


def soft_cross_entropy(
    wanted: Wanted, target: Tensor, input: Tensor, weight: Tensor | None, reduction: str, smoothing: float
) -> Scored:
    axis = min(1, input.ndim - 1)
    wide = torch.float64 if torch.float64 in (input.dtype, target.dtype) else torch.float32
    counts = target
    if smoothing or weight is not None:
        # NumPy asks for huge pages, which are far quicker to fill.
        counts = torch.from_numpy(np.empty_like(read_tensor(target, "target"), f"f{wide.itemsize}")).copy_(target)
    if smoothing:
        counts.mul_(1 - smoothing).add_(smoothing / input.shape[axis])
    if weight is not None:
        counts.mul_(weight.view(-1, *[1] * (input.ndim - axis - 1)))
    samples, kind = input.numel() // input.shape[axis], ("counts", "logits")
    return _score(wanted, UNSCALED_CROSS_ENTROPY, counts, input, reduction, None, kind=kind, divisor=samples, axis=axis)


def binary_cross_entropy_with_logits(
    wanted: Wanted, target: Tensor, input: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: str
) -> Scored:
    terms = None if pos_weight is None else {"positive_weight": read_tensor(pos_weight, "pos_weight")}
    return _score(wanted, BINARY_LOG_LOSS, target, input, reduction, _array(weight), divisor=input.numel(), terms=terms)


def kl_divergence(
    wanted: Wanted, p: Tensor, q: Tensor, mask: Tensor | None, reduction: str, temperature: float | Tensor
) -> Scored:
    return _score(wanted, KL_DIVERGENCE, p, q, reduction, _array(mask), temperature=float(temperature))


def js_divergence(
    wanted: Wanted, p: Tensor, q: Tensor, mask: Tensor | None, reduction: str, temperature: float | Tensor
) -> Scored:
    return _score(wanted, JS_DIVERGENCE, p, q, reduction, _array(mask), temperature=float(temperature))


def top_k_kl_divergence(
    wanted: Wanted,
    logs: Tensor,
    q: Tensor,
    indices: Tensor,
    mask: Tensor | None,
    reduction: str,
    temperature: float,
    shift: bool,
    classes: int,
) -> Scored:
    arrays = {"indices": _array(indices), "_logs": _array(logs), "mask": _array(mask)}
    p = TopK._unchecked(arrays, {"shift": shift, "temperature": temperature, "classes": classes}, None)
    request = Gradient(*wanted) if wanted.side else None
    rows, threads = read_tensor(q, "q"), torch.get_num_threads()
    value = kl_from_top_k(p, rows, "logits", reduction, None, None, -1, None, True, None, threads, None, None, request)
    return value, request and request.out
