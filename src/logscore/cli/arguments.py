"""The command's flags."""

import argparse
import glob
import os
import shlex
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from logscore._errors import Option
from logscore._version import __version__
from logscore.cli.printing import note

# The flags that are not spelled like their keywords.
FLAGS = {"y": "--label", "pred_a": "--pred", "ids": "--id", "sample_weight": "--weight", "data": "DATA"}
DATA = "Parquet, Arrow IPC, CSV, TSV, JSON Lines, .npy, .npz or .safetensors: files, folders, globs or URLs; - is stdin"
STATUS = "Exit status: 0 done; 1 --fail-if-worse found b worse; 2 bad input, or a gate that cannot be decided."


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
        super().__init__(**options)
        self.register("action", None, _Once)
        self.register("action", "store_true", partial(_Once, nargs=0, default=False))

    def error(self, message: str) -> NoReturn:
        note(f"{message} (see {self.prog} --help)", self.prog)
        self.exit(2)


def positive_int(text: str) -> int:
    """An argparse type that also reads 20_000_000 and 2e7."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(number)


def _add_shared(command: argparse.ArgumentParser, compares: bool) -> None:
    columns = command.add_argument_group("columns (or tensors)")
    add = columns.add_argument
    add("--label", nargs="+", metavar="NAME", help="the labels, or one column per class of one-hot or soft labels")
    add("--pred", nargs="+", metavar="NAME", help="the predictions, or one column per class (default: all the rest)")
    if compares:
        add("--pred-b", nargs="+", metavar="NAME", help="model b's predictions, if both models are in the same files")
        add("--cluster", metavar="NAME", help="rows that share this value are not independent, such as one user's")
    add("--weight", metavar="NAME", help="sample weights")
    add("--by", metavar="NAME", help="also report each group")
    add("--id", metavar="NAME", help="names the rows in the list of the worst, and in --per-sample")
    add("--truth", metavar="DATA", help="a second file that holds the labels")
    add("--on", metavar="NAME", help="join the files on this id (default: pair the rows in order)")

    add = command.add_argument_group("reading").add_argument
    add("--where", metavar="SQL", help="score only the rows that meet this condition")
    add("--extra", choices=["ignore"], help="leave out the predictions whose id the truth lacks")
    add("--format", help="parquet, arrow, csv, jsonl, npy, npz or safetensors, where the suffix does not say")
    add("--encoding", help="of text files (default: Unicode, or else Windows-1252)")
    add("--no-header", action="store_true", help="a CSV file's first row is data; the columns are 0, 1, ...")

    add = command.add_argument_group("scoring").add_argument
    add("--kind", choices=["probs", "logits", "counts"], default="probs", help="of the predictions (default: probs)")
    add("--labels", nargs="+", metavar="LABEL", help="each class's label, in order; if binary: negative positive")
    add("--ignore-index", metavar="LABEL", help="leave out the samples with this label")
    add("--shift", action="store_true", help="score row t against label t + 1, for a causal model's raw output")
    add("--axis", type=int, default=-1, help="a tensor's class axis (default: the last)")
    add("--eps", type=float, help="raise each probability to at least this (default: no clipping)")
    add("--base", type=float, help="of the logarithm: 2 for bits (default: e)")

    add = command.add_argument_group("output").add_argument
    add("--worst", type=int, default=10, metavar="N", help="how many of the worst samples to list (default: 10)")
    add("--json", action="store_true", help="print JSON in place of tables")
    add("--plot", metavar="FILE", help="save a picture: .png, .svg or .pdf")
    add("--per-sample", metavar="FILE", help="save each sample's values: .parquet, .csv or .npy")
    if compares:
        add("--fail-if-worse", action="store_true", help="exit with 1 if b's log loss is significantly higher")

    add = command.add_argument_group("running").add_argument
    add("--threads", type=positive_int, metavar="N", help="default: all that are allowed")
    add("--scheduler", metavar="ADDRESS", help="spread the files over this Dask cluster")


def _parser() -> argparse.ArgumentParser:
    main = _Parser(prog="logscore", description="Log loss, cross-entropy, entropy and KL divergence.", epilog=STATUS)
    main.add_argument("--version", action="version", version=f"logscore {__version__}")
    commands = main.add_subparsers(title="commands", dest="command", required=True)

    about = "report one model's log loss, and where it is"
    score = commands.add_parser("score", help=about, description=about, usage="%(prog)s DATA... [options]")
    score.add_argument("data", nargs="*", metavar="DATA", help=DATA)
    _add_shared(score, compares=False)

    about = "compare model b with model a"
    usage = "%(prog)s DATA... --pred NAME --pred-b NAME [options]\n       %(prog)s DATA_A DATA_B [options]"
    compare = commands.add_parser("compare", help=about, description=about, usage=usage, epilog=STATUS)
    compare.add_argument("data", nargs="*", metavar="DATA", help=DATA)
    _add_shared(compare, compares=True)

    bench = commands.add_parser("bench", help="print the speed-up over NumPy on this machine")
    bench.add_argument("--values", type=positive_int, default=4_000_000, help="values an input (default: %(default)s)")
    bench.add_argument("--threads", type=positive_int, help="threads for logscore (default: all that are allowed)")
    return main


def _is_data(word: str) -> bool:
    return word == "-" or "://" in word or os.path.exists(word) or bool(glob.glob(word, recursive=True))


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.command != "bench" and not arguments.data:
        # In `--pred p preds.csv`, the flag has taken the file too.
        for names in filter(None, map(vars(arguments).get, ("label", "pred", "pred_b", "labels"))):
            while len(names) > 1 and _is_data(names[-1]):
                arguments.data.insert(0, names.pop())
        if not arguments.data:
            parser.error("DATA is missing, or is not a file or folder")
    return arguments
