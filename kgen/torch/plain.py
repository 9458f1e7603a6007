"""Calls in PyTorch's own operations, for other devices and for export."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from kgen.interop import plain
from kgen.interop.call import Call
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.ops import Op
from kgen.passes.plain import libraries
from kgen.passes.plain.libraries import Library
from kgen.passes.plain.program import Program
from kgen.torch.operands import device_of, working_type

TORCH = plain.Framework(
    libraries.TORCH,
    {
        Op.MIN: torch.minimum,
        Op.MAX: torch.maximum,
        Op.ISNAN: torch.isnan,
        Op.SELECT: torch.where,
        Op.DETACH: torch.detach,
    },
    # From 40 on, softplus is x in float64 too.
    {
        "softplus": partial(torch.nn.functional.softplus, threshold=40),
        "silu": torch.nn.functional.silu,
        "clipped": torch.clamp,
    },
    scalar=lambda x, dtype, like: torch.scalar_tensor(
        x, dtype=getattr(torch, dtype.name), device=like.device
    ),
    widened=lambda x: x.to(torch.float64),
)


def run(call: Call, operands: Sequence[Tensor], differentiable: bool = False) -> list[Tensor]:
    """The call's results. Autograd may go through them only if they are `differentiable`."""
    device = device_of(operands)
    library = _for_recording(device) if differentiable else library_of(device)
    trainable = differentiable and library is not libraries.ONNX and not _is_for_inference()
    programs = plain.programs_of(call, library, operands[0].dtype, trainable)
    if device.type != "meta" or differentiable:
        plain.warn_of_misses(call, programs, library)
    values = evaluate(call, programs, [x if x.ndim or x.device == device else x.to(device) for x in operands])
    results: list[Tensor] = []
    for program, value in zip(programs, values, strict=True):
        pairs = zip(call.names, operands, strict=True)
        if unused := [x for name, x in pairs if name not in program.formula.variables]:
            value = torch.broadcast_tensors(value, *unused)[0]
        value = _cast(value, call.dtype)
        if unused or any(value is other for other in (*operands, *results)):
            value = value.clone()  # callers may write to a result
        results.append(value)
    return results


def evaluate(call: Call, programs: Sequence[Program], operands: Sequence[Tensor]) -> list[Tensor]:
    """As `plain.evaluate`, for operands of any precision."""
    work = working_type(call.dtype)
    arrays = {name: _cast(x, work) for name, x in zip(call.names, operands, strict=True)}
    return plain.evaluate(TORCH, programs, arrays, FLOAT64 if work is torch.float64 else FLOAT32)


def library_of(device: torch.device) -> Library:
    """Many accelerators other than CUDA's have no float64."""
    if device.type == "cpu":
        return libraries.INDUCTOR
    return libraries.TORCH if device.type in ("cuda", "meta") else libraries.TORCH_IN_FLOAT32


def _for_recording(device: torch.device) -> Library:
    if torch.onnx.is_in_onnx_export():
        return libraries.ONNX
    return libraries.EXPORT if library_of(device).has_float64 else library_of(device)


def _is_for_inference() -> bool:
    return torch.compiler.is_exporting() and not torch.is_grad_enabled()


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype is dtype else x.to(dtype)  # an exported graph would keep an idle conversion
