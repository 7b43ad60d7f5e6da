"""Language models' files give what their arrays do, also through the command."""

import json
import shlex
import tracemalloc
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from safetensors.numpy import save_file
from sequences import BYTES, COUNTED, DOCUMENT, MASK, A, B, Y, logliks, ragged, spoilt
from summaries import assert_same, close

import logscore as ls
from logscore.bulk.sources import parts
from logscore.bulk.sources.formats import tensors, text
from logscore.cli import main

SHIFTED = {"kind": "logits", "shift": True}
TRUTH = {"y": spoilt(Y, -100), "mask": MASK, "lengths": BYTES, "cluster": DOCUMENT, "by": np.arange(9)[None] // 4}
NAMES = {name: name for name in TRUTH}
DOCUMENTS = pl.DataFrame(
    {"name": list("abcdef"), "side": list("xyxyxy"), "token_id": ragged(Y), "bytes": ragged(BYTES)}
    | {"a": ragged(logliks(A)), "b": ragged(logliks(B))}
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("q4").mkdir()
    for number, rows in enumerate((slice(1), slice(1, 4), slice(4, 6))):
        np.save(f"q4/{number}.npy", spoilt(B, np.nan)[rows])
    np.save("a.npy", spoilt(A, np.nan))
    save_file(TRUTH, "truth.safetensors")


@pytest.fixture(params=[100, 1000, 5000, None])
def pieces(request, monkeypatch):
    limits = (tensors, "BATCH_BYTES"), (tensors, "LONG_SEQUENCE"), (parts, "LEAST_BYTES"), (text, "BLOCK_BYTES")
    for module, name in limits if request.param else ():
        monkeypatch.setattr(module, name, request.param)


def assert_same_figures(found, expected):
    assert_same(*(each.to_dict() | {"inputs": None, "names": None, "by_names": None} for each in (found, expected)))


def run(command, capsys):
    status = main(shlex.split(command))
    return status, "".join(capsys.readouterr())


def test_shift_with_a_mask_lengths_and_keys_that_broadcast(pieces):
    found = ls.compare(data=["a.npy", "q4"], truth="truth.safetensors", **NAMES, **SHIFTED)
    assert_same_figures(found, ls.compare(pred_a=A, pred_b=B, **TRUTH, **SHIFTED))
    assert found.count == COUNTED.sum() and found.inputs["columns"]["mask"] == "mask"


def test_shards_of_different_lengths_with_their_own_keys(pieces):
    running = ls.Evaluator(**SHIFTED)
    for number, cut in enumerate((np.s_[:2, :], np.s_[2:, :5])):
        own = {"y": Y[cut], "pred": A[cut], "mask": MASK[cut], "ids": np.array(list("abcdef"))[cut[0], None]}
        np.savez(f"{number}.npz", **own)
        running.update(**own)
    assert_same(ls.evaluate("y", "pred", mask="mask", ids="ids", data="*.npz", **SHIFTED), running.result())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--weight attention_mask", "give it as --mask attention_mask"),
        ("--cluster flat", "tensor 'flat': cluster has shape (6,), but the samples have (6, 6): one for each sequence"),
        ("--weight flat", "the samples do not match"),
        ("--mask additive", "tensor 'additive', row (5, 0) (from 0): preceding mask is neither 0"),
        ("--cluster gap", "tensor 'gap', row (2, 0) (from 0): cluster is a NaN"),
    ],
)
def test_what_is_refused(flags, message, capsys):
    odd = {"flat": np.arange(6), "additive": -1e9 * np.eye(6, k=-5), "gap": np.where(DOCUMENT == 2, np.nan, 1)}
    save_file({"y": Y[:, :6].copy(), "p": A[:, :6].copy(), "attention_mask": MASK[:, :6].copy()} | odd, "s.safetensors")
    status, said = run(f"score s.safetensors --label y --pred p --kind logits --shift {flags}", capsys)
    assert status == 2 and message in said


def test_logliks_in_a_tensor():
    np.savez("l.npz", l=logliks(A), mask=COUNTED, document=DOCUMENT)
    found = ls.evaluate(None, data="l.npz", mask="mask", cluster="document", kind="loglik")
    assert_same(found, ls.evaluate(None, logliks(A), mask=COUNTED, cluster=DOCUMENT, kind="loglik"))


@pytest.mark.parametrize("source", ["d.jsonl", "d.parquet", "polars", "pandas", "dask"])
def test_a_list_of_tokens_in_each_row(source, pieces):
    DOCUMENTS.write_ndjson("d.jsonl")
    DOCUMENTS.write_parquet("d.parquet", row_group_size=2)
    frames = {"polars": DOCUMENTS, "pandas": DOCUMENTS.to_pandas()}
    frames["dask"] = dd.from_pandas(DOCUMENTS.to_pandas(use_pyarrow_extension_array=True), 3)
    roles = {"pred_a": "a", "pred_b": "b", "by": "side", "lengths": "bytes", "ids": "token_id"}
    found = ls.compare(None, **roles, data=frames.get(source, source), kind="loglik")
    lists = {role: DOCUMENTS[name].to_list() for role, name in roles.items()}
    assert_same_figures(found, ls.compare(None, **lists, kind="loglik"))
    assert found.clusters == 5


