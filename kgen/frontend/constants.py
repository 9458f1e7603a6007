"""What a number in a formula means."""

import math
import numbers
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.ir.node import Node, const

DIGITS = 9
DENOMINATOR = 1000
MAX_BITS = 1 << 17
# Each with its nearest double, which math.sqrt(math.pi) and math.sqrt(2 * math.pi) are not.
_WELL_KNOWN = (
    (fn.pi(), math.pi),
    (fn.sqrt(2), math.sqrt(2)),
    (fn.sqrt(fn.pi()), 1.772453850905516),
    (fn.sqrt(2 * fn.pi()), 2.5066282746310007),
)


def constant(number: Any) -> Node:
    """The formula for a real scalar. A double beside a short or well-known number means that one."""
    if getattr(number, "shape", None) == () and hasattr(number, "item"):
        if getattr(number, "requires_grad", False):
            raise TypeError("a tensor that is being learnt cannot be compiled in. Pass it as an argument")
        number = number.item()
    if isinstance(number, numbers.Rational):
        return exactly(Fraction(int(number.numerator), int(number.denominator)))
    if isinstance(number, Decimal) and number.is_finite():
        return exactly(Fraction(number))
    is_sympy_number = getattr(number, "is_extended_real", None) and number.is_number
    if isinstance(number, numbers.Real | Decimal) or is_sympy_number:
        value = float(number)
        short = math.isfinite(value) and next((n for n in _short_numbers(value) if float(n) == value), None)
        return const(short) if short else _well_known(value) or const(value)
    if isinstance(number, numbers.Complex):
        raise TypeError(f"{number} is complex, and formulas are real. Compute the two parts as two results")
    if hasattr(number, "shape") or isinstance(number, list | tuple):
        raise TypeError(
            "an array cannot be compiled in, since formulas are elementwise. Pass it as an argument"
        )
    raise TypeError(f"expected a real number, not {number!r}")


@lru_cache(maxsize=4096)
def _well_known(value: float) -> Node | None:
    """A simple fraction times pi, a root of 2, pi or 2 pi, or the reciprocal of one, within 2 ULP."""
    for node, number in _WELL_KNOWN if 1e-4 < abs(value) < 1e4 else ():
        for factor, is_inverse in (number, False), (1 / number, True):
            ratio = Fraction(value / factor).limit_denominator(DENOMINATOR)
            is_near = abs(float(ratio * Fraction(factor)) - value) <= 2 * math.ulp(value)
            if is_near and abs(ratio.numerator) <= DENOMINATOR:
                return ratio / node if is_inverse else ratio * node
    return None


def exactly(number: Fraction) -> Node:
    if max(number.numerator.bit_length(), number.denominator.bit_length()) > MAX_BITS:
        raise KgenError(f"a constant has more than {MAX_BITS:,} bits, far beyond the range of floats")
    return const(number)


def short_number_near(value: float, tolerance: float) -> Fraction | None:
    """A short decimal or a simple fraction within `tolerance` of `value`."""
    return next((n for n in _short_numbers(value) if abs(n - Fraction(value)) <= tolerance), None)


def _short_numbers(value: float) -> tuple[Fraction, Fraction]:
    decimal = Fraction(Decimal(f"{value:.{DIGITS}g}"))
    return decimal, decimal if float(decimal) == value else Fraction(value).limit_denominator(DENOMINATOR)


def is_short(number: Fraction) -> bool:
    return abs(number) < 2**1023 and number in _short_numbers(float(number))
