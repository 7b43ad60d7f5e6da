from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike, NDArray

class Gradient:
    wrt: str | None
    out: Any
    scale: float
    upstream: Any
    def __init__(
        self,
        wrt: str | None = ...,
        out: NDArray[Any] | None = ...,
        scale: float = ...,
        upstream: ArrayLike | None = ...,
        smoothing: ArrayLike | None = ...,
        positive_weight: ArrayLike | None = ...,
    ) -> None: ...

class Measure:
    def __init__(self, formula: str, first_name: str | None, second_name: str) -> None: ...
    def score(
        self,
        first: ArrayLike | None,
        second: ArrayLike,
        kind: str | tuple[str, str] = ...,
        reduction: str = ...,
        sample_weight: ArrayLike | None = ...,
        base: float | None = ...,
        axis: int = ...,
        labels: Iterable[Any] | None = ...,
        ignore_index: object = ...,
        eps: float | None = ...,
        check: bool = ...,
        out: NDArray[Any] | None = ...,
        threads: int | None = ...,
        temperature: float | None = ...,
        classes: int | None = ...,
        gradient: Gradient | None = ...,
    ) -> Any: ...

def unit_of(base: float | None) -> float: ...
def eps_of(eps: float | None) -> float: ...
def temperature_of(temperature: float | None, has_logits: bool) -> float: ...
def class_count(classes: int | None, held: int, name: str) -> int: ...
def merge_unlisted(
    rows: NDArray[Any],
    name: str,
    listed: NDArray[Any],
    wanted: NDArray[Any] | None,
    *,
    kind: str = ...,
    temperature: float | None = ...,
    check: bool = ...,
    threads: int | None = ...,
    tops: NDArray[Any] | None = ...,
    selects: bool = ...,
    in_float64: bool = ...,
) -> NDArray[Any]: ...
def listed_kl(
    rows: NDArray[Any],
    name: str,
    listed: NDArray[Any],
    logs: NDArray[Any],
    wanted: NDArray[Any] | None,
    out: NDArray[Any],
    *,
    temperature: float | None = ...,
    check: bool = ...,
    threads: int | None = ...,
    tops: NDArray[Any] | None = ...,
    gradient: Gradient | None = ...,
) -> None: ...
def gradient_array(logits: NDArray[Any], name: str, out: object, inputs: tuple[Any, ...]) -> NDArray[Any]: ...
def zero_classes_from(gradient: NDArray[Any], axis: int, first: int) -> None: ...
def log_loss_axes(y: tuple[int, ...], pred: tuple[int, ...], axis: int) -> tuple[int | None, int | None]: ...
def class_axis(shape: tuple[int, ...], axis: int, most_ndim: int, name: str) -> int: ...
def whole_shape(shapes: list[tuple[int, ...]]) -> tuple[int, ...] | None: ...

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
