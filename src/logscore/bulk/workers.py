"""The threads that decode files and hash keys. However many callers there are, they share one allowance."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
lazy from concurrent.futures import ThreadPoolExecutor

from logscore._driver.team import default_threads

_claims: dict[object, tuple[int, int]] = {}  # for each pool, its caller and its threads

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_claims.clear)


@contextmanager
def pool_of(threads: int) -> Iterator[ThreadPoolExecutor | None]:
    """Of at most so many. None if the caller had better do the work itself."""
    caller, claim = threading.get_ident(), object()
    try:
        _claims[claim] = caller, threads  # first, so that a caller who comes at the same moment counts it
        taken = sum(count for other, count in _claims.copy().values() if other != caller)
        granted = min(threads, max(threads, default_threads()) - taken)
        _claims[claim] = caller, granted if granted > 1 else 0
        if granted <= 1:
            yield None
            return
        with ThreadPoolExecutor(granted) as pool:
            try:
                yield pool
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
    finally:
        _claims.pop(claim, None)
