"""Every workload in the array operations that PyTorch and JAX share, in the forms that they compile best."""

from collections.abc import Callable
from typing import Any, NamedTuple

from logscore.bench.data import IGNORED
from logscore.bench.workloads import Workload

Function = Callable[..., Any]


class Library(NamedTuple):
    xp: Any  # has log, exp and where
    widened: Function  # to float32 at least
    log_softmax: Function
    chosen: Function  # each row's value at its label
    binary_loss: Function
    binary_logit_loss: Function
    logit_loss: Function


def _per_sample(workload: Workload, library: Library) -> Function:
    xp, logits = library.xp, workload.kind == "logits"
    if workload.labelled and not workload.classes:
        return library.binary_logit_loss if logits else library.binary_loss
    if workload.labelled:
        return library.logit_loss if logits else lambda y, p: xp.log(p.sum(-1) / library.chosen(y, p))

    def probabilities(x: Any) -> Any:
        if logits:
            return xp.exp(library.log_softmax(x)) if workload.classes else 1 / (1 + xp.exp(-x))
        return x / x.sum(-1)[:, None] if workload.kind == "counts" else x

    def logs(x: Any) -> Any:
        return library.log_softmax(x) if logits else xp.log(probabilities(x))

    def expected(p: Any, values: Any) -> Any:
        terms = xp.where(p > 0, p * values, 0) if workload.zeros else p * values
        return terms.sum(-1) if workload.classes else terms

    def kl(p: Any, q: Any) -> Any:
        return expected(p, xp.log(p / q))

    def of_probabilities(formula: Function) -> Function:
        return lambda a, b: formula(probabilities(a), probabilities(b))

    if workload.measure == "kl_divergence" and logits:
        return lambda a, b: expected(probabilities(a), logs(a) - logs(b))
    return {
        "entropy": lambda a: -expected(probabilities(a), logs(a)),
        "cross_entropy": lambda a, b: -expected(probabilities(a), logs(b)),
        "kl_divergence": of_probabilities(kl),
        "js_divergence": of_probabilities(lambda p, q: (kl(p, (p + q) / 2) + kl(q, (p + q) / 2)) / 2),
        "binary_kl_divergence": of_probabilities(lambda p, q: kl(p, q) + kl(1 - p, 1 - q)),
    }[workload.measure]


def formula(workload: Workload, library: Library) -> Function:
    """Takes the weights, or None, and then the workload's arguments."""
    xp, per_sample, labelled = library.xp, _per_sample(workload, library), int(workload.labelled)

    def score(weights: Any, *arguments: Any) -> Any:
        labels, rest = arguments[:labelled], map(library.widened, arguments[labelled:])
        if workload.ignore_index:
            kept = labels[0] != IGNORED
            labels, weights = [xp.where(kept, labels[0], 0)], kept if weights is None else kept * weights
        values = per_sample(*labels, *rest)
        if weights is not None:
            values = xp.where(weights > 0, values * weights, 0)
        if workload.reduction == "none":
            return values
        mean = values.mean() if weights is None else values.sum() / weights.sum()
        return xp.exp(mean) if workload.measure == "perplexity" else mean

    return score
