"""Feeds a summary from files or a data frame, here or on a cluster."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from logscore._extras import require
from logscore._frames import is_a
from logscore.bulk.cluster import S, merge_parts
from logscore.bulk.files.batch import Batch
from logscore.bulk.files.feeding import feed_in_lanes, feed_in_turn
from logscore.bulk.files.names import as_list
from logscore.bulk.files.per_sample import per_sample_writer
from logscore.bulk.files.plan import Plan
from logscore.bulk.files.roles import assign, readings
from logscore.bulk.files.sources import Tables, Tensors, open_source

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


def _plan(summary: S, data: Any, truth: Any, preds: dict[str, Any], others: dict[str, Any], shift: bool) -> Plan:
    expected = [name for spec in [*preds.values(), *others.values()] for name in as_list(spec) if name is not None]
    # One name for both models' columns means that each has its own set of data.
    is_pair = len(preds) == 2 and preds["pred_a"] == preds["pred_b"] and isinstance(data, list | tuple) and data[1:]
    if is_pair and len(data) != 2:
        raise ValueError(f"compare takes two sets of predictions, not {len(data)}; or name one's column with pred_b=")
    models = [open_source(each, "data", expected) for each in (data if is_pair else [data])]
    if truth is None and "y" not in others and (len(preds) == 1 or shift):
        raise ValueError("there are no labels: name their column with y=, or their file with truth=")
    if "on" in others and truth is None and not is_pair:
        raise ValueError("on= names the id to join on, but there is no second table: give one with truth=")
    solution = None if truth is None else open_source(truth, "truth", expected)
    casts = assign(models, solution, preds, others, summary.options.labels)
    are_tensors = [isinstance(cast.source, Tensors) for cast in casts]
    if shift and not all(are_tensors):
        raise ValueError("shift=True needs .npy or .safetensors files, whose shapes show where each sequence ends")
    if summary.options.axis not in (1, -1) and not are_tensors[0]:
        raise ValueError("a table's rows are its samples, so axis= does not apply")
    return Plan(casts, readings(casts, summary.options.labels), summary.options.axis, shift)


def _summarise_part(template: S, plan: Plan) -> S:
    return feed_in_turn(template.empty_like(), plan.batches())


def _with_bar(batches: Iterator[Batch], stack: ExitStack) -> Iterator[Batch]:
    form = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
    bar = stack.enter_context(
        require("tqdm", "files").tqdm(total=1, delay=PROGRESS_DELAY, leave=False, bar_format=form)
    )
    rows = 0
    for batch in batches:
        yield batch
        rows += batch.rows
        bar.set_postfix_str(f"{rows:,} rows", refresh=False)
        bar.update(min(batch.done, 1) - bar.n)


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
    """A summary with the options of the empty one that is given, filled from `data`. docs/files.md has the rules."""
    roles = ["pred"] if len(preds) == 1 else ["pred_a", "pred_b"]
    named = {"y": y, "sample_weight": sample_weight, "by": by, "cluster": cluster, "ids": ids, "on": on}
    others = {role: _spec(role, given) for role, given in named.items() if given is not None}
    specs = {role: _spec(role, given) for role, given in zip(roles, preds, strict=True)}
    plan = _plan(summary, data, truth, specs, others, shift)
    summary = summary.empty_like(axis=-1)
    with ExitStack() as stack:
        if scheduler is not None:
            if per_sample is not None:
                raise ValueError("per_sample= writes one file on this machine, so it cannot be used with scheduler=")
            summary = merge_parts(partial(_summarise_part, summary), plan.parts(), scheduler)
        else:
            batches, write = plan.batches(), None
            if per_sample is not None:
                inputs = [file for cast in plan.casts for file in cast.source.files]
                write = stack.enter_context(per_sample_writer(Path(per_sample), inputs, plan.sample_shape))
            if progress is not False and sys.stderr and sys.stderr.isatty() and find_spec("tqdm"):
                batches = _with_bar(batches, stack)
            feed = feed_in_lanes if isinstance(plan.casts[0].source, Tables) else feed_in_turn
            feed(summary, batches, write)
        if not summary.seen:
            raise ValueError(f"{plan.casts[0].source.name}: there are no rows to score")
    return summary
