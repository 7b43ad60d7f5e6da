"""What is known of the worst samples besides their values. It is looked up only for those that the tally has kept."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from logscore.bulk.summary.accumulator import Array, Scored, stored_column
from logscore.bulk.summary.batch import computable
from logscore.bulk.summary.forecasts import top_classes
from logscore.bulk.summary.multilabel import LABEL_ROLE
from logscore.bulk.summary.shapes import positions_in
from logscore.topk import TopK

LONG_ROW = 2048  # classes, from which on the kernels find the top sooner than the rows are gathered
GATHERED_VALUES = 1 << 20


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

    def fill_in(self, record: dict[str, Any], serial: int) -> None:
        at = bisect_right(memoryview(self.serials), serial) - 1
        if self.serials.item(at) != serial:  # a version 0 state has no notes on a batch that had no ids
            return
        if self.positions is not None:
            record["position"] = tuple(self.positions[at].tolist())
        for name, keys in self.keys.items():
            record[name] = keys[at]
        for name, numbers in self.classes.items():
            number = numbers.item(at)  # a label may be soft
            record[name] = self.names[int(number)] if self.names is not None else number if number % 1 else int(number)

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        notes = cls(**state)
        count = len(notes.serials)
        columns = [*notes.keys.values(), *notes.classes.values(), notes.positions]
        if not count or any(each is not None and each.shape[:1] != (count,) for each in columns):
            raise ValueError("what it says of its worst samples is incomplete")
        if notes.names is not None and any(each.max() >= len(notes.names) for each in notes.classes.values()):
            raise ValueError("one of its worst samples has an unknown class")
        return notes._replace(serials=stored_column(notes.serials, count, np.int64))


def _largest(rows: Array, at: tuple[Array, ...]) -> Array:
    step = max(1, GATHERED_VALUES // rows.shape[-1])
    runs = (tuple(axis[start : start + step] for axis in at) for start in range(0, len(at[0]), step))
    return np.concatenate([computable(rows[run]).argmax(-1) for run in runs])


def _top(scored: Scored, pred: Any, at: tuple[Array, ...]) -> Array:
    batch, forecast = scored.batch, scored.scores.forecast
    if forecast is not None and forecast.top is not None:
        return np.asarray(forecast.top[at])
    if isinstance(pred, TopK):
        return np.asarray(pred.indices[..., 0][at])
    if not batch.classes:
        return computable(pred[at]) > batch.options.even
    if batch.classes < LONG_ROW:
        return _largest(pred, at)
    wanted = np.zeros(scored.block.shape, bool)
    wanted[at] = True
    return np.asarray(top_classes(None, pred, batch.options.scoring(wanted), None)[0][at])


def _classes(scored: Scored, places: Array, at: tuple[Array, ...]) -> dict[str, Array]:
    """The label and each model's top class."""
    batch, block, found = scored.batch, scored.block, {}
    if block.y is not None:
        name = "observed" if batch.options.multilabel else "label"
        found[name] = _largest(block.y, at) if batch.y_is_rows else computable(block.y[at])
    first = _top(scored, block.preds[0], at)
    if len(block.preds) == 1:
        return found | {"top": first}
    # Finding the top of a long row again would cost as much as scoring it.
    differ = ~scored.scores.values["same_top"][places] if batch.classes else np.full(len(first), True)
    second = first.copy()
    if differ.any():
        second[differ] = _top(scored, block.preds[1], tuple(axis[differ] for axis in at))
    return found | {"top_a": first, "top_b": second}


def notes_on(scored: Scored, rising: Array) -> Notes:
    """From their serials. Does not fail, since the samples have been added by now."""
    batch, block, options = scored.batch, scored.block, scored.batch.options
    in_block = rising - scored.serial
    places = in_block + block.start
    at, keys = batch.positions(places), {}
    if batch.ids is not None:
        keys["id"] = np.fromiter(batch.ids_at(places), object, len(places))
    if options.multilabel:
        keys["label"] = batch.given[LABEL_ROLE][0, at[1]]
    positions = None if scored.row is None else np.array((at[0] + scored.row, *at[1:])).T
    classes = {} if options.kind == "loglik" else _classes(scored, in_block, positions_in(block.shape, in_block))
    return Notes(rising, positions, keys, classes, batch.class_names)


class Notebook:
    """The notes of a summary, in order of arrival."""

    def __init__(self, notes: Iterable[Notes] = ()) -> None:
        self.notes = list(notes)
        self.size = sum(len(each.serials) for each in self.notes)
        self._needed = 0  # when they were last sifted

    def extend(self, notes: list[Notes], room: int, worst_serials: Callable[[], Array]) -> None:
        """Drops the samples that are no longer among the worst, once that could halve them."""
        self.notes += notes
        self.size += sum(len(each.serials) for each in notes)
        if self.size > 2 * max(room, self._needed):
            serials, kept = np.concatenate([each.serials for each in self.notes]), worst_serials()
            needed = np.append(kept, -1)[kept.searchsorted(serials)] == serials  # many times as fast as `isin`
            chosen = np.split(needed, np.cumsum([len(each.serials) for each in self.notes[:-1]]))
            self.notes = [each.take(own) for each, own in zip(self.notes, chosen, strict=True) if own.any()]
            self.size = self._needed = int(np.count_nonzero(needed))

    def relocate(self, place: Callable[[Array], Array]) -> None:
        self.notes = [
            each if each.positions is None else each._replace(positions=place(each.positions)) for each in self.notes
        ]


class Pages:
    """A snapshot of a notebook, to read from."""

    def __init__(self, notebook: Notebook) -> None:
        self._notes = list(notebook.notes)
        self._firsts = [each.serials.item(0) for each in self._notes]

    def fill_in(self, records: dict[int, dict[str, Any]]) -> None:
        """`records` are by serial."""
        for serial, record in records.items():
            if after := bisect_right(self._firsts, serial):
                self._notes[after - 1].fill_in(record, serial)
