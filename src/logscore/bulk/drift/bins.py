"""A bin with its two counts, and the labels of its edges."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from logscore._inputs.keys import ATTOSECONDS, key_text
from logscore.bulk.drift.scale import exact

BINS, MOST_BINS = 20, 10_000
LEAST_DIGITS = 4


class Bin(NamedTuple):
    bin: str
    kind: Literal["range", "value", "category", "below", "above", "null"]
    low: Any = None
    high: Any = None
    value: Any = None
    count_a: int = 0
    count_b: int = 0


def null_bins(count_a: int, count_b: int) -> list[Bin]:
    return [Bin("null", "null", count_a=count_a, count_b=count_b)] * bool(count_a or count_b)


def label_of(value: Any, digits: int | None = None) -> str:
    """The same for any type that can store the value."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto")).replace("T", " ")
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in ATTOSECONDS:
        unit = next(unit for unit in reversed(ATTOSECONDS) if unit != "W" and not exact(value) % ATTOSECONDS[unit])
        return f"{exact(value) // ATTOSECONDS[unit]} {'min' if unit == 'm' else unit.lower()}"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if digits and isinstance(value, float):
        return f"{value:.0f}" if 10**digits <= abs(value) < 2**53 else f"{value:.{digits}g}"  # 12346, not 1.235e+04
    return key_text(value)


def digits_for(edges: Iterable[Any]) -> int:
    """The fewest that tell them apart."""
    numbers = {edge for edge in edges if type(edge) in (int, float)}
    enough = (n for n in range(LEAST_DIGITS, 17) if len({label_of(x, n) for x in numbers}) == len(numbers))
    return next(enough, 17)
