"""An Activation's methods on tensors."""

from collections.abc import Callable
from typing import Any

from kgen.api.activation import Activation
from kgen.api.specification import Names
from kgen.interop.call import Call
from kgen.torch.autograd import backward, forward
from kgen.torch.operands import as_tensors
from kgen.torch.operator import recall


def _apply(f: Activation, names: Names, operands: tuple[Any, ...]) -> Any:
    dtype, tensors = as_tensors(operands)
    results = forward(Call(f, names, dtype), tensors)
    return tuple(results) if f.several else results[0]


def _value_and_grad(f: Activation, names: Names, operands: tuple[Any, ...]) -> Any:
    dtype, tensors = as_tensors(operands)
    call = Call(f, names, dtype, ((), f.operands[:1]))
    return call.grouped(forward(call, tensors))


def _vjp(f: Activation, names: Names, upstream: tuple[Any, ...], operands: tuple[Any, ...]) -> Any:
    dtype, tensors = as_tensors((*upstream, *operands))
    count, places = len(upstream), list(range(len(names)))
    return tuple(backward(Call(f, names, dtype), tensors[:count], tensors[count:], places))


METHODS: dict[str, Callable[..., Any]] = {"apply": _apply, "value_and_grad": _value_and_grad, "vjp": _vjp}


def replay(method: str, digest: str, names: Names, *operands: tuple[Any, ...]) -> Any:
    """What stands for a call in a graph that Dynamo has recorded."""
    return METHODS[method](recall(digest), tuple(names), *operands)
