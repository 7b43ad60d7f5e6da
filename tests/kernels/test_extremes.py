"""Rows drawn from the values at which the kernels change method, in every combination."""

import numpy as np
import pytest
from reference import assert_accurate
from samples import rows

KINDS = [(p, q) for p in ("probs", "logits", "counts") for q in ("probs", "logits", "counts")]
DEPTHS = {"float32": [17, 41, 88, 104, 137, 140, 145, 239, 242], "float64": [17, 351, 709, 746, 1047, 1050, 1066, 2102]}


def edge_logits(rng, shape, dtype):
    depths = [0, 0, 1, 1e4, 1e9, 1e13, 1e25, float(np.finfo(dtype).max), np.inf, *DEPTHS[dtype]]
    return (rng.standard_normal(shape) * rng.integers(2, size=shape) - rng.choice(depths, shape)).astype(dtype)


def edge_rows(rng, kind, dtype, shape=(24, 3)):
    logits = edge_logits(rng, shape, dtype)
    logits[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = rng.standard_normal(shape[0])
    if kind == "logits":
        return logits
    weights = np.exp(logits.astype(float))
    weights /= weights.sum(axis=1, keepdims=True)
    if kind == "counts":
        weights *= float(np.finfo(dtype).max) ** rng.choice([-0.9, -0.45, 0, 0.38, 0.42, 0.99], (shape[0], 1))
    return weights.astype(dtype)


@pytest.mark.parametrize("dtype", DEPTHS)
@pytest.mark.parametrize("kind", KINDS, ids="-".join)
@pytest.mark.parametrize("measure", ["cross_entropy", "kl_divergence", "js_divergence"])
def test_rows_at_the_edges(measure, kind, dtype, seed=0):
    rng = np.random.default_rng(seed)
    p, q = (edge_rows(rng, each, dtype) for each in kind)
    assert_accurate(measure, p, q, kind=kind)
    assert_accurate(measure, p, q, kind=kind, eps=1e-12)


@pytest.mark.parametrize("dtype", DEPTHS)
def test_binary_logits_at_the_edges(dtype, seed=0):
    rng = np.random.default_rng(seed)
    p, q = (edge_logits(rng, 200, dtype) * rng.choice([-1, 1], 200).astype(dtype) for _ in range(2))
    assert_accurate("binary_kl_divergence", p, q, kind="logits")
    assert_accurate("binary_kl_divergence", edge_rows(rng, "probs", dtype, (200, 2))[:, 0], q, kind=("probs", "logits"))


@pytest.mark.parametrize("measure", ["kl_divergence", "cross_entropy"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("p_kind, temperature", [("logits", None), ("logits", 3), ("probs", None), ("counts", 3)])
def test_q_alone_masks_a_class_with_a_finite_logit(measure, dtype, p_kind, temperature):
    """At every depth of that class in p: from where its gap outweighs all else to where it is nothing."""
    depths = np.linspace(0, 170 if dtype == np.float32 else 1200, 35)
    logits = np.tile([1.0, 0.5, 0.0, -1.0], (len(depths), 21))
    logits[:, 7] = -depths
    p = (logits * (temperature or 1)).astype(dtype) if p_kind == "logits" else rows(logits, p_kind, dtype)
    for mask in np.finfo(dtype).min, np.finfo(dtype).min / 1e12, -1e16:
        q = np.tile(np.array([1.0, 0.25, 0.0, -1.0], dtype), (len(depths), 21))
        q[:, 7] = mask
        assert_accurate(measure, p, q, kind=(p_kind, "logits"), temperature=temperature)
