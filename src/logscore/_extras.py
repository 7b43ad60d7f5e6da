"""Imports what an optional feature needs."""

from importlib import import_module
from typing import Any


class MissingExtra(ImportError):
    """A feature's optional dependency is not installed."""


def require(module: str, extra: str) -> Any:
    """The module, or one line that names the extra which brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(f"this needs {error.name}: install logscore with the extra [{extra}]") from None
