"""Each loss in PyTorch's own operations, for any device, any value and any order of derivative.

As in the measures, the truth comes first. The arguments are those of the operators.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

MASKED = -1e19  # A log below this has the probability 0 at any temperature, and a product with it may overflow.


def cross_entropy(
    target: Tensor, input: Tensor, weight: Tensor | None, reduction: str, ignore_index: int, smoothing: float
) -> Tensor:
    return functional.cross_entropy(
        input, target, weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=smoothing
    )


def soft_cross_entropy(
    target: Tensor, input: Tensor, weight: Tensor | None, reduction: str, smoothing: float
) -> Tensor:
    return functional.cross_entropy(input, target, weight, reduction=reduction, label_smoothing=smoothing)


def binary_cross_entropy_with_logits(
    target: Tensor, input: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: str
) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        input, target, weight, reduction=reduction, pos_weight=pos_weight
    )


def kl_divergence(p: Tensor, q: Tensor, mask: Tensor | None, reduction: str, temperature: float | Tensor) -> Tensor:
    p, q = _centred(p, mask), _centred(q, mask)
    # A class that q alone masks does count.
    log_p, log_q = _logs(p, temperature, p), _logs(q, temperature, p, q)
    return _reduced(_kl(log_p, log_q), mask, reduction)


def js_divergence(p: Tensor, q: Tensor, mask: Tensor | None, reduction: str, temperature: float | Tensor) -> Tensor:
    p, q = _centred(p, mask), _centred(q, mask)
    return _reduced(_js(_logs(p, temperature, p), _logs(q, temperature, q)), mask, reduction)


def top_k_kl_divergence(
    logs: Tensor,
    q: Tensor,
    indices: Tensor,
    mask: Tensor | None,
    reduction: str,
    temperature: float,
    shift: bool,
    classes: int,
) -> Tensor:
    """`logs` has the listed classes' log-probabilities and then the tail's. An index of -1 is padding."""
    rows = _centred(q[..., :-1, :classes] if shift else q[..., :classes], mask)
    nothing = _log_of_nothing(q)
    padded = functional.pad(rows / temperature, (0, 1), value=nothing)
    places = torch.where(indices < 0, classes, indices.long())
    tail = padded.scatter(-1, places, nothing).logsumexp(-1, keepdim=True)
    # Where every class is listed, p's tail is what rounding has left.
    lists_all = (indices >= 0).sum(-1, keepdim=True) == classes
    p = torch.cat([logs[..., :-1], logs[..., -1:].masked_fill(lists_all, -math.inf)], -1)
    return kl_divergence(p, torch.cat([padded.gather(-1, places), tail], -1), mask, reduction, 1)


def _log_of_nothing(like: Tensor) -> float:
    """Has the probability 0, like -inf, where logsumexp has no finite derivatives."""
    return torch.finfo(like.dtype).min / 2


def _kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() * (log_p - log_q).masked_fill(log_p < MASKED, 0)).sum(-1)


def _js(log_p: Tensor, log_q: Tensor) -> Tensor:
    log_p, log_q = log_p.clamp(min=_log_of_nothing(log_p)), log_q.clamp(min=_log_of_nothing(log_q))
    log_middle = torch.stack([log_p, log_q]).logsumexp(0) - math.log(2)
    return (_kl(log_p, log_middle) + _kl(log_q, log_middle)) / 2


def _centred(logits: Tensor, mask: Tensor | None) -> Tensor:
    """With each row's largest at 0, no temperature makes a whole row overflow."""
    if mask is not None:  # padding may hold anything, and must leave no NaN in a gradient
        logits = torch.where(mask[..., None], logits, 0)
    return logits - logits.detach().amax(-1, keepdim=True)


def _logs(logits: Tensor, temperature: float | Tensor, *sides: Tensor) -> Tensor:
    """A class that all of `sides` mask is hidden from the temperature, whose gradient would get 0 times inf."""
    if not isinstance(temperature, Tensor):
        return (logits / temperature).log_softmax(-1)
    hidden = torch.stack([side < MASKED for side in sides]).all(0)
    return torch.where(hidden, logits / temperature.detach(), logits.masked_fill(hidden, 0) / temperature).log_softmax(
        -1
    )


def _reduced(values: Tensor, mask: Tensor | None, reduction: str) -> Tensor:
    if mask is not None:
        values = torch.where(mask, values, 0)
    if reduction == "none":
        return values
    if reduction == "sum":
        return values.sum()
    return values.mean() if mask is None else values.sum() / mask.expand_as(values).sum()
