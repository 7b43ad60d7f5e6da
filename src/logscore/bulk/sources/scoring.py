"""Feeds a summary from files or a data frame, here or on a cluster."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from logscore._errors import BadInput, Option
from logscore._extras import require
from logscore._inputs.frames import is_a
from logscore.bulk.forks import require_polars
from logscore.bulk.output.per_sample import Samples, per_sample_writer
from logscore.bulk.sources.dask import DaskFrame, summarise_frame
from logscore.bulk.sources.names import as_list
from logscore.bulk.sources.paths import suffix_of
from logscore.bulk.sources.plan import Plan
from logscore.bulk.sources.readings import readings
from logscore.bulk.sources.roles import add_witnesses, assign
from logscore.bulk.sources.rows import Rows
from logscore.bulk.sources.scheduler import S, is_dask, merge_parts
from logscore.bulk.sources.sources import Source, Tables, Tensors, open_source
from logscore.bulk.sources.updates import Keep, update_in_lanes, update_in_turn
from logscore.bulk.summary.options import Options

PROGRESS_DELAY = 1.0  # seconds of work before the bar appears


def _spec(role: str, given: Any) -> Any:
    """A column's name, or a list of them for the classes."""
    if given is None or isinstance(given, str | int):
        return given
    takes_classes = role == "y" or role.startswith("pred")
    is_names = isinstance(given, list | tuple | range) or is_a(given, "pandas", "Index")
    names = list(given) if is_names else []
    if not names or not all(isinstance(name, str | int) for name in names) or len(names) > 1 and not takes_classes:
        wanted = "a column's name, or a list of the classes' columns" if takes_classes else "one column's name"
        raise TypeError(f"with data=, {role} must be {wanted}, not this {type(given).__name__}")
    return names if len(names) > 1 else names[0]


def _models(data: Any, preds: dict[str, Any], expected: list[Any]) -> list[Source]:
    """One source, or one for each model."""
    if is_dask(data):
        return [DaskFrame("data", data)]
    if len(preds) == 2 and isinstance(data, list | tuple) and len(data) > 1:
        a, b = preds.values()
        if a == b and len(data) != 2:  # one name for both models' columns means that each has its own data
            cure = "; or name one's column with "
            raise BadInput(f"compare takes two sets of predictions, not {len(data)}{cure}", Option("pred_b"))
        if len(data) == 2:
            pair = [open_source(each, "data", expected) for each in data]
            if a == b or (None not in (a, b) and not any(name in pair[0].names for name in _listed(b))):
                return pair
    return [open_source(data, "data", expected)]


def _listed(spec: Any) -> list[Any]:
    return [spec, *spec.split(",")] if isinstance(spec, str) else as_list(spec)


def _plan(
    options: Options, data: Any, truth: Any, preds: dict[str, Any], others: dict[str, Any], shift: bool
) -> tuple[Plan, dict[str, Any]]:
    """With the options that the summary must take in place of its own."""
    expected = [name for spec in [*preds.values(), *others.values()] for name in as_list(spec) if name is not None]
    models = _models(data, preds, expected)
    if truth is None and "y" not in others and (len(preds) == 1 or shift or options.ignore_index is not None):
        unable = () if options.ignore_index is None else (" for ", Option("ignore_index"), " to act on")
        cure = (": name their column with ", Option("y"), ", or their file with ", Option("truth"))
        raise BadInput("there are no labels", *unable, *cure)
    if "on" in others and truth is None and len(models) == 1:
        cure = (": give one with ", Option("truth"), ", or name the rows with ", Option("ids"))
        raise BadInput(Option("on"), " names the id to join on, but there is no second table", *cure)
    solution = None if truth is None else open_source(truth, "truth", expected)
    assignments = assign(models, solution, preds, others, options)
    are_tensors = [isinstance(each.source, Tensors) for each in assignments]
    if shift and not all(are_tensors):
        cause = " needs .npy or .safetensors files, whose shapes show where each sequence ends"
        raise BadInput(Option("shift", True), cause)
    if options.axis not in (1, -1) and not are_tensors[0]:
        raise BadInput("a table's rows are its samples, so ", Option("axis"), " does not apply")
    witnesses = add_witnesses(assignments, others, solution is not None)
    found, changed = readings(assignments, options)
    return Plan(assignments, found, options.axis, shift, witnesses), changed | {"axis": -1}


def _summarise_part(template: S, plan: Plan) -> S:
    return update_in_turn(template.empty_like(), plan.batches())


def _with_bar(batches: Iterator[Rows], stack: ExitStack) -> Iterator[Rows]:
    form = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
    bar = stack.enter_context(
        require("tqdm", "files").tqdm(total=1, delay=PROGRESS_DELAY, leave=False, bar_format=form)
    )
    rows = 0
    for batch in batches:
        yield batch
        rows += batch.count
        bar.set_postfix_str(f"{rows:,} rows", refresh=False)
        bar.update(min(batch.done, 1) - bar.n)


def _writer(path: Path, inputs: list[Path], shape: tuple[int, ...] | None, stack: ExitStack) -> Keep:
    suffix = suffix_of(path)
    write = stack.enter_context(per_sample_writer(path, suffix, inputs, shape))
    if suffix == ".npy":  # which holds no keys, and so needs no Polars
        return lambda batch, values: write(Samples(values, {}, ""))
    require_polars()
    from logscore.bulk.sources.series import with_keys

    return lambda batch, values: write(with_keys(batch, values))


def summarise(
    summary: S,
    *,
    y: Any = None,
    preds: tuple[Any, ...] = (None,),
    sample_weight: Any = None,
    by: Any = None,
    cluster: Any = None,
    ids: Any = None,
    data: Any = None,
    truth: Any = None,
    on: Any = None,
    shift: bool = False,
    per_sample: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool | None = True,
) -> S:
    """A summary with the options of the empty one that is given, filled from `data`."""
    roles = ["pred"] if len(preds) == 1 else ["pred_a", "pred_b"]
    named = {"y": y, "sample_weight": sample_weight, "by": by, "cluster": cluster, "ids": ids, "on": on}
    others = {role: _spec(role, given) for role, given in named.items() if given is not None}
    specs = {role: _spec(role, given) for role, given in zip(roles, preds, strict=True)}
    plan, changed = _plan(summary.options, data, truth, specs, others, shift)
    summary, lead = summary.empty_like(**changed), plan.assignments[0]
    with ExitStack() as stack:
        if isinstance(lead.source, DaskFrame):
            summary = summarise_frame(summary, lead.source, lead.roles, scheduler)
        elif scheduler is not None:
            if per_sample is not None:
                cause = " writes one file on this machine, so it cannot be used with "
                raise BadInput(Option("per_sample"), cause, Option("scheduler"))
            summary = merge_parts(partial(_summarise_part, summary), plan.parts(), scheduler)
        else:
            batches, write = plan.batches(), None
            if per_sample is not None:
                inputs = [file for each in plan.assignments for file in each.source.files]
                write = _writer(Path(per_sample), inputs, plan.sample_shape, stack)
            if progress is not False and sys.stderr and sys.stderr.isatty() and find_spec("tqdm"):
                batches = _with_bar(batches, stack)
            update = update_in_lanes if isinstance(plan.assignments[0].source, Tables) else update_in_turn
            update(summary, batches, write)
        if not summary.seen:
            raise ValueError(f"{plan.assignments[0].source.name}: there are no rows to score")
    summary._note_inputs(plan.inputs())
    return summary
