"""The stored format of a TopK, against the safetensors library."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import logscore as ls
from logscore.topk.table import TENSORS

VERSION_1 = Path(__file__).parent / "stored" / "version-1.safetensors"


def contents(path):
    with safetensors.safe_open(path, "numpy") as file:
        return safetensors.numpy.load_file(path), file.metadata()


def assert_same(first, second):
    assert (first.settings, first.vocabulary) == (second.settings, second.vocabulary)
    for name in TENSORS:
        assert_array_equal(getattr(first, name), getattr(second, name), name, strict=True)


@pytest.mark.parametrize(("shape", "dtype"), [((2, 3, 9), "f4"), ((3, 70_000), "f2"), ((9,), "f8"), ((0, 9), "f4")])
def test_round_trip(rng, tmp_path, shape, dtype):
    logits, y = rng.normal(size=shape).astype(dtype), rng.integers(-1, 2, size=shape[:-1])
    logits[..., 1:-2] = -np.inf
    base = ls.top_k(logits, 5, y=y, shift=len(shape) > 1, ignore_index=-1, temperature=np.float32(2))
    base.save(path := tmp_path / "base.safetensors")
    assert_same(ls.TopK.load(path), base)
    assert_same(ls.TopK.from_tensors(*contents(path)), base)
    assert_same(pickle.loads(pickle.dumps(base)), base)


def test_version_1():
    base = ls.TopK.load(VERSION_1)
    assert base.settings == {"shift": True, "ignore_index": -100, "temperature": 2.0, "classes": 4}
    assert base.indices.tolist() == [[[3, 2], [1, -1], [-1, -1]]]
    assert (base.labels.tolist(), base.mask.tolist()) == ([[0, 1, -100]], [[True, True, False]])
    assert_allclose(np.exp(base.logprobs), [[[0.4, 0.3], [1, 0], [0, 0]]], 1e-6)
    assert_allclose(np.exp([base.tail, base.label_logprobs]), [[[0.3, 0, 0]], [[0.1, 1, 1]]], 1e-6)


def test_it_is_under_two_percent_of_half_precision(rng, tmp_path):
    logits = rng.normal(size=(8, 50_257)).astype(np.float16)
    ls.top_k(logits, 256, y=np.arange(8), mask=np.ones(8)).save(path := tmp_path / "base.safetensors")
    assert path.stat().st_size < 0.02 * logits.nbytes


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "base.safetensors").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        ls.top_k([1.0, 2.0], 1).save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("tensors", "metadata", "words"),
    [
        ({"new": np.zeros(1, np.int8)}, {"logscore.top_k": "2"}, "format 2, .* upgrade"),
        ({}, None, "not a stored TopK"),
        ({}, {"temperature": "-1"}, "damaged settings"),
        ({}, {"vocabulary": "3"}, "has 3, .* 0 to 2"),
        ({"indices": np.ones((1, 3, 2), np.uint16)}, {}, "class 1 twice"),
        ({"tail": np.zeros((1, 3), np.float32)}, {}, "sum to 1.7"),
        ({"labels": np.zeros(3, np.int64)}, {}, "labels has shape"),
        ({"other": np.zeros(3)}, {}, "not those of a TopK"),
    ],
)
def test_changed_files(tmp_path, tensors, metadata, words):
    own_tensors, own_metadata = contents(VERSION_1)
    path = tmp_path / "changed.safetensors"
    safetensors.numpy.save_file(own_tensors | tensors, path, None if metadata is None else own_metadata | metadata)
    with pytest.raises(ValueError, match=f"changed.safetensors: .*{words}"):
        ls.TopK.load(path)


@pytest.mark.parametrize("length", [0, 5, 40, -1, None])
def test_cut_and_extended_files(tmp_path, length):
    (path := tmp_path / "cut.safetensors").write_bytes(VERSION_1.read_bytes()[:length] + b"\0" * (length is None))
    with pytest.raises(ValueError, match="cut.safetensors: .*truncated or damaged"):
        ls.TopK.load(path)
