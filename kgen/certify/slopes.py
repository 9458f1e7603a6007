"""Enclosures of each operation's derivatives, from which the adjoints are chained."""

from functools import cache
from typing import TypeAlias

import numpy as np

from kgen.certify import calls
from kgen.certify.enclosure import EITHER, ONE, UNKNOWN, ZERO, Enclosure
from kgen.certify.operations import enclose
from kgen.ir.function import Function
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.plan.growth import without_growth
from kgen.plan.program import X
from kgen.symbolic.stabilize import stabilize

_Pair: TypeAlias = tuple[Enclosure, Enclosure] | None


def slopes(node: Node, args: list[Enclosure], value: Enclosure, wide: bool) -> list[_Pair]:
    """For each argument, the partial derivative and the elasticity. That is only worked out if `wide`."""
    unknown = UNKNOWN, UNKNOWN
    match node.op, args:
        case Op.CALL, _:
            return _call_slopes(node, args, value, wide)
        case Op.CONVERT, _:
            return [(ONE, ONE)]
        case Op.NEG, _:
            return [(-ONE, ONE)]
        case Op.ABS, [a]:
            return [
                (
                    Enclosure(
                        np.where(a.low >= 0, 1.0, -1), np.where(a.low < 0, np.where(a.high > 0, 1.0, -1), 1)
                    ),
                    ONE,
                )
            ]
        case ((Op.ADD | Op.SUB), [a, b]):
            sign = ONE if node.op is Op.ADD else -ONE
            first, second = _shares(a, b if sign is ONE else -b, value) if wide else unknown
            return [(ONE, first), (sign, second)]
        case Op.MUL, [a, b]:
            return [(b, ONE), (a, ONE)]
        case Op.DIV, [a, b]:
            return [(ONE / b, ONE), (-(value / b), -ONE)]
        case ((Op.FMA | Op.FMS | Op.FNMA), [a, b, c]):
            b, by_b = (-b, -a) if node.op is Op.FNMA else (b, a)
            c, by_c = (-c, -ONE) if node.op is Op.FMS else (c, ONE)
            of_product, of_term = _shares(a * b, c, value) if wide else unknown
            return [(b, of_product), (by_b, of_product), (by_c, of_term)]
        case Op.SQRT, _:
            return [(ONE / (value + value), Enclosure.point(np.array([0.5])))]
        case Op.SELECT, [condition, _, _]:
            return [
                None,
                (condition, condition),
                (other := Enclosure(1 - condition.high, 1 - condition.low), other),
            ]
        case ((Op.MIN | Op.MAX), [a, b]):
            lower, upper = (a, b) if node.op is Op.MIN else (b, a)
            first = Enclosure.of_condition(lower.high <= upper.low, upper.high < lower.low)
            second = Enclosure(1 - first.high, 1 - first.low)
            return [(first, first), (second, second)]
    return []


def _shares(a: Enclosure, b: Enclosure, total: Enclosure) -> tuple[Enclosure, Enclosure]:
    """a / (a + b) and b / (a + b). Each is spelt in several ways, since intervals forget what is shared."""
    first, second = (a / total) & (ONE / (ONE + b / a)), (b / total) & (ONE / (ONE + a / b))
    alike = ((a.low >= 0) & (b.low >= 0)) | ((a.high <= 0) & (b.high <= 0))
    first = first & (ONE - second) & EITHER.only(alike)
    return first, second & (ONE - first)


def _call_slopes(node: Node, args: list[Enclosure], value: Enclosure, wide: bool) -> list[_Pair]:
    record, names = node.value, calls.placeholders(node.args)
    known = {record(*names): value} | dict(zip(names, args, strict=True))
    pairs: list[_Pair] = []
    for arg, source, partial in zip(args, node.args, record.partials(*names), strict=True):
        if partial is None or source.op is Op.CONST:
            pairs.append((ZERO, ZERO))
            continue
        slope = enclose(partial, known)
        share = arg * enclose(_logarithmic(record(*names), partial), known) if wide else UNKNOWN
        for side in (-1, 1) if wide and len(names) == 1 else ():
            outwards = np.minimum(side * arg.low, side * arg.high) >= 1
            if outwards.any() and (far := _far_elasticity(record, side)):
                share = share & enclose(far, {X: arg.only(outwards)})
        if wide and calls.vanishes(record):  # the value over the argument is a slope from between
            share = share & (slope / enclose(partial, {names[0]: arg | ZERO}))
        pairs.append((slope, share & (arg * slope / value) if wide else share))
    return pairs


@cache
def _far_elasticity(record: Function, side: int) -> Node | None:
    """With the growth taken out that the slope and the value share, if they share any."""
    (partial,) = record.partials(X)
    if partial is None or record.periodic or record(X) not in walk([_logarithmic(record(X), partial)]):
        return None
    formula = without_growth(X * partial / record(X), side)
    return None if record(X) in walk([formula]) else formula


@cache
def _logarithmic(call: Node, partial: Node) -> Node:
    """The slope over the value, with what cancels taken out."""
    return stabilize(partial / call)
