"""Measure a formula of several operands on samples, and send the lanes that need it to wider arithmetic."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from kgen.approx import sampling
from kgen.approx.contract import Contract
from kgen.approx.fit import Floats
from kgen.approx.reference import Reference
from kgen.ir.dtypes import FLOAT32
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.machine import Machine
from kgen.ir.node import Node, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import analyse
from kgen.passes.algebra import ADDITIVE
from kgen.passes.conditionals import undefined
from kgen.passes.expand import expand
from kgen.passes.multivariate.series import find_singularities
from kgen.passes.widen import carry, widen

_MOST_SAMPLES = 2500
_MOST_NODES_IN_PAIRS = 400


class Cloud:
    """Exact values at scattered points. `steps` bounds the operations that finding them may take."""

    def __init__(self, formula: Node, contract: Contract, steps: int, seed: int = 0) -> None:
        self.contract, self.reference = contract, Reference(formula, undefined(formula))
        names = sorted(formula.variables)
        count = min(max(steps // (self.reference.size * (len(names) + 1)), 4), _MOST_SAMPLES)
        self.points = sampling.cloud(names, contract.dtype, count, seed)
        self.samples = self.reference.sample_with_limits(self.points, contract)

    def errors(self, got: np.ndarray, excuse: bool) -> Floats:
        """With `excuse`, a few points beside multiple roots may be off by the bound times epsilon."""
        errors = self.samples.errors(np.broadcast_to(got, self.samples.value.shape))
        with np.errstate(invalid="ignore"):
            lenient = errors * self.samples.unit / self.contract.dtype.epsilon
        beside_roots = (errors > self.contract.bound) & (lenient <= self.contract.bound)
        return np.where(beside_roots, lenient, errors) if excuse and beside_roots.mean() <= 0.005 else errors


@dataclass(frozen=True)
class Outcome:
    node: Node
    notes: tuple[str, ...]
    errors: Floats


def repair(formula: Node, steps: Mapping[Node, Node], cloud: Cloud, m: Machine) -> Outcome:
    """The first candidate that passes, or else the one with the fewest misses. `steps` is the plain expansion."""
    contract, tried = cloud.contract, []
    for node, notes in _candidates(formula, steps, m):
        (got,) = evaluate([node], cloud.points, m.target)
        tried.append(Outcome(node, notes, cloud.errors(got, excuse=True)))
        if cloud.errors(got, cloud.reference.periodic).max() <= contract.bound:
            return tried[-1]
    return min(tried, key=lambda outcome: (outcome.errors > contract.bound).sum())


def _candidates(
    formula: Node, steps: Mapping[Node, Node], m: Machine
) -> Iterator[tuple[Node, tuple[str, ...]]]:
    fast = steps[formula]
    yield fast, ()
    if m.dtype is not FLOAT32 and len(walk([formula])) > _MOST_NODES_IN_PAIRS:
        return
    operands = {var(name): var(name, m.dtype) for name in formula.variables}
    singularities = find_singularities(formula, m.dtype)
    notes = tuple(f"near {each.place}: a series" for each in singularities)
    extreme = ~(abs(fast) < math.inf) | _underflows(steps, m)
    doubts = [(extreme, "a step overflows or underflows")]
    doubts += [(extreme | _cancels(steps, 2.0**-bits, m), f"a sum loses over {bits} bits") for bits in (5, 2)]
    remedies = [(carry, "rounding errors carried along")] if m.dtype is not FLOAT32 else []
    for remedy, how in [*remedies, (widen, "twice the precision")]:
        if m.dtype is FLOAT32:
            slow = widen(
                reduce(lambda y, each: select(each.near, each.series, y), singularities, formula), m, operands
            )
        else:
            slow = remedy(formula, m, operands)
            for each in singularities:
                slow = select(expand(each.near, m, operands), carry(each.series, m, operands), slow)
        for doubt, why in doubts:
            yield m.rarely(doubt, slow, fast), (f"where {why}: {how}", *notes)
        yield slow, (f"everywhere: {how}", *notes)


def _underflows(steps: Mapping[Node, Node], m: Machine) -> Node:
    """Whether a function's result or a divisor has left the normal numbers, with the rest of the formula to come."""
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


def _cancels(steps: Mapping[Node, Node], share: float, m: Machine) -> Node:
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
