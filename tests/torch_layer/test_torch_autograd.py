"""The losses under autograd's modes, transforms and options."""

import math
import tracemalloc
from unittest import mock

import pytest
from torch_cases import (
    DTYPES,
    REDUCTIONS,
    Case,
    assert_within,
    check,
    every_loss,
    functional,
    kernels_only,
    lst,
    small,
    torch,
)

from logscore.measures import LOG_LOSS


@every_loss
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_first_and_second_derivatives(make, reduction, rng):
    case = small(make, rng, reduction=reduction)
    with kernels_only():
        assert torch.autograd.gradcheck(case.loss, case.leaves)
    assert torch.autograd.gradcheck(case.loss, case.leaves, check_batched_grad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(case.loss, case.leaves, fast_mode=True)


def test_second_derivatives_where_one_side_is_made_from_the_other(rng):
    x = torch.tensor(rng.normal(size=(3, 4)), requires_grad=True)
    first, with_graph = (
        torch.autograd.grad(lst.kl_divergence(2 * x, x), x, create_graph=each) for each in (False, True)
    )
    torch.testing.assert_close(first, with_graph)
    assert torch.autograd.gradgradcheck(lambda x: lst.kl_divergence(2 * x, x), [x])


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@every_loss
def test_forward_mode_and_vmap(make, rng):
    case = small(make, rng, reduction="sum")
    assert torch.autograd.gradcheck(case.loss, case.leaves, check_forward_ad=True, fast_mode=True)
    batches = [torch.stack([leaf, 2 * leaf]).detach() for leaf in case.leaves]
    found = torch.vmap(torch.func.grad(case.loss))(*batches)
    torch.testing.assert_close(found[0], torch.autograd.grad(case.loss(), case.leaves)[0])


@every_loss
@pytest.mark.parametrize("dtype", DTYPES[1:3], ids=str)
def test_a_retained_graph_gives_its_gradient_again(make, dtype, rng):
    case = small(make, rng, dtype, reduction="mean")
    value, expected = case.loss(), torch.autograd.grad(case.loss(), case.leaves)
    for factor, retains in ((1, True), (4, True), (1, True), (2, False)):
        found = torch.autograd.grad(factor * value, case.leaves, retain_graph=retains)
        torch.testing.assert_close(found, [factor * each for each in expected], rtol=0, atol=0)
        found[-1].zero_()
    with pytest.raises(RuntimeError, match="a second time"):
        value.backward()


@every_loss
def test_an_input_changed_in_place_raises(make, rng):
    case = small(make, rng, reduction="mean")
    copies = [leaf.clone() for leaf in case.leaves]
    value = case.loss(*copies)
    copies[-1].add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        value.backward()


@every_loss
def test_the_loss_may_be_changed_in_place(make, rng):
    case = small(make, rng, torch.float32, reduction="mean")
    found = torch.autograd.grad(case.loss().div_(4), case.leaves)
    torch.testing.assert_close(found, torch.autograd.grad(case.loss() / 4, case.leaves))


@every_loss
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(make, mode, rng):
    for _ in range(15):
        case = make(rng, torch.float32)
        exact, _ = case.reference()
        with mode(), kernels_only():
            value = case.loss()
        assert not value.requires_grad
        assert_within(value, exact, exact.abs().max(), torch.float32)


def test_a_teacher_run_in_inference_mode():
    with torch.inference_mode():
        teacher, mask = torch.tensor([[0.9, 0.1]]).log(), torch.tensor([True])
    student = torch.zeros(1, 2, requires_grad=True)
    lst.kl_divergence(teacher, student, mask=mask).backward()
    torch.testing.assert_close(student.grad, torch.tensor([[-0.4, 0.4]]))


@every_loss
@pytest.mark.parametrize("dtype", DTYPES[2:], ids=str)
def test_autocast_gives_float32_and_rounds_a_scaled_gradient_once(make, dtype, rng):
    for factor in (1, 1000.3, 1e-3):
        case = small(make, rng, dtype, reduction="mean")
        with torch.autocast("cpu", dtype):
            assert check(case, factor=factor).dtype == torch.float32


@pytest.mark.parametrize(
    ("feature", "scale", "steps"), [(1.0, 1024.0, True), (math.inf, 1024.0, False), (1.0, 2.0**30, False)]
)
def test_a_grad_scaler_skips_what_overflows(feature, scale, steps):
    weight = torch.ones(3, 2, requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], lr=0.1), torch.amp.GradScaler("cpu", init_scale=scale)
    with torch.autocast("cpu", torch.float16):
        value = lst.cross_entropy(functional.linear(torch.tensor([[feature, 0.5]]), weight), torch.tensor([1]))
    scaler.scale(value).backward()
    scaler.step(optimizer)
    assert weight.isfinite().all() and bool((weight != 1).any()) == steps


@every_loss
@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("dtype", DTYPES[1:3], ids=str)
@pytest.mark.parametrize("factor", [math.nan, math.inf])
def test_an_upstream_gradient_that_is_not_finite_shows(make, reduction, dtype, factor, rng):
    case = small(make, rng, dtype, reduction=reduction)
    assert not torch.autograd.grad((case.loss() * factor).sum(), case.leaves)[0].isfinite().all()


def test_pytorchs_number_of_threads_is_used_and_changes_nothing(rng):
    logits = torch.tensor(rng.normal(size=(300, 500)), dtype=torch.float32, requires_grad=True)
    target, before, results = torch.tensor(rng.integers(500, size=300)), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            with mock.patch("logscore.torch._fused.LOG_LOSS", wraps=LOG_LOSS) as measure:
                value = lst.cross_entropy(logits, target)
            assert measure.score.call_args.kwargs["threads"] == threads
            results.append((value, torch.autograd.grad(value, logits)))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES[1:3], ids=str)
