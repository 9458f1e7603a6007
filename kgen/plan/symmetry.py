"""A function with f(x) = sign * f(-x) + slope * x + offset need only be computed on one side of zero."""

import math
from dataclasses import dataclass

from kgen.ir.node import Node, apply, maximum, minimum, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.targets.machine import Machine


@dataclass(frozen=True)
class Symmetry:
    sign: int
    slope: float = 0
    offset: float = 0
    side: int = 1  # the one that is computed: where the function is smaller, so that mirroring cannot cancel
    positive: bool = False  # whether the function is never negative there

    def __str__(self) -> str:
        return f"by symmetry, only x {'>=' if self.side > 0 else '<='} 0 is computed"

    @property
    def computed(self) -> Range:
        return Range(0, math.inf) if self.side > 0 else Range(-math.inf, 0)

    def reflect(self, x: Node) -> Node:
        """`x` or its opposite, whichever lies on the computed side."""
        return abs(x) if self.side > 0 else apply(Op.BIT_OR, x, -0.0)

    def mirror(self, y: Node, x: Node, m: Machine, early: bool) -> Node:
        """The program for f(-x), given that for y = f(x). It rounds just as `restore` does."""
        if self.sign > 0:
            return m.fma(-x, self.slope, y) if self.slope else y
        if early and _ends_in_fma(y):
            return m.fma(y.args[0], -y.args[1], self.offset - y.args[2])
        return self.offset - y if self.offset else -y

    def restore(self, y: Node, x: Node, m: Machine, early: bool = False) -> Node:
        """The kernel for f(x), given that for y = f(reflect(x))."""
        if self.sign > 0:
            return m.fma((minimum if self.side > 0 else maximum)(0, x), self.slope, y) if self.slope else y
        if early and y.op in (Op.SELECT, Op.RARELY):
            exception = self.restore(y.args[1], x, m)
            return apply(y.op, y.args[0], exception, self.restore(y.args[2], x, m, early))
        outward = x if self.side > 0 else -x
        if early and _ends_in_fma(y):
            return m.fma(y.args[0], m.times_sign(y.args[1], outward), self.restore(y.args[2], x, m))
        if self.offset:
            return select(x < 0 if self.side > 0 else x > 0, self.offset - y, y)
        return m.splice(x, m.dtype.encode(-0.0), y) if self.positive else m.times_sign(y, outward)


def _ends_in_fma(y: Node) -> bool:
    """But not on a coefficient: mirrored, it rounds the same way all over, and a recurrence adds that up."""
    return y.op is Op.FMA and y.args[2].op not in (Op.LOOKUP, Op.CONST, Op.VAR)
