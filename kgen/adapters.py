"""Operands that are not NumPy's go to an adapter, which is chosen by their type and imported on first need.

An adapter is a function `apply(f, names, operands)` that gives what `f` gives on those operands.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from kgen.frontend import inline, is_symbolic

Adapter = Callable[[Any, tuple[str, ...], tuple[Any, ...]], Any]

# From the package that defines an array type, or one of its bases, to the module that has its `apply`.
_FRAMEWORKS = {"torch": "kgen.torch", "jax": "kgen.jax", "jaxlib": "kgen.jax"}
_CONTAINERS = "kgen.containers"
# With the lowest rank first: a formula may hold a constant tensor, and a framework may read a container.
_known: dict[type, tuple[int, Adapter | None]] = {}
_NUMPY = (3, None)


def adapter_for(operands: tuple[Any, ...]) -> Adapter | None:
    """None if NumPy's own route serves."""
    best: tuple[int, Adapter | None] = _NUMPY
    for operand in operands:
        found = _known.get(type(operand))
        if found is None:
            found = _known[type(operand)] = _ranked_adapter(operand)
        if found[0] < best[0]:
            best = found
    return best[1]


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


def overrides_ufuncs(operand: Any) -> bool:
    return getattr(type(operand), "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)


def _ranked_adapter(operand: Any) -> tuple[int, Adapter | None]:
    if is_symbolic(operand):
        return 0, _inline
    for base in type(operand).__mro__:
        if module := _FRAMEWORKS.get(base.__module__.partition(".")[0]):
            return 1, import_module(module).apply
    if overrides_ufuncs(operand) or (isinstance(operand, np.ndarray) and hasattr(operand, "mask")):
        return 2, import_module(_CONTAINERS).apply
    return _NUMPY


def _inline(f: Any, names: tuple[str, ...], operands: tuple[Any, ...]) -> Any:
    return inline(f.applied, dict(zip(names, operands, strict=True)))
