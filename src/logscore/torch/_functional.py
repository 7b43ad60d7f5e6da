"""The public losses. From types and shapes alone, each picks the kernels or PyTorch's own operations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false, guard_or_true
from torch.nn import functional

from logscore.topk import TopK
from logscore.torch import _operators
from logscore.torch._operators import Loss, can_read

REDUCTIONS = ("mean", "sum", "none")
HALVES = (torch.bfloat16, torch.float16)
FLOATS = (torch.float32, torch.float64, *HALVES)


def _loss_type(tensor: Tensor) -> torch.dtype:
    """The type that PyTorch's losses would see. Autocast widens half precision for them."""
    if tensor.dtype in HALVES and not tensor.is_meta and torch.is_autocast_enabled(tensor.device.type):
        return torch.float32
    return tensor.dtype


def _is_constant(tensor: Tensor) -> bool:
    return not (tensor.requires_grad and torch.is_grad_enabled())


def _same_length(first: int, second: int) -> bool:
    """In a compiled graph a length may depend on data. Like PyTorch, we then assume no broadcast, and check later."""
    if guard_or_false(first == second):
        return True
    if guard_or_false(first == 1) or guard_or_false(second == 1) or not guard_or_true(first == second):
        return False
    torch._check(first == second)
    return True


def _same_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    return len(first) == len(second) and all(_same_length(*pair) for pair in zip(first, second, strict=True))


def _expands_to(shape: Sequence[int], whole: Sequence[int]) -> bool:
    extra = len(whole) - len(shape)
    return extra >= 0 and all(
        guard_or_false(length == 1) or _same_length(length, whole[extra + axis]) for axis, length in enumerate(shape)
    )


def _is_factor(weight: Tensor | None, shape: Sequence[int]) -> bool:
    return weight is None or (weight.dtype in FLOATS and _is_constant(weight) and _expands_to(weight.shape, shape))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Replaces `torch.nn.functional.cross_entropy`.

    Parameters
    ----------
    input : Tensor
        Logits of shape (C,), (N, C) or (N, C, ...).
    target : Tensor
        Class indices, in that shape without C, or class probabilities in the same shape.
    weight : Tensor, optional
        One for each class.
    size_average, reduce : bool, optional
        PyTorch's deprecated spellings of `reduction`.
    ignore_index : int, default -100
        Samples with this class index are left out.
    reduction : {"mean", "sum", "none"}, default "mean"
        "none" gives one value for each sample.
    label_smoothing : float, default 0
        The share of each target that is spread evenly over the classes.

    Examples
    --------
    >>> import torch
    >>> logits = torch.zeros(1, 2, requires_grad=True)
    >>> cross_entropy(logits, torch.tensor([1])).backward()
    >>> logits.grad
    tensor([[ 0.5000, -0.5000]])
    """
    if (
        can_read(input, target, weight)
        and size_average is None
        and reduce is None
        and reduction in REDUCTIONS
        and isinstance(ignore_index, int)
        and isinstance(label_smoothing, (float, int))
        and 0 <= label_smoothing <= 1
        and input.dtype in FLOATS
        and input.ndim > 0
    ):
        shape, dtype = tuple(input.shape), _loss_type(input)
        axis = min(1, len(shape) - 1)
        classes = shape[axis]
        if guard_or_false(classes > 1) and (
            weight is None or (_same_shape(weight.shape, (classes,)) and _is_factor(weight, (classes,)))
        ):
            weight_type = dtype if weight is None else _loss_type(weight)
            if target.dtype == torch.int64 and _same_shape(target.shape, shape[:axis] + shape[axis + 1 :]):
                if weight_type == dtype:
                    return _operators.CROSS_ENTROPY(
                        dtype, target, input, weight, reduction, ignore_index, label_smoothing
                    )
            elif (
                target.dtype in FLOATS
                and _same_shape(target.shape, shape)
                and ignore_index < 0
                and _is_constant(target)
            ):
                dtype = torch.promote_types(dtype, torch.promote_types(_loss_type(target), weight_type))
                return _operators.SOFT_CROSS_ENTROPY(dtype, target, input, weight, reduction, label_smoothing)
    return functional.cross_entropy(
        input, target, weight, size_average, ignore_index, reduce, reduction, label_smoothing
    )


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Replaces `torch.nn.functional.binary_cross_entropy_with_logits`.

    Parameters
    ----------
    input : Tensor
        Log-odds, in any shape.
    target : Tensor
        In the same shape: 0, 1 or a probability between them.
    weight : Tensor, optional
        Multiplies each loss, and broadcasts to that shape.
    size_average, reduce : bool, optional
        PyTorch's deprecated spellings of `reduction`.
    reduction : {"mean", "sum", "none"}, default "mean"
        The mean divides by the number of elements, whatever their weights.
    pos_weight : Tensor, optional
        Multiplies the part of each loss that is for label 1, and broadcasts likewise.

    Examples
    --------
    >>> import torch
    >>> logits = torch.zeros(2, requires_grad=True)
    >>> binary_cross_entropy_with_logits(logits, torch.tensor([0.0, 1.0])).backward()
    >>> logits.grad
    tensor([ 0.2500, -0.2500])
    """
    if (
        can_read(input, target, weight, pos_weight)
        and size_average is None
        and reduce is None
        and reduction in REDUCTIONS
        and input.dtype in FLOATS
        and target.dtype in FLOATS
        and _same_shape(target.shape, input.shape)
        and _is_constant(target)
        and _is_factor(weight, input.shape)
        and _is_factor(pos_weight, input.shape)
    ):
        dtype = _loss_type(target)  # in PyTorch the target's type decides
        return _operators.BINARY(dtype, target, input, weight, pos_weight, reduction)
    return functional.binary_cross_entropy_with_logits(
        input, target, weight, size_average, reduce, reduction, pos_weight
    )


