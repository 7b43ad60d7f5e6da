"""Runs code in a fresh interpreter, under a time limit."""

import os
import subprocess
import sys


def python(*arguments, timeout=60, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=timeout, check=False
    )


def printed(code, **environment):
    result = python("-c", code, **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
