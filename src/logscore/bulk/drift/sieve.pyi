from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Sieve:
    def __init__(self, starts: Sequence[int], threads: int) -> None: ...
    def add(self, values: NDArray[Any], threads: int) -> None: ...
    def counts(self) -> NDArray[np.int64]: ...

class FineSieve(Sieve):
    def __init__(
        self,
        starts: Sequence[int],
        shifts: Sequence[int],
        cells: Sequence[int],
        is_kept: Sequence[bool],
        room: int,
        threads: int,
    ) -> None: ...
    def extremes(self) -> tuple[list[int], list[int]]: ...
    def total(self) -> int: ...
    def kept(self) -> NDArray[np.uint64]: ...
