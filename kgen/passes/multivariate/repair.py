"""Measure a formula of several operands on samples, and send the lanes that need it to wider arithmetic."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgen.ir.dtypes import FLOAT32, FLOAT64, Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.node import Node, isnan, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.text import as_text
from kgen.passes.multivariate.cloud import Cloud
from kgen.passes.multivariate.doubts import cancels, out_of_range, underflows
from kgen.plan.expand import expand
from kgen.plan.widen import carry, remedies, widen
from kgen.symbolic.series import Singularity
from kgen.targets.machine import Machine

_MOST_NODES_IN_PAIRS = 400


@dataclass(frozen=True)
class Outcome:
    node: Node
    notes: tuple[str, ...]
    errors: Floats


def repair(formula: Node, steps: Mapping[Node, Node], cloud: Cloud, m: Machine) -> Outcome:
    """The first candidate that passes, or that with the fewest misses. `steps` is the plain expansion."""
    bound, fast, guard = cloud.contract.bound, steps[formula], []
    operands = {var(name): var(name, m.dtype) for name in formula.variables}

    def run(node: Node) -> NDArray[Any]:
        return evaluate([node], cloud.points, m.target)[0]

    if m.dtype is FLOAT32 and (lost := out_of_range(formula, steps, m)).op is not Op.TRUTH:
        wide = widen(formula, m, operands)  # it lacks the limits that the parts have, as x * log(x / y) at 0
        fast = m.rarely(lost, select(isnan(wide), fast, wide), fast)
        guard = ["where a product leaves the range: twice the precision"]
    got = run(fast)
    tried = [Outcome(fast, tuple(guard), cloud.errors(got, excuse=True))]
    if cloud.errors(got, cloud.reference.periodic).max() <= 0.9 * bound:
        return tried[0]

    extreme = ~(abs(fast) < math.inf) | underflows(steps, m)
    doubts = {"where a step overflows or underflows": extreme}
    doubts |= {f"where a sum loses {n} bits": extreme | cancels(steps, 2.0**-n, m) for n in (6, 4, 2, 1)}
    doubts["everywhere"] = truth(True, m.dtype)
    lanes = dict(zip(doubts, evaluate([*doubts.values()], cloud.points, m.target), strict=True))
    series = [f"near {as_text(each.place)}: a series" for each in cloud.singularities]
    for slow, how in _careful(formula, operands, cloud.singularities, m):
        careful = run(slow)
        for where, doubt in doubts.items():
            mixed, notes = np.where(lanes[where], careful, got), (*guard, f"{where}: {how}", *series)
            tried.append(Outcome(m.rarely(doubt, slow, fast), notes, cloud.errors(mixed, excuse=True)))
            # A formula that cancels has a long tail of errors, which the samples only begin to show.
            if cloud.errors(mixed, cloud.reference.periodic).max() <= 0.65 * bound:
                return tried[-1]
    return min(tried, key=lambda outcome: ((outcome.errors > bound).sum(), outcome.errors.max()))


def _careful(
    formula: Node, operands: Mapping[Node, Node], singularities: list[Singularity], m: Machine
) -> Iterator[tuple[Node, str]]:
    """Each remedy with the series that stand in for it beside the singularities."""
    narrow, wide = m.dtype is FLOAT32, replace(m, dtype=FLOAT64)
    if not narrow and len(walk([formula])) > _MOST_NODES_IN_PAIRS:
        return
    for remedy in remedies(formula):
        if remedy.doubled or not narrow:  # in float32, doubling is the cheaper of the two
            slow = remedy.build(m, operands)
            for each in singularities:
                near = expand(each.near, wide, {name: wide.convert(x) for name, x in operands.items()})
                slow = select(m.convert(near), (widen if narrow else carry)(each.series, m, operands), slow)
            yield slow, str(remedy)
