"""What logscore does to its process: the time to import it, the delay of Ctrl-C, and growth with the input's size.

python scripts/run.py peers benchmarks/processes.py [--write]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from machine import cpu_name
from tables import table

import logscore
from logscore.bench.case import Case
from logscore.bench.timing import least_times
from logscore.bench.workloads import LARGE

ROOT = Path(__file__).resolve().parent.parent
SIZES = (20_000_000, 200_000_000)
WORKLOADS = [LARGE[index] for index in (0, 3, 6, 8, 11, 15)]
TIME_IMPORT = "import numpy, time; start = time.perf_counter(); import logscore; print(time.perf_counter() - start)"


def import_lines() -> list[str]:
    with tempfile.TemporaryDirectory() as cache:  # an installed package has its bytecode
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        times = [float(subprocess.check_output([sys.executable, "-c", TIME_IMPORT], env=environment)) for _ in range(6)]
    return ["## Import", "", f"`import logscore` adds {min(times) * 1e3:.0f} ms to NumPy's import (least of 6 runs)."]


def interrupt_lines() -> list[str]:
    command = [sys.executable, ROOT / "tests/process/long_calls.py"]
    plain, forked = (json.loads(subprocess.check_output([*command, process])) for process in ("plain", "forked"))
    return [
        "## Ctrl-C",
        "",
        "Milliseconds from the signal to `KeyboardInterrupt`; the longer of one run on 1 thread and one on 2. logscore",
        'looks for signals every 40 ms. "Careful" calls take the scalar path for values at the edge of the range.',
        "",
        table(
            ["Call", "Delay", "In a forked child"],
            ([name, f"{plain[name] * 1e3:.0f}", f"{forked[name] * 1e3:.0f}"] for name in plain),
        ),
    ]


def kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def seconds_and_megabytes(case: Case) -> tuple[float, float]:
    call = case.logscore_call()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("VmRSS")
    answer = call()
    extra = (kilobytes("VmHWM") - before) * 1024 - getattr(answer, "nbytes", 0)
    case.check(answer)
    if case.workload.reduction == "none":
        call = partial(call, out=answer)
    return least_times({"logscore": call}, rounds=3)["logscore"], max(extra, 0) / 1e6


def growth_lines() -> list[str]:
    lines = [
        "## Growth",
        "",
        "Least of 3 turns, with every answer checked. Memory is the rise in the resident peak during the larger call,",
        "less the output. Per-sample calls reuse their output through `out=`, which leaves out the operating system's",
        "time to supply fresh pages. On a virtual machine, that can grow much faster than the size.",
        "",
    ]
    rows = []
    for workload in WORKLOADS:
        (small, _), (large, memory) = (seconds_and_megabytes(Case(workload, size)) for size in SIZES)
        rows.append([str(workload), *(f"{each:.1f}" for each in (small * 1e3, large * 1e3, large / small, memory))])
    return [*lines, table(["Workload", "20 million values, ms", "200 million, ms", "Ratio", "Memory, MB"], rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="save docs/benchmarks/processes.md")
    write = parser.parse_args().write
    config = logscore.show_config(mode="dicts")
    heading = [
        "# Import, Ctrl-C and growth",
        "",
        f"{cpu_name()}, {config['threads']} threads, {config['isa']} kernels, Linux. From",
        "`python scripts/run.py peers benchmarks/processes.py --write`.",
    ]
    text = "\n\n".join("\n".join(lines) for lines in (heading, import_lines(), interrupt_lines(), growth_lines()))
    print(text)
    if write:
        (ROOT / "docs/benchmarks/processes.md").write_text(text + "\n")


if __name__ == "__main__":
    main()
