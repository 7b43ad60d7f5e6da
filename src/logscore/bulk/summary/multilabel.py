"""A column for each label: every cell is a binary sample, and its label is one of its `by` keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from logscore._errors import BadInput, BadSample, Option, concerning, listing
from logscore._inputs.arrays import as_array, as_operand
from logscore._inputs.chunks import whole
from logscore._inputs.classes import ClassColumns, class_columns, class_orders
from logscore._inputs.frames import column_names, lone_name
from logscore._inputs.pairing import may_name_classes
from logscore.bulk.summary.by import NAMELESS, by_role

LABEL = "label"
LABEL_ROLE = by_role(LABEL)
OPTION = Option("multilabel", True)


def _named_columns(values: Any) -> ClassColumns | None:
    columns = class_columns(column_names(values))
    return None if columns is None or columns.is_default_index else columns


def label_names(scored: list[Any], count: int) -> list[Any]:
    """Those of the first of the labels and predictions that has names; or else the positions."""
    return next((each.names for each in map(_named_columns, scored) if each), list(range(count)))


def for_each_label(array: Any) -> Any:
    """A value for each row, ready to be broadcast."""
    return array[:, None] if array.ndim == 1 else array


def label_shape(arrays: dict[str, Any]) -> tuple[int, ...]:
    preds = [each.shape for name, each in arrays.items() if name != "y"]
    shape: tuple[int, ...] = arrays["y"].shape if "y" in arrays else max(preds, key=lambda own: (len(own), own))
    fitting = (shape, (), shape[1:], (1, *shape[1:]))  # one model may be a baseline
    if len(shape) != 2 or shape not in preds or any(own not in fitting for own in preds):
        shapes = " and ".join(f"{name} has shape {each.shape}" for name, each in arrays.items())
        raise BadInput(OPTION, f" needs a row for each sample and a column for each label, but {shapes}")
    return shape


class Multilabel:
    """Turns the arguments of `update` into those of binary samples with the shape (rows, labels)."""

    def __init__(self, given: dict[str, Any]) -> None:
        scored = {name: each for name, each in given.items() if name == "y" or name.startswith("pred")}
        # Base rates, such as y.mean(), have the labels in their index.
        scored |= {name: each.to_frame().T for name, each in scored.items() if name != "y" and may_name_classes(each)}
        named = {name: columns for name, each in scored.items() if (columns := _named_columns(each))}
        orders, arrays = class_orders(named, None) if named else {}, {}
        self._columns = {
            name: [each.names[at] for at in orders[name]] if name in orders else each.names
            for name, each in named.items()
        }
        for name, values in scored.items():
            with concerning(name):
                arrays[name] = whole(as_operand(values, name, orders.get(name)))
        labels = label_names(list(scored.values()), label_shape(arrays)[1])
        if len(set(labels)) < len(labels):
            raise BadInput(OPTION, f" needs a name of its own for each label, but they are {listing(labels)}")
        # A class axis of length 1 marks predictions as binary.
        self.arguments = {
            name: each if name == "y" else np.atleast_2d(each)[..., None] for name, each in arrays.items()
        }
        for name, values in given.items():
            if name in ("sample_weight", "mask"):
                with concerning(name):
                    self.arguments[name] = for_each_label(as_array(values, name))
            elif name == "by":
                self.arguments[by_role(NAMELESS if lone_name(values) is None else lone_name(values))] = values
            elif name not in scored:
                self.arguments[name] = values
        if LABEL_ROLE in self.arguments:
            raise BadInput(OPTION, f" adds the column {LABEL!r} to ", Option("by"), ", so rename the one that is there")
        self.arguments[LABEL_ROLE] = np.fromiter(labels, object, len(labels))[None]

    @contextmanager
    def naming_columns(self) -> Iterator[None]:
        try:
            yield
        except BadSample as bad:
            if bad.argument not in self._columns or len(bad.index) != 2:
                raise
            raise bad.replace(column=self._columns[bad.argument][bad.index[1]]) from None
