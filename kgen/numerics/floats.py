"""The floats of a type, taken in order: neighbours, counts and even cuts."""

import numpy as np
from numpy.typing import NDArray

from kgen.ir.dtypes import DType, Floats


def rank(x: Floats, dtype: DType) -> NDArray[np.int64]:
    """How many floats each lies above 0, or below it."""
    size = np.abs(x).astype(dtype.numpy).view(dtype.unsigned).astype(np.int64)
    return np.where(x < 0, -size, size)


def at_rank(place: NDArray[np.int64], dtype: DType) -> Floats:
    size = np.abs(place).astype(dtype.unsigned).view(dtype.numpy).astype(np.float64)
    return np.where(place < 0, -size, size)


def beside(x: float, side: int, dtype: DType) -> float:
    """The next float above `x`, or below it. An infinity is its own."""
    return float(np.nextafter(dtype.numpy.type(x), dtype.numpy.type(side * np.inf))) + 0.0


def inward(low: Floats, high: Floats, dtype: DType) -> tuple[Floats, Floats]:
    """The first and the last finite float from each `low` to its `high`."""
    first, last = (rank(np.clip(end, -dtype.max, dtype.max), dtype) for end in (low, high))
    first, last = first + (at_rank(first, dtype) < low), last - (at_rank(last, dtype) > high)
    return at_rank(first, dtype), at_rank(last, dtype)


def split(low: Floats, high: Floats, parts: int, dtype: DType) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Cut intervals of one sign into parts that hold equally many floats. Also gives each part's interval."""
    first, last = rank(low, dtype)[:, None], rank(high, dtype)[:, None]
    starts = first + ((last - first) // parts + 1) * np.arange(parts + 1)
    ends = np.minimum(starts[:, 1:] - 1, last)
    used = starts[:, :-1] <= ends
    return at_rank(starts[:, :-1][used], dtype), at_rank(ends[used], dtype), np.nonzero(used)[0]
