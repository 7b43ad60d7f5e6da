"""What Evaluator and Comparer share: batches go in block by block, all or nothing, and summaries merge."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from operator import index as as_index
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore import _threads, measures
from logscore._errors import BadSample
from logscore._kernels import driver
from logscore._kernels.tally import TASK_SAMPLES
from logscore.bulk.batch import Batch, Block, Options
from logscore.bulk.totals import Form, Scores, Totals

Array = NDArray[Any]

MOST_WORST = 1_000_000
BLOCK_SAMPLES = 1 << 20
BLOCK_LABEL_VALUES = 1 << 22  # rows of labels are converted a block at a time

_scratch = threading.local()


def scratch(name: str, count: int) -> Array:
    """Memory that this thread keeps for its blocks, since touching fresh memory costs more than scoring."""
    arrays: dict[str, Array] = vars(_scratch)
    if len(arrays.get(name, ())) < count:
        arrays[name] = np.empty(count)
    return arrays[name][:count]


@cache
def _is_fork(pid: int) -> bool:
    return _threads.is_forked() or pid != _FIRST_PID


_FIRST_PID = os.getpid()


def in_parallel(work: Callable[[], None], threads: int) -> None:
    """Run what may start OpenMP threads."""
    if threads > 1 and _is_fork(os.getpid()):
        _threads.run_on_fresh_thread(work)
    else:
        work()


class Summary:
    _counts_classes = False

    def __init__(
        self,
        *,
        kind: measures.Kind = "probs",
        labels: Iterable[Any] | None = None,
        ignore_index: object = None,
        eps: float | None = None,
        base: float | None = None,
        axis: int = -1,
        check: bool = True,
        threads: int | None = None,
        worst: int = 10,
    ) -> None:
        """The options are those of `log_loss`. `worst` is how many of the worst samples to list."""
        measures.log_loss(0, (1.0, 0.0), kind=kind, eps=eps, base=base, threads=threads)  # checks them
        if isinstance(labels, str | bytes | set | frozenset):
            raise TypeError(f"labels must be a sequence with one label per class, not a {type(labels).__name__}")
        if not 0 <= as_index(worst) <= MOST_WORST:
            raise ValueError(f"worst must be from 0 to {MOST_WORST:,}, not {worst!r}")
        names = None if labels is None else tuple(labels)
        self.options = Options(kind, names, ignore_index, eps, base, axis, check, threads, as_index(worst))
        self._totals: Totals | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> tuple[Options, Totals | None]:
        return self.options, self._totals

    def __setstate__(self, state: tuple[Options, Totals | None]) -> None:
        (self.options, self._totals), self._lock = state, threading.RLock()

    def __copy__(self) -> Self:
        return self.empty_like().merge(self)

    @property
    def seen(self) -> int:
        """Samples given so far, with those that were ignored or had weight 0."""
        return 0 if self._totals is None else self._totals.seen

    def empty_like(self, **overrides: Any) -> Self:
        """A new summary with the same options, except those given."""
        return type(self)(**vars(self.options) | overrides)

    def merge(self, other: Self) -> Self:
        """Add the samples of `other`. They follow this summary's own, unless `start` has placed them."""
        if type(other) is not type(self):
            raise TypeError(f"only another {type(self).__name__} can be merged, not {type(other).__name__}")
        # Parts may be read differently and still be scored alike.
        theirs = replace(other.options, threads=self.options.threads, check=self.options.check, axis=self.options.axis)
        if theirs != self.options:
            name = next(name for name, value in vars(self.options).items() if value != getattr(theirs, name))
            values = f"{getattr(self.options, name)!r} and {getattr(theirs, name)!r}"
            raise ValueError(f"summaries that differ in {name} cannot be merged: they have {values}")
        if other is self:
            raise ValueError("a summary cannot be merged with itself")
        first, second = sorted((self, other), key=id)
        with first._lock, second._lock:
            if other._totals is not None:
                totals = self._totals_for(other._totals.form)
                self._absorb(totals, other._totals)
                self._totals = totals
        return self

    def _absorb(self, totals: Totals, other: Totals) -> None:
        threads = self.options.threads or driver.default_threads()
        in_parallel(partial(totals.absorb, other, threads), threads)

    def _totals_for(self, form: Form) -> Totals:
        if self._totals is None:
            return Totals(form, self._roles(form), self.options.worst)
        if form != self._totals.form:
            raise ValueError(f"these samples have {form}, but the earlier ones had {self._totals.form}")
        return self._totals

    def _update(self, batch: Batch, start: int | None, out: dict[str, Array] | None) -> None:
        if start is not None and not 0 <= as_index(start) < 1 << 62:
            raise ValueError(f"start must be the index of a sample, not {start!r}")
        form = Form(batch.classes, batch.y is not None, batch.by is not None, batch.cluster is not None)
        threads = 1 if batch.count < 2 * TASK_SAMPLES else self.options.threads or driver.default_threads()
        size = max(1, BLOCK_LABEL_VALUES // batch.classes) if batch.y_is_rows else BLOCK_SAMPLES
        size = min(size, BLOCK_SAMPLES)
        outputs: dict[str, Array] = {}
        with self._lock:
            totals = self._totals_for(form)
            # One block is checked before any of it is added. Several are gathered apart, in case a later one fails.
            apart = batch.count > size and totals is self._totals
            target = Totals(form, totals.tally.roles, totals.worst) if apart else totals
            first = target.seen if start is None else start
            for block in batch.blocks(size):
                try:
                    scores = self._score(batch, block)
                except BadSample as bad:
                    batch.refuse(bad)
                counts_classes = self._counts_classes and batch.classes > 0
                in_parallel(partial(target.add, batch, block, scores, first, counts_classes, threads), threads)
                for name, values in scores.named.items() if out is not None else ():
                    if name not in outputs:
                        outputs[name] = np.empty(batch.count, values.dtype)
                    outputs[name][block.start : block.start + len(values)] = values
            target.positioned |= start is not None
            if apart:
                self._absorb(totals, target)
            if batch.count:
                self._totals = totals
        if out is not None:
            out.update({name: values.reshape(batch.given_shape) for name, values in outputs.items()})

    def _losses(self, name: str, batch: Batch, block: Block, pred: Array) -> Array:
        options, losses = self.options, scratch(name, math.prod(block.shape))
        measure = driver.log_loss if batch.classes else driver.binary_log_loss
        measure.score(
            block.y, pred, options.kind, "none", block.mask, options.base, -1, None, None, options.eps, options.check,
            losses.reshape(block.shape), options.threads,
        )  # fmt: skip
        return losses

    def _roles(self, form: Form) -> tuple[int, ...]:
        raise NotImplementedError

    def _score(self, batch: Batch, block: Block) -> Scores:
        raise NotImplementedError
