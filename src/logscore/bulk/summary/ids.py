"""The samples' names. Few will be wanted, so a column stays as it is until then."""

from typing import Any

import numpy as np

from logscore._inputs.chunks import plain_label
from logscore._inputs.frames import is_a


def is_column(ids: object) -> bool:
    is_series = is_a(ids, "pandas", "Series") or is_a(ids, "polars", "Series")
    return is_series or is_a(ids, "pyarrow", "Array", "ChunkedArray")


def _arrow_id(ids: Any, place: int) -> Any:
    try:
        return ids[place].as_py()
    except UnicodeDecodeError as error:
        return error.object
    except (OverflowError, ValueError, KeyError):  # a time, or its zone, that Python's own types cannot hold
        return plain_label(np.asarray(ids[place : place + 1])[0])


def _polars_ids(ids: Any) -> list[Any]:
    if is_a(ids.dtype, "polars", "Date", "Datetime", "Duration"):
        times = ids.to_numpy()
        if int in map(type, times.astype(times.dtype.str.replace("ns", "us")).tolist()):  # beyond Python's years
            return list(times)
    return list(ids)


class Ids:
    def __init__(self, ids: Any) -> None:
        """A column, or an array in the samples' shape."""
        self._ids = ids

    def at(self, places: list[int]) -> list[Any]:
        """Does not fail, since the samples have been added by now."""
        ids = self._ids
        if is_a(ids, "pandas", "Series") and hasattr(ids.dtype, "pyarrow_dtype"):
            ids = ids.array.__arrow_array__()
        if is_a(ids, "pyarrow", "Array", "ChunkedArray"):
            return [_arrow_id(ids, place) for place in places]
        if is_a(ids, "polars", "Series"):
            return _polars_ids(ids.gather(places))
        if is_a(ids, "pandas", "Series"):
            return list(map(plain_label, ids.take(places).to_numpy(object, na_value=None)))
        return list(map(plain_label, ids[np.unravel_index(places, ids.shape)]))
