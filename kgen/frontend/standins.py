"""Copies of a user's functions that see the DSL where they name `math.exp`, `max` and their kind.

`math.exp` cannot be overloaded, and patching it would reach every thread. So a function runs as a copy, and
each global, closed-over value and attribute that the copy reads is translated on the way.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from kgen.errors import KgenError
from kgen.frontend.spellings import on_sequences, operation_of
from kgen.frontend.tracer import Tracer, call
from kgen.frontend.vector_calls import call_on_vectors
from kgen.frontend.vocabulary import unsupported

_LIBRARIES = sys.stdlib_module_names | {"kgen", "numpy", "scipy", "sympy", "mpmath", "torch", "jax", "jaxlib"}
# Decorators that change how a function is run, and not what it computes.
_TRANSPARENT = {"_lru_cache_wrapper", "PjitFunction", "CPUDispatcher", "DUFunc", "vectorize"}
_STANDARD = functools.__file__.removesuffix("functools.py")
# The rest of SymPy, such as diff and subs, looks inside expressions, and a traced value is opaque to it.
_SYMPY_ELEMENTWISE = re.compile(r"sympy\.(functions|logic|codegen|matrices|core\.(add|mul|power|sympify))")
_CASTS = (float, int, np.float32, np.float64)
# An object with one of these is a value in its own right, and a stand-in would change its behaviour.
_VALUE_METHODS = (
    "__add__",
    "__mul__",
    "__lt__",
    "__float__",
    "__index__",
    "__enter__",
    "__next__",
    "__traceback__",
)


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def is_library_code(namespace: dict[str, Any]) -> bool:
    """Whether these are a library's globals. A user's own module may be called `code` or `signal` too."""
    module = namespace.get("__name__") or ""
    if module.partition(".")[0] in sys.stdlib_module_names:
        return str(namespace.get("__file__") or _STANDARD).startswith(_STANDARD)
    return is_library(module)


class Translator:
    """Translates each object once, so that helpers can call each other and share their state."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, Any]] = {}
        self._globals: dict[int, _Namespace] = {}
        self.copied: list[CodeType] = []

    def __call__(self, value: Any) -> Any:
        if type(value) in (float, int, str, Tracer, StandIn):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, value  # for an object that holds itself
            self._remember(value, self._translate(value))
        return self._done[id(value)][1]

    def _remember(self, value: Any, translated: Any) -> None:
        self._done[id(value)] = value, translated
        self._done[id(translated)] = translated, translated

    def _translate(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType and not is_library_code(value.__globals__):
            return self._copy(value)
        if kind is MethodType and not is_library(value.__module__):
            return MethodType(self(value.__func__), self(value.__self__))
        if kind is functools.partial:
            return functools.partial(self(value.func), *self(value.args), **self(value.keywords))
        if (inner := _undecorated(value)) is not value:
            return self(inner)
        if kind in (list, tuple, dict):
            return self._container(value)
        if value is super:
            return self._super
        if value is builtins.__import__:
            return lambda *args, **options: self(value(*args, **options))
        return StandIn(value, self) if _needs_stand_in(value) else value

    def _super(self, *args: Any) -> StandIn:
        caller = sys._getframe(1)
        args = args or (caller.f_locals["__class__"], caller.f_locals[caller.f_code.co_varnames[0]])
        return StandIn(super(*map(_original, args)), self)

    def _container(self, container: Any) -> Any:
        is_dict = isinstance(container, dict)
        items = list(container.values() if is_dict else container)
        translated = [self(item) if _may_hold_code(item) else item for item in items]
        if all(new is old for new, old in zip(translated, items, strict=True)):
            return container
        return type(container)(zip(container, translated, strict=True) if is_dict else translated)

    def _copy(self, function: FunctionType) -> FunctionType:
        cells = function.__closure__ or ()
        fresh = [cell for cell in cells if id(cell) not in self._done]
        for cell in fresh:
            self._remember(cell, CellType())
        closure = tuple(self._done[id(cell)][1] for cell in cells)
        copy = FunctionType(function.__code__, self._namespace(function), function.__name__, None, closure)
        self._remember(function, copy)
        self.copied.append(function.__code__)
        for cell, new in zip(cells, closure, strict=True):
            if any(cell is other for other in fresh) and cell != CellType():
                new.cell_contents = self(cell.cell_contents)
        copy.__defaults__ = self(function.__defaults__)
        copy.__kwdefaults__ = self(function.__kwdefaults__)
        vars(copy).update(vars(function))
        return copy

    def _namespace(self, function: FunctionType) -> _Namespace:
        key = id(function.__globals__)
        if key not in self._globals:
            built_in = _Namespace(vars(builtins), self)
            built_in["__import__"] = self(builtins.__import__)
            self._globals[key] = _Namespace(function.__globals__ | {"__builtins__": built_in}, self)
        return self._globals[key]


class _Namespace(dict[str, Any]):
    """Translates on reading, since a function reads few of its module's names."""

    def __init__(self, names: dict[str, Any], translate: Translator) -> None:
        super().__init__(names)
        self._translate = translate

    def __getitem__(self, name: str) -> Any:
        return self._translate(super().__getitem__(name))


def _undecorated(value: Any) -> Any:
    inner = inspect.unwrap(getattr(value, "pyfunc", value)) if type(value).__name__ in _TRANSPARENT else value
    return inner if type(inner) is FunctionType and not is_library_code(inner.__globals__) else value


def _may_hold_code(value: Any) -> bool:
    return callable(value) or type(value) in (list, tuple, dict) or hasattr(value, "__dict__")


def _needs_stand_in(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    if isinstance(value, ModuleType | SimpleNamespace):
        return True
    if not is_library(kind.__module__):
        return not (
            issubclass(kind, Enum | tuple | list | dict)
            or any(getattr(kind, name, None) is not getattr(object, name, None) for name in _VALUE_METHODS)
        )
    home = getattr(value, "__module__", None) or kind.__module__
    if not callable(value) or home.startswith("kgen") or home == "builtins" or isinstance(value, type):
        return operation_of(value) is not None or (callable(value) and home.startswith("sympy"))
    return not home.startswith("sympy") or inspect.isroutine(value)


def _has_tracer(value: Any) -> bool:
    return type(value) is Tracer or (type(value) in (list, tuple) and any(map(_has_tracer, value)))


def _original(value: Any) -> Any:
    return object.__getattribute__(value, "_of")[0] if type(value) is StandIn else value


def _forwarded(action: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: action(_original(self), *map(_original, args))


class StandIn:
    """A module, an object or a library's function. What is read from it is translated too."""

    __slots__ = ("_of",)

    def __init__(self, original: Any, translate: Translator) -> None:
        object.__setattr__(self, "_of", (original, translate))

    def __getattribute__(self, name: str) -> Any:
        original, translate = object.__getattribute__(self, "_of")
        if name in ("dtype", "__numpy_dtype__") and any(original is cast for cast in _CASTS):
            return np.dtype(original)  # so that NumPy still takes it for the type
        value = getattr(original, name)
        return value if name == "__class__" else translate(value)

    def __call__(self, *args: Any, **options: Any) -> Any:
        original, translate = object.__getattribute__(self, "_of")
        kind = type(original)
        if isinstance(original, type) and not is_library(original.__module__):
            return translate(original(*args, **options))
        if not isinstance(original, type) and not is_library(kind.__module__) and callable(original):
            return translate(entry_point(original))(*args, **options)
        return _call_library(original, args, options)

    def __getitem__(self, key: Any) -> Any:
        original, translate = object.__getattribute__(self, "_of")
        return translate(original[key])

    def __iter__(self) -> Iterator[Any]:
        original, translate = object.__getattribute__(self, "_of")
        return map(translate, original)

    __setattr__ = _forwarded(setattr)
    __repr__ = _forwarded(repr)
    __bool__ = _forwarded(bool)
    __len__ = _forwarded(len)
    __hash__ = _forwarded(hash)
    __eq__ = _forwarded(lambda a, b: a == b)
    __or__ = _forwarded(lambda a, b: a | b)
    __ror__ = _forwarded(lambda a, b: b | a)
    __instancecheck__ = _forwarded(lambda kind, value: isinstance(value, kind))
    __subclasscheck__ = _forwarded(lambda kind, other: issubclass(other, kind))


def entry_point(function: Any) -> Any:
    """The method that does the work when an object is called."""
    torch = sys.modules.get("torch")
    if torch and isinstance(function, torch.nn.Module):
        return function.forward
    function = _undecorated(function)
    is_object = isinstance(inspect.getattr_static(type(function), "__call__", None), FunctionType)
    return function.__call__ if is_object and not is_library(type(function).__module__) else function


def _call_library(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if (result := call_on_vectors(function, args, options, _call_library)) is not NotImplemented:
        return result
    operation = operation_of(function)
    if operation and args and isinstance(args[0], Iterator):
        args = (list(args[0]), *args[1:])
    if not (_has_tracer(args) or _has_tracer(list(options.values()))):
        return function(*args, **options)
    home = getattr(function, "__module__", None) or ""
    name = f"{home.partition('._')[0]}.{getattr(function, '__name__', type(function).__name__)}".lstrip(".")
    if home == "torch.autograd.function":
        raise KgenError("calls an autograd.Function, whose backward would be lost. Write it with kgen.detach")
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
        if home.partition(".")[0] in ("functools", "_functools", "builtins"):
            raise
        raise unsupported(name) from error
