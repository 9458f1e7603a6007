"""Masks of the lanes in which a step-by-step result cannot be trusted."""

from collections.abc import Mapping
from functools import reduce
from operator import or_

from kgen import functions as fn
from kgen.ir.graph import walk
from kgen.ir.node import Node, truth
from kgen.ir.ops import Op
from kgen.ir.ranges import analyse
from kgen.numerics import balls
from kgen.symbolic.algebra import ADDITIVE
from kgen.targets.machine import Machine

_MOST_WATCHED = 6
_SHRINKING = (fn.sqrt, fn.rsqrt, fn.cbrt, fn.log, fn.log2, fn.log10, fn.log1p, fn.asinh, fn.acosh, fn.power)


def out_of_range(formula: Node, steps: Mapping[Node, Node], m: Machine) -> Node:
    """Whether a product left the normal numbers on its way to the result, as m * M does in G * m * M / r**2.

    Physical units reach such sizes, and the samples do not. The mask is constant if no product can.
    """
    sized: dict[Node, bool] = {}  # whether a node has the size of a product
    feeding: dict[Node, list[Node]] = {}  # the products that reach it, also through the inside of a part
    risky: list[Node] = []
    for node in walk([formula]):
        products = [arg for arg in node.args if sized[arg]]
        hidden = [product for arg in node.args if arg not in steps for product in feeding[arg]]
        feeding[node] = list(dict.fromkeys(products + hidden))
        repaired = not all(arg in steps for arg in node.args)  # a part, which holds for all of its inputs
        sized[node] = bool(products) and not repaired and not node.is_condition and node.op is not Op.CALL
        if node.op is Op.CALL and node.value in _SHRINKING:
            risky += feeding[node]
        elif node.op in (Op.MUL, Op.DIV) and not repaired and all(map(_sizeable, node.args)):
            # In g * x * x, the first product lies between g and the result.
            risky += [arg for arg in products if not set(node.args) & set(arg.args)]
            sized[node] = True
    if not risky:
        return truth(False, m.dtype)
    result = abs(steps[formula])
    subnormal = [
        abs(steps[node]) < m.dtype.tiny
        for node in list(dict.fromkeys(risky))[:_MOST_WATCHED]
        if node in steps
    ]
    return reduce(or_, subnormal, ~((result >= m.dtype.tiny) & (result <= m.dtype.max)))


def _sizeable(node: Node) -> bool:
    return bool(node.variables) or not 2**-20 < abs(balls.constant(node)) < 2**20


def underflows(steps: Mapping[Node, Node], m: Machine) -> Node:
    """Whether a function's result or a divisor has left the normal numbers."""
    risky = [node for node in steps if node.variables and node.op is Op.CALL]
    risky += [
        node.args[1]
        for node in steps
        if node.op is Op.DIV and node.args[1] in steps and node.args[1].variables
    ]
    masks = [
        (abs(steps[node]) < m.dtype.tiny) | (abs(steps[node]) > m.dtype.max) for node in dict.fromkeys(risky)
    ]
    return reduce(or_, masks, truth(False, m.dtype))


def cancels(steps: Mapping[Node, Node], share: float, m: Machine) -> Node:
    """Whether a sum of rounded terms has come out below `share` of them."""
    ranges, mask = analyse(steps), truth(False, m.dtype)
    for node in steps:
        if (
            node.op in ADDITIVE
            and all(arg in steps for arg in node.args)
            and any(arg.args for arg in node.args)
        ):
            a, b = ranges[node.args[0]], ranges[node.args[1]] if node.op is Op.ADD else -ranges[node.args[1]]
            if node.variables and min(a.low, b.low) < 0 < max(a.high, b.high):
                mask = mask | (abs(steps[node]) < abs(steps[node.args[0]]) * share)
    return mask
