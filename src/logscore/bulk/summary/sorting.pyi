from typing import Any

from numpy.typing import NDArray

def sort_by_code(
    codes: NDArray[Any], code_count: int, columns: list[NDArray[Any]], threads: int
) -> tuple[NDArray[Any], NDArray[Any], list[NDArray[Any]]]: ...
