"""Keys are equal by value, whatever type or unit stores them."""

import datetime
import sys
from itertools import chain
from typing import Any, NamedTuple
lazy from uuid import UUID

import numpy as np

ATTOSECONDS = {unit: 1000**power for power, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))}
ATTOSECONDS |= {unit: seconds * 10**18 for unit, seconds in (("m", 60), ("h", 3600), ("D", 86_400), ("W", 604_800))}


class Time(NamedTuple):
    """A moment, counted from 1970 in UTC, or a duration."""

    is_moment: bool
    attoseconds: int


def _time(key: Any) -> Any:
    is_moment = key.dtype.kind == "M"
    if is_moment and np.datetime_data(key.dtype)[0] in ("Y", "M"):
        key = key.astype("M8[D]")
    unit, step = np.datetime_data(key.dtype)
    return Time(is_moment, int(key.view(np.int64)) * step * ATTOSECONDS[unit]) if unit in ATTOSECONDS else key


def _is_a(key: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(key, getattr(sys.modules[module], name))


def key_value(key: Any) -> Any:
    """A stand-in that has the same hash and the same `repr` for all keys of one value."""
    if type(key) is str or type(key) is int:
        return key
    if isinstance(key, np.datetime64 | np.timedelta64):
        return _time(key)
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, datetime.date | datetime.timedelta):
        if hasattr(key, "to_numpy"):  # pandas, which keeps nanoseconds
            return _time(key.to_numpy())
        if isinstance(key, datetime.datetime) and key.tzinfo:
            key = key.astimezone(datetime.UTC).replace(tzinfo=None)
        return _time(np.datetime64(key) if isinstance(key, datetime.date) else np.timedelta64(key))
    if isinstance(key, float):
        return int(key) if key.is_integer() else key
    if isinstance(key, bytes) and len(key) == 16:  # as Arrow and Parquet store a UUID
        return int.from_bytes(key, "big")
    if isinstance(key, int) or _is_a(key, "uuid", "UUID"):
        return int(key)
    if _is_a(key, "decimal", "Decimal") and key.is_finite():
        exact = sys.modules["decimal"].Context(len(key.as_tuple().digits))
        return int(key) if key == int(key) else float(key) if key == float(key) else key.normalize(exact)
    return tuple(map(key_value, key)) if type(key) is tuple else key


def key_values(keys: list[Any]) -> list[Any]:
    kinds = set(map(type, keys))
    if kinds == {tuple}:
        kinds = set(map(type, chain.from_iterable(keys)))
    return keys if kinds <= {str, int, type(None)} else list(map(key_value, keys))


def key_text(key: Any) -> str:
    """As people write it."""
    if isinstance(key, bytes) and len(key) == 16:
        return str(UUID(bytes=key))
    return str(key)
