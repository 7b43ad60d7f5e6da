"""The running summary of one model's predictions."""

import math
from functools import partial
from typing import Any, Self

from numpy.typing import NDArray

from logscore._kernels.tally import Role
from logscore.bulk.batch import Batch, Block, computable
from logscore.bulk.options import Options
from logscore.bulk.results import Report
from logscore.bulk.statistics import GroupResults, Part, Statistics, exp
from logscore.bulk.summary import LARGEST_BLOCK, SERIAL_SAMPLES, Summary
from logscore.bulk.totals import Form, Scores

LOSS = Role.SPREAD | Role.SKETCHED | Role.RANKED


class Evaluator(Summary):
    """Takes predictions a batch at a time and gives a `Report`. It can be pickled, and merged with another."""

    def update(
        self,
        y: Any,
        pred: Any,
        *,
        sample_weight: Any = None,
        by: Any = None,
        ids: Any = None,
        start: int | None = None,
        out: dict[str, NDArray[Any]] | None = None,
    ) -> Self:
        """Add a batch, read as `log_loss` reads it. If it is refused, the summary stays as it was.

        `by` holds each sample's group, and `ids` its name in the list of the worst. `start` is the index of the
        batch's first sample, by default the number seen so far. `out` receives the per-sample "log_loss".
        """
        if y is None:
            raise TypeError("y is None, but a log loss needs labels")
        self._update(Batch(self.options, y, {"pred": pred}, sample_weight, by, None, ids), start, out)
        return self

    def result(self) -> Report:
        with self._lock:
            statistics = Statistics(self._totals)
        groups = GroupResults(statistics, partial(_report, self.options, {})) if statistics.numbers else {}
        return _report(self.options, groups, statistics.part(0))

    def _roles(self, form: Form) -> tuple[int, ...]:
        if form.classes:
            return (LOSS,)
        return LOSS, Role.ZERO_OR_ONE, Role.LOG_ODDS if self.options.kind == "logits" else Role.SUMMED

    def _scores_in_tally(self, batch: Batch, per_sample: bool) -> bool:
        is_binary = not batch.classes and self.options.kind != "counts"
        return is_binary and batch.by is None and not per_sample and batch.count >= SERIAL_SAMPLES

    def _block_size(self, batch: Batch, per_sample: bool) -> int:
        keeps_all = batch.weights is None and batch.ignored is None
        if self._scores_in_tally(batch, per_sample):  # nothing is stored for a sample, unless some are left out
            return LARGEST_BLOCK * (4 if keeps_all else 1)
        return super()._block_size(batch, per_sample)

    def _score(self, batch: Batch, block: Block, threads: int, per_sample: bool) -> Scores:
        options = self.options
        binary = [] if batch.classes else [block.y, computable(block.preds[0])]
        if block.kept is None and self._scores_in_tally(batch, per_sample):
            return Scores([None, *binary], [], {}, scoring=(options.eps or 0, 1 / options.nats, options.check))
        losses = self._losses("a", batch, block, block.preds[0])
        return Scores([losses, *binary], [], {"log_loss": losses}, counts_classes=not binary)


def _report(options: Options, groups: Any, part: Part) -> Report:
    loss, *binary = part.columns
    entropy, calibration = part.label_entropy, None
    if binary:
        observed, predicted = (column.mean for column in binary)
        entropy = 0.0
        if 0 < observed < 1:
            entropy = -observed * math.log(observed) - (1 - observed) * math.log1p(-observed)
        calibration = predicted / observed if observed else math.nan
    return Report(
        count=part.samples,
        log_loss=loss.mean,
        stderr=loss.stderr,
        perplexity=exp(loss.mean * options.nats),
        normalized_entropy=loss.mean * options.nats / entropy if entropy else math.nan,
        calibration=calibration,
        impossible=loss.infinite,
        quantiles=part.quantiles(0, loss),
        worst=part.worst,
        groups=groups,
        base=options.base,
        _sketches=part.sketches,
    )
