"""No polynomial can follow a steep tail. So a table's pieces there give a polynomial times a factor.

On the other pieces the factor is exactly 1. Each kind has columns of its own in the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np

from kgen import functions as fn
from kgen.functions.common import raised
from kgen.ir.dtypes import Floats
from kgen.ir.node import Node, select
from kgen.ir.ranges import Range
from kgen.plan.program import X, as_program
from kgen.targets.machine import Machine

ROOT = 9
MOST_TILT = 125  # powers of 2, either way. They are normal numbers, and so need no clamp


@dataclass(frozen=True)
class NinthRoots:
    """The polynomial is the ninth root of the function, and the factor is the rest of its power.

    That takes few operations and magnifies their rounding, which the unit allows for far from 0.
    """

    rows: tuple[tuple[float, ...], ...]  # 1 for such a piece, and 0 for another

    def __str__(self) -> str:
        return f"{sum(map(any, self.rows))} are raised to the power {ROOT}"

    def factor(self, polynomial: Node, t: Node, columns: Sequence[Node], m: Machine) -> Node:
        return raised(select(columns[0] > 0, polynomial, 1), ROOT - 1)

    def serves(self, reach: Floats) -> bool:
        return True


@dataclass(frozen=True)
class Tilts:
    """The factor is 2**(t * Q(t)), where t is the distance from the piece's centre."""

    rows: tuple[tuple[float, ...], ...]  # the coefficients of Q

    def __str__(self) -> str:
        return f"{sum(map(any, self.rows))} are tilted by a power of 2"

    def factor(self, polynomial: Node, t: Node, columns: Sequence[Node], m: Machine) -> Node:
        return as_program(fn.exp2(X), t * m.polynomial(t, columns), m, Range(-MOST_TILT, MOST_TILT))

    def serves(self, reach: Floats) -> bool:
        """Whether the exponent stays in range while abs(t) is within each piece's `reach`."""
        sizes = np.abs(self.rows).T[::-1]
        return bool((reach * reduce(lambda total, size: total * reach + size, sizes) < MOST_TILT - 1).all())


Tails: TypeAlias = NinthRoots | Tilts
