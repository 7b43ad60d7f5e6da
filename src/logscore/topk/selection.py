"""Makes a TopK of logits."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from logscore._docstrings import with_shared_parameters
from logscore._driver.driver import class_count, merge_unlisted
from logscore._errors import BadInput, BadSample, Option
from logscore._inputs.arrays import as_array
from logscore.topk import checks
from logscore.topk.blocks import LOG_LOSS, Array, blocks, normalise, output_type, placed
from logscore.topk.table import TopK, settings_of


@with_shared_parameters
def top_k(
    logits: ArrayLike,
    k: int,
    *,
    y: ArrayLike | None = None,
    shift: bool = False,
    mask: ArrayLike | None = None,
    ignore_index: int | None = None,
    temperature: float | None = None,
    classes: int | None = None,
    threads: int | None = None,
) -> TopK:
    """Each sample's k likeliest classes and the mass of the others, to compare other models with later.

    Parameters
    ----------
    logits : array_like
        Of shape (..., K). Log-probabilities are logits too.
    k : int
        How many classes to list. Of equal logits, the first class leads.
    y : array_like, optional
        The true class indices. They are stored with their log-probabilities, listed or not.
    {shared}

    Returns
    -------
    TopK
        With shift=True, its last sample axis is one shorter than that of the logits.

    Examples
    --------
    >>> top_k([[0.0, 3.0, 1.0, 2.0]], 2).indices.tolist()
    [[1, 3]]
    """
    settings = settings_of(shift, ignore_index, temperature, classes)
    rows = as_array(logits, "logits")
    if rows.ndim < 1 + shift or rows.shape[-1] < 2:
        raise BadInput(
            f"logits has shape {rows.shape}, but needs (..., {'positions, ' * shift}classes), with at least two classes"
        )
    vocabulary = class_count(classes, rows.shape[-1], "logits")
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= vocabulary:
        raise BadInput(f"k must be a whole number from 1 to the {vocabulary} classes of logits, not {k!r}")
    labels, kept = _samples(y, mask, rows.shape[:-1], shift, ignore_index)
    rows = rows[..., :-1, :vocabulary] if shift else rows[..., :vocabulary]

    shape, dtype = rows.shape[:-1], output_type(rows)
    indices, logs = np.empty((*shape, k), np.int32), np.empty((*shape, k + 1), dtype)
    options: dict[str, Any] = {"temperature": temperature, "threads": threads}
    for block in blocks(shape, k):
        wanted = None if kept is None else kept[block]
        with placed(block), np.errstate(over="ignore"):
            merged = merge_unlisted(rows[block], "logits", indices[block], wanted, selects=True, **options)
            normalise(merged, wanted, threads)
            logs[block] = merged
        indices[block][logs[block][..., :-1] == -np.inf] = checks.PADDING
        del merged  # so that the next block gets its pages, and faults none in

    arrays = {"indices": indices, "_logs": logs, "labels": labels, "mask": kept}
    if labels is not None:
        try:
            arrays["label_logprobs"] = 0 - LOG_LOSS.score(labels, rows, "logits", "none", kept, **options)
        except BadSample as bad:  # the logits have passed, so it is a label
            index = (*bad.index[:-1], bad.index[-1] + 1) if shift else bad.index
            cure = ("if it marks samples to leave out, pass ", Option("ignore_index", int(labels[bad.index])))
            raise bad.replace(index=index, cure=cure if labels[bad.index] < 0 else ()) from None
    return TopK._unchecked(arrays, settings, vocabulary)


def _samples(
    y: ArrayLike | None, mask: ArrayLike | None, shape: tuple[int, ...], shift: bool, ignore_index: int | None
) -> tuple[Array | None, Array | None]:
    """The labels, and which samples count, after any shift."""
    labels = None if y is None else checks.of_shape(checks.integers(y, "y"), "y", shape).astype(np.int64)
    kept = None if mask is None else checks.truths(mask, shape)
    if shift:
        labels = None if labels is None else labels[..., 1:]
        kept = None if kept is None else kept[..., 1:] & kept[..., :-1]
    if ignore_index is None:
        return labels, kept
    if labels is None:
        raise BadInput(Option("ignore_index"), " needs the labels, ", Option("y"))
    return labels, np.asarray((labels != ignore_index) & (True if kept is None else kept))
