"""The command's gates, slices and drift, and the release check that the manual shows."""

import json
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from clicks import clicks, losses
from pytest import approx
from scipy import stats

from logscore.cli import arguments, main

ROOT = Path(__file__).parents[2]
FRAME = clicks()
SCORE = "score a.parquet --label click --pred p"
COMPARE = "compare a.parquet --label click --pred p --pred-b p_new"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.write_parquet("a.parquet")


@pytest.fixture
def run(capsys):
    def call(line, status=0):
        try:
            assert main(shlex.split(line)) == status
        except SystemExit as refusal:
            assert refusal.code == status
        return capsys.readouterr()

    return call


@pytest.mark.parametrize("flags", ["--by country user --json a.parquet", "--json --by country --by user a.parquet"])
def test_several_by_columns(run, flags):
    report = json.loads(run(f"score --label click --pred p {flags}").out)
    peru = FRAME.filter(country="Peru")
    assert report["groups"]["Peru,7"]["log_loss"] == approx(losses(peru.filter(user=7)).mean())
    assert report["by"]["country"]["Peru"]["log_loss"] == approx(losses(peru).mean())


def test_clusters_and_several_labels(run):
    assert "3,000 in 50 clusters" in run(f"{SCORE} --cluster user").out
    FRAME.with_columns(sale=1 - pl.col("click")).write_parquet("a.parquet")
    report = json.loads(run("score a.parquet --label click sale --pred p p_new --multilabel --json").out)
    assert report["groups"]["click"]["log_loss"] == approx(losses(FRAME).mean())


def test_the_margin(run):
    rise = losses(FRAME, "p_new").mean() - losses(FRAME).mean()
    share = 100 * rise / losses(FRAME).mean()
    for margin, status in {rise / 4: 1, rise: 0, f"{share / 4}%": 1, f"{share}%": 0}.items():
        for gate in ("--fail-if-worse", "--fail-if-group-worse --by country"):
            result = json.loads(run(f"{COMPARE} {gate} --margin {margin} --json", status).out)
            assert (result["outcome"], result["verdict"]) == [("passed", "unclear"), ("failed", "worse")][status]


def test_an_untested_group_is_listed_and_fails_nothing(run):
    rare = FRAME.head(3).with_columns(country=pl.lit("Nauru"), click=pl.lit(0, pl.Int8), p=0.01, p_new=0.02)
    pl.concat([FRAME.with_columns(p_new="p"), rare]).write_parquet("a.parquet")
    out, err = run(f"{COMPARE} --by country --fail-if-group-worse")
    assert "too little evidence to test 1 of 4 groups: country=Nauru" in out and not err


@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ("count < 3000", 0),
        ("count<=3e3", 1),
        ("count != 3000", 0),
        ("inputs.files == 1", 1),
        ("interval.1 > 0", 1),
        ("interval.0 >= -inf", 1),
        ("kl_quantiles.0.999 > 1", 1),
        ("kl_quantiles.0 > 1e-3", 0),
        ("delta_p.quantiles.0.5 < -1", 0),
        ("groups.Korea, Rep..count > 900", 1),
        ("clusters > 0", 2),
        ("interval > 0", 2),
        ("interval.2 > 0", 2),
        ("kl_quantiles.0.75 > 0", 2),
        ("names.0 > 0", 2),
        ("groups.Mars.kl > 0", 2),
    ],
)
def test_a_condition(run, condition, status):
    out, err = run(f"{COMPARE} --by country --fail-if '{condition}'", status)
    assert out.startswith(("PASSED", "FAILED", "UNDECIDED")[status]) and (condition in err) == bool(status)


def test_a_worse_model_does_not_pass_because_no_group_could_be_tested(run):
    FRAME.with_columns(p_new=pl.col("p") / 50).write_parquet("a.parquet")
    assert "no group has enough" in run(f"{COMPARE} --by user --cluster user --fail-if-group-worse", 2).err


def test_logprobs_points_to_loglik(run):
    assert "use loglik" in run(f"{SCORE} --kind logprobs", 2).err


