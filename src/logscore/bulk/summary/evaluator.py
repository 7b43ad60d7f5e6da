"""The running summary of one model's predictions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore._docstrings import with_shared_parameters
from logscore._errors import BadSample
from logscore.bulk.output.results import Report
from logscore.bulk.summary.accumulator import Forecast, Form, Scores
from logscore.bulk.summary.base import LARGEST_BLOCK, SERIAL_SAMPLES, Summary, scratch
from logscore.bulk.summary.batch import Batch, Block, computable
from logscore.bulk.summary.by import split_by
from logscore.bulk.summary.forecasts import of_log_odds, of_top_class, of_two_classes
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.statistics import Reading, bits_per_byte, result_from
from logscore.bulk.summary.tally import Role
from logscore.measures import binary_log_loss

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

    def _scores_in_tally(self, batch: Batch, per_sample: bool) -> bool:
        """A binary loss costs less than storing it, unless something besides the tally will read it."""
        is_wanted = per_sample or batch.cluster or self.options.multilabel or batch.lengths is not None
        is_binary = not batch.classes and self.options.kind in ("probs", "logits") and not self.options.temperature
        return batch.count >= SERIAL_SAMPLES and is_binary and not is_wanted

    def _block_size(self, batch: Batch, per_sample: bool) -> int:
        keeps_all = batch.weights is None and batch.ignored is None and not batch.masks
        if self._scores_in_tally(batch, per_sample):  # a sample then takes memory only for its group, or to be left out
            return LARGEST_BLOCK // 2 if batch.by else LARGEST_BLOCK * (4 if keeps_all else 1)
        return super()._block_size(batch, per_sample)

    def _score(self, batch: Batch, block: Block, threads: int, per_sample: bool) -> Scores:
        options, pred = self.options, block.preds[0]
        if batch.classes > 2:
            losses = scratch("a", math.prod(block.shape))
            forecast = of_top_class(batch, block, losses)
            losses = self._losses("a", batch, block, pred) if batch.y_is_rows else losses
            return Scores({"log_loss": losses}, None, forecast)
        if batch.classes:
            return Scores({"log_loss": self._losses("a", batch, block, pred)}, None, of_two_classes(batch, block))
        if block.y is None:
            return Scores({"log_loss": self._losses("a", batch, block, pred)})
        forecast = Forecast(computable(pred), block.y, options.kind == "logits")
        if options.temperature:
            forecast = of_log_odds(forecast.predicted, block.y, options.temperature)
        values = {"observed": forecast.observed, "predicted": forecast.predicted}
        if block.kept is not None or not self._scores_in_tally(batch, per_sample):
            return Scores({"log_loss": self._losses("a", batch, block, pred)} | values, None, forecast)
        if self._totals and not self._is_part and math.prod(block.shape) == batch.count:
            # A bad sample would spoil the tally, so they are checked first.
            binary_log_loss(block.y, pred, reduction="sum", **options.scoring(None))
        on_demand = _OnDemand(values, batch, partial(self._losses, "a", batch, block, pred))
        return Scores(on_demand, (options.eps or 0, 1 / options.nats, options.check), forecast)


class _OnDemand(dict[str, Any]):
    """Per-sample values, where the losses are stored only if they are asked for."""

    def __init__(self, values: dict[str, Any], batch: Batch, score: Callable[[], Any]) -> None:
        super().__init__(values)
        self._batch, self._score = batch, score

    def __missing__(self, name: str) -> Any:
        try:
            return self.setdefault(name, self._score())
        except BadSample as bad:
            self._batch.refuse(bad)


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
