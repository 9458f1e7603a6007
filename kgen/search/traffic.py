"""The inputs that a kernel is expected to see, which say how often a rare path is taken."""

from typing import Any

import numpy as np
from flint import arb

from kgen.ir.dtypes import FLOAT64, Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.plan.emit import emit
from kgen.plan.methods import Guarded
from kgen.plan.plan import Plan
from kgen.search.survey import Survey
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.stabilize import stabilize
from kgen.targets.cost import Chances, branch_cost, expected_cost, waiting


class Traffic:
    """A few normal distributions: standard ones, and ones on the formula's own scale."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.centre, self.scale = _natural_scale(survey.function)
        physical = abs(self.centre) > 8  # such as millivolts, which are nowhere near standard
        own = (3 if physical else 1.5) * self.scale
        kinds = [(0.0, 1.0), (0.0, 4.0), (self.centre, own), (self.centre, 30 * self.scale)]
        self._shares = np.array([0.05, 0.05, 0.6, 0.3] if physical else [0.5, 0.25, 0.2, 0.05])
        x = np.clip(survey.x, -1e30, 1e30)
        defined = ~(np.isnan(survey.samples.value) & survey.samples.known)
        masses = np.array(
            [_bell((x - centre) / spread) * np.gradient(x) * defined for centre, spread in kinds]
        )
        self._masses = masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
        self._below = np.pad(np.cumsum(self._masses, axis=1), ((0, 0), (1, 0))).T
        self._guarded = survey.m.target.costs.guarded[survey.m.dtype is FLOAT64] * survey.cost(
            survey.direct()
        )
        self._seen: dict[Node, Chances] = {}

    def mass(self, low: Any, high: Any) -> Chances:
        """The chance that an input lies between the bounds, which may be arrays, for each kind of input."""

        first, last = np.searchsorted(self.survey.x, low), np.searchsorted(self.survey.x, high, "right")
        mass: Chances = self._below[last] - self._below[first]
        return mass.clip(min=0)

    def mean(self, costs: Floats) -> Any:
        return (costs * self._shares).sum(axis=-1)

    def cost(self, plan: Plan, growing: bool = False) -> float:
        """On average. In a kernel for latency, the cycles from input to result count too.

        Remedies will lengthen the rare path of a `growing` plan, and its lanes may then be queued for less.
        """
        m, guarded = self.survey.m, self._guarded
        if isinstance(plan.usual, Guarded):
            return guarded
        root = emit(plan, m)
        costs = min((expected_cost(root, m, self.chances, long) for long in {False, growing}), key=self.mean)
        costs = costs + (waiting(root, m, self.chances) if m.latency else 0)
        for each in plan.intervals:
            if isinstance(each.method, Guarded):
                chances = self.mass(each.low, each.high) * (2 if plan.symmetry else 1)
                costs = costs + m.target.costs.guard + branch_cost(chances, costs, guarded, True, m)
        return float(self.mean(costs))

    def chances(self, mask: Node) -> Chances:
        if mask not in self._seen:
            self._seen[mask] = (self._masses * self.survey.run(mask, self.survey.x)).sum(axis=1)
        return self._seen[mask]


def _bell(z: Floats) -> Floats:
    """About exp(-z * z / 2), without libm."""
    y: Floats = np.maximum(1 - np.minimum(np.abs(z), 100) ** 2 / 512, 0)
    for _ in range(8):
        y = y * y
    return y


def _natural_scale(formula: Node) -> tuple[float, float]:
    """The centre and width of the widest call on a linear argument: -40 and 10 for exp((x + 40) / 10)."""
    found = [(1.0, 0.0)]
    for node in walk([formula]):
        if (
            node.op is Op.CALL
            and node.variables
            and not any(n.op is Op.CALL and n.variables for n in walk(node.args))
        ):
            slope = stabilize(differentiate(node.args[0], "x"))
            with balls.precision(64):
                offset, rate = (balls.evaluate([n], {"x": [arb(0)]})[n][0] for n in (node.args[0], slope))
                if not slope.variables and 1e-20 < abs(rate) < 1e20 and abs(offset) < 1e20:
                    found.append((float(1 / abs(rate)), float(-offset / rate)))
    scale, centre = max(found[1:] or found)
    return centre, scale
