"""The running summary of one model's predictions."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore._docstrings import with_shared_parameters
from logscore.bulk.output.results import Report
from logscore.bulk.summary.accumulator import Forecast, Form, Scores
from logscore.bulk.summary.base import Summary, scratch
from logscore.bulk.summary.batch import Batch, Block, computable
from logscore.bulk.summary.by import split_by
from logscore.bulk.summary.forecasts import of_log_odds, of_top_class, of_two_classes
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.statistics import Reading, bits_per_byte, result_from
from logscore.bulk.summary.tally import Role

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
        mask: Any = None,
        lengths: Any = None,
        start: int | None = None,
        out: dict[str, NDArray[Any]] | None = None,
    ) -> Self:
        """Add a batch. If it is refused, the summary stays as it was.

        Parameters
        ----------
        y, pred : array_like
            The labels and the predictions, as for `log_loss`. Under kind="loglik", `pred` may have a list of any
            length for each document.
        out : dict, optional
            Receives the per-sample "log_loss".
        {shared}

        Returns
        -------
        self
        """
        arguments = {"y": y, "pred": pred, "sample_weight": sample_weight, "mask": mask, "lengths": lengths}
        self._update(arguments | split_by(by) | {"cluster": cluster, "ids": ids}, start, out)
        return self

    def result(self) -> Report:
        """The report of all the samples so far. More may be added afterwards."""
        return self._result(Reading(Report, _numbers, _report))

    @staticmethod
    def _roles(kind: str, form: Form) -> dict[str, int]:
        if form.classes or kind == "loglik":
            return {"log_loss": LOSS}
        predicted = Role.LOG_ODDS if kind == "logits" else Role.SUMMED
        return {"log_loss": LOSS, "observed": Role.ZERO_OR_ONE, "predicted": predicted}

    def _score(self, batch: Batch, block: Block, threads: int) -> Scores:
        options, pred = self.options, block.preds[0]
        if batch.classes > 2:
            losses = scratch("a", math.prod(block.shape))
            forecast = of_top_class(batch, block, losses)
            losses = self._losses("a", batch, block, pred) if batch.y_is_rows else losses
            return Scores({"log_loss": losses}, forecast)
        if batch.classes:
            return Scores({"log_loss": self._losses("a", batch, block, pred)}, of_two_classes(batch, block))
        if block.y is None:
            return Scores({"log_loss": self._losses("a", batch, block, pred)})
        forecast = Forecast(computable(pred), block.y, options.kind == "logits")
        if options.temperature:
            forecast = of_log_odds(forecast.predicted, block.y, options.temperature)
        values = {"observed": forecast.observed, "predicted": forecast.predicted}
        return Scores({"log_loss": self._losses("a", batch, block, pred)} | values, forecast)


def _numbers(options: Options, figures: dict[str, Any]) -> dict[str, Any]:
    estimates = figures["estimates"]
    loss, entropy, calibration = estimates["log_loss"], figures.get("label_entropy"), figures.get("calibration")
    if "observed" in estimates:
        observed = estimates["observed"].mean
        rare = np.minimum(observed, 1 - observed)
        entropy = 0 - rare * np.log(rare + 5e-324) - (1 - rare) * np.log1p(-rare)  # 0 log 0 is 0
        calibration = _ratio(estimates["predicted"].mean, observed)
    nats = loss.mean * options.nats
    found = {
        "log_loss": loss.mean,
        "stderr": figures.get("log_loss.stderr", loss.stderr),
        "perplexity": np.exp(nats),
        "bits_per_byte": bits_per_byte(nats, figures),
        "normalized_entropy": None if entropy is None else _ratio(nats, entropy),
        "calibration": calibration,
        "impossible": np.int64(loss.infinite),
    }
    if "recalibrated" not in figures or entropy is None:
        return found
    # Predicting the mean is a recalibration too, and so is leaving the predictions alone, unless they are floored.
    uncertainty = entropy / options.nats
    least = np.minimum(figures["recalibrated"] / options.nats, uncertainty)
    least = least if options.eps else np.minimum(least, loss.mean)
    return found | {
        "uncertainty": uncertainty,
        "discrimination": uncertainty - least,
        "miscalibration": loss.mean - least,
    }


def _ratio(numerator: Any, denominator: Any) -> Any:
    """NaN where the denominator is 0."""
    return numerator / (
        np.where(denominator, denominator, np.nan) if isinstance(denominator, np.ndarray) else denominator or np.nan
    )


def _report(options: Options, figures: dict[str, Any]) -> Report:
    return result_from(
        Report, figures | {"quantiles": figures["estimates"]["log_loss"].quantiles(), "base": options.base}
    )
