"""scikit-learn's log_loss, d2_log_loss_score and scorer, on the kernels of formulas/clipped.pxi."""

import math
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from logscore._driver.driver import Measure
from logscore._inputs.chunks import whole
from logscore.compat._classes import class_totals, find_classes, given_classes, read_target
from logscore.compat._upstream import REFUSALS, Unusual, real_array, unavailable, upstream

OF_BINARY = Measure("clipped_binary", "y", "pred")
OF_LABELS = Measure("clipped_labels", "y", "pred")  # y must be broadcast to the shape of pred
OF_INDICATORS = Measure("clipped_indicators", "p", "q")
EPSILONS = {"e": 2.0**-10, "f": 2.0**-23, "d": 2.0**-52}
ROUNDING = 8 * EPSILONS["d"]


class Scored(NamedTuple):
    loss: float
    y: NDArray[Any]
    classes: list[Any] | None  # None if y holds rows of indicators
    weights: NDArray[Any] | None


def _warn(text: str, **cause: Any) -> None:
    """In scikit-learn's own words, which users' filters match, by having it score one sample with the same `cause`."""
    if find_spec("sklearn") is None:
        warnings.warn(text, FutureWarning if "y_pred" in cause else UserWarning, stacklevel=4)
    else:
        upstream("sklearn.metrics", "log_loss", text)(*cause.pop("sample"), **cause)


def _read_weights(sample_weight: ArrayLike | None, samples: int) -> NDArray[Any] | None:
    if sample_weight is None:
        return None
    weights = whole(real_array(sample_weight, "sample_weight"))
    if weights.shape != (samples,):
        raise Unusual(f"sample_weight has the shape {weights.shape}, but there are {samples} samples")
    return weights


def _score(
    y_true: object, y_proba: object, sample_weight: ArrayLike | None, labels: Any, reduction: str, fewest: int = 1
) -> Scored:
    pred = real_array(y_proba, "y_proba")
    y, keys = read_target(y_true)
    if pred.ndim == 2 and pred.shape[1] == 1:
        pred = whole(pred)[:, 0]
    if pred.ndim == 1 and y.shape == (len(pred), 2):
        pred = np.stack([1 - whole(pred), whole(pred)], axis=1)
    if pred.ndim > 2 or not (y.shape == pred.shape[:1] or (y.shape == pred.shape and labels is None and keys is None)):
        raise Unusual(f"y_true has the shape {y.shape} and y_proba the shape {pred.shape}")
    if len(pred) < fewest:
        raise Unusual(f"the score needs {fewest} samples")
    weights = _read_weights(sample_weight, len(pred))
    given = None if labels is None else given_classes(labels)

    measure, target, classes, lookup = OF_INDICATORS, y, None, None
    if y.ndim == 1:
        count = 2 if pred.ndim == 1 else pred.shape[1]
        classes = find_classes(y, keys, count, given)
        if len(classes) != count:
            raise Unusual(f"y_proba is for {count} classes, but {len(classes)} were found or given in labels")
        if classes != list(range(count)):
            lookup = classes
        measure = OF_BINARY
        if pred.ndim == 2:
            measure, target = OF_LABELS, np.broadcast_to(y[:, None], pred.shape)

    eps = EPSILONS.get(pred.dtype.char, EPSILONS["d"])
    for kind in ("probs", "counts")[: pred.ndim]:  # rows of "counts" need not sum to 1
        loss = measure.score(
            target, pred, kind=kind, reduction=reduction, sample_weight=weights, labels=lookup, eps=eps, check=False
        )
        if math.isfinite(loss) and loss != 0:
            break
    else:
        raise Unusual("y_proba holds a value outside [0, 1], y_true a label with no column, or the weights are bad")

    if given is not None and given != sorted(given):
        uniform = np.full((1, len(given)), 1 / len(given))
        _warn("labels is not sorted, but y_proba is read as if it were", sample=(given[:1], uniform), labels=labels)
    if kind == "counts":
        _warn("a row of y_proba does not add up to 1", sample=([0], [[0.5, 0.25]]), labels=[0, 1])
    return Scored(loss, y, classes, weights)


