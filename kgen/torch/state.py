"""What PyTorch is doing around a call. Most of this has no public API."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active as transforming
from torch._C import _is_torch_function_mode_enabled as _in_function_mode
from torch._C import _is_tracing as _jit_tracing
from torch._C import _len_torch_dispatch_stack
from torch._C._functorch import TransformType, get_interpreter_stack, is_legacy_batchedtensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad

ORDINARY = (Tensor, torch.nn.Parameter)
# Each is true while something traces, transforms or watches the operations that run.
WATCHERS = (_len_torch_dispatch_stack, _in_function_mode, transforming, _jit_tracing)


def suits_operator(x: Tensor) -> bool:
    """Whether the dispatcher can take the tensor to a CPU kernel. Wrappers such as DTensor cannot."""
    wrapper = type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return (
        x.is_cpu
        and not is_legacy_batchedtensor(x)
        and (not wrapper or isinstance(x, FakeTensor | FunctionalTensor))
    )


def wants_plain_operations() -> bool:
    """Whether a program is being recorded to run elsewhere, or by a transform that refuses a Function."""
    if torch.compiler.is_exporting() or _jit_tracing():
        return True
    return transforming() and any(
        each.key() == TransformType.Functionalize for each in get_interpreter_stack()
    )


def needs_every_rule() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work."""
    return transforming() or forward_ad._current_level >= 0


def outer_tangents() -> AbstractContextManager[None]:
    """PyTorch turns forward mode off inside a `jvp` rule, which makes jacfwd(jacfwd(f)) zero."""
    return forward_ad._set_fwd_grad_enabled(True)


def below_autograd() -> AbstractContextManager[None]:
    return torch._C._AutoDispatchBelowAutograd()
