"""Expansions as formulas, for array libraries that lack a special function or compute it badly."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from kgen.functions import steps
from kgen.functions.common import mirrored
from kgen.functions.roots import sqrt
from kgen.ir.dtypes import FLOAT64
from kgen.ir.function import Function
from kgen.ir.node import Node, Number, Operand, const, select
from kgen.ir.ranges import Range
from kgen.targets.machine import Machine, Rounded
from kgen.targets.records import PORTABLE

Expansion: TypeAlias = Callable[[Machine, Node], Node]


@dataclass(frozen=True)
class FormulaMachine(Machine):
    """Builds formula nodes where a Machine builds kernel nodes. It has no operation on bits."""

    def const(self, number: Number) -> Node:
        return const(number)

    def product(self, a: Operand, b: Operand) -> tuple[Node, Node]:
        return self.lift(a) * b, const(0)

    def nearest(self, x: Node, factor: Number, steps: int = 1, span: Range | None = None) -> Rounded:
        whole = self.round(x * (factor * steps))
        return Rounded(whole / steps, whole)

    def lookup(self, table: Sequence[Number], index: Node) -> Node:
        entry = const(table[-1])
        for place in reversed(range(len(table) - 1)):
            entry = select(index <= place, table[place], entry)
        return entry

    def rarely(self, mask: Node, slow: Operand, fast: Operand, inline: bool = False) -> Node:
        return select(mask, slow, fast)

    def times_sign(self, y: Operand, x: Node) -> Node:
        return select(x < 0, -self.lift(y), y)

    def magnitude(self, x: Node) -> Node:
        return mirrored(x)

    def clamp(self, x: Node, low: float = -math.inf, high: float = math.inf) -> Node:
        x = select(x < low, low, x) if low > -math.inf else x
        return select(x > high, high, x) if high < math.inf else x

    def sqrt(self, x: Node) -> Node:
        return sqrt(x)

    def round(self, x: Node) -> Node:
        return steps.round(x)


def call(m: Machine, function: Function, x: Node) -> Node:
    """An elementary function within an expansion that may be building a formula."""
    result: Node = function(x) if isinstance(m, FormulaMachine) else function.expand(m, x)
    return result


def as_formula(expansion: Expansion) -> Callable[[Node], Node]:
    return lambda x: expansion(FormulaMachine(FLOAT64, PORTABLE), x)
