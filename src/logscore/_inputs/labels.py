"""Which label stands for which class."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._errors import BadInput, Option
from logscore._inputs.arrays import objects_to_floats
from logscore._inputs.categories import holds_soft_labels
from logscore._inputs.chunks import Coded, StandIn, plain_label
from logscore._inputs.classes import ClassColumns

IGNORED = -1


def without_names(y: NDArray[Any], classes: int) -> NDArray[Any]:
    """`y` as numbers, if its objects or categories may be soft labels."""
    if isinstance(y, StandIn):
        if all(isinstance(chunk, Coded) and chunk.keys.dtype.kind in "biu" for chunk in y.pieces.columns[0]):
            return y
        y = y.pieces.joined()
    is_soft = y.dtype == object and classes == 2 and holds_soft_labels(y)
    return objects_to_floats(y, "y") if is_soft or y.dtype.type.__module__ == "ml_dtypes" else y


def _plain(values: Any) -> Any:
    """The items of a tensor or an Arrow array would not equal Python's own in a dict."""
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    return values.tolist() if hasattr(values, "tolist") and not isinstance(values, np.ndarray | np.generic) else values


def label_list(labels: Iterable[Any]) -> list[Any]:
    """What the caller gave as `labels=`."""
    if isinstance(labels, str | bytes | set | frozenset):
        raise TypeError(f"labels must be a sequence with one label per class, not a {type(labels).__name__}")
    return list(map(plain_label, _plain(labels)))


def class_codes(labels: Iterable[Any] | None, classes: int, ignore_index: object) -> dict[Any, int]:
    """Each label's class index, or IGNORED."""
    names = list(range(classes)) if labels is None else label_list(labels)
    if len(names) != classes:
        raise ValueError(f"labels has {len(names)} entries, but pred has {classes} classes")
    codes: dict[Any, int] = {}
    for code, name in enumerate(names):
        if codes.setdefault(name, code) != code:
            raise ValueError(f"labels names {name!r} more than once")
    if ignore_index is not None:
        codes[_plain(ignore_index)] = IGNORED
    return codes


def codes_by_name(columns: ClassColumns, present: Iterable[Any], ignore_index: object) -> dict[Any, int]:
    """The column, or IGNORED, of each label that is `present` and has one. Every spelling of a class is ignored."""
    ignored = plain_label(_plain(ignore_index))
    skipped = None if ignored is None else columns.place_of(ignored)
    places = {label: columns.place_of(label) for label in present}
    codes = {label: IGNORED if place == skipped else place for label, place in places.items() if place is not None}
    return codes if ignored is None else codes | {ignored: IGNORED}


def likely_labels(columns: ClassColumns, y: NDArray[Any]) -> list[Any]:
    """Those that `y` probably holds, which saves a pass over it."""
    texts = [] if y.dtype.kind in "biuf" else columns.spellings[0] + columns.spellings[-1]
    return [*columns.integer_labels, *texts]


def rows_cannot_be_ignored() -> BadInput:
    return BadInput(Option("ignore_index"), " needs a label per sample, but y holds rows; give those rows weight 0")


def check_can_be_ignored(ignore_index: object, y: NDArray[Any]) -> None:
    if isinstance(ignore_index, str | bytes) and y.dtype.kind in "biuf":
        raise BadInput(Option("ignore_index", ignore_index), " can leave nothing out, because the labels are numbers")


def stored_keys(codes: dict[Any, int], dtype: np.dtype[Any]) -> tuple[NDArray[Any], list[int]]:
    """The labels that an array of `dtype` can hold, as it would store them, and their codes."""
    keys = np.zeros(len(codes) + 1, dtype)
    kept: list[int] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for label, code in codes.items():
            try:
                keys[len(kept)] = label
            except (TypeError, ValueError, OverflowError):
                continue
            if plain_label(keys[len(kept)]) == label:  # else it was cut short or rounded
                kept.append(code)
    if dtype.kind == "f" and 0 in codes:
        keys[len(kept)] = -keys[kept.index(codes[0])]  # the other zero has other bytes
        kept.append(codes[0])
    return keys, kept
