"""Bessel functions of orders 0 and 1 near the origin, where the ordinary and the modified ones are alike."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from kgen.functions.common import Ball, OnBalls
from kgen.functions.logarithm import log
from kgen.functions.special.approximation import call
from kgen.functions.special.common import in_pairs
from kgen.functions.special.fitted import Polynomial
from kgen.ir.node import Node, equal, select
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine


@dataclass(frozen=True)
class FirstKind:
    """J or I, for |x| <= reach: (x / 2)**order times a series in x**2 that starts with 1."""

    exact: OnBalls
    order: int
    reach: float

    @cached_property
    def _tail(self) -> Polynomial:
        def series(square: Ball) -> Ball:
            return self.exact(square.sqrt()) / square.sqrt() ** self.order

        first = 0.5**self.order
        return Polynomial(lambda s: (series(s) - first) / s, 0, self.reach**2, lambda s: series(s) / s)

    def __call__(self, m: Machine, x: Node) -> Node:
        square = x * x
        if self.order:
            return m.fma(x * square, self._tail(m, square), x * 0.5)
        return m.fma(square, self._tail(m, square), 1)

    def in_pairs(self, x: Pair) -> Pair:
        square = x * x
        series = self._tail.in_pairs(square).times(square) + 0.5**self.order
        return series * x if self.order else series

    def excess(self, m: Machine, x: Node) -> Node:
        """Of order 0, less 1."""
        return x * x * self._tail(m, x * x)


@dataclass(frozen=True)
class SecondKind:
    """Y or K, for x <= reach: the sum of log(x) times a `multiple` of J or I, a series, and a pole."""

    exact: OnBalls
    multiple: OnBalls
    order: int
    reach: float
    residue: Fraction = Fraction(0)  # of order 1's pole

    @cached_property
    def _series(self) -> tuple[Polynomial, Polynomial]:
        def beside_logarithm(square: Ball) -> Ball:
            return self.multiple(square.sqrt()) / square.sqrt() ** self.order

        def rest(square: Ball) -> Ball:
            x = square.sqrt()
            pole = self.residue.numerator / x / self.residue.denominator
            return (self.exact(x) - x.log() * self.multiple(x) - pole) / x**self.order

        return (
            Polynomial(beside_logarithm, 0, self.reach**2),
            Polynomial(rest, 0, self.reach**2, lambda square: 0.25 + 0 * square),
        )

    def __call__(self, m: Machine, x: Node) -> Node:
        factor, rest = (series(m, x * x) for series in self._series)
        regular = m.fma(call(m, log, x), factor, rest)
        return m.fma(x, select(equal(x, 0), 0, regular), self.residue / abs(x)) if self.order else regular

    def in_pairs(self, x: Pair) -> Pair:
        factor, rest = (series.in_pairs(x * x) for series in self._series)
        regular = in_pairs(log, x).times(factor) + rest
        return regular * x + self.residue / x if self.order else regular
