"""Which label stands for which class."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._chunks import Coded, StandIn, Text, plain_label
from logscore._frames import column_names
from logscore._inputs import objects_to_floats
from logscore._kernels.categories import holds_soft_labels, holds_text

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


def class_codes(labels: Iterable[Any] | None, classes: int, ignore_index: object) -> dict[Any, int]:
    """Each label's class index, or IGNORED."""
    if isinstance(labels, str | bytes | set | frozenset):
        raise TypeError(f"labels must be a sequence with one label per class, not a {type(labels).__name__}")
    names = list(range(classes) if labels is None else _plain(labels))
    if len(names) != classes:
        raise ValueError(f"labels has {len(names)} entries, but pred has {classes} classes")
    codes: dict[Any, int] = {}
    for code, name in enumerate(names):
        name = plain_label(name)
        if codes.setdefault(name, code) != code:
            raise ValueError(f"labels names {name!r} more than once")
    if ignore_index is not None:
        codes[_plain(ignore_index)] = IGNORED
    return codes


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


def _whole_number(text: str) -> int | None:
    digits = {"False": "0", "True": "1"}.get(text, text).removesuffix(".0")
    return int(digits) if digits.removeprefix("-").isdecimal() else None


def _is_text(y: NDArray[Any] | Text | Coded) -> bool:
    if isinstance(y, Coded):
        return _is_text(y.keys)
    return isinstance(y, Text) or y.dtype.kind in "UST" or (y.dtype.kind == "O" and holds_text(y))


def labels_from_columns(y: object, y_array: NDArray[Any], pred: object) -> list[Any] | None:
    """A frame's column names, where they can only be meant as the labels in `y`."""
    names = column_names(pred)
    if names is None or len(names) < 2:
        return None
    if any(map(_is_text, y_array.pieces.columns[0] if isinstance(y_array, StandIn) else [y_array])):
        return [str(name) if isinstance(name, int) else name for name in names]
    numbers = [_whole_number(str(name)) for name in names]
    if None not in numbers:
        return numbers
    stored_as = str(getattr(y, "dtype" if hasattr(y, "dtype") else "type", ""))
    return names if stored_as.startswith(("category", "dictionary")) else None
