"""KL from a TopK to another model's rows, with the unlisted classes counted as one on both sides."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from logscore._driver.cures import TOLERANCE
from logscore._driver.driver import (
    Gradient,
    Measure,
    class_axis,
    class_count,
    eps_of,
    gradient_array,
    listed_kl,
    merge_unlisted,
    unit_of,
    zero_classes_from,
)
from logscore._errors import BadInput, Option
from logscore._inputs.arrays import as_array
from logscore.topk import checks
from logscore.topk.blocks import LOG_LOSS, Array, blocks, normalise, output_type, placed
from logscore.topk.table import TopK

KL_DIVERGENCE = Measure("kl_divergence", "p", "q")
# A float32 sum of probabilities is off by a few units in the last place. Times the gap between the two tails, which is
# about sqrt(2 KL tail) at most, that could cost a KL below this share of the tail its digits.
TINY_SHARE = 2e-3


class TopKComparison(NamedTuple):
    kl: Array
    same_top: Array
    top_class: Array  # of the rows


def compare_top_k(
    base: TopK,
    rows: ArrayLike,
    *,
    wanted: Array | None = None,
    kind: str = "logits",
    temperature: float | None = None,
    classes: int | None = None,
    eps: float | None = None,
    check: bool = True,
    threads: int | None = None,
) -> TopKComparison:
    """Per-sample values in nats, for rows that are already shifted. Where `wanted` or the mask is False, they are 0."""
    array = as_array(rows, "pred_b")
    if base.mask is not None:
        wanted = base.mask if wanted is None else base.mask & wanted
    kl, tops = _divergences(base, array, "pred_b", wanted, kind, temperature, classes, eps, check, threads, True)
    counts = True if wanted is None else wanted
    tops = np.where(counts, tops, 0).astype(np.int64)
    return TopKComparison(kl, (tops == base.indices[..., 0]) & counts, tops)


def kl_from_top_k(
    p: TopK,
    q: ArrayLike,
    kind: Any,
    reduction: str,
    sample_weight: ArrayLike | None,
    base: float | None,
    axis: int,
    eps: float | None,
    check: bool,
    out: Array | None,
    threads: int | None,
    temperature: float | None,
    classes: int | None,
    gradient: Gradient | None = None,
    mask: ArrayLike | None = None,
) -> Any:
    """`kl_divergence`, where p is a TopK. `gradient` is as for `Measure.score`."""
    whole = as_array(q, "q")
    axis = class_axis(whole.shape, axis, whole.ndim, "q")
    rows = np.moveaxis(whole, axis, -1)
    weights = None if sample_weight is None else checks.numbers(sample_weight, "sample_weight")
    is_real = None if mask is None else checks.truths(mask, rows.shape[:-1])
    if p.settings["shift"] and p.shape:
        unshifted = (*p.shape[:-1], p.shape[-1] + 1)
        if rows.shape[:-1] != unshifted:
            raise BadInput(
                "p was made with ",
                Option("shift", True),
                f", so the samples of q must have shape {unshifted}, not {rows.shape[:-1]}",
            )
        rows = rows[..., :-1, :]
        if is_real is not None:  # a token counts if it and the position that predicts it are both real
            is_real = is_real[..., 1:] & is_real[..., :-1]
        if weights is not None and weights.shape[-1:] == unshifted[-1:]:
            weights = weights[..., 1:]
    if weights is not None:
        checks.broadcasts(weights, "sample_weight", p.shape)
    for counts in p.mask, is_real:
        if counts is not None and counts.shape == p.shape:  # rows of another shape are refused below
            weights = counts if weights is None else np.where(counts, weights, 0)
    if out is not None and np.shares_memory(out, rows):
        raise BadInput("out overlaps an input, and inputs are never modified")
    if isinstance(kind, tuple | list) and len(kind) == 2 and kind[0] == "logits":
        kind = kind[1]
    wanted = None if weights is None else weights != 0
    backward = None
    if gradient is not None:
        if gradient.wrt != "q":
            raise BadInput("a TopK has no gradient; KL from one has a gradient by the logits of q alone")
        if kind != "logits":
            raise BadInput("a gradient is by logits, so q needs ", Option("kind", "logits"))
        gradient.out = gradient_array(whole, "q", gradient.out, (whole, weights))
        slopes = np.moveaxis(gradient.out, axis, -1)
        if slopes.shape != rows.shape:  # the last position predicts nothing
            zero_classes_from(slopes, slopes.ndim - 2, rows.shape[-2])
            slopes = slopes[..., :-1, :]
        with np.errstate(all="ignore"):  # bad weights are refused when the values are added up
            factors = _shares(weights, p.shape, reduction == "mean") * (unit_of(base) * gradient.scale)
            upstream = factors if gradient.upstream is None else factors * gradient.upstream
        backward = Gradient(out=slopes, upstream=upstream)
    kl, _ = _divergences(p, rows, "q", wanted, kind, temperature, classes, eps, check, threads, False, backward)
    # A loglik's loss is its negative, so this applies the weights, the base and the reduction.
    return LOG_LOSS.score(None, -kl, "loglik", reduction, weights, base, check=check, out=out, threads=threads)


def _shares(weights: Array | None, shape: tuple[int, ...], is_mean: bool) -> Array:
    """Each sample's part in the result."""
    shares = np.broadcast_to(np.asarray(1 if weights is None else weights, np.float64), shape)
    if not is_mean:
        return shares
    scaled: Array = shares / shares.max(initial=0)
    return scaled / float(scaled.sum())


