"""Cheaper rules for float64 that works for float32, where some 20 bits can be given away.

A sum's error is bounded by a majorant: the same arithmetic on the sizes of its terms, one operation for each.
A relative error that varies is checked once against a constant, which then stands in for it.
"""

from dataclasses import replace

from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.passes.guard.estimate import Arithmetic, Estimate
from kgen.passes.guard.terms import Terms
from kgen.targets.machine import Machine

_MOST_GROWTH = 2.0**10  # of an error, in one step
_ALIKE = 8  # a term this much smaller than another is raised to it, which saves a multiplication


class CoarseArithmetic(Arithmetic):
    def __init__(self, m: Machine, budget: float) -> None:
        """A result may err by `budget` roundoffs."""
        super().__init__(m)
        self._budget = budget
        self._majorants: dict[Node, Terms] = {}  # by the size that each exceeds

    def bounded(self, error: Terms, source: Estimate) -> tuple[Terms, Node]:
        """Each such step may use up a part of the bits that are left."""
        if not error.weights:
            return super().bounded(error, source)
        before = max(self._majorant(source)[0], 1)
        most = min(before * min(_MOST_GROWTH, (self._budget / before) ** 0.4), self._budget)
        return Terms(most), self.upper_bound(error.at_most(most, self.m))

    def product(self, a: Estimate, b: Estimate, rounded: bool = True) -> Estimate:
        result = super().product(a, b, rounded)
        if not result.absolute:
            return result
        (first, p), (second, q) = (self._majorant(replace(x, relative=Terms())) for x in (a, b))
        weight, size = q.factored(self.m)
        roundoffs = first + second + first * second * self.roundoff
        return self._within(result, roundoffs, p.times(size, self.m) * weight)

    def total(
        self, a: Estimate, b: Estimate, value: Node, span: Range, is_fused: bool, cancels: bool
    ) -> Estimate:
        result = super().total(a, b, value, span, is_fused, cancels)
        if not result.absolute:
            return result
        (first, p), (second, q) = self._majorant(a), self._majorant(b)
        if is_fused and not (a.absolute or a.relative.weights) and a.value.op is Op.MUL:
            p = Terms.of(abs(a.value.args[0])).times(abs(a.value.args[1]), self.m)
        both = p + q
        largest = max(both.weights.values(), default=0)
        raised = {size: largest if each * _ALIKE > largest else each for size, each in both.weights.items()}
        weight, size = Terms(both.constant, raised).factored(self.m)
        return self._within(replace(result, relative=Terms()), max(first, second) + 1, Terms.of(size, weight))

    def _majorant(self, x: Estimate) -> tuple[float, Terms]:
        """A number of roundoffs, and a bound on the size. Their product bounds the error."""
        if not (x.absolute or x.relative.weights):
            return x.relative.constant, Terms.of(x.size)
        known = self._majorants.get(x.size, Terms())
        is_plain = not (x.relative.weights or x.absolute.constant or known.constant)
        if is_plain and known.weights.keys() == x.absolute.weights.keys():
            ratio = max(x.absolute.weights[size] / weight for size, weight in known.weights.items())
            return ratio + x.relative.constant, known
        error = self.error(x)
        roundoffs = max(1, error.constant, *error.weights.values())
        return roundoffs, error * (1 / roundoffs) | Terms.of(x.size)

    def _within(self, x: Estimate, roundoffs: float, majorant: Terms) -> Estimate:
        self._majorants[x.size] = majorant
        return replace(x, absolute=majorant * roundoffs)
