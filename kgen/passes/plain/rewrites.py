"""Small changes to a formula that keep a step from overflowing, or from dividing 0 by 0."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import permutations

from kgen.functions import sigmoid
from kgen.functions.common import argument
from kgen.ir.dtypes import DType
from kgen.ir.graph import rebuild, rewrite, substitute, walk
from kgen.ir.node import Node, const, equal, isnan, maximum, select, var
from kgen.ir.ops import Op
from kgen.ir.ranges import analyse
from kgen.passes.plain.program import clipped, silu
from kgen.symbolic.algebra import scaled, split
from kgen.symbolic.series import series_at_singularities

_TERMS = 4
_STEP = 2.0**-18  # its square is still far above the rounding of float64
_NEAR = 2.0**-6


def small_factors_first(formula: Node) -> Node:
    """x * erfc(u) / 2 overflows before its result does, and x * (erfc(u) / 2) does not."""
    nodes = walk([formula])
    uses = Counter(arg for node in nodes for arg in node.args)
    done: dict[Node, Node] = {}
    for node in nodes:
        done[node] = rebuild(node, [done[arg] for arg in node.args])
        factor, rest = split(node)
        if factor in (0, 1) or rest.op not in (Op.MUL, Op.DIV) or uses[rest] != 1:
            continue
        a, b = (done[arg] for arg in rest.args)
        if rest.op is Op.MUL:
            a, b = sorted((a, b), key=lambda arg: (bool(arg.variables), arg.op is not Op.CALL))
        if rest.op is Op.DIV and not b.variables:  # constants such as sqrt(2) join the factor
            done[node] = a / (b / factor)
        elif rest.op is Op.MUL and (not a.variables or 2**-20 < abs(factor) < 1):
            done[node] = scaled(a, factor) * b
    return done[formula]


def with_finite_arguments(formula: Node, dtype: DType) -> Node:
    """A call's argument stops short of infinity, where sin would be NaN, as would u * exp(-u)."""
    nodes = walk([formula])
    ranges, top = analyse([formula]), dtype.max / 16
    arguments = {split(node.args[0])[1] for node in nodes if node.op is Op.CALL and node.value.arity == 1}
    done: dict[Node, Node] = {}
    for node in nodes:
        done[node] = rebuild(node, [done[arg] for arg in node.args])
        if node in arguments and node.args and node.variables and not ranges[node].within(-top, top):
            done[node] = clipped(done[node], -top, top)
    return done[formula]


def with_absorbing_zeros(formula: Node) -> Node:
    """0 * inf and 0 / 0 become 0, which is the limit of x * log(x) and the slope at the tip of a cone."""

    def rule(node: Node) -> Node | None:
        if node.op not in (Op.MUL, Op.DIV) or not all(arg.variables for arg in node.args):
            return None
        a, b = node.args
        if node.op is Op.DIV:
            return select(equal(a, 0) & equal(b, 0), 0, node)
        return None if a is b else select(isnan(node) & ~isnan(a) & ~isnan(b), 0, node)

    return rewrite(formula, rule)


def stepping_off(formula: Node) -> Node:
    """For float64: at a 0/0, the mean of two values beside it, if those agree.

    The two do not lie quite opposite, so that a limit which depends on the direction stays NaN.
    """
    operands, sides = [var(name) for name in sorted(formula.variables)], []
    for step, spread in ((_STEP, 1.4), (-_STEP, 1.5)):
        weights = [step * spread ** (place % 4) / (1 + place // 4) for place in range(len(operands))]
        moved = {
            x: x + weight * select(equal(x, 0), 1, x) for x, weight in zip(operands, weights, strict=True)
        }
        sides.append(substitute(formula, moved))
    a, b = sides
    agree = abs(a - b) <= 2.0**-9 * maximum(const(1), abs(a))
    return select(isnan(formula) & agree, (a + b) / 2, formula)


def with_silu(formula: Node) -> Node:
    """u * sigmoid(u) as one operation, where nothing else needs that sigmoid."""
    uses = Counter(arg for node in walk([formula]) for arg in node.args)

    def rule(node: Node) -> Node | None:
        pairs = permutations(node.args) if node.op is Op.MUL else ()
        return next((silu(u) for u, gate in pairs if argument(gate, sigmoid) is u and uses[gate] == 1), None)

    return rewrite(formula, rule)


def series_of(spellings: Sequence[Node], tolerance: float) -> list[tuple[Node, Node]]:
    """Taylor series at the places where a formula is 0/0, each after the condition under which it serves.

    How near is near enough depends on the other operands, so the series' last term tells when it runs.
    """
    places = {
        frozenset([variable, root]): (variable, root, terms)
        for formula in spellings
        for variable, root, terms in series_at_singularities(formula, _TERMS + 1)
    }
    found = []
    for variable, root, terms in places.values():
        t = variable - root
        terms = terms[:_TERMS] if terms[:_TERMS][-1].number != 0 else terms
        last = math.prod([t] * (len(terms) - 1), start=terms[-1])
        converges = abs(last) <= tolerance * maximum(const(1), abs(terms[0]))
        found.append(((abs(t) < _NEAR) & converges, reduce(lambda y, term: y * t + term, reversed(terms))))
        found.append((equal(t, 0), terms[0]))
    return found
