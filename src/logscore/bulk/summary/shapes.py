"""Shapes alone: which axis holds the classes, which shape holds every sample, and how to cut it into blocks.

The driver has the same rules for one prediction, compiled for the sake of small calls. A test holds the two together.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _class_axis(ndim: int, axis: int, most_ndim: int) -> int:
    """`axis` counts the axes of the larger argument. A single row's only axis is its class axis."""
    own = 0 if ndim == 1 else axis % most_ndim - (most_ndim - ndim)
    if not (-most_ndim <= axis < most_ndim and 0 <= own < ndim):
        raise np.exceptions.AxisError(axis, ndim)
    return own


def class_axes(y: tuple[int, ...] | None, preds: list[tuple[int, ...]], axis: int) -> list[int | None]:
    """The class axis of each shape, or None, as log_loss tells binary predictions, labels and rows apart."""
    ndim = max(map(len, preds))
    y_is_column = y is not None and len(y) == 2 and y[1] == 1
    if ndim == 0 or (ndim == 1 and (y is None or len(y) == 1 or y_is_column)):
        if ndim:
            _class_axis(1, axis, 1)
        return [1 if y_is_column else None] + [None] * len(preds)
    most = max(ndim, len(y or ()))
    is_binary = all(len(pred) < 2 or pred[_class_axis(len(pred), axis, most)] == 1 for pred in preds) and ndim > 1
    return [
        _class_axis(len(y), axis, most) if y is not None and len(y) >= ndim else None,
        *(None if is_binary and len(pred) < 2 else _class_axis(len(pred), axis, most) for pred in preds),
    ]


def classes_last(array: Any, axis: int | None) -> tuple[Any, int]:
    """The array with its class axis last, and that axis's length. One of length 1 is dropped, and counts as 0."""
    if axis is None:
        return array, 0
    if axis != array.ndim - 1:
        array = np.moveaxis(array, axis, -1)
    if array.shape[-1] == 0:
        raise ValueError("there are no classes")
    return (array[..., 0], 0) if array.shape[-1] == 1 else (array, array.shape[-1])


def whole_shape(shapes: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    """None unless one shape has every sample, and the others broadcast to it."""
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        whole = np.broadcast_shapes(*shapes)
    except ValueError:
        return None
    return whole if any((1,) * (len(whole) - len(shape)) + shape == whole for shape in shapes) else None


def spread(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def cuts(shape: tuple[int, ...], size: int) -> Iterator[tuple[Any, ...]]:
    """Indices of blocks of at most `size` samples, in order."""
    inner = math.prod(shape[1:])
    if inner <= size:
        yield from ((slice(at, at + size // inner),) for at in range(0, shape[0], size // inner))
    else:
        yield from ((at, *rest) for at in range(shape[0]) for rest in cuts(shape[1:], size))
