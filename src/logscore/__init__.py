"""Fast, accurate log loss, cross-entropy, entropy and KL divergence."""

from logscore._driver.config import show_config
from logscore._version import __version__
from logscore.measures import (
    binary_kl_divergence,
    binary_log_loss,
    cross_entropy,
    entropy,
    js_divergence,
    kl_divergence,
    log_loss,
    perplexity,
)
lazy from logscore.bulk import Comparer, Comparison, Drift, Evaluator, Report, compare, evaluate
lazy from logscore.bulk.drift.api import drift
lazy from logscore.temperature import fit_temperature
lazy from logscore.topk import TopK, top_k

__all__ = [
    "Comparer",
    "Comparison",
    "Drift",
    "Evaluator",
    "Report",
    "TopK",
    "__version__",
    "binary_kl_divergence",
    "binary_log_loss",
    "compare",
    "cross_entropy",
    "drift",
    "entropy",
    "evaluate",
    "fit_temperature",
    "js_divergence",
    "kl_divergence",
    "log_loss",
    "perplexity",
    "show_config",
    "top_k",
]
