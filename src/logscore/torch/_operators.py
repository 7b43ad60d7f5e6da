"""Joins the kernels to autograd and to torch.compile."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from logscore._inputs.tensors import read_tensor
from logscore.torch import _fused, _plain
from logscore.torch._fused import Wanted

SIDES = ("p", "q")
VALUE_ALONE = Wanted()
ORDINARY = (Tensor, torch.nn.Parameter)
HUGE = 1e30  # acts as an infinite logit, and stays finite at any temperature


def can_read(*tensors: Any) -> bool:
    """Whether each is None or lies plainly in main memory, and nothing is at work that must see every operation."""
    for tensor in tensors:
        if tensor is None:
            continue
        if type(tensor) not in ORDINARY or not tensor.is_cpu or tensor.is_nested or tensor.layout != torch.strided:
            return False
    return not (
        torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0 or torch.compiler.is_exporting()
    )


def _is_recorded() -> bool:
    """A compiler or a dispatch mode would miss a direct call of the kernels, but it sees an operator."""
    return torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0


def _as_tensor(array: Any) -> Tensor:
    if array.dtype.type.__name__ == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _as_value(value: Any, dtype: torch.dtype) -> Tensor:
    if isinstance(value, float):
        return torch.tensor(value, dtype=dtype, device="cpu")
    return torch.from_numpy(value).to(dtype).contiguous()


class Loss:
    """A function of `_fused.py` and its namesake in `_plain.py`, with an operator for its value and for its gradient.

    The arguments are the result's dtype, the two sides p and q, any other tensors, the reduction and any options.
    Values that the kernels refuse are found only as they run, so it is here that they go to PyTorch.
    """

    def __init__(self, name: str, schema: str, samples: Callable[..., Sequence[int]]) -> None:
        """`samples` gives the shape for reduction="none" from the arguments."""
        self._fused, self._plain = getattr(_fused, name), getattr(_plain, name)
        self.tensor_count = schema.partition("str reduction")[0].count("Tensor")
        self.ends_with_number = schema.endswith("Tensor temperature")
        self.likely_scale = 1.0
        self.value_operator = torch.library.custom_op(
            f"logscore::{name}", self.value, mutates_args=(), schema=f"(ScalarType dtype, {schema}) -> Tensor"
        )
        self.gradient_operator = torch.library.custom_op(
            f"logscore::{name}_backward",
            self.gradient_in_default_layout,
            mutates_args=(),
            schema=f"(int side, Tensor upstream, {schema}) -> Tensor",
        )

        def fake_value(dtype: torch.dtype, *arguments: Any) -> Tensor:
            shape = samples(*arguments) if arguments[self.tensor_count] == "none" else ()
            return torch.empty(shape, dtype=dtype, device=arguments[1].device)

        self.value_operator.register_fake(fake_value)
        self.value_operator.register_autograd(
            self.backward, setup_context=lambda ctx, inputs, output: self.save(ctx, inputs[1:])
        )
        self.gradient_operator.register_fake(lambda side, upstream, *arguments: torch.empty_like(arguments[side]))

    def __call__(self, dtype: torch.dtype, *arguments: Any) -> Tensor:
        if _is_recorded():
            return self.value_operator(dtype, *self.operands(arguments))  # type: ignore[no-any-return]
        if torch.is_grad_enabled() and (arguments[0].requires_grad or arguments[1].requires_grad):
            return Eager.apply(dtype, *arguments, self)  # type: ignore[no-any-return]
        return self.value(dtype, *arguments)

    def operands(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """An operator takes a temperature as a tensor, since a graph is compiled anew for each value of a float."""
        if not self.ends_with_number:
            return arguments
        # A product is among the few uses of a float that the compiler keeps symbolic.
        return *arguments[:-1], torch.ones((), dtype=torch.float64, device="cpu") * arguments[-1]

    def fused(self, wanted: Wanted, *arguments: Any) -> _fused.Scored:
        if arguments[1].numel() == 0:  # a compiled graph may learn this only as it runs
            raise ValueError("the input is empty")
        return self._fused(wanted, *arguments)  # type: ignore[no-any-return]

    def plain(self, dtype: torch.dtype, *arguments: Any) -> Tensor:
        """Like the kernels, it computes half precision in float32 and rounds once."""
        floats = [at for at, each in enumerate(arguments) if isinstance(each, Tensor) and each.is_floating_point()]
        wide = torch.float64 if any(arguments[at].dtype == torch.float64 for at in floats) else torch.float32
        widened = [each.to(wide) if at in floats else each for at, each in enumerate(arguments)]
        return self._plain(*widened).to(dtype)  # type: ignore[no-any-return]

    def plain_gradient(self, side: int, upstream: Tensor, *arguments: Any) -> Tensor:
        def of_side(logits: Tensor) -> Tensor:
            return self.plain(upstream.dtype, *arguments[:side], logits, *arguments[side + 1 :])

        return torch.func.vjp(of_side, arguments[side])[1](upstream)[0]  # type: ignore[no-any-return]

    def differentiable_gradient(self, side: int, upstream: Tensor, known: Tensor, *arguments: Any) -> Tensor:
        """From PyTorch's operations. Logits are made finite where the `known` gradient shows them harmless."""
        logits = arguments[side].to(torch.promote_types(known.dtype, torch.float32))
        logits = torch.where(known.isnan(), logits, logits.nan_to_num(0, HUGE, -HUGE))
        return self.plain_gradient(side, upstream, *arguments[:side], logits, *arguments[side + 1 :]).to(known.dtype)

    def value(self, dtype: torch.dtype, *arguments: Any) -> Tensor:
        with suppress(ValueError):
            return _as_value(self.fused(VALUE_ALONE, *arguments)[0], dtype)
        return self.plain(dtype, *arguments).contiguous()

    def gradient(self, side: int, upstream: Tensor, *arguments: Any, out: Any = None) -> Tensor:
        if arguments[self.tensor_count] == "none":
            wanted = Wanted(SIDES[side], out, upstream=read_tensor(upstream, "upstream"))
        else:
            wanted = Wanted(SIDES[side], out, upstream.item())
        with suppress(ValueError):
            return _as_tensor(self.fused(wanted, *arguments)[1])
        return self.plain_gradient(side, upstream, *arguments)

    def gradient_in_default_layout(self, side: int, upstream: Tensor, *arguments: Any) -> Tensor:
        """A compiled graph relies on the strides of `empty_like`."""
        gradient = self.gradient(side, upstream, *arguments)
        if gradient.stride() == torch.empty_like(arguments[side], device="meta").stride():
            return gradient
        return torch.empty_like(arguments[side]).copy_(gradient)

    def save(self, ctx: Any, arguments: Sequence[Any], *ready: Tensor | None) -> None:
        """`ready` may be q's gradient and, for half precision, the scale that it was made for."""
        ctx.options = arguments[self.tensor_count :]
        ctx.save_for_backward(*arguments[: self.tensor_count], *ready)

    def backward(self, ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        saved, needs = ctx.saved_tensors, ctx.needs_input_grad
        arguments, ready = (*saved[: self.tensor_count], *ctx.options), saved[self.tensor_count :]
        gradients: list[Tensor | None] = [None] * len(needs)
        for side in (0, 1):
            if needs[1 + side]:
                gradients[1 + side] = self.backward_to(side, upstream, arguments, ready if side else ())
        return tuple(gradients)

    def backward_to(self, side: int, upstream: Tensor, arguments: Sequence[Any], ready: Sequence[Any]) -> Tensor:
        gradient: Tensor
        is_batched = _is_batched(upstream)
        with torch.no_grad():
            if is_batched or _is_recorded():
                # The kernels cannot read a batch, but still show which logits count.
                factor = torch.ones(upstream.shape, dtype=upstream.dtype, device="cpu") if is_batched else upstream
                gradient = self.gradient_operator(side, factor, *self.operands(arguments))
            elif ready:
                gradient = self.rescale(upstream, arguments, *ready)
            else:
                gradient = self.gradient(side, upstream, *arguments)
        if is_batched:
            return self.differentiable_gradient(side, upstream, gradient, *arguments)
        if not torch.is_grad_enabled():
            return gradient
        # For create_graph, the value stays the kernels' and only its derivative is PyTorch's.
        with_graph = self.differentiable_gradient(side, upstream, gradient, *arguments).clone()
        with_graph.detach().copy_(gradient)
        return with_graph

    def rescale(self, upstream: Tensor, arguments: Sequence[Any], gradient: Tensor, made_for: Tensor | None) -> Tensor:
        scale = upstream.item()
        if torch._C._autograd._get_current_graph_task_keep_graph():  # retain_graph
            gradient = gradient.clone()
        if made_for is None:
            return gradient if scale == 1 else gradient.mul_(scale)
        if scale == made_for.item():
            return gradient
        if math.isfinite(scale):
            self.likely_scale = scale
        return self.gradient(1, upstream, *arguments, out=read_tensor(gradient, "out"))


def _is_batched(upstream: Tensor) -> bool:
    return torch._C._are_functorch_transforms_active() or torch._C._functorch.is_legacy_batchedtensor(upstream)


class Eager(torch.autograd.Function):
    """Calls the kernels directly, which costs less than an operator, and makes q's gradient along with the value.

    The factor that will multiply the loss is not known yet, and half precision cannot be multiplied later without a
    second rounding. So it is made for the factor that came last time, and made again if that was wrong. A wrong guess
    costs time, and changes no bit.
    """

    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, *arguments: Any) -> Tensor:
        loss: Loss = arguments[-1]
        ctx.loss, arguments = loss, arguments[:-1]
        # Autograd refuses to save what was made in inference mode, as a teacher's logits often are.
        saved = [each.clone() if type(each) is Tensor and each.is_inference() else each for each in arguments]
        if ctx.needs_input_grad[2] and arguments[loss.tensor_count] != "none":
            is_half = arguments[1].itemsize == 2
            scale = loss.likely_scale if is_half else 1.0
            with suppress(ValueError):
                value, gradient = loss.fused(Wanted("q", None, scale), *arguments)
                # As a saved tensor, the scale stays with its gradient when checkpointing runs this again.
                loss.save(ctx, saved, _as_tensor(gradient), _as_value(scale, torch.float64) if is_half else None)
                return _as_value(value, dtype)
        loss.save(ctx, saved)
        return loss.value(dtype, *arguments)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return ctx.loss.backward(ctx, upstream)


