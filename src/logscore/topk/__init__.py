"""A model's likeliest classes, stored in place of its logits."""

from logscore.topk.divergence import compare_top_k, kl_from_top_k
from logscore.topk.selection import top_k
from logscore.topk.table import TopK

__all__ = ["TopK", "compare_top_k", "kl_from_top_k", "top_k"]
