"""The NumPy calls that the native code declines: operands to convert, and outputs that need a copy."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgen.runtime.routine import STORAGES, Routine


def call(routine: Routine, operands: tuple[Any, ...], out: Any = None) -> Any:
    """A routine on whatever NumPy can make real arrays of."""
    results = routine.call(operands, out)
    if results is not NotImplemented:
        return results
    converted = as_floats(operands)
    if out is not None and (results := routine.call(converted, out)) is not NotImplemented:
        return results
    results = routine.call(converted, None)
    if results is NotImplemented:
        shapes = " ".join(str(np.shape(operand)) for operand in converted)
        raise ValueError(f"operands could not be broadcast together with shapes {shapes}")
    if out is not None:
        return deliver(results, out)
    subclasses = [x for x in operands if isinstance(x, np.ndarray) and type(x) is not np.ndarray]
    if not subclasses:
        return results
    wrap = max(subclasses, key=lambda array: array.__array_priority__).__array_wrap__
    if isinstance(results, tuple):
        return tuple(wrap(result) if result.ndim else result for result in results)
    return wrap(results) if results.ndim else results


def places_in(out: Any, count: int) -> Any:
    """The `out` of several results as a tuple, if it came as a list or as the rows of one array."""
    if isinstance(out, np.ndarray) and count > 1 and out.shape[:1] == (count,):
        return tuple(out[i, ...] for i in range(count))
    places = tuple(out) if isinstance(out, tuple | list) else (out,)
    if len(places) != count:
        raise ValueError(f"out must have one array for each of the {count} results, not {len(places)}.")
    return places


def deliver(results: Any, out: Any) -> Any:
    """Copy finished results into `out`, by the rules of a ufunc."""
    several = isinstance(results, tuple)
    values = results if several else (results,)
    places = places_in(out, len(values)) if several or isinstance(out, tuple) else (out,)
    for place, value in zip(places, values, strict=True):
        if place is not None:
            _check_fits(value, place)
    for place, value in zip(places, values, strict=True):
        if place is not None:
            place[...] = value
    filled = tuple(value if place is None else place for place, value in zip(places, values, strict=True))
    return filled if several else filled[0]


def _check_fits(value: Any, place: Any) -> None:
    if not (hasattr(place, "shape") and hasattr(place, "__setitem__")) or isinstance(place, np.generic):
        raise TypeError(f"out must be an array, not {type(place).__name__}.")
    if np.broadcast_shapes(value.shape, place.shape) != place.shape:
        raise ValueError(f"out has the shape {place.shape}, but the result has the shape {value.shape}.")
    if isinstance(place, np.ndarray):
        holds = _is_float(place.dtype) or np.can_cast(value.dtype, place.dtype, "same_kind")
    else:  # PyTorch would truncate
        kind = getattr(place, "dtype", None)
        holds = getattr(kind, "is_floating_point", True) or getattr(kind, "is_complex", False)
    if not holds:
        raise TypeError(f"out has the type {place.dtype}, which cannot hold a result of {value.dtype}.")
    if isinstance(place, np.ndarray) and not place.flags.writeable:
        raise ValueError("out is read-only.")


def as_floats(operands: Sequence[Any]) -> tuple[Any, ...]:
    """Python numbers, which never widen a float, and aligned float arrays in the machine's byte order."""
    items = [_as_real(operand) for operand in operands]
    arrays = {i: item for i, item in enumerate(items) if isinstance(item, np.ndarray)}
    # A number of a higher kind than every array brings its own type, as in `np.uint8([3]) * 0.5`.
    kinds = {array.dtype.kind for array in arrays.values()}
    numbers = {type(operand) for i, operand in enumerate(operands) if i not in arrays}
    is_double = (kinds <= set("biu") and numbers - {bool, int}) or (kinds == {"b"} and int in numbers)
    for i, array in arrays.items():
        if _is_float(array.dtype):
            if not (array.dtype.isnative and array.flags.aligned):
                items[i] = array.astype(array.dtype.type)
        elif is_double:
            items[i] = array.astype(np.float64)
        elif array.itemsize > 1:  # integers become the narrowest float that holds them, as in np.tanh
            items[i] = array.astype(np.promote_types(array.dtype, np.float32))
        else:  # bytes leave half-precision operands their type, and never bring it: 101 * 101 needs more
            halves = (x.dtype for x in arrays.values() if _is_float(x.dtype) and x.itemsize == 2)
            items[i] = array.astype(next(halves, np.dtype(np.float32)).type)
    return tuple(items)


def _as_real(operand: Any) -> NDArray[Any] | float:
    if type(operand) in (bool, int, float):
        return float(operand)
    array = np.asarray(operand)
    if array.dtype.kind in "biu" or _is_float(array.dtype):
        return array
    if array.dtype.kind == "O" and not array.ndim and isinstance(operand, Real | Decimal):
        return float(operand)
    kind = "complex numbers" if array.dtype.kind == "c" else f"{type(operand).__name__} of type {array.dtype}"
    raise TypeError(f"kgen computes on real numbers ({', '.join(STORAGES)} or integers), not on {kind}.")


def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ in STORAGES  # `dtype.name` takes a microsecond
