"""Feeds a summary from files or a data frame, here or on a cluster."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from logscore._drafts import all_or_nothing, draft_folder
from logscore._driver.team import default_threads
from logscore._errors import BadInput, Option
from logscore._extras import require
from logscore._inputs.frames import is_a
from logscore.bulk.forks import require_polars
from logscore.bulk.output.per_sample import Samples, Values, check_suffix, per_sample_writer
from logscore.bulk.sources.dask import DaskFrame
from logscore.bulk.sources.many_groups import GroupLimit
from logscore.bulk.sources.names import as_list, names_of_paths
from logscore.bulk.sources.parts import Keep, Outcome, Part, merged, summarise_here, summarised
from logscore.bulk.sources.paths import names_standard_input, suffix_of
from logscore.bulk.sources.plan import Plan
from logscore.bulk.sources.readings import readings
from logscore.bulk.sources.roles import add_witnesses, assign
from logscore.bulk.sources.rows import Rows
from logscore.bulk.sources.same_tokens import add_token_check, with_same_tokens
from logscore.bulk.sources.scheduler import for_tasks, is_dask, merge_parts
from logscore.bulk.sources.sources import FileOptions, Source, Tables, Tensors, open_source, top_k_in
from logscore.bulk.sources.usage import add_usage
from logscore.bulk.summary import reference
from logscore.bulk.summary.base import Summary
from logscore.bulk.summary.by import by_roles, is_by
from logscore.bulk.summary.options import Options, refuse_under_loglik
from logscore.bulk.summary.tokens import check_weight_name
lazy from logscore.bulk.sources.formats.spellings import alike_groups
lazy from logscore.bulk.sources.series import with_keys
lazy from logscore.bulk.sources.where import add_condition

PROGRESS_DELAY = 1.0  # seconds of work before the bar appears


def _is_list(given: Any) -> bool:
    return isinstance(given, list | tuple | range) or is_a(given, "pandas", "Index")


def _spec(role: str, given: Any) -> Any:
    """A column's name, or a list of them for the classes."""
    if given is None or isinstance(given, str | int):
        return given
    takes_classes = role == "y" or role.startswith("pred")
    names = list(given) if _is_list(given) else []
    if not names or not all(isinstance(name, str | int) for name in names) or len(names) > 1 and not takes_classes:
        wanted = "a column's name, or a list of the classes' columns" if takes_classes else "one column's name"
        raise TypeError(f"with data=, {role} must be {wanted}, not this {type(given).__name__}")
    return names if len(names) > 1 else names[0]


def _by_specs(by: Any, options: Options) -> dict[str, Any]:
    """A role for each of several columns, since they may lie in different sources."""
    names = list(by) if _is_list(by) else [by]
    if by is None or len(names) == 1 and not options.multilabel and isinstance(names[0], str | int):
        return {"by": names[0]}
    if not all(isinstance(name, str | int) for name in names):
        raise TypeError(f"with data=, by must be a column's name or a list of names, not this {type(by).__name__}")
    return by_roles([(name, name) for name in names])


def _models(data: Any, preds: dict[str, Any], files: FileOptions) -> list[Source]:
    """One source, or one for each model."""
    if is_dask(data):
        return [DaskFrame("data", data)]
    if len(preds) == 2 and isinstance(data, list | tuple) and len(data) > 1:
        a, b = preds.values()
        if a == b and len(data) != 2:  # one name for both models' columns means that each has its own data
            cure = "; or name one's column with "
            raise BadInput(f"compare takes two sets of predictions, not {len(data)}{cure}", Option("pred_b"))
        if len(data) == 2:
            pair = [open_source(each, "data", files) for each in data]
            if (
                a == b
                or top_k_in(pair[0])
                or (None not in (a, b) and not any(name in pair[0].names for name in _listed(b)))
            ):
                return pair
    return [open_source(data, "data", files)]


def _listed(spec: Any) -> list[Any]:
    return [spec, *spec.split(",")] if isinstance(spec, str) else as_list(spec)


def check_file_options(options: FileOptions, sources: list[Source]) -> None:
    formats = {file.format for source in sources for file in source.files}
    if options.format is not None and options.format not in formats:
        raise BadInput(Option("format", options.format), " has no effect: it is for files whose suffix does not say")
    if options.encoding is not None and not formats & {"csv", "jsonl"}:
        raise BadInput(Option("encoding"), " has no effect: it is for CSV and JSON Lines files")
    if not options.header and "csv" not in formats:
        raise BadInput(Option("header", False), " has no effect: it is for CSV files")
    try:
        b"a".decode(options.encoding or "utf-8", "ignore")
    except LookupError:
        raise BadInput(Option("encoding"), f" must name a text encoding, not {options.encoding!r}") from None


