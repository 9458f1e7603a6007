"""Exact values of a formula as the user wrote it, and of its derivatives as difference quotients.

Nothing here uses an identity or a derivative rule, so a wrong one shows as a miss.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from kgen.certify.contract import Contract
from kgen.certify.reference import Reference, Samples
from kgen.functions.markers import with_slope
from kgen.ir.dtypes import Floats
from kgen.ir.graph import rebuild, rewrite, walk
from kgen.ir.node import Node, equal, minimum, select, truth, var
from kgen.ir.ops import Op
from kgen.symbolic.conditionals import bind, round_thresholds

_STEPS = (Fraction(1, 2**64), Fraction(1, 2**72))


def errors_as_written(
    formula: Node,
    names: Sequence[str],
    constants: Sequence[tuple[str, Node]],
    points: Mapping[str, Floats],
    got: Floats,
    contract: Contract,
) -> Floats:
    """Of a derivative by `names`, in units. NaN where the formula is 0/0, undefined or too sensitive."""
    formula = rewrite(formula, lambda node: _spelt_out(node) if node.value is with_slope else None)
    found: list[tuple[Reference, Samples]] = []
    for step in _STEPS[: 1 + bool(names)]:
        quotient = formula
        for name in names:
            quotient = _difference(quotient, var(name), step)
        reference = Reference(round_thresholds(bind(quotient, constants), contract.dtype), truth(False))
        found.append((reference, reference.sample(points, contract)))
    (_, coarse), (reference, fine) = found[0], found[-1]
    converged = np.abs((coarse.value - fine.value) + (coarse.excess - fine.excess)) <= fine.unit / 64
    return np.where(converged & coarse.known, reference.judge(points, fine, got, contract), np.nan)


def _spelt_out(call: Node) -> Node:
    definition: Node = call.value.definition(*call.args)
    return definition


def _difference(formula: Node, x: Node, share: Fraction) -> Node:
    """A central one, so `abs` has the slope 0 at 0, and `max` splits a tie."""
    step = share * select(equal(x, 0), 1, minimum(abs(x), 1))
    return (_moved(formula, x, step) - _moved(formula, x, -step)) / (2 * step)


def _moved(formula: Node, x: Node, step: Node) -> Node:
    """At x + step, but on the arms that x takes. What is detached, or a staircase, stays where it is."""
    moved = {x: x + step}
    for node in walk([formula]):
        if node not in moved:
            is_step = node.jumps and not any(node.value.partials(*node.args))
            stays = node.op in (Op.DETACH, Op.LT, Op.LE) or is_step
            moved[node] = node if stays else rebuild(node, [moved[arg] for arg in node.args])
    return moved[formula]
