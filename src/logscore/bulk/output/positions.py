"""Keys that have an order of their own: dates, durations and numbers, also when they come as text."""

import datetime
import re
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._inputs.keys import Time, key_value

NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
DATE = re.compile(r"\d{4}-\d\d(-\d\d.*)?")


def _position(key: Any) -> Any:
    if isinstance(key, str) and NUMBER.fullmatch(key):
        return float(key)
    if isinstance(key, str) and DATE.fullmatch(key):
        key = datetime.datetime.fromisoformat(key + "-01" * (len(key) == len("2026-12")))
    if isinstance(value := key_value(key), Time):
        return np.datetime64(value.attoseconds // 10**12, "us") if value.is_moment else value.attoseconds / 1e18
    if isinstance(key, Number) and not isinstance(key, bool | complex):  # a Decimal is not a Real
        return float(key)  # type: ignore[arg-type]
    raise ValueError(key)


def positions_of(keys: list[Any]) -> NDArray[Any] | None:
    """Each key's place on an axis of floats or of times, where a null is NaN; or None if the keys are only names."""
    if set(map(type, keys)) <= {int, float}:
        return np.array(keys, float)
    try:
        found = [None if key is None else _position(key) for key in keys]
    except (ValueError, OverflowError):
        return None
    kinds = set(map(type, found)) - {type(None)}
    return np.array(found, float if kinds == {float} else "M8[us]") if len(kinds) == 1 else None


def form_a_series(positions: NDArray[Any]) -> bool:
    """Whole numbers with uneven gaps are ids, and a curve through those would mean nothing."""
    known = np.unique(positions[np.isfinite(positions)])
    if len(known) < 2:
        return False
    gaps = np.diff(known)
    return bool(known.dtype.kind == "M" or (known % 1).any() or np.median(gaps) == gaps.min())
