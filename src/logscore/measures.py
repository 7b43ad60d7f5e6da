"""The public measures. docs/reference.md describes the options that they share."""

import math
from collections.abc import Iterable
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray

from logscore._driver import driver

Kind = Literal["probs", "logits", "counts"]
Kinds = Kind | tuple[Kind, Kind]
BinaryKind = Literal["probs", "logits"]
Reduction = Literal["mean", "sum", "none"]


def log_loss(
    y: ArrayLike,
    pred: ArrayLike,
    *,
    kind: Kind = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    eps: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """Log loss, -log pred[y], binary or categorical.

    A `pred` of shape (n,) or (n, 1) is the probability or logit of label 1, and `y` is 0, 1 or between them.
    A `pred` of shape (..., K) has one entry per class, and `y` holds a label per sample, or one-hot or soft rows.
    `labels` names the classes in the order of `pred`. Samples labelled `ignore_index` are left out.

    Returns a float, or one value per sample with reduction="none".
    """
    return driver.log_loss.score(
        y, pred, kind, reduction, sample_weight, base, axis, labels, ignore_index, eps, check, out, threads
    )


def perplexity(
    y: ArrayLike,
    pred: ArrayLike,
    *,
    kind: Kind = "probs",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    eps: float | None = None,
    check: bool = True,
    threads: int | None = None,
) -> float:
    """exp of the mean `log_loss`. It is the same in every `base`."""
    mean = driver.log_loss.score(
        y, pred, kind, "mean", sample_weight, base, axis, labels, ignore_index, eps, check, None, threads
    )
    nats = mean if base is None else mean * math.log(base)
    return math.inf if nats > 709.782712893384 else math.exp(nats)


def binary_log_loss(
    y: ArrayLike,
    pred: ArrayLike,
    *,
    kind: BinaryKind = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    eps: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """-y log(pred) - (1 - y) log(1 - pred), element by element, for any shape (multilabel, masks)."""
    return driver.binary_log_loss.score(
        y, pred, kind, reduction, sample_weight, base, -1, labels, ignore_index, eps, check, out, threads
    )


def entropy(
    p: ArrayLike,
    *,
    kind: Kind = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """H[p] = -sum p log p over `axis`."""
    return driver.entropy.score(
        None, p, kind, reduction, sample_weight, base, axis, None, None, None, check, out, threads
    )


def cross_entropy(
    p: ArrayLike,
    q: ArrayLike,
    *,
    kind: Kinds = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    eps: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """H[p, q] = -sum p log q over `axis`.

    For logits, give `kind` as a pair: ("probs", "logits") or ("logits", "logits").
    """
    return driver.cross_entropy.score(
        p, q, kind, reduction, sample_weight, base, axis, None, None, eps, check, out, threads
    )


def kl_divergence(
    p: ArrayLike,
    q: ArrayLike,
    *,
    kind: Kinds = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    eps: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """KL(p || q) = sum p log(p / q) over `axis`. Never negative, and accurate for nearly equal rows."""
    return driver.kl_divergence.score(
        p, q, kind, reduction, sample_weight, base, axis, None, None, eps, check, out, threads
    )


def js_divergence(
    p: ArrayLike,
    q: ArrayLike,
    *,
    kind: Kinds = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    eps: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """Jensen-Shannon divergence (not its square root): the mean KL of p and q from their midpoint."""
    return driver.js_divergence.score(
        p, q, kind, reduction, sample_weight, base, axis, None, None, eps, check, out, threads
    )


def binary_kl_divergence(
    p: ArrayLike,
    q: ArrayLike,
    *,
    kind: BinaryKind | tuple[BinaryKind, BinaryKind] = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    eps: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """KL(p || q) between Bernoulli distributions, element by element."""
    return driver.binary_kl_divergence.score(
        p, q, kind, reduction, sample_weight, base, -1, None, None, eps, check, out, threads
    )
