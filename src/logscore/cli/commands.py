"""What each subcommand does. Each returns the exit status."""

import json
import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import logscore
from logscore._drafts import all_or_nothing, discard, draft_of
from logscore._extras import require
from logscore.bulk.output.base import Result
from logscore.bulk.output.sections import sections_of
from logscore.bulk.output.text import as_text
from logscore.bulk.output.words import counted
from logscore.bulk.sources.paths import find_files
from logscore.cli import gates
from logscore.cli.printing import note, show, standard_output
lazy from logscore.bench.speedup import print_speedups
lazy from logscore.bulk.output.markup import as_markdown

PIPE_CLOSED = 141
PICTURES = (".png", ".svg", ".pdf")
KEYWORDS = {"label": "y", "weight": "sample_weight", "id": "ids"}
SAME_NAMES = (
    "truth", "on", "by", "cluster", "column", "where", "extra", "format", "encoding", "kind", "labels", "multilabel",
    "ignore_index", "shift", "axis", "eps", "base", "bins", "smoothing", "names", "worst", "per_sample", "threads",
    "scheduler", "mask", "lengths", "temperature", "classes",
)  # fmt: skip


def bench(arguments: Namespace) -> int:
    try:
        with standard_output():
            return 0 if print_speedups(arguments.values, arguments.threads) else 1
    except BrokenPipeError:
        return PIPE_CLOSED


def _options(arguments: Namespace) -> dict[str, Any]:
    """The keywords for the flags that this command has."""
    given = vars(arguments)
    options = {name: given[name] for name in SAME_NAMES if name in given} | {"header": not arguments.no_header}
    options |= {keyword: given[name] for name, keyword in KEYWORDS.items() if name in given}
    if len(given.get("labels") or ()) == 1:
        options["labels"] = arguments.labels[0].split(",")
    if len(given.get("by") or ()) == 1:
        options["by"] = arguments.by[0]
    return options


def _computed[R: Result](compute: Callable[..., R], arguments: Namespace, margin: float | str) -> R:
    if arguments.threads:
        os.environ["POLARS_MAX_THREADS"] = str(arguments.threads)  # read when Polars is imported
    with ExitStack() as stack:
        if arguments.plot:  # what can go wrong with it does so before the long part
            path = Path(arguments.plot)
            if path.suffix.lower() not in PICTURES:
                raise ValueError(f"{path}: a picture is saved as {', '.join(PICTURES)}")
            require("matplotlib", "plot")
            sources = [*arguments.data, vars(arguments).get("truth")]
            named = [name for name in sources if name and name != "-" and "://" not in name]
            inputs = [file.path for file in find_files(named or None, arguments.format)]
            picture = stack.enter_context(draft_of(path, inputs))
        result = compute(**_options(arguments))
        if arguments.plot:
            result.plot(margin=margin).savefig(picture, format=path.suffix[1:].lower())
    return result


def _worded(result: Result, outcomes: list[gates.Outcome], arguments: Namespace, margin: float | str) -> str:
    if arguments.json:
        return json.dumps(gates.as_dict(outcomes) | result.to_dict(margin=margin), allow_nan=False, indent=2)
    blocks = [*gates.as_blocks(outcomes), *sections_of(result, margin)]
    if not arguments.markdown:
        return as_text(blocks)
    return as_markdown(blocks)


def _note_infinite(result: Result) -> None:
    for name, model in {"impossible": "", "impossible_a": " of a", "impossible_b": " of b"}.items():
        if count := getattr(result, name, 0):
            cause = f"the true class has probability 0 in {counted(count, 'sample')}"
            note(f"the loss{model} is infinite: {cause}; --eps 1e-15 would clip it")


def _run[R: Result](kind: type[R], compute: Callable[..., R], arguments: Namespace) -> int:
    margin, status = gates.checked_margin(arguments), 0
    gates.check_conditions(kind, arguments.fail_if)
    with all_or_nothing() as drafts:
        result = _computed(compute, arguments, margin)
        outcomes = gates.outcomes_of(result, arguments, margin)
        try:
            show(_worded(result, outcomes, arguments, margin))
        except BrokenPipeError:  # a reader who has seen enough, as `head` has, is no failure of the run
            status = PIPE_CLOSED
        if gates.status_of(outcomes) == gates.UNDECIDED:
            discard(drafts)
    if arguments.json:  # the table says so itself
        _note_infinite(result)
    for outcome in filter(lambda outcome: outcome.status, outcomes):
        note(outcome.sentence)
    return gates.status_of(outcomes) or status


def score(arguments: Namespace) -> int:
    return _run(logscore.Report, partial(logscore.evaluate, pred=arguments.pred, data=arguments.data), arguments)


def compare(arguments: Namespace) -> int:
    if not arguments.pred_b and len(arguments.data) != 2:
        raise ValueError("name model b's column with --pred-b, or give exactly two sets of predictions")
    if arguments.pred_b and arguments.pred_b == arguments.pred and len(arguments.data) == 1:
        raise ValueError("--pred and --pred-b name the same column, so a model would be compared with itself")
    preds = {"pred_a": arguments.pred, "pred_b": arguments.pred_b or arguments.pred}
    return _run(logscore.Comparison, partial(logscore.compare, data=arguments.data, **preds), arguments)


def drift(arguments: Namespace) -> int:
    if len(arguments.data) != 2:
        raise ValueError("give exactly two samples; quote a glob so that it counts as one")
    return _run(logscore.Drift, partial(logscore.drift, *arguments.data), arguments)
