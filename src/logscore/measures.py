"""The public measures."""

import math
from collections.abc import Iterable
from typing import Any, Literal, TypedDict, Unpack, overload

from numpy.typing import ArrayLike, NDArray

from logscore._docstrings import with_shared_parameters
from logscore._driver.driver import Measure
lazy from logscore.topk import TopK, kl_from_top_k

Kind = Literal["probs", "logits", "counts"]
Kinds = Kind | tuple[Kind, Kind]
LossKind = Kind | Literal["loglik"]
BinaryKind = Literal["probs", "logits"]
BinaryKinds = BinaryKind | tuple[BinaryKind, BinaryKind]
Total = Literal["mean", "sum"]
Reduction = Literal["mean", "sum", "none"]

LOG_LOSS = Measure("log_loss", "y", "pred")
BINARY_LOG_LOSS = Measure("binary_log_loss", "y", "pred")
ENTROPY = Measure("entropy", None, "p")
CROSS_ENTROPY = Measure("cross_entropy", "p", "q")
KL_DIVERGENCE = Measure("kl_divergence", "p", "q")
JS_DIVERGENCE = Measure("js_divergence", "p", "q")
BINARY_KL_DIVERGENCE = Measure("binary_kl_divergence", "p", "q")


# For the overloads, which tell a type checker what each `reduction` returns.
class CommonOptions(TypedDict, total=False):
    sample_weight: ArrayLike | None
    base: float | None
    check: bool
    threads: int | None


class _Scaled(CommonOptions, total=False):
    temperature: float | None


class _Labelled(_Scaled, total=False):
    labels: Iterable[Any] | None
    ignore_index: object
    eps: float | None


class _LogLoss(_Labelled, total=False):
    kind: LossKind
    axis: int
    classes: int | None


class _BinaryLogLoss(_Labelled, total=False):
    kind: BinaryKind


class _OneRow(_Scaled, total=False):
    kind: Kind
    axis: int
    classes: int | None


class _TwoRows(_Scaled, total=False):
    kind: Kinds
    axis: int
    classes: int | None
    eps: float | None


class _TwoElements(_Scaled, total=False):
    kind: BinaryKinds
    eps: float | None


