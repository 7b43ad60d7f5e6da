"""Fast, accurate log loss, cross-entropy, entropy and KL divergence."""

from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from logscore.bulk import Comparer, Comparison, Drift, Evaluator, Report, compare, evaluate
    from logscore.bulk.drift.api import drift

__all__ = [
    "Comparer",
    "Comparison",
    "Drift",
    "Evaluator",
    "Report",
    "__version__",
    "binary_kl_divergence",
    "binary_log_loss",
    "compare",
    "cross_entropy",
    "drift",
    "entropy",
    "evaluate",
    "js_divergence",
    "kl_divergence",
    "log_loss",
    "perplexity",
    "show_config",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Bulk evaluation is imported on first use."""
        if name not in __all__:
            raise AttributeError(f"module 'logscore' has no attribute {name!r}")
        from logscore import bulk

        globals()[name] = getattr(bulk, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
