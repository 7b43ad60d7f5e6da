"""Counts the instructions of calls with Valgrind's Callgrind, which runs this file as a script."""

import gc
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import logscore

PACKAGE = Path(logscore.__file__).resolve().parent
ISA = logscore.show_config(mode="dicts")["isa"].replace("avx512", "avx2")  # Valgrind lacks AVX-512
# The script marks the start and end of a call with two functions of the C library that nothing else uses.
OPTIONS = ["--zero-before=getpgrp", "--dump-before=getppid", "--compress-strings=no", "--compress-pos=no", "--quiet"]
# Idle threads would spin, and hashes would differ from run to run.
STEADY = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
SAME_BUILD = {"PYTHONPATH": str(PACKAGE.parent), "LOGSCORE_ISA": ISA}  # asv edits sys.path, and not the environment


class Count(NamedTuple):
    own: float  # in logscore's compiled modules
    total: float  # with Python, NumPy and the C library


def read_dump(text: str) -> Count:
    own = total = 0
    is_own = is_call = False
    for line in text.splitlines():
        if line.startswith("ob="):
            is_own = Path(line.removeprefix("ob=")).is_relative_to(PACKAGE)
        elif line[:1].isdigit() and not is_call:  # the line after "calls=" repeats the callee's cost
            cost = int(line.split()[-1])
            own, total = own + cost * is_own, total + cost
        is_call = line.startswith("calls=")
    if not own or f"\ntotals: {total}\n" not in text:
        raise ValueError("Callgrind's output shows nothing from logscore, or does not add up to its own total")
    return Count(own, total)


def count(calls: Mapping[str, Callable[[], object]]) -> dict[str, Count]:
    """The calls must pickle. Their arguments are thus made outside Valgrind, where that is quick."""
    with tempfile.TemporaryDirectory() as folder:
        valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/dump", *OPTIONS]
        pickled, environment = pickle.dumps(list(calls.values())), os.environ | STEADY | SAME_BUILD
        subprocess.run([*valgrind, sys.executable, "-P", __file__], input=pickled, env=environment, check=True)
        return {name: read_dump(Path(folder, f"dump.{number}").read_text()) for number, name in enumerate(calls, 1)}


if __name__ == "__main__":
    gc.disable()
    for call in pickle.load(sys.stdin.buffer):
        call()  # imports, and fills caches
        os.getpgrp()
        call()
        os.getppid()
