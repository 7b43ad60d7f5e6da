"""Fast, accurate log loss, cross-entropy, entropy and KL divergence."""

from logscore._config import show_config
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

__all__ = [
    "__version__",
    "binary_kl_divergence",
    "binary_log_loss",
    "cross_entropy",
    "entropy",
    "js_divergence",
    "kl_divergence",
    "log_loss",
    "perplexity",
    "show_config",
]
