"""Summarises Dask arrays and data frames a chunk at a time, where the chunks are."""

from functools import partial
from typing import Any

import numpy as np

from logscore._errors import BadSample
from logscore._extras import require
from logscore._frames import column_names
from logscore.bulk.cluster import S, merge_delayed
from logscore.bulk.shapes import class_axes, classes_last


def is_dask(values: object) -> bool:
    return hasattr(type(values), "__dask_graph__") and hasattr(type(values), "to_delayed")


def _for_tasks(summary: S, **overrides: Any) -> S:
    """Dask runs a task on each core already."""
    return summary.empty_like(threads=summary.options.threads or 1, **overrides)


def _update(template: S, arguments: dict[str, Any]) -> S:
    summary = template.empty_like()
    summary.update(**arguments)  # type: ignore[attr-defined]
    return summary


def _summarise_chunk(template: S, names: list[str], place: tuple[Any, ...], *chunks: Any) -> S:
    shape, corner, whole = place
    try:
        summary = _update(template, {"y": None} | dict(zip(names, chunks, strict=True)))
    except BadSample as bad:
        index = tuple(own + at for own, at in zip(bad.index, corner, strict=True))
        raise BadSample(bad.argument, index, bad.fault, bad.class_index) from None
    if summary._totals is not None:
        summary._totals.place_within(shape, corner, whole)
    return summary


def _summarise_partition(template: S, names: list[str], number: int, *columns: Any) -> S:
    try:
        return _update(template, {"y": None} | dict(zip(names, columns, strict=True)))
    except BadSample as bad:
        raise BadSample(f"partition {number}: {bad.argument}", bad.index, bad.fault, bad.class_index) from None


def _summarise_columns(template: S, columns: dict[str, Any], number: int, frame: Any) -> S:
    return _summarise_partition(template, list(columns), number, *(frame[spec] for spec in columns.values()))


def summarise_frame(summary: S, frame: Any, columns: dict[str, Any], scheduler: str | None) -> S:
    """`columns` holds a name or a list of names for each argument of `update`. A "pred" of None is all the others."""

    def names_in(specs: dict[str, Any]) -> list[Any]:
        return [name for spec in specs.values() for name in (spec if isinstance(spec, list) else [spec])]

    given = {
        name: list(spec) if isinstance(spec, tuple) else spec for name, spec in columns.items() if spec is not None
    }
    if "pred" in columns and "pred" not in given:
        given["pred"] = [name for name in frame.columns if name not in names_in(given)]
    for name in names_in(given):
        if name not in frame.columns:
            raise ValueError(f"data has no column {name!r}; its columns are {list(frame.columns)}")
    parts = frame[list(dict.fromkeys(names_in(given)))].to_delayed()
    task = require("dask", "dask").delayed(partial(_summarise_columns, _for_tasks(summary), given))
    return merge_delayed([task(number, part) for number, part in enumerate(parts)], scheduler)  # type: ignore[no-any-return]


def _partition_tasks(summary: S, arguments: dict[str, Any]) -> list[Any]:
    """For collections whose parts have unknown lengths, and so can only be matched part by part."""
    for name, values in arguments.items():
        if is_dask(values) and hasattr(values, "chunks") and values.ndim > 1:
            if values.ndim > 2 or summary.options.axis not in (1, -1):
                raise ValueError(f"{name} is among collections of unknown length, so it needs a row per sample")
            arguments[name] = values.rechunk({1: -1})
    counts = {name: getattr(values, "npartitions", None) for name, values in arguments.items()}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count or 'none'}" for name, count in counts.items())
        raise ValueError(f"Dask collections of unknown length need the same partitions, but {found}")
    parts = [np.ravel(values.to_delayed()) if hasattr(values, "chunks") else values.to_delayed()
             for values in arguments.values()]  # fmt: skip
    task = require("dask", "dask").delayed(partial(_summarise_partition, _for_tasks(summary), list(arguments)))
    return [task(number, *columns) for number, columns in enumerate(zip(*parts, strict=True))]


def _chunk_tasks(summary: S, arguments: dict[str, Any]) -> list[Any]:
    da = require("dask.array", "dask")
    for name, values in arguments.items():
        if column_names(values) is not None:
            raise TypeError(f"{name} is a data frame among Dask arrays, whose classes have no names; pass an array")
    arrays = {
        name: values if is_dask(values) else da.from_array(np.asanyarray(values), chunks=-1, name=False)
        for name, values in arguments.items()
    }
    preds = [name for name in arrays if name.startswith("pred")]
    y_shape = arrays["y"].shape if "y" in arrays else None
    axes = class_axes(y_shape, [arrays[name].shape for name in preds], summary.options.axis)
    most_axes = max(arrays[name].ndim for name in preds)
    rows: dict[str, tuple[int, ...]] = dict.fromkeys(arrays, ())
    for name, axis in zip(["y", *preds], axes, strict=True):
        if name in arrays:
            arrays[name], classes = classes_last(arrays[name], axis)
            # With a class axis of length 1, binary predictions are read alike in a chunk of any shape.
            if not classes and name != "y" and most_axes > 1:
                arrays[name], classes = arrays[name][..., None], 1
            rows[name] = (classes,) * bool(classes)
    shapes = {name: array.shape[: array.ndim - len(rows[name])] for name, array in arrays.items()}
    lead = max(["y", *preds][y_shape is None :], key=lambda name: (np.prod(shapes[name]), arrays[name].npartitions))
    whole = shapes[lead] or (1,)
    for name, array in arrays.items():
        try:
            arrays[name] = da.broadcast_to(array[..., 0] if shapes[name] == (*whole, 1) else array, whole + rows[name])
        except ValueError:
            raise ValueError(f"{name} has samples of shape {shapes[name]}, but {lead} has {shapes[lead]}") from None
    # The argument with the smallest chunks sets them, so that none is gathered.
    finest = max(arrays, key=lambda name: (np.prod(arrays[name].numblocks[: len(whole)]), name in preds))
    if arrays[finest].numblocks[len(whole) :] > (1,):
        arrays[finest] = arrays[finest].rechunk(("auto",) * len(whole) + (-1,))
    chunks = arrays[finest].chunks[: len(whole)]
    corners = [np.cumsum([0, *lengths]).tolist() for lengths in chunks]
    parts = [array.rechunk(chunks + rows[name]).to_delayed().ravel() for name, array in arrays.items()]
    template = _for_tasks(summary, axis=-1)
    tasks = []
    for at, *columns in zip(np.ndindex(*map(len, chunks)), *parts, strict=True):
        shape, corner = (tuple(each[i] for each, i in zip(table, at, strict=True)) for table in (chunks, corners))
        task = partial(_summarise_chunk, template, list(arrays), (shape, corner, whole))
        tasks.append(require("dask", "dask").delayed(task)(*columns))
    return tasks


def summarise_collections(summary: S, arguments: dict[str, Any], scheduler: str | None) -> S:
    """`arguments` are those of `update`, of which some are Dask arrays, series or frames."""
    given = {name: values for name, values in arguments.items() if values is not None}
    is_sized = all(hasattr(each, "chunks") and not np.isnan(each.size) for each in filter(is_dask, given.values()))
    return merge_delayed((_chunk_tasks if is_sized else _partition_tasks)(summary, given), scheduler)  # type: ignore[no-any-return]
