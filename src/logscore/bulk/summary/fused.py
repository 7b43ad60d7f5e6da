"""Binary scores cost less than storing them, so the tally finds them itself unless something else will read them."""

from collections.abc import Callable
from typing import Any

from logscore._errors import BadSample
from logscore.bulk.summary.batch import Batch

LEAST_SAMPLES = 1 << 15


def can_fuse(batch: Batch, per_sample: bool) -> bool:
    options = batch.options
    is_wanted = per_sample or batch.cluster or options.multilabel or batch.lengths is not None
    is_wanted = is_wanted or (len(batch.preds) > 1 and batch.weights is not None)  # for the differences' squares
    is_binary = not batch.classes and batch.y is not None and options.kind in ("probs", "logits")
    return batch.count >= LEAST_SAMPLES and is_binary and not options.temperature and not is_wanted


class OnDemand(dict[str, Any]):
    """Per-sample values, which are found only if one is asked for."""

    def __init__(self, batch: Batch, score: Callable[[], dict[str, Any]]) -> None:
        self._batch, self._score = batch, score

    def __missing__(self, name: str) -> Any:
        try:
            self.update(values := self._score())
        except BadSample as bad:
            self._batch.refuse(bad)
        return values[name]
