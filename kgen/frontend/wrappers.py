"""Finding the user's code inside decorators and callable objects."""

import inspect
from types import FunctionType
from typing import Any

from kgen.frontend.modules import forward_of, is_module
from kgen.frontend.origins import is_library, is_library_code, package_of
from kgen.frontend.spellings import operation_of

# Decorators that change how a function is run, and not what it computes, with where they keep it.
_TRANSPARENT = {
    **dict.fromkeys(["_lru_cache_wrapper", "PjitFunction", "CPUDispatcher", "DUFunc"], "__wrapped__"),
    **{"torch.compile": "__wrapped__", "vectorize": "pyfunc", "ScriptFunction": "_torchdynamo_inline"},
}


def entry_point(function: Any) -> Any:
    """The method that does the work when an object is called."""
    function = undecorated(function)
    method = inspect.getattr_static(type(function), "__call__", None)
    if not isinstance(method, FunctionType):
        return function
    if is_module(function):
        return forward_of(function) if is_library_code(method.__globals__) else function.__call__
    return function if is_library(type(function).__module__) else function.__call__


def is_users(function: FunctionType) -> bool:
    """Or a user's function under a library's decorator, such as `torch.no_grad()`. JAX's take only arrays."""
    if not is_library_code(function.__globals__):
        return True
    inner = vars(function).get("__wrapped__")
    is_transform = package_of(function.__globals__.get("__name__")) == "jax"
    return type(inner) is FunctionType and not is_transform and is_users(inner)


def undecorated(value: Any) -> Any:
    """A user's function without the decorators that only compile or cache it."""
    kind = type(value).__name__
    if type(value) is FunctionType and value.__globals__.get("__name__", "").startswith("torch._dynamo"):
        kind = "torch.compile"
    if kind not in _TRANSPARENT:
        return value
    inner = undecorated(getattr(value, _TRANSPARENT[kind], None))
    if inner is None or (type(inner) is FunctionType and not is_users(inner)) or operation_of(inner):
        return value
    return inner
