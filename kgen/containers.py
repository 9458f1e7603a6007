"""The adapter for arrays that wrap NumPy's: pandas, xarray, Dask and masked arrays."""

from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from kgen.adapters import overrides_ufuncs
from kgen.callable import Activation


@dataclass(frozen=True)
class Elementwise:
    """Stands where `__array_ufunc__` expects a ufunc. A real one pickles by name, and stops at 64 operands."""

    f: Activation
    names: tuple[str, ...]
    signature = None

    @property
    def __name__(self) -> str:
        return f"kgen_{self.f.name}"  # pandas dispatches on names such as "add"

    @property
    def nin(self) -> int:
        return len(self.names)

    @property
    def nout(self) -> int:
        return len(self.f.definition.formulas)

    def __call__(self, *operands: Any) -> Any:
        results = self.f(**dict(zip(self.names, operands, strict=True)))
        return results[0] if self.f.several and self.nout == 1 else results


def apply(f: Activation, names: tuple[str, ...], operands: tuple[Any, ...]) -> Any:
    results = _dispatch(Elementwise(f, names), operands)
    return (results,) if f.several and not isinstance(results, tuple) else results


def _dispatch(function: Elementwise, operands: tuple[Any, ...]) -> Any:
    containers = [operand for operand in operands if overrides_ufuncs(operand)]
    if not containers:
        return _on_masked(function, operands)
    for container in containers:
        results = container.__array_ufunc__(function, "__call__", *operands)
        if results is not NotImplemented:
            return results
    if function.nout > 1 and all(type(x).__module__.startswith("dask.array") for x in containers):
        return _several_on_dask(function, operands)
    types = ", ".join(type(operand).__name__ for operand in operands)
    raise TypeError(f"{function.f.name} cannot be applied to operands of the types {types}.")


def _on_masked(function: Elementwise, operands: tuple[Any, ...]) -> Any:
    masked = np.ma.MaskedArray
    results = function(*(x.data if isinstance(x, masked) else x for x in operands))
    mask = reduce(np.logical_or, map(np.ma.getmask, operands))

    def wrap(result: Any) -> Any:
        return masked(result, np.broadcast_to(mask, result.shape).copy())[()]

    return tuple(map(wrap, results)) if function.nout > 1 else wrap(results)


def _several_on_dask(function: Elementwise, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Dask knows only NumPy's own ufuncs of several outputs. Here each task gives a tuple of chunks."""
    from dask.array.core import blockwise

    indexed = [(x if np.isscalar(x) else _as_dask(x)) for x in operands]
    samples = function(*(x if np.isscalar(x) else np.empty((0,) * x.ndim, x.dtype) for x in indexed))
    axes = [None if np.isscalar(x) else tuple(range(x.ndim))[::-1] for x in indexed]
    pairs = [item for pair in zip(indexed, axes, strict=True) for item in pair]
    together = blockwise(function, tuple(range(samples[0].ndim))[::-1], *pairs, meta=samples[0])
    return tuple(together.map_blocks(getitem, i, meta=sample) for i, sample in enumerate(samples))


def _as_dask(operand: Any) -> Any:
    from dask.array.core import asanyarray

    return asanyarray(operand)
