"""Polars waits for ever in a forked child, once its threads have run in the parent."""

import os
import sys
import threading
from typing import Any

from logscore._driver.system import is_forked
from logscore._extras import require

PATIENCE = 3  # seconds, for a query that takes a millisecond

_checked_in: int | None = None  # a process id
_is_stuck = False


def _answers(polars: Any) -> bool:
    query = threading.Thread(target=polars.scan_csv(b"a\n1\n").collect, daemon=True)
    query.start()
    query.join(PATIENCE)
    return not query.is_alive()


def require_polars() -> Any:
    global _checked_in, _is_stuck
    was_loaded = "polars" in sys.modules
    polars = require("polars", "files")
    if _checked_in != os.getpid():
        # If logscore did not use it in the parent, something else may have.
        _is_stuck = _checked_in is not None or (was_loaded and is_forked() and not _answers(polars))
        _checked_in = os.getpid()
    if _is_stuck:
        raise RuntimeError(
            "Polars, which this needs, cannot run in a process that was forked after it had been used; "
            'start workers with multiprocessing.get_context("spawn")'
        )
    return polars
