"""exp and expm1."""

import math
from fractions import Fraction
from functools import cache
from operator import methodcaller

from kgen.functions import deferred
from kgen.functions.common import (
    INF,
    LN2,
    Ball,
    coefficients,
    less_multiple,
    monotone,
    pieces,
    positive_part,
    spelled,
)
from kgen.ir.function import Function, condition, growth, slope
from kgen.ir.node import Node, apply, equal, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair, midpoint
from kgen.targets.machine import Machine, Rounded

_STEPS = 16  # table entries for each doubling
_REACH = 0.3467  # a little over log(2) / 2


def _exp_slope(r: Ball) -> Ball:
    return r.expm1() / r


def _exp2_slope(r: Ball) -> Ball:
    return (r * deferred.arb.const_log2()).expm1() / r


def _slope_unit(r: Ball) -> Ball:
    return r.exp() / r


def _curvature(r: Ball) -> Ball:
    return (r.expm1() - r) / (r * r)


def _curvature_unit(r: Ball) -> Ball:
    return r.expm1() / (r * r)


@cache
def _steps() -> tuple[Fraction, ...]:
    with deferred.precision(128):
        return tuple(midpoint(deferred.arb(2) ** (deferred.arb(step) / _STEPS)) for step in range(_STEPS))


def _octaves(m: Machine) -> Range:
    """Powers of 2 beyond these round to 0 and to infinity."""
    return Range(-(m.dtype.bias + m.dtype.fraction_bits + 2), m.dtype.bias + 3)


def _remainder(m: Machine, x: Node, n: Rounded, span: Range) -> Node:
    """x - n * log(2), where n lies in `span`."""
    if not m.target.has(Op.FMA):
        parts = pieces(m, LN2, 2, spare_bits=m.dtype.bits - m.dtype.fraction_bits)
    else:  # log(2) happens to be very near a float32
        parts = pieces(m, LN2, 1 if m.relaxed or (m.dtype.bits == 32 and span.within(-8, 8)) else 2)
    return m.label(less_multiple(m, x, n.value, parts), "what is left after whole powers of 2")


def _looks_up_in_integers(m: Machine) -> bool:
    """With one lane, a load and an integer subtraction are quicker than three more terms."""
    return m.target.is_scalar and m.target.has(Op.FMA)


def _scaled_step(m: Machine, n: Rounded) -> Node:
    """2**n / n.headroom. The bits of n make a line through the powers of 2, and a table has its excess."""
    width, one = m.dtype.fraction_bits - _STEPS.bit_length() + 1, m.dtype.encode(1)
    excess = [m.dtype.decode(one + (k << width) - m.dtype.encode(step)) for k, step in enumerate(_steps())]
    return apply(Op.INT_SUB, apply(Op.SHIFT_LEFT, n.index, value=width), m.lookup(excess, n.index))


def exponential(m: Machine, x: Node, binary: bool = False, low: Node | None = None, gain: float = 1) -> Node:
    """gain * e**x, or gain * 2**(x + low) if `binary`. A gain other than 1 needs x >= 0."""
    octave = 1 if binary else float(LN2)
    least, most = _octaves(m).low * octave, _octaves(m).high * octave
    tabled = m.target.has(Op.SCALE)
    unclamped = tabled and m.range(x).low < least and m.range(x).high > most
    if not unclamped:
        x = m.clamp(x, least, most)
    span = Range(m.range(x).low / octave, m.range(x).high / octave)
    in_integers = _looks_up_in_integers(m) and gain == 1 and not low
    in_integers &= m.nearest(x, 1, span=span).bias < 2 * m.dtype.bias  # one power of 2 has to serve
    steps = _STEPS if tabled or in_integers else 1
    n = m.nearest(x, 1 if binary else 1 / LN2, steps, span)
    r = x - n.value if binary else _remainder(m, x, n, span)
    if low:
        r = r + low
    reach = (0.5004 if binary else _REACH) / steps
    terms = (3, 6) if steps > 1 else (6, 11)
    slope = coefficients(m, _exp2_slope if binary else _exp_slope, -reach, reach, terms, _slope_unit)
    if in_integers:
        power = _scaled_step(m, n)
        return m.fma(power * r, m.polynomial(r, slope), power) * n.headroom
    if not tabled:
        return m.scale(m.polynomial(r, [gain * n.headroom * c for c in (1, *slope)]), n)
    step = Pair.lookup(m, [Fraction(gain) * entry for entry in _steps()], n.index)
    if low and not m.relaxed:  # a power such as 10**3 should come out whole
        fraction = step.high + m.fma(step.high * r, m.polynomial(r, slope), step.low)
    else:
        fraction = m.fma(step.high * r, m.polynomial(r, slope), step.high)
    if unclamped:
        # A huge x leaves rubbish here. Forcing it into [1/2, 2) takes one instruction, and n does the rest.
        fraction = m.splice(fraction, m.dtype.encode(2) - 1 - m.dtype.encode(0.5), m.const(0.5))
    return m.scale(fraction, n)


