"""What an Activation does with tensors."""

from typing import Any

from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

from kgen.callable import Activation
from kgen.frameworks.call import Call
from kgen.specification import Names
from kgen.torch import operator
from kgen.torch.autograd import backward, forward
from kgen.torch.operands import as_tensors


def apply(f: Activation, names: Names, operands: tuple[Any, ...]) -> Any:
    if is_dynamo_compiling():
        from kgen.torch import dynamo  # importing Dynamo takes a second, unless it is the caller

        return dynamo.apply_by_digest(dynamo.digest_of(f), names, operands)
    for x in operands:
        if isinstance(x, Proxy):  # torch.fx.symbolic_trace knows no types, so it records the call whole
            recorded = operator.remember(f), names, operands
            return x.tracer.create_proxy("call_function", apply_by_digest, recorded, {})
    dtype, tensors = as_tensors(operands)
    results = forward(Call(f, names, dtype), tensors)
    return tuple(results) if f.several else results[0]


def apply_by_digest(digest: str, names: Names, operands: tuple[Any, ...]) -> Any:
    """What stands for a call in a recorded graph."""
    return apply(operator.recall(digest), tuple(names), tuple(operands))


def value_and_grad(f: Activation, names: Names, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    dtype, tensors = as_tensors(operands)
    call = Call(f, names, dtype, ((), f.operands[:1]))
    return call.grouped(forward(call, tensors))


def vjp(f: Activation, names: Names, upstream: tuple[Any, ...], operands: tuple[Any, ...]) -> tuple[Any, ...]:
    dtype, tensors = as_tensors(upstream + operands)
    count, places = len(upstream), list(range(len(names)))
    return tuple(backward(Call(f, names, dtype), tensors[:count], tensors[count:], places))
