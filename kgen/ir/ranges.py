"""What values the nodes of a formula can take."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op


@dataclass(frozen=True)
class Range:
    """A closed interval that holds every value other than NaN. Conditions range from 0 to 1."""

    low: float = -math.inf
    high: float = math.inf

    def within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high

    def __neg__(self) -> Range:
        return Range(-self.high, -self.low)

    def __abs__(self) -> Range:
        return Range(max(self.low, -self.high, 0.0), max(-self.low, self.high))

    def __add__(self, other: Range) -> Range:
        return _hull([_sum(self.low, other.low), _sum(self.high, other.high)])

    def __mul__(self, other: Range) -> Range:
        return _hull([_product(a, b) for a in (self.low, self.high) for b in (other.low, other.high)])

    def __or__(self, other: Range) -> Range:
        return _hull([self, other])

    def reciprocal(self) -> Range:
        if self.low < 0 < self.high or self.low == self.high == 0:
            return Range()
        if self.low < 0:
            return -(-self).reciprocal()
        return Range(
            math.nextafter(1 / self.high, 0), math.nextafter(1 / self.low, math.inf) if self.low else math.inf
        )


NEVER, ALWAYS, SOMETIMES = Range(0, 0), Range(1, 1), Range(0, 1)


def analyse(roots: Iterable[Node], assumed: Mapping[Node, Range] | None = None) -> dict[Node, Range]:
    """The range of every node, by interval arithmetic from those that are `assumed`."""
    ranges = dict(assumed or {})
    for node in walk(roots, stop=ranges.__contains__):
        if node not in ranges:
            ranges[node] = _range(node, [ranges[arg] for arg in node.args])
    return ranges


def _range(node: Node, args: list[Range]) -> Range:
    match node.op, args:
        case Op.CONST, _:
            return _enclose(node.value)
        case Op.CALL, _:
            result: Range = node.value.range(*args)
            return result
        case Op.ADD, [a, b]:
            return a + b
        case Op.SUB, [a, b]:
            return a + -b
        case Op.MUL, [a, b]:
            return abs(a) * abs(b) if node.args[0] is node.args[1] else a * b
        case Op.DIV, [a, b]:
            return a * b.reciprocal()
        case Op.NEG, [a]:
            return -a
        case Op.ABS, [a]:
            return abs(a)
        case Op.DETACH, [a]:
            return a
        case ((Op.MIN | Op.AND), [a, b]):
            return Range(min(a.low, b.low), min(a.high, b.high))
        case ((Op.MAX | Op.OR), [a, b]):
            return Range(max(a.low, b.low), max(a.high, b.high))
        case Op.SELECT, [condition, a, b]:
            return a if condition == ALWAYS else b if condition == NEVER else a | b
        case Op.TRUTH, _:
            return ALWAYS if node.value else NEVER
        case Op.NOT, [a]:
            return Range(1 - a.high, 1 - a.low)
        case Op.LT, [a, b]:
            return Range(a.high < b.low, a.low < b.high)
        case Op.LE, [a, b]:
            return Range(a.high <= b.low, a.low <= b.high)
        case Op.EQ, [a, b]:
            return Range(a.low == a.high == b.low == b.high, a.low <= b.high and b.low <= a.high)
    return SOMETIMES if node.is_condition else Range()


def _enclose(number: Fraction | float) -> Range:
    if number != number or 2**1023 < max(number, -number) < math.inf:
        return Range()
    return Range(float(number), float(number)) if float(number) == number else _around(float(number))


def _around(rounded: float) -> Range:
    return Range(math.nextafter(rounded, -math.inf), math.nextafter(rounded, math.inf))


def _sum(a: float, b: float) -> Range:
    total = a + b
    if math.isnan(total):
        return Range()
    exact = math.isinf(a) or math.isinf(b) or (total - a == b and total - b == a)
    return Range(total, total) if exact else _around(total)


def _product(a: float, b: float) -> Range:
    if a == 0 or b == 0:
        return Range(0.0, 0.0)
    size = abs(a * b)
    by_power_of_two = size > 1e-300 and 0.5 in (abs(math.frexp(a)[0]), abs(math.frexp(b)[0]))
    exact = math.isinf(a) or math.isinf(b) or (by_power_of_two and math.isfinite(size))
    sizes = Range(size, size) if exact else Range(math.nextafter(size, 0), math.nextafter(size, math.inf))
    return sizes if (a < 0) == (b < 0) else -sizes


def _hull(ranges: list[Range]) -> Range:
    return Range(min(each.low for each in ranges), max(each.high for each in ranges))
