"""What needs a fresh interpreter: the choice of instruction set, the default threads, and the import."""

import os
from pathlib import Path

import pytest
from fresh import printed, python

import logscore as ls
from logscore._driver import dispatch

CONFIG = ls.show_config(mode="dicts")
HAS_OPENMP = not CONFIG["openmp"].startswith("none")
ISAS = ["baseline", "avx2", "avx512"]


def default_threads(setup="pass", **environment):
    code = f"{setup}; import logscore; print(logscore.show_config(mode='dicts')['threads'])"
    return int(printed(code, **environment))


@pytest.fixture(autouse=True)
def without_openmp_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OMP_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("isa", CONFIG["available_isas"])
def test_instruction_set_can_be_forced(isa):
    assert printed("import logscore; print(logscore.show_config(mode='dicts')['isa'])", LOGSCORE_ISA=isa) == isa


@pytest.mark.parametrize("isa", ["mmx", *(isa for isa in ISAS if isa not in CONFIG["available_isas"])])
def test_unusable_instruction_set_is_an_import_error(isa):
    message = python("-c", "import logscore", LOGSCORE_ISA=isa).stderr.splitlines()[-1]
    assert message.startswith("ImportError")
    assert all(word in message for word in ("LOGSCORE_ISA", isa, "baseline"))


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux")
def test_the_cpu_is_read_as_linux_reads_it():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = [{"avx2", "fma", "bmi1", "bmi2"}, {f"avx512{part}" for part in ("f", "bw", "cd", "dq", "vl")}]
    assert len(dispatch.CPU_ISAS) - 1 == sum(need <= flags for need in needs)


def test_omp_num_threads_sets_the_default():
    assert default_threads(OMP_NUM_THREADS="3") == (3 if HAS_OPENMP else 1)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize("first", ["pass", "import logscore"])
def test_affinity_limits_the_default(first):
    assert default_threads(f"{first}; import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == 1


def test_binding_threads_does_not_lower_the_default():
    assert default_threads(OMP_PROC_BIND="true") == default_threads()


def test_a_quota_limits_the_default_unless_a_count_was_chosen():
    quota = "import logscore._driver.system as t; t._quota = lambda: 0.5"
    assert default_threads(quota) == 1
    assert default_threads(quota, OMP_NUM_THREADS="3") == (3 if HAS_OPENMP else 1)
    limits = f"{quota}; import threadpoolctl; threadpoolctl.threadpool_limits(999, 'openmp')"
    assert default_threads(limits) == (999 if HAS_OPENMP else 1)


def test_an_absurd_default_is_capped():
    assert default_threads(OMP_NUM_THREADS="1000000") == (1024 if HAS_OPENMP else 1)


def test_numpy_is_the_only_dependency():
    optional = {"scipy", "pandas", "sklearn", "ml_dtypes", "threadpoolctl", "torch"}
    code = f"import sys, logscore; logscore.log_loss([1], [0.5]); print(sorted({optional} & set(sys.modules)))"
    assert printed(code) == "[]"


def test_import_and_calls_leave_the_process_as_it_was():
    code = """
import os, signal, subprocess, sys
import numpy as np

def state():
    tiny, one = np.array([5e-324, 1e-310]), np.ones(1)
    modes = [(tiny * one).tobytes(), (one + 1e-17).tobytes(), (one - 1e-17).tobytes(), (one.astype("g") / 3)[0]]
    # A child also sees what C code has set behind os.environ's back.
    environment = subprocess.check_output([sys.executable, "-S", "-c", "import os; print(sorted(os.environ.items()))"])
    return modes, environment, np.geterr(), signal.getsignal(signal.SIGINT)

before = state()
import logscore
logscore.entropy(np.ones((100_000, 3)), kind="counts", threads=2)
print(state() == before)
"""
    assert printed(code) == "True"


@pytest.mark.skipif("LOGSCORE_ISA" in os.environ, reason="one instruction set was asked for")
@pytest.mark.parametrize("isa", [isa for isa in CONFIG["available_isas"] if isa != CONFIG["isa"]])
def test_kernels_under_other_instruction_set(isa, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    options = "-q", "--tb=short", "-p", "no:cacheprovider"
    result = python("-m", "pytest", *options, "@tests/kernel_tests.txt", timeout=1200, LOGSCORE_ISA=isa)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]
