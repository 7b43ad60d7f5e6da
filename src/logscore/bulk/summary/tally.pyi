from collections.abc import Iterable
from enum import IntFlag
from typing import Any, TypeAlias

from numpy.typing import NDArray

Detail: TypeAlias = tuple[list[NDArray[Any]], NDArray[Any]]

MOST_DETAILED_GROUPS: int
SAMPLE: Any  # the dtype of the worst samples

class Role(IntFlag):
    SUMMED = 0
    SPREAD = 1
    SKETCHED = 2
    RANKED = 4
    SQUARED = 8
    LOG_ODDS = 16
    ZERO_OR_ONE = 32

class Tally:
    roles: tuple[int, ...]
    def __init__(self, roles: tuple[int, ...], worst: int) -> None: ...
    def grow(self, groups: int) -> None: ...
    def add(
        self,
        columns: list[Any],
        weights: NDArray[Any] | None,
        kept: NDArray[Any] | None,
        codes: NDArray[Any] | None,
        groups: NDArray[Any] | None,
        index: int,
        serial: int,
        threads: int,
        scoring: tuple[float, float, bool] | None = None,
    ) -> bool: ...
    def state(self) -> tuple[NDArray[Any], list[Detail]]: ...
    def absorb(self, rows: NDArray[Any], details: list[Any], groups: NDArray[Any]) -> None: ...
    def merge(self, other: Tally, groups: NDArray[Any], index_shift: int = 0, serial_shift: int = 0) -> None: ...
    def estimates(self, rows: NDArray[Any], first: int, count: int) -> NDArray[Any]: ...
    def worst_serials(self, since: int) -> list[int]: ...

def quantiles(
    pairs: NDArray[Any], levels: Iterable[float], weighted: bool, least: float, most: float
) -> dict[float, float]: ...
def compare_losses(
    a: NDArray[Any], b: NDArray[Any], nats: float, differences: NDArray[Any], delta_p: NDArray[Any], threads: int
) -> None: ...
