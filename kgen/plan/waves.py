"""Waves whose angle is never rounded, such as sin(30 * x) and cos(x + pi / 4).

A rounded angle errs by more the larger it is, so no proof holds beyond the first few periods. Here whole
sectors are taken from x itself, by Cody and Waite's method. The result is then good to a few roundoffs of
itself, even beside a zero, and one cell of the certifier holds any number of periods.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial

from kgen import functions as fn
from kgen.functions.common import PI, less_multiple, pieces
from kgen.functions.trigonometric import from_sector, sectors_for
from kgen.ir.dtypes import DType
from kgen.ir.function import Function
from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, const, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics import balls
from kgen.numerics.pairs import midpoint
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.stabilize import stabilize
from kgen.targets.machine import Machine

_X = var("x")
_LINEAR = (Op.VAR, Op.ADD, Op.SUB, Op.NEG, Op.MUL, Op.DIV)
_MOST_PERIODS = {32: 2**12, 64: 2**36}  # so that the number of a sector is never far off
_LEAST_PERIODS = 32  # any fewer are proved as well with a rounded angle


@dataclass(frozen=True, eq=False, repr=False)
class Wave(Function):
    """A record for programs alone. Its expansion is only right in `span`."""

    span: Range = Range()  # noqa: RUF009
    scales_exactly: bool = False  # whether the angle is x times a power of 2, but for its phase


def find_wave(node: Node, m: Machine, span: Range) -> Wave | None:
    """For the sine or cosine of a multiple of x plus a multiple of pi / 4, if it serves all of `span`."""
    is_wave = node.op is Op.CALL and node.value in (fn.sin, fn.cos) and m.target.has(Op.FMA)
    wave = _wave(node, m.dtype) if is_wave and node.variables else None
    return wave if wave and span.within(wave.span.low, wave.span.high) else None


def reach_of_waves(formula: Node, m: Machine) -> float | None:
    """How far from 0 all of them serve, if the formula has any."""
    waves = (find_wave(node, m, Range(0, 0)) for node in walk([formula]))
    return min((wave.span.high for wave in waves if wave), default=None)


@lru_cache(maxsize=256)
def _wave(call: Node, dtype: DType) -> Wave | None:
    (angle,), function = call.args, call.value
    steps = [node for node in walk([angle]) if node.variables]
    if any(node.op not in _LINEAR or (node.op is Op.DIV and node.args[1].variables) for node in steps):
        return None
    if (slope := stabilize(differentiate(angle, "x"))).variables:
        return None
    with balls.precision(1024):
        rate, pi = balls.constant(slope), balls.constant(fn.pi())
        eighths = 4 * balls.constant(substitute(angle, {_X: const(0)})) / pi
        if not (2.0**-10 < abs(rate) < 2.0**20 and eighths.rad() < 2.0**-900 and eighths.contains_integer()):
            return None
        period = Fraction(round(midpoint(2 * pi / rate) * 2**400), 2**400)
        phase = Fraction(round(midpoint(eighths)) + 2 * (function is fn.cos), 8) % 1
        scales_exactly = rate.is_exact() and abs(math.frexp(float(rate))[0]) == 0.5 and rate == float(rate)
    if (reach := _reach(period, phase, dtype)) < _LEAST_PERIODS * abs(period):
        return None
    return Wave(
        f"{function}_{angle.digest.hex()}_{dtype}",
        exact=lambda x: balls.evaluate([call], {"x": [x]})[call][0],
        partials=lambda x: (substitute(slope * function.partials(angle)[0], {_X: x}),),
        expand=partial(_expand, period, phase, scales_exactly),
        range=function.range,
        definition=lambda x: substitute(call, {_X: x}),
        periodic=True,
        span=Range(-reach, reach),
        scales_exactly=scales_exactly,
    )


def _reach(period: Fraction, phase: Fraction, dtype: DType) -> float:
    """The start of the first binade with too many periods, or with a float too near a zero for three parts.

    The zeros lie among the multiples of `spacing`. The float that is nearest to one, for its size, is a
    best rational approximation.
    """
    spacing, rest = abs(period) / 2 / (2 * phase).denominator, period
    for _ in range(2):
        rest -= Fraction(dtype.round(rest))
    top = Fraction(2) ** math.frexp(spacing)[1]
    while top <= abs(period) * _MOST_PERIODS[dtype.bits]:
        ratio = spacing / (top * Fraction(dtype.epsilon) / 2)
        if abs(ratio.limit_denominator(int(top / spacing)) / ratio - 1) < 16 * abs(rest / period):
            break
        top *= 2
    return float(top / 2)


def _expand(period: Fraction, phase: Fraction, scales_exactly: bool, m: Machine, x: Node) -> Node:
    """sin(2 * pi * (x / period + phase))."""
    sectors = sectors_for(m)
    (first, second, third), rate = pieces(m, period / sectors, 3), 2 * PI / period
    gain = m.dtype.round(rate)
    gain_rest = m.dtype.round(rate - Fraction(gain))
    whole, part = divmod(phase * sectors, 1)
    magic, per_x = m.dtype.magic + whole, sectors / period
    index = m.fma(x, per_x, part) + magic if part else m.fma(x, per_x, magic)
    n = index - magic - part if part else index - magic
    near = less_multiple(m, x, n, [first, second])
    if scales_exactly:
        r = m.fma(n, -third, near) * gain
    else:
        small = n * (-third * gain)
        r = m.fma(near, gain, m.fma(near, gain_rest, small) if abs(gain_rest) > 2.0**-90 else small)
    return from_sector(m, index, r, sectors, "sin")
