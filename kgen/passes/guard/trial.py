"""Guesses at what a guard costs, from everyday inputs. A wrong guess costs speed, and never accuracy."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kgen.ir.dtypes import Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.targets.machine import Machine

_POINTS = 256


class Trial:
    """Some results on everyday inputs. `varying` is the operand that takes either sign."""

    def __init__(
        self, values: Sequence[Node], m: Machine, ranges: Mapping[Node, Range], varying: str
    ) -> None:
        self._values, self._m, self._ranges, self._varying = values, m, ranges, varying

    def failures(self, masks: Sequence[Node]) -> list[float]:
        """For each mask, the share of the inputs with finite results at which it does not hold."""
        roots = [*masks, *self._values]
        names = frozenset().union(*(root.variables for root in roots))
        points = {n: _everyday(n, self._ranges.get(var(n), Range()), n == self._varying) for n in names}
        results = [np.broadcast_to(each, _POINTS) for each in evaluate(roots, points, self._m.target)]
        is_inside = np.isfinite(results[len(masks) :]).all(axis=0)
        is_inside |= not is_inside.any()
        return [float((~held[is_inside]).mean()) for held in results[: len(masks)]]

    def work(self, masks: Iterable[Node]) -> int:
        """The operations of the results and these masks, where one on wider lanes counts twice."""
        nodes = walk([*self._values, *masks])
        needed = {*self._values, *masks}
        for node in reversed(nodes):
            if node in needed:
                needed.update(node.args[::2] if node.op is Op.RARELY else node.args)
        return sum(1 + (node.dtype is not self._m.dtype) for node in needed if node.args)


def _everyday(name: str, span: Range, is_signed: bool) -> Floats:
    """Trial values of an operand: its declared range, or else numbers near 1."""
    low, high = (-3.0, 3.0) if is_signed else (0.25, 2.0)
    low = max(span.low, min(low, span.high - 2))
    low, high = (
        (span.low, span.high)
        if span.high - span.low < math.inf
        else (low, min(span.high, max(high, low + 2)))
    )
    draw = random.Random(name)
    return np.array([draw.uniform(low, high) for _ in range(_POINTS)])
