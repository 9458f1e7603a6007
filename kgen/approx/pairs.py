"""Double-word arithmetic: a number held as the sum of two floats, for about twice the precision."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from kgen.ir.errorfree import two_sum
from kgen.ir.machine import Machine
from kgen.ir.node import Node, Number

Term: TypeAlias = "Pair | Number"


def midpoint(ball: Any) -> Fraction:
    """The middle of a finite flint ball."""
    mantissa, exponent = ball.mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


@dataclass(frozen=True)
class Pair:
    """`high` is the nearest float, and `low` the rest. Where `high` is not finite, `low` means nothing."""

    m: Machine
    high: Node
    low: Node

    @staticmethod
    def of(m: Machine, node: Node) -> Pair:
        return Pair(m, node, m.const(0))

    @staticmethod
    def constant(m: Machine, number: Any) -> Pair:
        """From a Python number, a Fraction or a finite flint ball."""
        if not isinstance(number, int | float | Fraction):
            nearest = float(number)
            number = midpoint(number) if nearest and math.isfinite(nearest) else nearest
        high = m.dtype.round(number)
        return Pair(
            m, m.const(high), m.const(Fraction(number) - Fraction(high) if math.isfinite(high) else 0)
        )

    def lift(self, term: Term) -> Pair:
        return term if isinstance(term, Pair) else Pair.constant(self.m, term)

    def __add__(self, term: Term) -> Pair:
        other = self.lift(term)
        high, error = two_sum(self.high, other.high)
        return Pair(self.m, high, error + (self.low + other.low))

    def __mul__(self, term: Term) -> Pair:
        other = self.lift(term)
        high, error = self.m.product(self.high, other.high)
        for a, b in ((self.high, other.low), (self.low, other.high)):
            error = error if b.number == 0 or a.number == 0 else self.m.fma(a, b, error)
        return Pair(self.m, high, error)

    def __truediv__(self, term: Term) -> Pair:
        other = self.lift(term)
        high = self.high / other.high
        product, error = self.m.product(high, other.high)
        return Pair(
            self.m, high, self.m.fma(-high, other.low, self.high - product - error + self.low) / other.high
        )
