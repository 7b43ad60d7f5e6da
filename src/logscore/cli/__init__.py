"""The `logscore` command. A subcommand imports what it needs only when it runs."""

import os
import re
import sys
from collections.abc import Sequence

from logscore.cli.arguments import FLAGS, parse, positive_int

__all__ = ["main", "positive_int"]

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def _one_line(error: BaseException) -> str:
    """With the flags in place of Python's keywords, and nothing that a terminal would act on."""

    def as_flag(match: re.Match[str]) -> str:
        value = "" if match[2] in (None, "True") else " " + match[2].strip('"')
        return FLAGS[match[1]] + value

    keyword = rf"""(?<= )({"|".join(FLAGS)})=("\w+"|-?\d+|True)?(?=[ ,;]|$)"""
    text = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
    text = re.sub(keyword, as_flag, " " + (text or type(error).__name__).replace("\n", " ")).strip()
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    arguments = parse(argv)
    try:
        from logscore.cli import commands

        status: int = getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain as it exits
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        # Even a bug must not end in Python's own status 1, which would mean that the gate found b worse.
        is_expected = isinstance(error, ValueError | TypeError | OSError | ImportError | MemoryError)
        print(f"logscore: {'' if is_expected else type(error).__name__ + ': '}{_one_line(error)}", file=sys.stderr)
        return BAD_INPUT
    return status