def _plan(
    options: Options,
    data: Any,
    truth: Any,
    preds: dict[str, Any],
    others: dict[str, Any],
    where: str | None,
    extra: str | None,
    files: FileOptions,
) -> tuple[Plan, dict[str, Any]]:
    """With the options that the summary must take in place of its own."""
    expected = [name for spec in [*preds.values(), *others.values()] for name in as_list(spec) if name is not None]
    files = files._replace(expected=tuple(expected))
    if extra not in (None, "ignore"):
        raise BadInput(Option("extra"), f" can only be 'ignore', not {extra!r}")
    if extra and (truth is None or "on" not in others):
        raise BadInput(Option("extra", extra), " needs ", Option("truth"), " and ", Option("on"))
    check_weight_name(others.get("sample_weight"))
    models = _models(data, preds, files)
    is_labelled, shift = truth is not None or "y" in others, options.shift
    if top_k := len(models) == 2 and top_k_in(models[0]):
        shift = reference.agreed("shift", shift or None, top_k.settings["shift"])
        preds = preds | {"pred_a": None}
    if options.kind == "loglik" and is_labelled:
        refuse_under_loglik("y" if truth is None else "truth")
    needs_labels = options.kind != "loglik" and not top_k and (len(preds) == 1 or options.ignore_index is not None)
    if needs_labels and not is_labelled:
        unable = () if options.ignore_index is None else (" for ", Option("ignore_index"), " to act on")
        cure = (": name their column with ", Option("y"), ", or their file with ", Option("truth"))
        other = ("; the log-probabilities of what happened need none, under ", Option("kind", "loglik"))
        raise BadInput("there are no labels", *unable, *cure, *(() if unable else other))
    if "on" in others and truth is None and len(models) == 1:
        cure = (": give one with ", Option("truth"), ", or name the rows with ", Option("ids"))
        raise BadInput(Option("on"), " names the id to join on, but there is no second table", *cure)
    solution = None if truth is None else open_source(truth, "truth", files)
    check_file_options(files, [*models, *([solution] if solution else [])])
    assignments = assign(models, solution, preds, others, options)
    are_tensors = [isinstance(each.source, Tensors) for each in assignments]
    if shift and not all(are_tensors):
        cause = " needs .npy, .npz or .safetensors files, whose shapes show where each sequence ends"
        raise BadInput(Option("shift", True), cause)
    if options.axis not in (1, -1) and not are_tensors[0]:
        raise BadInput("a table's rows are its samples, so ", Option("axis"), " does not apply")
    witnesses = add_witnesses(assignments, others, solution is not None)
    steps, own = list[Any](), {}
    if where is not None:
        require_polars()
        condition = add_condition(where, assignments, solution is not None)
        steps, own = [condition], condition.readings
    steps += add_usage(assignments[-1], where) if solution else []
    steps += [with_same_tokens] if options.kind == "loglik" and add_token_check(assignments[: len(models)]) else []
    found, changed = readings(assignments, options)
    if options.names is None and len(models) == 2 and (top_k or preds["pred_a"] == preds["pred_b"]):
        changed["names"] = names_of_paths(*data)
    by = list(filter(is_by, others))
    axis = None if options.kind == "loglik" else options.axis
    plan = Plan(assignments, found | own, axis, shift, witnesses, bool(extra), steps, by)
    return plan, changed | {"axis": -1, "shift": False}


def with_bar(stack: ExitStack, parts: Iterator[Part]) -> Iterator[Part]:
    form = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}"
    bar = stack.enter_context(
        require("tqdm", "files").tqdm(total=1, delay=PROGRESS_DELAY, leave=False, bar_format=form)
    )
    for part in parts:
        yield part
        bar.update(min(part.share, 1 - bar.n))


def _writer(path: Path, inputs: list[str], shape: tuple[int, ...] | None, options: Options, stack: ExitStack) -> Keep:
    suffix = suffix_of(path)
    write = stack.enter_context(per_sample_writer(path, suffix, inputs, shape))
    if suffix == ".npy":  # which holds no keys, and so needs no Polars
        return lambda batch, values: write(Samples(values, {}, str))
    require_polars()
    return lambda batch, values: write(with_keys(batch, values, options.kind == "loglik"))


