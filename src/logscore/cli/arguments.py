"""The command's flags."""

import argparse
import glob
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from logscore._errors import Option
from logscore._version import __version__
from logscore.cli.conditions import condition
from logscore.cli.printing import note

Add = Callable[..., object]

# The flags that are not spelled like their keywords.
FLAGS = {"y": "--label", "pred_a": "--pred", "ids": "--id", "sample_weight": "--weight", "data": "DATA"}
DATA = "Parquet, Arrow IPC, CSV, TSV, JSON Lines, .npy, .npz or .safetensors: files, folders, globs or URLs; - is stdin"
STATUS = "exit status: 0 done; 1 a gate failed; 2 bad input, or a gate cannot be decided"
EXAMPLES = {
    "score": [
        "preds/ --label click --pred p --by country day --cluster user",
        "submission.csv --truth solution.csv --on id --label species",
        "logits.npy --truth tokens.npy --kind logits --shift",
        "documents.jsonl --pred logprobs --kind loglik",
        "preds/ --label click --pred p --fail-if 'count < 100' --json",
    ],
    "compare": [
        "preds/ --label click --pred p_old --pred-b p_new \\\n"
        "      --by country --margin 0.1% --fail-if-worse --fail-if-group-worse",
        "base.npy quantized.npy --kind logits --fail-if 'kl > 0.05'",
    ],
    "drift": ["old/ new/ --column p --fail-if 'psi > 0.2' --plot drift.png"],
}


def as_flag(option: Option) -> str:
    """As it would be typed."""
    if option.value is False:
        return f"--no-{option.name}"
    values = [] if option.value is None or option.value is True else option.value
    words = values if isinstance(values, list) else [values]
    return shlex.join([FLAGS.get(option.name, "--" + option.name.replace("_", "-")), *map(str, words)])


class _Once(argparse.Action):
    """argparse would keep the last value of a repeated flag, and drop the others in silence."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("given", set())
        if self.dest in given:
            cure = "; list the classes after one flag, and compare one pair of models at a time" * (self.nargs == "+")
            parser.error(f"{self.option_strings[0]} is given twice{cure}")
        given.add(self.dest)
        setattr(namespace, self.dest, True if self.nargs == 0 else values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)
        self.register("action", None, _Once)
        self.register("action", "store_true", partial(_Once, nargs=0, default=False))

    def error(self, message: str) -> NoReturn:
        note(f"{message} (see {self.prog} --help)", self.prog)
        self.exit(2)


def _kind(text: str) -> str:
    """argparse would offer "probs" for "logprobs"."""
    if text.startswith("log") and "prob" in text:
        raise argparse.ArgumentTypeError(
            "use loglik for the log-probabilities of what happened, or logits for whole rows"
        )
    return text


def positive_int(text: str) -> int:
    """An argparse type that also reads 20_000_000 and 2e7."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(number)


def _bins(text: str) -> int | list[float] | str:
    if text == "categories":
        return text
    try:
        return [float(edge) for edge in text.split(",")] if "," in text else positive_int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected edges such as 0,0.1,0.5,1, not {text!r}") from None


def _add_columns(add: Add, command: str) -> None:
    if command == "drift":
        add("--column", metavar="NAME", help="the numbers or categories to compare (default: the only column)")
        return
    add("--label", nargs="+", metavar="NAME", help="the labels, or one column per class of one-hot or soft labels")
    add("--pred", nargs="+", metavar="NAME", help="the predictions, or one column per class (default: all the rest)")
    if command == "compare":
        add("--pred-b", nargs="+", metavar="NAME", help="model b's predictions, if both models are in the same files")
    add("--weight", metavar="NAME", help="sample weights")
    add("--mask", metavar="NAME", help="0 marks padding, as in an attention mask")
    add("--lengths", metavar="NAME", help="each token's bytes, for bits per byte")
    add("--by", nargs="+", action="extend", metavar="NAME", help="also report each group of these columns; repeatable")
    add("--cluster", metavar="NAME", help="rows that share this value are not independent, such as one user's")
    add("--id", metavar="NAME", help="names the rows in the list of the worst, and in --per-sample")
    add("--truth", metavar="DATA", help="a second file that holds the labels")
    add("--on", metavar="NAME", help="join the files on this id (default: pair the rows in order)")


def _add_reading(add: Add, command: str) -> None:
    add("--where", metavar="SQL", help="read only the rows that meet this condition")
    if command != "drift":
        add("--extra", choices=["ignore"], help="leave out the predictions whose id the truth lacks")
    add("--format", help="parquet, arrow, csv, jsonl, npy, npz or safetensors, where the suffix does not say")
    add("--encoding", help="of text files (default: Unicode, or else Windows-1252)")
    add("--no-header", action="store_true", help="a CSV file's first row is data; the columns are 0, 1, ...")


