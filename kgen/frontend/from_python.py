"""A Python function, traced into a definition."""

import dis
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from inspect import Parameter
from itertools import pairwise
from types import CodeType
from typing import Any

import numpy as np

from kgen.errors import KgenError, raised
from kgen.frontend.comparing import compare
from kgen.frontend.definition import Definition
from kgen.frontend.origins import is_library_code, package_of
from kgen.frontend.parameters import call_with, is_argument, parameters_of
from kgen.frontend.paths import Trace
from kgen.frontend.slopes import with_flat_equations
from kgen.frontend.standins import Translator
from kgen.frontend.tracer import Tracer, node_of
from kgen.frontend.vocabulary import is_counted
from kgen.frontend.wrappers import entry_point
from kgen.ir.graph import walk
from kgen.ir.node import Node, var


def from_python(function: Callable[..., Any], name: str, origin: str) -> Definition:
    """`origin` is the place to blame when no line of the function itself is at fault."""
    trace = Trace()
    try:
        function = entry_point(function)
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code and not is_library_code(inspect.unwrap(function).__globals__):
            origin = place(code.co_filename, code.co_firstlineno)
        parameters = parameters_of(function)
        arguments = [parameter for parameter in parameters if is_argument(parameter)]
        defaults = {each.name: each.default for each in arguments if each.default is not Parameter.empty}
        copy = Translator(trace.notes)(function)
        shapes: set[int | None] = set()

        def run() -> tuple[Node, ...]:
            tracers = {argument.name: Tracer(var(argument.name), trace) for argument in arguments}
            with _swallowing_nothing():
                return _results(call_with(copy, parameters, tracers), shapes)

        with _recording():
            formulas = with_flat_equations(trace.explore(run))
            _refuse_identity_tests(trace, formulas)
            _refuse_placeholders(trace, formulas)
            trace.site = None
            if trace.notes.codes or package_of(getattr(function, "__module__", None)) != "kgen":
                plain = partial(call_with, copy if trace.notes.has_compiled_helpers else function, parameters)
                compare(plain, [argument.name for argument in arguments], formulas, trace)
    except Exception as error:
        if trace.site:
            origin = place(trace.site[0].co_filename, _line_of(*trace.site))
        raise KgenError(f"{_users_line(error) or origin}: {name} {complaint(error)}") from error
    return Definition(
        name=name,
        doc=inspect.cleandoc(function.__doc__) if code and function.__doc__ else None,
        arguments=tuple(argument.name for argument in arguments),
        defaults=defaults,
        formulas=formulas,
        several=None not in shapes,
    )


def place(file: str, line: int | None) -> str:
    return f"{os.path.basename(file)}:{line}"


@contextmanager
def _recording() -> Iterator[None]:
    """Only a `torch.no_grad()` inside the function belongs to it."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
        yield


@contextmanager
def _swallowing_nothing() -> Iterator[None]:
    """A handler that catches a refusal would take the place of the code that was refused."""
    errors: list[KgenError] = []
    token = raised.set(errors)
    try:
        yield
    finally:
        raised.reset(token)
    for error in errors:
        if _users_line(error):  # NumPy tries conversions, and drops their errors before they get this far
            message = f"has an `except` that hides this refusal: {error}"
            raise KgenError(message).with_traceback(error.__traceback__)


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


def _refuse_identity_tests(trace: Trace, formulas: tuple[Node, ...]) -> None:
    """`is` cannot be overloaded, so `(x > 0) is True` is always false. It leaves a condition unused."""
    lost = {node.args[0] for node in trace.unused() if is_counted(node)}
    if lost and lost.difference(walk(formulas)):
        for code in trace.notes.codes:
            for before, step in pairwise(dis.get_instructions(code)):
                if step.opname == "IS_OP" and isinstance(before.argval, bool):
                    raise KgenError(
                        "has `is True`, `is False` or such a `case` on a condition. Use a plain `if`"
                    )


def _refuse_placeholders(trace: Trace, formulas: tuple[Node, ...]) -> None:
    for name, message in trace.notes.placeholders.items():
        if any(name in formula.variables for formula in formulas):
            raise KgenError(message)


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
    if text.startswith(("calls ", "reads ", "returns ", "has ", "is ")) and isinstance(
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
