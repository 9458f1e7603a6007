"""Ball arithmetic on vectors of doubles, with about 100 bits and an exponent that does not run out.

A radius counts only the errors that were really made. So exact results stay exact, which settles ties, and
1 + 1e-60 keeps its small term.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_

from kgen.ir.errorfree import two_product, two_sum
from kgen.ir.node import Node, Operand, apply, equal, isnan, maximum, minimum, select
from kgen.ir.ops import Op
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

INF = math.inf
ROUNDOFF = 2.0**-53
FARTHEST = 2.0**60  # the exponent of an infinity, and less that of zero
_VAST = 2.0**30  # exponents; a number beyond this may undo the lesser overflow
_GAP = 900  # bits; a term this far below another only widens the radius


@dataclass(frozen=True)
class Ball:
    """(high + low, give or take radius) * 2**exponent, where the larger of |high| and radius is in [1, 2).

    An infinite radius means that nothing is known. A NaN comes from exact operands, as in 0 / 0. So does an
    infinity, unless it has a radius: then it is a finite number, beyond 2**(2**50) for a radius of 1,
    which no product of other balls reaches, and beyond 2**(2**40) for 2. An infinity with a low part
    comes from a division by 0, whose sign says nothing of the side that the point is approached from.
    """

    m: Machine
    high: Node
    low: Node
    radius: Node
    exponent: Node

    @staticmethod
    def raw(m: Machine, high: Operand, low: Operand = 0, radius: Operand = 0, exponent: Operand = 0) -> Ball:
        return Ball(m, *map(m.lift, (high, low, radius, exponent)))

    @staticmethod
    def of(m: Machine, high: Operand, low: Operand = 0, radius: Operand = 0, exponent: Operand = 0) -> Ball:
        """From finite parts that are below 2**1000. A NaN among them gives a ball that is not known."""
        high, low = two_sum(m.lift(high), m.lift(low))
        radius = select((m.lift(radius) < INF) & (abs(high) < INF), radius, INF)
        high, low = (select(radius < INF, part, 0) for part in (high, low))
        size = minimum(maximum(abs(high), radius), 2.0**1000)
        field = apply(Op.BIT_AND, size, m.const(INF))
        inverse = m.inverse_bound(field)
        octaves = apply(Op.BIT_OR, apply(Op.SHIFT_RIGHT, field, value=52), 2**52) - (2**52 + 1023)
        low = low * inverse
        doomed = select(abs(low) < 2.0**-_GAP, abs(low), 0)  # later steps may lose it to underflow
        exponent = select(size > 0, octaves + exponent, -FARTHEST)
        return Ball(m, high * inverse, low, m.fma(radius, inverse, doomed), exponent)

    @staticmethod
    def special(m: Machine, high: Operand, radius: Operand = 0) -> Ball:
        """Zero, an infinity or NaN."""
        return Ball.raw(m, high, 0, radius, select(equal(m.lift(high), 0), -FARTHEST, FARTHEST))

    @staticmethod
    def unknown(m: Machine) -> Ball:
        return Ball.raw(m, 0, 0, INF)

    @staticmethod
    def underflowed(m: Machine) -> Ball:
        return Ball.raw(m, 0, 0, 1, -(2.0**40))

    @property
    def parts(self) -> tuple[Node, ...]:
        return self.high, self.low, self.radius, self.exponent

    @property
    def is_known(self) -> Node:
        return self.radius < INF

    @property
    def is_regular(self) -> Node:
        return self.is_known & (abs(self.high) < INF)

    @property
    def is_infinite(self) -> Node:
        return equal(abs(self.high), INF)

    @property
    def has_overflowed(self) -> Node:
        return self.is_infinite & (self.radius > 0)

    @property
    def is_zero(self) -> Node:
        return equal(self.high, 0) & equal(self.radius, 0)

    @property
    def has_sign(self) -> Node:
        """Whether it is exactly 0, or keeps well clear of 0."""
        return self.radius * 2 <= abs(self.high)

    def unless(self, mask: Node, other: Ball, rarely: bool = False) -> Ball:
        """`other` where the mask holds."""
        choose = self.m.rarely if rarely else select
        return Ball(self.m, *(choose(mask, a, b) for a, b in zip(other.parts, self.parts, strict=True)))

    def held(self, least: float, most: float) -> tuple[Pair, Node]:
        """As a plain pair and its radius, with the exponent held between the bounds."""
        scale = power_of_two(self.m, minimum(maximum(self.exponent, least), most))
        return Pair(self.m, self.high * scale, self.low * scale), self.radius * scale

    def hull(self, other: Ball) -> Ball:
        """A ball around this one that holds both."""
        gap = other - self
        wider = self + Ball.of(self.m, 0, 0, self.m.fma(abs(gap.high), 1.001, gap.radius), gap.exponent)
        return wider.unless(~(self.is_regular & other.is_regular), Ball.unknown(self.m))

    def __neg__(self) -> Ball:
        return Ball(self.m, -self.high, -self.low, self.radius, self.exponent)

    def __abs__(self) -> Ball:
        return Ball(self.m, abs(self.high), self.m.times_sign(self.low, self.high), *self.parts[2:])

    def __add__(self, other: Ball) -> Ball:
        exponent = maximum(self.exponent, other.exponent)
        (a, a_low, a_radius), (b, b_low, b_radius) = (x._aligned(exponent) for x in (self, other))
        high, carry = two_sum(a, b)
        lows, first_loss = two_sum(a_low, b_low)
        low, second_loss = two_sum(carry, lows)
        radius = (a_radius + b_radius) + (abs(first_loss) + abs(second_loss))
        total = Ball.of(self.m, high, low, radius, exponent)
        # Two poles may cancel whatever their signs, as in 1 / log(x) + 1 / (1 - x).
        may_cancel = self.is_infinite & other.is_infinite & (abs(self.low) + abs(other.low) > 0)
        plain = select(may_cancel, math.nan, self.high + other.high)
        return self._with_special(other, total, plain, lambda x: x.is_known)

    def __sub__(self, other: Ball) -> Ball:
        return self + -other

    def __mul__(self, other: Ball) -> Ball:
        m = self.m
        high, carry = exact_product(m, self.high, other.high)
        first, second = self.high * other.low, self.low * other.high
        low, cross = carry + (first + second), abs(first) + abs(second)
        radius = m.fma(cross, 4 * ROUNDOFF, minimum(abs(low) * ROUNDOFF, cross))
        radius = m.fma(abs(self.high), other.radius, radius)
        radius = m.fma(abs(other.high) + other.radius, self.radius, radius)
        product = Ball.of(m, high, low, radius, self.exponent + other.exponent)
        return self._with_special(other, product, high, lambda x: x.has_sign)

    def __truediv__(self, other: Ball) -> Ball:
        m, high = self.m, self.high / other.high
        rest, cross = remainder(m, self.high, high, other.high), high * other.low
        inverse = 1 / other.high
        lost = (abs(rest) + abs(self.low) + abs(cross)) * (8 * ROUNDOFF)
        radius = (m.fma(abs(high), other.radius, self.radius) + lost) * (2 * abs(inverse))
        low, exponent = (rest + self.low - cross) * inverse, self.exponent - other.exponent
        quotient = Ball.of(m, high, low, select(other.has_sign, radius, INF), exponent)
        return self._with_special(other, quotient, high, lambda x: x.has_sign, pole=other.is_zero)

    def _aligned(self, exponent: Node) -> tuple[Node, Node, Node]:
        drop = self.exponent - exponent
        scale = select(drop < -_GAP, 0, power_of_two(self.m, drop))
        dropped = select((drop < -_GAP) & (self.exponent > -FARTHEST), 2.0 ** (2 - _GAP), 0)
        return self.high * scale, self.low * scale, self.m.fma(self.radius, scale, dropped)

    def _with_special(
        self, other: Ball, usual: Ball, plain: Node, settles: Callable[[Ball], Node], pole: Node | None = None
    ) -> Ball:
        """Infinities and NaN follow IEEE 754, provided that each operand is known well enough."""
        m, operands = self.m, (self, other)
        overflowed = self.has_overflowed | other.has_overflowed
        radius = maximum(*(select(x.has_overflowed, x.radius, 0) for x in operands))
        is_pole = reduce(or_, filter(None, [pole, *(x.is_infinite & (abs(x.low) > 0) for x in operands)]))
        result = Ball.special(m, plain, radius)
        result = replace(result, low=select(is_pole & result.is_infinite, m.const(1), 0))
        result = result.unless(overflowed & equal(plain, 0), Ball.underflowed(m))
        vast = [(abs(x.exponent) > _VAST) & (x.radius < abs(x.high)) & x.is_regular for x in operands]
        unsettled = ~reduce(and_, map(settles, operands)) | (overflowed & isnan(plain))
        unsettled |= (radius > 1) & reduce(or_, vast)
        result = result.unless(unsettled, Ball.unknown(m))
        result = result.unless(reduce(or_, (isnan(x.high) for x in operands)), Ball.special(m, math.nan))
        irregular = ~(self.is_regular & other.is_regular)
        return usual.unless(irregular | pole if pole else irregular, result, rarely=True)


def power_of_two(m: Machine, n: Node) -> Node:
    """2**n, for a whole number from -1022 to 1023."""
    return apply(Op.SHIFT_LEFT, n + (m.dtype.magic + m.dtype.bias), value=52)


def exact_product(m: Machine, a: Node, b: Node) -> tuple[Node, Node]:
    return m.product(a, b) if m.target.has(Op.FMA) else two_product(a, b)


def remainder(m: Machine, x: Node, quotient: Node, y: Node) -> Node:
    """x - quotient * y, which is exact for a rounded quotient."""
    product, error = exact_product(m, quotient, y)
    return (x - product) - error
