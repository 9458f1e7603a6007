"""Sums and stacks of an activation's results."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kgen.api.activation import Activation
from kgen.api.adapters import stacked_by
from kgen.api.specification import Names
from kgen.interop.call import Call
from kgen.torch import autograd, kernels, state
from kgen.torch.adapter import apply
from kgen.torch.operands import as_tensors


def total(f: Activation, names: Names, operands: tuple[Any, ...], axes: tuple[int, ...] | None) -> Any:
    """The kernel adds up the results itself, unless something traces or transforms the call."""
    if torch.compiler.is_compiling() or not _is_eager_on_cpu(operands):
        return tuple([y.sum(axes, dtype=torch.float64).to(y.dtype) for y in apply(f, names, operands)])
    dtype, tensors = as_tensors(operands)
    axes = tuple(range(max(x.ndim for x in tensors))) if axes is None else axes
    sums = _Summed.apply(Call(f, names, dtype, summed=axes), *tensors)  # type: ignore[no-untyped-call]
    return tuple([y.squeeze(axes) for y in sums])


def stack(rows: Sequence[Any], shape: tuple[int, ...]) -> Any:
    return stacked_by(torch, rows, shape)


class _Summed(autograd.Recorded):
    """The usual backward pass serves, since an upstream gradient broadcasts along the summed axes."""

    @staticmethod
    def forward(ctx: Any, call: Call, *operands: Tensor) -> tuple[Tensor, ...]:
        autograd.save(ctx, call, operands)
        return tuple(kernels.run(call, operands, []))


def _is_eager_on_cpu(operands: tuple[Any, ...]) -> bool:
    """Whether the kernel may read the tensors' memory as it is."""
    if any(isinstance(x, torch.fx.Proxy) for x in operands):
        return False
    if state.needs_every_rule() or any(watcher() for watcher in state.WATCHERS):
        return False
    return all(
        type(x) in state.ORDINARY
        and x.is_cpu
        and not x.is_neg()
        and x.layout is torch.strided
        and x.data_ptr()
        for x in operands
        if isinstance(x, Tensor)
    )
