"""Results as data frames."""

from contextlib import suppress
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._errors import BadInput, Option
from logscore._extras import MissingExtra
from logscore.bulk.output.drift import Drift
from logscore.bulk.output.slicing import Slicing
from logscore.bulk.output.strict_json import NOT_FIGURES

Columns = dict[str, list[Any] | NDArray[Any]]  # a list holds keys


def _pandas_keys(pandas: Any, keys: list[Any], kinds: set[type]) -> Any:
    if len(kinds) > 1:
        return pandas.Series(keys, dtype=object)
    # Beside a null, a plain Series would turn integers into floats.
    return pandas.Series(pandas.array(keys) if kinds <= {int, bool} and None in keys else keys)


def _polars_keys(polars: Any, keys: list[Any], kinds: set[type]) -> Any:
    if kinds in ({np.datetime64}, {np.timedelta64}):
        times: NDArray[Any] = np.array(keys, *kinds)
        unit = np.datetime_data(times.dtype)[0]
        coarsest = "D" if times.dtype.kind == "M" and unit in ("Y", "M", "W", "D") else "ms"  # that Polars has
        return polars.Series(times.astype(np.promote_types(times.dtype, f"{times.dtype.kind}8[{coarsest}]")))
    with suppress(OverflowError):
        if len(kinds) <= 1 and tuple not in kinds:
            return polars.Series(keys)
    return polars.Series(keys, dtype=polars.Object)


KEY_MAKERS = {"pandas": _pandas_keys, "polars": _polars_keys}


def _of_bins(drift: Drift) -> Columns:
    columns = {name: [each[name] for each in drift.bins] for name in drift.bins[0]}
    edges = columns["low"] + columns["high"]
    are_floats = all(edge is None or isinstance(edge, int | float) and edge == float(edge) for edge in edges)
    return columns | {name: np.array(columns[name], float) for name in ("low", "high") if are_floats}


def _of_whole(result: Any) -> dict[str, NDArray[Any]]:
    figures = {own.name: getattr(result, own.name) for own in fields(result) if own.name not in ("base", *NOT_FIGURES)}
    return {
        name: np.array([value])
        for name, value in figures.items()
        if isinstance(value, int | float) or (name == "interval" and value)
    }


def _of_groups(slicing: Slicing) -> Columns:
    figures: Columns = {}
    for name, column in (slicing.result.groups.columns() if slicing.keys else _of_whole(slicing.result)).items():
        figures |= (
            {"interval_low": column[:, 0], "interval_high": column[:, 1]} if name == "interval" else {name: column}
        )
    if slicing.is_tested:
        figures |= {"regression": slicing.are_among(slicing.worse), "untested": slicing.are_among(slicing.untested)}
    keys: Columns = {}
    for place, name in enumerate(slicing.names):
        while name in figures or name in keys:
            name = f"by_{name}"
        keys[name] = [key[place] for key in slicing.keys] if len(slicing.names) > 1 else slicing.keys
    return keys | figures


def as_frame(result: Any, library: str, margin: float | str) -> Any:
    if library not in KEY_MAKERS:
        raise BadInput(Option("library"), f' must be "pandas" or "polars", not {library!r}')
    try:
        module = import_module(library)
    except ModuleNotFoundError as error:
        raise MissingExtra(f"this needs {error.name}: install it") from None
    columns = _of_bins(result) if isinstance(result, Drift) else _of_groups(Slicing(result, margin))
    for name, keys in columns.items():
        if isinstance(keys, list):
            columns[name] = KEY_MAKERS[library](module, keys, set(map(type, keys)) - {type(None)})
    return module.DataFrame(columns)
