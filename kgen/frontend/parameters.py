"""Which of a function's parameters are the operands of its formula."""

import dis
import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import Parameter
from typing import Any

import numpy as np

from kgen.errors import KgenError
from kgen.frontend.constants import constant
from kgen.frontend.custom_gradients import autograd_function_of, forward_signature
from kgen.frontend.spellings import operation_of
from kgen.functions import FUNCTIONS


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    if (operation := operation_of(function)) and not inspect.isfunction(function):
        # Compiled library functions have no signature, or one full of options.
        needed = sum(p.default is p.empty for p in inspect.signature(operation).parameters.values())
        count = getattr(function, "nin", getattr(FUNCTIONS.get(function.__name__), "arity", needed))
        return [Parameter(name, Parameter.POSITIONAL_ONLY) for name in "xyz"[:count]]
    declared = _declared(function)
    for starred in declared:
        if starred.kind is Parameter.VAR_POSITIONAL and _reads(function, starred.name):
            raise KgenError(
                f"has *{starred.name}, and a formula has a fixed number of operands. "
                "Name each one, as in `def f(x, a, b)`, or take a vector with sizes="
            )
    parameters = [p for p in declared if p.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
    arguments = [parameter for parameter in parameters if is_argument(parameter)]
    if not arguments:
        raise KgenError("has no named argument. Name each one, as in `def f(x, beta=1.0)`")
    for argument in arguments:
        if argument.name == "out":
            raise KgenError(
                "has an argument called `out`, which is the keyword for a call's result. Rename it"
            )
        if argument.default is not Parameter.empty:
            try:
                constant(argument.default)
            except TypeError as error:
                raise KgenError(f"has a bad default for {argument.name}: {error}") from None
    return parameters


def _declared(function: Callable[..., Any]) -> list[Parameter]:
    if owner := autograd_function_of(function):
        own = forward_signature(owner).parameters.values()
        return [p.replace(kind=p.POSITIONAL_ONLY) if p.kind is p.POSITIONAL_OR_KEYWORD else p for p in own]
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        raise KgenError("has no signature. Wrap it, as in `lambda x: f(x)`") from None


def _reads(function: Any, name: str) -> bool:
    """Whether the function's body mentions this parameter."""
    while isinstance(function, partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None)
    steps = dis.get_instructions(code) if code else ()
    # Later Pythons load two variables in one step.
    return not code or any(name in (s.argval if type(s.argval) is tuple else (s.argval,)) for s in steps)


def is_argument(parameter: Parameter) -> bool:
    """A parameter whose default is no number, such as `mode="tanh"`, is an option that keeps its default."""
    default = parameter.default
    if isinstance(default, bool | np.bool_) or (callable(default) and default is not Parameter.empty):
        return False
    return default is Parameter.empty or isinstance(default, numbers.Number) or hasattr(default, "__float__")


def call_with(
    function: Callable[..., Any], parameters: Sequence[Parameter], operands: Mapping[str, Any]
) -> Any:
    named = dict(operands)
    positional = [named.pop(p.name, p.default) for p in parameters if p.kind is Parameter.POSITIONAL_ONLY]
    return function(*positional, **named)