def _add_scoring(add: Add, command: str) -> None:
    add("--base", type=float, help="of the logarithm: 2 for bits (default: e)")
    if command == "drift":
        add("--bins", type=_bins, default=20, help="a count (default: 20), edges such as 0,0.1,1, or categories")
        add("--smoothing", type=float, default=0.5, help="is added to each bin's count (default: 0.5)")
        return
    kinds, about = ["probs", "logits", "counts", "loglik"], "loglik is the log-probability of what happened"
    add("--kind", type=_kind, choices=kinds, default="probs", help=f"of the predictions (default: probs); {about}")
    add("--labels", nargs="+", metavar="LABEL", help="each class's label, in order; if binary: negative positive")
    add("--multilabel", action="store_true", help="each column is a yes-or-no label of its own, and gets its own loss")
    add("--ignore-index", metavar="LABEL", help="leave out the samples with this label")
    add("--shift", action="store_true", help="score row t against label t + 1, for a causal model's raw output")
    add("--temperature", type=float, metavar="T", help="divide the logits by this")
    add("--classes", type=positive_int, metavar="N", help="read only the first so many, of a padded vocabulary")
    add("--axis", type=int, default=-1, help="a tensor's class axis (default: the last)")
    add("--eps", type=float, help="raise each probability to at least this (default: no clipping)")


def _add_gates(add: Add, command: str) -> None:
    if command == "compare":
        add("--fail-if-worse", action="store_true", help="exit with 1 if b's log loss is significantly higher")
        add("--fail-if-group-worse", action="store_true", help="exit with 1 if it is so in some group")
        add("--margin", help="how much worse b may be: nats, or a share of a's loss such as 0.1%% (default: 0)")
    about = "exit with 1 if this holds of a number in the JSON, as in 'kl > 0.05' or 'interval.1 > 0'; repeatable"
    add("--fail-if", type=condition, action="append", default=[], metavar="CONDITION", help=about)


def _add_output(add: Add, command: str) -> None:
    add("--json", action="store_true", help="print JSON in place of tables")
    add("--markdown", action="store_true", help="print the tables as Markdown, for a pull request")
    add("--plot", metavar="FILE", help="save a picture: .png, .svg or .pdf")
    if command == "compare":
        add("--names", nargs=2, metavar=("A", "B"), help="of the two models (default: their columns' or files')")
    if command != "drift":
        add("--worst", type=int, default=10, metavar="N", help="how many of the worst samples to list (default: 10)")
        add("--per-sample", metavar="FILE", help="save each sample's values: .parquet, .csv or .npy")


def _add_running(add: Add, command: str) -> None:
    add("--threads", type=positive_int, metavar="N", help="default: all that are allowed")
    if command != "drift":
        add("--scheduler", metavar="ADDRESS", help="spread the files over this Dask cluster")


COMMANDS = {
    "score": ("report one model's log loss, and where it is", ["DATA..."]),
    "compare": ("compare model b with model a", ["DATA... --pred NAME --pred-b NAME", "DATA_A DATA_B"]),
    "drift": ("measure how far one column has moved between two samples", ["DATA_A DATA_B --column NAME"]),
}
GROUPS = {
    "columns (or tensors)": _add_columns,
    "reading": _add_reading,
    "scoring": _add_scoring,
    "gates": _add_gates,
    "output": _add_output,
    "running": _add_running,
}


def _epilog(examples: dict[str, list[str]]) -> str:
    lines = [f"  logscore {command} {line}" for command, own in examples.items() for line in own]
    return "\n".join(["examples:", *lines, "", STATUS])


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    about = "Log loss, cross-entropy, entropy and KL divergence."
    epilog = _epilog({command: lines[:1] for command, lines in EXAMPLES.items()})
    main = _Parser(prog="logscore", description=about, epilog=epilog)
    main.add_argument("--version", action="version", version=f"logscore {__version__}")
    commands = main.add_subparsers(title="commands", dest="command", required=True)

    for name, (about, forms) in COMMANDS.items():
        usage = "\n       ".join(f"%(prog)s {form} [options]" for form in forms)
        epilog = _epilog({name: EXAMPLES[name]})
        command = commands.add_parser(name, help=about, description=about, usage=usage, epilog=epilog)
        command.add_argument("data", nargs="*", metavar="DATA", help=DATA)
        for title, add_flags in GROUPS.items() if name in words else ():  # the others' flags would only cost time
            add_flags(command.add_argument_group(title).add_argument, name)

    bench = commands.add_parser("bench", help="print the speed-up over NumPy on this machine")
    bench.add_argument("--values", type=positive_int, default=4_000_000, help="values an input (default: %(default)s)")
    bench.add_argument("--threads", type=positive_int, help="threads for logscore (default: all that are allowed)")
    return main


def _is_data(word: str) -> bool:
    return word == "-" or "://" in word or os.path.exists(word) or bool(glob.glob(word, recursive=True))


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser(sys.argv[1:] if argv is None else argv)
    arguments = parser.parse_args(argv)
    if arguments.command != "bench" and not arguments.data:
        # In `--pred p preds.csv`, the flag has taken the file too. Files from two flags would lose their order.
        for names in filter(None, map(vars(arguments).get, ("by", "label", "pred", "pred_b", "labels"))):
            while len(names) > 1 and _is_data(names[-1]):
                arguments.data.insert(0, names.pop())
            if arguments.data:
                break
        if not arguments.data:
            parser.error("DATA is missing, or is not a file or folder")
    if arguments.command != "bench" and arguments.json and arguments.markdown:
        parser.error("give --json or --markdown, not both")
    return arguments
