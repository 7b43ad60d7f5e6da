"""What Evaluator and Comparer share: batches go in block by block, all or nothing, and summaries merge."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds enums, at a third of a small update
import math
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from operator import index as as_index
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from logscore import measures
from logscore._docstrings import with_shared_parameters
from logscore._driver.driver import class_count
from logscore._driver.team import default_threads
from logscore._errors import BadInput, BadSample, Option
from logscore._inputs.labels import label_list
from logscore.bulk.output.base import Result
from logscore.bulk.summary import keys, stored, version_0
from logscore.bulk.summary.accumulator import Forecast, Form, Layout, Scores
from logscore.bulk.summary.batch import Batch, Block, computable
from logscore.bulk.summary.fused import OnDemand, can_fuse
from logscore.bulk.summary.margins import margin_of, regrouped
from logscore.bulk.summary.multilabel import Multilabel
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.statistics import Reading, Statistics
from logscore.bulk.summary.tally import as_outcomes
from logscore.bulk.summary.totals import Totals

Array = NDArray[Any]

MOST_WORST = 1_000_000
SERIAL_SAMPLES = 1 << 15
BLOCK_SAMPLES = 1 << 18  # so that per-sample values stay in the cache
LARGEST_BLOCK = 1 << 20
BLOCK_LABEL_VALUES = 1 << 22  # rows of labels are converted a block at a time
SOUND_SAMPLE = np.array(0), np.array([1.0, 0.0])  # of every kind
OF_READING = ("threads", "check", "axis", "shift")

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


class Summary:
    PER_SAMPLE: ClassVar[tuple[str, ...]]  # the values that `out` receives, if they are found
    _is_part = False  # of a source, and so thrown away if an update fails
    _is_shared = True  # several threads may work on it

    @with_shared_parameters
    def __init__(
        self,
        *,
        kind: measures.LossKind = "probs",
        labels: Iterable[Any] | None = None,
        ignore_index: object = None,
        eps: float | None = None,
        base: float | None = None,
        axis: int = -1,
        check: bool = True,
        threads: int | None = None,
        worst: int = 10,
        multilabel: bool = False,
        names: Iterable[str] | None = None,
        shift: bool = False,
        temperature: float | None = None,
        classes: int | None = None,
    ) -> None:
        """Begins an empty summary.

        Parameters
        ----------
        {shared}
        """
        sample = (None, SOUND_SAMPLE[0]) if kind == "loglik" else SOUND_SAMPLE
        measures.log_loss(
            *sample, kind=kind, eps=eps, base=base, threads=threads, temperature=temperature
        )  # checks them
        if classes is not None and class_count(classes, 1 << 62, "pred") < 2:
            raise BadInput(Option("classes"), " must be at least 2")
        if not 0 <= as_index(worst) <= MOST_WORST:
            raise ValueError(f"worst must be from 0 to {MOST_WORST:,}, not {worst!r}")
        named = None if labels is None else tuple(label_list(labels))
        models = None if names is None else self._checked_names(names)
        self.options = Options(
            kind, named, ignore_index, eps, base, axis, check, threads, as_index(worst), bool(multilabel), models,
            bool(shift), temperature, classes,
        )  # fmt: skip
        self._sharer: weakref.ref[Summary] | None = None  # which holds the same totals, for the margins of a result
        self._totals: Totals | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return stored.state_of(self.options, self._totals)

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):
            state = version_0.migrated(state, self._roles)
        if state["version"] > stored.VERSION:
            raise ValueError(
                f"this summary was stored by a newer logscore, in format {state['version']}; "
                f"this one reads formats up to {stored.VERSION}, so upgrade it"
            )
        try:
            Summary.__init__(self, **state["options"])
            if state["totals"] is not None:
                self._totals = stored.totals_from(state["totals"], self._layout(Form(**state["totals"]["form"])))
        except (ValueError, TypeError, KeyError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"this stored summary is damaged: {cause}") from None

    def __copy__(self) -> Self:
        return self.empty_like().merge(self)

    @property
    def seen(self) -> int:
        """Samples given so far, with those that were ignored or had weight 0."""
        return 0 if self._totals is None else self._totals.seen

    @property
    def _group_count(self) -> int:
        return 0 if self._totals is None else len(self._totals.groups)

    @property
    def _takes_documents(self) -> bool:
        return self._totals is not None and self._totals.layout.form.documents

    def _note_inputs(self, inputs: dict[str, Any]) -> None:
        """For a source, which knows more about what was read than the batches show."""
        if self._totals is not None:
            self._totals.inputs = inputs

    def _place_within(self, shape: tuple[int, ...], corner: tuple[int, ...], whole: tuple[int, ...]) -> None:
        """For the summary of one chunk of an array, so that its worst samples are counted in the whole."""
        if self._totals is not None:
            self._totals.moments.place_within(shape, corner, whole)
            self._totals.positioned = True

    def _relocate(self, place: Callable[[Array], Array]) -> None:
        """For a source whose batches were flat, and which knows the positions of their samples."""
        if self._totals is not None:
            self._totals.moments.notebook.relocate(place)

    def _merge_groups(self, values_of: Callable[[list[Any]], list[Any]]) -> None:
        """For a source in which one key may be spelled in several ways."""
        if self._totals is not None and len(set(values := values_of(self._totals.groups.keys))) < len(values):
            names, threads = self._totals.layout.form.by_names, self.options.threads or default_threads()
            self._totals = regrouped(self._totals, self._totals.groups.keys, values, names, threads)

    def empty_like(self, **overrides: Any) -> Self:
        """A new summary with the same options, except those given."""
        return type(self)(**vars(self.options) | overrides)

    def merge(self, other: Self) -> Self:
        """Add the samples of another summary. They follow this one's own, unless `start` has placed them.

        Parameters
        ----------
        other : Evaluator or Comparer
            Of the same class and options. It is left as it is.

        Returns
        -------
        self
        """
        if type(other) is not type(self):
            raise TypeError(f"only another {type(self).__name__} can be merged, not {type(other).__name__}")
        # Parts may be read differently and still be scored alike.
        theirs = replace(other.options, **{name: getattr(self.options, name) for name in OF_READING})
        if theirs != self.options:
            name = next(name for name, value in vars(self.options).items() if value != getattr(theirs, name))
            values = f"{getattr(self.options, name)!r} and {getattr(theirs, name)!r}"
            raise ValueError(f"summaries that differ in {name} cannot be merged: they have {values}")
        if other is self:
            raise ValueError("a summary cannot be merged with itself")
        first, second = sorted((self, other), key=id)
        with first._lock, second._lock:
            if other._totals is not None:
                self._stop_sharing()
                totals = self._totals_for(other._totals.layout.form)
                with _uninterrupted(True):
                    totals.merge(other._totals, self.options.threads or default_threads())
                    self._totals = totals
        return self

    def _layout(self, form: Form) -> Layout:
        return Layout(form, self._roles(self.options.kind, form), self.options.worst)

    def _totals_for(self, form: Form) -> Totals:
        if self._totals is None:
            return Totals(self._layout(form))
        if form != self._totals.layout.form:
            raise ValueError(f"these samples have {form}, but the earlier ones had {self._totals.layout.form}")
        return self._totals

    def _update(self, arguments: dict[str, Any], start: int | None, out: dict[str, Array] | None) -> None:
        if start is not None and not 0 <= as_index(start) < 1 << 62:
            raise ValueError(f"start must be the index of a sample, not {start!r}")
        if out is not None and not isinstance(out, MutableMapping):
            raise TypeError(f"out must be a dict, which receives an array for each value, not {type(out).__name__}")
        given = {name: value for name, value in arguments.items() if value is not None or name.startswith("pred")}
        multilabel = Multilabel(given) if self.options.multilabel else None
        with self._lock, multilabel.naming_columns() if multilabel else nullcontext():
            self._stop_sharing()
            given = multilabel.arguments if multilabel else given
            earlier = (self._totals.classes, self._totals.groups) if self._totals else (None, keys.Groups())
            batch = Batch(given, self.options, *earlier)
            outputs = self._add(batch, start, per_sample=out is not None)
        if out is not None:
            out.update({name: values.reshape(batch.given_shape) for name, values in outputs.items()})

    def _add(self, batch: Batch, start: int | None, per_sample: bool) -> dict[str, Array]:
        if batch.shape == (0,) and not batch.rows and self.options.kind == "loglik":  # of values or of lists
            return {name: np.empty(0) for name in self.PER_SAMPLE if name not in ("kl", "same_top")}
        given = batch.y is not None, batch.by is not None, batch.cluster is not None
        temperature = None if batch.top_k is None else batch.options.temperature or 1
        of_tokens = batch.documents is not None, batch.lengths is not None, temperature
        totals = self._totals_for(Form(batch.classes, *given, batch.by_names, self.options.multilabel, *of_tokens))
        threads = 1 if batch.count < SERIAL_SAMPLES else self.options.threads or default_threads()
        outputs: dict[str, Array] = {}
        # One block is checked before any of it is added. Several are gathered apart, in case a later one fails.
        size = self._block_size(batch, is_fused := can_fuse(batch, per_sample))
        target = totals.empty_like() if self._totals and batch.count > size and not self._is_part else totals
        origin = target.origin_of(batch, start)
        may_be_too_many = batch.by is not None and batch.count > keys.MOST_GROUPS
        for block in batch.blocks(size):
            if may_be_too_many and len(target.groups) > keys.MOST_GROUPS // 16:
                may_be_too_many = False
                keys.check_codes_ahead(
                    each.by.codes[... if each.kept is None else each.kept] for each in batch.blocks(size) if each.by
                )
            try:
                scores = (self._fused if is_fused and block.kept is None else self._score)(batch, block, threads)
            except BadSample as bad:
                batch.refuse(bad)
            if block.lengths is not None:
                scores.values["length"] = block.lengths
            for name in filter(scores.values.__contains__, self.PER_SAMPLE) if per_sample else ():
                values = scores.values[name]
                if name not in outputs:
                    outputs[name] = np.empty(batch.count, values.dtype)
                outputs[name][block.start : block.start + len(values)] = values
            with _uninterrupted(target is self._totals and not self._is_part):
                target.add(batch, block, scores, origin, threads, self._is_shared)
                target.positioned |= start is not None
        if target is not totals:
            with _uninterrupted(True):
                totals.merge(target, threads)
        if not batch.count and batch.rows:  # empty sequences
            totals.count_rows(batch.rows)
        if batch.rows:
            self._totals = totals
        return outputs

    def _result[R: Result](self, reading: Reading[R]) -> R:
        with self._lock:
            has_margins = self._totals is not None and len(self._totals.layout.form.by_names) > 1
            return Statistics(
                self._totals, self.options, reading, self._shared()._margin if has_margins else None
            ).result()

    def _shared(self) -> Summary:
        """A snapshot that copies nothing unless this summary changes while a result still needs it."""
        sharer = self._sharer() if self._sharer else None
        if sharer is None:
            sharer = self.empty_like()
            sharer._totals, sharer._lock, self._sharer = self._totals, self._lock, weakref.ref(sharer)
        return sharer

    def _stop_sharing(self) -> None:
        if self._sharer and self._sharer() and self._totals:
            own = Totals(self._totals.layout)
            own.merge(self._totals, self.options.threads or default_threads())
            self._totals = own
        self._sharer = None

    def _margin[R: Result](self, names: tuple[str, ...], reading: Reading[R]) -> R:
        assert self._totals is not None
        with self._lock:
            totals = margin_of(self._totals, names, self.options.threads or default_threads())
        return Statistics(totals, self.options, reading, self._margin).result()

    def _block_size(self, batch: Batch, is_fused: bool) -> int:
        if is_fused:  # a sample then takes memory only for its group, or to be left out
            keeps_all = batch.weights is None and batch.ignored is None and not batch.masks
            return LARGEST_BLOCK // 2 if batch.by else LARGEST_BLOCK * (4 if keeps_all else 1)
        size = LARGEST_BLOCK if self._totals and batch.count <= LARGEST_BLOCK else BLOCK_SAMPLES
        if self.options.multilabel:  # no row is cut
            return max(size, batch.shape[1])
        return min(size, max(1, BLOCK_LABEL_VALUES // batch.classes)) if batch.y_is_rows else size

    def _fused(self, batch: Batch, block: Block, threads: int) -> Scores:
        assert block.y is not None
        if self._totals and not self._is_part and math.prod(block.shape) == batch.count:
            for pred in block.preds:  # a bad sample would spoil the tally, so they are checked first
                measures.binary_log_loss(block.y, pred, reduction="sum", **batch.options.scoring(None))
        y, preds = as_outcomes(block.y) if block.by else block.y, list(map(computable, block.preds))  # quicker to sort
        forecast = Forecast(preds[0], y, self.options.kind == "logits") if len(preds) == 1 else None
        return Scores(OnDemand(batch, lambda: self._score(batch, block, threads).values), forecast, (y, *preds))

    def _losses(self, name: str, batch: Batch, block: Block, pred: Array) -> Array:
        losses = scratch(name, math.prod(block.shape))
        measure = measures.LOG_LOSS if batch.classes or block.y is None else measures.BINARY_LOG_LOSS
        measure.score(
            block.y, pred, reduction="none", out=losses.reshape(block.shape), **batch.options.scoring(block.mask)
        )
        return losses

    @staticmethod
    def _checked_names(names: Iterable[str]) -> tuple[str, str]:
        raise BadInput(Option("names"), " is for the two models of a comparison")

    @staticmethod
    def _roles(kind: str, form: Form) -> dict[str, int]:
        raise NotImplementedError

    def _score(self, batch: Batch, block: Block, threads: int) -> Scores:
        raise NotImplementedError
