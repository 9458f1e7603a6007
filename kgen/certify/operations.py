"""Each operation of formulas and programs on enclosures, in exact arithmetic."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from flint import arb

from kgen import functions as fn
from kgen.certify import calls
from kgen.certify.enclosure import EITHER, ONE, UNKNOWN, ZERO, Enclosure, down, up
from kgen.ir.dtypes import FLOAT64, Floats
from kgen.ir.function import Function
from kgen.ir.graph import fold
from kgen.ir.node import Node
from kgen.ir.ops import COMPARISONS, Op
from kgen.numerics import balls
from kgen.plan.program import X


def enclose(formula: Node, known: Mapping[Node, Enclosure]) -> Enclosure:
    """The exact values of a formula."""
    return fold([formula], operate, known)[formula]


def operate(node: Node, args: list[Enclosure]) -> Enclosure:
    match node.op, args:
        case Op.CONST, _:
            return _constant(node)
        case Op.TRUTH, _:
            return ONE if node.value else ZERO
        case Op.CONVERT | Op.DETACH, [a]:
            return a
        case Op.NEG, [a]:
            return -a
        case Op.ABS, [a]:
            return abs(a)
        case Op.ADD, [a, b]:
            return a + b
        case Op.SUB, [a, b]:
            return a - b
        case Op.MUL, [a, b]:
            return _times(node, a, b)
        case Op.DIV, [a, b]:
            if node.dtype is None and (slope := calls.as_slope(node)):
                return (a / b) & enclose(slope, {X: b | ZERO})
            return a / b
        case ((Op.FMA | Op.FMS | Op.FNMA), [a, b, c]):
            product = _times(node, a, b)
            return c - product if node.op is Op.FNMA else product + (c if node.op is Op.FMA else -c)
        case Op.SQRT, [a]:
            return Enclosure(np.maximum(down(np.sqrt(a.low)), 0), up(np.sqrt(a.high))).only(a.low >= 0)
        case Op.CALL, _:
            return _call(node.value, calls.placeholders(node.args), args)
        case ((Op.MIN | Op.AND), [a, b]):
            return Enclosure(np.minimum(a.low, b.low), np.minimum(a.high, b.high))
        case ((Op.MAX | Op.OR), [a, b]):
            return Enclosure(np.maximum(a.low, b.low), np.maximum(a.high, b.high))
        case Op.NOT, [a]:
            return Enclosure(1 - a.high, 1 - a.low)
        case Op.ISNAN, [a]:
            return ZERO.where(~np.isnan(a.largest), EITHER)
        case Op.SELECT, [condition, a, b]:
            return a.where(condition.low == 1, b).only(condition.low == condition.high)
        case op, [a, b] if op in COMPARISONS:
            holds = a.high < b.low if op is Op.LT else a.high <= b.low
            fails = a.low >= b.high if op is Op.LT else a.low > b.high
            if op is Op.EQ:
                holds, fails = holds & (a.low >= b.high), fails | (a.high < b.low)
            return Enclosure.of_condition(holds, fails)
    return UNKNOWN


def _times(node: Node, a: Enclosure, b: Enclosure) -> Enclosure:
    return abs(a) * abs(a) if node.args[0] is node.args[1] else a * b


def _constant(node: Node) -> Enclosure:
    number = node.number or 0
    nearest = np.array([FLOAT64.round(number)])
    exact = isinstance(number, float) or nearest.item() == number
    return Enclosure.point(nearest) if exact else Enclosure(down(nearest), up(nearest))


def _call(record: Function, names: tuple[Node, ...], args: list[Enclosure]) -> Enclosure:
    known = dict(zip(names, args, strict=True))
    if not args:
        with balls.precision(64):
            nearest = np.array([float(record.exact())])
        return Enclosure(down(nearest), up(nearest))
    if record.jumps and record.definition:
        return enclose(record.definition(*names), known)
    if record is fn.sqrt:
        return operate(Node(Op.SQRT, names), args)
    ends = np.array(np.broadcast_arrays(*[end for arg in args for end in (arg.low, arg.high)]))
    defined = ~np.isnan(ends).any(axis=0)
    if record.undefined:
        defined &= enclose(record.undefined(*names), known).high == 0
    low, high = np.full((2, *defined.shape), np.nan)
    with balls.precision(64):
        low[defined], high[defined] = _exact_bounds(record, names, ends[:, defined])
    span = calls.widest(record)
    result = Enclosure(np.maximum(down(low), span.low), np.minimum(up(high), span.high))
    if record.jumps:
        return Enclosure.point(low).only(low == high)
    return result.only(defined)


def _exact_bounds(record: Function, names: tuple[Node, ...], ends: Floats) -> tuple[Floats, Floats]:
    """To the nearest double. `ends` has a row for each end of each argument, and a column for each cell."""
    low, high = np.full((2, ends.shape[1]), np.nan)
    # Most cells lie on one side of 0, where most functions are monotone.
    for below, side in ((True, ends[1] <= 0), (False, ends[0] >= 0)):
        if len(names) == 1 and side.any() and calls.monotone(record, names, below, not below):
            points, places = np.unique(ends[:2, side], return_inverse=True)
            values = np.array([_nearest(record.exact(arb(point))) for point in points.tolist()])[places]
            low[side], high[side] = values.reshape(2, -1).min(axis=0), values.reshape(2, -1).max(axis=0)
    for cell in np.flatnonzero(np.isnan(low)).tolist():
        column = list(map(arb, ends[:, cell].tolist()))
        least, most = calls.bounds(record, names, list(zip(column[::2], column[1::2], strict=True)))
        low[cell], high[cell] = float(least), float(most)
    return low, high


def _nearest(ball: Any) -> float:
    """NaN unless the ball lies within a double of it."""
    return float(ball) if ball.rel_accuracy_bits() > 54 else 0.0 if abs(ball) < 5e-324 else math.nan
