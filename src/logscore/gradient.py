"""The measures together with their gradients by logits, from one visit to each row.

Each function returns `(value, grad)`. `grad` has the shape, layout and type of the logits. With reduction="none", each
of its rows is the gradient of that sample's own value.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from logscore import measures
from logscore._docstrings import with_shared_parameters
from logscore._driver.driver import Gradient, Measure, class_axis
from logscore._errors import BadInput, Option
from logscore._inputs.arrays import as_operand
from logscore.measures import Kinds, Reduction
lazy from logscore.topk import TopK, checks, kl_from_top_k

__all__ = ["binary_log_loss", "cross_entropy", "js_divergence", "kl_divergence", "log_loss"]

type Side = Literal["p", "q"]
type Result = tuple[Any, NDArray[Any]]

_OWN_PARAMETERS = """mask : array_like, optional
    In the samples' shape. 0 marks padding, which is left out as if its weight were 0.
out : ndarray, optional
    A float array in the shape of the logits, for the gradient. It may be partly written if the input is bad.
{shared}

Returns
-------
value : float or ndarray
    What the measure of the same name gives.
grad : ndarray
    Its derivative by each logit. Masked classes and samples that are left out get exactly 0."""


def _documented[F: Callable[..., Any]](function: F) -> F:
    function.__doc__ = function.__doc__ and function.__doc__.replace("{shared}", _OWN_PARAMETERS)
    return with_shared_parameters(function)


def _request(wrt: Side, out: NDArray[Any] | None) -> Gradient:
    if wrt not in ("p", "q"):
        raise BadInput(Option("wrt"), f' must be "p" or "q", not {wrt!r}')
    return Gradient(wrt, out)


def masked(
    sample_weight: ArrayLike | None, mask: ArrayLike | None, logits: Any, axis: int | None, may_be_binary: bool = False
) -> ArrayLike | None:
    """The weights, with 0 for padding. `axis` is None if each logit is a sample."""
    if mask is None:
        return sample_weight
    shape = list(as_operand(logits, "the logits", None).shape)
    if axis is not None and not (may_be_binary and len(shape) < 2):
        del shape[class_axis(tuple(shape), axis, len(shape), "the logits")]
    is_real = checks.truths(mask, tuple(shape))
    if sample_weight is None:
        return is_real
    weights = checks.numbers(sample_weight, "sample_weight")
    checks.broadcasts(weights, "sample_weight", is_real.shape)
    return np.where(is_real, weights, 0)


def _of_rows(
    measure: Measure,
    p: Any,
    q: ArrayLike,
    kind: Kinds,
    reduction: Reduction,
    sample_weight: ArrayLike | None,
    mask: ArrayLike | None,
    axis: int,
    wrt: Side,
    out: NDArray[Any] | None,
    options: dict[str, Any],
) -> Result:
    """For the measures of two rows, either of which may be differentiated."""
    gradient = _request(wrt, out)
    weights = masked(sample_weight, mask, p if wrt == "p" else q, axis)
    return measure.score(p, q, kind, reduction, weights, axis=axis, gradient=gradient, **options), gradient.out


@_documented
def log_loss(
    y: ArrayLike,
    pred: ArrayLike,
    *,
    kind: Literal["logits"] = "logits",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Result:
    """Log loss, binary or categorical, and its gradient: the predicted probabilities less the true ones.

    Parameters
    ----------
    y : array_like
        A label for each sample, or one-hot or soft rows. A binary label is 0, 1 or a probability between them.
    pred : array_like
        Logits. Of shape (n,) or (n, 1), that of label 1. Of shape (..., K), one for each class.
    kind : "logits"
        There is no other choice.
    {shared}

    Examples
    --------
    >>> value, grad = log_loss([0], [[0.0, 0.0]])
    >>> round(value, 4), grad
    (0.6931, array([[-0.5,  0.5]]))
    """
    weights, gradient = masked(sample_weight, mask, pred, axis, may_be_binary=True), Gradient("q", out)
    value = measures.LOG_LOSS.score(
        y,
        pred,
        kind,
        reduction,
        weights,
        base,
        axis,
        labels,
        ignore_index,
        None,
        check,
        None,
        threads,
        temperature,
        classes,
        gradient,
    )
    return value, gradient.out


@_documented
def binary_log_loss(
    y: ArrayLike,
    pred: ArrayLike,
    *,
    kind: Literal["logits"] = "logits",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    base: float | None = None,
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    temperature: float | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Result:
    """Binary log loss, element by element for any shape, and its gradient.

    Parameters
    ----------
    y : array_like
        0, 1 or a probability between them.
    pred : array_like
        The logit of 1. Every element is a sample.
    kind : "logits"
        There is no other choice.
    {shared}

    Examples
    --------
    >>> binary_log_loss([[1, 0]], [[0.0, 0.0]], reduction="sum")[1]
    array([[-0.5,  0.5]])
    """
    weights, gradient = masked(sample_weight, mask, pred, None), Gradient("q", out)
    value = measures.BINARY_LOG_LOSS.score(
        y,
        pred,
        kind,
        reduction,
        weights,
        base,
        -1,
        labels,
        ignore_index,
        None,
        check,
        None,
        threads,
        temperature,
        None,
        gradient,
    )
    return value, gradient.out


@_documented
def cross_entropy(
    p: ArrayLike,
    q: ArrayLike,
    *,
    kind: Kinds,
    wrt: Side = "q",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Result:
    """Cross-entropy, H[p, q], and its gradient.

    Parameters
    ----------
    p, q : array_like
        Distributions along `axis`. The side that is not differentiated may be shared by many samples.
    kind : pair of {"logits", "probs", "counts"}
        What p and q hold, such as ("probs", "logits").
    {shared}

    Examples
    --------
    >>> cross_entropy([0.75, 0.25], [0.0, 0.0], kind=("probs", "logits"))[1]
    array([-0.25,  0.25])
    """
    measures.check_cross_entropy_kind(kind)
    options = {"base": base, "check": check, "threads": threads, "temperature": temperature, "classes": classes}
    return _of_rows(measures.CROSS_ENTROPY, p, q, kind, reduction, sample_weight, mask, axis, wrt, out, options)


@_documented
def kl_divergence(
    p: ArrayLike | TopK,
    q: ArrayLike,
    *,
    kind: Kinds = "logits",
    wrt: Side = "q",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Result:
    """KL(p || q) and its gradient, which keeps its digits for nearly equal rows.

    Parameters
    ----------
    p, q : array_like
        Distributions along `axis`. The side that is not differentiated may be shared by many samples.
        p may be a `TopK`, which has no gradient of its own.
    kind : {"logits", "probs", "counts"} or a pair of them, default "logits"
        What p and q hold.
    {shared}

    Examples
    --------
    >>> value, grad = kl_divergence([[0.0, 0.0]], [[0.0, 2e-20]])
    >>> grad
    array([[-5.e-21,  5.e-21]])
    """
    if type(p) is TopK:
        gradient = _request(wrt, out)
        settings = base, axis, None, check, None, threads, temperature, classes
        return kl_from_top_k(p, q, kind, reduction, sample_weight, *settings, gradient, mask), gradient.out
    options = {"base": base, "check": check, "threads": threads, "temperature": temperature, "classes": classes}
    return _of_rows(measures.KL_DIVERGENCE, p, q, kind, reduction, sample_weight, mask, axis, wrt, out, options)


@_documented
def js_divergence(
    p: ArrayLike,
    q: ArrayLike,
    *,
    kind: Kinds = "logits",
    wrt: Side = "q",
    reduction: Reduction = "mean",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    base: float | None = None,
    axis: int = -1,
    temperature: float | None = None,
    classes: int | None = None,
    check: bool = True,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
) -> Result:
    """Jensen-Shannon divergence and its gradient.

    Parameters
    ----------
    p, q : array_like
        Distributions along `axis`. The side that is not differentiated may be shared by many samples.
    kind : {"logits", "probs", "counts"} or a pair of them, default "logits"
        What p and q hold.
    {shared}

    Examples
    --------
    >>> js_divergence([1.0, 0.0], [0.0, 0.0], kind=("probs", "logits"))[1].round(4)
    array([-0.1373,  0.1373])
    """
    options = {"base": base, "check": check, "threads": threads, "temperature": temperature, "classes": classes}
    return _of_rows(measures.JS_DIVERGENCE, p, q, kind, reduction, sample_weight, mask, axis, wrt, out, options)
