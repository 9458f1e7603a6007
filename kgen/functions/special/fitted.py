"""The smooth parts of special functions. Each is given by its exact values, and fitted on first use."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from kgen.functions.common import Ball, OnBalls
from kgen.ir.dtypes import DType
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

_FEWEST_PIECES, _WIDE_PIECES = 4, 8
_REGISTER_BITS = 512  # a table in one register is looked up in one step
_AS_GOOD_AS_INFINITE = 2.0**70


@dataclass(frozen=True, eq=False)
class Polynomial:
    """`function` from `low` to `high`. Its error is small beside `unit(t)`, or beside the function."""

    function: OnBalls
    low: float
    high: float
    unit: OnBalls | None = None

    def __call__(self, m: Machine, t: Node) -> Node:
        return m.polynomial(t, _coefficients(self, m.dtype, m.spare_bits))

    def in_pairs(self, t: Pair) -> Pair:
        columns, wide = _wide_columns(self.function, ((0, self.low, self.high),), 1)
        return t.polynomial([column[0] for column in columns], wide)


@dataclass(frozen=True, eq=False)
class Table:
    """`function` from 0 to 1, in pieces. Its error is small beside `unit`, or beside the function."""

    function: OnBalls
    unit: float | None = None

    def __call__(self, m: Machine, q: Node) -> Node:
        parts = self.parts(m, q)
        return parts.high + parts.low

    def times(self, m: Machine, q: Node, factor: Node) -> Node:
        """The function times a finite `factor`, rounded about once."""
        parts = self.parts(m, q)
        if m.target.has(Op.FMA):
            return m.fma(factor, parts.high, factor * parts.low)
        product, error = m.product(factor, parts.high)
        return product + (error + factor * parts.low)

    def parts(self, m: Machine, q: Node) -> Pair:
        """The value in the middle of the piece, and the small rest."""
        cheap = [count for count in (8, 16) if m.looks_up(count) and count * m.dtype.bits <= _REGISTER_BITS]
        count = max([_FEWEST_PIECES, *cheap])
        piece = m.nearest(q, count - 1)
        leading, *rest = (
            m.lookup(column, piece.index) for column in _columns(self, count, m.dtype, m.spare_bits)
        )
        return Pair(m, leading, m.polynomial(m.fma(q, count - 1, -piece.value), rest))

    def in_pairs(self, q: Pair) -> Pair:
        m, last = q.m, _WIDE_PIECES - 1
        spans = tuple((piece, -0.5 * (piece > 0), 0.5 * (piece < last)) for piece in range(_WIDE_PIECES))
        columns, wide = _wide_columns(self.function, spans, last)
        piece = m.nearest(q.high, last)
        t = q.times(last) - Pair.of(m, piece.value)
        total = Pair.of(m, m.polynomial(t.high, [m.lookup(column, piece.index) for column in columns[wide:]]))
        for column in reversed(columns[:wide]):
            total = total.times(t).plus(Pair.lookup(m, column, piece.index))
        return total


@dataclass(frozen=True)
class HalfLine:
    """The change of variable q = a / (a + knee), which draws every a >= 0 into a table's interval."""

    knee: float

    def __call__(self, m: Machine, a: Node) -> Node:
        held = m.clamp(a, high=_AS_GOOD_AS_INFINITE)
        return held / (held + self.knee)

    def inverse(self, q: Ball) -> Ball:
        return self.knee * q / (1 - q)

    def table(self, function: OnBalls) -> Table:
        """For a function of a that has a limit at infinity."""
        return Table(lambda q: function(self.inverse(q)))


# Fitting needs flint, which tracing and cached kernels do without.


@cache
def _coefficients(curve: Polynomial, dtype: DType, spare_bits: int) -> list[float]:
    from kgen.numerics import curves

    return curves.polynomial(curve.function, curve.low, curve.high, curve.unit, dtype, spare_bits)


@cache
def _columns(curve: Table, count: int, dtype: DType, spare_bits: int) -> list[list[float]]:
    from kgen.numerics import curves

    return curves.table(curve.function, count, curve.unit, dtype, spare_bits)


@cache
def _wide_columns(
    function: OnBalls, spans: tuple[tuple[int, float, float], ...], steps: int
) -> tuple[list[list[Fraction]], int]:
    from kgen.numerics import curves

    return curves.wide_polynomials(lambda place: function(place / steps), spans)
