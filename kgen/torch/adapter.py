"""Where an Activation hands over its tensors. Dynamo and torch.fx cannot follow, so they record each call."""

from collections.abc import Callable
from typing import Any

from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

from kgen.callable import Activation
from kgen.specification import Names
from kgen.torch.calls import METHODS, replay
from kgen.torch.operator import remember


def _entry(method: str) -> Callable[..., Any]:
    def entry(f: Activation, names: Names, *operands: tuple[Any, ...]) -> Any:
        if is_dynamo_compiling():
            from kgen.torch import dynamo  # importing Dynamo takes a second, unless it is the caller

            return dynamo.replay(method, dynamo.remember(f), names, *operands)
        for x in operands[-1]:
            if isinstance(x, Proxy):
                return x.tracer.create_proxy(
                    "call_function", replay, (method, remember(f), names, *operands), {}
                )
        return METHODS[method](f, names, *operands)

    return entry


apply, value_and_grad, vjp = map(_entry, METHODS)
