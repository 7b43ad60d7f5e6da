"""What the operating system says about threads: CPU limits, and whether this process is a fork."""

import math
import os
from contextlib import suppress
from functools import cache
lazy from ctypes import CDLL

OMP_PAUSE_SOFT = 1
FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, in the flags of /proc/<pid>/stat


def _words(path: str) -> list[str]:
    with open(path, errors="replace") as file:
        return file.read().split()


def cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> float:
    """The tightest CPU quota of this process's control group and its parents."""
    groups = {""}
    with suppress(OSError):
        for line in _words(membership):
            parts = line.split(":", 2)[-1].split("/")
            groups.update("/".join(parts[:length]) for length in range(1, len(parts) + 1))
    quotas = [math.inf]
    for group in groups:
        with suppress(OSError, ValueError):  # version 2, where no limit is "max"
            quota, period = _words(f"{root}{group}/cpu.max")
            quotas.append(int(quota) / int(period))
        with suppress(OSError, ValueError):  # version 1, where it is -1
            quota, period = (_words(f"{root}/cpu{group}/cpu.cfs_{name}_us")[0] for name in ("quota", "period"))
            quotas.append(int(quota) / int(period))
    return min(quota for quota in quotas if quota > 0)


_quota = cache(cpu_quota)


def limit_threads(openmp_threads: int, bound: bool) -> int:
    """What affinity and the quota allow. If OpenMP has `bound` its threads, this one's affinity says nothing."""
    if os.environ.get("OMP_NUM_THREADS"):
        return openmp_threads
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") and not bound else openmp_threads
    return math.ceil(min(openmp_threads, allowed, _quota()))


def pause_openmp(library: str) -> None:
    """Ends the calling thread's idle OpenMP threads. Looked up by name, since a libgomp before gcc 9 lacks it."""
    with suppress(AttributeError):
        CDLL(library).omp_pause_resource_all(OMP_PAUSE_SOFT)


def is_forked() -> bool:
    """Also true where the fork came before logscore's import."""
    with suppress(OSError), open("/proc/self/stat", "rb") as file:
        return bool(int(file.read().rpartition(b")")[2].split()[6]) & FORKED_WITHOUT_EXEC)
    return False
