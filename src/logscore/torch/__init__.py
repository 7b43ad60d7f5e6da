"""Differentiable losses for PyTorch, computed by logscore's kernels on the CPU and by PyTorch anywhere else."""

from logscore._extras import require

require("torch", "torch")

from logscore.torch._functional import (  # noqa: E402
    binary_cross_entropy_with_logits,
    cross_entropy,
    js_divergence,
    kl_divergence,
)

__all__ = ["binary_cross_entropy_with_logits", "cross_entropy", "js_divergence", "kl_divergence"]
