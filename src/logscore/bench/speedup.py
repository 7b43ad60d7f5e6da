"""`logscore bench`: the speed-up over NumPy on this machine."""

from statistics import geometric_mean

import numpy as np

from logscore import show_config
from logscore.bench.case import Case, WrongAnswer
from logscore.bench.timing import format_time, least_times
from logscore.bench.workloads import LARGE, OTHER_MEASURES, SMALL, SMALL_SIZES, Workload

ROW = "{:<56}{:>11}{:>11}{:>10}"


def _print_table(workloads: tuple[Workload, ...], values: int, threads: int | None) -> bool:
    print("\n" + ROW.format(f"{values:,} values an input", "logscore", "NumPy", "speed-up"))
    available = [workload for workload in workloads if workload.available]
    speedups = []
    for workload in available:
        try:
            calls = Case(workload, values).checked_calls(threads)
        except WrongAnswer as error:
            print(f"WRONG ANSWER in {error}")
            continue
        ours, numpy = least_times(calls, rounds=3, pause=0.01, budget=0.15).values()
        speedups.append(numpy / ours)
        print(ROW.format(str(workload), format_time(ours), format_time(numpy), f"{speedups[-1]:.1f}x"), flush=True)
    if speedups:
        print(ROW.format("geometric mean", "", "", f"{geometric_mean(speedups):.1f}x"))
    return len(speedups) == len(available)


def print_speedups(values: int, threads: int | None = None) -> bool:
    """Print a table for each size, and return whether every answer was right."""
    config = show_config(mode="dicts")
    print(f"logscore {config['version']} ({config['isa']}, threads: {threads or config['threads']})", end=" ")
    print(f"against NumPy {np.__version__}. K is the number of classes.")
    right = [_print_table(SMALL, size, threads) for size in SMALL_SIZES]
    right.append(_print_table(LARGE + OTHER_MEASURES, values, threads))
    return all(right)
