"""Kernels on tensors' own memory, on PyTorch's threads."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, empty_like
from torch.autograd import forward_ad

from kgen.interop.call import Call
from kgen.runtime import native
from kgen.system import host
from kgen.torch.operands import STORAGE
from kgen.torch.state import ORDINARY, WATCHERS

_LIBRARY = host.dependency(torch._C.__file__, "torch_cpu")
# Without it, kernels run on one thread.
_PARALLEL_FOR = ctypes.cast(getattr(_LIBRARY, "torch_parallel_for", 0), ctypes.c_void_p).value or 0


def connect(record: Callable[..., Tensor]) -> None:
    """Tell the native code about PyTorch. Calls that need gradients go to `record(f, *operands)`."""
    tables = ORDINARY, (*STORAGE,), WATCHERS
    native.module().use_torch(_PARALLEL_FOR, *tables, empty_like, torch.is_grad_enabled, forward_ad, record)


def attempt(call: Call, inputs: tuple[Any, ...], wanted: list[int]) -> Any:
    """As `run` but native, on ordinary CPU tensors that nothing records or watches. Else NotImplemented."""
    if not wanted:
        return call.routine.on_tensors(inputs, call.dtype, None)
    return call.backward(wanted).on_tensors(inputs, call.dtype, _differentiated(call, inputs, wanted))


def run(call: Call, inputs: Sequence[Tensor], wanted: list[int]) -> list[Tensor]:
    """The call's results or, if any gradients are `wanted`, its backward pass."""
    if any(x.numel() and not x.data_ptr() for x in inputs):
        raise ValueError("A tensor's storage has been freed, so kgen cannot read it.")
    outputs = allocate(call, inputs, wanted)
    ports = [(x.data_ptr(), STORAGE[x.dtype], x.shape, x.stride()) for x in (*inputs, *outputs)]
    (call.backward(wanted) if wanted else call.routine).run(_PARALLEL_FOR, *ports)
    return outputs


def allocate(call: Call, inputs: Sequence[Tensor], wanted: list[int]) -> list[Tensor]:
    """Results are laid out like the first operand that has their shape, and gradients like their operands."""
    if wanted:
        return [empty_like(x) for x in _differentiated(call, inputs, wanted)]
    whole = torch.broadcast_tensors(*inputs)[0]
    if call.summed:
        shape = [1 if axis in call.summed else extent for axis, extent in enumerate(whole.shape)]
        return [whole.new_empty(shape, dtype=call.dtype) for _ in range(call.count)]
    like = next((x for x in inputs if x.shape == whole.shape), None)
    if like is None:
        return [whole.new_empty(whole.shape, dtype=call.dtype) for _ in range(call.count)]
    return [empty_like(like, dtype=call.dtype) for _ in range(call.count)]


def _differentiated(call: Call, inputs: Sequence[Tensor], wanted: list[int]) -> list[Tensor]:
    return [inputs[place - len(call.names)] for place in wanted]
