"""What is known of the worst samples besides their values. It is looked up only for those that the tally has kept."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from logscore.bulk.summary.accumulator import Array, Scored, stored_column
from logscore.bulk.summary.batch import computable
from logscore.bulk.summary.multilabel import LABEL_ROLE

LONG_ROW = 2048  # classes, from which on a call for each row costs less than gathering the rows
GATHERED_ROWS = 512


class Notes(NamedTuple):
    """On some samples of one block."""

    serials: Array  # rising
    positions: Array | None  # a row for each sample; None if it is not known
    keys: dict[str, Array]  # the user's own values
    classes: dict[str, Array]  # as numbers
    names: Sequence[Any] | None  # of the classes

    def take(self, chosen: Array) -> Notes:
        keys, classes = ({name: each[chosen] for name, each in own.items()} for own in (self.keys, self.classes))
        positions = None if self.positions is None else self.positions[chosen]
        return Notes(self.serials[chosen], positions, keys, classes, self.names)

    def moved(self, serials: int, rows: int | None) -> Notes:
        """To stand after so many samples, and so many places on the first axis."""
        positions = None if rows is None or self.positions is None else self.positions.copy()
        if positions is not None:
            positions[:, 0] += rows
        return self._replace(serials=self.serials + serials, positions=positions)

    def _named(self, number: float) -> Any:
        if number % 1:  # a soft label
            return number
        return int(number) if self.names is None else self.names[int(number)]

    def on(self, serial: int) -> dict[str, Any]:
        at = int(self.serials.searchsorted(serial))
        if at == len(self.serials) or self.serials.item(at) != serial:
            return {}
        found: dict[str, Any] = {} if self.positions is None else {"position": tuple(self.positions[at].tolist())}
        for name, keys in self.keys.items():
            found[name] = keys[at]
        for name, numbers in self.classes.items():
            found[name] = self._named(numbers.item(at))
        return found

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        notes = cls(**state)
        count, names = len(notes.serials), notes.names
        columns = [*notes.keys.values(), *notes.classes.values(), *[notes.positions] * (notes.positions is not None)]
        if any(np.shape(each)[:1] != (count,) for each in columns):
            raise ValueError("what it says of its worst samples is incomplete")
        for numbers in notes.classes.values() if names else ():
            stored_column(numbers, count, below=len(names))
        return notes._replace(serials=stored_column(notes.serials, count, np.int64))


def _top_classes(rows: Any, at: tuple[Array, ...]) -> Array:
    if rows.shape[-1] >= LONG_ROW:  # NumPy is slow to compare in half precision
        each = (computable(rows[one]) for one in zip(*at, strict=True))
        return np.array([(row.astype(np.float32) if row.dtype == np.float16 else row).argmax() for row in each])
    runs = (tuple(axis[start : start + GATHERED_ROWS] for axis in at) for start in range(0, len(at[0]), GATHERED_ROWS))
    return np.concatenate([computable(rows[run]).argmax(-1) for run in runs])


def _classes(scored: Scored, places: Array) -> dict[str, Array]:
    """The label and each model's top class."""
    batch, block, forecast = scored.batch, scored.block, scored.scores.forecast
    at, found = np.unravel_index(places, block.shape), {}
    if block.y is not None:
        name = "observed" if batch.options.multilabel else "label"
        found[name] = _top_classes(block.y, at) if batch.y_is_rows else computable(block.y[at])
    for name, pred in zip(["top"] if len(block.preds) == 1 else ["top_a", "top_b"], block.preds, strict=True):
        if forecast is not None and forecast.top is not None:
            found[name] = forecast.top[at]
        elif pred is not block.preds[-1] and batch.top_k is not None:
            found[name] = pred.indices[*at, 0]
        elif batch.classes:
            found[name] = _top_classes(pred, at)
        else:
            found[name] = computable(pred[at]) > batch.options.even
    return found


def notes_on(scored: Scored, serials: list[int]) -> Notes:
    """Does not fail, since the samples have been added by now."""
    batch, options = scored.batch, scored.batch.options
    rising = np.sort(np.array(serials, np.int64))
    in_block = rising - scored.serial
    places = in_block + scored.block.start
    at, keys = batch.positions(places), {}
    if batch.ids is not None:
        keys["id"] = np.fromiter(batch.ids_at(places), object, len(places))
    if options.multilabel:
        keys["label"] = batch.given[LABEL_ROLE][0, at[1]]
    positions = None if scored.row is None else np.array((at[0] + scored.row, *at[1:])).T
    classes = {} if options.kind == "loglik" else _classes(scored, in_block)
    return Notes(rising, positions, keys, classes, batch.class_names)


class Notebook:
    """The notes of a summary, in order of arrival."""

    def __init__(self, notes: Iterable[Notes] = ()) -> None:
        self.notes = list(notes)
        self.size = sum(len(each.serials) for each in self.notes)
        self._needed = 0  # when they were last sifted

    def extend(self, notes: list[Notes], room: int, worst_serials: Callable[[], list[int]]) -> None:
        """Drops the samples that are no longer among the worst, once that could halve them."""
        self.notes += notes
        self.size += sum(len(each.serials) for each in notes)
        if self.size > 2 * max(room, self._needed):
            needed = np.isin(np.concatenate([each.serials for each in self.notes]), worst_serials())
            chosen = np.split(needed, np.cumsum([len(each.serials) for each in self.notes[:-1]]))
            self.notes = [each.take(own) for each, own in zip(self.notes, chosen, strict=True) if own.any()]
            self.size = self._needed = int(np.count_nonzero(needed))

    def relocate(self, place: Callable[[Array], Array]) -> None:
        self.notes = [
            each if each.positions is None else each._replace(positions=place(each.positions)) for each in self.notes
        ]

    def on(self, serial: int) -> dict[str, Any]:
        at = bisect_right(self.notes, serial, key=lambda each: each.serials.item(0))
        return self.notes[at - 1].on(serial) if at else {}
