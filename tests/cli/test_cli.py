"""The command: its output, its files and its exit status."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from clicks import clicks, losses, token_losses
from pytest import approx

from logscore.bulk.sources import parts, scoring
from logscore.bulk.sources.formats import text
from logscore.cli import main

FRAME = clicks()
SCORE = "score a.parquet --label click --pred p"
COMPARE = "compare a.parquet --label click --pred p --pred-b p_new"
COMMAND = [sys.executable, "-m", "logscore"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")  # --threads sets it
    FRAME.write_parquet("a.parquet")


@pytest.fixture
def run(capsys):
    def call(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return call


def test_json_and_table(run):
    report = json.loads(run(f"{SCORE} --weight w --by country --id id --worst 2 --base 2 --threads 1 --json").out)
    assert report["log_loss"] == approx(np.average(losses(FRAME), weights=FRAME["w"]) / np.log(2), rel=1e-12)
    assert (len(report["worst"]), set(report["groups"])) == (2, set(FRAME["country"]))
    out, err = run(f"{SCORE} --by country")
    assert f"{losses(FRAME).mean():.6f}"[:6] in out and "Österreich" in out and not err


@pytest.mark.parametrize("flags", ["", "--json"])
def test_an_infinite_loss_says_how_many_and_mentions_eps(run, flags):
    pl.DataFrame({"click": [1, 1, 0], "p": [0, 0, 0.5]}, strict=False).write_parquet("a.parquet")
    out, err = run(f"{SCORE} {flags}")
    assert "--eps" in out + err and "2 sample" in out + err
    if flags:
        assert (json.loads(out)["log_loss"], json.loads(out)["stderr"]) == ("inf", None)
    assert json.loads(run(f"{SCORE} --eps 0.5 --json").out)["log_loss"] == approx(np.log(2))


def test_tensors_and_named_labels(run):
    logits, tokens = np.random.default_rng(0).normal(size=(4, 3)), np.array([0, 2, -100, 1])
    np.save("l.npy", logits)
    np.save("t.npy", tokens)
    report = json.loads(run("score l.npy --truth t.npy --kind logits --ignore-index -100 --shift --json").out)
    assert report["log_loss"] == approx(token_losses(logits[[0, 2]], tokens[[1, 3]]).mean())
    assert json.loads(run("compare l.npy l.npy --kind logits --json").out)["kl"] == 0
    report = json.loads(run(f"{SCORE} --labels 1 0 --json").out)
    assert report["log_loss"] == approx(losses(FRAME.with_columns(p=1 - pl.col("p"))).mean())


@pytest.mark.parametrize(
    ("a", "b", "status"),
    [
        ([0.9, 0.8] * 50, [0.5, 0.45] * 50, 1),
        ([0.9, 0.8, 0.9, 0.8], [0.5, 0.45, 0.5, 0.45], 2),  # worse, with too little evidence for a test
        ([0.5, 0.45, 0.5, 0.45], [0.9, 0.8, 0.9, 0.8], 0),
        ([0.9, 0.5, 0.9, 0.5] * 25, [0.5, 0.8, 0.5, 0.9] * 25, 0),  # worse, but not significantly
        ([0.9, 0.8], [0.9, 0.8], 0),
        ([0.9, 0.8], [0.9, 0.0], 1),
        ([0.9, 0.0], [0.9, 0.0], 2),
        ([0.9, 0.0], [0.9, 0.8], 2),
        ([0.9], [0.95], 2),
    ],
)
def test_the_gate(run, a, b, status):
    pl.DataFrame({"click": 1, "p": a, "p_new": b}).write_parquet("a.parquet")
    assert bool(run(f"{COMPARE} --fail-if-worse", status).err) == bool(status)
    run(COMPARE)


def test_one_cluster_cannot_pass_the_gate(run):
    FRAME.with_columns(user=1).write_parquet("a.parquet")
    assert "cannot decide" in run(f"{COMPARE} --cluster user --fail-if-worse", 2).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score b.parquet --label click", "b.parquet: no such file"),
        ("score a.parquet", "with --label, or their file with --truth"),
        ("score a.parquet --label click --pred user", "pass --kind logits for log-odds"),
        ("score a.parquet --label click --pred country", "column 'country'"),
        (f"{SCORE} --eps 2", "eps"),
        (f"{SCORE} --per-sample out.xlsx", "per-sample values go to"),
        (f"{SCORE} --per-sample absent/out.csv", "cannot be written"),
        (f"{SCORE} --plot out.txt", "a picture is saved as"),
        ("compare a.parquet --label click --pred p", "--pred-b"),
        ("compare a.parquet --label click --pred p --pred-b p", "compared with itself"),
        ("compare a.parquet --pred p --pred-b p_new --fail-if-worse", "needs --label"),
    ],
)
def test_bad_input_is_one_line(run, line, message):
    out, err = run(line, 2)
    assert not out and err.count("\n") == 1 and message in err
    assert os.listdir() == ["a.parquet"]


def test_bad_usage_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["score", "a.parquet", "--kind", "odds"])
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(("module", "extra"), [("polars", "files"), ("matplotlib", "plot")])
def test_a_missing_extra_is_one_line(run, monkeypatch, module, extra):
    if module != "matplotlib":
        pytest.importorskip("matplotlib")
    monkeypatch.setitem(sys.modules, module, None)
    assert run(f"{SCORE} --plot a.png --where p>0", 2).err.endswith(
        f"{module}: install logscore with the extra [{extra}]\n"
    )


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.tsv.gz", "out.npy"])
def test_per_sample(run, monkeypatch, name):
    monkeypatch.setattr(text, "BLOCK_BYTES", 50_000)
    FRAME.write_csv("a.csv")
    run(f"{COMPARE} --id id --by country --per-sample {name}".replace("a.parquet", "a.csv"))
    if name == "out.npy":
        saved = np.load(name)
    else:
        separator = "\t" if "tsv" in name else ","
        saved = (
            pl.read_parquet(name) if "parquet" in name else pl.read_csv(name, separator=separator, infer_schema=False)
        )
        assert saved.select("id", "country").equals(FRAME.select("id", "country"))
        saved = saved.drop("id", "country", "same_top").cast(pl.Float64)
    assert np.asarray(saved["log_loss_a"]) == approx(losses(FRAME), rel=1e-12)
    assert np.asarray(saved["difference"]) == approx(losses(FRAME, "p_new") - losses(FRAME), abs=1e-12)


def test_a_spreadsheet_runs_nothing_in_the_csv(run):
    ids = ["=1+1", "+a", "-a", "@a", "\t=a", " =a", "-5", 'a;"=b']
    FRAME.head(8).with_columns(pl.Series("=id", ids)).write_parquet("a.parquet")
    run(f"{SCORE} --id =id --per-sample out.csv")
    with open("out.csv", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'" + cell for cell in ["=id", *ids[:6]]] + ids[6:]


def test_an_output_never_replaces_an_input(run):
    os.symlink("a.parquet", "link.parquet")
    os.link("a.parquet", "hard.parquet")
    for name in ("a.parquet", "./link.parquet", "hard.parquet"):
        assert "one of the inputs" in run(f"{SCORE} --per-sample {name}", 2).err
    assert pl.read_parquet("a.parquet").equals(FRAME)


def test_a_failed_run_leaves_the_old_output(run, tmp_path):
    FRAME.with_columns(p=2.0).write_parquet("b.parquet")
    (tmp_path / "out.csv").write_text("old")
    run("score a.parquet b.parquet --label click --pred p --per-sample out.csv", 2)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["a.parquet", "b.parquet", "out.csv"]


@pytest.mark.parametrize(("line", "name", "start"), [(SCORE, "a.png", b"\x89PNG"), (COMPARE, "a.svg", b"<?xml")])
def test_plot(run, tmp_path, line, name, start):
    pytest.importorskip("matplotlib")
    run(f"{line} --by country --plot {name}")
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_progress_bar_is_for_terminals(monkeypatch, is_terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(scoring, "PROGRESS_DELAY", 0)
    assert main(SCORE.split()) == 0
    assert ("%" in stderr.getvalue()) == is_terminal


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(COMMAND + SCORE.split(), stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_signal_is_quiet_and_leaves_no_file(number, status):
    os.mkdir("parts")
    for at in range(5000):
        os.link("a.parquet", f"parts/{at}.parquet")
    arguments = ["score", "parts", "--label", "click", "--pred", "p", "--per-sample", "out.parquet"]
    with subprocess.Popen(
        COMMAND + arguments, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not any(f.stat().st_size for f in os.scandir() if f.name.endswith(".tmp")):
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", status)
    assert sorted(os.listdir()) == ["a.parquet", "parts"]


def test_help_imports_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    assert "compare" in done.stdout
    assert not any(name in done.stderr for name in ("polars", "pyarrow", "matplotlib", "dask", "scipy"))


def test_scheduler_on_worker_processes(run, monkeypatch):
    distributed = pytest.importorskip("distributed")
    for at, part in enumerate(FRAME.iter_slices(300)):
        os.makedirs(f"parts/day={at}")
        part.write_csv(f"parts/day={at}/a.csv")
    line = "compare parts --label click --pred p --pred-b p_new --by day --cluster user --json"
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        flag = f"--scheduler {cluster.scheduler_address}"
        there, here = json.loads(run(f"{line} {flag}").out), json.loads(run(line).out)
        FRAME.write_csv("large.csv")
        monkeypatch.setattr(text, "BLOCK_BYTES", 20_000)
        monkeypatch.setattr(parts, "LEAST_BYTES", 20_000)
        run(f"score large.csv --label click --pred p --id id --per-sample out.parquet {flag}")
        saved = pl.read_parquet("out.parquet")
        assert len(os.listdir("out.parquet")) > 4 and saved["id"].equals(FRAME["id"])
        assert saved["log_loss"].to_numpy() == approx(losses(FRAME), rel=1e-12)
        FRAME.write_parquet("parts/day=0/b.parquet")
        run(f"{line} {flag} --per-sample failed.parquet", 2)
        assert sorted(os.listdir()) == ["a.parquet", "large.csv", "out.parquet", "parts"]
        assert "b.parquet: column 'user' is not text here" in run(f"{line} {flag}", 2).err
    difference = losses(FRAME, "p_new") - losses(FRAME)
    sums = np.bincount(FRAME["user"], difference - difference.mean())
    assert there["stderr"] == approx(np.sqrt(50 / 49 * (sums**2).sum()) / len(FRAME), rel=1e-10)
    assert there["groups"]["3"]["difference"] == approx(difference[900:1200].mean(), rel=1e-12)
    assert there["worst"] == here["worst"]


def test_the_file_may_come_last_and_names_may_be_joined_by_commas(run):
    FRAME.with_columns(q=1 - pl.col("p")).write_parquet("a.parquet")
    for flags in ("--pred p", "--pred q p", "--pred p,q --labels 1,0"):
        report = json.loads(run(f"score --json --label click {flags} a.parquet").out)
        assert report["log_loss"] == approx(losses(FRAME).mean(), rel=1e-12)


@pytest.mark.parametrize("flags", ["--pred-b p", "--id id --id user", "--json --json", "--kind probs --kind=probs"])
def test_a_flag_given_twice(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(f"{COMPARE} {flags}".split())
    assert f"{flags.split()[0]} is given twice" in capsys.readouterr().err


def test_a_cure_can_be_typed_as_it_is_printed(run):
    FRAME.with_columns(click=2 * pl.col("click") - 1).rename({"p": " eps=3 "}).write_parquet("a.parquet")
    assert "no column 'p'; the columns are 'id', 'click', ' eps=3 '" in run(SCORE, 2).err
    line = "score a.parquet --label click --pred p_new --json"
    cure = run(line, 2).err.partition("; pass ")[2]
    assert json.loads(run(f"{line} {cure}").out)["log_loss"] == approx(losses(FRAME, "p_new").mean())


@pytest.mark.parametrize(
    "line",
    [
        f"{SCORE} --weight nothing",
        f"{COMPARE} --cluster nothing --fail-if-worse",
        f"{SCORE} --by country --plot old.png",
    ],
)
def test_status_2_leaves_every_old_output(run, tmp_path, monkeypatch, line):
    figures = pytest.importorskip("matplotlib.figure")
    if "--plot" in line:
        monkeypatch.setattr(figures.Figure, "savefig", lambda *_, **__: 1 / 0)
    FRAME.with_columns(nothing=0).write_parquet("a.parquet")
    for name in ("old.csv", "old.png"):
        (tmp_path / name).write_text("old")
    run(f"{line} --per-sample old.csv" + " --plot old.png" * ("--plot" not in line), 2)
    assert [(tmp_path / name).read_text() for name in sorted(os.listdir())[1:]] == ["old", "old"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("line", "full", "status"),
    [
        ("score absent.csv --label y", "stderr", 2),
        ("score --no-such-flag", "stderr", 2),
        (f"{COMPARE} --fail-if-worse", "stderr", 1),
        (f"{SCORE} --per-sample out.csv", "stdout", 2),
    ],
)
def test_a_failure_to_print_keeps_the_meaning_of_the_status(line, full, status):
    with open("/dev/full", "w") as device:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, full: device}
        done = subprocess.run(COMMAND + line.split(), timeout=60, **streams)
    assert done.returncode == status and os.listdir() == ["a.parquet"]
    assert full == "stderr" or b"standard output: cannot be written" in done.stderr


@pytest.mark.parametrize(
    "flags", ["--per-sample out.csv", "--per-sample out.parquet", "--per-sample out.npy", "--plot out.svg"]
)
def test_a_write_error_names_the_path(flags):
    resource = pytest.importorskip("resource")
    pytest.importorskip("matplotlib.font_manager")  # which writes a cache the first time
    done = subprocess.run(
        COMMAND + f"{SCORE} {flags}".split(), capture_output=True, text=True, timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    )  # fmt: skip
    assert (done.returncode, os.listdir()) == (2, ["a.parquet"])
    assert done.stderr == f"logscore: {flags.split()[1]}: cannot be written (File too large)\n"
