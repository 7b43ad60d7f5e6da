"""A value's key is an unsigned 64-bit integer in the same order. That of NaN and NaT is 0."""

import math
import struct
from typing import Any, NamedTuple

import numpy as np

from logscore._inputs.keys import key_value

KEYS, SIGN = 1 << 64, 1 << 63


class Cut(NamedTuple):
    """Where a bin begins: at a value, or just above it."""

    value: Any
    is_above: bool = False


def exact(value: Any) -> Any:
    """A Python number, which compares with any other without rounding. A time counts attoseconds."""
    number = key_value(value)
    return getattr(number, "attoseconds", number)


def scale_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that stands for all those with the same keys."""
    return np.dtype(np.float64) if dtype.kind == "f" else dtype


def first_key(scale: np.dtype[Any]) -> int:
    """The least that is no null."""
    return int(scale.kind not in "iu")


def value_at(scale: np.dtype[Any], key: int) -> Any:
    if scale.kind == "f":
        return struct.unpack("d", struct.pack("Q", key - SIGN if key >= SIGN else KEYS - 1 - key))[0]
    number = key if scale.kind == "u" else key - SIGN
    return number if scale.kind in "iu" else np.int64(number).view(scale)


def key_at(scale: np.dtype[Any], cut: Cut) -> int:
    """Of the first value of this type that is not below the cut, whatever the cut's own type. KEYS if there is none."""
    number = exact(cut.value)
    if scale.kind == "f":
        nearest = float(number)
        bits: int = struct.unpack("Q", struct.pack("d", nearest))[0]
        is_below = bool(nearest <= number if cut.is_above else nearest < number)
        return (bits + SIGN if bits < SIGN else KEYS - 1 - bits) + is_below
    if scale.kind in "mM":
        steps, rest = divmod(number, exact(np.int64(1).view(scale)))
    else:
        number = min(max(number, -KEYS), KEYS)
        steps, rest = math.floor(number), number != math.floor(number)
    key = int(steps) + (cut.is_above or bool(rest)) + SIGN * (scale.kind != "u")
    return min(max(key, first_key(scale)), KEYS)
