"""Operands that are not NumPy's go to an adapter, chosen by their type and imported on first need."""

import sys
from collections.abc import Callable, Sequence
from functools import reduce
from importlib import import_module
from operator import add
from typing import Any, NamedTuple

import numpy as np

from kgen.frontend import inline
from kgen.frontend.components import Vector, objects
from kgen.frontend.tracer import Tracer, is_sympy
from kgen.runtime.dynamo import untraced


class Adapter(NamedTuple):
    """An Activation's methods as functions of (f, names, operands). Those left out are built from `apply`."""

    apply: Callable[..., Any]
    value_and_grad: Callable[..., Any] | None = None
    vjp: Callable[..., Any] | None = None  # of (f, names, upstream, operands)
    total: Callable[..., Any] | None = None  # of (f, names, operands, axes or None): a sum for each output
    stack: Callable[..., Any] | None = None  # of (rows, shape), as `stacked`


# The lowest rank serves a call: a formula may hold a constant tensor, and a framework may read a container.
_SYMBOLIC, _TORCH, _JAX, _CONTAINERS, _NUMPY = range(5)
_MODULES = {_TORCH: "kgen.torch", _JAX: "kgen.interop.jax", _CONTAINERS: "kgen.interop.containers"}
# By the package that defines an array type, or one of its bases.
_FRAMEWORKS = {"torch": _TORCH, "jax": _JAX, "jaxlib": _JAX}
_ranks: dict[type, int] = {}


def adapter_for(operands: tuple[Any, ...]) -> Adapter | None:
    """None if NumPy's own route serves."""
    best = _NUMPY
    for operand in operands:
        if (rank := _load_adapter(type(operand))) < best:
            best = rank
    return _adapters[best]


def stacked(rows: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """Arrays of one shape as one array, along leading axes of this `shape`. A row of None is zeros."""
    adapter = adapter_for(tuple([row for row in rows if row is not None]))
    return adapter.stack(rows, shape) if adapter and adapter.stack else stacked_by(np, rows, shape)


def stacked_by(library: Any, rows: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """As `stacked`, with the `stack` and `zeros_like` of an array library."""
    present = [row for row in rows if row is not None]
    zeros = library.zeros_like(present[0]) if len(present) < len(rows) else None
    stack = library.stack([zeros if row is None else row for row in rows])
    return stack.reshape(shape + tuple(stack.shape[1:])) if len(shape) > 1 else stack


def summed_to(gradient: Any, operand: Any) -> Any:
    """An adapter's gradient, summed in doubles over the axes along which `operand` was broadcast."""
    if hasattr(type(gradient), "data_vars"):  # an xarray Dataset, whose variables may share one operand
        if hasattr(type(operand), "data_vars"):
            return gradient.map(lambda part: summed_to(part, operand[part.name]))
        return reduce(add, [summed_to(part, operand) for part in gradient.values()])
    is_labelled = hasattr(gradient, "dims") and hasattr(operand, "dims")  # xarray broadcasts by name
    shape = np.shape(operand) if hasattr(gradient, "shape") else ()
    if is_labelled and hasattr(operand, "shape"):
        gradient = gradient.transpose(..., *operand.dims)
    if getattr(gradient, "shape", ()) == shape:
        return gradient
    if is_labelled:
        others = [dim for dim in gradient.dims if dim not in operand.dims]
        return gradient.sum(others, skipna=False, dtype=np.float64).astype(gradient.dtype)
    if hasattr(gradient, "loc"):  # pandas and xarray would skip NaNs
        gradient = gradient.data if hasattr(gradient, "dims") else gradient.to_numpy()
    extents = (1,) * (gradient.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, extent in enumerate(extents) if extent == 1)
    return gradient.sum(axes, dtype=np.float64).astype(gradient.dtype).reshape(shape)


def overrides_ufuncs(kind: type) -> bool:
    return getattr(kind, "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)


@untraced
def _load_adapter(kind: type) -> int:
    """Gives its rank."""
    if kind not in _ranks:
        rank = _rank_of(kind)
        if rank not in _adapters:
            functions = vars(import_module(_MODULES[rank]))
            _adapters[rank] = Adapter(functions["apply"], *map(functions.get, Adapter._fields[1:]))
        _ranks[kind] = rank
    return _ranks[kind]


def _rank_of(kind: type) -> int:
    for base in kind.__mro__:
        if base in (Tracer, Vector) or base.__module__ == "sympy.core.basic":
            return _SYMBOLIC
        if rank := _FRAMEWORKS.get(base.__module__.partition(".")[0]):
            return rank
    wraps = overrides_ufuncs(kind) or (issubclass(kind, np.ndarray) and hasattr(kind, "mask"))
    return _CONTAINERS if wraps else _NUMPY


def _inline(f: Any, names: tuple[str, ...], operands: tuple[Any, ...]) -> Any:
    return inline(f.applied, dict(zip(names, operands, strict=True)))


def _stack_formulas(rows: Sequence[Any], shape: tuple[int, ...]) -> Any:
    items = [0 if row is None else row for row in rows]
    if any(map(is_sympy, items)):
        return sys.modules["sympy"].Array(items, shape)
    stack = np.stack(np.broadcast_arrays(*map(objects, items)))
    return stack.reshape(shape + stack.shape[1:]).view(Vector)


_adapters = {_SYMBOLIC: Adapter(_inline, stack=_stack_formulas), _NUMPY: None}
