"""Entropy, cross-entropy and KL divergence of distributions, rather than of arrays of probabilities."""

from logscore.continuous.distributions import AccuracyError, cross_entropy, entropy, kl_divergence
from logscore.continuous.normal import normal_kl_divergence, normal_log_loss

__all__ = ["AccuracyError", "cross_entropy", "entropy", "kl_divergence", "normal_kl_divergence", "normal_log_loss"]
