"""scikit-learn's classes: the distinct labels, sorted, found without sorting the samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._inputs.arrays import read
from logscore._inputs.chunks import Pieces
from logscore._inputs.factorize import factorize
from logscore.compat._upstream import Unusual

SAMPLES_PER_CLASS = 64
BLOCK = 8192  # NumPy adds weights one by one, so longer runs would lose digits


def _check_keys(keys: list[Any], name: str) -> None:
    kinds = {str if isinstance(key, str) else type(key) for key in keys}
    if not (kinds in ({str}, {int}, {bool}) or (kinds == {float} and all(key.is_integer() for key in keys))):
        raise Unusual(f"{name} must hold only text, or only whole numbers")


def given_classes(labels: object) -> list[Any]:
    array = np.asarray(labels)
    keys: list[Any] = array.tolist()
    if array.ndim != 1 or (array.dtype.kind == "O" and not isinstance(keys[0], str)):
        raise Unusual("labels is not a flat sequence of numbers or text")
    _check_keys(keys, "labels")
    if len(set(keys)) < len(keys):
        raise Unusual("labels names a class more than once")
    return keys


def _distinct(values: NDArray[Any], count: int) -> list[Any]:
    """Sorted. Stops looking once it has `count`, since the kernel will notice any other."""
    step = len(values) // (SAMPLES_PER_CLASS * count) | 1
    found = set(values[::step].tolist())
    if len(found) < count and step > 1:
        if values.dtype.kind != "U":
            found |= {values.min().item(), values.max().item()}
        if len(found) < count:
            found = set(factorize(values)[1])
    return sorted(found)


def read_target(y_true: object) -> tuple[NDArray[Any], list[Any] | None]:
    """Values that the kernels can read, and the keys that they index if they are codes."""
    is_text = isinstance(y_true, list | tuple) and len(y_true) > 0 and isinstance(y_true[0], str)
    found = None if is_text else read(y_true, "y_true")
    if isinstance(found, Pieces) and (found.is_frame or not found.holds_labels):
        found = found.joined()
    keys = None
    if not isinstance(found, np.ndarray):
        values, keys = factorize(y_true, "y_true")
    elif found.dtype.kind in "OT":
        values, keys = factorize(found, "y_true")
        if not all(isinstance(key, str) for key in keys):
            raise Unusual("y_true holds objects that are not text")
    elif found.dtype.kind in "biufU":
        values = found
    else:
        raise Unusual(f"y_true has the type {found.dtype}")
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values, keys


def find_classes(values: NDArray[Any], keys: list[Any] | None, count: int, given: list[Any] | None) -> list[Any]:
    """The value that stands for each column of the predictions."""
    if keys is None:
        classes = _distinct(values, count) if given is None else sorted(given)
        _check_keys(classes, "y_true")
        return classes
    _check_keys(keys, "y_true")
    if given is None:
        present = _distinct(values, count)  # a categorical column may have unused keys
        if present[0] < 0:
            raise Unusual("y_true holds a null")
        return sorted(present, key=keys.__getitem__)
    code_of = {key: code for code, key in enumerate(keys)}
    return [code_of.setdefault(key, len(code_of)) for key in sorted(given)]


def _totals_of_block(y: NDArray[Any], weights: NDArray[Any] | None, size: int) -> Any:
    if y.ndim == 1:
        return np.bincount(y.astype(np.intp, copy=False), weights, size)
    return (np.ones(len(y)) if weights is None else weights.astype(np.float64)) @ y


def class_totals(y: NDArray[Any], classes: list[Any] | None, weights: NDArray[Any] | None) -> NDArray[Any]:
    """The weight of each class, in any order. `y` holds nothing but `classes`, or else rows of indicators."""
    if classes is None:
        size = y.shape[1]
    elif len(classes) == 2 and weights is None:
        count = np.count_nonzero(y == classes[0])
        return np.array([count, len(y) - count])
    elif y.dtype.kind in "biu" and 0 <= min(classes) <= max(classes) < 16 * len(classes):
        size = int(max(classes)) + 1
    else:
        y, size = factorize(y)[0], len(classes)
    step = BLOCK if y.ndim == 1 else max(1, min(BLOCK, 16 * BLOCK // size))  # the product converts its block of y
    totals = np.zeros(size)
    for start in range(0, len(y), step):
        totals += _totals_of_block(y[start : start + step], None if weights is None else weights[start:][:step], size)
    return totals
