"""Lower a function of one variable: a whole output, or a part of a larger formula."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kgen.certify.contract import Contract
from kgen.functions.special import NOT_WORTH_A_FIT
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import fold, rebuild, walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.passes.guard import guarded
from kgen.plan.emit import emit
from kgen.plan.methods import Guarded
from kgen.search.choose import choose
from kgen.targets.machine import Machine

_NEAR = np.linspace(-2.9, 2.9, 30)  # a factor that is not proved here is of no use
LARGEST_PART = 1500  # nodes; larger functions of one variable are treated like those of several


@dataclass(frozen=True)
class Output:
    """A kernel node, how it was made, and the bound on its error in units, which is greatest at `point`."""

    node: Node
    notes: tuple[str, ...] = ()
    error: float = 0
    point: dict[str, float] | None = None
    samples: int = 0


def lower_univariate(function: Node, argument: Node, m: Machine, contract: Contract) -> Output | None:
    """`function`, a formula in `x`, at the kernel node `argument`. None if the caller is to compute it."""
    if len(walk([function])) > LARGEST_PART or (contract.inner and not _worth_a_search(function)):
        return None
    if any(node.op is Op.CALL and node.value in NOT_WORTH_A_FIT for node in walk([function])):
        return None
    choice = _chosen(function, Machine(m.dtype, m.target, m.latency, relaxed=not contract.bare), contract)
    plan, findings, x = choice.plan, choice.findings, var("x", m.dtype)
    needs_guard = any(isinstance(each.method, Guarded) for each in plan.intervals)
    own, unproved = replace(m, ranges={}, labels={}), None
    if needs_guard:  # a factor leaves those lanes to the guard of its product
        unproved = m.const(math.nan) if contract.inner else guarded([function], [contract], own)[0]
    kernel = emit(plan, own, unproved)
    if contract.inner and needs_guard and not np.isfinite(evaluate([kernel], {"x": _NEAR}, m.target)).all():
        return None
    nodes = fold([kernel], rebuild, {x: argument})
    m.labels.update({nodes[node]: label for node, label in own.labels.items() if node in nodes})

    worst = max(findings, key=lambda finding: finding.error)
    notes = tuple(map(str, [plan.symmetry, *findings] if plan.symmetry else findings))
    point = {argument.value: worst.point} if argument.op is Op.VAR else None
    return Output(
        nodes[kernel], notes, worst.error, point, sum(each.proved + each.enumerated for each in findings)
    )


# A value's plan and its derivative's also serve `vjp`, `value_and_grad` and an export.
_chosen = lru_cache(maxsize=256)(choose)


def _worth_a_search(function: Node) -> bool:
    """Sums, products, choices and steps are as well computed along with the rest of a formula."""
    nodes = walk([function])
    calls = [node for node in nodes if node.op is Op.CALL and node.variables]
    divides = any(node.op is Op.DIV and node.args[1].variables for node in nodes)
    return (bool(calls) or (divides and len(nodes) > 5)) and not any(call.value.jumps for call in calls)