def test_infinite_and_undefined_figures(run):
    FRAME.with_columns(p=0.0).write_parquet("a.parquet")
    run(f"{SCORE} --fail-if 'log_loss > 9'", 1)
    err = run(f"{SCORE} --fail-if 'log_loss > 9' --fail-if 'stderr > 9' --per-sample out.csv", 2).err
    assert "stderr is undefined" in err and os.listdir() == ["a.parquet"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((f"--fail-if '{text}'", "expected a figure") for text in ("kl", "kl => 1", "kl = 1", "kl > nan", "1 < kl")),
        ("--fail-if 'interval.1 > 0 and count < 5'", "expected a figure"),
        ("--fail-if 'exit(1) > 0'", "expected a figure"),
        ("--fail-if 'psi > 0'", "there is no figure 'psi'"),
        ("--label y --margin=-1", "--margin must be 0 or more"),
        ("--margin 0.1", "needs --label"),
        ("--label y --fail-if-group-worse", "--by"),
        ("--json --markdown", "not both"),
    ],
)
def test_what_is_refused_before_any_data_is_read(run, flags, message):
    out, err = run(f"compare absent_a absent_b {flags}", 2)
    assert not out and message in err and err.count("\n") == 1


def test_the_gates_and_the_names_come_first(run):
    line = f"{COMPARE} --names old new --fail-if 'count < 9' --fail-if-worse"
    result = json.loads(run(f"{line} --json", 1).out)
    assert list(result)[:4] == ["outcome", "gates", "verdict", "names"] and result["names"] == ["old", "new"]
    assert result["gates"][1] == {"gate": "--fail-if 'count < 9'", "outcome": "passed", "reason": "count is 3,000"}
    assert run(f"{line} --markdown", 1).out.startswith("**FAILED: 1 of 2 gates**\n\n| outcome |")


def test_drift(run):
    FRAME.with_columns(p="p_new").write_csv("b.csv")
    line = "drift a.parquet b.csv --column p --bins 0,0.1,0.5,1 --smoothing 0"
    a, b = (np.histogram(FRAME[name], [0, 0.1, 0.5, 1])[0] for name in ("p", "p_new"))
    psi = stats.entropy(a, b) + stats.entropy(b, a)
    assert json.loads(run(f"{line} --json --fail-if 'psi > {psi * 0.99}'", 1).out)["psi"] == approx(psi)
    assert run(f"{line} --markdown").out.startswith("**drift of `p` from a to b")
    assert len(json.loads(run("drift a.parquet b.csv --column user --bins categories --json").out)["bins"]) == 50
    assert "exactly two" in run("drift a.parquet --column p", 2).err


def test_files_after_two_flags_are_not_swapped(run):
    FRAME.write_parquet("b.parquet")
    run("compare --label click a.parquet --pred p b.parquet", 2)


@pytest.mark.parametrize("command", arguments.EXAMPLES)
def test_the_examples_in_the_help_parse(run, command):
    examples = re.findall(r"^  logscore (.*)", run(f"{command} --help").out.replace("\\\n", ""), re.MULTILINE)
    assert examples and all(arguments.parse(shlex.split(line)).command == command for line in examples)


def test_the_release_check_of_the_manual(run, monkeypatch):
    pytest.importorskip("matplotlib")
    manual = (ROOT / "docs/command.md").read_text(encoding="utf-8")
    session, shown = re.search(r"```console\n(.*?)```.*?```markdown\n(.*?)```", manual, re.DOTALL).groups()
    write, check = (line.removeprefix("$ ") for line in session.replace("\\\n", "").splitlines())
    monkeypatch.setattr(sys, "argv", write.split()[1:])
    runpy.run_path(str(ROOT / sys.argv[0]), run_name="__main__")
    verdict = run(check.removeprefix("logscore").partition(">")[0], 1).out
    assert "1 of 15 groups: `country=jp`, `device=tablet`" in shown
    assert re.match(".*".join(map(re.escape, shown.split("..."))), verdict)
    # Matplotlib writes each text into an SVG as a comment.
    assert re.search(r"<!-- jp, tablet \([\d,]+, worse\) -->", Path("verdict.svg").read_text(encoding="utf-8"))
