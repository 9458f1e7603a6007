"""What PyTorch is doing around a call.

Every private name that calls need is looked up here. Without one, they take a route that is slower.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _guard(name: str) -> Callable[[], object]:
    """Should PyTorch drop one, the answer is yes."""
    return getattr(torch._C, name, lambda: True)


_transforming, _jit_tracing = _guard("_are_functorch_transforms_active"), _guard("_is_tracing")
_MODES = _guard("_len_torch_dispatch_stack"), _guard("_is_torch_function_mode_enabled")
_HAS_LEVEL = hasattr(forward_ad, "_current_level")
# Each is true while something traces, transforms or watches the operations that run.
WATCHERS = (_transforming, _jit_tracing, *_MODES) if _HAS_LEVEL else (lambda: True,)
TRACERS = WATCHERS[:3]  # modes of functions, such as a default device, only look on
ORDINARY = (Tensor, torch.nn.Parameter)

# Context managers. PyTorch turns forward mode off inside a `jvp` rule, which makes jacfwd(jacfwd(f)) zero.
forward_mode: Any = getattr(forward_ad, "_set_fwd_grad_enabled", None)
below_autograd: Any = getattr(torch._C, "_AutoDispatchBelowAutograd", None)


def suits_operator(x: Tensor) -> bool:
    """Whether the dispatcher can take the tensor to a CPU kernel. Wrappers such as DTensor cannot."""
    if not (x.is_cpu and below_autograd):
        return False
    if type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return any(base.__name__ in ("FakeTensor", "FunctionalTensor") for base in type(x).__mro__)
    return has_storage(x)


def has_storage(x: Tensor) -> bool:
    try:
        x.untyped_storage()
    except RuntimeError:  # a batch of gradients, as in a vectorized Jacobian
        return False
    return True


def wants_plain_operations() -> bool:
    """Whether a program is being recorded to run elsewhere, or a Function could not have every rule."""
    return torch.compiler.is_exporting() or bool(_jit_tracing()) or (not forward_mode and needs_every_rule())


def needs_every_rule() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work."""
    return bool(_transforming()) or not _HAS_LEVEL or forward_ad._current_level >= 0
