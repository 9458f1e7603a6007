"""Error bounds as sums of constants times sizes. They become operations only when they have to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.targets.machine import Machine

_ALIKE = 0.7  # a weight this near to a larger one takes that one's place, if it saves a multiplication
_DUST = 2.0**-40  # what adding weights in another order may leave


@dataclass(frozen=True)
class Terms:
    """constant + the sum of weight * size, where sizes are kernel nodes that are never negative."""

    constant: float = 0
    weights: dict[Node, float] = field(default_factory=dict)

    @staticmethod
    def of(size: Node, weight: float = 1) -> Terms:
        if size.number is not None or not weight:
            return Terms(float(size.number or 0) * weight)
        return Terms(0, {size: weight})

    def __bool__(self) -> bool:
        return bool(self.constant or self.weights)

    def __add__(self, other: Terms | float) -> Terms:
        if not isinstance(other, Terms):
            return Terms(self.constant + other, self.weights)
        return Terms(self.constant + other.constant, {s: a + b for s, a, b in self._beside(other)})

    def __or__(self, other: Terms) -> Terms:
        """A bound on both."""
        return Terms(max(self.constant, other.constant), {s: max(a, b) for s, a, b in self._beside(other)})

    def __mul__(self, factor: float) -> Terms:
        if not (factor and self):
            return Terms()
        constant = self.constant and self.constant * factor
        return Terms(constant, {size: weight * factor for size, weight in self.weights.items()})

    def less(self, part: Terms) -> Terms | None:
        """Without some of its varying terms. None if it does not have them."""
        weights = {size: a - b for size, a, b in self._beside(part)}
        if min(weights.values()) < -_DUST:
            return None
        return Terms(self.constant, {size: weight for size, weight in weights.items() if weight > _DUST})

    def times(self, size: Node, m: Machine) -> Terms:
        if size.number is not None or not self:
            return self * float(size.number or 0)
        weight, node = self.factored(m)
        return Terms.of(node * size, weight)

    def factored(self, m: Machine) -> tuple[float, Node]:
        """A weight and a node, whose product is no less than the sum."""
        if not self.weights:
            return self.constant, m.const(1)
        terms = sorted(self.weights.items(), key=lambda term: (-term[1], term[0].digest))
        largest = terms[0][1]
        total = m.const(self.constant and max(self.constant / largest, m.dtype.tiny))
        # Terms of few operands come first, since those can often be taken out of the loop.
        for size, weight in sorted(terms, key=lambda term: (len(term[0].variables), term[0].op is Op.MUL)):
            is_fused = size.op is Op.MUL and weight >= _ALIKE * largest
            total = (
                m.fma(size.args[0], size.args[1], total)
                if is_fused
                else m.fma(size, max(_share(weight, largest, total), m.dtype.tiny), total)
            )
        return largest, total

    def node(self, m: Machine) -> Node:
        weight, node = self.factored(m)
        return node * weight

    def at_most(self, limit: Node | float, m: Machine) -> Node:
        """The mask of that test, which is false for NaN."""
        if not isinstance(limit, Node):
            weight, node = Terms(0, self.weights).factored(m)
            return node <= (limit - self.constant) / weight if weight else m.const(self.constant) <= limit
        return self.node(m) <= limit

    def _beside(self, other: Terms) -> Iterable[tuple[Node, float, float]]:
        return ((s, self.weights.get(s, 0), other.weights.get(s, 0)) for s in self.weights | other.weights)


def _share(weight: float, largest: float, total: Node) -> float:
    return 1 if total.number == 0 and weight >= _ALIKE * largest else weight / largest
