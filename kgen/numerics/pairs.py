"""Double-word arithmetic: a number held as the sum of two floats, for about twice the precision."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from kgen.ir.errorfree import two_sum
from kgen.ir.node import Node, Number, equal, select
from kgen.targets.machine import Machine

Term: TypeAlias = "Pair | Number"


def midpoint(ball: Any) -> Fraction:
    """The middle of a finite flint ball."""
    mantissa, exponent = ball.mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


@dataclass(frozen=True)
class Pair:
    """`high` is the nearest float, and `low` the rest. Where `high` is not finite, `low` means nothing.

    The operators keep to that. `plus`, `times`, `over` and `polynomial` skip the last step, `normalized`.
    """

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
        low = Fraction(number) - Fraction(high) if math.isfinite(high) else 0
        return Pair(m, m.const(high), m.const(low))

    @staticmethod
    def lookup(m: Machine, table: Sequence[Fraction], index: Node) -> Pair:
        lows = [entry - Fraction(m.dtype.round(entry)) for entry in table]
        return Pair(m, m.lookup(table, index), m.lookup(lows, index))

    @staticmethod
    def select(mask: Node, if_true: Term, if_false: Term) -> Pair:
        """At least one arm is a Pair."""
        some = next(arm for arm in (if_true, if_false) if isinstance(arm, Pair))
        a, b = some.lift(if_true), some.lift(if_false)
        low = a.low if a.low is b.low else select(mask, a.low, b.low)
        return Pair(some.m, select(mask, a.high, b.high), low)

    @staticmethod
    def rarely(mask: Node, slow: Pair, fast: Pair) -> Pair:
        m = fast.m
        return Pair(m, m.rarely(mask, slow.high, fast.high), m.rarely(mask, slow.low, fast.low))

    def lift(self, term: Term) -> Pair:
        return term if isinstance(term, Pair) else Pair.constant(self.m, term)

    def normalized(self) -> Pair:
        """An overflow or 0 / 0 in the low part is dropped, which leaves the result of plain arithmetic."""
        if self.low.number == 0:
            return self
        low = select(abs(self.low) < math.inf, self.low, 0)
        high = self.high + low
        return Pair(self.m, high, low - (high - self.high))

    def plus(self, term: Term) -> Pair:
        other = self.lift(term)
        high, error = two_sum(self.high, other.high)
        return Pair(self.m, high, error + (self.low + other.low))

    def times(self, term: Term) -> Pair:
        other = self.lift(term)
        for a, b in ((self, other), (other, self)):
            if b.low.number == 0 and abs(math.frexp(b.high.number or 0)[0]) == 0.5:  # a power of two
                return Pair(self.m, a.high * b.high, a.low * b.high)
        high, error = self.m.product(self.high, other.high)
        for whole, rest in ((self.high, other.low), (other.high, self.low)):
            error = error if rest.number == 0 else self.m.fma(whole, rest, error)
        return Pair(self.m, high, error)

    def over(self, term: Term) -> Pair:
        other = self.lift(term)
        high = self.high / other.high
        rest = self.m.remainder(self.high, high, other.high) + self.low
        rest = rest if other.low.number == 0 else self.m.fma(-high, other.low, rest)
        return Pair(self.m, high, rest / other.high)

    def polynomial(self, coefficients: Sequence[Fraction], wide: int) -> Pair:
        """The sum of coefficients[i] * self**i. Terms after the first `wide` are too small to need a pair."""
        total = Pair.of(self.m, self.m.polynomial(self.high, coefficients[wide:]))
        for coefficient in reversed(coefficients[:wide]):
            total = total.times(self).plus(coefficient)
        return total

    def __add__(self, term: Term) -> Pair:
        return self.plus(term).normalized()

    def __sub__(self, term: Term) -> Pair:
        return self + -term

    def __rsub__(self, term: Term) -> Pair:
        return -self + term

    def __mul__(self, term: Term) -> Pair:
        return self.times(term).normalized()

    def __truediv__(self, term: Term) -> Pair:
        return self.over(term).normalized()

    def __rtruediv__(self, term: Term) -> Pair:
        return self.lift(term) / self

    def __neg__(self) -> Pair:
        return Pair(self.m, -self.high, -self.low)

    def __abs__(self) -> Pair:
        low = self.low if self.low.number == 0 else self.m.times_sign(self.low, self.high)
        return Pair(self.m, abs(self.high), low)

    def _exceeded_in_low(self, other: Pair) -> Node:
        return (self.low < other.low) & (abs(self.high) < math.inf)

    def __lt__(self, term: Term) -> Node:
        other = self.lift(term)
        return (self.high < other.high) | (equal(self.high, other.high) & self._exceeded_in_low(other))

    def __le__(self, term: Term) -> Node:
        other = self.lift(term)
        return (self.high < other.high) | (equal(self.high, other.high) & ~other._exceeded_in_low(self))

    def __gt__(self, term: Term) -> Node:
        return self.lift(term) < self

    def __ge__(self, term: Term) -> Node:
        return self.lift(term) <= self

    def equal(self, term: Term) -> Node:
        return (self <= term) & (self >= term)

    __radd__ = __add__
    __rmul__ = __mul__
