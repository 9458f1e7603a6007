"""Operands that are not NumPy's go to an adapter, which is chosen by their type and imported on first need."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kgen.frontend import inline
from kgen.frontend.tracer import Tracer

T = TypeVar("T")


class Adapter(NamedTuple):
    """An Activation's methods as functions of (f, names, operands). Those left out are built from `apply`."""

    rank: int  # the lowest wins: a formula may hold a constant tensor, and a framework may read a container
    apply: Callable[..., Any]
    value_and_grad: Callable[..., Any] | None = None
    vjp: Callable[..., Any] | None = None  # of (f, names, upstream, operands)


# From the package that defines an array type, or one of its bases, to the module that has its functions.
_FRAMEWORKS = {"torch": "kgen.torch", "jax": "kgen.jax", "jaxlib": "kgen.jax"}
_CONTAINERS = "kgen.containers"
_known: dict[type, Adapter | None] = {}


def untraced(function: T) -> T:
    """Have torch.compile call the function once, in place of tracing it.

    This is the mark of `torch.compiler.assume_constant_result`, made without importing PyTorch.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def adapter_for(operands: tuple[Any, ...]) -> Adapter | None:
    """None if NumPy's own route serves."""
    best = None
    for operand in operands:
        found = _adapter_of(type(operand))
        if found is not None and (best is None or found.rank < best.rank):
            best = found
    return best


def summed_to(gradient: Any, operand: Any) -> Any:
    """An adapter's gradient, summed over the axes along which `operand` was broadcast."""
    shape = np.shape(operand) if hasattr(gradient, "shape") else ()
    if getattr(gradient, "shape", ()) == shape:
        return gradient
    if hasattr(gradient, "dims") and hasattr(operand, "dims"):  # xarray broadcasts by name
        return gradient.sum([dim for dim in gradient.dims if dim not in operand.dims], skipna=False)
    if hasattr(gradient, "loc"):  # pandas and xarray would skip NaNs
        gradient = gradient.data if hasattr(gradient, "dims") else gradient.to_numpy()
    extents = (1,) * (gradient.ndim - len(shape)) + tuple(shape)
    return gradient.sum(tuple(axis for axis, extent in enumerate(extents) if extent == 1)).reshape(shape)


def overrides_ufuncs(kind: type) -> bool:
    return getattr(kind, "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)


@untraced
def _adapter_of(kind: type) -> Adapter | None:
    if kind not in _known:
        _known[kind] = _find_adapter(kind)
    return _known[kind]


def _find_adapter(kind: type) -> Adapter | None:
    for base in kind.__mro__:
        if base is Tracer or base.__module__ == "sympy.core.basic":
            return Adapter(0, _inline)
        if name := _FRAMEWORKS.get(base.__module__.partition(".")[0]):
            module = import_module(name)
            return Adapter(1, module.apply, module.value_and_grad, module.vjp)
    if overrides_ufuncs(kind) or (issubclass(kind, np.ndarray) and hasattr(kind, "mask")):
        return Adapter(2, import_module(_CONTAINERS).apply)
    return None


def _inline(f: Any, names: tuple[str, ...], operands: tuple[Any, ...]) -> Any:
    return inline(f.applied, dict(zip(names, operands, strict=True)))
