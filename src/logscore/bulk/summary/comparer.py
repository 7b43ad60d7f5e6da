"""The running summary of two models' predictions for the same samples."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore._docstrings import with_shared_parameters
from logscore._driver.comparison import compare_rows
from logscore.bulk.output.results import Comparison
from logscore.bulk.summary.accumulator import Form, Scores
from logscore.bulk.summary.base import Summary, scratch
from logscore.bulk.summary.batch import Batch, Block, computable
from logscore.bulk.summary.moments import LEVELS
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.statistics import result_from
from logscore.bulk.summary.student import critical_value
from logscore.bulk.summary.tally import Role, compare_losses
from logscore.measures import binary_kl_divergence, exp_or_inf

Array = NDArray[Any]

UNLABELLED: dict[str, int] = {"kl": Role.SPREAD | Role.SKETCHED | Role.RANKED, "same_top": Role.ZERO_OR_ONE}
LABELLED: dict[str, int] = UNLABELLED | {
    "log_loss_a": Role.SUMMED,
    "log_loss_b": Role.SUMMED,
    "difference": Role.SPREAD,
    "delta_p": Role.SPREAD | Role.SKETCHED,
    "delta_p_squared": Role.SQUARED,
}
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
        start: int | None = None,
        out: dict[str, Array] | None = None,
    ) -> Self:
        """Add a batch. If it is refused, the summary stays as it was.

        Parameters
        ----------
        y : array_like or None
            The labels. With None, only the divergence is found.
        pred_a, pred_b : array_like
            The two models' predictions, as for `log_loss`.
        out : dict, optional
            Receives the per-sample "kl" and "same_top", and with labels "log_loss_a", "log_loss_b", "difference" and
            "delta_p".
        {shared}

        Returns
        -------
        self
        """
        arguments = {"y": y, "pred_a": pred_a, "pred_b": pred_b, "sample_weight": sample_weight}
        self._update(arguments | {"by": by, "cluster": cluster, "ids": ids}, start, out)
        return self

    def result(self) -> Comparison:
        """The comparison of all the samples so far. More may be added afterwards."""
        return self._result(_comparison)

    @staticmethod
    def _roles(kind: str, form: Form) -> dict[str, int]:
        return LABELLED if form.labelled else UNLABELLED

    def _score(self, batch: Batch, block: Block, threads: int, per_sample: bool) -> Scores:
        kl, same_top, *losses = self._score_rows(batch, block) if batch.classes else self._score_binary(block)
        values = {"kl": kl, "same_top": same_top}
        if block.y is None:
            return Scores(values)
        a, b = losses or [self._losses(name, batch, block, pred) for name, pred in zip("ab", block.preds, strict=True)]
        difference, delta_p = scratch("difference", len(a)), scratch("delta_p", len(a))
        compare_losses(a, b, self.options.nats, difference, delta_p, threads)
        values |= {"log_loss_a": a, "log_loss_b": b, "difference": difference}
        return Scores(values | {"delta_p": delta_p, "delta_p_squared": delta_p})

    def _score_binary(self, block: Block) -> list[Array]:
        options, (a, b) = self.options, block.preds
        kl = scratch("kl", math.prod(block.shape))
        binary_kl_divergence(a, b, reduction="none", out=kl.reshape(block.shape), **options.scoring(block.mask))
        even = 0.5 if options.kind == "probs" else 0
        same_top = ((computable(a) > even) == (computable(b) > even)).ravel()
        return [kl, same_top if block.kept is None else same_top & block.kept]

    def _score_rows(self, batch: Batch, block: Block) -> list[Array]:
        """The KL and the agreement, and both losses if they come cheaper in the same visit."""
        options = self.options
        y = None if batch.y_is_rows or batch.classes <= 32 else block.y
        a, b, kl, same_top = compare_rows(
            y, *block.preds, wanted=block.mask, kind=options.kind, eps=options.eps, check=options.check,
            threads=options.threads,
        )  # fmt: skip
        found = [
            np.divide(values.ravel(), options.nats, out=scratch(name, values.size), dtype=float)
            for name, values in (("kl", kl), ("a", a), ("b", b))
            if values is not None
        ]
        return [found[0], same_top.ravel(), *found[1:]]


def _comparison(options: Options, figures: dict[str, Any]) -> Comparison:
    estimates = figures["estimates"]
    stderrs = figures.get("clustered_stderrs") or {name: each.stderr for name, each in estimates.items()}
    kl = estimates["kl"]
    derived = {
        "kl": kl.mean,
        "kl_stderr": stderrs["kl"],
        "kl_quantiles": kl.quantiles(),
        "kl_infinite": int(kl.infinite),
        "same_top": estimates["same_top"].mean,
        "base": options.base,
    }
    if "difference" in estimates:
        a, b, delta_p = estimates["log_loss_a"], estimates["log_loss_b"], estimates["delta_p"]
        difference = estimates["difference"].mean
        margin = stderrs["difference"] * critical_value(figures.get("clusters", figures["count"]) - 1)
        derived |= {
            "log_loss_a": a.mean,
            "log_loss_b": b.mean,
            "difference": difference,
            "stderr": stderrs["difference"],
            "interval": (difference - margin, difference + margin),
            "perplexity_a": exp_or_inf(a.mean * options.nats),
            "perplexity_b": exp_or_inf(b.mean * options.nats),
            "perplexity_ratio": exp_or_inf(difference * options.nats),
            "impossible_a": int(a.infinite),
            "impossible_b": int(b.infinite),
            "delta_p": {
                "mean": delta_p.mean,
                "rms": math.sqrt(estimates["delta_p_squared"].mean),
                "quantiles": delta_p.quantiles(SIGNED_LEVELS),
            },
        }
    return result_from(Comparison, figures | derived)