@pytest.mark.parametrize("factor", [1, 3])
def test_the_only_large_array_becomes_the_gradient(dtype, factor):
    logits, target = torch.zeros(100, 5000, dtype=dtype, requires_grad=True), torch.zeros(100, dtype=torch.int64)
    tracemalloc.start()  # sees NumPy's memory, and not PyTorch's
    try:
        (factor * lst.cross_entropy(logits, target)).backward()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert logits.nbytes <= held <= peak < 1.2 * logits.nbytes


@every_loss
def test_earlier_scales_change_no_bit(make, rng):
    case = small(make, rng, torch.bfloat16, reduction="mean")
    results = []
    for factor in (0.3, 0.3, 5, 0.3):
        value = case.loss()
        results.append((value, torch.autograd.grad(factor * value, case.leaves)))
    torch.testing.assert_close([results[1], results[3]], [results[0]] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES[1:3], ids=str)
def test_a_steady_scale_takes_one_visit(dtype):
    logits = torch.zeros(2, 3, dtype=dtype, requires_grad=True)
    for _ in range(2):
        with mock.patch("logscore.torch._fused.LOG_LOSS", wraps=LOG_LOSS) as measure:
            (0.3 * lst.cross_entropy(logits, torch.tensor([0, 1]))).backward()
    assert measure.score.call_count == 1


@every_loss
@pytest.mark.parametrize("dtype", DTYPES[1:3], ids=str)
def test_checkpointing_with_another_scale_in_between(make, dtype, rng):
    from torch.utils.checkpoint import checkpoint

    case = small(make, rng, dtype, reduction="mean")
    expected = torch.autograd.grad(3 * case.loss(), case.leaves)
    value = checkpoint(case.loss, *case.leaves, use_reentrant=False)
    torch.autograd.grad(7 * case.loss(), case.leaves)
    torch.testing.assert_close(torch.autograd.grad(3 * value, case.leaves), expected, rtol=0, atol=0)


@pytest.mark.parametrize("size", [1e-25, 1e20])
def test_soft_targets_of_any_mass(rng, size):
    logits, target = (torch.tensor(rng.random((5, 7))).float() for _ in range(2))
    target[1] = 0
    values = [
        loss(logits.requires_grad_(), size * target, reduction="none")
        for loss in (lst.cross_entropy, functional.cross_entropy)
    ]
    torch.testing.assert_close(*values, rtol=1e-5, atol=0)
    grads = [torch.autograd.grad(each.sum(), logits)[0] for each in values]
    torch.testing.assert_close(*grads, rtol=0, atol=1e-5 * size)


def test_long_half_precision_soft_targets(rng):
    logits, target = (torch.tensor(rng.random((70, 9000))).bfloat16() for _ in range(2))
    check(Case(lst.cross_entropy, functional.cross_entropy, (logits.requires_grad_(), target), {"reduction": "none"}))


@every_loss
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_create_graph_changes_no_bit(make, dtype, rng):
    for reduction in REDUCTIONS:
        case = small(make, rng, dtype, reduction=reduction)
        found = [torch.autograd.grad(0.3 * case.loss().sum(), case.leaves, create_graph=each) for each in (False, True)]
        torch.testing.assert_close(*found, rtol=0, atol=0)


def derivatives(loss, logits, target):
    """The gradient with a graph, the same from a batch, and the gradient of a penalty on it."""
    leaf = torch.tensor(logits, requires_grad=True)
    value = loss(leaf, torch.tensor(target), reduction="sum")
    (first,) = torch.autograd.grad(value, leaf, create_graph=True)
    (batch,) = torch.autograd.grad(value, leaf, torch.ones(1), retain_graph=True, is_grads_batched=True)
    return first, batch[0], torch.autograd.grad(first.square().sum(), leaf)[0]


@pytest.mark.parametrize(
    ("name", "logits", "finite", "target"),
    [
        ("cross_entropy", [[-math.inf, -math.inf], [0, 1]], [[0.0, 0], [0, 1]], [-100, 1]),
        ("cross_entropy", [[math.nan, math.inf], [0, 1]], [[0.0, 0], [0, 1]], [[0.0, 0], [0, 1]]),
        ("cross_entropy", [[-math.inf, 0, 1]], [[-200.0, 0, 1]], [[0, 0.5, 0.5]]),
        ("binary_cross_entropy_with_logits", [math.inf, -math.inf] * 2, [80.0, -80] * 2, [1.0, 0, 0, 1]),
    ],
)
def test_higher_derivatives_are_safe_from_what_does_not_count(name, logits, finite, target):
    found, expected = (
        derivatives(getattr(lst, name), logits, target),
        derivatives(getattr(functional, name), finite, target),
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("row", [[math.nan, 0], [math.inf, 0], [-math.inf, -math.inf]])
def test_higher_derivatives_of_refused_input_are_pytorchs(row):
    found, expected = (derivatives(each.cross_entropy, [row, [0, 1]], [0, 1]) for each in (lst, functional))
    torch.testing.assert_close(found, expected, equal_nan=True)


def test_create_graph_keeps_the_gradient_of_a_confident_row():
    first, *_ = derivatives(lst.cross_entropy, [[20.0, 0]], [0])
    assert first[0, 0].item() == pytest.approx(-math.exp(-20), rel=1e-5)
