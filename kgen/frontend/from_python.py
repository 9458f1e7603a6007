"""A Python function, traced into a definition."""

import dis
import inspect
import numbers
import os
import traceback
from collections.abc import Callable
from inspect import Parameter
from itertools import pairwise
from types import CodeType
from typing import Any

import numpy as np

from kgen.errors import KgenError
from kgen.frontend.constants import constant
from kgen.frontend.definition import Definition
from kgen.frontend.paths import Trace
from kgen.frontend.spellings import operation_of
from kgen.frontend.standins import Translator, entry_point, is_library_code
from kgen.frontend.tracer import Tracer, node_of
from kgen.frontend.vocabulary import is_counted
from kgen.functions import FUNCTIONS
from kgen.ir.graph import walk
from kgen.ir.node import Node, var


def from_python(function: Callable[..., Any], name: str, origin: str) -> Definition:
    """`origin` is the place to blame when no line of the function itself is at fault."""
    function = entry_point(function)
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code and not is_library_code(inspect.unwrap(function).__globals__):
        origin = place(code.co_filename, code.co_firstlineno)
    trace = Trace()
    try:
        parameters = _parameters(function)
        translate = Translator()
        copy = translate(function)
        shapes: set[int | None] = set()

        def run() -> tuple[Node, ...]:
            positional, named = [], {}
            for parameter in parameters:
                value = Tracer(var(parameter.name), trace) if _is_argument(parameter) else parameter.default
                if parameter.kind is Parameter.POSITIONAL_ONLY:
                    positional.append(value)
                elif _is_argument(parameter):
                    named[parameter.name] = value
            return _results(copy(*positional, **named), shapes)

        formulas = trace.explore(run)
        _refuse_identity_tests(trace, formulas, translate.copied)
    except Exception as error:
        if trace.site:
            origin = place(trace.site[0].co_filename, _line_of(*trace.site))
        raise KgenError(f"{_users_line(error) or origin}: {name} {complaint(error)}") from error
    arguments = [parameter for parameter in parameters if _is_argument(parameter)]
    return Definition(
        name=name,
        doc=inspect.cleandoc(function.__doc__) if code and function.__doc__ else None,
        arguments=tuple(argument.name for argument in arguments),
        defaults={
            argument.name: argument.default
            for argument in arguments
            if argument.default is not Parameter.empty
        },
        formulas=formulas,
        several=None not in shapes,
    )


def place(file: str, line: int | None) -> str:
    return f"{os.path.basename(file)}:{line}"


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    if (operation := operation_of(function)) and not inspect.isfunction(function):
        # Compiled library functions have no signature, or one full of options.
        needed = sum(p.default is p.empty for p in inspect.signature(operation).parameters.values())
        count = getattr(function, "nin", getattr(FUNCTIONS.get(function.__name__), "arity", needed))
        return [Parameter(name, Parameter.POSITIONAL_ONLY) for name in "xyz"[:count]]
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:
        raise KgenError("has no signature. Wrap it, as in `lambda x: f(x)`") from None
    parameters = [p for p in declared if p.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
    arguments = [parameter for parameter in parameters if _is_argument(parameter)]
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


def _is_argument(parameter: Parameter) -> bool:
    """A parameter whose default is no number, such as `mode="tanh"`, is an option that keeps its default."""
    default = parameter.default
    if isinstance(default, bool | np.bool_) or (callable(default) and default is not Parameter.empty):
        return False
    return default is Parameter.empty or isinstance(default, numbers.Number) or hasattr(default, "__float__")


def _results(returned: Any, shapes: set[int | None]) -> tuple[Node, ...]:
    if isinstance(returned, np.ndarray):
        returned = returned.ravel().tolist() if returned.ndim else returned.item()
    several = isinstance(returned, tuple | list) or getattr(returned, "is_Matrix", False)
    values = list(returned) if several else [returned]
    if not values or any(value is None for value in values):
        raise KgenError("returns nothing on one of its paths. End every branch with a `return`")
    if any(isinstance(value, tuple | list) for value in values):
        raise KgenError("returns nested sequences. Return one flat tuple")
    shapes.add(len(values) if several else None)
    if len(shapes) > 1:
        raise KgenError("returns a different number of results on different paths. Return the same on each")
    return tuple(map(node_of, values))


def _refuse_identity_tests(trace: Trace, formulas: tuple[Node, ...], codes: list[CodeType]) -> None:
    """`is` cannot be overloaded, so `(x > 0) is True` is always false. It leaves a condition unused."""
    lost = {node.args[0] for node in trace.unused() if is_counted(node)}
    if lost and lost.difference(walk(formulas)):
        for code in codes:
            for before, step in pairwise(dis.get_instructions(code)):
                if step.opname == "IS_OP" and isinstance(before.argval, bool):
                    raise KgenError(
                        "has `is True`, `is False` or such a `case` on a condition. Use a plain `if`"
                    )


def _line_of(code: CodeType, instruction: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= instruction < end), None)


def _users_line(error: Exception) -> str | None:
    """The innermost line of the traceback that is not a library's."""
    places = [
        place(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library_code(frame.f_globals)
    ]
    return places[-1] if places else None


def complaint(error: Exception) -> str:
    """The rest of a sentence that begins with the formula's name."""
    if isinstance(error.__cause__, KgenError) and not isinstance(error, KgenError):
        error = error.__cause__  # NumPy hides what a conversion raised
    text = str(error).rstrip(".")
    if text.startswith(("calls ", "returns ", "has ", "is ")) and isinstance(
        error, KgenError | AttributeError
    ):
        return f"{text}."
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if frame.f_globals.get("__package__") == __package__ and isinstance(error, KgenError | TypeError):
        return f"cannot be compiled: {text}."
    advice = ""
    if isinstance(error, NameError):
        advice = " Make it an argument, or define it before the formula."
    elif isinstance(error, RecursionError):
        advice = " Recursion whose end depends on an argument cannot be compiled."
    elif (
        not is_library_code(frame.f_globals)
        and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
    ):
        advice = " Every branch is run. Return math.nan for inputs outside the domain."
    return f"raised {type(error).__name__}{': ' if text else ''}{text}.{advice}"
