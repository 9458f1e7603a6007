"""Calls in PyTorch's own operations, for other devices and for export."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from kgen import functions as fn
from kgen.interop import plain
from kgen.interop.call import Call
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.node import Node, equal, select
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
    # From 40 on, softplus is x in float64 too.
    functions={"softplus": partial(torch.nn.functional.softplus, threshold=40)},
    # The first hides a NaN. The others would keep an exported program from becoming ONNX.
    substitutes=dict.fromkeys(["sign", "copysign", "hypot"]),
)

# What ONNX lacks, one of PyTorch's exporters refuses and the other spells in a form that cancels.
ONNX = replace(
    TORCH,
    substitutes={
        **TORCH.substitutes,
        **dict.fromkeys(["sinh", "cosh", "asinh", "acosh", "atanh", "exp2", "trunc", "mod"]),
        "expm1": lambda x: fn.tanh(x / 2) * (fn.exp(x) + 1),
        "log1p": lambda x: select(abs(x) < 0.25, _small_log1p(x), fn.log(1 + x)),
        "erfc": lambda x: 1 - fn.erf(x),
    },
)


def _small_log1p(x: Node) -> Node:
    """The ratio undoes the rounding of 1 + x."""
    return select(equal(1 + x, 1), x, fn.log(1 + x) * (x / ((1 + x) - 1)))


def run(call: Call, operands: Sequence[Tensor], differentiable: bool = False) -> list[Tensor]:
    """The call's results. Autograd may go through them only if they are `differentiable`."""
    work, device = working_type(call.dtype), device_of(operands)
    arrays = {name: _cast(x, work) for name, x in zip(call.names, operands, strict=True)}
    arrays = {name: x if x.ndim or x.device == device else x.to(device) for name, x in arrays.items()}
    framework = ONNX if differentiable and torch.onnx.is_in_onnx_export() else TORCH
    formulas = plain.formulas_of(framework, call, operands[0].dtype, differentiable)
    values = plain.evaluate(framework, formulas, arrays, FLOAT64 if work is torch.float64 else FLOAT32)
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
