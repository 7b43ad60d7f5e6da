"""What a summary asks of everything that it gathers. Each report figure comes from one accumulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from logscore.bulk.summary.batch import Batch, Block
from logscore.bulk.summary.runs import Runs, runs_of

Array = NDArray[Any]
Figures = Callable[[int], dict[str, Any]]  # of a slice: 0 is all the samples, and g + 1 is group g


class Columns:
    """Figures that are numbers, as an array of each. They are quicker to read for many groups than a function."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        """An array may end after slice 0."""
        self._arrays = arrays

    def __call__(self, number: int) -> dict[str, Any]:
        return {name: array[number].item() for name, array in self._arrays.items() if number < len(array)}

    def columns(self, numbers: Array) -> dict[str, Any]:
        return {name: array[numbers] for name, array in self._arrays.items() if len(array) > 1}


class Form(NamedTuple):
    """What all the batches of a summary must share."""

    classes: int  # 0: binary
    labelled: bool
    grouped: bool
    clustered: bool
    by_names: tuple[str, ...] = ()  # unless `by` is one bare column
    multilabel: bool = False
    documents: bool = False  # the samples come as a list for each document
    measured: bool = False  # with each token's bytes
    top_k_temperature: float | None = None  # None unless model a is a TopK

    def __str__(self) -> str:
        given = zip(("y", f"by {list(self.by_names)}" if self.by_names else "by", "cluster"), self[1:4], strict=True)
        extras = ", ".join(f"{'with' if present else 'without'} {name}" for name, present in given)
        single = "lists of tokens" if self.documents else "binary predictions" if self.labelled else "single values"
        extras += ", with lengths" * self.measured
        extras += f", from a TopK at temperature {self.top_k_temperature}" * bool(self.top_k_temperature)
        return f"{f'{self.classes} classes' if self.classes else single} {extras}"


class Layout(NamedTuple):
    form: Form
    roles: dict[str, int]  # the per-sample values, and what the tally finds of each
    worst: int


class Forecast(NamedTuple):
    """One model's probabilities that something happens, and whether it did."""

    predicted: Array
    observed: Array
    are_logits: bool
    top: Array | None = None  # the class that they are about, unless it is always the same


class Scores(NamedTuple):
    """Flat per-sample values of one block."""

    values: dict[str, Any]  # by the names of the layout's roles
    forecast: Forecast | None = None
    fused: tuple[Array, ...] = ()  # the labels and each model's predictions, if the tally may score them itself


@dataclass
class Scored:
    """A block with its scores and its place in the summary. At least one of its samples is kept."""

    batch: Batch
    block: Block
    scores: Scores
    index: int  # of its first sample, as the caller counts
    row: int | None  # of its batch's first sample, on the first axis; None if it is not known
    serial: int  # of its first sample, in the order of arrival
    group_count: int
    codes: Array | None  # sample i is in group `group_of_code[codes[i]]`
    group_of_code: Array | None
    threads: int
    is_shared: bool  # the summary may have several threads, whether or not it has them now

    @cached_property
    def runs(self) -> Runs:
        """With the scores and the weights arranged by group."""
        values, forecast, fused = self.scores
        columns = [*values.values(), *(forecast or ())[:2], *fused, self.block.weights]
        return runs_of(self.codes, self.group_of_code, self.block.kept, columns, self.threads)

    def kept(self, values: Array) -> Array:
        return values if self.block.kept is None else values[self.block.kept]

    @cached_property
    def weights(self) -> Array | None:
        """Of the kept samples."""
        return None if self.block.weights is None else self.kept(self.block.weights)

    @cached_property
    def groups(self) -> Array | None:
        """Of the kept samples."""
        return None if self.codes is None or self.group_of_code is None else self.group_of_code[self.kept(self.codes)]


class Placement(NamedTuple):
    """Where the contents of another summary go in a merge."""

    groups: Array  # for each of its groups
    group_count: int
    slots: Array | None  # for each of its classes; None: the same
    index_shift: int
    serial_shift: int
    threads: int
    row_shift: int | None = 0  # None if it is not known


class Accumulator(ABC):
    """`add` and `merge` must not fail once they have changed anything."""

    name: ClassVar[str]  # in a stored state

    @abstractmethod
    def __init__(self, layout: Layout) -> None: ...

    @classmethod
    @abstractmethod
    def applies(cls, layout: Layout) -> bool: ...

    def continue_from(self, earlier: Self) -> None:  # noqa: B027
        """Tells an empty accumulator which one it will be merged into."""

    @abstractmethod
    def add(self, scored: Scored) -> None: ...

    @abstractmethod
    def merge(self, other: Self, placement: Placement) -> None: ...

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Plain data: dicts, lists, numbers, arrays and the user's own keys."""

    @abstractmethod
    def restore(self, state: dict[str, Any], group_count: int) -> None:
        """Fills an empty accumulator. The state comes from a file, so it is checked."""

    @abstractmethod
    def figures(self, group_count: int) -> Figures:
        """A snapshot. A figure that is named like a field of the result goes into that field."""


def stored_column(values: Any, length: int, dtype: DTypeLike = np.float64, below: int | None = None) -> Array:
    """A checked copy of a column from a stored state. With `below`, it holds indices."""
    column = np.array(values)
    if column.shape != (length,) or not np.can_cast(column.dtype, dtype):
        raise ValueError(f"a column has shape {column.shape} and type {column.dtype}, where {length} values belong")
    if below is not None and length and not 0 <= column.min() <= column.max() < below:
        raise ValueError(f"an index is not below {below}")
    return column.astype(dtype, copy=False)


def named_fields(records: Array) -> dict[str, Array]:
    return {name: records[name].copy() for name in records.dtype.names or ()}


def stored_records(fields: dict[str, Any], dtype: Any) -> Array:
    """Undoes `named_fields`, with the checks of `stored_column`."""
    records = np.empty(len(fields[dtype.names[0]]), dtype)
    for name in dtype.names:
        records[name] = stored_column(fields[name], len(records), dtype[name])
    return records
