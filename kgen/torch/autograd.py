"""Calls that PyTorch can differentiate any number of times. Every slope is a derivative of the formula."""

from collections.abc import Iterable, Sequence
from functools import cache, reduce
from operator import add, attrgetter
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd.forward_ad import unpack_dual

from kgen.api.activation import Activation
from kgen.interop.call import Call
from kgen.torch import fused, kernels, operator, plain, state
from kgen.torch.operands import working_type

Gradients = Sequence[Tensor | None]
_requires_grad = attrgetter("requires_grad")


def forward(call: Call, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """The call's results."""
    results: Sequence[Tensor]
    if state.wants_plain_operations():
        results = plain.run(call, operands, differentiable=True)
    elif state.needs_every_rule():
        try:
            results = Transformable.apply(call, *operands)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            if "Functionalize" not in str(error):  # that transform takes no Function
                raise
            results = plain.run(call, operands, differentiable=True)
    elif _is_recorded(operands):
        results = Recorded.apply(call, *operands)  # type: ignore[no-untyped-call]
    else:
        results = _compute(call, operands)
    return results


def backward(call: Call, upstream: Gradients, operands: Sequence[Tensor], wanted: list[int]) -> Gradients:
    """The gradients of the operands at the places `wanted`. An upstream gradient of None is left out."""
    inputs: Any = (*upstream, *operands)
    if len(call.derivatives) == 1 and not [dy for dy in upstream if dy is None]:
        native: Gradients = _attempt(call, inputs, wanted)
        if native is not NotImplemented:
            return native
        watched = _is_recorded(inputs) or state.needs_every_rule() or state.wants_plain_operations()
        if not watched and fused.serves(inputs):
            pairs = zip(fused.run(call, inputs, wanted), wanted, strict=True)
            return [gradient.to(operands[place].device) for gradient, place in pairs]
        if not watched and _suits_operator(inputs):
            return operator.run(call, inputs, wanted)
    gradients = []
    for place, slopes in zip(wanted, _slopes(call, operands, wanted), strict=True):
        total, x = _weighted_sum(upstream, slopes), operands[place]
        gradients.append(None if total is None else total.sum_to_size(x.shape).to(x.device, x.dtype))
    return gradients


class Recorded(torch.autograd.Function):
    """For plain autograd. It saves the operands alone. PyTorch starts this older kind of Function faster."""

    @staticmethod
    def forward(ctx: Any, call: Call, *operands: Tensor) -> tuple[Tensor, ...]:
        save(ctx, call, operands)
        return tuple(_compute(call, operands))

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad
        wanted = [place for place, flag in enumerate(needed[1:]) if flag]
        found = iter(backward(ctx.call, upstream, ctx.saved_tensors, wanted))
        return tuple([next(found) if flag else None for flag in needed])


class Direct(Recorded):
    """For positional CPU tensors of one type, and one result. Native code starts it and runs both passes."""

    @staticmethod
    def forward(ctx: Any, f: Activation, *operands: Tensor) -> Any:  # type: ignore[override]
        save(ctx, Call(f, f.operands[: len(operands)], operands[0].dtype), operands)
        return f(*operands)

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        if dy is None or False in ctx.needs_input_grad[1:]:
            return Recorded.backward(ctx, dy)
        return None, *ctx.call.f.vjp(dy, *ctx.saved_tensors)


class Transformable(Recorded):
    """With the further rules that `torch.func` and forward mode need."""

    @staticmethod
    def forward(call: Call, *operands: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(_compute(call, operands))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        save(ctx, inputs[0], inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        moving = [place for place, tangent in enumerate(tangents) if tangent is not None]
        with state.forward_mode(True):
            slopes = _slopes(ctx.call, [unpack_dual(x).primal for x in ctx.saved_tensors], moving)
            weights = [tangents[place] for place in moving]
            totals: list[Any] = [_weighted_sum(weights, column) for column in zip(*slopes, strict=True)]
            return tuple(total.to(ctx.call.dtype) for total in totals)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], call: Call, *operands: Tensor) -> tuple[Any, ...]:
        pairs = list(zip(operands, axes[1:], strict=True))
        rank = max(x.ndim - (axis is not None) for x, axis in pairs)
        # Broadcasting lines up the last axes, so each batch axis goes in front of them all.
        batches = [
            x if axis is None else x.movedim(axis, 0)[(slice(None), *[None] * (rank + 1 - x.ndim))]
            for x, axis in pairs
        ]
        return tuple(forward(call, batches)), (0,) * call.count


def _compute(call: Call, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """The results, where autograd is not looking."""
    results: Sequence[Tensor] = _attempt(call, tuple(operands), [])
    if results is not NotImplemented:
        return results
    if fused.serves(operands):
        return fused.run(call, operands, [])
    return operator.run(call, operands, []) if _suits_operator(operands) else plain.run(call, operands)


def _attempt(call: Call, inputs: tuple[Tensor, ...], wanted: list[int]) -> Any:
    if not inputs[0].is_cpu:  # other devices need no compiler
        return NotImplemented
    _connect()
    return kernels.attempt(call, inputs, wanted)


@cache
def _connect() -> None:
    # The native code has made the checks of `Function.apply`.
    kernels.connect(super(torch.autograd.Function, Direct).apply)


def _suits_operator(tensors: Sequence[Tensor]) -> bool:
    return all(map(state.suits_operator, tensors))


def _is_recorded(tensors: Sequence[Tensor]) -> bool:
    return is_grad_enabled() and any(map(_requires_grad, tensors))


def save(ctx: Any, call: Call, operands: Sequence[Tensor]) -> None:
    ctx.call = call
    ctx.save_for_backward(*operands)
    ctx.set_materialize_grads(False)  # zero times the infinite slope of an unused output would be NaN


def _slopes(call: Call, operands: Sequence[Tensor], places: list[int]) -> list[Sequence[Tensor]]:
    """For each of `places`, the derivatives of all the results."""
    flat = forward(call.slopes(places, working_type(call.dtype)), operands)
    return [flat[start : start + call.count] for start in range(0, len(flat), call.count)]


def _weighted_sum(weights: Gradients, slopes: Iterable[Tensor]) -> Tensor | None:
    terms = [weight * slope for weight, slope in zip(weights, slopes, strict=True) if weight is not None]
    return reduce(add, terms) if terms else None


def _differentiable_operator(key: str, inputs: list[Tensor], wanted: list[int]) -> Gradients:
    """A traced graph may be run again, with gradients on."""
    call = operator.call_of(key)
    if (outputs := _attempt(call, tuple(inputs), wanted)) is not NotImplemented:
        return list(outputs)
    if _is_recorded(inputs) or any(unpack_dual(x).tangent is not None for x in inputs):
        count = len(inputs) - len(call.names)
        return backward(call, inputs[:count], inputs[count:], wanted) if wanted else forward(call, inputs)
    with state.below_autograd():
        return operator.run(call, inputs, wanted)


operator.LIBRARY.impl("run", _differentiable_operator, "Autograd")
