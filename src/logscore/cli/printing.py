"""Writes to the standard streams, whose failure must not change what the exit status means."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO


def _abandon(stream: TextIO) -> None:
    """Otherwise Python would try the unwritten text again as it exits, and change the status to 120."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def standard_output() -> Iterator[None]:
    """Flushes what is printed inside, and names the stream if that fails."""
    if sys.stdout is None:
        raise OSError("standard output is closed")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        _abandon(sys.stdout)
        raise type(error)(error.errno, f"cannot be written ({error.strerror})", "standard output") from None


def show(text: str) -> None:
    with standard_output():
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))


def note(text: str, speaker: str = "logscore") -> None:
    """A line on standard error, if that can be written."""
    if sys.stderr is not None:
        try:
            print(f"{speaker}: {text}", file=sys.stderr, flush=True)
        except (OSError, ValueError):
            _abandon(sys.stderr)
