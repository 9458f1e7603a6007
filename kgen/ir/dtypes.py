"""The two working types."""

from __future__ import annotations

import math
import sys
from array import array
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An IEEE binary format. Each exists once, even after pickling."""

    name: str
    bits: int
    fraction_bits: int

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()

    @property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    @property
    def unsigned(self) -> np.dtype[Any]:
        return np.dtype(f"uint{self.bits}")

    @property
    def bias(self) -> int:
        return (1 << (self.bits - self.fraction_bits - 2)) - 1

    @property
    def epsilon(self) -> float:
        return math.ldexp(1, -self.fraction_bits)

    @property
    def tiny(self) -> float:
        """The least normal number."""
        return math.ldexp(1, 1 - self.bias)

    @property
    def max(self) -> float:
        return math.ldexp(2 - self.epsilon, self.bias)

    @property
    def magic(self) -> float:
        """Adding this rounds to an integer, and leaves that integer in the low bits."""
        return math.ldexp(1.5, self.fraction_bits)

    def round(self, number: float | Fraction) -> float:
        """The nearest number of this type, by way of a double as in NumPy."""
        return self.decode(self.encode(number))

    def encode(self, number: float | Fraction) -> int:
        if not isinstance(number, float) and abs(number) >= 2**1024 - 2**970:
            number = math.inf if number > 0 else -math.inf
        return int.from_bytes(array(self._code, [float(number)]), sys.byteorder)

    def decode(self, bits: int) -> float:
        return float(array(self._code, int(bits).to_bytes(self.bits // 8, sys.byteorder))[0])

    @property
    def _code(self) -> str:
        return "f" if self.bits == 32 else "d"


FLOAT32 = DType("float32", 32, 23)
FLOAT64 = DType("float64", 64, 52)
DTYPES = {dtype.name: dtype for dtype in (FLOAT32, FLOAT64)}
