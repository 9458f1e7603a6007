"""Limits, orders of growth and roots of a function of one variable, found numerically in ball arithmetic."""

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise
from typing import Any, TypeAlias

from flint import arb

from kgen.numerics import balls

Curve: TypeAlias = Callable[[list[Any]], list[Any]]  # balls to balls, at the current precision

_APPROACH = (48, 96, 192, 384, 768)  # binary orders of magnitude on the way to a limit
_PRECISION = 4608


def limit(curve: Curve, point: float, side: int) -> float | None:
    """The limit at a float from one side, or at an infinity. None where there seems to be none."""
    with balls.precision(_PRECISION):
        values = curve([_toward(arb(point), side, bits) for bits in _APPROACH])
        values = [value for value in values if value.is_finite()]
        if len(values) < 3:
            return None
        if abs(values[-1] - values[-2]) < abs(values[-1]) * 2.0**-64:
            return float(values[-1])
        if abs(values[-1]) < 2.0**-150 and abs(values[-2]) < 2.0**-75:
            return 0.0
        ratios = [after / before for before, after in pairwise(values)]
        if all(ratio > 1.05 for ratio in ratios):
            return math.copysign(math.inf, float(values[-1]))
        return 0.0 if all(0 < ratio < 0.75 for ratio in ratios) else None


def order(curve: Curve, point: Any, side: int) -> Fraction | None:
    """The k for which the function goes as abs(x - point)**k, or as abs(x)**k at an infinity."""
    with balls.precision(1024):
        near, nearer = curve([_toward(point, side, bits) for bits in (70, 71)])
        slope = (nearer / near).log() / arb(2).log() * (-1 if point.is_finite() else 1)
        if not abs(slope) < 16:
            return None
    estimate = float(slope)
    simple = Fraction(estimate).limit_denominator(1000)
    return (
        simple if abs(simple - estimate) < 1e-10 else Fraction(round(2 * estimate), 2)
    )  # beside a logarithm


def _toward(point: Any, side: int, bits: int) -> Any:
    if not point.is_finite():
        return side * arb(2) ** bits
    return point + side * (arb(1) if point == 0 else abs(point).min(arb(1))) * arb(2) ** -bits


def root(curve: Curve, low: float, high: float) -> Any | None:
    """A root between two floats at which the signs differ, by the Illinois method. None at a pole or jump."""
    with balls.precision(320):
        a, b = arb(low), arb(high)
        f_a, f_b = curve([a, b])
        start = abs(f_a) + abs(f_b)
        for _ in range(48):
            c = ((a * f_b - b * f_a) / (f_b - f_a)).mid()
            (f_c,) = curve([c])
            if not abs(f_c) < 4 * start:
                return None
            if f_c.contains(0) or abs(c - b) < abs(c) * 2.0**-140:
                return c if abs(f_c) < start * 2.0**-30 else None
            a, f_a = (b, f_b) if f_c * f_b < 0 else (a, f_a / 2)
            b, f_b = c, f_c
    return None
