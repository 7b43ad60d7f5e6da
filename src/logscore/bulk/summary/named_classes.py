"""The classes of a summary whose predictions are frames: one order for every model, batch and merged summary."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from logscore._driver.cures import TOLERANCE
from logscore._errors import BadInput, Option, listing
from logscore._inputs.arrays import as_operand
from logscore._inputs.chunks import whole
from logscore._inputs.classes import ClassColumns, class_columns, class_orders
from logscore._inputs.frames import column_names, is_a
from logscore._inputs.pairing import by_index, may_name_classes, reordered, row_like
from logscore.bulk.summary.options import Options


class NamedClasses(NamedTuple):
    """As the first batch had them."""

    columns: list[Any]
    labels: list[Any]
    slots: list[int]  # where each class is counted
    by_name: bool  # else the names are only for show, and positions decide

    def order_in(self, columns: ClassColumns, by_name: bool) -> list[int] | None:
        """Where each class is among other columns. None if their names differ and do not count."""
        own = class_columns(self.columns)
        order = None if own is None else own.order_in(columns)
        if order is None and self.by_name and by_name:
            earlier = listing(self.columns, 10)
            raise BadInput(f"the class columns are {listing(columns.names, 10)}, but the earlier ones were {earlier}")
        return order

    def slots_of(self, other: NamedClasses) -> NDArray[Any] | None:
        """For each slot of another summary, the slot here."""
        order = self.order_in(ClassColumns(other.columns), other.by_name) if other.columns != self.columns else None
        slots = np.empty(len(self.slots), np.int64)
        slots[np.take(other.slots, order or range(len(slots)))] = self.slots
        return slots


def _refuse_pairing(argument: str, columns: ClassColumns) -> NoReturn:
    raise BadInput(
        f"the classes of {argument} cannot be matched with the columns {listing(columns.names, 10)}; "
        f"name them alike, or give their labels in the order of {argument} with ",
        Option("labels"),
    )


class LinedUp:
    """A batch's labels and predictions, with the classes of them all in one order."""

    def __init__(self, given: dict[str, Any], y_is_rows: bool, options: Options, known: NamedClasses | None) -> None:
        self.values, self.options, self.known = dict(given), options, known
        self._has_labels = "y" in given and not y_is_rows
        self.columns: ClassColumns | None = None
        self._strangers: dict[str, ClassColumns | None] = {}  # predictions whose classes can only be paired by position
        self._has_moved = False  # the columns stood otherwise in the earlier batches
        named = {}
        for name, values in given.items():
            if type(values) is not np.ndarray and (columns := class_columns(column_names(values))):
                named[name] = columns
        if len(named) > 1:
            named = dict(sorted(named.items(), key=lambda item: item[1].is_made_up))
        self._y_can_follow = not y_is_rows or "y" in named  # if the columns are put in another order
        if named and options.axis in (1, -1):
            self._line_up_columns(named)
        elif named:
            self._line_up_indexes(named)

    def _line_up_columns(self, named: dict[str, ClassColumns]) -> None:
        (leader, lead), labels = next(iter(named.items())), self.options.labels
        preds = [name for name in self.values if name != "y"]
        self._strangers = {
            name: named.get(name) for name in preds if not (name in named and lead.order_in(named[name]))
        }
        self._y_can_follow &= "y" not in named or lead.order_in(named["y"]) is not None
        # Which class is first decides a tie between two models' top classes.
        is_free = labels is None and not self._strangers and self._y_can_follow
        wanted = lead.rising_order if is_free and len(preds) > 1 else None
        if self.known and self.known.columns == lead.names:
            wanted = None
        elif self.known and len(self.known.columns) == len(lead.names):
            wanted = self.known.order_in(lead, by_name=False)
            self._has_moved = wanted is not None and wanted != sorted(wanted)
        orders = class_orders(named, labels, wanted)
        self.columns = reordered(lead, orders.get(leader))
        for name, order in orders.items():
            self.values[name] = whole(as_operand(self.values[name], name, order))
        for name in preds:
            row = self.values[name]
            if is_a(row, "pandas", "Series"):
                self.values[name] = row_like(self.columns, row, (leader, name), self.options.kind)
                if self.values[name] is not row:
                    del self._strangers[name]

    def _line_up_indexes(self, named: dict[str, ClassColumns]) -> None:
        """For frames whose columns are samples."""
        orders = class_orders(named, None)
        for name, order in orders.items():
            frame = self.values[name]
            self.values[name] = (
                frame.iloc[:, order] if hasattr(frame, "iloc") else whole(as_operand(frame, name, order))
            )
        frames = {name: self.values[name] for name in named if is_a(self.values[name], "pandas", "DataFrame")}
        for leader, name in ((next(iter(frames)), name) for name in list(frames)[1:]):
            pair = by_index(frames[leader], frames[name], (leader, name), [self.options.kind] * 2)
            if len(pair[0]) > len(frames[leader]) and (len(frames) > 2 or leader == "y"):
                raise BadInput(f"{name} has classes in its index that {leader} lacks")
            self.values[leader], self.values[name] = pair

    def _check_strangers(self, columns: ClassColumns, has_text: bool) -> None:
        """Each argument must be read as it would be alone."""
        for name, other in self._strangers.items():
            is_clear = not columns.are_numbers_out_of_order
            if other is not None and not other.is_made_up:
                is_clear &= not other.are_numbers_out_of_order
                is_clear &= not self._has_labels or (not has_text and columns.are_positions and other.are_positions)
            if not is_clear:
                _refuse_pairing(name, columns)
        if not self._y_can_follow and columns.are_numbers_out_of_order:
            _refuse_pairing("y", columns)

    def check_series(self, classes: int) -> None:
        """Where there are no frames, and a Series' index could still be meant as the classes."""
        series = {name: each for name, each in self.values.items() if name != "y" and may_name_classes(each)}
        for name, row in series.items() if classes and self.columns is None else ():
            if ClassColumns(row.index.tolist()).are_numbers_out_of_order:
                raise BadInput(f"{name} has its classes out of order, and the others have no names; sort its index")
        if len(series) == 2 and "y" not in self.values and not classes:
            a, b = series.values()
            if not a.index.equals(b.index) and all(abs(each.sum() - 1) <= TOLERANCE for each in (a, b)):
                raise BadInput(
                    "pred_a and pred_b sum to 1 and have different indexes, so they may be two distributions or binary "
                    "predictions; use kl_divergence for the one, or pass them as arrays for the other"
                )

    def named_classes(self, present: Sequence[Any]) -> NamedClasses | None:
        """`present`: some of the labels in `y`. Refuses a pairing that names and positions would make differently."""
        columns, labels = self.columns, self.options.labels
        if columns is None:
            return None
        has_text = not all(isinstance(label, int | float) for label in present)
        if labels is not None:
            by_name = columns.order_of(labels) is not None
        else:
            self._check_strangers(columns, has_text)
            are_all_named = not columns.is_made_up and not self._strangers and self._y_can_follow
            by_name = has_text or columns.are_numbers if self._has_labels else are_all_named
        if self._has_moved and (not by_name or (self._strangers and labels is None)):
            raise BadInput(
                "the class columns stand in another order than before, and here their positions say which class "
                "they are; give every batch the same order"
            )
        if self.known and len(self.known.columns) == len(columns.names):
            self.known.order_in(columns, by_name)
            return self.known
        if labels is not None:
            return NamedClasses(columns.names, list(labels), list(range(len(labels))), by_name)
        labels_in_order = columns.labels_like(present)
        # Sorted, so that batches of arrays count class k in slot k too.
        ranked = list(map(str, columns.names)) if has_text else labels_in_order
        slots = np.argsort(np.argsort(ranked)) if self._has_labels and by_name else np.arange(len(ranked))
        return NamedClasses(columns.names, labels_in_order, slots.tolist(), by_name)
