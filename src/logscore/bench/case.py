"""A workload at one size: its data, the calls to time, and the answer that they must give."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

import logscore
from logscore.bench.data import IGNORED, Array, draw_block, repeat
from logscore.bench.twins import rescale, twin_of
from logscore.bench.workloads import HALF_DTYPES, Workload

Call = Callable[[], Any]


class WrongAnswer(Exception):
    """A contender's answer is not the float64 twin's."""


class Case:
    def __init__(self, workload: Workload, values: int, seed: int = 0) -> None:
        self.workload = workload
        self.samples = max(1, values // (workload.classes or 1))
        self.output_dtype = np.dtype("float64" if workload.dtype == "float64" else "float32")
        self._block, self._block_weights = draw_block(workload, self.samples, seed)
        self.arguments = [repeat(block, self.samples, workload.layout) for block in self._block]
        self.weights = None if self._block_weights is None else repeat(self._block_weights, self.samples)

    def logscore_call(self, threads: int | None = None) -> Call:
        workload = self.workload
        # Defaults are left out, as a user would leave them: keywords show in the time of a small call.
        options: dict[str, Any] = {}
        if workload.kind != "probs":
            options["kind"] = (workload.kind,) * 2 if workload.measure == "cross_entropy" else workload.kind
        if workload.reduction != "mean":
            options["reduction"] = workload.reduction
        if workload.weights:
            options["sample_weight"] = self.weights
        if workload.ignore_index:
            options["ignore_index"] = IGNORED
        if threads:
            options["threads"] = threads
        return partial(getattr(logscore, workload.measure), *self.arguments, **options)

    def numpy_call(self) -> Call:
        """The twin on this case's data. Weights and ignored samples are applied only in the reference."""
        twin, arguments = twin_of(self.workload), self.arguments
        scores: Call = partial(twin, *arguments)
        if self.workload.dtype in HALF_DTYPES:
            scores = partial(self._widened, twin)
        if self.workload.reduction == "none":
            return scores
        if self.workload.measure == "perplexity":
            return lambda: np.exp(scores().mean())
        return lambda: scores().mean()

    def _widened(self, twin: Callable[..., Array]) -> Array:
        first = int(self.workload.labelled)
        return twin(*self.arguments[:first], *(half.astype(np.float32) for half in self.arguments[first:]))

    @cached_property
    def _reference(self) -> Array:
        """From the float64 twin on the block alone, which every other sample repeats. Per sample, just the block."""
        workload = self.workload
        arguments = [block.astype(np.float64) for block in self._block]
        weights = np.ones(len(arguments[0])) if self._block_weights is None else self._block_weights
        if workload.labelled:
            kept = arguments[0] != IGNORED
            arguments[0], weights = np.where(kept, arguments[0], 0).astype(np.intp), weights * kept
        elif workload.classes and workload.kind == "probs":
            arguments = [rescale(rows) for rows in arguments]
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.where(weights > 0, weights * twin_of(workload)(*arguments), 0)
        if workload.reduction == "none":
            return scores
        whole, rest = divmod(self.samples, len(scores))
        repeats = whole + (np.arange(len(scores)) < rest)
        mean = (repeats * scores).sum() / (repeats * weights).sum()
        return np.array([np.exp(mean) if workload.measure == "perplexity" else mean])

    def check(self, answer: Any, *, strict: bool = True) -> None:
        """Raise `WrongAnswer` unless `answer` is right.

        `strict` asks for logscore's accuracy, as far as the twin can tell. Without it, a plain formula or a rough
        float32 logarithm passes too, so that no fast peer is left out on a technicality.
        """
        expected, double = self._reference, self.output_dtype == np.float64
        if strict:
            # The square root is what rounding the inputs does to a small divergence; the constant is the twin's error.
            rounding = 16 * np.finfo(self.output_dtype).eps * np.sqrt(np.abs(expected))
            tolerance = (1e-11 if double else 1e-5) * np.abs(expected) + rounding + 1e-13
        else:
            tolerance = (1e-9 if double else 1e-2) * (np.abs(expected) + 0.01)
        answer = np.atleast_1d(np.asarray(answer))
        shape = (self.samples if self.workload.reduction == "none" else 1,)
        if answer.shape != shape:
            raise WrongAnswer(f"{self.workload}: shape {answer.shape}, expected {shape}")
        for start in range(0, len(answer), len(expected)):
            part = answer[start : start + len(expected)]
            right = np.abs(part - expected[: len(part)]) <= tolerance[: len(part)]
            if not right.all():
                index = int(right.argmin())
                raise WrongAnswer(f"{self.workload}: {part[index]} at {start + index}, expected {expected[index]}")

    def checked_calls(self, threads: int | None = None) -> dict[str, Call]:
        """logscore's call and NumPy's, each warmed up and found right."""
        calls = {"logscore": self.logscore_call(threads), "NumPy": self.numpy_call()}
        for name, call in calls.items():
            self.check(call(), strict=name == "logscore")
        return calls
