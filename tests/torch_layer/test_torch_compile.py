"""The operators, and the losses in compiled and traced graphs."""

import math

import pytest
from torch_cases import check, every_loss, functional, lst, small, torch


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
