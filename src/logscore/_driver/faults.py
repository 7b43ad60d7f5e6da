"""Says what is wrong with the sample that the kernels stopped at."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._driver import cures
from logscore._driver.cures import TOLERANCE, Argument, Labelling
from logscore._errors import BadInput, BadSample, Option, Words, listing, ragged_row
from logscore._inputs.categories import is_null
from logscore._inputs.chunks import plain_label

MISSING = "a NaN, null or masked value (nan)"

Fault = tuple[str, Words] | tuple[str, Words, Any]  # what is wrong, its cure, and perhaps the column


def _label_fault(label: Any, y: Argument, labelling: Labelling) -> Fault | None:
    if is_null(label):
        return f"is a NaN, null or masked value ({label!r})", ()
    if labelling.knows(label):
        return None
    if labelling.columns is not None and (isinstance(label, str) or not labelling.columns.are_positions):
        known = f"none of the columns {listing(labelling.columns.names, 10)} spells it"
    elif labelling.labels is not None:
        known = f"the classes are {listing(labelling.labels, 10)}"
    elif labelling.binary:
        known = "a binary label is 0, 1 or a probability between them"
    else:
        known = f"the class indices are 0 to {labelling.classes - 1}"
    return f"is the unknown label {label!r}: {known}", cures.for_label(label, y, labelling)


def _value_fault(value: float, argument: Argument, scored: list[Argument]) -> Fault | None:
    if value != value:
        return f"is {MISSING}", ()
    if argument.role == "weights" and not 0 <= value < np.inf:
        return f"is {value!r}, but a weight must be finite and non-negative", ()
    if argument.role == "std" and not 0 < value < np.inf:
        return f"is {value!r}, but a standard deviation must be positive and finite", ()
    if argument.role == "location" and abs(value) == np.inf:
        return f"is {value!r}, but it must be finite", ()
    if argument.role == "loglik" and value > 0:
        return f"is {value!r}, but a log-probability is at most 0", cures.for_log_probability(value, argument)
    if argument.role == "probs" and not 0 <= value <= 1:
        return f"is {value!r}, which is not a probability", cures.for_probability(value, argument, scored)
    return None


def _row_fault(row: NDArray[np.float64], argument: Argument, scored: list[Argument]) -> Fault | None:
    for wrong, cause in (
        (np.isnan(row), None),
        (row == np.inf, "but no class may be +inf"),
        ((row < 0) & (argument.role != "logits"), "which is negative"),
    ):
        if wrong.any():
            where = int(wrong.argmax())
            fault = f"has {row[where]} at class {where}, {cause}" if cause else f"has {MISSING} at class {where}"
            cure = cures.for_negative(row, argument, scored) if row[where] < 0 else ()
            return fault, cure, argument.columns and argument.columns[where]
    if argument.role == "logits":
        return ("is all -inf, so every class is masked", ()) if row.max() == -np.inf else None
    if row.max() == 0:
        return "is all 0, so it sums to 0 and is no distribution", ()
    with np.errstate(over="ignore"):
        total = float(row.sum())
    if argument.role == "counts" or abs(total - 1) <= TOLERANCE:
        return None
    return f"sums to {total:.7g}, not to 1 within {TOLERANCE:.0%}", cures.for_total(row, argument, scored)


def bad_sample(arguments: list[Argument], index: tuple[int, ...], labelling: Labelling) -> ValueError:
    scored = [argument for argument in arguments if argument.role != "weights"]
    for argument in arguments:
        sample = argument.sample(index)
        if argument.role == "labels":
            fault = _label_fault(plain_label(sample), argument, labelling)
        elif labelling.binary or argument.role == "weights":  # also as a column
            fault = _value_fault(float(np.ravel(sample)[0]), argument, scored)
        else:
            fault = _row_fault(sample.astype(np.float64), argument, scored)
        if fault:
            return BadSample(argument.name, index, *fault)
    return ValueError(f"sample {index} could not be scored; was an input changed during the call?")


def no_labels(kind: object) -> BadInput:
    return BadInput("y is None, but ", Option("kind", kind), " needs labels; ", *cures.OF_WHAT_HAPPENED)


def shape_mismatch(arguments: list[Argument], cause: str) -> ValueError:
    shapes = " and ".join(f"{argument.name} has shape {argument.array.shape}" for argument in arguments)
    return ValueError(f"shapes do not match: {shapes}; {cause}")


def refuse_ragged_rows(values: Any, name: str) -> None:
    """Raises for a list of rows that differ in length, in place of NumPy's error."""
    if not isinstance(values, list | tuple) or not all(isinstance(row, list | tuple) or np.ndim(row) for row in values):
        return
    for number, row in enumerate(values):
        if len(row) != len(values[0]):
            raise BadInput(
                *ragged_row(name, number, len(row), len(values[0])).words(),
                "; join or pad the rows, or give documents' log-probabilities to evaluate with ",
                Option("kind", "loglik"),
            ) from None
