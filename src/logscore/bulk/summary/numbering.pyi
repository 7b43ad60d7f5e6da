from typing import Any

from numpy.typing import NDArray

class Numbering:
    size: int
    def __init__(self, keys: NDArray[Any] | None = None) -> None: ...
    @property
    def keys(self) -> NDArray[Any]: ...
    def number(self, keys: NDArray[Any], threads: int) -> NDArray[Any]: ...

def add_by_number(
    sums: NDArray[Any], numbers: NDArray[Any], columns: list[NDArray[Any]], weights: NDArray[Any] | None, scale: float
) -> None: ...
