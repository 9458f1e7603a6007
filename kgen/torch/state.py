"""What PyTorch is doing around a call. Most of this has no public API."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor
from torch._C._functorch import TransformType, get_interpreter_stack, is_legacy_batchedtensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad


def _guard(name: str) -> Callable[[], object]:
    """Should PyTorch drop one, the answer is yes, which leads to a route that is slower and as right."""
    return getattr(torch._C, name, lambda: True)


_transforming, _jit_tracing = _guard("_are_functorch_transforms_active"), _guard("_is_tracing")
_MODES = _guard("_len_torch_dispatch_stack"), _guard("_is_torch_function_mode_enabled")
# Each is true while something traces, transforms or watches the operations that run.
WATCHERS = (_transforming, _jit_tracing, *_MODES)
ORDINARY = (Tensor, torch.nn.Parameter)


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
    transforms = get_interpreter_stack() if _transforming() else None
    return any(each.key() == TransformType.Functionalize for each in transforms) if transforms else False


def needs_every_rule() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work."""
    return bool(_transforming()) or forward_ad._current_level >= 0


def outer_tangents() -> AbstractContextManager[None]:
    """PyTorch turns forward mode off inside a `jvp` rule, which makes jacfwd(jacfwd(f)) zero."""
    return forward_ad._set_fwd_grad_enabled(True)


def below_autograd() -> AbstractContextManager[None]:
    return torch._C._AutoDispatchBelowAutograd()
