"""The running summary of two models' predictions for the same samples."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore._comparison import compare_rows
from logscore._kernels import driver
from logscore._kernels.tally import Role, compare_losses
from logscore.bulk.batch import Batch, Block, computable
from logscore.bulk.options import Options
from logscore.bulk.results import Comparison
from logscore.bulk.statistics import LEVELS, GroupResults, Part, Statistics, exp
from logscore.bulk.student import critical_value
from logscore.bulk.summary import Summary, scratch
from logscore.bulk.totals import Form, Scores

Array = NDArray[Any]

# The KL and the agreement; with labels also both losses, their difference, and delta p and its square.
UNLABELLED = (Role.SPREAD | Role.SKETCHED | Role.RANKED, Role.ZERO_OR_ONE)
LABELLED = (*UNLABELLED, Role.SUMMED, Role.SUMMED, Role.SPREAD, Role.SPREAD | Role.SKETCHED, Role.SQUARED)
SIGNED_LEVELS = (0.0, 0.001, *LEVELS[1:])


class Comparer(Summary):
    """Takes two models' predictions a batch at a time and gives a `Comparison`. It can be pickled and merged."""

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
        """Add a batch, as `Evaluator.update` does. With y=None only the divergence is found.

        Samples with the same `cluster` count as one independent unit in the standard errors. `out` receives the
        per-sample "kl" and "same_top", and with labels "log_loss_a", "log_loss_b", "difference" and "delta_p".
        """
        preds = {"pred_a": pred_a, "pred_b": pred_b}
        self._update(Batch(self.options, y, preds, sample_weight, by, cluster, ids), start, out)
        return self

    def result(self) -> Comparison:
        with self._lock:
            statistics = Statistics(self._totals)
        groups = GroupResults(statistics, partial(_comparison, self.options, {})) if statistics.numbers else {}
        return _comparison(self.options, groups, statistics.part(0))

    def _roles(self, form: Form) -> tuple[int, ...]:
        return LABELLED if form.labelled else UNLABELLED

    def _score(self, batch: Batch, block: Block, threads: int, per_sample: bool) -> Scores:
        kl, same_top, *losses = self._score_rows(batch, block) if batch.classes else self._score_binary(block)
        if block.y is None:
            return Scores([kl, same_top], [kl], {"kl": kl, "same_top": same_top})
        a, b = losses or [self._losses(name, batch, block, pred) for name, pred in zip("ab", block.preds, strict=True)]
        difference, delta_p = scratch("difference", len(a)), scratch("delta_p", len(a))
        compare_losses(a, b, self.options.nats, difference, delta_p, threads)
        named = {"log_loss_a": a, "log_loss_b": b, "difference": difference, "kl": kl, "delta_p": delta_p}
        return Scores(
            [kl, same_top, a, b, difference, delta_p, delta_p], [kl, difference], named | {"same_top": same_top}
        )

    def _score_binary(self, block: Block) -> list[Array]:
        options, (a, b) = self.options, block.preds
        kl = scratch("kl", math.prod(block.shape))
        driver.binary_kl_divergence.score(
            a, b, options.kind, "none", block.mask, options.base, -1, None, None, options.eps, options.check,
            kl.reshape(block.shape), options.threads,
        )  # fmt: skip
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


def _comparison(options: Options, groups: Any, part: Part) -> Comparison:
    kl, same_top, *labelled = part.columns
    fields: dict[str, Any] = {}
    if labelled:
        a, b, difference, delta_p, squared = labelled
        stderr = difference.stderr if part.clusters is None else part.clustered_stderrs[1]
        margin = stderr * critical_value((part.clusters or part.samples) - 1)
        fields = {
            "log_loss_a": a.mean,
            "log_loss_b": b.mean,
            "difference": difference.mean,
            "stderr": stderr,
            "interval": (difference.mean - margin, difference.mean + margin),
            "perplexity_a": exp(a.mean * options.nats),
            "perplexity_b": exp(b.mean * options.nats),
            "perplexity_ratio": exp(difference.mean * options.nats),
            "impossible_a": a.infinite,
            "impossible_b": b.infinite,
            "delta_p": {
                "mean": delta_p.mean,
                "rms": math.sqrt(squared.mean),
                "quantiles": part.quantiles(1, delta_p, SIGNED_LEVELS),
            },
        }
    return Comparison(
        count=part.samples,
        clusters=part.clusters,
        kl=kl.mean,
        kl_stderr=kl.stderr if part.clusters is None else part.clustered_stderrs[0],
        kl_quantiles=part.quantiles(0, kl),
        kl_infinite=kl.infinite,
        same_top=same_top.mean,
        worst=part.worst,
        groups=groups,
        base=options.base,
        _sketches=part.sketches,
        **fields,
    )
