"""What every result can do: be printed, drawn and passed on."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from numpy.typing import NDArray

from logscore._inputs.keys import key_text


def _json_key(key: Any) -> str:
    if isinstance(key, float) and float(f"{key:g}") == key:
        return f"{key:g}"
    return "null" if key is None else key_text(key)


def _strict(value: Any) -> Any:
    """Made of what strict JSON can hold."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if not isinstance(value, Mapping):
        return key_text(value)
    # Text keeps its spelling, and another key that is spelled alike, such as None beside "null", gives way.
    plain: dict[str, Any] = {}
    for key, item in value.items():
        name = _json_key(key)
        while not isinstance(key, str) and (name in plain or name in value):
            name += f" ({type(key).__name__})"
        plain[name] = _strict(item)
    return plain


class Ranking(NamedTuple):
    """The groups that a table or a plot has room for, and what is known of the rest."""

    shown: list[tuple[Any, Any]]  # keys and results
    measure: str = ""  # the figure that ranks them
    cut: int = 0  # groups
    cut_samples: int = 0
    cut_highest: float = math.nan  # of the measure
    cut_worse: int = 0  # groups in which b is clearly worse


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    inputs: dict[str, Any] | None = field(default=None, compare=False)
    _sketches: list[NDArray[Any]] = field(default_factory=list, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Ready for strict JSON: keys are text, infinity is "inf", and what is undefined is None."""
        return {own.name: _strict(getattr(self, own.name)) for own in fields(self) if not own.name.startswith("_")}

    def __repr__(self) -> str:
        from logscore.bulk.output.text import describe

        return describe(self)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A Matplotlib figure, also saved to `path` if that is given."""
        from logscore.bulk.output.plots import draw

        return draw(self, path)  # type: ignore[arg-type]
