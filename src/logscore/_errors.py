"""Says what is wrong with the sample that the kernels stopped at."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logscore._chunks import plain_label, whole
from logscore._kernels.categories import is_null
from logscore._tensors import widen

MISSING = "a NaN, null or masked value (nan)"


class BadSample(ValueError):
    """Keeps its parts, so that a caller who scores in batches can say where the sample really is."""

    def __init__(self, argument: str, index: tuple[int, ...], fault: str, class_index: int | None = None) -> None:
        super().__init__(argument, index, fault, class_index)
        self.argument, self.index, self.fault, self.class_index = argument, index, fault, class_index

    def __str__(self) -> str:
        place = self.index[0] if len(self.index) == 1 else self.index or 0
        return f"{self.argument} at sample {place} {self.fault}"


class Argument(NamedTuple):
    name: str
    role: str  # "labels", "weights", "location", "std", or a kind
    array: NDArray[Any]
    class_axis: int  # -1: none


def _sample_of(argument: Argument, index: tuple[int, ...]) -> Any:
    array = whole(argument.array)
    if argument.class_axis >= 0:
        array = np.moveaxis(array, argument.class_axis, -1)
    shape = array.shape[: array.ndim - (argument.class_axis >= 0)]
    own = index[len(index) - len(shape) :]
    place = [min(position, length - 1) for position, length in zip(own, shape, strict=True)]
    return widen(array[*place, ...])[()]


def _label_fault(label: Any, classes: int, binary: bool, codes: dict[Any, int] | None) -> str | None:
    label = plain_label(label)
    if is_null(label):
        return f"is a NaN, null or masked value ({label!r})"
    if codes is not None:
        if label.__hash__ is not None and label in codes:
            return None
        known = [name for name, code in codes.items() if code >= 0]
        fault = f"is the unknown label {label!r}: the classes are {known[:10]}{' and more' * (len(known) > 10)}"
    elif 0 <= label <= classes - 1 and (binary or label == int(label)):
        return None
    elif binary:
        fault = f"is the unknown label {label!r}: a binary label is 0, 1 or a probability between them"
    else:
        fault = f"is the unknown label {label!r}: the class indices are 0 to {classes - 1}"
    if isinstance(label, int | float) and label in (-100, -1, 255):
        return f"{fault}; pass ignore_index={label:.0f} to leave such samples out, or name the classes with labels="
    return f"{fault}; name every class, in the order of pred, with labels="


def _value_fault(value: float, argument: Argument) -> str | None:
    if value != value:
        return f"is {MISSING}"
    if argument.role == "weights":
        return None if 0 <= value < np.inf else f"is {value!r}, but a weight must be finite and non-negative"
    if argument.role == "std":
        return None if 0 < value < np.inf else f"is {value!r}, but a standard deviation must be positive and finite"
    if argument.role == "location":
        return None if abs(value) < np.inf else f"is {value!r}, but it must be finite"
    if argument.role == "probs" and not 0 <= value <= 1:
        return f'is {value!r}, which is not a probability; pass kind="logits" for log-odds'
    return None


def _row_fault(row: NDArray[np.float64], argument: Argument) -> tuple[str | None, int | None]:
    """The fault, and the class at fault if there is just one."""
    is_target = argument.name == "y"  # no kind describes it
    negative = "which is negative" if is_target else 'which is negative; pass kind="logits" for logits'
    for wrong, cause in (
        (np.isnan(row), None),
        (row == np.inf, "but no class may be +inf"),
        ((row < 0) & (argument.role != "logits"), negative),
    ):
        if wrong.any():
            where = int(wrong.argmax())
            fault = f"has {row[where]} at class {where}, {cause}" if cause else f"has {MISSING} at class {where}"
            return fault, where
    return _total_fault(row, argument), None


def _total_fault(row: NDArray[np.float64], argument: Argument) -> str | None:
    if argument.role == "logits":
        return "is all -inf, so every class is masked" if row.max() == -np.inf else None
    if row.max() == 0:
        return "is all 0, so it sums to 0 and is no distribution"
    with np.errstate(over="ignore"):
        total = float(row.sum())
    if argument.role == "counts" or abs(total - 1) <= 0.0200005:
        return None
    cure = 'pass kind="counts" to rescale rows, or kind="logits" for logits'
    if argument.name == "y":
        cure = "for independent labels use binary_log_loss"
    return f"sums to {total:.7g}, not to 1 within 2%; {cure}"


def bad_sample(
    arguments: list[Argument], index: tuple[int, ...], classes: int, binary: bool, codes: dict[Any, int] | None
) -> ValueError:
    for argument in arguments:
        sample, class_index = _sample_of(argument, index), None
        if argument.role == "labels":
            fault = _label_fault(sample, classes, binary, codes)
        elif binary or argument.role == "weights":  # also as a column
            fault = _value_fault(float(np.ravel(sample)[0]), argument)
        else:
            fault, class_index = _row_fault(sample.astype(np.float64), argument)
        if fault:
            return BadSample(argument.name, index, fault, class_index)
    return ValueError(f"sample {index} could not be scored; was an input changed during the call?")


def shape_mismatch(arguments: list[Argument], cause: str) -> ValueError:
    shapes = " and ".join(f"{argument.name} has shape {argument.array.shape}" for argument in arguments)
    return ValueError(f"shapes do not match: {shapes}; {cause}")
