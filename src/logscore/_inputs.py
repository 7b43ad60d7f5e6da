"""Turns what callers hold into NumPy arrays, without copying where NumPy need not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_array(values: object) -> NDArray[Any]:
    """Masked entries become NaN or None, so that they are refused unless their sample is left out."""
    array = np.asarray(values)
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        kind = array.dtype.kind
        # float64 would merge the largest 64-bit labels.
        fits = kind in "biu" and max(-int(array.min()), int(array.max())) <= 2**53
        array = array.astype(array.dtype if kind in "fV" else np.float64 if fits else object)
        array[np.ma.getmaskarray(values)] = None if array.dtype == object else np.nan
    return array


def objects_to_floats(array: NDArray[Any], name: str) -> NDArray[Any]:
    """For an array whose dtype the kernels cannot read as numbers."""
    if array.dtype.kind != "O":
        cure = "; name the classes with labels=" if name == "y" and array.dtype.kind != "c" else ""
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}{cure}")
    floats = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        if isinstance(value, str | bytes):
            raise ValueError(f"{name} holds the text {value!r} at index {index[0] if len(index) == 1 else index}")
        try:
            floats[index] = value
        except TypeError:  # a null such as pandas.NA
            floats[index] = np.nan
    return floats


def _is_arrow(values: object) -> bool:
    """An Arrow table's `columns` are its data, not their names."""
    return hasattr(type(values), "column_names")


def column_names(values: object) -> list[Any] | None:
    names = getattr(values, "column_names" if _is_arrow(values) else "columns", None)
    return None if names is None else list(names)


def align_frames(first: Any, second: Any, names: tuple[str, ...]) -> Any:
    """`second`, with its columns in the order of `first`'s if both are frames that share their names."""
    wanted, present = column_names(first), column_names(second)
    if wanted is None or present is None or wanted == present:
        return second
    if set(wanted).isdisjoint(present):  # a file's header spells the other frame's numbers
        spelled = {str(name): name for name in present}
        wanted = [spelled.get(str(name), name) for name in wanted]
    if set(wanted).isdisjoint(present):
        return second
    if set(wanted) != set(present):
        odd = [name for name in wanted + present if name not in wanted or name not in present]
        raise ValueError(f"the columns of {names[0]} and {names[1]} overlap only in part: {odd[:10]} are not in both")
    if len(set(wanted)) < max(len(wanted), len(present)):
        raise ValueError(f"{names[0]} and {names[1]} cannot be matched by name, because a column name is repeated")
    return second.select(wanted) if _is_arrow(second) else second[wanted]
