"""Log loss as an evaluation metric of XGBoost and LightGBM, with the floor that each one's own metric has."""

import inspect
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from logscore._inputs.frames import is_a
from logscore.measures import binary_log_loss, log_loss

NAME = "log_loss"
RAW_MARGINS = 'score raw margins with log_loss(..., kind="logits")'
OBJECTIVE_KEYS = ("objective", "objective_type", "app", "application", "loss")  # LightGBM's names for it


def _mean_loss(y: ArrayLike, pred: ArrayLike, weights: ArrayLike | None, eps: float) -> float:
    y, pred = np.asarray(y), np.asarray(pred)
    if not pred.min() >= 0 or pred.max() > 1:
        raise ValueError(f"the predictions are not probabilities; use an objective that gives them, or {RAW_MARGINS}")
    if y.size == pred.size:  # binary, perhaps with several targets
        weights = None if weights is None else np.reshape(weights, (len(pred), 1))
        shape = (len(pred), -1)
        return float(binary_log_loss(y.reshape(shape), pred.reshape(shape), sample_weight=weights, eps=eps))
    # Unchecked rows are not rescaled, and those of a one-against-all objective do not sum to 1.
    return float(log_loss(y, pred, sample_weight=weights, eps=eps, check=False))


def xgboost_log_loss(first: Any, second: Any, /, sample_weight: ArrayLike | None = None) -> Any:
    """XGBoost's logloss and mlogloss, for `xgboost.train(custom_metric=...)` or `XGBClassifier(eval_metric=...)`.

    The one passes the predictions and a DMatrix, the other the labels and the predictions.
    """
    if not hasattr(second, "get_label"):
        return _mean_loss(first, second, sample_weight, 1e-16)
    weights = second.get_weight()
    return NAME, _mean_loss(second.get_label(), first, weights if weights.size else None, 1e-16)


def _lightgbm_objective() -> str | None:
    """Of the booster that is calling. A metric is not told it, and a Dataset's parameters may be an earlier run's."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == "lightgbm.basic" and is_a(
            frame.f_locals.get("self"), "lightgbm", "Booster"
        ):
            settings = frame.f_locals["self"].params
            return next((str(settings[key]).lower() for key in OBJECTIVE_KEYS if key in settings), None)
    return None


def lightgbm_log_loss(first: Any, second: Any, weight: ArrayLike | None = None, /) -> tuple[str, float, bool]:
    """LightGBM's log loss for the objective in use, for `lightgbm.train(feval=...)` or `fit(eval_metric=...)`.

    The one passes the predictions and a Dataset, the other the labels, the predictions and the weights.
    """
    if hasattr(second, "get_label"):
        first, second, weight = second.get_label(), first, second.get_weight()
    y, pred, objective = np.asarray(first), np.asarray(second), _lightgbm_objective()
    if objective in ("none", "null", "custom", "na"):
        raise ValueError(f"a custom objective gives raw margins, and not probabilities; {RAW_MARGINS}")
    if objective in ("cross_entropy_lambda", "xentlambda"):  # it predicts a rate, and a weight is an exposure
        return NAME, _mean_loss(y, -np.expm1(-pred * (1 if weight is None else np.asarray(weight))), None, 1e-12), False
    if objective in ("cross_entropy", "xentropy"):
        return NAME, _mean_loss(y, pred, weight, 1e-12), False
    if y.size == pred.size:
        if objective != "binary" and ((y > 0) & (y < 1)).any():
            raise ValueError(
                "a label between 0 and 1 is positive under LightGBM's binary objective and soft under cross_entropy, "
                "and neither is the objective here; score the labels that you mean with logscore.log_loss"
            )
        y = y > 0
    return NAME, _mean_loss(y, pred, weight, 1e-15), False
