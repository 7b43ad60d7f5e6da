"""What Evaluator and Comparer share: batches go in block by block, all or nothing, and summaries merge."""

import math
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import index as as_index
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logscore import measures
from logscore._errors import BadSample
from logscore._kernels import driver
from logscore._kernels.team import default_threads
from logscore.bulk.batch import Batch, Block
from logscore.bulk.options import Options
from logscore.bulk.totals import Form, Scores, Totals

Array = NDArray[Any]

MOST_WORST = 1_000_000
SERIAL_SAMPLES = 1 << 15
BLOCK_SAMPLES = 1 << 18  # so that per-sample values stay in the cache
LARGEST_BLOCK = 1 << 20
BLOCK_LABEL_VALUES = 1 << 22  # rows of labels are converted a block at a time

_scratch = threading.local()


def scratch(name: str, count: int) -> Array:
    """Memory that this thread keeps for its blocks, since touching fresh memory costs more than scoring."""
    arrays: dict[str, Array] = vars(_scratch)
    if len(arrays.get(name, ())) < count:
        arrays[name] = np.empty(count)
    return arrays[name][:count]


@contextmanager
def _uninterrupted(wanted: bool) -> Iterator[None]:
    """Holds Ctrl-C back for the moment that it takes to change a summary, which it would leave half changed."""
    handler = wanted and threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT)
    if not callable(handler):
        yield
        return
    held = []
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


def _store(named: dict[str, Array], outputs: dict[str, Array], start: int, count: int) -> None:
    for name, values in named.items():
        if name not in outputs:
            outputs[name] = np.empty(count, values.dtype)
        outputs[name][start : start + len(values)] = values


class Summary:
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
                with _uninterrupted(True):
                    totals.absorb(other._totals, self.options.threads or default_threads())
                    self._totals = totals
        return self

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
        threads = 1 if batch.count < SERIAL_SAMPLES else self.options.threads or default_threads()
        outputs: dict[str, Array] | None = None if out is None else {}
        with self._lock:
            totals = self._totals_for(form)
            # One block is checked before any of it is added. Several are gathered apart, in case a later one fails.
            size = self._block_size(batch, outputs is not None)
            target = Totals(form, totals.tally.roles, totals.worst) if self._totals and batch.count > size else totals
            first = target.seen if start is None else start
            for block in batch.blocks(size):
                try:
                    scores = self._score(batch, block, threads, outputs is not None)
                    with _uninterrupted(target is self._totals):
                        target.add(batch, block, scores, first, threads)
                        target.positioned |= start is not None
                except BadSample as bad:
                    batch.refuse(bad)
                if outputs is not None:
                    _store(scores.named, outputs, block.start, batch.count)
            if target is not totals:
                with _uninterrupted(True):
                    totals.absorb(target, threads)
            if batch.count:
                self._totals = totals
        if out is not None and outputs:
            out.update({name: values.reshape(batch.given_shape) for name, values in outputs.items()})

    def _block_size(self, batch: Batch, per_sample: bool) -> int:
        size = LARGEST_BLOCK if self._totals and batch.count <= LARGEST_BLOCK else BLOCK_SAMPLES
        return min(size, max(1, BLOCK_LABEL_VALUES // batch.classes)) if batch.y_is_rows else size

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

    def _score(self, batch: Batch, block: Block, threads: int, per_sample: bool) -> Scores:
        raise NotImplementedError
