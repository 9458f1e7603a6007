"""Takes the whole turns out of a huge angle, after Payne and Hanek, in floats alone.

The angle is a whole number times a power of two. Only the fraction of that power over 2 pi matters, so a
table holds just those bits, with a row for each run of exponents.
"""

from fractions import Fraction
from functools import cache

from kgen.functions import deferred
from kgen.functions.common import PI
from kgen.ir.dtypes import DType
from kgen.ir.node import Node, apply
from kgen.ir.ops import Op
from kgen.numerics.pairs import Pair, midpoint
from kgen.targets.machine import Machine

# A row serves 2**this many exponents. Its four floats then leave full precision to the angles that come
# nearest to a quarter turn, which are within 2**-32 of a turn in float32 and 2**-64 in float64.
_ROW_BITS = {32: 4, 64: 5}


@cache
def _rows(dtype: DType) -> list[list[Fraction]]:
    """A scale that makes the row's numbers whole, and the turns in one unit of those, in four parts."""
    with deferred.precision(2 * dtype.bias):
        per_radian = midpoint(1 / (2 * deferred.arb.pi()))
    rows = []
    for exponent in range(1, dtype.bias + 1, 2 ** _ROW_BITS[dtype.bits]):
        unit = Fraction(2) ** (exponent - dtype.fraction_bits)
        rest, row = unit * per_radian - round(unit * per_radian), [1 / unit]
        for place in range(1, 5):
            grid = 2 ** (place * (dtype.fraction_bits + 1))
            row.append(Fraction(round(rest * grid), grid))
            rest -= row[-1]
        rows.append(row)
    return rows


def quarter_turns(m: Machine, x: Node) -> tuple[Node, Node]:
    """The nearest quarter turn, as an index, and the angle from there. `x` is 2 or more in size."""
    row = apply(Op.SHIFT_RIGHT, x, value=m.dtype.fraction_bits + _ROW_BITS[m.dtype.bits])
    scale, *parts = (m.lookup(column, row) for column in zip(*_rows(m.dtype), strict=True))
    whole = m.label(x * scale, "a whole number")
    (a, a_low), (b, b_low), (c, c_low), (d, _) = (m.product(whole, part) for part in parts)
    # The parts lie on fixed grids, which makes every step exact until the small terms come in.
    lead = (a - m.round(a)) + a_low
    lead = lead - m.round(lead + b)
    n = m.nearest((lead + b) + (b_low + c), 4)
    turns = Pair.of(m, m.label(m.fma(n.value, -0.25, lead), "without the whole quarter turns"))
    for term in (b, b_low, c, c_low, d):
        turns = turns.plus(Pair.of(m, term))
    angle = turns.times(2 * PI)
    return n.index, angle.high + angle.low
