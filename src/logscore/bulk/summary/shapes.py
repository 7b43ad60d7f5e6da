"""The driver's rules of shapes, applied to several predictions; and how to cut the samples into blocks."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._driver.driver import class_axis, log_loss_axes
from logscore.bulk.summary.options import Options


def class_axes(y: tuple[int, ...] | None, preds: dict[str, tuple[int, ...]], options: Options) -> list[int | None]:
    """The class axis of each shape, or None. The predictions with the most axes decide whether all are binary."""
    if options.kind == "loglik":
        return [None] * (1 + len(preds))
    lead, axis = max(preds.values(), key=len), options.axis
    y_axis, lead_axis = log_loss_axes((lead if len(lead) == 1 else ()) if y is None else y, lead, axis)
    is_binary, most = lead_axis is None or (len(lead) > 1 and lead[lead_axis] == 1), max(len(lead), len(y or ()))
    axes = [None if is_binary and len(pred) < 2 else class_axis(pred, axis, most, name) for name, pred in preds.items()]
    return [y_axis, *axes]


def classes_last(array: Any, axis: int | None) -> tuple[Any, int]:
    """The array with its class axis last, and that axis's length. One of length 1 is dropped, and counts as 0."""
    if axis is None:
        return array, 0
    if axis != array.ndim - 1:
        array = np.moveaxis(array, axis, -1)
    return (array[..., 0], 0) if array.shape[-1] == 1 else (array, array.shape[-1])


def spread(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def positions_in(shape: tuple[int, ...], places: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    return (places,) if len(shape) == 1 else np.unravel_index(places, shape)


def cuts(shape: tuple[int, ...], size: int) -> Iterator[tuple[Any, ...]]:
    """Indices of blocks of at most `size` samples, in order."""
    inner = math.prod(shape[1:])
    if inner <= size:
        yield from ((slice(at, at + size // inner),) for at in range(0, shape[0], size // inner))
    else:
        yield from ((at, *rest) for at in range(shape[0]) for rest in cuts(shape[1:], size))
