"""Turns what a caller gives as a sample into a `Sample`, and says what was read."""

import os
import sys
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from logscore._errors import BadInput, Option
from logscore._inputs.arrays import as_array
from logscore._inputs.chunks import is_masked
from logscore._inputs.frames import column_names, is_a
from logscore.bulk.drift.samples import ROLE, Sample
from logscore.bulk.drift.values import kind_of
from logscore.bulk.forks import require_polars
from logscore.bulk.sources.parts import Part
from logscore.bulk.sources.paths import FORMATS, is_path, suffix_of
from logscore.bulk.sources.plan import Plan
from logscore.bulk.sources.roles import Assignment, candidate_columns, only_column
from logscore.bulk.sources.rows import Field, Reading, Rows, counted_from
from logscore.bulk.sources.scheduler import is_dask
from logscore.bulk.sources.sources import FileOptions, Source, Tables, Tensors, open_source
lazy from logscore.bulk.drift.cells import parsed, spelling_of
lazy from logscore.bulk.sources.where import add_condition

COLUMNS = {
    "pandas": ("Series", "Index"),
    "pandas.api.extensions": ("ExtensionArray",),
    "polars": ("Series",),
    "pyarrow": ("Array", "ChunkedArray"),
}


def _names_files(given: Any, name: str, column: Any) -> bool:
    """A list of text is the sample itself, unless a column is asked for."""
    if not isinstance(given, list | tuple) or not given or not is_path(given[0]):
        return is_path(given)
    if column is not None or isinstance(given[0], os.PathLike):
        return all(map(is_path, given))
    if all(isinstance(each, str) and suffix_of(each) and suffix_of(each) in FORMATS for each in given):
        cure = f"for files, pass pathlib.Path objects, and for categories numpy.array({name})"
        raise BadInput(f"{name} could be a list of files or of categories; {cure}")
    return False


def _one_axis(shape: tuple[int, ...], name: str) -> None:
    if sum(length > 1 for length in shape) > 1:
        raise BadInput(f"{name} has shape {shape}, but a sample is one column; pick one, or flatten it to pool them")


def _in_memory(given: Any, name: str, threads: int) -> Sample:
    values = given
    if not any(is_a(given, module, *classes) for module, classes in COLUMNS.items()):
        values = given if is_masked(given) else as_array(given, name)
        if not values.ndim:
            raise TypeError(f"{name} must be an array, a column, a data frame or a path, not {type(given).__name__}")
        _one_axis(values.shape, name)
        values = values.reshape(-1)
    rows = Rows({ROLE: Field(values, [], counted_from(name, 0))}, len(values))
    return Sample(name, lambda watch: iter([Part(name, lambda: iter([rows]))]), threads, len(values))


def _reading(source: Source, column: Any) -> Reading:
    """JSON's whole numbers may be followed by fractions, so they are read as floats unless that would round them."""
    if not isinstance(source, Tables):
        return "number"
    if source.files[0].format == "jsonl" and source.holds(column) == "integers":
        return "text" if any(abs(value or 0) >= 2**53 for value in source.head([column], "number")[0]) else "number"
    return "category" if source.holds(column) == "text" else "number"


def open_sample(
    given: Any, name: str, column: Any, where: str | None, files: FileOptions, threads: int, progress: bool
) -> Sample:
    if is_dask(given):
        raise TypeError(f"{name} is a Dask collection; pass the files that it reads, or {name}.compute()")
    is_frame = column_names(given) is not None or is_a(given, "polars", "LazyFrame") or isinstance(given, Mapping)
    if not is_frame and not _names_files(given, name, column):
        if where is not None:
            raise BadInput(Option("where"), f" needs named columns in both samples, but {name} has none")
        return _in_memory(given, name, threads)
    source = open_source(given, name, files)
    if column is None or isinstance(source, Tensors) and not source.names.all:
        column = only_column(source, candidate_columns(source, []), "values to compare", "column")
    else:
        column = source.names.find(column)
    for tensor in source.tensors(column) if isinstance(source, Tensors) else ():
        _one_axis(tensor.shape, tensor.name)
    plan = Plan(
        [Assignment(source, {ROLE: column})], {ROLE: _reading(source, column)},
        axis=-1, shift=False, witnesses=[], ignores_extra=False, by_roles=[],
    )  # fmt: skip
    if where is not None:
        require_polars()
        condition = add_condition(where, plan.assignments, has_truth=False)
        plan.steps.append(condition)
        for role in plan.assignments[0].roles:
            plan.readings.setdefault(role, condition.readings.get(role, "text"))
    has_bar = bool(progress and source.files and sys.stderr and sys.stderr.isatty() and find_spec("tqdm"))
    return Sample(source.name, plan.parts, threads, plan=plan, has_bar=has_bar, where=where)


def _is_csv(sample: Sample) -> bool:
    return isinstance(sample.source, Tables) and sample.source.first.is_untyped(sample.column)


def type_cells(samples: list[Sample], are_categories: bool, as_text: bool) -> None:
    """Settles how CSV files are read. Beside text, all but fractions are text too."""
    untyped = list(filter(_is_csv, samples))
    for sample in untyped:
        sample.read_as("category")
    if as_text or not untyped:
        return
    spellings = [sample.first(spelling_of) for sample in untyped]
    has_text = "text" in [*spellings, *(sample.first(kind_of) for sample in samples if not _is_csv(sample))]
    for sample, spelling in zip(untyped, spellings, strict=True):
        if spelling == "floats" and not are_categories:
            sample.read_as("number")
        elif not has_text:
            sample.read_as("text", partial(parsed, spelling=spelling or "floats"))


def inputs_of(samples: list[Sample]) -> dict[str, Any] | None:
    """What has been read, for the result."""
    plans = [sample.plan for sample in samples if sample.plan]
    if not plans:
        return None
    read = [plan.inputs() for plan in plans]
    encodings = {name for each in read if each["encoding"] for name in each["encoding"].split(", ")}
    files_left_out = sum(each.get("files_left_out", 0) for each in read)
    return {
        "files": sum(each["files"] for each in read),
        "columns": next(({ROLE: sample.column} for sample in samples if sample.column is not None), {}),
        "classes": None,
        "encoding": ", ".join(sorted(encodings)) or None,
        "left_out": sum(sample.left_out for sample in samples),
    } | ({"files_left_out": files_left_out} if files_left_out else {})
