"""What each subcommand does. Each returns the exit status."""

import json
import math
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from logscore import bulk
from logscore._extras import require
from logscore.bulk.files.outputs import whole_file
from logscore.bulk.files.paths import find_files
from logscore.bulk.results import Result

R = TypeVar("R", bound=Result)

PICTURES = (".png", ".svg", ".pdf")


def bench(arguments: Namespace) -> int:
    from logscore.bench.speedup import print_speedups

    return 0 if print_speedups(arguments.values, arguments.threads) else 1


def _label_options(arguments: Namespace) -> dict[str, Any]:
    """Labels are numbers if they all spell one."""
    labels, ignored = arguments.labels, arguments.ignore_index
    if labels and len(labels) == 1:
        labels = labels[0].split(",")
    whole = re.compile(r"0|-?[1-9][0-9]*")
    if all(map(whole.fullmatch, labels or [])):
        labels = labels and list(map(int, labels))
        ignored = int(ignored) if ignored and whole.fullmatch(ignored) else ignored
    return {"labels": labels, "ignore_index": ignored}


def _run(function: Callable[..., R], arguments: Namespace, *preds: Any, **options: Any) -> R:
    if arguments.threads:
        os.environ["POLARS_MAX_THREADS"] = str(arguments.threads)  # read when Polars is imported
    same = ("data", "truth", "on", "by", "kind", "eps", "base", "axis", "shift", "worst", "threads", "per_sample")
    options |= {name: getattr(arguments, name) for name in (*same, "scheduler")} | _label_options(arguments)
    with ExitStack() as stack:
        if arguments.plot:  # what can go wrong with it does so before the long part
            path = Path(arguments.plot)
            if path.suffix.lower() not in PICTURES:
                raise ValueError(f"{path}: a picture is saved as {', '.join(PICTURES)}")
            require("matplotlib", "plot")
            picture = stack.enter_context(whole_file(path, find_files(arguments.data) + find_files(arguments.truth)))
        result = function(arguments.label, *preds, sample_weight=arguments.weight, ids=arguments.id, **options)
        if arguments.plot:
            result.plot().savefig(picture, format=path.suffix[1:].lower())
    return result


def _print(result: Result, as_json: bool) -> None:
    text = json.dumps(result.to_dict(), allow_nan=False, indent=2) if as_json else str(result)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _note(text: str) -> None:
    print(f"logscore: {text}", file=sys.stderr)


def _note_infinite(count: int | None, model: str = "") -> None:
    if count:
        samples = f"{count:,} sample{'s' * (count > 1)}"
        _note(f"the loss{model} is infinite: the true class has probability 0 in {samples}; --eps 1e-15 would clip it")


def score(arguments: Namespace) -> int:
    report = _run(bulk.evaluate, arguments, arguments.pred)
    _print(report, arguments.json)
    if arguments.json:  # the table says so itself
        _note_infinite(report.impossible)
    return 0


def _gate(result: bulk.Comparison) -> tuple[int, str | None]:
    if result.impossible_b and not result.impossible_a:
        return 1, "b is worse: its loss alone is infinite"
    low, high = result.interval or (math.nan, math.nan)
    if not (math.isfinite(low) and math.isfinite(high)):
        cause = "a's loss is infinite; try --eps" if result.impossible_a else "it needs two or more independent samples"
        return 2, f"--fail-if-worse cannot decide, because the interval is undefined: {cause}"
    if low > 0:
        return (
            1,
            f"b is worse: its log loss is higher by {result.difference:.6g} (95% interval {low:.6g} to {high:.6g})",
        )
    return 0, None


def compare(arguments: Namespace) -> int:
    if arguments.fail_if_worse and not (arguments.label or arguments.truth):
        raise ValueError("--fail-if-worse compares log losses, so it needs --label or --truth")
    if not arguments.pred_b and len(arguments.data) != 2:
        raise ValueError("name model b's column with --pred-b, or give exactly two sets of predictions")
    result = _run(
        bulk.compare, arguments, arguments.pred, arguments.pred_b or arguments.pred, cluster=arguments.cluster
    )
    _print(result, arguments.json)
    if arguments.json:
        _note_infinite(result.impossible_a, " of a")
        _note_infinite(result.impossible_b, " of b")
    status, verdict = _gate(result) if arguments.fail_if_worse else (0, None)
    if verdict:
        _note(verdict)
    return status