def _on_worker[S: Summary](template: S, path: Path | None, part: Part) -> Outcome[S] | None:
    """A part with no rows writes no file."""
    writers: list[Keep] = []
    with ExitStack() as stack:

        def write(batch: Rows, values: Values) -> None:
            writers.extend([_writer(path, [], None, template.options, stack)] if path and not writers else [])
            writers[0](batch, values)

        return merged(template, summarised(template, part, path is not None), write)


def _on_cluster[S: Summary](
    summary: S, plan: Plan, scheduler: str | None, path: Path | None, stack: ExitStack
) -> Outcome[S] | None:
    lead, folder = plan.assignments[0], None
    if isinstance(lead.source, DaskFrame):
        parts = lead.source.delayed_parts(lead.roles, plan.with_steps)
    else:
        parts = list(plan.parts(portable=True))
    if path is not None:
        check_suffix(path, suffix_of(path))
        folder = stack.enter_context(draft_folder(path))
    paths = [folder and folder / f"part-{at:06}{suffix_of(path or '')}" for at in range(len(parts))]
    template = for_tasks(summary)
    return merge_parts([partial(_on_worker, template, each) for each in paths], parts, scheduler)


def _here[S: Summary](
    summary: S, plan: Plan, path: Path | None, progress: bool | None, stack: ExitStack
) -> Outcome[S] | None:
    inputs = [file.path for each in plan.assignments for file in each.source.files if file.store is None]
    write = None if path is None else _writer(path, inputs, plan.sample_shape, summary.options, stack)
    has_bar = progress is not False and sys.stderr and sys.stderr.isatty() and find_spec("tqdm")
    parts = plan.parts(partial(with_bar, stack) if has_bar else iter, summary.options.threads or default_threads())
    if len(plan.assignments) > 1 and isinstance(plan.assignments[0].source, Tables):
        summary = summary.empty_like(threads=1)  # the threads decode, and a kernel's team would wait for them
    # A join would need its memory twice to be read ahead, and multilabel groups are more than the rows' keys.
    can_read_ahead = len(plan.assignments) == 1 and not summary.options.multilabel
    limit = GroupLimit(lambda: (rows for part in plan.parts() for rows in part.read())) if can_read_ahead else None
    return summarise_here(summary, parts, write, limit)


def summarise[S: Summary](
    summary: S,
    *,
    y: Any = None,
    preds: tuple[Any, ...] = (None,),
    sample_weight: Any = None,
    by: Any = None,
    cluster: Any = None,
    ids: Any = None,
    mask: Any = None,
    lengths: Any = None,
    data: Any = None,
    truth: Any = None,
    on: Any = None,
    where: str | None = None,
    extra: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    per_sample: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool | None = True,
) -> S:
    """A summary with the options of the empty one that is given, filled from `data`."""
    roles = ["pred"] if len(preds) == 1 else ["pred_a", "pred_b"]
    named = {
        "y": y,
        "sample_weight": sample_weight,
        **_by_specs(by, summary.options),
        "cluster": cluster,
        "ids": ids,
        "mask": mask,
        "lengths": lengths,
        "on": on,
    }
    others = {role: _spec(role, given) for role, given in named.items() if given is not None}
    specs = {role: _spec(role, given) for role, given in zip(roles, preds, strict=True)}
    files, path = FileOptions(format, encoding, header), None if per_sample is None else Path(per_sample)
    with ExitStack() as stack:
        if names_standard_input(data) or names_standard_input(truth):
            stack.enter_context(all_or_nothing())  # which removes the copy of standard input
        plan, changed = _plan(summary.options, data, truth, specs, others, where, extra, files)
        summary, lead = summary.empty_like(**changed), plan.assignments[0]
        if scheduler is not None or isinstance(lead.source, DaskFrame):
            outcome = _on_cluster(summary, plan, scheduler, path, stack)
        else:
            outcome = _here(summary, plan, path, progress, stack)
        if outcome is None or not outcome.summary.seen:
            cause = () if where is None else (" that pass ", Option("where", where))
            raise BadInput(f"{lead.source.name}: there are no rows to score", *cause)
    keyed = (each.source for each in plan.assignments if any(map(is_by, each.roles)))
    if any(file.format == "csv" for source in keyed for file in source.files):
        outcome.summary._merge_groups(alike_groups)
    outcome.summary._note_inputs(plan.inputs() | {"left_out": outcome.left_out})
    outcome.summary._relocate(plan.positions)
    return outcome.summary
