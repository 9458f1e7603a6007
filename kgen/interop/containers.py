"""The adapter for arrays that wrap NumPy's: pandas, xarray, Dask and masked arrays."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from kgen.api.activation import Activation
from kgen.api.adapters import overrides_ufuncs, stacked_by


@dataclass(frozen=True)
class Elementwise:
    """What `__array_ufunc__` gets for a ufunc. A real one pickles by name, and stops at 64 operands."""

    f: Activation
    names: tuple[str, ...]
    numbers: tuple[tuple[str, Any], ...]  # kept from the container, which might make float64 arrays of them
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
        results = self.f(**dict(zip(self.names, operands, strict=True)), **dict(self.numbers))
        return results[0] if self.f.several and self.nout == 1 else results


def apply(f: Activation, names: tuple[str, ...], operands: tuple[Any, ...]) -> Any:
    arrays = dict(zip(names, operands, strict=True))
    numbers = tuple((name, arrays.pop(name)) for name in names if type(arrays[name]) in (bool, int, float))
    results = _dispatch(Elementwise(f, tuple(arrays), numbers), tuple(arrays.values()))
    return (results,) if f.several and not isinstance(results, tuple) else results


def total(f: Activation, names: tuple[str, ...], operands: tuple[Any, ...], axes: Any) -> tuple[Any, ...]:
    """Masked elements are left out. Labels are dropped first, since pandas and xarray would skip NaNs too."""
    values = map(_unlabelled, apply(f, names, operands))
    return tuple(each.sum(axes, dtype=np.float64).astype(each.dtype) for each in values)


def stack(rows: Sequence[Any], shape: tuple[int, ...]) -> Any:
    library = np.ma if any(isinstance(row, np.ma.MaskedArray) for row in rows) else np
    return stacked_by(library, [*map(_unlabelled, rows)], shape)


def _unlabelled(values: Any) -> Any:
    if not hasattr(values, "loc"):
        return values
    if hasattr(type(values), "data_vars"):
        raise TypeError("A Dataset's results cannot be summed or stacked into one array. Pass its variables.")
    return values.data if hasattr(type(values), "dims") else values.to_numpy()


def _dispatch(function: Elementwise, operands: tuple[Any, ...]) -> Any:
    containers = [operand for operand in operands if overrides_ufuncs(type(operand))]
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
    da = sys.modules["dask.array"]
    arrays = list(map(da.asanyarray, operands))
    empties = function(*(np.empty((0,) * array.ndim, array.dtype) for array in arrays))
    indexed = [each for array in arrays for each in (array, tuple(range(-array.ndim, 0)))]
    together = da.blockwise(function, tuple(range(-empties[0].ndim, 0)), *indexed, meta=empties[0])
    return tuple(together.map_blocks(getitem, i, meta=empty) for i, empty in enumerate(empties))
