"""Reads and checks the arrays of a TopK that comes from outside: from an API, a GPU or a file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from logscore._driver.cures import TOLERANCE
from logscore._driver.driver import whole_shape
from logscore._errors import BadInput, BadSample, Option, Words
from logscore._inputs.arrays import as_array, objects_to_floats
from logscore._inputs.frames import is_a
from logscore._inputs.tensors import widen
from logscore.topk.blocks import Array, output_type

PADDING = -1
LEAVE_OUT = ("leave it out with ", Option("mask"))


def refuse(
    argument: str, wrong: Array, fault: Callable[[tuple[int, ...]], str], cure: Words = (), *, in_rows: bool = False
) -> None:
    """Raises for the first place that is wrong."""
    if wrong.any():
        place = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        raise BadSample(argument, place[:-1] if in_rows else place, fault(place), cure)


def numbers(values: object, name: str) -> Array:
    array = widen(as_array(values, name))
    if array.dtype.type.__name__ == "bfloat16":
        return array.astype(np.float32)
    return array if array.dtype.kind in "biuf" else objects_to_floats(array, name)


def integers(values: object, name: str) -> Array:
    array = numbers(values, name)
    if array.dtype.kind == "f":
        is_whole = (np.abs(array) < np.float64(2**53)) & (array == np.floor(array))
        refuse(name, ~is_whole, lambda at: f"is {array[at]}, not a class index")
    return array.astype(np.int64) if array.dtype.kind in "bf" else array


def of_shape(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    if array.shape != shape:
        raise BadInput(f"{name} has shape {array.shape}, but the samples have shape {shape}")
    return array


def broadcasts(array: Array, name: str, shape: tuple[int, ...]) -> None:
    if array.ndim > len(shape) or whole_shape([shape, array.shape]) != shape:
        raise BadInput(f"{name} has shape {array.shape}, which does not match the samples' shape {shape}")


def truths(mask: object, shape: tuple[int, ...]) -> Array:
    array = of_shape(numbers(mask, "mask"), "mask", shape)
    refuse("mask", (array != 0) & (array != 1), lambda at: f"is {array[at]}, but a mask is 1 or, for padding, 0")
    return np.asarray(array != 0)


def _padded(rows: Any, filler: float) -> tuple[Any, list[int] | None]:
    """A list of rows that differ in length, filled to the longest; and their lengths."""
    rows = rows.to_list() if is_a(rows, "pandas", "Series") or is_a(rows, "polars", "Series") else rows
    if not isinstance(rows, list | tuple) or not all(row is None or hasattr(row, "__len__") for row in rows):
        return rows, None
    rows = [() if row is None else row for row in rows]  # as an API gives the first token
    lengths = list(map(len, rows))
    longest = max(lengths, default=0)
    return [row if len(row) == longest else [*row, *[filler] * (longest - len(row))] for row in rows], lengths


def listed_rows(indices: Any, logprobs: Any, mask: object) -> tuple[Array, Array, Array | None]:
    """Copies in falling order, with the padding last."""
    (indices, counts), (logprobs, lengths) = _padded(indices, PADDING), _padded(logprobs, -np.inf)
    if counts and lengths and len(counts) == len(lengths):
        differ = np.not_equal(counts, lengths)
        refuse("logprobs", differ, lambda at: f"has {lengths[at[0]]} values for {counts[at[0]]} indices")
    indices, logprobs = numbers(indices, "indices"), numbers(logprobs, "logprobs")
    if indices.dtype.kind in "bf":  # a frame pads with NaN
        indices = integers(np.where(np.isnan(indices), PADDING, indices), "indices")
    if indices.shape != logprobs.shape or not indices.ndim or not indices.shape[-1]:
        raise BadInput(f"indices and logprobs must both have shape (..., k), not {indices.shape} and {logprobs.shape}")
    kept = None if mask is None else truths(mask, indices.shape[:-1])
    padding = (logprobs == -np.inf) | ((indices < 0) & np.isnan(logprobs))
    if kept is not None:
        padding |= ~kept[..., None]
    wrong = ~padding & ((indices < 0) | (indices >= 2**31))
    cure = ("padding has a log-probability of -inf",)
    refuse("indices", wrong, lambda at: f"has {indices[at]}, which is no class", cure, in_rows=True)
    refuse("logprobs", ~padding & np.isnan(logprobs), lambda at: f"has nan for class {indices[at]}", in_rows=True)
    empty = padding.all(-1)
    refuse("logprobs", empty if kept is None else empty & kept, lambda _: "lists no class", LEAVE_OUT)

    indices, logprobs = indices.astype(np.int32, order="C"), logprobs.astype(output_type(logprobs), order="C")
    indices[padding], logprobs[padding] = PADDING, -np.inf
    rising = np.sort(indices)
    repeats = (rising[..., 1:] == rising[..., :-1]) & (rising[..., 1:] != PADDING)
    refuse("indices", repeats, lambda at: f"lists class {rising[at]} twice", in_rows=True)
    if (logprobs[..., 1:] > logprobs[..., :-1]).any():
        order = np.argsort(-logprobs, kind="stable")
        indices, logprobs = np.take_along_axis(indices, order, -1), np.take_along_axis(logprobs, order, -1)
    return indices, logprobs, kept


def tail_of(logprobs: Array, tail: object, kept: Array | None) -> Array:
    """The given tail, or else what the listed classes leave of 1."""
    counts = True if kept is None else kept
    with np.errstate(all="ignore"):
        # A top class near 1 would round away what the others leave.
        rest = -np.expm1(logprobs[..., 0], dtype=np.float64) - np.exp(logprobs[..., 1:], dtype=np.float64).sum(-1)
        logs = np.log(np.maximum(rest, 0)) if tail is None else of_shape(numbers(tail, "tail"), "tail", rest.shape)
        total = 1 - rest + np.exp(logs, dtype=np.float64)
    what = "has probabilities that" + ("" if tail is None else ", with its tail,")
    wrong = counts & ~(np.abs(total - 1) <= TOLERANCE)
    cure = ("a TopK holds natural logarithms of probabilities, and top_k makes one of logits",)
    refuse("logprobs", wrong, lambda at: f"{what} sum to {total[at]:.7g}, not to 1 within {TOLERANCE:.0%}", cure)
    return np.where(counts, logs, -np.inf).astype(logprobs.dtype)


def labelled(labels: object, label_logprobs: object, logprobs: Array, kept: Array | None) -> dict[str, Array]:
    if labels is None and label_logprobs is None:
        return {}
    if labels is None or label_logprobs is None:
        raise BadInput(Option("labels"), " and ", Option("label_logprobs"), " go together")
    counts, shape = True if kept is None else kept, logprobs.shape[:-1]
    classes = of_shape(integers(labels, "labels"), "labels", shape).astype(np.int64)
    logs = of_shape(numbers(label_logprobs, "label_logprobs"), "label_logprobs", shape)
    refuse("labels", counts & (classes < 0), lambda at: f"is {classes[at]}, which is no class", LEAVE_OUT)
    refuse("label_logprobs", counts & ~(logs <= 0), lambda at: f"is {logs[at]}, but a log-probability is at most 0")
    return {"labels": classes, "label_logprobs": np.where(counts, logs, 0).astype(logprobs.dtype)}


def within(indices: Array, classes: int, owner: str) -> None:
    if indices.max(initial=0) >= classes:
        fault = f"but the class indices of {owner} are 0 to {classes - 1}"
        refuse("indices", indices >= classes, lambda at: f"has {indices[at]}, {fault}", in_rows=True)
