"""Values, gradients, types and errors, against PyTorch's own."""

import doctest
import inspect
import math

import numpy as np
import pytest
from fresh import printed
from torch_cases import (
    DTYPES,
    Case,
    check,
    every_loss,
    functional,
    kernels_only,
    ls,
    lst,
    pick,
    reference_js,
    reference_kl,
    small,
    torch,
)

NAN, INF = math.nan, math.inf
LOGITS = [[0.5, -1.0, 2.0], [1.0, 0.0, -3.0]]
DIVERGENCES = pytest.mark.parametrize("divergence", [lst.kl_divergence, lst.js_divergence])


@every_loss
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_option_runs_on_the_kernels_and_agrees(make, dtype, rng):
    for _ in range(60):
        case = make(rng, dtype)
        assert check(case, factor=pick(rng, 1, 1, -0.37, 9)).dtype == dtype


@every_loss
def test_pytorchs_operations_agree_too(make, rng):
    """They serve other devices. A transform is a way to reach them on the CPU."""
    for _ in range(20):
        case = make(rng, torch.float64)
        (exact, wide_leaves), (value, pull) = case.reference(), torch.func.vjp(case.loss, *case.leaves)
        torch.testing.assert_close(value, exact, rtol=1e-10, atol=1e-12)
        expected = torch.autograd.grad(exact.sum(), wide_leaves)
        torch.testing.assert_close(pull(torch.ones_like(value)), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", ["cross_entropy", "binary_cross_entropy_with_logits"])
def test_the_signatures_are_pytorchs(name):
    assert inspect.signature(getattr(lst, name)) == inspect.signature(getattr(functional, name))


@pytest.mark.parametrize("name", lst.__all__)
def test_the_help(name):
    function = getattr(lst, name)
    assert all(parameter in function.__doc__ for parameter in inspect.signature(function).parameters)
    example = doctest.DocTestParser().get_doctest(function.__doc__, {name: function}, name, None, 0)
    assert example.examples and doctest.DocTestRunner().run(example).failed == 0


def test_torch_is_imported_only_on_request_and_its_extra_is_named():
    program = """
import sys, logscore
assert "torch" not in sys.modules
sys.modules["torch"] = None
try:
    import logscore.torch
except ImportError as error:
    print(error)
"""
    assert printed(program) == "this needs torch: install logscore with the extra [torch]"


def outcome(function, logits, target, options):
    leaf = torch.as_tensor(logits).clone().requires_grad_()
    options = {name: torch.tensor(each) if isinstance(each, list) else each for name, each in options.items()}
    try:
        value = function(leaf, torch.as_tensor(target), **options)
        return value, torch.autograd.grad(value.sum(), leaf)
    except Exception as error:
        return type(error), str(error)


def assert_same(found, expected):
    if isinstance(expected[0], type):
        assert found == expected
    else:
        torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.filterwarnings("ignore:size_average and reduce")
@pytest.mark.parametrize(
    ("logits", "target", "options"),
    [
        ([[NAN, 0.0], [1.0, 2.0]], [0, 1], {}),
        ([[INF, 0.0], [1.0, 2.0]], [0, 1], {"reduction": "none"}),
        ([[-INF, -INF], [1.0, 2.0]], [0, 1], {}),
        ([[-INF, 0.0, 1.0]], [1], {}),
        ([[-INF, 0.0, 1.0]], [0], {}),
        ([[-INF, 0.0, 1.0]], [1], {"label_smoothing": 0.1}),
        (LOGITS, [-100, -100], {}),
        (LOGITS, [-100, -100], {"reduction": "sum"}),
        (LOGITS, [-100, -100], {"label_smoothing": 0.1, "weight": [1.0, 2.0, 3.0]}),
        (LOGITS, [0, 0], {"weight": [0.0, 2.0, 3.0]}),
        (LOGITS, [0, 0], {"weight": [0.0, 2.0, 3.0], "label_smoothing": 0.1}),
        (LOGITS, [0, 1], {"weight": [-1.0, 2.0, 3.0]}),
        (LOGITS, [0, 1], {"weight": [1.0, 2.0, NAN], "label_smoothing": 0.1}),
        (LOGITS, [0, 1], {"weight": [1.0, 2.0]}),
        (LOGITS, [0, 1], {"weight": [1.0]}),
        (LOGITS, [0, 3], {}),
        (LOGITS, [0, 3], {"weight": [1.0, 1.0, 0.0]}),
        (LOGITS, [1, -1], {"weight": [0.0, 1.0, 1.0]}),
        (LOGITS, [0], {}),
        (LOGITS, [[0], [1]], {}),
        (LOGITS, [0.0, 1.0], {}),
        (LOGITS, torch.tensor([0, 1], dtype=torch.int32), {}),
        (LOGITS, [0, 1], {"reduction": "average"}),
        (LOGITS, [0, 1], {"label_smoothing": 1.5}),
        (LOGITS, [0, 1], {"label_smoothing": -0.5}),
        (LOGITS, [0, 1], {"ignore_index": None}),
        (LOGITS, [0, 1], {"size_average": False}),
        (LOGITS, [0, 1], {"reduce": False}),
        (LOGITS, [[1.0, -1.0, 0.0], [0.0, 1.0, 0.0]], {}),
        (LOGITS, [[2.0, -1.0, 0.0], [0.0, 1.0, 0.0]], {}),
        (LOGITS, [[NAN, 1.0, 0.0], [0.0, 1.0, 0.0]], {}),
        (LOGITS, [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], {"weight": [-1.0, 2.0, 3.0]}),
        (LOGITS, [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], {"ignore_index": 1}),
        ([[1.0], [2.0]], [0, 0], {}),
        (torch.zeros(0, 3), torch.zeros(0, dtype=torch.int64), {}),
    ],
)
def test_unusual_input_to_cross_entropy(logits, target, options):
    assert_same(*(outcome(each.cross_entropy, logits, target, options) for each in (lst, functional)))


@pytest.mark.parametrize(
    ("logits", "target", "options"),
    [
        ([NAN, 1.0], [0.0, 1.0], {}),
        ([0.5, 1.0], [-0.5, 2.0], {}),
        ([0.5, 1.0], [NAN, 1.0], {"reduction": "none"}),
        ([0.5, 1.0], [0, 1], {}),
        ([0.5, 1.0], [[0.0], [1.0]], {}),
        ([0.5, 1.0], [0.0, 1.0], {"weight": [-1.0, 1.0]}),
        ([0.5, 1.0], [0.0, 1.0], {"weight": [0.0, 0.0]}),
        ([0.5, 1.0], [0.0, 1.0], {"weight": [[1.0], [2.0]]}),
        ([0.5, 1.0], [0.0, 1.0], {"pos_weight": [1.0, -2.0]}),
        ([0.5, 1.0], [0.0, 1.0], {"pos_weight": [1, 2]}),
        ([], [], {}),
    ],
)
def test_unusual_input_to_the_binary_loss(logits, target, options):
    functions = lst.binary_cross_entropy_with_logits, functional.binary_cross_entropy_with_logits
    assert_same(*(outcome(function, logits, target, options) for function in functions))


def test_what_is_left_out_may_hold_anything():
    logits = torch.tensor([[NAN, 0.0, INF], [0.0, 0.0, -INF]], requires_grad=True)
    for target in (torch.tensor([-100, 0]), torch.tensor([[0.0, 0.0, 0.0], [1.0, 0.0, 0.0]])):
        value = lst.cross_entropy(logits, target, reduction="sum")
        assert value.item() == pytest.approx(math.log(2))
        torch.testing.assert_close(torch.autograd.grad(value, logits)[0], torch.tensor([[0, 0, 0], [-0.5, 0.5, 0]]))


def test_infinite_log_odds_get_their_limits():
    logits = torch.tensor([INF, INF, -INF, -INF], requires_grad=True)
    values = lst.binary_cross_entropy_with_logits(logits, torch.tensor([1.0, 0.0, 1.0, 0.0]), reduction="none")
    assert values.tolist() == [0, INF, INF, 0]
    assert torch.autograd.grad(values.sum(), logits)[0].tolist() == [0, 1, -1, 0]


@pytest.mark.parametrize("name", ["cross_entropy", "binary_cross_entropy_with_logits"])
def test_a_target_that_requires_a_gradient_gets_it(name):
    arguments = torch.tensor(LOGITS, requires_grad=True), torch.tensor(LOGITS).softmax(1).requires_grad_()
    found, expected = (torch.autograd.grad(getattr(each, name)(*arguments), arguments) for each in (lst, functional))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("name", ["cross_entropy", "binary_cross_entropy_with_logits"])
def test_mixed_types_give_pytorchs_type(name, autocast):
    for first in DTYPES:
        for second in DTYPES:
            arguments = torch.tensor(LOGITS, dtype=first), torch.tensor(LOGITS, dtype=second).sigmoid()
            with torch.autocast("cpu", enabled=autocast):
                expected = getattr(functional, name)(*arguments)
                with kernels_only():
                    found = getattr(lst, name)(*arguments)
            torch.testing.assert_close(found, expected, rtol=0.02, atol=0)


@every_loss
def test_other_devices_go_to_pytorch(make, rng):
    def moved(value):
        return value.to("meta") if isinstance(value, torch.Tensor) else value

    case = small(make, rng, torch.bfloat16, reduction="none")
    found = case.ours(*map(moved, case.arguments), **{name: moved(each) for name, each in case.options.items()})
    assert (found.device.type, found.dtype, found.shape) == ("meta", torch.bfloat16, case.loss().shape)
    assert found.requires_grad


@pytest.mark.parametrize(("ours", "theirs"), [(lst.kl_divergence, reference_kl), (lst.js_divergence, reference_js)])
def test_one_side_broadcasts(ours, theirs, rng):
    row, rows = (torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in [(5,), (2, 3, 5)])
    check(Case(ours, theirs, (row, rows), {"mask": torch.tensor([[True], [False]])}))
    check(Case(ours, theirs, (rows, row), {}))


@DIVERGENCES
def test_padding_and_masked_classes_get_no_gradient(divergence):
    p = torch.tensor([[NAN, 0, 0], [-INF, 1, 0], [0, 0, 0]], dtype=torch.float64, requires_grad=True)
    q = torch.tensor([[0, INF, 0], [-INF, 0, 2], [0, 1, 0]], dtype=torch.float64, requires_grad=True)
    mask = torch.tensor([0, 1, 1])
    with kernels_only():
        found = torch.autograd.grad(divergence(p, q, mask=mask), (p, q))
    assert not any(each[0].any() or each[1, 0] for each in found)
    torch.testing.assert_close(found, torch.autograd.grad(divergence(p, q, mask=mask), (p, q), create_graph=True))


@DIVERGENCES
def test_a_divergence_is_nan_for_nan_and_for_no_samples(divergence):
    p, q = torch.tensor(LOGITS), torch.tensor([[NAN, 0, 0], [0, 0, 0]], requires_grad=True)
    value = divergence(p, q)
    assert value.isnan() and torch.autograd.grad(value, q)[0].isnan().any(1).tolist() == [True, False]
    value = divergence(p, q, mask=torch.zeros(2))
    assert value.isnan() and not torch.autograd.grad(value, q)[0].any()
    assert divergence(p[:0], q[:0]).isnan() and divergence(p[:0], q[:0], reduction="sum") == 0


def test_a_temperature_can_be_learnt():
    p, q = torch.tensor(LOGITS, dtype=torch.float64), torch.zeros(2, 3, dtype=torch.float64)
    temperature = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda each: lst.kl_divergence(p, q, each), [temperature])


