"""Output files appear whole or not at all, and never replace an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def whole_file(path: Path, inputs: Iterable[Path]) -> Iterator[BinaryIO]:
    """A file that takes the name `path` if the block ends without an error."""
    target = Path(os.path.realpath(path.expanduser()))
    if target.exists():
        if not target.is_file():
            raise ValueError(f"{path}: exists and is not a regular file")
        if any(map(target.samefile, inputs)):
            raise ValueError(f"{path}: is one of the inputs; choose another name for the output")
    draft = target.with_name(f".logscore-{secrets.token_hex(8)}.tmp")
    try:
        file = open(draft, "xb")  # noqa: SIM115
    except OSError as error:
        raise type(error)(f"{path}: cannot be written ({error.strerror})") from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
