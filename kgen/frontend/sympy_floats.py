"""The constants that a user wrote, recovered from what SymPy made of them.

SymPy multiplies `0.1*(v + 3.0)` out in floating point, and turns `exp(-25.0*(x - 4.0))` into
`2.7e43*exp(-25.0*x)`. Left so, zeros that should meet drift apart, and factors overflow.
"""

import math
from fractions import Fraction
from typing import Any

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.frontend.constants import MAX_BITS, constant, exactly, is_short, short_number_near
from kgen.ir.node import Node
from kgen.ir.ops import Op

_EPSILON = 2.0**-52
_LOG_TOLERANCE = 1e-13
_LOG_OF_HUGE = 80  # e to this power is near the end of float32


def float_constant(number: Any) -> Node:
    """A SymPy Float of any precision and size, by value."""
    negative, mantissa, exponent, _ = number._mpf_
    if abs(exponent) > MAX_BITS:
        raise KgenError("a constant is far beyond the range of floats")
    exact = (-1) ** negative * int(mantissa) * Fraction(2) ** exponent
    meant = constant(float(number))
    is_near = isinstance(meant.number, Fraction) and abs(meant.number - exact) * 2**number._prec <= abs(exact)
    is_well_known = meant.number is None and float(number) == exact
    return meant if is_near or is_well_known else exactly(exact)


def offset_by(term: Node, offset: Node) -> Node:
    """`a*v + b`, as `a*(v + c)` if rounding is all that keeps b from being a times a short number c."""
    slope, rest = _split(term)
    if (
        slope != 1
        and not (is_short(slope) and is_short(offset.value))
        and 1e-300 < abs(offset.value / slope) < 1e300
    ):
        shift = float(offset.value / slope)
        if short := short_number_near(shift, 2 * _EPSILON * abs(shift)):
            return slope * (rest + short)
    return term + offset


def scaled_exp(factor: Fraction, exponent: Node) -> Node | None:
    """`factor * exp(exponent)` with the factor inside, if it came from there or would overflow."""
    is_double = 1e-300 < factor < 1e300
    log = math.log(factor) if is_double else math.log(factor.numerator) - math.log(factor.denominator)
    if is_short(factor) and abs(log) < _LOG_OF_HUGE:
        return None
    tolerance = _LOG_TOLERANCE * abs(log) + 2 * _EPSILON
    slope, rest = _split(exponent)
    if 1e-100 < abs(slope) < 1e100 and (shift := short_number_near(log / slope, tolerance / abs(slope))):
        return fn.exp(slope * (rest + shift))
    if short := short_number_near(log, tolerance):
        return fn.exp(exponent + short)
    return fn.exp(exponent + fn.log(factor)) if abs(log) > _LOG_OF_HUGE else None


def _split(term: Node) -> tuple[Fraction, Node]:
    """A term's constant factor, and the rest of it."""
    if term.op is Op.MUL and isinstance(term.args[0].number, Fraction) and term.args[0].number:
        return term.args[0].value, term.args[1]
    return (Fraction(-1), term.args[0]) if term.op is Op.NEG else (Fraction(1), term)
