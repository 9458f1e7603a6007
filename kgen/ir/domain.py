"""Formulas that are restricted to closed ranges of their operands, and are NaN outside them."""

import math
from collections.abc import Mapping
from functools import reduce
from operator import and_

from kgen.ir.graph import walk
from kgen.ir.node import Node, const, select, truth
from kgen.ir.ops import Op
from kgen.ir.ranges import Range


def restricted(formula: Node, limits: Mapping[Node, tuple[Node, Node]]) -> Node:
    """`limits` holds the lowest and the highest constant for some variables."""
    tests = [x >= low for x, (low, _) in limits.items() if low.number != -math.inf]
    tests += [x <= high for x, (_, high) in limits.items() if high.number != math.inf]
    return select(reduce(and_, tests, truth(True)), formula, math.nan)


def declared_ranges(formula: Node) -> dict[Node, Range]:
    """The ranges that `restricted` put around a formula, by variable."""
    ranges: dict[Node, Range] = {}
    while formula.op is Op.SELECT and formula.args[2] is const(math.nan):
        for test in walk(formula.args[:1], stop=lambda node: node.op is not Op.AND):
            if test.op is Op.LE and {arg.op for arg in test.args} == {Op.VAR, Op.CONST}:
                a, b = test.args
                x, low, high = (a, -math.inf, b.value) if a.op is Op.VAR else (b, a.value, math.inf)
                span = ranges.get(x, Range())
                ranges[x] = Range(max(span.low, float(low)), min(span.high, float(high)))
        formula = formula.args[1]
    return ranges
