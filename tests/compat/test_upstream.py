"""The tests inside the installed scikit-learn and SciPy, run with our functions in the place of theirs."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

SUITES = {
    "sklearn": (
        ["metrics/tests/test_classification.py", "metrics/tests/test_common.py"],
        "log_loss",
        {"log_loss", "d2_log_loss_score"},
    ),
    "scipy": (
        [
            "stats/tests/test_entropy.py::TestEntropy",
            "special/tests/test_basic.py",
            "spatial/tests/test_distance.py::test_jensenshannon",
        ],
        "TestEntropy or test_entr or test_rel_entr or test_kl_div or test_jensenshannon",
        {"entropy", "jensenshannon", "entr", "rel_entr", "kl_div"},
    ),
}


@pytest.mark.parametrize("package", SUITES)
def test_upstreams_own_tests_pass_on_ours(tmp_path, package):
    files, keywords, functions = SUITES[package]
    root = Path(find_spec(package).origin).parent
    report = tmp_path / "report"
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "swap_in_compat", "-p", "no:cacheprovider", "-c", os.devnull,
         "--rootdir", root, "--confcutdir", root, "-k", keywords, *(root / file for file in files)],
        cwd=tmp_path, env={**os.environ, "PYTHONPATH": path, "SWAP_REPORT": str(report)},
        capture_output=True, text=True,
    )  # fmt: skip
    assert run.returncode == 0, run.stdout + run.stderr
    passed = dict(map(json.loads, report.read_text().splitlines()))
    assert [test for test, called in passed.items() if not called] == []
    assert set().union(*passed.values()) == functions
    assert {test.partition("::")[0] for test in passed} == {file.partition("::")[0] for file in files}
    print(run.stdout.splitlines()[-1])