def _settled(base: TopK, rows: Array, name: str, temperature: float | None, classes: int | None) -> tuple[Array, Any]:
    """The classes to read, and the temperature to read them at."""
    stored = base.settings["temperature"] or 1
    if temperature not in (None, stored):
        raise BadInput(
            Option("temperature", temperature),
            " disagrees with the TopK, which was made with ",
            Option("temperature", stored),
        )
    if not rows.ndim or rows.shape[:-1] != base.shape:
        raise BadInput(
            f"{name} has shape {rows.shape}, but needs a row for each sample of the TopK, of shape {base.shape}"
        )
    count = class_count(base.settings["classes"] if classes is None else classes, rows.shape[-1], name)
    if base.vocabulary is None:
        checks.within(base.indices, count, name)
    elif count != base.vocabulary:
        made = f"the TopK was made of {base.vocabulary} classes"
        if classes is not None:
            raise BadInput(Option("classes", classes), f" disagrees: {made}")
        where = "" if count > base.vocabulary else " to top_k"
        raise BadInput(
            f"{name} has {count} classes, but {made}; if the rest are padding, pass ",
            Option("classes", min(count, base.vocabulary)),
            where,
        )
    return rows[..., :count], None if stored == 1 else stored


def _divergences(
    base: TopK,
    rows: Array,
    name: str,
    wanted: Array | None,
    kind: str,
    temperature: float | None,
    classes: int | None,
    eps: float | None,
    check: bool,
    threads: int | None,
    finds_top: bool,
    backward: Gradient | None = None,
) -> tuple[Array, Any]:
    """The values, and the top classes if `finds_top`."""
    rows, temperature = _settled(base, rows, name, temperature, classes)
    floor, logs = eps_of(eps), base._logs
    options: dict[str, Any] = {"temperature": temperature, "check": check, "threads": threads}
    kl, tops = np.empty(base.shape, output_type(rows, logs)), np.empty(base.shape) if finds_top else None
    if base.indices.shape[-1] >= rows.shape[-1]:
        # Where every class is listed, a small tail is what rounding has left.
        logs = np.where(_are_classes(base.indices, rows) | (logs > math.log(TOLERANCE)), logs, -np.inf)
    if backward:
        zero_classes_from(backward.out, rows.ndim - 1, rows.shape[-1])
        backward.out = backward.out[..., : rows.shape[-1]]

    def through_merged_rows(wanted: Array | None, tops: Array | None, in_float64: bool) -> Array:
        """Cuts the rows down to k + 1 logits in float64, for the ordinary KL."""
        values = np.empty_like(kl)
        for block in blocks(base.shape, base.indices.shape[-1]):
            indices = base.indices[block]
            counts = None if wanted is None else np.broadcast_to(wanted, base.shape)[block]
            found = None if tops is None else tops[block]
            with placed(block):
                q = merge_unlisted(
                    rows[block], name, indices, counts, kind=kind, tops=found, in_float64=in_float64, **options
                )
            if floor:
                normalise(q, counts, threads)
                np.maximum(q, math.log(floor), out=q, where=_are_classes(indices, rows))
            KL_DIVERGENCE.score(
                logs[block], q, "logits", "none", counts, check=False, out=values[block], threads=threads
            )
            del q  # so that the next block gets its pages, and faults none in
        return values

    if kind == "logits" and not floor:
        listed_kl(rows, name, base.indices, logs, wanted, kl, tops=tops, gradient=backward, **options)
        doubtful = kl < 0
    else:
        is_rough = kind == "probs" and kl.itemsize < 8
        kl = through_merged_rows(wanted, tops, not is_rough)
        doubtful = (kl < TINY_SHARE * np.exp(base.tail)) & is_rough & (True if wanted is None else wanted)
    if doubtful.any():
        np.copyto(kl, through_merged_rows(np.asarray(doubtful), None, True), where=doubtful)
    return kl, tops


def _are_classes(indices: Array, rows: Array) -> Array:
    """For each listed entry and the tail, whether it stands for any class."""
    return np.concatenate([indices >= 0, (indices >= 0).sum(-1, keepdims=True) < rows.shape[-1]], -1)
