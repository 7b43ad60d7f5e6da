"""Drop-in replacements for functions of scikit-learn and SciPy, and metrics for XGBoost and LightGBM.

They keep upstream's signatures and conventions. Unusual input is handed to the function that is replaced.
"""

from contextlib import suppress
from typing import Any

from logscore.compat._boosting import lightgbm_log_loss, xgboost_log_loss
from logscore.compat._scipy import entropy, jensenshannon
from logscore.compat._sklearn import d2_log_loss_score, log_loss, make_neg_log_loss_scorer
from logscore.compat._ufuncs import entr, kl_div, rel_entr

__all__ = [
    "d2_log_loss_score",
    "entr",
    "entropy",
    "jensenshannon",
    "kl_div",
    "lightgbm_log_loss",
    "log_loss",
    "rel_entr",
    "xgboost_log_loss",
]

# Otherwise pickle asks every loaded module for the name, which makes lazy ones import or warn.
with suppress(AttributeError):  # older NumPy's ufuncs take no attributes
    entr.__module__ = kl_div.__module__ = rel_entr.__module__ = __name__


def __getattr__(name: str) -> Any:
    """`neg_log_loss_scorer` is made for each import, because `set_score_request` changes a scorer in place."""
    if name != "neg_log_loss_scorer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return make_neg_log_loss_scorer()
