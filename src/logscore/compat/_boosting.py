"""Log loss as an evaluation metric of XGBoost and LightGBM, with the floor that each one's own metric has."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from logscore.measures import binary_log_loss, log_loss

NAME = "log_loss"


def _mean_loss(y: ArrayLike, pred: ArrayLike, weights: ArrayLike | None, eps: float) -> float:
    y, pred = np.asarray(y), np.asarray(pred)
    if y.size == pred.size:  # binary, perhaps with several targets
        weights = None if weights is None else np.reshape(weights, (len(pred), 1))
        shape = (len(pred), -1)
        return float(binary_log_loss(y.reshape(shape), pred.reshape(shape), sample_weight=weights, eps=eps))
    if not pred.min() >= 0 or pred.max() > 1:
        raise ValueError('the predictions are not probabilities; score raw margins with log_loss(..., kind="logits")')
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


def lightgbm_log_loss(first: Any, second: Any, weight: ArrayLike | None = None, /) -> tuple[str, float, bool]:
    """LightGBM's binary_logloss and multi_logloss, for `lightgbm.train(feval=...)` or `fit(eval_metric=...)`.

    The one passes the predictions and a Dataset, the other the labels, the predictions and the weights.
    """
    if hasattr(second, "get_label"):
        first, second, weight = second.get_label(), first, second.get_weight()
    return NAME, _mean_loss(first, second, weight, 1e-15), False
