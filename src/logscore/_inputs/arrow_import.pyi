from typing import Any

import numpy as np
from numpy.typing import NDArray

class Array:
    format: str
    length: int
    offset: int
    may_have_nulls: bool
    children: list[Array]
    dictionary: Array | None
    def buffer(self, index: int, dtype: np.dtype[Any], start: int, count: int) -> NDArray[Any]: ...
    def place(self) -> object: ...
    def text_addresses(self) -> NDArray[np.uintp]: ...

def import_arrays(source: object) -> list[Array]: ...
def evenly_spaced(offsets: NDArray[Any], width: int) -> bool: ...
