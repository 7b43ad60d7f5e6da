"""Each measure in plain NumPy, as one would write it for speed: one value per sample, and no checks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from logscore.bench.data import Array
from logscore.bench.workloads import Workload

Twin = Callable[..., Array]
Log = Callable[[Array], Array]


def _log_or_zero(x: Array) -> Array:
    """Makes 0 log 0 = 0. It is slower than `np.log`, so only data with zeros pays for it."""
    logs: Array = np.log(np.where(x > 0, x, 1))
    return logs


def _dot(a: Array, b: Array) -> Array:
    result: Array = np.einsum("ij,ij->i", a, b)  # beats (a * b).sum(-1), most of all on narrow rows
    return result


def rescale(counts: Array) -> Array:
    result: Array = counts / counts.sum(-1, keepdims=True)
    return result


def _shifted(logits: Array) -> Array:
    result: Array = logits - logits.max(-1, keepdims=True)
    return result


def _softmax(logits: Array) -> Array:
    return rescale(np.exp(_shifted(logits)))


def _sigmoid(logits: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-logits))
    return result


def _binary_log_loss(y: Array, pred: Array) -> Array:
    result: Array = -np.log(np.abs(1 - y - pred))  # for labels 0 and 1: one logarithm and no branch
    return result


def _binary_log_loss_from_logits(y: Array, logits: Array) -> Array:
    against = np.where(y, -logits, logits)
    result: Array = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    return result


def _log_loss(y: Array, pred: Array) -> Array:
    result: Array = np.log(np.einsum("ij->i", pred) / pred[np.arange(len(y)), y])
    return result


def _log_loss_from_logits(y: Array, logits: Array) -> Array:
    shifted = _shifted(logits)
    chosen = shifted[np.arange(len(y)), y]
    result: Array = np.log(np.exp(shifted, out=shifted).sum(-1)) - chosen
    return result


def _entropy(log: Log, p: Array) -> Array:
    return _cross_entropy(log, p, p)


def _cross_entropy(log: Log, p: Array, q: Array) -> Array:
    return -_dot(p, log(q))


def _kl_divergence(log: Log, p: Array, q: Array) -> Array:
    return _dot(p, log(p / q))


def _kl_divergence_from_logits(a: Array, b: Array) -> Array:
    a, b = _shifted(a), _shifted(b)
    weights = np.exp(a)
    total = weights.sum(-1)
    result: Array = _dot(weights, a - b) / total + np.log(np.exp(b).sum(-1) / total)
    return result


def _js_divergence(log: Log, p: Array, q: Array) -> Array:
    middle = (p + q) / 2
    result: Array = (_kl_divergence(log, p, middle) + _kl_divergence(log, q, middle)) / 2
    return result


def _binary_kl_divergence(log: Log, p: Array, q: Array) -> Array:
    result: Array = p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))
    return result


_OF_PROBABILITIES: dict[str, Twin] = {
    "entropy": _entropy,
    "cross_entropy": _cross_entropy,
    "kl_divergence": _kl_divergence,
    "js_divergence": _js_divergence,
    "binary_kl_divergence": _binary_kl_divergence,
}


def twin_of(workload: Workload) -> Twin:
    """The function from a workload's arguments to its score for each sample."""
    logits = workload.kind == "logits"
    if workload.labelled and workload.classes:
        return _log_loss_from_logits if logits else _log_loss
    if workload.labelled:
        return _binary_log_loss_from_logits if logits else _binary_log_loss
    if workload.measure == "kl_divergence" and logits and not workload.zeros:
        return _kl_divergence_from_logits
    twin = partial(_OF_PROBABILITIES[workload.measure], _log_or_zero if workload.zeros else np.log)
    if workload.kind == "probs":
        return twin
    to_probabilities = (_softmax if workload.classes else _sigmoid) if logits else rescale
    return lambda *arguments: twin(*map(to_probabilities, arguments))
