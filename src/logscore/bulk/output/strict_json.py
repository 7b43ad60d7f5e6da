"""Results made of what strict JSON can hold."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from logscore._inputs.keys import key_text
from logscore.bulk.output.base import Result
from logscore.bulk.output.drift import Drift
from logscore.bulk.output.results import Comparison
from logscore.bulk.output.slicing import Slicing

NOT_FIGURES = ("classes", "_sketches", "_evidence")
OF_THE_WHOLE = ("names", "by_names")  # which a group would only repeat


def _text(key: Any) -> str:
    if isinstance(key, float) and float(f"{key:g}") == key:
        return f"{key:g}"
    return "null" if key is None else key_text(key)


def _names(keys: Any, are_several: bool = False) -> dict[Any, str]:
    """Text keeps its spelling, and another key that is spelled alike, such as None beside "null", gives way."""
    taken, names = {key for key in keys if isinstance(key, str)}, {}
    for key in keys:
        name = ",".join(map(_text, key)) if are_several else _text(key)
        while not isinstance(key, str) and name in taken:
            name += f" ({type(key).__name__})"
        taken.add(name)
        names[key] = name
    return names


def strict(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list | tuple):
        return list(map(strict, value))
    if isinstance(value, Mapping):
        return {name: strict(value[key]) for key, name in _names(value).items()}
    return key_text(value)


def figures_of(result: Result, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """Its own, with no groups."""
    names = (own.name for own in fields(result) if own.name not in NOT_FIGURES + without)
    return {name: {} if name == "groups" else strict(getattr(result, name)) for name in names}


def _groups(result: Any, names: dict[Any, str]) -> dict[str, Any]:
    are_several = len(result.by_names) > 1
    return {
        name: ({"key": strict(key)} if are_several else {}) | figures_of(result.groups[key], OF_THE_WHOLE)
        for key, name in names.items()
    }


def as_dict(result: Any, margin: float | str = 0) -> dict[str, Any]:
    if isinstance(result, Drift):
        return figures_of(result)
    are_several = len(result.by_names) > 1
    names, plain = _names(result.groups, are_several), dict[str, Any]()
    if isinstance(result, Comparison):
        slicing = Slicing(result, margin)
        plain = {
            "verdict": result.verdict(margin),
            "names": strict(result.names),
            "margin": margin if isinstance(margin, str) else float(margin),
        }
        plain |= {"regressions": [names[key] for key in slicing.worse]}
        plain |= {"untested": [names[key] for key in slicing.untested]}
        plain |= {"kl_is_lower_bound": result.tail_mass is not None}
    plain |= figures_of(result) | {"groups": _groups(result, names)}
    if are_several:
        margins = {name: result.by(name) for name in result.by_names}
        plain["by"] = {
            title: _groups(margins[name], _names(margins[name].groups)) for name, title in _names(margins).items()
        }
    return plain