@DIVERGENCES
@pytest.mark.parametrize("masked", [-INF, torch.finfo(torch.float32).min])
@pytest.mark.parametrize("start", [0.5, 0.9, 2.0])
def test_a_temperature_can_be_learnt_with_masked_classes(divergence, masked, start):
    def derivatives(low, dtype):
        temperature = torch.tensor(start, dtype=dtype, requires_grad=True)
        p = torch.tensor([[low, 0, 1], [low, 0, 1]], dtype=dtype, requires_grad=True)
        q = torch.tensor([[low, 1, 0], [0, 1, 0]], dtype=dtype, requires_grad=True)
        first = torch.autograd.grad(16 * divergence(p, q, temperature), (temperature, p, q), create_graph=True)
        return [each.float() for each in (*first, *torch.autograd.grad(first[0], temperature))]

    torch.testing.assert_close(
        derivatives(masked, torch.float32), derivatives(-200, torch.float64), rtol=1e-5, atol=1e-5
    )


@DIVERGENCES
def test_a_row_of_the_lowest_float_is_uniform_at_a_learnt_temperature(divergence):
    p, q = torch.full((3,), torch.finfo(torch.float32).min), torch.tensor(LOGITS)
    torch.testing.assert_close(divergence(p, q, torch.tensor(0.5)), divergence(torch.zeros(3), q, 0.5))