@overload
def log_loss(
    y: ArrayLike | None,
    pred: ArrayLike,
    *,
    reduction: Literal["none"],
    out: NDArray[Any] | None = ...,
    **options: Unpack[_LogLoss],
) -> NDArray[Any]: ...
@overload
def log_loss(y: ArrayLike | None, pred: ArrayLike, *, reduction: Total = ..., **options: Unpack[_LogLoss]) -> float: ...
@with_shared_parameters
def log_loss(
    y: ArrayLike | None,
    pred: ArrayLike,
    *,
    kind: LossKind = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    eps: float | None = None,
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """Log loss, -log pred[y], binary or categorical.

    Parameters
    ----------
    y : array_like
        A label for each sample, or one-hot or soft rows. A binary label is 0, 1 or a probability between them.
        None with kind="loglik".
    pred : array_like
        Of shape (n,) or (n, 1), the probability or logit of label 1. Of shape (..., K), one entry for each class.
        A frame's columns are matched with the labels by name, as in `.pred_yes` or `p3`.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none". It carries no gradient: see logscore.gradient
        and logscore.torch.

    Examples
    --------
    >>> round(log_loss([1, 0], [0.9, 0.2]), 4)
    0.1643
    >>> log_loss(["cat"], [[0.75, 0.25]], labels=["dog", "cat"], base=2, reduction="none")
    array([2.])
    """
    return LOG_LOSS.score(
        y,
        pred,
        kind,
        reduction,
        sample_weight,
        base,
        axis,
        labels,
        ignore_index,
        eps,
        check,
        out,
        threads,
        temperature,
        classes,
    )


@with_shared_parameters
def perplexity(
    y: ArrayLike | None,
    pred: ArrayLike,
    *,
    kind: LossKind = "probs",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    eps: float | None = None,
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    threads: int | None = None,
) -> float:
    """exp of the mean `log_loss`. It is the same in every `base`.

    Parameters
    ----------
    y, pred : array_like
        The labels and the predictions, as for `log_loss`.
    {shared}

    Returns
    -------
    float

    Examples
    --------
    >>> round(perplexity([2, -100], [[0, 0, 0], [1, 2, 3]], kind="logits", ignore_index=-100), 4)
    3.0
    """
    mean = LOG_LOSS.score(
        y,
        pred,
        kind,
        "mean",
        sample_weight,
        base,
        axis,
        labels,
        ignore_index,
        eps,
        check,
        None,
        threads,
        temperature,
        classes,
    )
    return exp_or_inf(mean if base is None else mean * math.log(base))


def exp_or_inf(x: float) -> float:
    return math.inf if x > 709.782712893384 else math.exp(x)


@overload
def binary_log_loss(
    y: ArrayLike,
    pred: ArrayLike,
    *,
    reduction: Literal["none"],
    out: NDArray[Any] | None = ...,
    **options: Unpack[_BinaryLogLoss],
) -> NDArray[Any]: ...
@overload
def binary_log_loss(
    y: ArrayLike, pred: ArrayLike, *, reduction: Total = ..., **options: Unpack[_BinaryLogLoss]
) -> float: ...
@with_shared_parameters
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
    temperature: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """-y log(pred) - (1 - y) log(1 - pred), element by element, for any shape (multilabel, masks).

    Parameters
    ----------
    y : array_like
        0, 1 or a probability between them.
    pred : array_like
        The probability or logit of 1. Every element is a sample.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none". It carries no gradient: see logscore.gradient
        and logscore.torch.

    Examples
    --------
    >>> binary_log_loss([[1, 0]], [[0.5, 0.75]], base=2, reduction="none")
    array([[1., 2.]])
    """
    return BINARY_LOG_LOSS.score(
        y, pred, kind, reduction, sample_weight, base, -1, labels, ignore_index, eps, check, out, threads, temperature
    )


@overload
def entropy(
    p: ArrayLike, *, reduction: Literal["none"], out: NDArray[Any] | None = ..., **options: Unpack[_OneRow]
) -> NDArray[Any]: ...
@overload
def entropy(p: ArrayLike, *, reduction: Total = ..., **options: Unpack[_OneRow]) -> float: ...
@with_shared_parameters
def entropy(
    p: ArrayLike,
    *,
    kind: Kind = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """Entropy, H[p] = -sum p log p.

    Parameters
    ----------
    p : array_like
        Distributions along `axis`.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none". It carries no gradient.

    Examples
    --------
    >>> round(entropy([5, 5, 10], kind="counts", base=2), 4)
    1.5
    """
    return ENTROPY.score(
        None, p, kind, reduction, sample_weight, base, axis, None, None, None, check, out, threads, temperature, classes
    )


@overload
def cross_entropy(
    p: ArrayLike,
    q: ArrayLike,
    *,
    reduction: Literal["none"],
    out: NDArray[Any] | None = ...,
    **options: Unpack[_TwoRows],
) -> NDArray[Any]: ...
@overload
def cross_entropy(p: ArrayLike, q: ArrayLike, *, reduction: Total = ..., **options: Unpack[_TwoRows]) -> float: ...
@with_shared_parameters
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
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """Cross-entropy, H[p, q] = -sum p log q.

    For logits, give `kind` as a pair: ("probs", "logits") or ("logits", "logits").

    Parameters
    ----------
    p, q : array_like
        Distributions along `axis`. Their other axes broadcast. Frames and pandas Series are matched by name.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none". It carries no gradient: see logscore.gradient
        and logscore.torch.

    Examples
    --------
    >>> round(cross_entropy([0.5, 0.5], [0.0, 0.0], kind=("probs", "logits")), 4)
    0.6931
    """
    check_cross_entropy_kind(kind)
    return CROSS_ENTROPY.score(
        p, q, kind, reduction, sample_weight, base, axis, None, None, eps, check, out, threads, temperature, classes
    )


def check_cross_entropy_kind(kind: Kinds) -> None:
    if kind == "logits":
        raise ValueError(
            'kind="logits" is ambiguous in cross_entropy: pass the pair kind=("probs", "logits") '
            'if only q holds logits, or kind=("logits", "logits") if both do'
        )


@overload
def kl_divergence(
    p: ArrayLike | TopK,
    q: ArrayLike,
    *,
    reduction: Literal["none"],
    out: NDArray[Any] | None = ...,
    **options: Unpack[_TwoRows],
) -> NDArray[Any]: ...
@overload
def kl_divergence(
    p: ArrayLike | TopK, q: ArrayLike, *, reduction: Total = ..., **options: Unpack[_TwoRows]
) -> float: ...
@with_shared_parameters
def kl_divergence(
    p: ArrayLike | TopK,
    q: ArrayLike,
    *,
    kind: Kinds = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    eps: float | None = None,
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """KL(p || q) = sum p log(p / q). Never negative, and accurate for nearly equal rows.

    Parameters
    ----------
    p, q : array_like
        Distributions along `axis`. Their other axes broadcast. Frames and pandas Series are matched by name.
        Where p is a `TopK`, its unlisted classes count as one on both sides, which gives a lower bound, and q is
        read with the settings that p has stored.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none". It carries no gradient: see logscore.gradient
        and logscore.torch.

    Examples
    --------
    >>> kl_divergence([[1.0, 0.0], [0.5, 0.5]], [0.5, 0.5], base=2, reduction="none")
    array([1., 0.])
    """
    if type(p) is TopK:
        return kl_from_top_k(
            p, q, kind, reduction, sample_weight, base, axis, eps, check, out, threads, temperature, classes
        )
    return KL_DIVERGENCE.score(
        p, q, kind, reduction, sample_weight, base, axis, None, None, eps, check, out, threads, temperature, classes
    )


@overload
def js_divergence(
    p: ArrayLike,
    q: ArrayLike,
    *,
    reduction: Literal["none"],
    out: NDArray[Any] | None = ...,
    **options: Unpack[_TwoRows],
) -> NDArray[Any]: ...
@overload
def js_divergence(p: ArrayLike, q: ArrayLike, *, reduction: Total = ..., **options: Unpack[_TwoRows]) -> float: ...
@with_shared_parameters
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
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """Jensen-Shannon divergence (not its square root): the mean KL of p and q from their midpoint.

    Parameters
    ----------
    p, q : array_like
        Distributions along `axis`. Their other axes broadcast. Frames and pandas Series are matched by name.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none". It carries no gradient: see logscore.gradient
        and logscore.torch.

    Examples
    --------
    >>> round(js_divergence([1.0, 0.0], [0.0, 1.0], base=2), 4)
    1.0
    """
    return JS_DIVERGENCE.score(
        p, q, kind, reduction, sample_weight, base, axis, None, None, eps, check, out, threads, temperature, classes
    )


@overload
def binary_kl_divergence(
    p: ArrayLike,
    q: ArrayLike,
    *,
    reduction: Literal["none"],
    out: NDArray[Any] | None = ...,
    **options: Unpack[_TwoElements],
) -> NDArray[Any]: ...
@overload
def binary_kl_divergence(
    p: ArrayLike, q: ArrayLike, *, reduction: Total = ..., **options: Unpack[_TwoElements]
) -> float: ...
@with_shared_parameters
def binary_kl_divergence(
    p: ArrayLike,
    q: ArrayLike,
    *,
    kind: BinaryKinds = "probs",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    base: float | None = None,
    eps: float | None = None,
    temperature: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Any:
    """KL(p || q) between Bernoulli distributions, element by element.

    Parameters
    ----------
    p, q : array_like
        Probabilities or log-odds. Every element is a sample.
    {shared}

    Returns
    -------
    float or ndarray
        An array in the samples' shape if reduction="none". It carries no gradient.

    Examples
    --------
    >>> round(binary_kl_divergence([0.9], [0.5]), 4)
    0.3681
    """
    return BINARY_KL_DIVERGENCE.score(
        p, q, kind, reduction, sample_weight, base, -1, None, None, eps, check, out, threads, temperature
    )
