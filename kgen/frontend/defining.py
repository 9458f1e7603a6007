"""The way in, for a formula of any kind."""

import sys
import traceback
from functools import partial
from typing import Any

from kgen.errors import KgenError
from kgen.frontend.custom_gradients import autograd_function_of
from kgen.frontend.definition import Definition
from kgen.frontend.from_python import complaint, from_python, place
from kgen.frontend.origins import is_library_code
from kgen.frontend.paths import MAX_OPERATIONS
from kgen.frontend.tracer import is_sympy
from kgen.frontend.vectors import from_python_of_vectors
from kgen.ir.graph import walk
from kgen.system.floats import default_float_mode


@default_float_mode()
def define(source: Any, args: Any = None, name: str | None = None, sizes: Any = None) -> Definition:
    """Read a Python function, or SymPy expressions of the symbols `args`. `sizes` declares vectors."""
    if not isinstance(name, str | None):
        raise TypeError(f"An activation's name must be text, not {name!r}.")
    origin = _callers_line()
    if _is_expression(source):
        from kgen.frontend.from_sympy import define_sympy

        try:
            definition = define_sympy(source, args, name or "formula", {} if sizes is None else sizes)
        except KgenError as error:
            raise KgenError(f"{origin}: {name or 'the formula'} {complaint(error)}") from None
    elif not callable(source):
        raise TypeError(f"An activation is made from a function or a SymPy expression, not from {source!r}.")
    elif args is not None:
        raise TypeError("`args` is for SymPy expressions. A function names its own arguments.")
    elif sizes is not None and sizes != {}:
        definition = from_python_of_vectors(source, sizes, name or _name_of(source), origin)
    else:
        definition = from_python(source, name or _name_of(source), origin)
    count = sum(bool(node.args) for node in walk(definition.formulas))
    if count > MAX_OPERATIONS:
        raise KgenError(
            f"{origin}: {definition.name} has {count:,} operations, and the limit is {MAX_OPERATIONS:,}. "
            "Split it into several activations."
        )
    return definition


def _is_expression(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return any(map(_is_expression, source))
    return is_sympy(source) or getattr(source, "is_Matrix", None) is True


def _name_of(function: Any) -> str:
    function = function.func if isinstance(function, partial) else function
    function = autograd_function_of(function) or function
    name = getattr(function, "__name__", type(function).__name__)
    return "formula" if name == "<lambda>" else name


def _callers_line() -> str:
    frames = traceback.walk_stack(sys._getframe())
    places = (place(f.f_code.co_filename, line) for f, line in frames if not is_library_code(f.f_globals))
    return next(places, "<unknown>")
