"""Results as data frames."""

from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np

from logscore._errors import BadInput, Option
from logscore._extras import MissingExtra
from logscore.bulk.output.drift import Drift
from logscore.bulk.output.slicing import Slicing

LIBRARIES = ("pandas", "polars")


def _pandas_keys(pandas: Any, keys: list[Any]) -> Any:
    """Beside a null, pandas would turn integers into floats."""
    return pandas.Series(pandas.array(keys) if None in keys else keys)


def _polars_keys(polars: Any, keys: list[Any]) -> Any:
    return polars.Series(keys)


def as_frame(result: Any, library: str, margin: float | str) -> Any:
    raise NotImplementedError
