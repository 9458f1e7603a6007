"""Calls from a traced function to a library's function, or to another activation."""

import functools
import inspect
import re
import sys
from collections.abc import Iterator
from typing import Any

from kgen.frontend.origins import package_of
from kgen.frontend.paths import current
from kgen.frontend.spellings import on_sequences, operation_of
from kgen.frontend.symbolic import inline
from kgen.frontend.traced_types import TracedType
from kgen.frontend.tracer import call, has_tracer
from kgen.frontend.vector_calls import call_on_vectors
from kgen.frontend.vocabulary import unsupported

# The rest of SymPy, such as diff and subs, looks inside expressions, and a traced value is opaque to it.
_SYMPY_ELEMENTWISE = re.compile(r"sympy\.(functions|logic|codegen|matrices|core\.(add|mul|power|sympify))")


def is_activation(value: Any) -> bool:
    return package_of(type(value).__module__) == "kgen" and hasattr(type(value), "applied")


def call_activation(f: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """On plain operands it would compile, so the comparison takes its formula step by step."""
    trace = current.get()
    if trace and trace.is_plain:
        return inline(f.applied, f.__signature__.bind(*args, **options).arguments)
    if trace and not f.definition.vectors and has_tracer([*args, *options.values()]):
        trace.notes.has_compiled_helpers = True
        trace.notes.unseen_activations -= 1
    return f(*args, **options)


def _real_type(value: Any, home: str) -> Any:
    """What a library's function needs in place of `x.dtype`."""
    if type(value) is not TracedType:
        return value
    return getattr(sys.modules["torch"], value.for_constants) if package_of(home) == "torch" else value.dtype


def call_library(
    function: Any, args: tuple[Any, ...], options: dict[str, Any], name: str | None = None
) -> Any:
    if (result := call_on_vectors(function, args, options, call_library)) is not NotImplemented:
        return result
    operation = operation_of(function)
    if operation and args and isinstance(args[0], Iterator):
        args = (list(args[0]), *args[1:])
    home = getattr(function, "__module__", None) or ""
    own_name = getattr(function, "__name__", type(function).__name__)
    name = name or f"{home.partition('._')[0]}.{own_name}".lstrip(".")
    given = [*args, *options.values()]
    if not (has_tracer(given) or (operation and given and type(given[0]) is TracedType)):
        named = {key: _real_type(value, home) for key, value in options.items()}
        return function(*(_real_type(value, home) for value in args), **named)
    if operation and home == "torch.nn.functional" and inspect.isfunction(function):
        return function(*args, **options)  # it sorts out its arguments, and hands them to the tracer
    if operation and "key" not in options:
        return call(operation, name, args, options)
    if home.startswith("sympy"):
        if not _SYMPY_ELEMENTWISE.match(home):
            raise unsupported(name)
        from kgen.frontend.from_sympy import call_sympy

        return call(on_sequences(functools.partial(call_sympy, function)), name, args, options)
    try:
        return function(*args, **options)
    except Exception as error:
        if package_of(home) in ("functools", "_functools", "builtins"):
            raise
        raise unsupported(name) from error
