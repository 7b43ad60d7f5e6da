"""Seeded calls of each loss over all its options, with their references in PyTorch's float64."""

import math
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import logscore as ls  # noqa: E402
import logscore.torch as lst  # noqa: E402
from logscore.torch import _functional, _plain  # noqa: E402

functional = torch.nn.functional
REDUCTIONS = ("mean", "sum", "none")
DTYPES = (torch.float64, torch.float32, torch.bfloat16, torch.float16)


class Case(NamedTuple):
    ours: Callable
    theirs: Callable
    arguments: tuple
    options: dict

    @property
    def leaves(self):
        return [each for each in self.arguments if getattr(each, "requires_grad", False)]

    def loss(self, *leaves):
        given = iter(leaves or self.leaves)
        arguments = [next(given) if getattr(each, "requires_grad", False) else each for each in self.arguments]
        return self.ours(*arguments, **self.options)

    def reference(self):
        """The value in float64, and the leaves to differentiate it by."""
        arguments = [widened(each) for each in self.arguments]
        wide = Case(self.theirs, self.theirs, arguments, {name: widened(each) for name, each in self.options.items()})
        return wide.loss(), wide.leaves


def widened(value):
    if not isinstance(value, torch.Tensor) or not value.is_floating_point():
        return value
    return value.detach().double().requires_grad_(value.requires_grad)


@contextmanager
def kernels_only():
    """Fails whatever reaches PyTorch's own losses."""
    with (
        mock.patch.object(_functional, "functional", None),
        mock.patch.multiple(_plain, functional=None, _reduced=None),
    ):
        yield


def assert_within(found, exact, scale, rounded_to):
    """The documented bound relative to `scale`, plus one rounding to half precision."""
    room = (1e-12 if rounded_to == torch.float64 else 1e-5) * scale
    if rounded_to.itemsize == 2:
        limits = torch.finfo(rounded_to)
        room = room + limits.eps / 2 * exact.abs().clamp(min=limits.tiny)
    assert found.shape == exact.shape
    assert ((found.double() - exact).abs() <= room).all(), (found, exact)


def check(case, loss=None, factor=1.0):
    """The value and the gradients of `factor` times it, from the kernels, against the reference."""
    exact, wide_leaves = case.reference()
    with kernels_only():
        value = (loss or case.loss)(*case.leaves)
        signs = torch.linspace(-1, 2, value.numel()).view(value.shape) if value.ndim else torch.tensor(1.0)
        upstream = (factor * signs).to(value.dtype)
        gradients = torch.autograd.grad(value, case.leaves, upstream)
    assert_within(value, exact, exact.abs().max(), value.dtype)
    expected = torch.autograd.grad(exact, wide_leaves, upstream.double())
    for leaf, found, wide in zip(case.leaves, gradients, expected, strict=True):
        assert_within(found, wide, wide.abs().max(), leaf.dtype)
    return value


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def logits(rng, shape, dtype):
    """Contiguous, with its axes in reverse order, or with gaps."""
    values = torch.from_numpy(rng.normal(0, 2, shape)).to(dtype)
    backwards = list(range(len(shape)))[::-1]
    layouts = values, values.permute(backwards).contiguous().permute(backwards), torch.stack([values] * 2, -1)[..., 0]
    return pick(rng, *layouts).requires_grad_()


def weights(rng, shape, dtype):
    return torch.from_numpy(np.asarray(rng.uniform(0.1, 2, shape))).to(dtype)


def _class_case(rng, dtype):
    classes = pick(rng, 2, 5, 70)
    shape = pick(rng, (classes,), (9, classes), (9, classes), (3, classes, 4), (2, classes, 1, 3))
    options = {"reduction": pick(rng, *REDUCTIONS), "label_smoothing": pick(rng, 0.0, 0.0, 0.1, 1.0)}
    if pick(rng, False, True):
        options["weight"] = weights(rng, classes, dtype)
        options["weight"][0] *= pick(rng, 0, 1) if classes > 2 else 1
    return classes, shape, options


def labelled(rng, dtype):
    classes, shape, options = _class_case(rng, dtype)
    target = np.asarray(rng.integers(classes, size=shape[:1] + shape[2:] if len(shape) > 1 else ()))
    options["ignore_index"] = pick(rng, -100, 0, 2**40)
    target[rng.random(target.shape) < pick(rng, 0, 0.3)] = options["ignore_index"]
    target.flat[0] = 1  # so that a mean has a sample
    arguments = logits(rng, shape, dtype), torch.from_numpy(target)
    return Case(lst.cross_entropy, functional.cross_entropy, arguments, options)


