"""Temperature scaling."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import ArrayLike

from logscore._docstrings import with_shared_parameters
from logscore._driver.driver import Gradient, Measure
from logscore._errors import BadInput
from logscore.gradient import masked

LOG_LOSS = Measure("log_loss", "y", "logits")
FARTHEST = math.log(1e6) - 1e-12  # of the logarithm of a temperature that the measures take
LAST_STEP = 1e-6  # the secant method's error is then far smaller
TOO_HOT = "the log loss is least at the highest, as when the logits are huge, mask a label or are worse than chance"
TOO_COLD = "the log loss is least at the lowest, as when every label has the largest logit, or one that ties with it"


@with_shared_parameters
def fit_temperature(
    y: ArrayLike,
    logits: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    axis: int = -1,
    labels: Iterable[Any] | None = None,
    ignore_index: object = None,
    classes: int | None = None,
    threads: int | None = None,
) -> float:
    """The temperature at which `log_loss(y, logits, kind="logits")` is least.

    Above 1, the model was too confident. It is an error if no temperature from 1e-6 to 1e6 is best.

    Parameters
    ----------
    y, logits : array_like
        The labels and the predictions, as for `log_loss`.
    mask : array_like, optional
        In the samples' shape. 0 marks padding, which is left out.
    {shared}

    Returns
    -------
    float

    Examples
    --------
    >>> round(fit_temperature([1, 1, 1, 0], [2.0, 2.0, 2.0, 2.0]), 4)  # so that the odds are 3 to 1
    1.8205
    """
    weights = masked(sample_weight, mask, logits, axis, may_be_binary=True)
    names = None if labels is None else list(labels)

    def slope(coldness: float) -> float:
        """Of the loss by 1 / temperature, in which it is convex. `coldness` is the logarithm of that."""
        temperature, request = math.exp(-coldness), Gradient("temperature")
        options: dict[str, Any] = {"threads": threads, "temperature": temperature, "classes": classes}
        found: float = LOG_LOSS.score(
            y, logits, "logits", "mean", weights, None, axis, names, ignore_index, gradient=request, **options
        )
        if found == math.inf:
            raise BadInput("the log loss is infinite at every temperature, since the logits rule out a sample's label")
        return found * temperature

    return math.exp(-_root(slope))


def _root(slope: Callable[[float], float]) -> float:
    """Where a rising function turns positive: first between two ever wider steps, and then by secants."""
    at, value = 0.0, slope(0.0)
    step = -0.5 if value > 0 else 0.5
    while True:
        before, earlier = at, value
        at = min(max(at + step, -FARTHEST), FARTHEST)
        if at == before:
            raise BadInput(f"no temperature from 1e-6 to 1e6 is best: {TOO_HOT if step < 0 else TOO_COLD}")
        value, step = slope(at), 2 * step
        if (value > 0) != (earlier > 0):
            break
    low, high = sorted((before, at))
    steps = [math.inf, math.inf]
    while high - low > LAST_STEP**2:
        step = value * (before - at) / (value - earlier) if value != earlier else math.inf
        if abs(step) < LAST_STEP and abs(at - before) < 0.01:
            return at + step
        if not (low < at + step < high and abs(step) < steps[-2] / 2):
            step = (low + high) / 2 - at
        before, earlier, at = at, value, at + step
        value = slope(at)
        low, high = (low, at) if value > 0 else (at, high)
        steps.append(abs(step))
    return at
