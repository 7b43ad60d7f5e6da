"""Runs the example, and the manual's code, which needs PyTorch and so is marked `py` to keep it from test_docs.py."""

import re
import runpy
from pathlib import Path

from torch_cases import torch

ROOT = Path(__file__).parents[2]


def test_distillation_reaches_pytorchs_weights(capsys):
    with torch.random.fork_rng(devices=[]):
        runpy.run_path(str(ROOT / "examples" / "distil_digits.py"), run_name="__main__")
    output = capsys.readouterr().out
    accuracies = re.findall(r"([\d.]+)% right, \d+ us a step", output)
    assert len(accuracies) == 2 and min(map(float, accuracies)) > 94
    assert float(output.rpartition("at most ")[2]) < 1e-4


def test_the_manual():
    blocks = re.findall(
        r"^```py\n(.*?)^```", (ROOT / "docs" / "pytorch.md").read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    assert blocks
    exec("".join(blocks), {})
