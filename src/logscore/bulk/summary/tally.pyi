from collections.abc import Iterable, Sequence
from enum import IntFlag
from typing import Any

from numpy.typing import NDArray

from logscore.bulk.summary.options import Options
from logscore.bulk.summary.runs import Runs

MOST_SORTED_GROUPS: int
ENTRY: Any  # the dtype of a histogram's sums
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
        runs: Runs,
        index: int,
        serial: int,
        threads: int,
        scoring: Options | None = None,
    ) -> bool: ...
    def state(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], tuple[bool, bool]]: ...
    def absorb(
        self, rows: NDArray[Any], entries: NDArray[Any], samples: NDArray[Any], pooled: Sequence[bool]
    ) -> None: ...
    def merge(self, other: Tally, groups: NDArray[Any], index_shift: int = 0, serial_shift: int = 0) -> None: ...
    def worst_serials(self, since: int) -> NDArray[Any]: ...

class Bins:
    of_top_class: bool
    def __init__(self, of_top_class: bool) -> None: ...
    def grow(self, groups: int) -> None: ...
    def add(
        self,
        predicted: NDArray[Any],
        observed: NDArray[Any],
        are_logits: bool,
        weights: NDArray[Any] | None,
        runs: Runs,
        is_shared: bool,
        threads: int,
    ) -> None: ...
    def merge(self, other: Bins, groups: NDArray[Any]) -> None: ...
    def state(self) -> tuple[NDArray[Any], NDArray[Any] | None]: ...
    def absorb(self, entries: NDArray[Any], hits: NDArray[Any] | None) -> None: ...

def as_outcomes(labels: NDArray[Any]) -> NDArray[Any]: ...
def mirror(entries: NDArray[Any]) -> None: ...
def reliability_of(
    entries: Any, group: int, of_top_class: bool, with_curve: bool
) -> tuple[float, list[Any], float, float, float]: ...
def estimates(roles: tuple[int, ...], rows: NDArray[Any]) -> NDArray[Any]: ...
def sketches_in(entries: NDArray[Any], group: int, sketches: int) -> list[NDArray[Any]]: ...
def cells_of(values: NDArray[Any], sketch: int) -> NDArray[Any]: ...
def quantiles(
    pairs: NDArray[Any], levels: Iterable[float], weighted: bool, least: float, most: float
) -> dict[float, float]: ...
def compare_losses(
    a: NDArray[Any],
    b: NDArray[Any],
    nats: float,
    y: NDArray[Any] | None,
    preds: list[Any],
    differences: NDArray[Any],
    delta_p: NDArray[Any],
    threads: int,
) -> None: ...
