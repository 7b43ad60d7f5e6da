"""The `logscore` command. A subcommand imports what it needs only when it runs."""

import argparse
from collections.abc import Sequence

from logscore._version import __version__


def positive_int(text: str) -> int:
    """An argparse type that also reads 20_000_000 and 2e7."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(number)


def _bench(arguments: argparse.Namespace) -> int:
    from logscore.bench.speedup import print_speedups

    return 0 if print_speedups(arguments.values, arguments.threads) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="logscore", description="Log loss, cross-entropy, entropy and KL divergence.")
    parser.add_argument("--version", action="version", version=f"logscore {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    bench = commands.add_parser("bench", help="print the speed-up over NumPy on this machine")
    bench.add_argument("--values", type=positive_int, default=4_000_000, help="values an input (default: %(default)s)")
    bench.add_argument("--threads", type=positive_int, help="threads for logscore (default: all that are allowed)")
    bench.set_defaults(run=_bench)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    arguments = _parser().parse_args(argv)
    status: int = arguments.run(arguments)
    return status
