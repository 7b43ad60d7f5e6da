"""The line between input that the kernels take and input that is handed to the function being replaced."""

import re
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._inputs.arrays import as_operand
from logscore._inputs.chunks import StandIn, whole
from logscore._inputs.tensors import widen

PACKAGES = {"sklearn": "scikit-learn", "scipy": "SciPy"}
# The first versions that have these functions with the arguments that are passed to them.
FLOORS = {"make_scorer": (1, 4), "d2_log_loss_score": (1, 5), "entropy": (1, 12)}
REFUSALS = (ValueError, TypeError, IndexError)  # Unusual, or what NumPy or the driver makes of such input


class Unusual(ValueError):
    """Input that is invalid or exotic. Upstream then gives its own result or error."""


def unavailable(module: str, name: str) -> str | None:
    """Why the function cannot be used, in words that follow its package's name."""
    try:
        version = import_module(module.partition(".")[0]).__version__
    except ModuleNotFoundError:
        return "which is not installed"
    floor = FLOORS.get(name)
    if floor and tuple(map(int, re.findall(r"\d+", version)[:2])) < floor:
        return f"version {floor[0]}.{floor[1]} or newer, but {version} is installed"
    return None


def upstream(module: str, name: str, cause: object) -> Any:
    """The function being replaced. `cause` says why it is needed, in case it cannot be had."""
    if lack := unavailable(module, name):
        raise ValueError(f"{cause}; logscore.compat leaves such input to {PACKAGES[module.partition('.')[0]]}, {lack}")
    return getattr(import_module(module), name)


def real_array(values: object, name: str) -> NDArray[Any]:
    """May be a stand-in for a frame or for chunks, which only the driver can read until it is made `whole`."""
    if type(values) is np.ndarray:
        array = values
    elif isinstance(values, np.ndarray) and hasattr(values, "mask"):
        raise Unusual(f"{name} is a masked array")
    else:
        array = as_operand(values, name, None)
        if isinstance(array, StandIn) and array.pieces.holds_labels:
            array = whole(array)
    if array.dtype.type.__name__ == "bfloat16":
        array = widen(array).astype(np.float64)  # as scikit-learn does
    if array.dtype.char not in "dfe?bBhHiIlLqQ" or not array.dtype.isnative:
        raise Unusual(f"{name} has the type {array.dtype}")
    if array.size == 0 or array.ndim == 0:
        raise Unusual(f"{name} has the shape {array.shape}")
    return array
