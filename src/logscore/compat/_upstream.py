"""The line between input that the kernels take and input that is handed to the function being replaced."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logscore._chunks import StandIn, whole
from logscore._inputs import as_operand, widen

PACKAGES = {"sklearn": "scikit-learn", "scipy": "SciPy"}
REFUSALS = (ValueError, TypeError, IndexError)  # Unusual, or what NumPy or the driver makes of such input


class Unusual(ValueError):
    """Input that is invalid or exotic. Upstream then gives its own result or error."""


def upstream(module: str, name: str, cause: object) -> Any:
    """The function being replaced. `cause` says why it is needed, in case it is not installed."""
    try:
        return getattr(import_module(module), name)
    except ModuleNotFoundError:
        package = PACKAGES[module.partition(".")[0]]
        raise ValueError(f"{cause}; logscore.compat leaves such input to {package}, which is not installed") from None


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
