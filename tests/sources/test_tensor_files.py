""".npy and .safetensors files."""

import pickle

import ml_dtypes
import numpy as np
import polars as pl
import pytest
from clicks import log_softmax, token_losses
from pytest import approx
from safetensors.numpy import save_file

import logscore as ls
from logscore.bulk.sources import parts
from logscore.bulk.sources.formats import tensors

RNG = np.random.default_rng(0)
LOGITS, TOKENS = RNG.normal(0, 3, (4, 9, 20)), RNG.integers(0, 20, (4, 9))


@pytest.fixture(params=[500, 30_000, 1 << 25], autouse=True)
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tensors, "BATCH_BYTES", request.param)
    monkeypatch.setattr(parts, "LEAST_BYTES", request.param)
    monkeypatch.chdir(tmp_path)
    np.save("logits.npy", LOGITS)
    np.save("tokens.npy", TOKENS)


def score(data="logits.npy", truth="tokens.npy", **options):
    return ls.evaluate(None, data=data, truth=truth, kind="logits", **options)


@pytest.mark.parametrize("dtype", [np.float64, ">f4", np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("order", "CF")
def test_npy_types_and_orders(dtype, order):
    logits = LOGITS.astype(dtype, order=order)
    np.save("logits.npy", logits)
    report, expected = score(), token_losses(logits, TOKENS)
    assert report.log_loss == approx(expected.mean(), rel=1e-5)
    assert report.worst[0]["index"] == expected.argmax()


def test_safetensors_with_labels_and_weights_inside():
    logits, mask = LOGITS.astype(ml_dtypes.bfloat16), TOKENS > 4
    save_file({"logits": logits, "tokens": TOKENS, "mask": mask}, "a.safetensors")
    report = ls.evaluate("tokens", sample_weight="mask", data="a.safetensors", kind="logits")
    assert report.log_loss == approx(token_losses(logits, TOKENS)[mask].mean(), rel=1e-5)
    with pytest.raises(ValueError, match="name the predictions with pred=; the tensors are 'logits', 'mask'"):
        score("a.safetensors")


@pytest.mark.parametrize("sequences", [slice(None), 0])
def test_shift_stays_inside_each_sequence(sequences):
    logits, tokens = LOGITS[sequences], TOKENS[sequences].copy()
    expected = token_losses(logits[..., :-1, :], tokens[..., 1:])
    tokens[..., 3], expected[..., 2] = -100, 0
    np.save("logits.npy", logits)
    np.save("tokens.npy", tokens)
    report = score(shift=True, ignore_index=-100, per_sample="out.npy")
    assert report.log_loss == approx(expected[expected > 0].mean(), rel=1e-12)
    assert np.load("out.npy") == approx(expected, rel=1e-12)


def test_class_axis_shards_and_a_table_of_labels():
    expected = token_losses(LOGITS, TOKENS).mean()
    np.save("moved.npy", np.ascontiguousarray(LOGITS.transpose(0, 2, 1)))
    assert score("moved.npy", axis=1).log_loss == approx(expected, rel=1e-12)
    np.save("shard1.npy", LOGITS[:1])
    np.save("shard2.npy", LOGITS[1:])
    assert score("shard*.npy").log_loss == approx(expected, rel=1e-12)
    pl.DataFrame({"token": TOKENS.ravel()}).write_csv("tokens.csv")
    assert score(truth="tokens.csv").log_loss == approx(expected, rel=1e-12)
    np.save("hot.npy", np.eye(20)[TOKENS])
    assert score(truth="hot.npy").log_loss == approx(expected, rel=1e-12)


@pytest.mark.parametrize("shapes", [[(-1,), (-1,)], [(-1, 1), (-1,)], [(-1,), (-1, 1)]])
def test_binary(shapes):
    np.save("p.npy", np.reshape([0.5, 0.75], shapes[0]))
    np.save("y.npy", np.reshape([True, False], shapes[1]))
    assert ls.evaluate(None, data="p.npy", truth="y.npy").log_loss == approx(np.log(8) / 2)


def test_compare_two_files():
    rounded = LOGITS.astype(ml_dtypes.bfloat16)
    save_file({"logits": rounded}, "b.safetensors")
    a, b = log_softmax(LOGITS), log_softmax(rounded)
    result = ls.compare(None, data=["logits.npy", "b.safetensors"], kind="logits")
    assert result.kl == approx((np.exp(a) * (a - b)).sum(-1).mean(), rel=1e-8)
    result = ls.compare(None, data=["logits.npy", "b.safetensors"], truth="tokens.npy", kind="logits", shift=True)
    assert result.log_loss_b == approx(token_losses(rounded[:, :-1], TOKENS[:, 1:]).mean(), rel=1e-5)


@pytest.mark.parametrize("shift", [False, True])
def test_a_bad_value_names_its_place_in_its_own_file(shift):
    tokens = TOKENS.copy()
    tokens[2, 5] = 20
    np.save("tokens.npy", tokens)
    with pytest.raises(ValueError, match=r"tokens.npy, row \(2, 5\) \(from 0\): y is the unknown label 20"):
        score(shift=shift)


def test_shapes_that_differ_are_refused_though_their_sizes_agree():
    np.save("tokens.npy", TOKENS.T)
    with pytest.raises(ValueError, match=r"logits.npy has shape \(4, 9, 20\), but tokens.npy has shape \(9, 4\)"):
        score()


@pytest.mark.parametrize("name", ["logits.npy", "a.safetensors"])
@pytest.mark.parametrize("keep", [0, 20, -1])
def test_truncated(tmp_path, name, keep):
    save_file({"logits": LOGITS}, "a.safetensors")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:keep])
    with pytest.raises(ValueError, match=f"{name}: .*truncated"):
        score(name)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_nothing_is_unpickled(tmp_path):
    np.save("objects.npy", np.array([Trap()]))
    for name in ("a.pt", "a.npy"):
        (tmp_path / name).write_bytes(pickle.dumps(Trap()))
    for name, message in [("objects.npy", "pickled"), ("a.pt", "a pickle"), ("a.npy", "cannot be read")]:
        with pytest.raises(ValueError, match=message):
            score(name)
    assert not (tmp_path / "sprung").exists()
