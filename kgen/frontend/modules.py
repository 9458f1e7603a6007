"""A `torch.nn.Module` as a formula. Its `forward` is traced once, so it may read nothing that changes."""

import re
import sys
from typing import Any

from kgen.errors import KgenError

_HOOKS = re.compile(r"_(forward|backward)(_pre)?_hooks")
_ALL_STATE = re.compile(r"(_|named_|get_)?(parameter|buffer)s?|state_dict")


def is_module(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def forward_of(module: Any) -> Any:
    for name, hooks in vars(module).items():
        if _HOOKS.fullmatch(name) and hooks:
            raise KgenError(
                f"has hooks on {type(module).__name__} ({name}), and a kernel would not run them. "
                "Remove them, and register them on the module that holds the activation"
            )
    return module.forward


def refuse_state(module: Any, name: Any, value: Any) -> None:
    """`value` has been read from the module, under the attribute or the key `name`."""
    shown = f"{type(module).__name__}.{name}"
    if name == "training":
        raise KgenError(
            f"reads {shown}, which train() and eval() change later. "
            "Make an activation for each mode, and choose between them outside"
        )
    torch = sys.modules["torch"]
    is_tensor = isinstance(value, torch.Tensor) and vars(module).get(name) is not value
    if is_tensor or (_ALL_STATE.fullmatch(str(name)) and (callable(value) or isinstance(value, dict))):
        kind = "a parameter that is being learnt" if isinstance(value, torch.nn.Parameter) else "its state"
        raise KgenError(
            f"reads {shown}, {kind}, which may change later. "
            "Pass it as an argument, and hold it with kgen.torch.Module"
        )
