"""Rows of classes as binary forecasts: of class 1 if there are two, and otherwise of the top class being right."""

from typing import Any

import numpy as np

from logscore._driver.driver import Measure
from logscore.bulk.summary.accumulator import Array, Forecast
from logscore.bulk.summary.batch import Batch, Block, computable
from logscore.measures import LOG_LOSS

EVALUATION = Measure("evaluation", "y", "pred")  # for each sample, gives the loss and then each by-product


def _share_of(rows: Array, classes: Array | int) -> Array:
    """Of one-hot or soft labels."""
    rows = computable(rows)
    own = rows[..., classes] if isinstance(classes, int) else np.take_along_axis(rows, classes[..., None], -1)[..., 0]
    return np.divide(own, np.einsum("...i->...", rows, dtype=float), order="C")  # type: ignore[no-any-return]


@np.errstate(over="ignore")
def of_log_odds(log_odds: Array, observed: Array, temperature: float | None) -> Forecast:
    return Forecast(np.divide(log_odds, temperature, dtype=float) if temperature else log_odds, observed, True)


@np.errstate(all="ignore")  # in samples that are left out
def of_two_classes(batch: Batch, block: Block) -> Forecast:
    y: Any = block.y
    rows, positive = computable(block.preds[0]), 1 if batch.slots is None else int(batch.slots[1])
    own, other = rows[..., positive], rows[..., 1 - positive]
    observed = _share_of(y, positive) if batch.y_is_rows else y == positive
    if batch.options.kind == "logits":
        return of_log_odds(np.subtract(own, other, dtype=float, order="C"), observed, batch.options.temperature)
    predicted = np.divide(other, own, dtype=float, order="C")  # the sum of two counts could overflow
    predicted += 1
    return Forecast(np.reciprocal(predicted, out=predicted), observed, False)


def top_classes(y: Array | None, rows: Array, options: dict[str, Any], losses: Array | None) -> tuple[Array, Array]:
    """With their probabilities. `losses` receives those of the labels."""
    labels, mask = np.zeros((), np.int8) if y is None else y, options["sample_weight"]
    _, top, confidence, _ = EVALUATION.score(labels, rows, reduction="none", out=losses, **options)
    unknown = np.isnan(confidence) if mask is None else np.isnan(confidence) & mask
    if unknown.any():  # rows that only the careful form can score
        odd = computable(rows[unknown])
        top[unknown] = odd.argmax(-1)
        shared = {name: options[name] for name in ("kind", "threads", "temperature")}
        own = LOG_LOSS.score(odd.argmax(-1), odd, reduction="none", check=False, **shared)
        confidence[unknown] = np.exp(-own)
    return top, confidence


@np.errstate(all="ignore")
def of_top_class(batch: Batch, block: Block, losses: Array) -> Forecast:
    """Fills in the losses too, unless the labels are rows."""
    y: Any = block.y
    options = batch.options.scoring(block.mask)
    top, confidence = top_classes(None if batch.y_is_rows else y, block.preds[0], options, losses.reshape(block.shape))
    observed = _share_of(y, top.astype(np.intp).clip(0)) if batch.y_is_rows else top == y
    return Forecast(confidence, observed, False, top)
