"""The `logscore` command. A subcommand imports what it needs only when it runs."""

from collections.abc import Sequence

from logscore._errors import BadInput
from logscore.cli.arguments import as_flag, parse, positive_int
from logscore.cli.printing import note
lazy from logscore.cli import commands

__all__ = ["main", "positive_int"]

BAD_INPUT, INTERRUPTED = 2, 130


def _one_line(error: BaseException) -> str:
    """With the flags in place of Python's keywords, and nothing that a terminal would act on."""
    text = error.worded(as_flag) if isinstance(error, BadInput) else str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    if not isinstance(error, ValueError | TypeError | OSError | ImportError) or not text:
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text.replace("\n", " "))


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    arguments = parse(argv)
    try:
        status: int = getattr(commands, arguments.command)(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BaseException as error:
        # Even a bug or a library's panic must not end in Python's own status 1, which would mean that b is worse.
        note(_one_line(error))
        return BAD_INPUT
    return status
