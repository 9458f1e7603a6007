"""Kernels on tensors' own memory, on PyTorch's threads."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, empty_like

from kgen.frameworks.call import Call
from kgen.torch.operands import STORAGE

# The extension module's handle also finds the symbols of the libraries that it links.
PARALLEL_FOR = ctypes.cast(ctypes.CDLL(torch._C.__file__).torch_parallel_for, ctypes.c_void_p).value or 0


def port(x: Tensor) -> tuple[Any, ...]:
    return x.data_ptr(), STORAGE[x.dtype], x.shape, x.stride()


def run(call: Call, inputs: Sequence[Tensor], wanted: list[int]) -> list[Tensor]:
    """The call's results or, if any gradients are `wanted`, its backward pass."""
    outputs = allocate(call, inputs, wanted)
    routine = call.backward(wanted) if wanted else call.routine
    routine.run(PARALLEL_FOR, *map(port, inputs), *map(port, outputs))
    return outputs


def allocate(call: Call, inputs: Sequence[Tensor], wanted: list[int]) -> list[Tensor]:
    """Results are laid out like the first operand that has their shape, and gradients like their operands."""
    if wanted:
        return [empty_like(inputs[place - len(call.names)]) for place in wanted]
    like = inputs[0]
    if len(inputs) > 1 and not all(x.shape == like.shape for x in inputs):
        whole = torch.broadcast_tensors(*inputs)[0]
        like = next((x for x in inputs if x.shape == whole.shape), None)  # type: ignore[assignment]
        if like is None:
            return [whole.new_empty(whole.shape, dtype=call.dtype) for _ in range(call.count)]
    return [empty_like(like, dtype=call.dtype) for _ in range(call.count)]
