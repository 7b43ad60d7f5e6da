"""The machine under test: its description, and a thread limit that binds every contender."""

import os
import platform
from contextlib import suppress
from pathlib import Path

lazy import numba

import logscore


def use_threads(requested: int | None) -> int:
    """Call this before a peer is imported: JAX sizes its pool from the CPU affinity, and has no other switch."""
    threads = requested or logscore.show_config(mode="dicts")["threads"]
    if threads > numba.config.NUMBA_NUM_THREADS:
        raise SystemExit(f"--threads {threads}: only {numba.config.NUMBA_NUM_THREADS} CPUs are available")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    numba.set_num_threads(threads)
    return threads


def cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
