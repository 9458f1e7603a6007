"""What an output is where one operand is exactly 0, and a step divides by it or takes its logarithm or power.

Real data is full of such zeros: no dose, no time left, no counts. Found when compiling, the limits cost a
few operations. Otherwise each takes wide balls.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import cache, reduce
from operator import and_, or_

from kgen import functions as fn
from kgen.ir.function import Function
from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, const, select, truth, var
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.symbolic import hazards
from kgen.symbolic.algebra import Product
from kgen.symbolic.asymptotics import Approach, NoLeadingTermError, UnknownSignError
from kgen.symbolic.conditionals import causes_of_nan
from kgen.symbolic.series import vanishes
from kgen.symbolic.spellings import Spellings

_MOST_TRIALS = 32  # for one output and operand
_MOST_NODES = 300


def singular_operands(formulas: Iterable[Node]) -> list[Node]:
    """Those whose zero puts some step at a pole, or at the edge of its domain."""
    nodes, edges = walk(formulas), set[Node]()
    for node in nodes if len(nodes) <= _MOST_NODES else ():
        if node.op is Op.DIV:
            edges.update(Product.of(node.args[1]).powers)
        elif node.op is Op.CALL and _ends_at_zero(node.value):
            edges.update(Product.of(node.args[0]).powers)
    names = {
        name
        for edge in edges
        for name in edge.variables
        if vanishes(substitute(edge, {var(name): const(0)}), True)
    }
    return [var(name) for name in sorted(names)]


@cache
def _ends_at_zero(record: Function) -> bool:
    just_below = const(Fraction(-1, 2**100)), const(Fraction(1, 3))
    return bool(record.undefined) and not balls.constant(record(*just_below[: record.arity])).is_finite()


def limits_at_zero(spellings: Spellings, x: Node) -> dict[Node, Node]:
    """Formulas for the output where `x` is 0, each with a condition on the others under which it is right."""
    causes = causes_of_nan(hazards.with_positive_bases(spellings.original), False)
    causes = [each for each in causes if x.value in each.variables]
    found, pending = defaultdict(list), [dict[Node, int]()]
    for _ in range(_MOST_TRIALS):
        if not pending:
            break
        signs = pending.pop()
        try:
            limit, conditions = _limit(spellings, causes, x, signs)
            found[limit].append(frozenset([*conditions, *(each * sign > 0 for each, sign in signs.items())]))
        except UnknownSignError as error:
            pending += [signs | {error.formula: sign} for sign in (-1, 1)]
        except NoLeadingTermError:
            pass
    return {limit: _any_of(cases) for limit, cases in found.items()}


def _limit(
    spellings: Spellings, causes: list[Node], x: Node, signs: Mapping[Node, int]
) -> tuple[Node, set[Node]]:
    """The sides on which the formula is defined must agree, unless this is a pole."""
    hidden = [each for each in spellings.hidden if x.value in each.variables]
    limits, conditions = [], {~each for each in spellings.hidden if each not in hidden}
    for side in (1, -1):
        approach = Approach(x, side, signs)
        if not (side < 0 and _is_outside(approach, causes)):
            if any(map(approach.holds, hidden)):
                raise NoLeadingTermError
            limits.append(approach.limit(spellings.quick))
        conditions |= {abs(each) < math.inf for each in approach.finite if each.variables}
        conditions |= {abs(each) > 0 for each in approach.nonzero if each.variables and each not in signs}
    if limits[0] is limits[-1]:
        return limits[0], conditions
    if all(each.number in (math.inf, -math.inf) for each in limits):
        return select(fn.copysign(1, x) > 0, *limits), conditions
    raise NoLeadingTermError


def _is_outside(approach: Approach, causes: list[Node]) -> bool:
    for cause in causes:
        try:
            if approach.holds(cause, at_zero_too=False):
                return True
        except NoLeadingTermError:
            pass
    return False


def _any_of(cases: list[frozenset[Node]]) -> Node:
    def all_of(conditions: Iterable[Node]) -> Node:
        return reduce(and_, sorted(conditions, key=lambda each: each.digest), truth(True))

    common = frozenset.intersection(*cases)
    return all_of(common) & reduce(or_, [all_of(each - common) for each in cases])
