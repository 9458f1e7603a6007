"""Floating-point formats, and rounding to a narrow one as a formula."""

import math
from fractions import Fraction
from typing import NamedTuple

from kgen import functions as fn
from kgen.ir.node import Node, const, select


class Format(NamedTuple):
    fraction_bits: int
    least_exponent: int  # of a normal number
    max: float

    @property
    def epsilon(self) -> float:
        return math.ldexp(1, -self.fraction_bits)

    @property
    def tiny(self) -> float:
        return math.ldexp(1, self.least_exponent)

    @property
    def is_narrow(self) -> bool:
        """Narrower than either working type."""
        return self.fraction_bits < 23


FORMATS = {
    "float64": Format(52, -1022, math.ldexp(2 - 2**-52, 1023)),
    "float32": Format(23, -126, math.ldexp(2 - 2**-23, 127)),
    "float16": Format(10, -14, 65504),
    "bfloat16": Format(7, -126, math.ldexp(2 - 2**-7, 127)),
    "float8_e4m3fn": Format(3, -6, 448),
    "float8_e4m3fnuz": Format(3, -7, 240),
    "float8_e5m2": Format(2, -14, 57344),
    "float8_e5m2fnuz": Format(2, -15, 57344),
}


def rounded_to(format: Format, x: Node, overflow: float) -> Node:
    """The nearest number of the format, ties to even, or ±`overflow` beyond its range. Each step is exact."""
    # A binary search for the power of two below |x|. No library's log2 and exp2 are sure to be exact.
    binade = const(Fraction(format.tiny))
    remaining = math.frexp(format.max)[1] - 1 - format.least_exponent
    while remaining:
        step = (remaining + 1) // 2
        binade = select(abs(x) >= binade * 2**step, binade * 2**step, binade)
        remaining -= step
    count = 2**format.fraction_bits
    nearest = fn.round(x / binade * count) / count * binade
    return select(nearest > format.max, overflow, select(nearest < -format.max, -overflow, nearest))
