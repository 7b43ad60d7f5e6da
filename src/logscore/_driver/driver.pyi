from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike, NDArray

class Measure:
    def score(
        self,
        first: ArrayLike | None,
        second: ArrayLike,
        kind: str | tuple[str, str],
        reduction: str,
        sample_weight: ArrayLike | None,
        base: float | None,
        axis: int,
        labels: Iterable[Any] | None,
        ignore_index: object,
        eps: float | None,
        check: bool,
        out: NDArray[Any] | None,
        threads: int | None,
    ) -> Any: ...

log_loss: Measure
binary_log_loss: Measure
entropy: Measure
cross_entropy: Measure
kl_divergence: Measure
js_divergence: Measure
binary_kl_divergence: Measure
comparison: Measure

def instruction_level() -> int: ...
def use_kernels(float32: object, float64: object) -> None: ...
def openmp_runtime() -> str | None: ...
def vector_math(name: str, x: NDArray[Any]) -> NDArray[Any]: ...

NO_STD: object

def score_normal(
    first: object,
    first_std: object,
    second: object,
    second_std: object,
    reduction: str,
    sample_weight: object,
    base: float | None,
    check: bool,
    out: object,
    threads: int | None,
) -> Any: ...
