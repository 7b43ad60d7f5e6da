"""The conditions of --fail-if, such as `kl > 0.05`. They are parsed, never evaluated as code."""

import math
import operator
import re
from argparse import ArgumentTypeError
from typing import Any, NamedTuple

from logscore._errors import listing

TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
# Only the way to a group's figure can hold a user's text, such as the key "<18".
FIGURE = r"(?:groups|by)\..*\.\w+|\w+(?:\.\w+)*"
GRAMMAR = rf"\s*({FIGURE})\s*([<>]=?|[=!]=)\s*(\S+)\s*"


class Condition(NamedTuple):
    figure: str  # a way into the JSON, with dots between the steps
    test: str
    limit: float
    text: str

    @property
    def first_step(self) -> str:
        return self.figure.partition(".")[0]

    def holds(self, value: float) -> bool:
        return bool(TESTS[self.test](value, self.limit))


def condition(text: str) -> Condition:
    """An argparse type."""
    parts = re.fullmatch(GRAMMAR, text)
    try:
        limit = float(parts[3]) if parts else math.nan
    except ValueError:
        limit = math.nan
    if not parts or math.isnan(limit):
        raise ArgumentTypeError(
            f"expected a figure, one of {' '.join(TESTS)} and a number, as in 'kl > 0.05', not {text!r}"
        )
    return Condition(parts[1], parts[2], limit, text.strip())


def figure_in(value: Any, way: str, reached: str = "") -> float:
    """The number that `way` leads to in a result's JSON, or a LookupError that says why there is none."""
    if value is None:
        raise LookupError(f"{reached} is undefined")
    is_number = type(value) in (int, float) or value in ("inf", "-inf")
    if is_number and not way:
        return float(value)
    steps = {str(at): item for at, item in enumerate(value)} if isinstance(value, list) else value
    steps = steps if isinstance(steps, dict) else {}
    # A key may hold dots itself, as 0.999 does, so the longest one that leads on is taken.
    leading = [key for key in steps if way.startswith(f"{key}.") and not isinstance(steps[key], int | float | str)]
    step = way if way in steps else max(leading, key=len, default=None)
    if step is None or not way:
        fault = f"has no {way}" if way else "is not a number"
        raise LookupError(f"{reached or 'the result'} {fault}" + f"; it holds {listing(steps, 12)}" * bool(steps))
    return figure_in(steps[step], way[len(step) + 1 :], f"{reached}.{step}".removeprefix("."))
