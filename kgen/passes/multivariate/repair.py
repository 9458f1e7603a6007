"""Measure a formula of several operands on samples, and send the lanes that need it to wider arithmetic."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray

from kgen.approx import balls, sampling
from kgen.approx import functions as fn
from kgen.approx.contract import Contract
from kgen.approx.fit import Floats
from kgen.approx.reference import Reference
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.machine import Machine
from kgen.ir.node import Node, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import analyse
from kgen.ir.text import as_text
from kgen.passes.algebra import ADDITIVE
from kgen.passes.conditionals import undefined
from kgen.passes.expand import expand
from kgen.passes.multivariate.series import Singularity, find_singularities
from kgen.passes.rescale import rescale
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
        self.samples = self.reference.sample(self.points, contract)
        self.singularities = find_singularities(formula, contract.dtype)
        # Other kinds of 0/0, such as exp(-1/s**2)/s, are left as they are.
        place = reduce(or_, [each.place for each in self.singularities], truth(False))
        with balls.precision(128):
            columns = {name: list(map(arb, x.tolist())) for name, x in self.points.items()}
            on_one = np.array(balls.evaluate([place], columns)[place], bool)
        self.reference.fill_in_limits(self.samples, on_one, self.points, contract)

    def errors(self, got: NDArray[Any], excuse: bool) -> Floats:
        """With `excuse`, a few points beside multiple roots may be off by the bound times epsilon."""
        errors = self.samples.errors(np.broadcast_to(got, self.samples.value.shape))
        lenient = errors * self.samples.unit / self.contract.dtype.epsilon
        beside_roots = (
            (errors > self.contract.bound / 2) & (lenient <= self.contract.bound / 2) & (lenient < errors / 4)
        )
        return np.where(beside_roots, lenient, errors) if excuse and beside_roots.mean() <= 0.008 else errors


@dataclass(frozen=True)
class Outcome:
    node: Node
    notes: tuple[str, ...]
    errors: Floats


def repair(formula: Node, steps: Mapping[Node, Node], cloud: Cloud, m: Machine) -> Outcome:
    """The first candidate that passes, or that with the fewest misses. `steps` is the plain expansion."""
    bound = cloud.contract.bound

    def run(node: Node) -> NDArray[Any]:
        return evaluate([node], cloud.points, m.target)[0]

    fast = steps[formula]
    guard: tuple[str, ...] = ()
    if m.dtype is FLOAT32 and _may_leave_range(formula, steps):
        operands = {var(name): var(name, m.dtype) for name in formula.variables}
        ordinary = (abs(fast) >= m.dtype.tiny) & (abs(fast) <= m.dtype.max)
        fast = m.rarely(~ordinary, widen(formula, m, operands), fast)
        guard = ("where the result is 0 or not finite: twice the precision",)
    got = run(fast)
    tried = [Outcome(fast, guard, cloud.errors(got, excuse=True))]
    if cloud.errors(got, cloud.reference.periodic).max() <= 0.9 * bound:
        return tried[0]
    extreme = ~(abs(fast) < math.inf) | _underflows(steps, m)
    doubts = [(extreme, "where a step overflows or underflows")]
    doubts += [
        (extreme | _cancels(steps, 2.0**-bits, m), f"where a sum loses {bits} bits") for bits in (6, 4, 2, 1)
    ]
    doubts.append((truth(True, m.dtype), "everywhere"))
    lanes = [run(doubt) for doubt, _ in doubts]
    for slow, how, notes in _remedies(formula, cloud.singularities, m):
        careful = run(slow)
        for (doubt, where), doubted in zip(doubts, lanes, strict=True):
            mixed = np.where(doubted, careful, got)
            tried.append(
                Outcome(
                    m.rarely(doubt, slow, fast),
                    (*guard, f"{where}: {how}", *notes),
                    cloud.errors(mixed, excuse=True),
                )
            )
            # A formula that cancels has a long tail of errors, which the samples only begin to show.
            if cloud.errors(mixed, cloud.reference.periodic).max() <= 0.65 * bound:
                return tried[-1]
    return min(tried, key=lambda outcome: ((outcome.errors > bound).sum(), outcome.errors.max()))


def _may_leave_range(formula: Node, steps: Mapping[Node, Node]) -> bool:
    """Whether a product can overflow or underflow and then be brought back, as m * M does in G * m * M / r**2.

    Physical units reach such sizes, and the samples do not.
    """
    products: dict[Node, bool] = {}  # whether a node has the size of a product
    for node in walk([formula]):
        inherited = any(products[arg] for arg in node.args)
        repaired = not all(arg in steps for arg in node.args)  # a part, which holds for all of its inputs
        if node.op is Op.CALL:
            if inherited and node in steps and node.value in (fn.sqrt, fn.rsqrt, fn.cbrt, fn.log, fn.power):
                return True
            products[node] = False
        elif node.op in (Op.MUL, Op.DIV) and not repaired and all(map(_sizeable, node.args)):
            a, b = node.args
            if (products[a] and b not in a.args) or (products[b] and a not in b.args):
                return True
            products[node] = True
        else:
            products[node] = inherited and not repaired and not node.is_condition
    return False


def _sizeable(node: Node) -> bool:
    return bool(node.variables) or not 2**-20 < abs(balls.constant(node)) < 2**20


def _remedies(
    formula: Node, singularities: list[Singularity], m: Machine
) -> Iterator[tuple[Node, str, list[str]]]:
    """The least code first."""
    narrow = m.dtype is FLOAT32
    if not narrow and len(walk([formula])) > _MOST_NODES_IN_PAIRS:
        return
    operands = {var(name): var(name, m.dtype) for name in formula.variables}

    wide = replace(m, dtype=FLOAT64)
    notes = [f"near {as_text(each.place)}: a series" for each in singularities]
    for remedy, how in [(carry, "rounding errors carried along"), (widen, "twice the precision")][narrow:]:
        for spelling in dict.fromkeys([formula, rescale(formula)]):
            slow = remedy(spelling, m, operands)
            for each in singularities:
                near = expand(each.near, wide, {name: wide.convert(x) for name, x in operands.items()})
                slow = select(m.convert(near), (widen if narrow else carry)(each.series, m, operands), slow)
            yield slow, how + ("" if spelling is formula else ", with exponents kept apart"), notes


def _underflows(steps: Mapping[Node, Node], m: Machine) -> Node:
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
