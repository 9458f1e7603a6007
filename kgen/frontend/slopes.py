"""Formulas whose slopes are not those of their values."""

from collections.abc import Iterable, Sequence

from kgen.errors import KgenError
from kgen.frontend.vocabulary import ONE, ZERO, detach, is_counted
from kgen.functions.markers import with_slope
from kgen.ir.graph import fold, rebuild, walk
from kgen.ir.node import Node
from kgen.ir.ops import Op

NOT_LINEAR = (
    "has a custom gradient that is not proportional to the incoming gradient, as when that is clipped. "
    "A formula has only slopes, so do that step outside it"
)


def held(node: Node) -> Node:
    """With no slope. A condition stays one."""
    return node if node.op is Op.DETACH or not node.variables or is_counted(node) else detach(node)


def with_slopes(value: Node, slopes: Iterable[tuple[Node, Node]]) -> Node:
    """`value`, with the given slope by each input, and no other."""
    moving = [(x, slope) for x, slope in slopes if slope is not ZERO and held(x) is not x]
    result = detach(value) if moving else held(value)
    for x, slope in moving:
        result = with_slope(result, x, slope)
    return result


def passing_through(value: Node, x: Node) -> Node:
    """`value`, with the slope of `x`."""
    return with_slopes(value, [(x, ONE)])


def coefficients(combination: Node, seeds: Sequence[Node]) -> list[Node]:
    """The factor of each of the variables `seeds`, in a formula that must be linear in them."""
    names = {seed.value for seed in seeds}

    def at(unit: Node | None) -> Node:
        def rule(node: Node, args: list[Node]) -> Node:
            if not args and node.variables & names:
                return ONE if node is unit else ZERO
            places = _linear_places(node)
            zeros = [args[place] is ZERO for place in places]
            is_zero = any(zeros) if node.op is Op.MUL else bool(zeros) and all(zeros)
            return ZERO if is_zero else rebuild(node, args)

        return fold([combination], rule)[combination]

    def is_linear(node: Node) -> bool:
        places = [place for place, arg in enumerate(node.args) if arg.variables & names]
        if node.op is Op.MUL:
            return len(places) < 2
        return node.value is with_slope or set(places) <= set(_linear_places(node))

    if not all(map(is_linear, walk([combination]))) or at(None) is not ZERO:
        raise KgenError(NOT_LINEAR)
    return [at(seed) for seed in seeds]


def _linear_places(node: Node) -> Sequence[int]:
    if node.op in (Op.ADD, Op.SUB, Op.NEG, Op.MUL, Op.DETACH):
        return range(len(node.args))
    return (1, 2) if node.op is Op.SELECT else (0,) if node.op is Op.DIV or node.value is with_slope else ()


def with_flat_equations(formulas: Sequence[Node]) -> tuple[Node, ...]:
    """An equation between moving things holds at single points. One on a spike or a rounded value does not.

    Its sides only seem to move, so they are detached, and the arm that it chooses keeps its own slope.
    """
    seeming: set[Node] = set()

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op is Op.DETACH or not seeming.isdisjoint(node.args):
            seeming.add(node)
        return rebuild(node, list(map(held, args)) if node.op is Op.EQ and node in seeming else args)

    results = fold(formulas, rule)
    return tuple(results[formula] for formula in formulas)