def exponential_less_one(m: Machine, x: Node) -> Node:
    limit = math.floor(m.dtype.bias * LN2)
    held = m.clamp(x, -(m.dtype.fraction_bits + 4) * float(LN2))
    span = Range(m.range(held).low / float(LN2), min(m.range(held).high, limit) / float(LN2))
    n = m.nearest(held, 1 / LN2, span=span)
    r = _remainder(m, held, n, Range(0, span.high))  # below 0, the 1 swamps the error
    curvature = m.polynomial(r, coefficients(m, _curvature, -_REACH, _REACH, (5, 11), _curvature_unit))
    power = m.scale(1, n)
    result = m.fma(power, m.fma(r * r, curvature, r), power - 1)
    if m.range(x).high <= limit:
        return result
    return m.rarely(x > limit, exponential(m, m.clamp(x, 0)), result)


def _split_pair(m: Machine, x: Pair) -> tuple[Rounded, Pair, Pair]:
    """n, a table's entry and a small excess, with exp(x) = 2**n * (entry + excess)."""
    held = m.clamp(x.high, _octaves(m).low * float(LN2), _octaves(m).high * float(LN2))
    step = m.nearest(held, 1 / LN2, _STEPS)
    r = Pair(m, held, select(equal(held, x.high), x.low, 0)) - Pair.of(m, step.value).times(LN2)
    entry = Pair.lookup(m, _steps(), step.index)
    series = r.polynomial([Fraction(1, math.factorial(k)) for k in range(1, 14)], wide=7)
    n = m.nearest(step.value - (1 - 1 / _STEPS) / 2, 1, span=_octaves(m))
    return n, entry, series.times(r).times(entry)


def exp_pair(m: Machine, x: Pair) -> Pair:
    n, entry, excess = _split_pair(m, x)
    fraction = entry + excess
    return Pair(m, m.scale(fraction.high, n), m.scale(fraction.low, n))


def expm1_pair(m: Machine, x: Pair) -> Pair:
    excess = _split_pair(m, x)[2]
    return Pair.select(abs(x.high) < LN2 / _STEPS / 2.001, excess.normalized(), exp_pair(m, x) - 1)


exp: Function = Function(
    "exp",
    exact=methodcaller("exp"),
    partials=lambda x: (exp(x),),
    expand=exponential,
    expand_pair=exp_pair,
    range=monotone(methodcaller("exp"), 0, INF),
    spellings=spelled("exp"),
    sensitivity=((growth(1),),),
)

expm1 = Function(
    "expm1",
    exact=methodcaller("expm1"),
    partials=lambda x: (exp(x),),
    expand=exponential_less_one,
    expand_pair=expm1_pair,
    range=monotone(methodcaller("expm1"), -1, INF),
    spellings=spelled(
        "expm1",
        "sympy.codegen.cfunctions.expm1",
        "scipy.special.expm1",
        "torch.special.expm1",
        without="sympy",
    ),
    sensitivity=(
        (
            condition(lambda m, y, x: positive_part(m, x) + 1),
            slope(lambda m, y, x: y + 1.001, reach=lambda m, y, x: m.const(1)),
        ),
    ),
)
