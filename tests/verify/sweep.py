"""Runs a function and its derivative over float32 inputs, and has compare.cpp judge every result."""

import ctypes
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kgen.runtime import compiler
from kgen.runtime.library import open_privately

BOUNDS = (4, 8)  # value, derivative
CHUNK = 1 << 16
EVERY_CHUNK = range(0, 1 << 32, CHUNK)


class Worst(NamedTuple):
    error: float
    input: float


def comparer(spelling, plain_ulp):
    macros = {
        "VALUE": spelling.value,
        "SLOPE": spelling.slope,
        "CURVATURE": spelling.curvature or 0,
        "RIPPLES": int(spelling.curvature is not None),
        "RIPPLES_FROM": spelling.ripples_from,
        "LOW": str(spelling.low).replace("inf", "INFINITY"),
        "HIGH": str(spelling.high).replace("inf", "INFINITY"),
        "PLAIN_ULP": int(plain_ulp),
        "VALUE_BOUND": BOUNDS[0],
        "SLOPE_BOUND": BOUNDS[1],
    }
    flags = ["-O3", "-march=native", "-fno-trapping-math", *(f"-D{k}=({v})" for k, v in macros.items())]
    flags.append(f"-I{Path(__file__).parent}")
    flags += ["-std=gnu++17", "-fno-builtin-sin"]  # on Windows, strict C++ lacks M_PI, and libm sincos
    binary = compiler.build(Path(__file__).with_name("compare.cpp").read_text(), flags)
    compare = open_privately(binary, ctypes.CDLL).compare
    compare.argtypes, compare.restype = [*[ctypes.c_void_p] * 3, ctypes.c_int, ctypes.c_void_p], None
    return compare


def sweep(value, slope, spelling, plain_ulp, chunks=EVERY_CHUNK):
    """The Worst of `value` and of `slope`, on the chunks of floats that start at these bit patterns."""
    compare = comparer(spelling, plain_ulp)
    offsets, worst = np.arange(CHUNK, dtype=np.uint32), np.zeros(2, np.dtype("f8, f4", align=True))
    x, y, dy = np.empty((3, CHUNK), np.float32)
    bits, arguments = (
        x.view(np.uint32),
        (x.ctypes.data, y.ctypes.data, dy.ctypes.data, CHUNK, worst.ctypes.data),
    )
    for start in chunks:
        np.add(offsets, start, out=bits)
        value(x, out=y)
        slope(x, out=dy)
        compare(*arguments)
    return [Worst(*pair) for pair in worst.tolist()]


def within_bounds(worst):
    return all(found.error <= bound for found, bound in zip(worst, BOUNDS, strict=True))
