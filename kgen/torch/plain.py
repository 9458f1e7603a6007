"""Calls in PyTorch's own operations, for other devices and for export."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgen.frameworks import plain
from kgen.frameworks.call import Call
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.ops import Op
from kgen.torch.operands import device_of, working_type

TORCH = plain.Framework(
    "torch",
    {
        Op.MIN: torch.minimum,
        Op.MAX: torch.maximum,
        Op.ISNAN: torch.isnan,
        Op.SELECT: torch.where,
        Op.DETACH: torch.detach,
    },
    scalar=lambda number, like: torch.scalar_tensor(number, dtype=like.dtype, device=like.device),
    avoided=frozenset({"sign", "copysign", "hypot"}),  # the first hides a NaN, and ONNX lacks the others
)


def run(call: Call, operands: Sequence[Tensor], differentiable: bool = False) -> list[Tensor]:
    """The call's results. Autograd may go through them only if they are `differentiable`."""
    work, device = working_type(call.dtype), device_of(operands)
    arrays = {name: _cast(x, work) for name, x in zip(call.names, operands, strict=True)}
    arrays = {name: x if x.ndim or x.device == device else x.to(device) for name, x in arrays.items()}
    formulas = plain.formulas_of(TORCH, call, differentiable)
    values = plain.evaluate(TORCH, formulas, arrays, FLOAT64 if work is torch.float64 else FLOAT32)
    results: list[Tensor] = []
    for formula, value in zip(formulas, values, strict=True):
        if unused := [x for name, x in arrays.items() if name not in formula.variables]:
            value = torch.broadcast_tensors(value, *unused)[0]
        if unused or any(value is other for other in (*arrays.values(), *results)):
            value = value.clone()  # callers may write to a result
        results.append(value)
    return [_cast(result, call.dtype) for result in results]


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype is dtype else x.to(dtype)  # an exported graph would keep an idle conversion
