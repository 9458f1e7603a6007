"""PyTorch's rules for the types of operands and results."""

import math
from collections.abc import Sequence
from functools import reduce
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from kgen.runtime.routine import STORAGES

STORAGE = {getattr(torch, name): code for code, name in enumerate(STORAGES)}


def working_type(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype is torch.float64 else torch.float32


def as_tensors(operands: Sequence[Any]) -> tuple[torch.dtype, Sequence[Tensor]]:
    """The results' type, and the operands as float tensors that are no wider than its working type."""
    dtype: Any = getattr(operands[0], "dtype", None)
    for x in operands:
        alike = isinstance(x, Tensor) and x.dtype is dtype and dtype in STORAGE
        if not alike or x.layout is not torch.strided or x.is_nested:
            return _promoted(operands)
    return dtype, operands


def device_of(tensors: Sequence[Tensor]) -> torch.device:
    """A CPU scalar may accompany tensors on another device."""
    return next((x for x in tensors if not x.is_cpu), tensors[0]).device


def _promoted(operands: Sequence[Any]) -> tuple[torch.dtype, Sequence[Tensor]]:
    device = device_of([x for x in operands if isinstance(x, Tensor)])
    items = [
        x if isinstance(x, Tensor) or _is_number(x) else torch.tensor(x, device=device) for x in operands
    ]
    dtype = _result_type([x for x in items if isinstance(x, Tensor)])
    work = working_type(dtype)

    def convert(x: Any) -> Tensor:
        if isinstance(x, Real):  # PyTorch would refuse a number that rounds to infinity
            x = float(x) if abs(float(x)) <= torch.finfo(work).max else float(x) * math.inf
        if not isinstance(x, Tensor):
            return torch.scalar_tensor(x, dtype=work, device=device)
        return x if x.dtype in STORAGE and x.dtype.itemsize <= work.itemsize else x.to(work)

    return dtype, [convert(x) for x in items]


def _is_number(operand: Any) -> bool:
    return isinstance(operand, Real | torch.SymInt | torch.SymFloat)


def _result_type(tensors: list[Tensor]) -> torch.dtype:
    """Floats outrank integers, and tensors that have axes outrank those that have none."""
    for x in tensors:
        if x.is_nested and x.layout is torch.strided:
            raise TypeError("kgen computes on nested tensors only in the layout torch.jagged.")
        if x.layout not in (torch.strided, torch.jagged):
            raise TypeError(f"kgen computes on dense tensors, not on {x.layout}. Call to_dense() first.")
        if x.dtype not in STORAGE and (x.dtype.is_complex or x.dtype.is_floating_point or x.is_quantized):
            raise TypeError(f"kgen computes on {', '.join(STORAGES)} or integers, not on {x.dtype}.")
    floats = [x for x in tensors if x.dtype in STORAGE]
    dtypes = [x.dtype for x in floats if x.ndim] or [x.dtype for x in floats]
    return reduce(torch.promote_types, dtypes or [torch.get_default_dtype()])
