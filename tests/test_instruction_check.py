"""The verdicts of scripts/check_instructions.py."""

import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "check_instructions.py"
RECORD = {"libraries": "old", "counts": {"case": {"own": 10.0, "total": 20.0}}}

pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="needs a checkout")


@pytest.mark.parametrize(
    ("case", "own", "total", "libraries", "status", "words"),
    [
        ("case", 10.4, 20.9, "old", 0, "No checked count"),
        ("case", 5.0, 10.0, "old", 0, "-50.0%"),
        ("case", 10.6, 20.0, "old", 1, "own count rose"),
        ("case", 10.0, 21.1, "old", 1, "total count rose"),
        ("case", 10.0, 30.0, "new", 0, "TOTALS NOT CHECKED"),
        ("case", 10.6, 20.0, "new", 1, "own count rose"),
        ("another", 10.0, 20.0, "old", 1, "another: has no record"),
    ],
)
def test_verdict(capsys, case, own, total, libraries, status, words):
    check = runpy.run_path(str(SCRIPT))["check"]
    assert check({case: {"own": own, "total": total}}, RECORD, libraries) == status
    assert words in capsys.readouterr().out
