"""Where an Activation hands over its tensors. Dynamo and torch.fx cannot follow, so they record each call."""

import pickle
from collections.abc import Callable
from functools import cache
from typing import Any

from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

from kgen.api.activation import Activation
from kgen.api.specification import Names
from kgen.torch.calls import METHODS


def _entry(method: str) -> Callable[..., Any]:
    def entry(f: Activation, names: Names, *operands: tuple[Any, ...]) -> Any:
        if is_dynamo_compiling():
            from kgen.torch import dynamo  # importing Dynamo takes a second, unless it is the caller

            return dynamo.replay(method, dynamo.remember(f), names, *operands)
        for x in operands[-1]:
            if isinstance(x, Proxy):
                recorded = method, pickle.dumps(f).hex(), names, *operands
                return x.tracer.create_proxy("call_function", replay_pickled, recorded, {})
        return METHODS[method](f, names, *operands)

    return entry


_ENTRIES = {method: _entry(method) for method in METHODS}
apply, value_and_grad, vjp = _ENTRIES.values()


def replay_pickled(method: str, pickled: str, names: Names, *operands: tuple[Any, ...]) -> Any:
    """A call in a graph of torch.fx. People save those, so it holds the activation and keeps this name."""
    return _ENTRIES[method](_unpickled(pickled), names, *operands)


@cache
def _unpickled(text: str) -> Any:
    return pickle.loads(bytes.fromhex(text))
