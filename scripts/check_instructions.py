"""Fails if a case takes over 5% more instructions for each value than its record. Needs Linux and Valgrind."""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from logscore._driver import driver

ASV = Path(__file__).resolve().parent.parent / "asv_bench"
RECORDS = ASV / "instructions.json"
ALLOWED_RISE = 0.05
TO_RECORD = "python scripts/run.py bench scripts/check_instructions.py --record"

type Counts = Mapping[str, Mapping[str, float]]  # by case, then "own" and "total"


def compiler(module: Path) -> str:
    """From the note that it leaves in a module. clang comes first, because it links gcc's start-up files."""
    content = module.read_bytes()
    for name, pattern in ("clang", rb"clang version ([\d.]+)"), ("gcc", rb"GCC: \([^\0]*\) ([\d.]+)"):
        if versions := re.findall(pattern, content):
            return f"{name} {max(versions, key=lambda text: int(text.split(b'.')[0])).decode()}"
    return "an unknown compiler"


def libraries() -> str:
    """What a total depends on, beside the compiler."""
    valgrind = subprocess.check_output(["valgrind", "--version"], text=True).strip()
    python = f"Python {platform.python_version()} ({platform.python_compiler()})"
    return f"{python}, NumPy {np.__version__}, {' '.join(platform.libc_ver())}, {valgrind}"


def faults(counts: Counts, recorded: Counts, figures: list[str]) -> Iterator[str]:
    for case, count in counts.items():
        if case not in recorded:
            yield f"{case}: has no record"
            continue
        for figure in figures:
            if (now := count[figure]) > (before := recorded[case][figure]) * (1 + ALLOWED_RISE):
                yield f"{case}: the {figure} count rose from {before:.3f} to {now:.3f}"


def show(counts: Counts, recorded: Counts) -> None:
    print(f"{'Instructions for each value':60}{'own':>9}{'total':>18}")
    for case, count in counts.items():
        changes = {figure: f"{count[figure] / old - 1:+.1%}" for figure, old in recorded.get(case, {}).items()}
        print(f"{case:60}" + "".join(f"{value:9.3f}{changes.get(figure, ''):>9}" for figure, value in count.items()))


def check(counts: Counts, record: dict[str, Any], versions: str) -> int:
    """Prints the counts and a verdict, and returns the exit status."""
    show(counts, record["counts"])
    figures = ["own", "total"]
    if record["libraries"] != versions:
        print(f"TOTALS NOT CHECKED: they were recorded with {record['libraries']}, and this is {versions}.")
        figures = ["own"]
    if found := list(faults(counts, record["counts"], figures)):
        print("FAILED", *found, f"If that is intended: {TO_RECORD}", sep="\n")
        return 1
    print(f"No checked count is more than {ALLOWED_RISE:.0%} above its record.")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="save the counts for this compiler and instruction set")
    records_anew, records = parser.parse_args().record, json.loads(RECORDS.read_text())
    sys.path.insert(0, str(ASV))
    from benchmarks.callgrind import ISA
    from benchmarks.instructions import CASES, per_value

    build = f"{compiler(Path(driver.__file__))}, {platform.machine()}, {ISA}"
    if build not in records and not records_anew:
        print(f"INSTRUCTIONS NOT CHECKED: there is no record for {build}. To make one: {TO_RECORD}")
        return 0
    if not shutil.which("valgrind"):
        sys.exit("Counting instructions needs Valgrind, which is not installed.")
    print(f"Counting instructions for {build}", flush=True)
    counts = per_value({name: make() for name, make in CASES.items()})
    if not records_anew:
        return check(counts, records[build], libraries())
    show(counts, records.get(build, {}).get("counts", {}))
    records[build] = {"libraries": libraries(), "counts": counts}
    RECORDS.write_text(json.dumps(records, indent=1) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
