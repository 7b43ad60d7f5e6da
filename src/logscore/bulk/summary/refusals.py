"""Lets the measures word what is wrong with a batch, from its arguments as they were given."""

from typing import Any

import numpy as np

from logscore import measures
from logscore._errors import BadSample, Option
from logscore._inputs.arrays import as_array, read
from logscore._inputs.classes import class_columns
from logscore._inputs.frames import column_names
from logscore.bulk.summary.batch import Batch, computable


def _weights(batch: Batch) -> Any:
    """In the samples' shape, with 0 for padding."""
    weights = True if batch.weights is None else computable(batch.weights)
    return np.where(batch.real((), 0).reshape(batch.shape), weights, False) if batch.masks else weights


def _can_stand_alone(batch: Batch, name: str) -> bool:
    """One row as a baseline cannot, nor can a model that has its classes from the other's names."""
    pred, named = batch.given[name], batch.named_classes
    columns = class_columns(column_names(pred))
    is_nameless = batch.options.labels is None and (columns is None or columns.is_made_up)
    borrows_classes = is_nameless and named is not None and named.by_name
    is_row = getattr(batch, "classes", 0) > 0 and len(read(pred, name).shape) == 1
    return len(batch.pred_names) == 1 or not (borrows_classes or is_row)


def _score(batch: Batch, name: str) -> None:
    options, y, is_read = batch.options, batch.given.get("y"), hasattr(batch, "weights")
    weights = _weights(batch) if is_read and (batch.is_cut or batch.masks) else batch.given.get("sample_weight")
    shared: dict[str, Any] = {"kind": options.kind, "reduction": "sum"}
    labelled: dict[str, Any] = shared | {
        "ignore_index": options.ignore_index,
        "eps": options.eps,
        "sample_weight": weights,
    }
    if y is not None and not batch.is_cut and _can_stand_alone(batch, name):
        measures.log_loss(y, batch.given[name], axis=options.axis, labels=options.labels, **labelled)
    elif is_read:
        pred = batch.preds[-(name == "pred_b")]
        if y is not None and batch.is_cut:
            y = batch.y if batch.y_is_rows else batch.fitted(as_array(y), "y")
            measure = measures.LOG_LOSS if batch.classes else measures.BINARY_LOG_LOSS
            measure.score(y, pred, labels=batch.class_names, **labelled)
            return
        counted = 1 if batch.y is None or batch.ignored is None else batch.y != batch.ignored
        shared["sample_weight"] = counted * _weights(batch)
        if options.kind == "loglik":
            measures.log_loss(None, pred, **shared)
        else:
            measures.entropy(pred, **shared) if batch.classes else measures.binary_log_loss(0, pred, **shared)


def _first_bad_sample(batch: Batch, name: str) -> BadSample | None:
    try:
        _score(batch, name)
    except BadSample as bad:
        cure = tuple(Option(name) if part == Option("pred") else part for part in bad.cure)
        return bad.replace(argument=name if bad.argument in ("pred", "p") else bad.argument, cure=cure)
    return None


def worded(batch: Batch, cause: Exception) -> Exception:
    found = [bad for name in batch.pred_names if (bad := _first_bad_sample(batch, name))]
    if not found:
        return cause
    first, logits = min(found, key=lambda bad: bad.index), Option("kind", "logits")
    if len(batch.pred_names) > sum(logits in bad.cure for bad in found) and logits in first.cure:
        first = first.replace(cure=("both models must be of one kind, so if these are logits, convert one",))
    return batch.as_given(first)