def _predictions(y_proba: object, y_pred: object) -> object:
    if isinstance(y_pred, str) and y_pred == "deprecated":
        return y_proba
    if y_proba is not None:
        raise Unusual("y_pred is an old name for y_proba, and both were given")
    return y_pred


def _hand_over(name: str, cause: Exception, y_true: object, y_proba: object, y_pred: object, **options: Any) -> float:
    """Passes only what was given, since the name of the predictions depends on scikit-learn's version."""
    if not (isinstance(y_pred, str) and y_pred == "deprecated"):
        options["y_pred"] = y_pred
    arrays = (y_true,) if y_proba is None else (y_true, y_proba)
    value: float = upstream("sklearn.metrics", name, cause)(*arrays, **options)
    return value


def _warn_of_old_name() -> None:
    _warn("y_pred is an old name for y_proba", sample=([0, 1],), y_pred=[0.5, 0.5])


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike = "deprecated",
) -> float:
    """As sklearn.metrics.log_loss: probabilities are clipped at their type's epsilon, and rows are not rescaled.

    Parameters
    ----------
    y_true : array_like
        Labels, or rows of indicators.
    y_proba : array_like
        The probability of the greater label, or a column for each of the sorted labels.
    normalize : bool, default True
        False gives the sum in place of the mean.
    sample_weight : array_like, optional
    labels : array_like, optional
        Every class, if `y_true` may lack some.
    y_pred : array_like
        The old name of `y_proba`.

    Examples
    --------
    >>> round(log_loss(["spam", "ham"], [[0.1, 0.9], [0.8, 0.2]]), 4)
    0.1643
    """
    try:
        if not isinstance(normalize, bool | np.bool_):
            raise Unusual(f"normalize is {normalize!r}")
        loss = _score(y_true, _predictions(y_proba, y_pred), sample_weight, labels, "mean" if normalize else "sum").loss
    except REFUSALS as error:
        cause = error
    else:
        if y_proba is None:
            _warn_of_old_name()
        return loss
    return _hand_over(
        "log_loss", cause, y_true, y_proba, y_pred, normalize=normalize, sample_weight=sample_weight, labels=labels
    )


def _null_loss(scored: Scored) -> float:
    """The total loss of always predicting the classes' frequencies."""
    totals = class_totals(scored.y, scored.classes, scored.weights)
    weight = len(scored.y) if scored.weights is None else scored.weights.sum(dtype=np.float64)
    if weight == 0 or not totals.any():
        raise Unusual("the weights add up to 0")
    return -float(totals @ np.log(np.clip(totals / weight, EPSILONS["d"], 1 - EPSILONS["d"])))


def d2_log_loss_score(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike = "deprecated",
) -> float:
    """As sklearn.metrics.d2_log_loss_score: 1 - `log_loss` / that of always predicting the labels' frequencies.

    Parameters
    ----------
    y_true, y_proba, sample_weight, labels, y_pred
        As for `log_loss`.

    Examples
    --------
    >>> round(d2_log_loss_score([1, 0], [0.9, 0.2]), 4)
    0.763
    """
    try:
        scored = _score(y_true, _predictions(y_proba, y_pred), sample_weight, labels, "sum", fewest=2)
        score = 1 - scored.loss / _null_loss(scored)
    except REFUSALS as error:
        cause = error
    else:
        if y_proba is None:
            _warn_of_old_name()
        # The two losses are added up in different orders, which must not put the baseline above or below itself.
        return score if abs(score) > ROUNDING else 0.0
    return _hand_over("d2_log_loss_score", cause, y_true, y_proba, y_pred, sample_weight=sample_weight, labels=labels)


def make_neg_log_loss_scorer() -> Any:
    if lack := unavailable("sklearn.metrics", "make_scorer"):
        raise ImportError(f"neg_log_loss_scorer needs scikit-learn, {lack}")
    return import_module("sklearn.metrics").make_scorer(
        log_loss, greater_is_better=False, response_method="predict_proba"
    )
