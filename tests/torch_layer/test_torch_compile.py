"""The operators, and the losses in compiled and traced graphs."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from torch_cases import check, every_loss, functional, kernels_only, ls, lst, small, torch


@pytest.fixture(autouse=True)
def forget_compilations():
    yield
    torch.compiler.reset()


def operators_called(case):
    calls = []

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if operator.namespace == "logscore":
                calls.append((operator, arguments))
            return operator(*arguments, **options or {})

    with Recorder():
        torch.autograd.grad(case.loss().sum(), case.leaves)
    return calls


@every_loss
def test_opcheck(make, rng):
    (forward, arguments), (backward, backward_arguments), *_ = operators_called(
        small(make, rng, torch.float32, reduction="none")
    )
    torch.library.opcheck(forward, arguments)
    detached = [each.detach() if isinstance(each, torch.Tensor) else each for each in backward_arguments]
    torch.library.opcheck(backward, detached, test_utils=("test_schema", "test_faketensor"))


@every_loss
@pytest.mark.parametrize(("reduction", "dtype"), [("mean", torch.bfloat16), ("none", torch.float32)], ids=str)
def test_one_graph(make, reduction, dtype, rng):
    case = small(make, rng, dtype, reduction=reduction)
    check(case, torch.compile(case.loss, fullgraph=True, backend="aot_eager"), factor=0.3)


def test_inductor_with_any_batch_size_and_with_values_that_only_pytorch_takes():
    compiled = torch.compile(lst.cross_entropy, fullgraph=True, dynamic=True)
    for rows in ([[0.0, 1.0, 2.0]] * 2, [[0.0, 1.0, -1.0], [math.nan, 0.0, 0.0], [3.0, 0.0, 0.0], [1.0, 1.0, 0.0]]):
        logits = torch.tensor(rows).T.contiguous().T.requires_grad_()
        for label in (1, -100):
            target = torch.full((len(rows),), label)
            found, expected = compiled(logits, target), functional.cross_entropy(logits, target)
            torch.testing.assert_close(found, expected, equal_nan=True)
            torch.testing.assert_close(
                *(torch.autograd.grad(each, logits) for each in (found, expected)), equal_nan=True
            )
    with pytest.raises(IndexError, match="Target 7 is out of bounds"):
        compiled(logits, torch.full((4,), 7))


def test_autocast_in_a_graph():
    def step(weight, loss):
        with torch.autocast("cpu"):
            return loss(functional.linear(torch.eye(2), weight), torch.tensor([2, 0]), torch.tensor([1.0, 2.0, 3.0]))

    weight = torch.linspace(-1, 1, 6).view(3, 2).requires_grad_()
    found = torch.compile(step, fullgraph=True, backend="aot_eager")(weight, lst.cross_entropy)
    expected = step(weight, functional.cross_entropy)
    torch.testing.assert_close(*((each, torch.autograd.grad(each, weight)) for each in (found, expected)))


def test_traces_hold_no_value_as_a_constant():
    from torch.fx.experimental.proxy_tensor import make_fx

    class Model(torch.nn.Module):
        def forward(self, logits):
            return lst.cross_entropy(logits, torch.tensor([0]))

    example = torch.zeros(1, 2)
    for traced in (make_fx(Model())(example), torch.export.export(Model(), (example,)).module()):
        assert traced(torch.tensor([[math.log(3), 0]])).item() == pytest.approx(math.log(4 / 3))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_needs_only_pytorch(strict):
    class Model(torch.nn.Module):
        def forward(self, logits):
            return lst.cross_entropy(logits, torch.tensor([0])) + lst.kl_divergence(2 * logits, logits, 2)

    logits = torch.tensor([[1.0, 0.0]])
    program = torch.export.export(Model(), (torch.zeros(1, 2),), strict=strict)
    assert not any("logscore" in str(node.target) for node in program.graph.nodes)
    torch.testing.assert_close(program.module()(logits), Model()(logits))


def assert_same_with_gradient(found, expected, leaf):
    outcomes = [(each, torch.autograd.grad(each.sum(), leaf)) for each in (found, expected)]
    torch.testing.assert_close(*outcomes, equal_nan=True)


def test_a_selection_whose_size_depends_on_data(rng):
    def losses(x, p, y):
        means = [
            lst.cross_entropy(x[y > 0], y[y > 0]),
            lst.binary_cross_entropy_with_logits(x[y > 0, 0], p[y > 0, 0], p[y > 0, 1]),
            lst.kl_divergence(p[y > 0], x[y > 0], mask=y[y > 0] > 1),
        ]
        soft = lst.cross_entropy(x[y > 0], p[y > 0], reduction="none")
        return torch.cat([torch.stack(means), soft, lst.js_divergence(x[y > 0], p[:1], reduction="none")])

    compiled = torch.compile(losses, fullgraph=True, backend="aot_eager")
    x, p = torch.tensor(rng.normal(size=(4, 3)), requires_grad=True), torch.tensor(rng.random((4, 3)))
    for labels in ([0, 0, 0, 0], [0, 2, 0, 0], [1, 2, 0, 2]):
        y = torch.tensor(labels)
        with kernels_only() if any(labels) else nullcontext():
            assert_same_with_gradient(compiled(x, p, y), losses(x, p, y), x)


def test_selections_of_different_sizes_raise():
    compiled = torch.compile(lambda x, y: lst.cross_entropy(x[y > 0], y[y > 1]), fullgraph=True, backend="aot_eager")
    with pytest.raises(RuntimeError, match="Runtime assertion failed"):
        compiled(torch.zeros(3, 3), torch.arange(3))


@pytest.mark.parametrize("number", [float, np.float64])
def test_a_temperature_schedule_does_not_recompile(number, rng):
    compiled = torch.compile(lambda p, q, t: lst.kl_divergence(p, q, t), fullgraph=True, backend="aot_eager")
    p, q = (torch.tensor(rng.normal(size=(4, 3)), requires_grad=True) for _ in range(2))
    for step in range(5):
        temperature = number(3 * 0.9**step)
        with kernels_only(), torch.compiler.set_stance("fail_on_recompile" if step > 1 else "default"):
            found, expected = compiled(p, q, temperature), lst.kl_divergence(p, q, temperature)
            assert found == expected
            assert_same_with_gradient(found, expected, q)
    with pytest.raises(RuntimeError, match="temperature must be from"):
        compiled(p, q, number(-1))


def test_a_numpy_temperature_with_a_top_k():
    teacher, q = ls.top_k(np.arange(3.0)[None], 1, temperature=2), torch.zeros(1, 3)
    compiled = torch.compile(lambda t: lst.kl_divergence(teacher, q, t), fullgraph=True, backend="aot_eager")
    assert compiled(np.float64(2)) == lst.kl_divergence(teacher, q, 2)
    with pytest.raises(RuntimeError, match="disagrees with the TopK"):
        compiled(np.float64(3))
