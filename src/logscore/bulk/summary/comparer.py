"""The running summary of two models' predictions for the same samples."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore._docstrings import with_shared_parameters
from logscore._driver.comparison import compare_rows
from logscore._errors import BadInput, Option
from logscore.bulk.output.results import Comparison
from logscore.bulk.summary.accumulator import Form, Scores
from logscore.bulk.summary.base import Summary, scratch
from logscore.bulk.summary.batch import Batch, Block, computable
from logscore.bulk.summary.by import split_by
from logscore.bulk.summary.gates import Evidence
from logscore.bulk.summary.moments import LEVELS
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.statistics import Reading, bits_per_byte, result_from
from logscore.bulk.summary.tally import Role, compare_losses
from logscore.measures import LOG_LOSS, binary_kl_divergence
from logscore.topk import compare_top_k

Array = NDArray[Any]

UNLABELLED: dict[str, int] = {"kl": Role.SPREAD | Role.SKETCHED | Role.RANKED, "same_top": Role.ZERO_OR_ONE}
LOSSES: dict[str, int] = {
    "log_loss_a": Role.SUMMED,
    "log_loss_b": Role.SUMMED,
    "difference": Role.SPREAD,
    "delta_p": Role.SPREAD | Role.SKETCHED,
    "delta_p_squared": Role.SQUARED,
}
LABELLED = UNLABELLED | LOSSES
# The tests need a divergence. Log-likelihoods still give that of two outcomes: what happened, and anything else.
LOGLIK = {"outcome_kl": Role.SPREAD} | LOSSES | {"difference": Role.SPREAD | Role.RANKED}
SIGNED_LEVELS = (0.0, 0.001, *LEVELS[1:])


class Comparer(Summary):
    """Takes two models' predictions a batch at a time and gives a `Comparison`. It can be pickled and merged.

    Examples
    --------
    >>> running = Comparer(kind="logits")
    >>> running.update(None, [[2.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 0.0]]).result().same_top
    0.5
    """

    __module__ = "logscore"  # the name that a pickle stores
    PER_SAMPLE = ("log_loss_a", "log_loss_b", "difference", "kl", "delta_p", "same_top")

    @with_shared_parameters
    def update(
        self,
        y: Any,
        pred_a: Any,
        pred_b: Any,
        *,
        sample_weight: Any = None,
        by: Any = None,
        cluster: Any = None,
        ids: Any = None,
        mask: Any = None,
        lengths: Any = None,
        start: int | None = None,
        out: dict[str, Array] | None = None,
    ) -> Self:
        """Add a batch. If it is refused, the summary stays as it was.

        Parameters
        ----------
        y : array_like or None
            The labels. With None, only the divergence is found, except from log-likelihoods or a `TopK` with labels.
        pred_a, pred_b : array_like
            The two models' predictions, as for `Evaluator.update`. Model a may be a `TopK`.
        out : dict, optional
            Receives the per-sample "kl" and "same_top", and with labels "log_loss_a", "log_loss_b", "difference" and
            "delta_p".
        {shared}

        Returns
        -------
        self
        """
        arguments = {"y": y, "pred_a": pred_a, "pred_b": pred_b, "sample_weight": sample_weight}
        arguments |= {"mask": mask, "lengths": lengths}
        self._update(arguments | split_by(by) | {"cluster": cluster, "ids": ids}, start, out)
        return self

    def result(self) -> Comparison:
        """The comparison of all the samples so far. More may be added afterwards."""
        return self._result(Reading(Comparison, _numbers, _comparison))

    @staticmethod
    def _checked_names(names: Iterable[str]) -> tuple[str, str]:
        pair = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str | set) else ()
        if len(pair) != 2 or pair[0] == pair[1] or not all(name and isinstance(name, str) for name in pair):
            raise BadInput(Option("names"), f" must be two different texts, for a and for b, not {names!r}")
        return pair

    @staticmethod
    def _roles(kind: str, form: Form) -> dict[str, int]:
        return LOGLIK if kind == "loglik" else LABELLED if form.labelled else UNLABELLED

    def _score(self, batch: Batch, block: Block, threads: int) -> Scores:
        values, losses = dict[str, Array](), list[Array]()
        if self.options.kind != "loglik":
            score = (
                self._score_binary
                if not batch.classes
                else self._score_rows
                if batch.top_k is None
                else self._score_top_k
            )
            kl, same_top, *losses = score(batch, block)
            values = {"kl": kl, "same_top": same_top}
            if batch.top_k is not None:
                values["tail_mass"] = np.exp(block.preds[0].tail, dtype=float).ravel()
            if block.y is None:
                return Scores(values)
        a, b = losses or [self._losses(name, batch, block, pred) for name, pred in zip("ab", block.preds, strict=True)]
        values = values or {"outcome_kl": self._outcome_kl(a, b)}
        difference, delta_p = scratch("difference", len(a)), scratch("delta_p", len(a))
        y = block.y if self.options.scores_as_given and not batch.classes and block.kept is None else None
        preds = [] if y is None else list(map(computable, block.preds))
        compare_losses(a, b, self.options.nats, y, preds, difference, delta_p, threads)
        values |= {"log_loss_a": a, "log_loss_b": b, "difference": difference}
        return Scores(values | {"delta_p": delta_p, "delta_p_squared": delta_p})

    def _outcome_kl(self, a: Array, b: Array) -> Array:
        options, kl = self.options, scratch("kl", len(a))
        p, q = (np.multiply(each, -options.nats, out=scratch(name, len(a))) for name, each in (("p", a), ("q", b)))
        for each in (p, q):
            np.exp(np.fmin(each, 0, out=each), out=each)  # they may be unchecked
        return binary_kl_divergence(p, q, reduction="none", out=kl, base=options.base, threads=options.threads)

    def _score_binary(self, batch: Batch, block: Block) -> list[Array]:
        options, (a, b) = self.options, block.preds
        kl = scratch("kl", math.prod(block.shape))
        binary_kl_divergence(a, b, reduction="none", out=kl.reshape(block.shape), **options.scoring(block.mask))
        same_top = ((computable(a) > options.even) == (computable(b) > options.even)).ravel()
        return [kl, same_top if block.kept is None else same_top & block.kept]

    def _score_rows(self, batch: Batch, block: Block) -> list[Array]:
        """The KL and the agreement, and both losses if they come cheaper in the same visit."""
        options = self.options
        y = None if batch.y_is_rows or batch.classes <= 32 else block.y
        a, b, kl, same_top = compare_rows(
            y, *block.preds, wanted=block.mask, kind=options.kind, eps=options.eps, check=options.check,
            threads=options.threads, temperature=options.temperature,
        )  # fmt: skip
        found = [
            np.divide(values.ravel(), options.nats, out=scratch(name, values.size), dtype=float)
            for name, values in (("kl", kl), ("a", a), ("b", b))
            if values is not None
        ]
        return [found[0], same_top.ravel(), *found[1:]]

    def _score_top_k(self, batch: Batch, block: Block) -> list[Array]:
        options, (base, rows) = batch.options, block.preds
        kl, same_top, _ = compare_top_k(
            base, rows, wanted=block.mask, kind=options.kind, classes=options.classes, eps=options.eps,
            check=options.check, threads=options.threads,
        )  # fmt: skip
        found = [np.divide(kl.ravel(), options.nats, dtype=float), same_top.ravel()]
        if block.y is None:
            return found
        a, stored = scratch("a", kl.size), options.scoring(block.mask)
        stored.update(kind="loglik", temperature=None)
        LOG_LOSS.score(None, base.label_logprobs, reduction="none", out=a.reshape(block.shape), **stored)
        return [*found, a, self._losses("b", batch, block, rows)]


def _numbers(options: Options, figures: dict[str, Any]) -> dict[str, Any]:
    estimates = figures["estimates"]
    kl, found = estimates.get("kl"), {}
    if kl is not None:
        found = {
            "kl": kl.mean,
            "kl_stderr": figures.get("kl.stderr", kl.stderr),
            "kl_infinite": np.int64(kl.infinite),
            "same_top": estimates["same_top"].mean,
        }
    if "difference" not in estimates:
        return found
    a, b = estimates["log_loss_a"], estimates["log_loss_b"]
    evidence = figures.get("_evidence") or Evidence(figures, options.nats)
    return found | {
        "log_loss_a": a.mean,
        "log_loss_b": b.mean,
        "difference": evidence.mean,
        "stderr": evidence.stderr,
        "interval": evidence.interval,
        "perplexity_a": np.exp(a.mean * options.nats),
        "perplexity_b": np.exp(b.mean * options.nats),
        "perplexity_ratio": np.exp(evidence.mean * options.nats),
        "bits_per_byte_a": bits_per_byte(a.mean * options.nats, figures),
        "bits_per_byte_b": bits_per_byte(b.mean * options.nats, figures),
        "impossible_a": np.int64(a.infinite),
        "impossible_b": np.int64(b.infinite),
        "_evidence": evidence,
    }


def _names_of_columns(columns: dict[str, Any]) -> tuple[str, str]:
    a, b = columns.get("pred_a"), columns.get("pred_b")
    return (a, b) if isinstance(a, str) and isinstance(b, str) and a and b and a != b else ("a", "b")


def _comparison(options: Options, figures: dict[str, Any]) -> Comparison:
    estimates = figures["estimates"]
    names = options.names or _names_of_columns(figures["columns"])
    derived: dict[str, Any] = {"names": names, "base": options.base}
    if "kl" in estimates:
        derived["kl_quantiles"] = estimates["kl"].quantiles()
    if "difference" in estimates:
        derived["interval"] = tuple(map(float, figures["interval"]))
        derived["delta_p"] = {
            "mean": estimates["delta_p"].mean,
            "rms": math.sqrt(estimates["delta_p_squared"].mean),
            "quantiles": estimates["delta_p"].quantiles(SIGNED_LEVELS),
        }
    return result_from(Comparison, figures | derived)