def _first_shape(first: Tensor, *others: Any) -> Sequence[int]:
    return first.shape


def _without_last_axis(first: Tensor, *others: Any) -> Sequence[int]:
    return first.shape[:-1]


def _without_class_axis(first: Tensor, *others: Any) -> Sequence[int]:
    return first.shape[:1] + first.shape[2:] if first.ndim > 1 else ()


_WEIGHTED = "Tensor target, Tensor input, Tensor? weight"
_DIVERGENCE = "Tensor p, Tensor q, Tensor? mask, str reduction, Tensor temperature"

CROSS_ENTROPY = Loss("cross_entropy", f"{_WEIGHTED}, str reduction, SymInt ignore_index, float smoothing", _first_shape)
SOFT_CROSS_ENTROPY = Loss("soft_cross_entropy", f"{_WEIGHTED}, str reduction, float smoothing", _without_class_axis)
BINARY = Loss("binary_cross_entropy_with_logits", f"{_WEIGHTED}, Tensor? pos_weight, str reduction", _first_shape)
KL_DIVERGENCE = Loss("kl_divergence", _DIVERGENCE, _without_last_axis)
JS_DIVERGENCE = Loss("js_divergence", _DIVERGENCE, _without_last_axis)
TOP_K_KL_DIVERGENCE = Loss(
    "top_k_kl_divergence",
    "Tensor logs, Tensor q, Tensor indices, Tensor? mask, str reduction, float temperature, bool shift, SymInt classes",
    _without_last_axis,
)
