"""What each subcommand does. Each returns the exit status."""

import json
import math
import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from logscore import bulk
from logscore._extras import require
from logscore.bulk.output.base import Result
from logscore.bulk.output.drafts import all_or_nothing, discard, draft_of
from logscore.bulk.sources.paths import find_files
from logscore.cli.printing import note, show, standard_output

R = TypeVar("R", bound=Result)

WORSE, UNDECIDED, PIPE_CLOSED = 1, 2, 141
PICTURES = (".png", ".svg", ".pdf")


def bench(arguments: Namespace) -> int:
    from logscore.bench.speedup import print_speedups

    try:
        with standard_output():
            return 0 if print_speedups(arguments.values, arguments.threads) else 1
    except BrokenPipeError:
        return PIPE_CLOSED


def _run(function: Callable[..., R], arguments: Namespace, *preds: Any, **options: Any) -> R:
    if arguments.threads:
        os.environ["POLARS_MAX_THREADS"] = str(arguments.threads)  # read when Polars is imported
    same = ("data", "truth", "on", "by", "kind", "eps", "base", "axis", "shift", "worst", "threads", "per_sample")
    options |= {name: getattr(arguments, name) for name in (*same, "scheduler", "ignore_index", "labels")}
    options |= {name: getattr(arguments, name) for name in ("where", "extra", "format", "encoding")}
    options["header"] = not arguments.no_header
    if arguments.labels and len(arguments.labels) == 1:
        options["labels"] = arguments.labels[0].split(",")
    with ExitStack() as stack:
        if arguments.plot:  # what can go wrong with it does so before the long part
            path = Path(arguments.plot)
            if path.suffix.lower() not in PICTURES:
                raise ValueError(f"{path}: a picture is saved as {', '.join(PICTURES)}")
            require("matplotlib", "plot")
            named = [name for name in [*arguments.data, arguments.truth] if name and name != "-" and "://" not in name]
            inputs = [file.path for file in find_files(named or None, arguments.format)]
            picture = stack.enter_context(draft_of(path, inputs))
        result = function(arguments.label, *preds, sample_weight=arguments.weight, ids=arguments.id, **options)
        if arguments.plot:
            result.plot().savefig(picture, format=path.suffix[1:].lower())
    return result


def _print(result: Result, as_json: bool) -> int:
    """A reader who has seen enough, as `head` has, is no failure of the run."""
    try:
        show(json.dumps(result.to_dict(), allow_nan=False, indent=2) if as_json else str(result))
    except BrokenPipeError:
        return PIPE_CLOSED
    return 0


def _note_infinite(count: int | None, model: str = "") -> None:
    if count:
        samples = f"{count:,} sample{'s' * (count > 1)}"
        note(f"the loss{model} is infinite: the true class has probability 0 in {samples}; --eps 1e-15 would clip it")


def score(arguments: Namespace) -> int:
    with all_or_nothing():
        report = _run(bulk.evaluate, arguments, arguments.pred)
        status = _print(report, arguments.json)
    if arguments.json:  # the table says so itself
        _note_infinite(report.impossible)
    return status


def _gate(result: bulk.Comparison) -> tuple[int, str | None]:
    if result.impossible_b and not result.impossible_a:
        return WORSE, "b is worse: its loss alone is infinite"
    low, high = result.interval or (math.nan, math.nan)
    if not (math.isfinite(low) and math.isfinite(high)):
        cause = "a's loss is infinite; try --eps" if result.impossible_a else "it needs two or more independent samples"
        return UNDECIDED, f"--fail-if-worse cannot decide, because the interval is undefined: {cause}"
    if low > 0:
        interval = f"95% interval {low:.6g} to {high:.6g}"
        return WORSE, f"b is worse: its log loss is higher by {result.difference:.6g} ({interval})"
    return 0, None


def compare(arguments: Namespace) -> int:
    if arguments.fail_if_worse and not (arguments.label or arguments.truth):
        raise ValueError("--fail-if-worse compares log losses, so it needs --label or --truth")
    if not arguments.pred_b and len(arguments.data) != 2:
        raise ValueError("name model b's column with --pred-b, or give exactly two sets of predictions")
    if arguments.pred_b and arguments.pred_b == arguments.pred and len(arguments.data) == 1:
        raise ValueError("--pred and --pred-b name the same column, so a model would be compared with itself")
    preds = arguments.pred, arguments.pred_b or arguments.pred
    with all_or_nothing() as drafts:
        result = _run(bulk.compare, arguments, *preds, cluster=arguments.cluster)
        status, verdict = _gate(result) if arguments.fail_if_worse else (0, None)
        printing_status = _print(result, arguments.json)
        if status == UNDECIDED:
            discard(drafts)
    if arguments.json:
        _note_infinite(result.impossible_a, " of a")
        _note_infinite(result.impossible_b, " of b")
    if verdict:
        note(verdict)
    return status or printing_status
