"""Builds a copy with AddressSanitizer and UndefinedBehaviorSanitizer, and runs tests on it. Needs Linux and gcc.

python scripts/run.py test,all,bench scripts/sanitize.py [ARGUMENTS-FOR-PYTEST...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from check_install import ROOT, build_sdist, run

import logscore

SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow"  # `undefined` includes alignment and array bounds
COMPILE_FLAGS = f"{SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer -DNDEBUG"
WHERE = "import logscore; print(logscore.__file__)"
TESTS = [
    "@tests/kernel_tests.txt",
    "tests/inputs",
    "tests/summary/test_statistics.py",
    "tests/summary/test_range.py",
    "tests/summary/test_running.py",
    "tests/sources/test_many_keys.py",
    "tests/summary/test_stored.py",
]


def main() -> int:
    isas = logscore.show_config(mode="dicts")["available_isas"]  # the others could not be run
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sdist = build_sdist(folder)
        os.environ.update(CFLAGS=COMPILE_FLAGS, LDFLAGS=SANITIZERS, LOGSCORE_BUILD_ISAS=" ".join(isas))
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--target=site", sdist, cwd=folder)
        # Python is not built with the sanitizer, so that must be loaded first, with the C++ library that it hooks.
        libraries = (run("gcc", f"-print-file-name={name}", cwd=folder) for name in ("libasan.so", "libstdc++.so"))
        os.environ.update(
            LD_PRELOAD=" ".join(libraries),
            ASAN_OPTIONS="detect_leaks=0",  # Python itself frees little at exit; test_memory.py counts leaks
            UBSAN_OPTIONS="print_stacktrace=1",
            PYTHONMALLOC="malloc",
            PYTHONPATH=str(folder / "site"),
        )
        location = subprocess.check_output([sys.executable, "-c", WHERE], text=True)
        assert Path(location).is_relative_to(folder), f"{location} is not the sanitized copy"
        failed = False
        for isa in isas:
            print(f"Instruction set: {isa}", flush=True)
            # Capturing at the level of files would swallow a sanitizer's last words.
            command = [sys.executable, "-m", "pytest", "-q", "--capture=sys", *(sys.argv[1:] or TESTS)]
            failed |= subprocess.run(command, cwd=ROOT, env=os.environ | {"LOGSCORE_ISA": isa}).returncode != 0
        return failed


if __name__ == "__main__":
    sys.exit(main())
