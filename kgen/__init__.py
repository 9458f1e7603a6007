"""Compile a textbook formula into accurate SIMD forward and gradient kernels."""

from importlib import import_module
from typing import Any

from kgen.api.activation import Activation, activation
from kgen.api.dsl import DSL as _DSL
from kgen.errors import AccuracyWarning, KgenError
from kgen.runtime.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

globals().update(_DSL)

# The catalog is user code, so it needs the names above. `layers` gives it the frameworks' names too.
from kgen import activations  # noqa: E402
from kgen.interop import layers as _layers  # noqa: E402, F401

__all__ = ["AccuracyWarning", "Activation", "KgenError", "activation", "activations"]
__all__ += ["get_num_threads", "set_num_threads"]
# A star import leaves Python's own `round` alone.
__all__ += [name for name in _DSL if name != "round"]

_LAZY = ("export", "stream", "torch")


def _lazy(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'kgen' has no attribute {name!r}")
    if name == "export":
        return import_module("kgen.exporting").export
    return import_module(f"kgen.{name}")


# Assigned, since mypy misreads the return type of a `def` from within the catalog's import cycle.
__getattr__ = _lazy


def __dir__() -> list[str]:
    return sorted({*__all__, *_DSL, *_LAZY})