def test_vmap_over_temperatures_and_masks():
    p, q, masks = torch.tensor(LOGITS), torch.zeros(2, 3), torch.tensor([[1, 0], [1, 1]])
    batched = torch.vmap(lambda temperature, mask: lst.kl_divergence(p, q, temperature, mask))
    expected = torch.stack([lst.kl_divergence(p, q, 1, masks[0]), lst.kl_divergence(p, q, 2, masks[1])])
    torch.testing.assert_close(batched(torch.tensor([1.0, 2.0]), masks), expected)
    with pytest.raises(RuntimeError, match="temperature must be from"):
        batched(torch.tensor([1.0, -2.0]), masks)


def test_a_top_k_of_every_class_or_with_padding():
    p, q = np.log([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]), torch.tensor(LOGITS, dtype=torch.float64, requires_grad=True)
    ragged = ls.TopK([[0, 1, 2], [0, 1]], [p[0], p[1, :2]])  # a tail of one class is that class
    for teacher in (ls.top_k(p, 3), ragged):
        check(Case(lst.kl_divergence, lambda _, q: reference_kl(torch.tensor(p), q), (teacher, q), {}))
        assert torch.autograd.gradgradcheck(lambda q, teacher=teacher: lst.kl_divergence(teacher, q), [q])


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"p_logits": torch.zeros(2, 4)}, ValueError, r"p_logits has shape \(2, 4\) and q_logits \(2, 3\)"),
        ({"p_logits": torch.zeros(2, 1)}, ValueError, "the same number of classes"),
        ({"p_logits": torch.zeros(2, 1, 3)}, ValueError, "one must broadcast"),
        ({"p_logits": np.zeros((2, 3))}, TypeError, "p_logits must be a tensor .* not ndarray"),
        ({"q_logits": torch.zeros(2, 3, dtype=torch.int64)}, TypeError, "q_logits must be a tensor .* not torch.int64"),
        ({"q_logits": torch.zeros(())}, ValueError, "q_logits has no classes"),
        ({"temperature": 0}, ValueError, "temperature must be from 1e-6 to 1e6, not 0"),
        ({"temperature": torch.tensor(-1.0)}, RuntimeError, "temperature must be from 1e-6 to 1e6"),
        ({"temperature": torch.tensor(NAN)}, RuntimeError, "temperature must be from 1e-6 to 1e6"),
        ({"reduction": "batchmean"}, ValueError, "not 'batchmean'"),
        ({"mask": torch.ones(2, 3)}, ValueError, r"mask has shape \(2, 3\), but the samples have shape \(2,\)"),
        ({"mask": torch.tensor([0, -INF])}, RuntimeError, "mask must hold only 1 or, for padding, 0"),
        ({"mask": [1, 1]}, TypeError, "mask must be a tensor, not list"),
        ({"p_logits": ls.top_k(LOGITS, 2, temperature=2)}, ValueError, "temperature=1 disagrees with the TopK"),
        ({"p_logits": ls.top_k(LOGITS, 2, shift=True)[:0]}, ValueError, r"the TopK is for the shape"),
        ({"p_logits": ls.top_k(np.zeros((2, 2)), 1)}, ValueError, r"the TopK is for the shape \(2, 2\)"),
        ({"p_logits": ls.TopK([[0], [3]], [[-1], [-1]])}, RuntimeError, "a class that q_logits does not have"),
    ],
)
def test_bad_arguments_to_a_divergence(changes, error, words):
    with pytest.raises(error, match=words):
        lst.kl_divergence(**{"p_logits": torch.zeros(2, 3), "q_logits": torch.zeros(2, 3)} | changes)
