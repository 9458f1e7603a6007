"""Functions of one variable that are too long or too many to search. They take the guarded path together."""

import math
from collections.abc import Sequence

import numpy as np

from kgen.certify.points import Points
from kgen.ir.graph import substitute, walk
from kgen.ir.kernel import Request
from kgen.ir.node import Node, select, var
from kgen.ir.ops import Op
from kgen.passes.prepare import contract_of, prepared
from kgen.plan.program import X
from kgen.targets.machine import Machine

_MOST_SEARCHES = 24  # each takes a tenth of a second or more
_LONGEST_SEARCHED, _SLOW_CALL = 450, 15  # nodes, and how many a wave or a power counts for


def unsearched(request: Request) -> set[Node]:
    """Among the formulas. Their derivatives go the same way, and so a value's bits never depend on those."""
    contracts = {formula: contract_of(formula, (), request) for formula in request.formulas}
    own = [
        formula
        for formula, each in contracts.items()
        if formula.variables and not (each.several or each.bare)
    ]
    if len(set(map(_in_x, own))) > _MOST_SEARCHES:
        return set(own)
    return {formula for formula in own if _length(formula) > _LONGEST_SEARCHED}


def with_limits(y: Node, formula: Node, names: Sequence[str], request: Request, m: Machine) -> Node:
    """`y`, but at the infinities, of whose limits the guarded path knows nothing."""
    body, contract = prepared(formula, names, request)
    if len(body.variables) != 1:
        return y
    x, points = var(min(body.variables), m.dtype), Points(_in_x(body), m, contract)
    samples = points.samples(np.array([-math.inf, math.inf]))
    if not samples.known.any() or np.isnan(samples.value).all():
        return y
    below, above = map(m.const, samples.value.tolist())
    return select(abs(x) >= math.inf, select(x < 0, below, above), y)


def _length(formula: Node) -> int:
    nodes = walk([formula])
    calls = [node.value for node in nodes if node.op is Op.CALL and node.variables]
    return len(nodes) + _SLOW_CALL * sum(call.periodic or call.arity > 1 for call in calls)


def _in_x(formula: Node) -> Node:
    return substitute(formula, {var(name): X for name in formula.variables})
