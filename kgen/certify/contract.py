"""The accuracy contract: the unit that error is counted in, and how many units a kernel may be off."""

from dataclasses import dataclass

import numpy as np

from kgen.ir.dtypes import FLOAT32, DType, Floats


def ulp(values: Floats, dtype: DType) -> Floats:
    exponent = np.frexp(np.clip(np.abs(values), dtype.tiny, dtype.max))[1]
    spacing: Floats = np.ldexp(1.0, exponent - 1 - dtype.fraction_bits)
    return spacing


@dataclass(frozen=True)
class Contract:
    """What is asked of one output."""

    dtype: DType
    order: int = 0  # of the derivative
    bare: bool = False  # one function of the DSL, which is held to ULP and not to units
    tolerance: float | None = None
    # For a factor of a larger formula: it may err by so many roundoffs of itself, and by so many times its
    # drift. The last item says whether the two add up.
    inner: tuple[float, float, bool] | None = None
    units: float | None = None  # the bound on the value, if it is not the default
    several: bool = False  # whether the formula has several operands

    @property
    def value_bound(self) -> float:
        if self.several:
            return self.units or (64 if self.dtype is FLOAT32 else 2048)
        return self.units or (4 if self.bare or self.dtype is FLOAT32 else 8)

    @property
    def bound(self) -> float:
        return self.value_bound * (1 << min(self.order, 2))

    @property
    def relative_bound(self) -> float:
        """The bound, or the units that a tolerance leaves whatever the result is, if those are more."""
        return max(self.bound, min(self.tolerance or 0, 2.0**-10) / self.dtype.epsilon)

    @property
    def promised(self) -> bool:
        return self.order < 3

    @property
    def floor(self) -> float:
        """The least unit. A result this small may be given as 0."""
        return 2.0**-110 if self.dtype is FLOAT32 else 2.0**-1000

    def unit(self, value: Floats, drift: Floats) -> Floats:
        """`drift` is how far the value moves when each operand moves by one ULP."""
        if self.inner:
            roundoffs, drifts, adds_up = self.inner
            own = np.fmin(np.abs(value), self.dtype.max) * (roundoffs / self.bound * self.dtype.epsilon / 2)
            allowed: Floats = (np.add if adds_up else np.fmax)(own, np.fmax(drift, 0) * (drifts / self.bound))
            return np.fmax(allowed, self.floor)
        unit = np.fmax(np.fmax(ulp(value, self.dtype), 0 if self.bare else drift), self.floor)
        if self.tolerance is None:
            return unit
        allowed = np.fmax(np.abs(value), 1)
        return np.fmax(unit, self.tolerance / self.bound * np.fmin(allowed, self.dtype.max))
