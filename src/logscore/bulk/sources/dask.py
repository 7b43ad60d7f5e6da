"""Summarises Dask arrays and data frames a chunk at a time, where the chunks are."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from logscore._errors import BadInput, BadSample, Option
from logscore._extras import require
from logscore._inputs.frames import column_names
from logscore.bulk.sources.parts import Part
from logscore.bulk.sources.scheduler import for_tasks, is_dask, merge_delayed
from logscore.bulk.sources.sources import HEAD_ROWS, Frame
from logscore.bulk.summary import reference
from logscore.bulk.summary.base import Summary
from logscore.bulk.summary.by import split_by
from logscore.bulk.summary.multilabel import label_shape
from logscore.bulk.summary.options import Options
from logscore.bulk.summary.shapes import class_axes, classes_last
from logscore.bulk.summary.tokens import PRECEDING, check_same_tokens, check_shape, shifted, unshifted
from logscore.topk import TopK

SHUFFLE = re.compile(r"(disk|p2p)shuffle|hashjoinp2p|shuffle-(transfer|barrier)")  # whose order differs from run to run


class DaskFrame(Frame):
    """Its columns take their roles as those of a frame in memory do."""

    @property
    def has_default_columns(self) -> bool:
        return Frame(self.name, self.frame._meta).has_default_columns

    @cached_property
    def _head(self) -> Any:
        return self.frame.map_partitions(lambda part: part.head(HEAD_ROWS)).partitions[0].compute()

    def _first_rows(self) -> Any:
        return self._head

    def delayed_parts(self, roles: dict[str, Any], with_steps: Callable[[Part], Part]) -> list[Any]:
        """Each becomes a part where its partition lies."""
        make = partial(_part_of, Frame(self.name, self.frame._meta), roles, with_steps)
        # In the frame's own order, since Dask cannot reorder one that has been categorized.
        partitions = self.frame[sorted(self.columns_for(roles), key=self.names.all.index)].to_delayed()
        return [require("dask", "dask").delayed(partial(make, at))(each) for at, each in enumerate(partitions)]


def _part_of(columns: Frame, roles: dict[str, Any], with_steps: Callable[[Part], Part], number: int, rows: Any) -> Part:
    name = f"{columns.name}, partition {number}"
    return with_steps(Part(name, partial(columns.rows_of, [rows], name, roles)))


def _update[S: Summary](template: S, arguments: dict[str, Any]) -> S:
    summary = template.empty_like()
    summary._update(arguments, None, None)
    return summary


def _summarise_chunk[S: Summary](
    template: S, names: list[str], place: tuple[Any, ...], top_k: dict[str, TopK], *chunks: Any
) -> S:
    shape, corner, whole, is_shifted = place
    try:
        summary = _update(template, {"y": None} | top_k | dict(zip(names, chunks, strict=True)))
    except BadSample as bad:
        index = tuple(own + at for own, at in zip(bad.index, corner, strict=True))
        raise unshifted(bad.replace(index=index)) if is_shifted else bad.replace(index=index) from None
    summary._place_within(shape, corner, whole)
    return summary


def _summarise_partition[S: Summary](template: S, names: list[str], number: int, *columns: Any) -> S:
    try:
        return _update(template, {"y": None} | dict(zip(names, columns, strict=True)))
    except BadSample as bad:
        raise bad.replace(argument=f"partition {number}: {bad.argument}") from None


def _together(*parts: Any) -> Any:
    """Dask wants a partition to be a pandas object, so this one has them all in its only cell."""
    return require("pandas", "dask").Series([parts], dtype=object)


def _aligned_parts(arguments: dict[str, Any]) -> list[Any]:
    """Each argument's delayed parts, from one graph.

    Optimised apart, two series of one frame would each get a shuffle of their own, and so an order of their own.
    """
    frames = [name for name, values in arguments.items() if not hasattr(values, "chunks")]
    parts = {name: _delayed_chunks(values) for name, values in arguments.items() if name not in frames}
    if frames:
        options = {"meta": (None, object), "enforce_metadata": False, "align_dataframes": False}
        together = require("dask.dataframe", "dask").map_partitions(_together, *map(arguments.get, frames), **options)
        tuples = together.to_delayed()
        parts |= {name: [each[0][at] for each in tuples] for at, name in enumerate(frames)}
    return [parts[name] for name in arguments]


def _delayed_chunks(array: Any) -> Any:
    return array.to_delayed(optimize_graph=False).ravel()


def _refuse_separate_shuffles(arguments: dict[str, Any]) -> None:
    """An array that was made from a frame has been optimised apart from its siblings already."""
    if not any(is_dask(values) and hasattr(values, "chunks") for values in arguments.values()):
        return
    shuffles = {}
    for name, values in filter(lambda item: is_dask(item[1]), arguments.items()):
        tasks = {key[0] if isinstance(key, tuple) else key for key in values.__dask_graph__()}
        shuffles[name] = frozenset(filter(SHUFFLE.match, map(str, tasks)))
    if len(set(filter(None, shuffles.values()))) > 1:
        raise ValueError(
            f"{' and '.join(name for name, tasks in shuffles.items() if tasks)} come from separate shuffles of data "
            "frames, so their rows may not stand in one order; pass the frame as data=, or persist it first"
        )


def _partition_tasks[S: Summary](summary: S, arguments: dict[str, Any]) -> list[Any]:
    """For collections whose parts have unknown lengths, and so can only be matched part by part."""
    if summary.options.shift:
        raise BadInput(Option("shift", True), " needs arrays of known shape, which shows where each sequence ends")
    for name, values in arguments.items():
        if is_dask(values) and hasattr(values, "chunks") and values.ndim > 1:
            if values.ndim > 2 or summary.options.axis not in (1, -1):
                raise ValueError(f"{name} is among collections of unknown length, so it needs a row per sample")
            arguments[name] = values.rechunk({1: -1})
    counts = {name: getattr(values, "npartitions", None) for name, values in arguments.items()}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count or 'none'}" for name, count in counts.items())
        raise ValueError(f"Dask collections of unknown length need the same partitions, but {found}")
    parts = _aligned_parts(arguments)
    task = require("dask", "dask").delayed(partial(_summarise_partition, for_tasks(summary), list(arguments)))
    return [task(number, *columns) for number, columns in enumerate(zip(*parts, strict=True))]


def _move_classes_last(arrays: dict[str, Any], preds: list[str], options: Options) -> dict[str, tuple[int, ...]]:
    """Returns the shape of one sample in each of the labels and predictions."""
    y_shape = arrays["y"].shape if "y" in arrays else None
    axes = class_axes(y_shape, {name: arrays[name].shape for name in preds}, options)
    most_axes, rows = max(arrays[name].ndim for name in preds), {}
    for name, axis in zip(["y", *preds], axes, strict=True):
        if name in arrays:
            arrays[name], classes = classes_last(arrays[name], axis)
            # With a class axis of length 1, binary predictions are read alike in a chunk of any shape.
            if not classes and name != "y" and most_axes > 1 and options.kind != "loglik":
                arrays[name], classes = arrays[name][..., None], 1
            rows[name] = (classes,) * bool(classes)
    return rows


def _chunk_tasks[S: Summary](summary: S, arguments: dict[str, Any]) -> list[Any]:
    da, shift = require("dask.array", "dask"), summary.options.shift
    base = arguments.pop("pred_a") if isinstance(arguments.get("pred_a"), TopK) else None
    shift = shift if base is None else reference.agreed("shift", shift or None, base.settings["shift"])
    for name, values in arguments.items():
        if column_names(values) is not None:
            cure = "pass an array, with its columns in the order of the classes"
            raise TypeError(f"{name} is a data frame among Dask arrays, whose classes have no names; " + cure)
    arrays = {
        name: values if is_dask(values) else da.from_array(np.asanyarray(values), chunks=-1, name=False)
        for name, values in arguments.items()
    }
    preds = [name for name in arrays if name.startswith("pred")]
    rows: dict[str, tuple[int, ...]] = dict.fromkeys(arrays, ())
    labels = (
        label_shape({name: arrays[name] for name in ["y", *preds] if name in arrays})[1:]
        if summary.options.multilabel
        else ()
    )
    if labels:  # no row is cut
        rows |= {
            name: labels
            for name, each in arrays.items()
            if name in ("y", *preds) or name in ("sample_weight", "mask") and each.ndim > 1
        }
    else:
        rows |= _move_classes_last(arrays, preds, summary.options)
    shapes = {name: array.shape[: array.ndim - len(rows[name])] for name, array in arrays.items()}
    if summary.options.kind == "loglik":
        check_same_tokens({name: shapes[name] for name in preds})
    lead = max(["y", *preds]["y" not in arrays :], key=lambda name: (np.prod(shapes[name]), arrays[name].npartitions))
    whole = shapes[lead] or (1,)
    for name, array in arrays.items():
        if not labels and shapes[name] not in (whole, (*whole, 1)):
            check_shape(name, shapes[name], whole)
        try:
            arrays[name] = da.broadcast_to(array[..., 0] if shapes[name] == (*whole, 1) else array, whole + rows[name])
        except ValueError:
            raise ValueError(f"{name} has samples of shape {shapes[name]}, but {lead} has {shapes[lead]}") from None
    if shift:  # here, since a chunk may end within a sequence
        if "mask" in arrays:
            arrays[PRECEDING], rows[PRECEDING] = arrays["mask"], ()
        arrays = {name: shifted(array, name, len(whole)) for name, array in arrays.items()}
        whole = (*whole[:-1], whole[-1] - 1)
    if base is not None:
        reference.check_shape(base, whole, shift)
    # The argument with the smallest chunks sets them, so that none is gathered.
    finest = max(arrays, key=lambda name: (np.prod(arrays[name].numblocks[: len(whole)]), name in preds))
    if arrays[finest].numblocks[len(whole) :] > (1,):
        arrays[finest] = arrays[finest].rechunk(("auto",) * len(whole) + (-1,))
    chunks = arrays[finest].chunks[: len(whole)]
    corners = [np.cumsum([0, *lengths]).tolist() for lengths in chunks]
    parts = [_delayed_chunks(array.rechunk(chunks + rows[name])) for name, array in arrays.items()]
    template = for_tasks(summary, axis=-1, shift=False)
    tasks = []
    for at, *columns in zip(np.ndindex(*map(len, chunks)), *parts, strict=True):
        shape, corner = (tuple(each[i] for each, i in zip(table, at, strict=True)) for table in (chunks, corners))
        place = shape + labels, corner + (0,) * len(labels), whole + labels, shift
        cut = tuple(slice(start, start + length) for start, length in zip(corner, shape, strict=True))
        top_k = {} if base is None else {"pred_a": reference.lined_up(base[cut])}
        task = partial(_summarise_chunk, template, list(arrays), place, top_k)
        tasks.append(require("dask", "dask").delayed(task)(*columns))
    return tasks


def summarise_collections[S: Summary](summary: S, arguments: dict[str, Any], scheduler: str | None) -> S:
    """`arguments` are those of `update`, of which some are Dask arrays, series or frames."""
    columns = {name: values for name, values in arguments.items() if name != "by"} | split_by(arguments["by"])
    given = {name: values for name, values in columns.items() if values is not None}
    _refuse_separate_shuffles(given)
    is_sized = all(hasattr(each, "chunks") and not np.isnan(each.size) for each in filter(is_dask, given.values()))
    return merge_delayed((_chunk_tasks if is_sized else _partition_tasks)(summary, given), scheduler)  # type: ignore[no-any-return]
