"""Two models' rows scored in one visit: both log losses, the KL and whether they agree on the likeliest class."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logscore._driver.driver import Measure
from logscore._errors import BadSample

Array = NDArray[Any]

COMPARISON = Measure("comparison", "pred_a", "pred_b")  # for each sample, gives the KL and then each by-product
LOG_LOSS = Measure("log_loss", "y", "pred")


class RowComparison(NamedTuple):
    loss_a: Array | None
    loss_b: Array | None
    kl: Array
    same_top: Array


def compare_rows(
    y: Array | None,
    pred_a: Array,
    pred_b: Array,
    *,
    wanted: Array | None = None,
    kind: str = "probs",
    axis: int = -1,
    labels: Iterable[Any] | None = None,
    eps: float | None = None,
    check: bool = True,
    threads: int | None = None,
    temperature: float | None = None,
    classes: int | None = None,
) -> RowComparison:
    """Per-sample values in nats. Where the boolean `wanted` is False, a sample is not read and its values are 0."""
    options: dict[str, Any] = {"kind": kind, "axis": axis, "eps": eps, "check": check, "threads": threads}
    options |= {"temperature": temperature, "classes": classes}
    kl, same_top, *log_totals = COMPARISON.score(pred_a, pred_b, reduction="none", sample_weight=wanted, **options)
    same_top = same_top > 0 if wanted is None else (same_top > 0) & wanted
    if y is None:
        return RowComparison(None, None, kl, same_top)

    def log_loss(name: str, pred: Array, weights: Array | None) -> Array:
        try:
            losses: Array = LOG_LOSS.score(y, pred, reduction="none", sample_weight=weights, labels=labels, **options)
        except BadSample as bad:
            raise bad.replace(argument=name if bad.argument == "pred" else bad.argument) from None
        return losses

    def loss_of(name: str, pred: Array, log_total: Array) -> Array:
        by_index = labels is None and y.dtype.kind in "iu" and y.shape == kl.shape and pred.ndim == y.ndim + 1
        if not (by_index and kind == "logits" and eps is None and pred_a.shape == pred_b.shape):
            return log_loss(name, pred, wanted)
        losses, sound = _losses_from_totals(y, np.moveaxis(pred, axis, -1)[..., :classes], log_total, kl, temperature)
        if wanted is not None:
            sound &= wanted
        rest = ~sound if wanted is None else ~sound & wanted
        return np.where(sound, losses, log_loss(name, pred, rest) if rest.any() else 0)

    loss_a, loss_b = loss_of("pred_a", pred_a, log_totals[0]), loss_of("pred_b", pred_b, log_totals[1])
    return RowComparison(loss_a, loss_b, kl, same_top)


def _losses_from_totals(
    y: Array, logits: Array, log_total: Array, kl: Array, temperature: float | None
) -> tuple[Array, Array]:
    """The losses, and where the subtraction has kept their digits."""
    known = (y >= 0) & (y < logits.shape[-1])
    labelled = np.take_along_axis(logits, np.where(known, y, 0).astype(np.intp)[..., None], -1)[..., 0]
    with np.errstate(invalid="ignore", over="ignore"):
        losses = log_total - labelled.astype(np.float64) / (temperature or 1)
        # The total of pred_b is built on that of pred_a, so its error grows as the two rows part.
        sound = known & (losses >= np.minimum(0.25 + 3 * kl, 1))
        sound &= np.abs(log_total) < losses * (1000 * float(np.finfo(kl.dtype).eps) / np.finfo(np.float64).eps)
        return losses.astype(kl.dtype), sound
