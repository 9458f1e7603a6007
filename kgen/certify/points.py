"""What the contract demands of a function of one variable at single floats, limits included."""

import math
from collections.abc import Sequence

import numpy as np

from kgen.certify import far
from kgen.certify.contract import Contract
from kgen.certify.reference import Reference, Samples
from kgen.ir.dtypes import Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.fused import Array
from kgen.ir.graph import walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.numerics import balls, limits
from kgen.plan.methods import Direct
from kgen.symbolic.conditionals import undefined
from kgen.symbolic.identities import for_reference
from kgen.targets.machine import Machine


class Points:
    def __init__(self, function: Node, m: Machine, contract: Contract) -> None:
        self.function, self._m, self._contract = function, Machine(m.dtype, m.target), contract
        self.reference = Reference(for_reference(function), undefined(function))
        self._limits: dict[float, float | None] = {}

    def samples(self, x: Floats, limits_at: Sequence[float] | None = None) -> Samples:
        """The exact values. At an infinity, a pole or a 0/0 they are the limits, at all or some points."""
        samples, finite, dtype = Samples.unknown(len(x)), np.isfinite(x), self._m.dtype
        samples[finite] = self.reference.sample({"x": x[finite]}, self._contract)
        for place in np.flatnonzero(
            ~samples.known & np.isin(x, x if limits_at is None else limits_at)
        ).tolist():
            if (limit := self.limit(float(x[place]))) is not None:
                value, none = np.array(dtype.round(limit)), np.array(0.0)
                unit = (
                    self._contract.unit(value, none)
                    if finite[place]
                    else np.array(dtype.tiny * dtype.epsilon)
                )
                samples[place] = Samples(value, none, unit if np.isfinite(value) else np.array(1.0), none)
        return samples

    def errors(self, x: Floats, got: Array) -> Floats:
        """In units. Infinite where the exact value could not be settled, unless there is none."""
        samples = self.samples(x)
        errors = self.reference.judge({"x": x}, samples, got, self._contract)
        free = np.isinf(x) | np.isin(
            x, [point for point, limit in self._limits.items() if limit is _NO_LIMIT]
        )
        return np.where(np.isnan(errors), np.where(free, 0, np.inf), errors)

    def limit(self, point: float) -> float | None:
        if point not in self._limits:
            self._limits[point] = self._limit(point)
        return None if self._limits[point] is _NO_LIMIT else self._limits[point]

    def written(self, point: float) -> float:
        """What the formula gives step by step."""
        kernel = Direct(self.function).kernel(var("x", self._m.dtype), self._m)
        return float(evaluate([kernel], {"x": np.array([point])}, self._m.target)[0][0])

    def _settles(self, infinity: float, limit: float) -> bool:
        """Whether the function stays near `limit` over many periods or steps, far out."""
        with balls.precision(256):
            ends = far.ends(self.function, *sorted(math.copysign(x, infinity) for x in (2.0**200, 2.0**201)))
            if math.isinf(limit):
                return bool(ends and all(math.copysign(1, limit) * end > 64 for end in ends))
            return bool(ends and all(abs(end - limit) <= 2.0**-40 * max(abs(limit), 1) for end in ends))

    def _limit(self, point: float) -> float | None:
        def curve(points: list[object]) -> list[object]:
            return self.reference.at({"x": points})

        if math.isinf(point):
            nodes = walk([self.function])
            asks = any(node.op is Op.CONST and node.value in (-math.inf, math.inf) for node in nodes)
            if asks and not math.isnan(written := self.written(point)):
                return written  # a formula that tests for infinity has said what it wants there
            found = limits.limit(curve, point, int(math.copysign(1, point)))
            if found is not None and (self.reference.periodic or self.reference.stepping):
                found = found if self._settles(point, found) else None  # a few values can agree by chance
            return math.nan if found is None and self.reference.periodic else found
        if abs(point) > _SINGULAR:
            return None
        sides = {limits.limit(curve, point, side) for side in (-1, 1)} - {None}
        if sides == {-math.inf, math.inf}:
            return written if math.isinf(written := self.written(point)) else math.inf
        return _NO_LIMIT if len(sides) == 2 else sides.pop() if sides else None


_NO_LIMIT = float("nan")  # the two sides differ. It is told from other NaNs by identity
_SINGULAR = 2.0**64  # beyond this, a value that cannot be settled is taken for too hard, and not for a 0/0
