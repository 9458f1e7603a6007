"""Interval arithmetic with balls for ends, for cells that span hundreds of binades.

Doubles cannot show that x * exp(-x) is negligible at 1e308, and one ball cannot hold such a cell.
"""

import operator
from typing import Any

from flint import arb

from kgen.certify import calls
from kgen.certify.calls import Ends
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import COMPARISONS, Op
from kgen.numerics import balls


class UnboundedError(ArithmeticError):
    """Nothing could be shown."""


def ends(formula: Node, low: float, high: float) -> Ends | None:
    """Bounds on a formula in `x`, at the current precision."""
    try:
        return _Cell(low, high).ends(formula)
    except UnboundedError:
        return None


def is_continuous(formula: Node, low: Any, high: Any) -> bool:
    """Whether it surely has no jump there: no staircase, and one arm of each choice all along."""
    cell = _Cell(low, high)
    try:
        return all(cell.is_steady(node) for node in walk([formula]) if node.variables)
    except UnboundedError:
        return False


class _Cell:
    def __init__(self, low: Any, high: Any) -> None:
        self._x, self._known = (arb(low), arb(high)), dict[Node, Ends]()

    def ends(self, node: Node) -> Ends:
        if node not in self._known:
            self._known[node] = self._step(node)
        return self._known[node]

    def is_steady(self, node: Node) -> bool:
        if node.op is Op.SELECT:
            self._holds(node.args[0])
        elif node.op is Op.CALL and node.value.jumps:
            spelt = node.value.definition and node.value.definition(*node.args)
            return bool(spelt) and is_continuous(spelt, *self._x)
        return True

    def _step(self, node: Node) -> Ends:
        if node.op is Op.VAR:
            return self._x
        if not node.variables:
            return _hull([balls.constant(node)])
        if node.op is Op.SELECT:
            return self.ends(node.args[2 - self._holds(node.args[0])])
        if slope := calls.as_slope(node):
            low, high = self.ends(node.args[1])
            return _Cell(min(low, arb(0)), max(high, arb(0))).ends(slope)
        match node.op, [self.ends(arg) for arg in node.args]:
            case Op.NEG, [(a, b)]:
                return -b, -a
            case Op.ABS, [(a, b)]:
                return max(a, -b, arb(0)), max(-a, b)
            case Op.ADD, [(a, b), (c, d)]:
                return _hull([a + c, b + d])
            case Op.SUB, [(a, b), (c, d)]:
                return _hull([a - d, b - c])
            case ((Op.MUL | Op.DIV), [first, (c, d)]) if node.op is Op.MUL or c > 0 or d < 0:
                operation = operator.mul if node.op is Op.MUL else operator.truediv
                return _hull([operation(a, b) for a in first for b in (c, d)])
            case ((Op.MIN | Op.MAX), [(a, b), (c, d)]):
                return (min(a, c), min(b, d)) if node.op is Op.MIN else (max(a, c), max(b, d))
            case Op.CALL, args:
                record = node.value
                if record.jumps and record.definition:
                    return self.ends(record.definition(*node.args))
                if not (record.undefined and self._holds(record.undefined(*node.args))):
                    return calls.bounds(record, calls.placeholders(node.args), args)
        raise UnboundedError

    def _holds(self, condition: Node) -> bool:
        if condition.op is Op.TRUTH:
            return bool(condition.value)
        if condition.op is Op.ISNAN:
            return not self.ends(condition.args[0])
        if condition.op not in COMPARISONS:
            holds = (self._holds(arg) for arg in condition.args)
            return any(holds) if condition.op is Op.OR else all(holds) != (condition.op is Op.NOT)
        (a, b), (c, d) = map(self.ends, condition.args)
        if b < c or a > d:
            return b < c and condition.op is not Op.EQ
        if (condition.op is Op.LT and a >= d) or (condition.op is Op.LE and b <= c):
            return condition.op is Op.LE
        raise UnboundedError


def _hull(values: list[Any]) -> Ends:
    if not all(value.is_finite() or abs(value) > 1 for value in values):
        raise UnboundedError
    return min(value.lower() for value in values), max(value.upper() for value in values)