def test_two_files_of_documents_are_joined_gated_and_written_out(capsys):
    DOCUMENTS.select("name", "side", "token_id", lp="a").write_ndjson("a.jsonl")
    DOCUMENTS.select("name", lp=pl.col("a").list.eval(pl.element() - 0.5)).reverse().write_parquet("b.parquet")
    command = "compare a.jsonl b.parquet --pred lp --kind loglik --on name --id token_id --by side --fail-if-worse"
    status, said = run(command + " --json --per-sample out.parquet", capsys)
    assert status == 1 and '"verdict": "worse"' in said and '"kl": null' in said
    out = pl.read_parquet("out.parquet")
    expected = DOCUMENTS.filter(pl.col("a").list.len() > 0).with_columns(token=pl.int_ranges(pl.col("a").list.len()))
    expected = expected.explode("a", "token", "token_id")
    assert out["name", "token_id", "side", "token"].rows() == expected["name", "token_id", "side", "token"].rows()
    assert out["log_loss_a"].to_list() == close((-expected["a"]).to_list())
    assert run(command + " --fail-if 'kl > 0'", capsys)[0] == 2


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ([-1], "b.jsonl, line 2, column 'lp': pred_b has 1 tokens for the document 'q', but pred_a has 2"),
        ([-1, 3], "b.jsonl, line 2, column 'lp', token 1 (from 0): pred_b is 3.0"),
        ([-np.inf, -1], "JSON has no Infinity"),
        ([None, -1], "b.jsonl, line 2, column 'lp', token 0 (from 0): pred_b is a NaN"),
    ],
)
def test_a_bad_document_is_named(second, message, capsys):
    for name, rows in {"a": [[0], [-0.5, -1]], "b": [[-2], second]}.items():
        lines = (json.dumps({"id": key, "lp": row}) + "\n" for key, row in zip("pq", rows, strict=True))
        Path(f"{name}.jsonl").write_text("".join(lines))
    status, said = run("compare a.jsonl b.jsonl --kind loglik --id id", capsys)
    assert status == 2 and message in said


def test_a_table_with_one_token_in_each_row():
    frame = pd.DataFrame({"lp": [-1, -2, 5.0], "real": [True, True, False]})
    frame.to_csv("t.csv", index=False)
    assert ls.evaluate(None, data="t.csv", mask="real", kind="loglik").log_loss == 1.5


def test_a_stored_top_k_brings_its_labels_and_settings(pieces, capsys):
    base = ls.top_k(A, 5, y=Y, shift=True, mask=MASK, temperature=2)
    base.save("base.safetensors")
    expected = ls.compare(None, base, B, kind="logits", lengths=BYTES, cluster=DOCUMENT)
    options = {"truth": "truth.safetensors", "kind": "logits", **NAMES, "by": None}
    assert_same_figures(ls.compare(data=["base.safetensors", "q4"], **options), expected)
    Path("bases").mkdir()
    base[:2].save("bases/0.safetensors")
    base[2:].save("bases/1.safetensors")
    status, said = run("compare bases q4 --kind logits --json --margin 1 --fail-if 'tail_mass > 0.9'", capsys)
    figures = json.loads(said)
    assert status == 0 and figures["kl_is_lower_bound"] and figures["names"] == ["bases", "q4"]
    assert (figures["kl"], figures["difference"]) == close((expected.kl, expected.difference))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare base.safetensors q4 --shift", "--shift disagrees with the TopK"),
        ("compare base.safetensors q4 --temperature 2", "--temperature 2.0 disagrees with the TopK"),
        ("compare base.safetensors q4 --fail-if-worse", "needs --label or --truth"),
        ("compare base.safetensors q4", "0.npy, row (0, 0) (from 0): pred_b has a NaN"),
        ("compare base.safetensors q4/1.npy", "the samples do not match"),
        ("compare q4 base.safetensors", "can only be model a"),
        ("score base.safetensors --truth truth.safetensors --label y", "can only be model a"),
    ],
)
def test_a_top_k_that_does_not_fit(command, message, capsys):
    ls.top_k(A, 5).save("base.safetensors")
    status, said = run(command + " --kind logits", capsys)
    assert status == 2 and message in said


def test_neither_file_is_held_whole(monkeypatch):
    monkeypatch.setattr(tensors, "BATCH_BYTES", 1 << 16)
    logits = np.random.default_rng(0).standard_normal((8, 1000, 300), np.float32)
    ls.top_k(logits, 256, shift=True).save("base.safetensors")
    np.save("b.npy", logits)
    tracemalloc.start()
    result = ls.compare(None, data=["base.safetensors", "b.npy"], kind="logits", threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.kl < 1e-9 and peak < logits.nbytes / 4
