"""The running summary of one model's predictions."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore._docstrings import with_shared_parameters
from logscore.bulk.output.results import Report
from logscore.bulk.summary.accumulator import Form, Scores
from logscore.bulk.summary.base import LARGEST_BLOCK, SERIAL_SAMPLES, Summary
from logscore.bulk.summary.batch import Batch, Block, computable
from logscore.bulk.summary.by import split_by
from logscore.bulk.summary.moments import Moments
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.statistics import Reading, result_from
from logscore.bulk.summary.tally import Role
from logscore.bulk.summary.totals import ACCUMULATORS

LOSS = Role.SPREAD | Role.SKETCHED | Role.RANKED


class Evaluator(Summary):
    """Takes predictions a batch at a time and gives a `Report`. It can be pickled, and merged with another.

    Examples
    --------
    >>> first, second = Evaluator().update([1, 0], [0.9, 0.2]), Evaluator().update([1], [0.6])
    >>> round(first.merge(second).result().log_loss, 4)
    0.2798
    """

    __module__ = "logscore"  # the name that a pickle stores
    PER_SAMPLE = ("log_loss",)

    @with_shared_parameters
    def update(
        self,
        y: Any,
        pred: Any,
        *,
        sample_weight: Any = None,
        by: Any = None,
        cluster: Any = None,
        ids: Any = None,
        start: int | None = None,
        out: dict[str, NDArray[Any]] | None = None,
    ) -> Self:
        """Add a batch. If it is refused, the summary stays as it was.

        Parameters
        ----------
        y, pred : array_like
            The labels and the predictions, as for `log_loss`.
        out : dict, optional
            Receives the per-sample "log_loss".
        {shared}

        Returns
        -------
        self
        """
        if y is None:
            raise TypeError("y is None, but a log loss needs labels")
        arguments = {"y": y, "pred": pred, "sample_weight": sample_weight}
        self._update(arguments | split_by(by) | {"cluster": cluster, "ids": ids}, start, out)
        return self

    def result(self) -> Report:
        """The report of all the samples so far. More may be added afterwards."""
        return self._result(Reading(_numbers, _report))

    @staticmethod
    def _roles(kind: str, form: Form) -> dict[str, int]:
        if form.classes:
            return {"log_loss": LOSS}
        predicted = Role.LOG_ODDS if kind == "logits" else Role.SUMMED
        return {"log_loss": LOSS, "observed": Role.ZERO_OR_ONE, "predicted": predicted}

    def _scores_in_tally(self, batch: Batch, per_sample: bool) -> bool:
        """Then no other accumulator could see the losses."""
        if batch.count < SERIAL_SAMPLES or batch.classes or batch.by or batch.cluster or per_sample:
            return False
        layout = self._layout(Form(0, labelled=True, grouped=False, clustered=False))
        return self.options.kind != "counts" and [kind for kind in ACCUMULATORS if kind.applies(layout)] == [Moments]

    def _block_size(self, batch: Batch, per_sample: bool) -> int:
        keeps_all = batch.weights is None and batch.ignored is None
        if self._scores_in_tally(batch, per_sample):  # nothing is stored for a sample, unless some are left out
            return LARGEST_BLOCK * (4 if keeps_all else 1)
        return super()._block_size(batch, per_sample)

    def _score(self, batch: Batch, block: Block, threads: int, per_sample: bool) -> Scores:
        options = self.options
        binary = {} if batch.classes else {"observed": block.y, "predicted": computable(block.preds[0])}
        if block.kept is None and self._scores_in_tally(batch, per_sample):
            return Scores({"log_loss": None} | binary, fused=(options.eps or 0, 1 / options.nats, options.check))
        return Scores({"log_loss": self._losses("a", batch, block, block.preds[0])} | binary)


def _numbers(options: Options, figures: dict[str, Any]) -> dict[str, Any]:
    estimates = figures["estimates"]
    loss, entropy, calibration = estimates["log_loss"], figures.get("label_entropy"), None
    if "observed" in estimates:
        observed = np.float64(estimates["observed"].mean)
        entropy = -observed * np.log(observed) - (1 - observed) * np.log1p(-observed)
        calibration = estimates["predicted"].mean / np.where(observed, observed, np.nan)
    nats = loss.mean * options.nats
    return {
        "log_loss": loss.mean,
        "stderr": figures.get("log_loss.stderr", loss.stderr),
        "perplexity": np.exp(nats),
        "normalized_entropy": None if entropy is None else nats / np.where(entropy, entropy, np.nan),
        "calibration": calibration,
        "impossible": np.int64(loss.infinite),
    }


def _report(options: Options, figures: dict[str, Any]) -> Report:
    return result_from(
        Report, figures | {"quantiles": figures["estimates"]["log_loss"].quantiles(), "base": options.base}
    )