def soft(rng, dtype):
    _, shape, options = _class_case(rng, dtype)
    target = weights(rng, shape, dtype) / 8  # rows that do not sum to 1
    target[0] *= pick(rng, 0, 1)
    return Case(lst.cross_entropy, functional.cross_entropy, (logits(rng, shape, dtype), target), options)


def binary(rng, dtype):
    shape = pick(rng, (), (40,), (7, 1), (9, 5), (2, 3, 4))
    target = weights(rng, shape, dtype) / 2
    options = {"reduction": pick(rng, *REDUCTIONS)}
    for name in ("weight", "pos_weight"):
        if pick(rng, False, True):
            options[name] = weights(rng, pick(rng, shape, shape[-1:], ()), dtype)
    arguments = logits(rng, shape, dtype), pick(rng, target, target.round())
    return Case(lst.binary_cross_entropy_with_logits, functional.binary_cross_entropy_with_logits, arguments, options)


def reduced(values, mask, reduction):
    counts = torch.ones_like(values) if mask is None else mask.expand_as(values).double()
    values = values * counts
    return {"none": values, "sum": values.sum(), "mean": values.sum() / counts.sum()}[reduction]


def kl_of_probabilities(p, q):
    return (p * (p / q).log()).sum(-1)


def reference_kl(p, q, temperature=1, mask=None, reduction="mean"):
    return reduced(kl_of_probabilities((p / temperature).softmax(-1), (q / temperature).softmax(-1)), mask, reduction)


def reference_js(p, q, temperature=1, mask=None, reduction="mean"):
    p, q = (p / temperature).softmax(-1), (q / temperature).softmax(-1)
    return reduced((kl_of_probabilities(p, (p + q) / 2) + kl_of_probabilities(q, (p + q) / 2)) / 2, mask, reduction)


def _mask(rng, shape):
    kept = np.asarray(rng.random(shape) < 0.8)
    kept.flat[:2] = True
    return pick(rng, None, torch.from_numpy(kept), torch.from_numpy(kept).long())


def _divergence(rng, dtype, ours, theirs):
    shape = (*pick(rng, (), (9,), (3, 4)), pick(rng, 2, 5, 70))
    p, q = logits(rng, shape, dtype), logits(rng, shape, dtype)
    options = {"temperature": pick(rng, 1, 0.7, 3), "mask": _mask(rng, shape[:-1]), "reduction": pick(rng, *REDUCTIONS)}
    return Case(ours, theirs, pick(rng, (p, q), (p.detach(), q), (p, q.detach())), options)


def kl(rng, dtype):
    return _divergence(rng, dtype, lst.kl_divergence, reference_kl)


def js(rng, dtype):
    return _divergence(rng, dtype, lst.js_divergence, reference_js)


def top_k(rng, dtype):
    classes, padding, shift, temperature = pick(rng, 6, 70), pick(rng, 0, 3), pick(rng, False, True), pick(rng, 1, 2.5)
    own_mask = pick(rng, None, np.arange(4) < [[4], [3]])
    settings = {"shift": shift, "temperature": temperature, "classes": classes if padding else None, "mask": own_mask}
    teacher = ls.top_k(rng.normal(0, 2, (2, 4, classes + padding)), pick(rng, 1, 4), **settings)

    def reference(p, q, temperature, mask, reduction):
        probabilities = (q[:, : 4 - shift, :classes] / temperature).softmax(-1)
        listed = probabilities.gather(-1, torch.tensor(p.indices).long().clamp(min=0))
        tail = probabilities.scatter(-1, torch.tensor(p.indices).long().clamp(min=0), 0).sum(-1, keepdim=True)
        real = torch.ones(2, 4, dtype=torch.bool) if mask is None else mask.bool()
        real = real if own_mask is None else real & torch.from_numpy(own_mask)
        real = real[:, 1:] & real[:, :-1] if shift else real
        logs = torch.tensor(np.concatenate([p.logprobs, p.tail[..., None]], -1)).clamp(min=math.log(1e-300))
        return reduced(kl_of_probabilities(logs.softmax(-1), torch.cat([listed, tail], -1)), real, reduction)

    options = {"temperature": temperature, "mask": _mask(rng, (2, 4)), "reduction": pick(rng, *REDUCTIONS)}
    return Case(lst.kl_divergence, reference, (teacher, logits(rng, (2, 4, classes + padding), dtype)), options)


MAKERS = (labelled, soft, binary, kl, js, top_k)
every_loss = pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)


def small(make, rng, dtype=torch.float64, **options):
    """A case with few logits, and with these options."""
    while (case := make(rng, dtype)).leaves[0].numel() not in range(6, 60):
        pass
    return case._replace(options=case.options | options)
