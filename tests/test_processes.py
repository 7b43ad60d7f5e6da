"""What needs a fresh interpreter: the choice of instruction set, the environment, and fork."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import logscore as ls

CONFIG = ls.show_config(mode="dicts")
ISAS = ["baseline", "avx2", "avx512"]

FORK = """
import os, signal
import numpy as np
import logscore as ls

pred = np.random.default_rng(0).random(2_000_000)
y = pred > 0.3
expected = ls.log_loss(y, pred, threads=2)
child = os.fork()
if child == 0:
    signal.alarm(30)
    os._exit(int(ls.log_loss(y, pred, threads=2) != expected or ls.log_loss(y, pred) != expected))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), ls.log_loss(y, pred, threads=2) == expected)
"""


def python(*arguments, timeout=60, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=timeout, check=False
    )


def printed(code, **environment):
    result = python("-c", code, **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def config_in_new_process(key, **environment):
    return printed(f"import logscore; print(logscore.show_config(mode='dicts')[{key!r}])", **environment)


@pytest.mark.parametrize("isa", CONFIG["available_isas"])
def test_instruction_set_can_be_forced(isa):
    assert config_in_new_process("isa", LOGSCORE_ISA=isa) == isa


@pytest.mark.parametrize("isa", ["mmx", *(isa for isa in ISAS if isa not in CONFIG["available_isas"])])
def test_unusable_instruction_set_is_an_import_error(isa):
    message = python("-c", "import logscore", LOGSCORE_ISA=isa).stderr.splitlines()[-1]
    assert message.startswith("ImportError")
    assert all(word in message for word in ("LOGSCORE_ISA", isa, "baseline"))


def test_omp_num_threads_sets_the_default():
    assert config_in_new_process("threads", OMP_NUM_THREADS="3") == ("3" if CONFIG["openmp"] else "1")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_limits_the_default(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert printed(f"{pin}; import logscore; print(logscore.show_config(mode='dicts')['threads'])") == "1"


def test_numpy_is_the_only_dependency():
    optional = {"scipy", "pandas", "sklearn", "ml_dtypes", "threadpoolctl", "torch"}
    code = f"import sys, logscore; logscore.log_loss([1], [0.5]); print(sorted({optional} & set(sys.modules)))"
    assert printed(code) == "[]"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_finishes_after_the_parent_ran_threads():
    assert printed(FORK) == "0 True"


@pytest.mark.skipif("LOGSCORE_ISA" in os.environ, reason="one instruction set was asked for")
@pytest.mark.parametrize("isa", [isa for isa in CONFIG["available_isas"] if isa != CONFIG["isa"]])
def test_suite_under_other_instruction_set(isa):
    tests = str(Path(__file__).parent)
    result = python("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", tests, timeout=1200, LOGSCORE_ISA=isa)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]
