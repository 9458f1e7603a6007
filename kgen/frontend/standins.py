"""Copies of a user's functions that see the DSL where they name `math.exp`, `max` and their kind.

`math.exp` cannot be overloaded, and patching it would reach every thread. So a function runs as a copy, and
each global, closed-over value and attribute that the copy reads is translated on the way.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from kgen.frontend.custom_gradients import custom_gradient
from kgen.frontend.library_calls import call_activation, call_library, is_activation
from kgen.frontend.modules import is_module, refuse_state
from kgen.frontend.notes import Notes
from kgen.frontend.origins import is_library, is_library_code, package_of
from kgen.frontend.spellings import operation_of
from kgen.frontend.tracer import Tracer
from kgen.frontend.wrappers import entry_point, is_users, undecorated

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


class Translator:
    """Translates each object once, so that helpers can call each other and share their state."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._done: dict[int, tuple[Any, Any]] = {}
        self._globals: dict[int, _Namespace] = {}
        self.names: dict[int, str] = {}  # of what was read from modules, for messages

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
        self._notes.libraries.add(package_of(_home(value)))
        if (inner := undecorated(value)) is not value:
            self._notes.has_compiled_helpers = True
            return self(inner)
        if kind is FunctionType and is_users(value):
            return self._copy(value)
        if kind is MethodType and type(value.__func__) is FunctionType:
            if is_users(value.__func__):
                return MethodType(self(value.__func__), self(value.__self__))
            if value.__name__ == "forward" and is_module(value.__self__):  # to see what it reads and calls
                return MethodType(self._copy(value.__func__), self(value.__self__))
        if callable(value) and not operation_of(value) and (custom := custom_gradient(value, self)):
            return custom
        if kind is functools.partial:
            return functools.partial(self(value.func), *self(value.args), **self(value.keywords))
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
        if not is_library_code(function.__globals__):
            self._notes.codes.append(function.__code__)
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


def _home(value: Any) -> str | None:
    if isinstance(value, ModuleType):
        return value.__name__
    return (getattr(value, "__module__", None) if callable(value) else None) or type(value).__module__


def _may_hold_code(value: Any) -> bool:
    return callable(value) or type(value) in (list, tuple, dict) or hasattr(value, "__dict__")


def _needs_stand_in(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    if isinstance(value, ModuleType | SimpleNamespace) or is_module(value) or is_activation(value):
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


def _is_number_type(value: Any) -> bool:
    return value is float or value is int or (isinstance(value, type) and issubclass(value, np.generic))


def _original(value: Any) -> Any:
    return object.__getattribute__(value, "_of")[0] if type(value) is StandIn else value


def _real_type(value: Any) -> Any:
    return _original(value) if isinstance(value, type) else value


def _forwarded(action: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: action(_original(self), *map(_original, args))


class StandIn:
    """A module, an object or a library's function. What is read from it is translated too."""

    __slots__ = ("_of",)

    def __init__(self, original: Any, translate: Translator) -> None:
        object.__setattr__(self, "_of", (original, translate))

    def __getattribute__(self, name: str) -> Any:
        original, translate = object.__getattribute__(self, "_of")
        if name in ("dtype", "__numpy_dtype__") and _is_number_type(original):
            return np.dtype(original)  # so that NumPy still takes it for the type
        declared = getattr(type(original), name, None)
        if type(declared) is property and type(declared.fget) is FunctionType and is_users(declared.fget):
            return translate(translate(declared.fget)(self))
        value = getattr(original, name)
        if type(original) is ModuleType:
            translate.names.setdefault(id(value), f"{original.__name__}.{name}")
        elif is_module(original):
            refuse_state(original, name, value)
        return value if name == "__class__" else translate(value)

    def __call__(self, *args: Any, **options: Any) -> Any:
        original, translate = object.__getattribute__(self, "_of")
        kind = type(original)
        if isinstance(original, type) and not is_library(original.__module__):
            return translate(original(*args, **options))
        if is_activation(original):
            return call_activation(original, args, options)
        is_object = not isinstance(original, type) and not is_library(kind.__module__) and callable(original)
        if is_object or is_module(original):
            return translate(entry_point(original))(*args, **options)
        args, options = tuple(map(_real_type, args)), {key: _real_type(x) for key, x in options.items()}
        return call_library(original, args, options, translate.names.get(id(original)))

    def __getitem__(self, key: Any) -> Any:
        original, translate = object.__getattribute__(self, "_of")
        if is_module(original):
            refuse_state(original, key, original[key])
        return translate(original[key])

    def __iter__(self) -> Iterator[Any]:
        original, translate = object.__getattribute__(self, "_of")
        for place, item in enumerate(original):
            if is_module(original):
                refuse_state(original, place, item)
            yield translate(item)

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
