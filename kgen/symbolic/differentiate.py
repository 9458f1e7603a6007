"""Differentiation of formulas, in forward and in reverse mode."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from kgen.functions.markers import with_slope
from kgen.ir.graph import rebuild, rewrite, substitute, walk
from kgen.ir.node import Node, const, equal, select, truth, var
from kgen.ir.ops import Op
from kgen.symbolic.parts import find_parts

EVERYWHERE, NOWHERE = truth(True), truth(False)


class Tangent(NamedTuple):
    """A derivative: `slope` where `live` holds, and elsewhere a zero that even infinity cannot spoil."""

    slope: Node
    live: Node = EVERYWHERE

    def formula(self) -> Node:
        return select(self.live, self.slope, 0)

    def times(self, factor: Node) -> "Tangent":
        return self if self.live is NOWHERE else Tangent(self.slope * factor, self.live)

    def plus(self, other: "Tangent", sign: int = 1) -> "Tangent":
        if NOWHERE in (self.live, other.live):
            return self if other.live is NOWHERE else other.times(const(sign))
        a, b = (self.slope, other.slope) if self.live is other.live else (self.formula(), other.formula())
        return Tangent(a + b if sign > 0 else a - b, _either(self.live, other.live))


ZERO = Tangent(const(0), NOWHERE)


def _either(a: Node, b: Node) -> Node:
    """a | b, kept short where the arms of one choice meet again."""
    for first, second in (a, b), (b, a):
        if second.op is Op.AND and first in second.args:
            return first
        if first.op is second.op is Op.AND:
            for shared, rest in first.args, first.args[::-1]:
                if second is shared & ~rest:
                    return shared
    return EVERYWHERE if a is ~b else a | b


def _both(a: Node, b: Node) -> Node:
    return NOWHERE if a is ~b else a if a.op is Op.AND and b in a.args else a & b


def differentiate(formula: Node, name: str, around_points: bool = True) -> Node:
    """The derivative by the variable `name`. Detached parts stay detached, for further derivatives.

    An arm that holds at a single point takes the slope around it or, without `around_points`, its own.
    """
    return _tangent_of(rewrite(formula, _spell_point_branches), name, around_points).formula()


@lru_cache(maxsize=256)
def gradient(formula: Node) -> dict[str, Node]:
    """The derivatives by all variables. They come from one reverse sweep, and so share their work."""
    if point_branches(formula):  # whether an equation singles out a point depends on the variable
        return {name: differentiate(formula, name) for name in formula.variables}
    adjoints = {formula: Tangent(const(1))}
    for node in reversed(walk([formula])):
        if node not in adjoints or node.op is Op.DETACH:
            continue
        for place, arg in enumerate(node.args):
            if arg.variables and not arg.is_condition:
                seeds = [Tangent(const(1)) if i == place else ZERO for i in range(len(node.args))]
                local = _choose(node.args[0], *seeds[1:]) if node.op is Op.SELECT else _tangent(node, seeds)
                outer = adjoints[node]
                term = Tangent(_chained(outer.slope, local.slope), _both(outer.live, local.live))
                if term.live is not NOWHERE:
                    adjoints[arg] = adjoints.get(arg, ZERO).plus(term)
    return {name: adjoints.get(var(name), ZERO).formula() for name in formula.variables}


def _chained(outer: Node, inner: Node) -> Node:
    """The product, with a division last, so that the slopes by a dividend and a divisor share it."""
    if inner.op is Op.DIV and inner.args[0].number == 1:
        return outer / inner.args[1]
    return outer / inner.args[1] * inner.args[0] if inner.op is Op.DIV and outer.variables else outer * inner


def _tangent_of(formula: Node, name: str, around_points: bool) -> Tangent:
    # The chain rule takes a function of several operands' one combination whole, so that its slope stays
    # a function of that combination, where what cancels in it can be repaired.
    parts = {part.node: part for part in find_parts(formula) if len(part.argument.variables) > 1}
    tangents: dict[Node, Tangent] = {}
    apart: dict[Node, Node] = {}  # each condition, without the single points at which it holds
    for node in walk([formula]):
        args = [tangents[arg] for arg in node.args]
        if node.is_condition:
            apart[node] = _without_points(node, args, apart) if around_points else node
        if node.is_condition or node.op is Op.DETACH or all(arg.live is NOWHERE for arg in args):
            tangents[node] = Tangent(const(1)) if node.op is Op.VAR and node.value == name else ZERO
        elif part := parts.get(node):
            outer, inner = _tangent_of(part.function, "x", around_points), tangents[part.argument]
            slope, live = (substitute(each, {var("x"): part.argument}) for each in outer)
            tangents[node] = Tangent(slope * inner.slope, live & inner.live)
        elif node.op is Op.SELECT:
            tangents[node] = _choose(apart[node.args[0]], args[1], args[2])
        else:
            tangents[node] = _tangent(node, args)
    return tangents[formula]


def point_branches(formula: Node) -> list[Node]:
    """The equations that may single out a point."""
    return [node for node in walk([rewrite(formula, _spell_point_branches)]) if node.op is Op.EQ]


def attach(formula: Node) -> Node:
    """The formula without `detach` and custom slopes, which mean nothing once the derivatives are taken."""
    return rewrite(
        formula, lambda node: node.args[0] if node.op is Op.DETACH or node.value is with_slope else None
    )


def _tangent(node: Node, args: list[Tangent]) -> Tangent:
    match node.op, node.args, args:
        case ((Op.ADD | Op.SUB), _, [da, db]):
            return da.plus(db, 1 if node.op is Op.ADD else -1)
        case Op.NEG, _, [da]:
            return ZERO.plus(da, -1)
        case Op.MUL, (a, b), [da, db]:
            return da.times(2 * a) if a is b else da.times(b).plus(db.times(a))
        case Op.DIV, (_, b), [da, db]:
            slope, live = da.plus(db.times(node), -1)
            return Tangent(slope / b, live)
        case Op.ABS, (a,), [da]:
            return Tangent(select(a < 0, -da.slope, da.slope), da.live & ~equal(a, 0))
        case ((Op.MAX | Op.MIN), (a, b), [da, db]):
            low, high = (a, b) if node.op is Op.MIN else (b, a)
            share = select(equal(a, b), Fraction(1, 2), 1)
            first, second = (
                Tangent(da.slope, da.live & (low <= high)),
                Tangent(db.slope, db.live & (high <= low)),
            )
            return first.plus(second).times(share)
    result = ZERO
    for partial, tangent in zip(node.value.partials(*node.args), args, strict=True):
        result = result.plus(tangent.times(partial) if partial else ZERO)
    return result


def _choose(condition: Node, a: Tangent, b: Tangent) -> Tangent:
    if b.live is NOWHERE:
        return Tangent(a.slope, condition & a.live)
    if a.live is NOWHERE:
        return Tangent(b.slope, ~condition & b.live)
    if a.live is b.live:
        live = a.live
    elif EVERYWHERE in (a.live, b.live):
        live = condition | b.live if a.live is EVERYWHERE else ~condition | a.live
    else:
        live = (condition & a.live) | (~condition & b.live)
    return Tangent(select(condition, a.slope, b.slope), live)


def _without_points(condition: Node, args: list[Tangent], apart: dict[Node, Node]) -> Node:
    """An equation between things that move holds at single points, which take the slope around them."""
    if condition.op is Op.EQ:
        if len(condition.variables) < 2 and not any(map(_bends, walk(condition.args))):
            return condition & ~(args[0].live | args[1].live)
        return condition & equal(args[0].formula(), args[1].formula())  # max(x, y) == x holds on a stretch
    return rebuild(condition, [apart.get(arg, arg) for arg in condition.args])


def _bends(node: Node) -> bool:
    return node.op in (Op.SELECT, Op.MIN, Op.MAX, Op.ABS) or node.jumps


def _spell_point_branches(node: Node) -> Node | None:
    """Write as equations the other ways to single out a point."""
    match node.op, node.args:
        case Op.LT, (zero, size) if zero.number == 0 and size.op is Op.ABS:
            return ~equal(size.args[0], 0)
        case ((Op.LE | Op.EQ), (size, zero)) | (Op.EQ, (zero, size)) if (
            zero.number == 0 and size.op is Op.ABS
        ):
            return equal(size.args[0], 0)
        case Op.OR, (a, b) if _opposed(a, b, Op.LT):
            return ~equal(*a.args)
        case Op.AND, (a, b) if _opposed(a, b, Op.LE):
            return equal(*a.args)
        case Op.SELECT, (outer, above, inner) if inner.op is Op.SELECT and _singles_out(outer, inner.args[0]):
            below, on = inner.args[1:] if inner.args[0].op is Op.LT else inner.args[:0:-1]
            return select(outer, above, select(equal(*outer.args), on, below))
    return None


def _opposed(a: Node, b: Node, op: Op) -> bool:
    return a.op is b.op is op and a.args == b.args[::-1]


def _singles_out(outer: Node, inner: Node) -> bool:
    """Whether, once `a < b` has failed, `inner` tells `a == b` from `a > b`."""
    return _opposed(outer, inner, Op.LT) or (
        outer.op is Op.LT and inner.op is Op.LE and outer.args == inner.args
    )
