"""Runs every example in the README and the manual, and follows every link."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import save_file

import logscore as ls
from logscore.cli import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


COMMANDS = sorted(
    {
        line.partition("#")[0].strip()
        for page in PAGES
        for line in page.read_text(encoding="utf-8").splitlines()
        if re.match("logscore (score|compare) ", line)
    }
)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


@pytest.fixture
def example_files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    p = rng.uniform(0.1, 0.9, 500)
    numbers = {name: rng.integers(5, size=500) for name in ("country", "user", "row_id")}
    Path("preds").mkdir()
    pl.DataFrame(
        {"click": rng.random(500) < p, "p": p, "p_old": 0.5 * p, "p_new": p, "w": rng.random(500)} | numbers
    ).write_parquet("preds/0.parquet")
    Path("solution.csv").write_text("id,species\n007,cat\n7,dog\n")
    Path("submission.csv").write_text("id,dog,cat\n7,0.6,0.4\n007,0.3,0.7\n")
    logits = rng.standard_normal((2, 9, 60), np.float32)
    np.save("logits.npy", logits)
    np.save("tokens.npy", rng.integers(60, size=(2, 9)))
    save_file({"logits": logits}, "base.safetensors")
    save_file({"logits": logits.round(1)}, "quantized.safetensors")
    ls.top_k(logits, 5, y=np.load("tokens.npy"), shift=True).save("reference.safetensors")
    Path("q4").mkdir()
    np.save("q4/0.npy", logits.round(1))
    documents = {"name": ["x", "y"], "tokens": [["a"], ["b", "c"]], "bytes": [[1], [1, 1]]}
    for name, logprobs in {"documents": [[-2], [-1, -3]], "new": [[-1], [-0.5, -3]]}.items():
        pl.DataFrame(documents | {"logprobs": logprobs}, strict=False).write_ndjson(f"{name}.jsonl")


@pytest.mark.parametrize("command", COMMANDS)
def test_command_examples(command, example_files, capsys):
    assert main(shlex.split(command)[1:]) == 0
    assert "log loss" in capsys.readouterr().out.lower()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
