from typing import Any

from numpy.typing import NDArray

CPU_ISAS: tuple[str, ...]
AVAILABLE_ISAS: list[str]
ISA: str
OPENMP: str | None
ROW_SUM_TOLERANCE: float

def vector_math(name: str, source: NDArray[Any], results: NDArray[Any], narrow: bool) -> None: ...
