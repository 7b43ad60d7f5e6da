"""Ctrl-C stops a long call, and leaves logscore in working order."""

import json
import os
from pathlib import Path

import pytest
from fresh import printed, python

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

GENEROUS = 3  # seconds, for a busy machine; benchmarks/processes.py reports the real delay


@pytest.mark.parametrize("process", ["plain", "forked"])
def test_every_kind_of_long_call_stops(process):
    result = python(str(Path(__file__).with_name("long_calls.py")), process)
    assert result.returncode == 0, result.stderr
    assert max(json.loads(result.stdout).values()) < GENEROUS, result.stdout


def test_a_handler_that_returns_lets_the_call_finish_and_may_use_logscore():
    code = """
import signal
import numpy as np
import logscore as ls

rows, seen = np.broadcast_to(np.arange(100.0), (4_000_000, 100)), []
score = lambda rows: ls.entropy(rows, kind="logits", threads=2)
expected = score(rows), score(rows[:1000])
signal.signal(signal.SIGALRM, lambda *_: seen.append(score(rows[:1000])))
signal.setitimer(signal.ITIMER_REAL, 0.01)
print((score(rows), *seen) == expected)
"""
    assert printed(code) == "True"
