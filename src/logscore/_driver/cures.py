"""What to advise about a bad sample. A cure that misreads the rest of the input is worse than none, so each looks."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logscore._driver.dispatch import ROW_SUM_TOLERANCE
from logscore._errors import Option, Words
from logscore._inputs.categories import is_null
from logscore._inputs.chunks import keys_of, whole
from logscore._inputs.classes import ClassColumns
from logscore._inputs.tensors import widen

TOLERANCE = ROW_SUM_TOLERANCE + 5e-7  # within the kernels' own slack, so that what they refuse is found here too
ROUNDING = 1e-4
SURVEYED = 100_000  # values
LARGEST_LIKELY_LOGIT = 50
PADDING = -100  # PyTorch's mark for a token to leave out, which is nobody's class
ONE_COLUMN = ("if each column is a prediction of its own, give just one as ", Option("pred"))
OF_WHAT_HAPPENED = ("for the log-probabilities of what happened, pass ", Option("kind", "loglik"), " and no labels")
LOG_PROBABILITIES = (*OF_WHAT_HAPPENED, "; for rows with that of every class, pass ", Option("kind", "logits"))


class Argument(NamedTuple):
    name: str
    role: str  # "labels", "weights", "location", "std", or a kind
    array: NDArray[Any]
    class_axis: int  # -1: none
    columns: list[Any] | None = None  # the classes' names

    def sample(self, index: tuple[int, ...]) -> Any:
        array = whole(self.array)
        if self.class_axis >= 0:
            array = np.moveaxis(array, self.class_axis, -1)
        shape = array.shape[: array.ndim - (self.class_axis >= 0)]
        own = index[len(index) - len(shape) :]
        place = [min(position, length - 1) for position, length in zip(own, shape, strict=True)]
        return widen(array[*place, ...])[()]

    def first_classes(self, classes: int) -> Argument:
        if self.class_axis < 0:
            return self
        return self._replace(array=whole(self.array)[*[slice(None)] * self.class_axis, :classes])

    def survey(self) -> NDArray[Any]:
        """Values from all over the array."""
        array = whole(self.array)
        places = np.random.default_rng(0).integers(array.size, size=SURVEYED) if array.size > SURVEYED else None
        return widen(array.ravel() if places is None else array[np.unravel_index(places, array.shape)])

    def extremes(self) -> tuple[float, float]:
        values = self.survey().astype(np.float64)
        return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))

    def distinct(self) -> set[Any]:
        return {key for key in keys_of(self.survey()) if key.__hash__ is not None and not is_null(key)}


class Labelling(NamedTuple):
    """How the labels in `y` were read."""

    classes: int
    binary: bool
    labels: list[Any] | None
    columns: ClassColumns | None
    ignore_index: object
    codes: dict[Any, int] | None  # None: the labels are class indices
    held: int = 0  # the classes of pred, where `classes=` reads fewer

    def knows(self, label: Any) -> bool:
        if self.codes is not None:
            return label.__hash__ is not None and label in self.codes
        return bool(0 <= label <= self.classes - 1 and (self.binary or label == int(label)))


def for_label(label: Any, y: Argument, labelling: Labelling) -> Words:
    if label.__hash__ is None:
        return ()
    if labelling.codes is None and isinstance(label, int | float) and labelling.classes <= label < labelling.held:
        return Option(
            "classes", labelling.classes
        ), " leaves that class out; read more classes, or leave out the sample"
    seen = (y.distinct() | {label}) - {labelling.ignore_index}
    if labelling.binary and labelling.labels is None and seen == {-1, 1}:
        return "pass ", Option("labels", [-1, 1])
    is_marker = isinstance(label, int | float) and label in (PADDING, -1, 255)
    is_lone_stranger = all(map(labelling.knows, seen - {label}))
    leave_out: Words = ()
    if labelling.ignore_index is None and is_lone_stranger and (is_marker or len(seen) > labelling.classes):
        marker = int(label) if isinstance(label, float) and label.is_integer() else label
        leave_out = ("if it marks samples to leave out, pass ", Option("ignore_index", marker))
    if leave_out and is_marker and (label == PADDING or len(seen) > labelling.classes):
        return leave_out
    if labelling.labels is not None or len(seen) > labelling.classes:
        name: Words = (Option("labels"), f" can name other classes, but no more than {labelling.classes}")
    elif labelling.columns is not None and not labelling.columns.is_default_index:
        name = ("if the columns stand for other labels, name those in their order with ", Option("labels"))
        if len(seen) <= 2 and not labelling.columns.are_numbers:
            name += ("; ", *ONE_COLUMN)
    elif len(seen) == labelling.classes <= 10 and all(isinstance(each, int | float) and each % 1 == 0 for each in seen):
        name = ("if the classes are these, in rising order, pass ", Option("labels", sorted(map(int, seen))))
    elif labelling.binary:
        name = ("name the negative class and then the positive one with ", Option("labels"))
    else:
        name = ("name every class, in the order of pred, with ", Option("labels"))
    return (*name, "; ", *leave_out) if leave_out else name


def _holds_probabilities(argument: Argument) -> bool:
    least, most = argument.extremes()
    if argument.class_axis < 0 or not 0 <= least <= most <= 1:
        return 0 <= least <= most <= 1
    first = argument.sample((0,) * argument.array.ndim).astype(np.float64)
    return bool(abs(first.sum() - 1) <= TOLERANCE)


def _kind(kind: str, argument: Argument, scored: list[Argument]) -> Option:
    """Where p and q have a kind each, one that holds probabilities keeps its own."""
    if scored[0].name == "y" or len(scored) == 1:
        return Option("kind", kind)
    other = scored[scored[0] is argument]
    theirs = other.role if other.role != argument.role or _holds_probabilities(other) else kind
    return Option("kind", (kind, theirs) if scored[0] is argument else (theirs, kind))


def for_probability(value: float, argument: Argument, scored: list[Argument]) -> Words:
    least, most = argument.extremes()
    least, most = min(least, value), max(most, value)
    if most <= 0:
        cure = "take their exp; only if they are log-odds, set the kind to logits"
        if scored[0].name == "y":
            return (*OF_WHAT_HAPPENED, f"; for those of label 1, {cure}")
        return (f"if these are log-probabilities, {cure}",)
    if least >= -ROUNDING and most <= 1 + ROUNDING:
        return ("if that is rounding, clip the values to 0 and 1",)
    logits = ("pass ", _kind("logits", argument, scored), " for log-odds")
    if least < 0 or most > 100:
        return logits
    return (
        ("divide percentages by 100",) if most > LARGEST_LIKELY_LOGIT else (*logits, ", or divide percentages by 100")
    )


def for_log_probability(value: float, argument: Argument) -> Words:
    least, most = argument.extremes()
    if max(most, value) <= ROUNDING:
        return ("if that is rounding, clip the values at 0",)
    if least < 0:
        return "if these are logits, pass whole rows with their labels and ", Option("kind", "logits")
    return ("if these are losses, negate them" + ("; if probabilities, take their log" if most <= 1 else ""),)


def _or_one_column(cure: Words, argument: Argument, scored: list[Argument], are_probabilities: bool) -> Words:
    """Under two labels, the columns may be several binary models and no classes at all."""
    labels = scored[0].distinct() - {-1, PADDING} if scored[0].role == "labels" else None
    if labels is None or len(labels) > 2:
        return cure
    columns = argument.columns and ClassColumns(argument.columns)
    if columns and any(isinstance(label, str) and columns.spelled_at(label) is not None for label in labels):
        return cure
    if columns and are_probabilities and not (columns.are_numbers or columns.is_made_up):
        return ONE_COLUMN
    return (*ONE_COLUMN, "; otherwise ", *cure)


def for_negative(row: NDArray[np.float64], argument: Argument, scored: list[Argument]) -> Words:
    if row.min() >= -ROUNDING and abs(row.sum() - 1) <= TOLERANCE:
        return ("if that is rounding, clip the values at 0",)
    if argument.name == "y":  # no kind describes it
        return ()
    cure: Words = ("pass ", _kind("logits", argument, scored), " for logits")
    with np.errstate(over="ignore"):
        is_log_of_row = abs(np.exp(row).sum() - 1) <= TOLERANCE
    if scored[0].name == "y" and not is_log_of_row and argument.extremes()[1] <= 0:
        cure = (*cure, "; ", *OF_WHAT_HAPPENED)
    return _or_one_column(cure, argument, scored, False)


def _other_class_axis(argument: Argument) -> int | None:
    array = widen(whole(argument.array))
    for axis in set(range(array.ndim)) - {argument.class_axis}:
        corner = tuple(slice(None if each == axis else 4) for each in range(array.ndim))
        with suppress(FloatingPointError), np.errstate(all="raise"):
            if array.shape[axis] > 1 and np.abs(array[corner].sum(axis, dtype=float) - 1).max() <= TOLERANCE:
                return axis
    return None


def for_total(row: NDArray[np.float64], argument: Argument, scored: list[Argument]) -> Words:
    if argument.name == "y":
        return ("divide counts by their sum, and score independent labels with binary_log_loss",)
    # Labels have the shape of the other axes, so they rule out another class axis, unless it is as long.
    axis = _other_class_axis(argument)
    if axis is not None and (
        scored[0].role != "labels" or (argument.array.shape[axis] == len(row) and not argument.columns)
    ):
        return f"the sums along axis {axis} are 1, so pass ", Option("axis", axis)
    counts: Words = ("pass ", _kind("counts", argument, scored), " to rescale the scores of classes")
    are_probabilities = argument.extremes()[1] <= 1
    if not are_probabilities and (row != np.floor(row)).any():
        counts = (*counts, ", or ", _kind("logits", argument, scored), " for logits")
    return _or_one_column(counts, argument, scored, are_probabilities)