def kl_divergence(
    p_logits: Tensor | TopK,
    q_logits: Tensor,
    temperature: float | Tensor = 1,
    mask: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """KL(p || q) between rows of logits. Either side may require a gradient.

    Parameters
    ----------
    p_logits, q_logits : Tensor
        With the classes last, such as a teacher's and a student's. One may broadcast to the other's samples.
        `p_logits` may be a `TopK`: q is then read with its settings, and the unlisted classes count as one.
    temperature : float or Tensor, default 1
        Divides both sides' logits. The result is not multiplied by its square.
    mask : Tensor, optional
        Has the samples' axes. False or 0 leaves a sample out.
    reduction : {"mean", "sum", "none"}, default "mean"
        The mean is over the samples that count.

    Examples
    --------
    >>> import torch
    >>> student = torch.zeros(1, 2, requires_grad=True)
    >>> kl_divergence(torch.tensor([[0.9, 0.1]]).log(), student).backward()
    >>> student.grad
    tensor([[-0.4000,  0.4000]])
    """
    if isinstance(p_logits, TopK):
        return _kl_from_top_k(p_logits, q_logits, temperature, mask, reduction)
    return _divergence(_operators.KL_DIVERGENCE, p_logits, q_logits, temperature, mask, reduction)


def js_divergence(
    p_logits: Tensor,
    q_logits: Tensor,
    temperature: float | Tensor = 1,
    mask: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The Jensen-Shannon divergence between rows of logits. Either side may require a gradient.

    Parameters
    ----------
    p_logits, q_logits : Tensor
        With the classes last. One may broadcast to the other's samples.
    temperature : float or Tensor, default 1
        Divides both sides' logits. The result is not multiplied by its square.
    mask : Tensor, optional
        Has the samples' axes. False or 0 leaves a sample out.
    reduction : {"mean", "sum", "none"}, default "mean"
        The mean is over the samples that count.

    Examples
    --------
    >>> import torch
    >>> js_divergence(torch.tensor([50.0, 0.0]), torch.tensor([0.0, 50.0]))
    tensor(0.6931)
    """
    return _divergence(_operators.JS_DIVERGENCE, p_logits, q_logits, temperature, mask, reduction)


def _divergence(
    loss: Loss, p: Tensor, q: Tensor, temperature: float | Tensor, mask: Tensor | None, reduction: str
) -> Tensor:
    _check_logits(p, "p_logits")
    _check_logits(q, "q_logits")
    if not _same_shape(p.shape, q.shape):
        if not _same_length(p.shape[-1], q.shape[-1]) or not (
            _expands_to(p.shape, q.shape) or _expands_to(q.shape, p.shape)
        ):
            raise ValueError(
                f"p_logits has shape {tuple(p.shape)} and q_logits {tuple(q.shape)}, but they need the same number "
                "of classes, and one must broadcast to the other"
            )
        p, q = torch.broadcast_tensors(p, q)  # type: ignore[no-untyped-call]
    _check_options(temperature, reduction)
    dtype = torch.promote_types(_loss_type(p), _loss_type(q))
    mask = _truths(mask, q.shape[:-1])
    run = loss if can_read(p, q, mask) and not isinstance(temperature, Tensor) else loss.plain
    return run(dtype, p, q, mask, reduction, temperature)


def _kl_from_top_k(p: TopK, q: Tensor, temperature: float | Tensor, mask: Tensor | None, reduction: str) -> Tensor:
    _check_logits(q, "q_logits")
    _check_options(temperature, reduction)
    stored = p.settings["temperature"] or 1
    if _is_array(temperature):
        _assert_all(torch.as_tensor(temperature) == stored, "temperature disagrees with the TopK")
    elif temperature != stored:
        raise ValueError(f"temperature={temperature} disagrees with the TopK, which was made with temperature={stored}")
    shift = bool(p.settings["shift"] and p.shape)
    samples = (*p.shape[:-1], p.shape[-1] + 1) if shift else p.shape
    classes = p.vocabulary or q.shape[-1]
    width = max(classes, q.shape[-1]) if p.settings["classes"] else classes
    if not _same_shape(q.shape, (*samples, width)):
        raise ValueError(f"q_logits has shape {tuple(q.shape)}, but the TopK is for the shape {(*samples, width)}")
    mask = _truths(mask, samples)
    if mask is not None and shift:  # a token counts if it and the position that predicts it are both real
        mask = mask.expand(samples)[..., 1:] & mask.expand(samples)[..., :-1]
    logs, indices = _tensor_of(p._logs, q), _tensor_of(p.indices, q)
    if p.mask is not None:
        mask = _tensor_of(p.mask, q) if mask is None else _tensor_of(p.mask, q) & mask
    if p.vocabulary is None:
        _assert_all(indices < classes, "the TopK lists a class that q_logits does not have")
    loss = _operators.TOP_K_KL_DIVERGENCE
    run = loss if can_read(q, mask) else loss.plain
    return run(_loss_type(q), logs, q, indices, mask, reduction, stored, shift, classes)


def _tensor_of(array: NDArray[Any], beside: Tensor) -> Tensor:
    return torch.from_numpy(array.copy()).to(beside.device)  # PyTorch has no read-only tensors


def _is_array(number: object) -> bool:
    """Whether a compiled graph cannot branch on it. There a NumPy scalar is an array too."""
    return isinstance(number, (Tensor, np.ndarray))


def _assert_all(truths: Tensor, message: str) -> None:
    """Raises RuntimeError, without a graph break or a wait for another device."""
    if torch._C._are_functorch_transforms_active() and not torch.compiler.is_compiling():
        truths = torch.func.debug_unwrap(truths)  # vmap has no rule for an assertion, so it takes the whole batch
    torch._assert_async(truths.all(), message)


def _check_logits(logits: Tensor, name: str) -> None:
    if not isinstance(logits, Tensor) or logits.dtype not in FLOATS:
        found = logits.dtype if isinstance(logits, Tensor) else type(logits).__name__
        raise TypeError(f"{name} must be a tensor of float16, bfloat16, float32 or float64, not {found}")
    if logits.ndim == 0 or guard_or_false(logits.shape[-1] == 0):
        raise ValueError(f"{name} has no classes: its shape is {tuple(logits.shape)}")


def _check_options(temperature: float | Tensor, reduction: str) -> None:
    if reduction not in REDUCTIONS:
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    if _is_array(temperature):
        values = torch.as_tensor(temperature)
        _assert_all((values >= 1e-6) & (values <= 1e6), "temperature must be from 1e-6 to 1e6")
    elif not 1e-6 <= temperature <= 1e6:
        raise ValueError(f"temperature must be from 1e-6 to 1e6, not {temperature!r}")


def _truths(mask: Tensor | None, samples: Sequence[int]) -> Tensor | None:
    """A mask needs every sample axis, since one for each sequence could pass for one for each position."""
    if mask is None:
        return None
    if not isinstance(mask, Tensor):
        raise TypeError(f"mask must be a tensor, not {type(mask).__name__}")
    if mask.ndim != len(samples) or not _expands_to(mask.shape, samples):
        raise ValueError(f"mask has shape {tuple(mask.shape)}, but the samples have shape {tuple(samples)}")
    if mask.dtype == torch.bool:
        return mask
    _assert_all((mask == 0) | (mask == 1), "mask must hold only 1 or, for padding, 0")
    return mask != 0
