"""pi, sin, cos and tan."""

import math
from fractions import Fraction
from functools import cache
from operator import methodcaller

from kgen.functions import deferred
from kgen.functions.common import PI, Ball, coefficients, less_multiple, pieces, spelled
from kgen.functions.turns import quarter_turns
from kgen.ir.dtypes import DType
from kgen.ir.function import Function, slope
from kgen.ir.kernel import Kernel, Subroutine
from kgen.ir.node import Node, apply, select, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.ir.target import Target
from kgen.numerics.pairs import Pair, midpoint
from kgen.targets.machine import Machine

# By the number of sectors in a turn: the terms of the tails of sin and of cos, in float32 and float64.
_TERMS = {4: ((3, 6), (4, 7)), 8: ((2, 5), (3, 6)), 16: ((2, 4), (2, 5))}
PAIR_LIMIT = 2.0**45


def _sin_tail(square: Ball) -> Ball:
    return (square.sqrt().sinc() - 1) / square


def _cos_tail(square: Ball) -> Ball:
    return (square.sqrt().cos() - 1) / square


def _tail_unit(square: Ball) -> Ball:
    return 1 / square


@cache
def _sines(sectors: int, lead: int = 0) -> tuple[Fraction, ...]:
    """At the middle of each sector of the circle, and `lead` quarter turns further on."""
    with deferred.precision(128):
        return tuple(
            midpoint((deferred.arb(4 * step + lead * sectors) / (2 * sectors)).sin_pi())
            for step in range(sectors)
        )


def _near_zero(m: Machine, r: Node, sectors: int) -> tuple[Node, Node]:
    square, (sine_terms, cosine_terms) = r * r, _TERMS[sectors]
    reach = (3.17 / sectors) ** 2  # a little over pi, since the sector is found with a rounded factor
    sine = m.polynomial(square, coefficients(m, _sin_tail, 0, reach, sine_terms, _tail_unit))
    cosine = m.polynomial(square, (1, *coefficients(m, _cos_tail, 0, reach, cosine_terms, _tail_unit)))
    return m.fma(r * square, sine, r), cosine


def reduction(m: Machine, sectors: int) -> tuple[float, list[float]]:
    """The largest argument that these pieces of a sector's angle can reduce, and the pieces."""
    single, angle = m.dtype.bits == 32, 2 * PI / sectors
    if m.target.has(Op.FMA):
        return 2.0 ** (19 if single else 42) / sectors, pieces(m, angle, 2 if m.relaxed else 3)
    bits = 11 if single else 22
    return 2.0**bits, pieces(m, angle, 3 if m.relaxed else 4, spare_bits=bits)


def from_sector(m: Machine, index: Node, r: Node, sectors: int, name: str) -> Node:
    """sin or cos, at `r` from the middle of a sector. The two share everything but their last steps."""
    lead = int(name == "cos")  # in quarter turns
    sine, cosine = _near_zero(m, m.label(r, "the angle within its sector"), sectors)
    if m.looks_up(sectors):
        across, along = (m.lookup(_sines(sectors, turn), index) for turn in (0, 1))
        return m.fma(along, cosine, -(across * sine)) if lead else m.fma(across, cosine, along * sine)
    odd = apply(Op.BIT_OR, apply(Op.SHIFT_LEFT, index, value=m.dtype.bits - 1), 1) < 0
    half_turns = apply(Op.SHIFT_LEFT, index + lead, value=m.dtype.bits - 2)
    return m.times_sign(select(odd, sine, cosine) if lead else select(odd, cosine, sine), half_turns)


@cache
def _far_wave(dtype: DType, target: Target, name: str) -> Subroutine:
    """sin or cos of any number from 2 upwards in size."""
    m, x = Machine(dtype, target), var("x", dtype)
    y = from_sector(m, *quarter_turns(m, x), 4, name)
    return Subroutine(f"far_{name}{dtype.bits}", Kernel((x,), (y,), dtype, target, m.labels))


