"""Output files appear whole and together, or not at all, and never replace an input."""

import io
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
lazy import tempfile


class Draft(NamedTuple):
    temporary: Path
    target: Path | None  # None: it is never kept
    given: Path  # as the user spelled it


_drafts: ContextVar[list[Draft] | None] = ContextVar("drafts", default=None)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(error.errno, f"cannot be written ({error.strerror})", str(path)) from None


class _NamedFile(io.FileIO):
    """The system's errors in writing do not say which file they are about."""

    def __init__(self, draft: Draft) -> None:
        self.given = draft.given
        super().__init__(draft.temporary, "x")

    def write(self, data: Any) -> int:
        with _naming(self.given):
            return super().write(data)


def discard(drafts: list[Draft]) -> None:
    while drafts:
        with suppress(OSError):
            shutil.rmtree(path) if (path := drafts[-1].temporary).is_dir() else path.unlink()
        drafts.pop()


@contextmanager
def _removed_on_termination(drafts: list[Draft]) -> Iterator[None]:
    """These signals end the process without running `finally`. A handler of the program's own is left alone."""

    def terminate(number: int, frame: object) -> None:
        if os.getpid() == owner:
            discard(drafts)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    owner = os.getpid()
    with ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ():
            if hasattr(signal, name) and signal.getsignal(number := getattr(signal, name)) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, terminate))
        yield


@contextmanager
def all_or_nothing() -> Iterator[list[Draft]]:
    """The drafts begun inside take their names when the outermost such block ends without an error."""
    if (drafts := _drafts.get()) is not None:
        yield drafts
        return
    drafts = []
    token = _drafts.set(drafts)
    with _removed_on_termination(drafts):
        try:
            yield drafts
            for draft in drafts:
                with _naming(draft.given):
                    if draft.target is not None:
                        draft.temporary.replace(draft.target)
        finally:
            _drafts.reset(token)
            discard(drafts)


def _beside(target: Path) -> Path:
    return target.with_name(f".logscore-{os.urandom(8).hex()}.tmp")  # `secrets` would load OpenSSL at every start


def scratch_file() -> Path:
    """A private file that lasts as long as the enclosing `all_or_nothing`."""
    with all_or_nothing() as drafts:
        handle, name = tempfile.mkstemp(prefix="logscore-")
        os.close(handle)
        drafts.append(Draft(Path(name), None, Path(name)))
    return Path(name)


@contextmanager
def draft_folder(path: Path) -> Iterator[Path]:
    """A folder that will take the name `path`."""
    target = Path(os.path.realpath(path.expanduser()))
    if target.exists():
        raise ValueError(f"{path}: exists, and a folder of parts replaces nothing; remove it, or choose another name")
    with all_or_nothing() as drafts:
        drafts.append(draft := Draft(_beside(target), target, path))
        with _naming(path):
            draft.temporary.mkdir()
        yield draft.temporary


@contextmanager
def draft_of(path: Path, inputs: Iterable[str]) -> Iterator[BinaryIO]:
    """A file that will take the name `path`."""
    target = Path(os.path.realpath(path.expanduser()))
    if target.exists():
        if not target.is_file():
            raise ValueError(f"{path}: exists and is not a regular file")
        if any(map(target.samefile, inputs)):
            raise ValueError(f"{path}: is one of the inputs; choose another name for the output")
    with all_or_nothing() as drafts:
        drafts.append(draft := Draft(_beside(target), target, path))
        with _naming(path):
            file = io.BufferedWriter(_NamedFile(draft))
        try:
            with _naming(path):
                if target.exists():
                    shutil.copymode(target, draft.temporary)
            yield file
            file.flush()
            with _naming(path):
                os.fsync(file.fileno())
        finally:
            with suppress(OSError):  # after a failure, which a second one must not hide
                file.close()