def sectors_for(m: Machine) -> int:
    """Narrow sectors need fewer terms, but their rounded tables cost about an ULP."""
    return max([4, *(count for count in _TERMS if m.relaxed and m.looks_up(count))])


def _wave(m: Machine, x: Node, name: str) -> Node:
    if m.range(x).within(-0.79, 0.79):
        return _near_zero(m, x, 4)[name == "cos"]
    sectors = sectors_for(m)
    limit, parts = reduction(m, sectors)
    n = m.nearest(x, sectors / (2 * PI))
    result = from_sector(m, n.index, less_multiple(m, x, n.value, parts), sectors, name)
    if m.range(x).within(-limit, limit):
        return result
    return m.rarely(abs(x) > limit, _far_wave(m.dtype, m.target, name)(x), result)


def sin_cos_pair(m: Machine, x: Pair) -> tuple[Pair, Pair]:
    """For abs(x) up to PAIR_LIMIT."""
    n = m.nearest(x.high, 8 / PI)
    whole, first = Pair.of(m, -n.value), Fraction(m.dtype.round(PI / 8))
    leading = whole.times(first)
    r = Pair.of(m, x.high + leading.high) + Pair.of(m, leading.low) + Pair.of(m, x.low)
    r = r + whole.times(PI / 8 - first)
    square = r.times(r)
    taylor = [Fraction((-1) ** (k // 2), math.factorial(k)) for k in range(20)]
    sine, cosine = square.polynomial(taylor[1::2], wide=6).times(r), square.polynomial(taylor[::2], wide=6)
    across, along = (Pair.lookup(m, _sines(16, turn), n.index) for turn in (0, 1))
    return along.times(sine) + across.times(cosine), along.times(cosine) - across.times(sine)


def _wave_pair(m: Machine, x: Pair, name: str) -> Pair:
    """A huge argument gets plain precision only."""
    a, b = (_far_wave(m.dtype, m.target, each)(x.high) for each in ("sin", "cos"))
    c, d = (_wave(m, x.low, each) for each in ("sin", "cos"))
    slow, fast = (b * d - a * c if name == "cos" else a * d + b * c), sin_cos_pair(m, x)[name == "cos"]
    return Pair.rarely(abs(x.high) > PAIR_LIMIT, Pair.of(m, slow), fast)


pi = Function(
    "pi",
    exact=lambda: deferred.arb.pi(),
    partials=lambda: (),
    expand=lambda m: m.const(PI),
    expand_pair=lambda m: Pair.constant(m, PI),
    range=lambda: Range(3.141592, 3.141593),
    arity=0,
)

sin: Function = Function(
    "sin",
    exact=methodcaller("sin"),
    partials=lambda x: (cos(x),),
    expand=lambda m, x: _wave(m, x, "sin"),
    expand_pair=lambda m, x: _wave_pair(m, x, "sin"),
    range=lambda span: Range(-1, 1),
    spellings=spelled("sin"),
    parity=-1,
    periodic=True,
    sensitivity=((slope(1),),),
)

cos: Function = Function(
    "cos",
    exact=methodcaller("cos"),
    partials=lambda x: (-sin(x),),
    expand=lambda m, x: _wave(m, x, "cos"),
    expand_pair=lambda m, x: _wave_pair(m, x, "cos"),
    range=lambda span: Range(-1, 1),
    spellings=spelled("cos"),
    parity=1,
    periodic=True,
    sensitivity=((slope(1),),),
)

tan: Function = Function(
    "tan",
    exact=methodcaller("tan"),
    partials=lambda x: (1 + tan(x) * tan(x),),
    expand=lambda m, x: _wave(m, x, "sin") / _wave(m, x, "cos"),
    range=lambda span: Range(),
    spellings=spelled("tan"),
    definition=lambda x: sin(x) / cos(x),
    parity=-1,
    periodic=True,
    sensitivity=(
        (slope(lambda m, y, x: m.fma(y, y, 1), reach=lambda m, y, x: m.inverse_bound(abs(y) + 1)),),
    ),
)
