"""log, log1p, log2 and log10."""

import math
from fractions import Fraction
from functools import cache
from operator import methodcaller

import numpy as np

from kgen.functions import deferred
from kgen.functions.common import INF, LN2, LN10, Ball, coefficients, monotone, pieces, spelled
from kgen.functions.exponential import expm1_pair
from kgen.ir.dtypes import DType
from kgen.ir.function import Function, Sensitivity, condition, slope
from kgen.ir.node import Node, apply, equal, minimum, select
from kgen.ir.ops import Op
from kgen.numerics.pairs import Pair, midpoint
from kgen.targets.machine import Machine


def _exact_log2(x: Ball) -> Ball:
    return x.log_base(2)


def _exact_log10(x: Ball) -> Ball:
    return x.log_base(10)


def _curvature(f: Ball) -> Ball:
    return (f.log1p() - f) / (f * f)


def _curvature_unit(f: Ball) -> Ball:
    return f.log1p() / (f * f)


def _atanh_tail(square: Ball) -> Ball:
    return 2 * (square.sqrt().atanh() / square.sqrt() - 1) / square


def _atanh_unit(square: Ball) -> Ball:
    return 1 / square


def _bend(m: Machine, f: Node, up_to_one: bool = False) -> tuple[Node, Node]:
    """Two factors of log1p(f) - f, for a mantissa less 1 or for f from 0 `up_to_one`."""
    if m.dtype.bits == 32:
        low, high, terms = (0.0, 1.0, 9) if up_to_one else (-0.293, 0.4143, 8)
        return f * f, m.polynomial(f, coefficients(m, _curvature, low, high, (terms, 0), _curvature_unit))
    # log1p(f) = 2 atanh(s) and 2 s = f - s f, so the division's error reaches only the smaller term.
    s = f / (f + 2)
    high, terms = (0.1112, 10) if up_to_one else (0.02944, 7)
    tail = m.polynomial(s * s, coefficients(m, _atanh_tail, 0, high, (0, terms), _atanh_unit))
    return s, m.fma(s * s, tail, -f)


def log1p_reduced(m: Machine, f: Node, up_to_one: bool = False) -> Node:
    return m.fma(*_bend(m, f, up_to_one), f)


@cache
def _accurate_table(dtype: DType, entries: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """For mantissas at even steps from 1 to 2, about their reciprocals, and the logarithms that those remove.

    After Gal, each reciprocal is moved a little, to where its logarithm is very nearly a float. The upper
    logarithms err as the rounded log(2) does, which they are taken from just below 1.
    """
    rows, moves, octave = {}, np.arange(-2000.0, 2000) * dtype.epsilon / 2, dtype.round(LN2)
    for step in range(entries - 1, 2 * entries - 1):
        first = dtype.round((entries - 1) / step)
        with deferred.precision(192):
            exact = -midpoint(deferred.arb(first).log()) + (Fraction(octave) - LN2) * (first < 0.7)
        near, shares = dtype.round(exact), moves / first * (0.5 < first < 1)
        rests = float(exact - Fraction(near)) - shares * (1 - shares * (1 / 2 - shares / 3))
        logarithms = (near + rests).astype(dtype.numpy).astype(float)
        best = np.abs(near - logarithms + rests).argmin()
        rows[step % entries] = first + moves[best] * (0.5 < first < 1), logarithms[best]
    reciprocals, removed = zip(*(rows[row] for row in range(entries)), strict=True)
    return reciprocals, removed


def _by_table(m: Machine, x: Node, less_one: Node | None = None) -> Node:
    """`less_one` is x - 1, where that has bits which `x` has lost."""
    entries = 1024 // m.dtype.bits
    n, mantissa = apply(Op.EXPONENT, x), apply(Op.MANTISSA, x)
    index = m.nearest(mantissa, entries - 1).index
    reciprocal, removed = (m.lookup(column, index) for column in _accurate_table(m.dtype, entries))
    if less_one:
        factor = apply(Op.SCALE, reciprocal, -n)
        r = minimum(m.fma(less_one, factor, factor - 1), m.const(1))  # 1 for NaN, where n is infinite
    else:
        r = m.fma(mantissa, reciprocal, -1)
    n = n if m.range(x).low >= 0 else select(x < 0, math.nan, n)
    r, reach = m.label(r, "what the table leaves of the mantissa"), 0.51 / (entries - 1)
    bend = coefficients(m, _curvature, -reach, reach, (3, 8), _curvature_unit)
    return m.fma(n, LN2, removed) + m.fma(r * r, m.polynomial(r, bend), r)


def _logarithm(m: Machine, x: Node) -> Node:
    if m.target.has(Op.EXPONENT):
        return _by_table(m, x)
    n, mantissa = m.decompose(x)
    return m.fma(n, LN2, m.label(log1p_reduced(m, mantissa - 1), "log of the mantissa"))


def logarithm_of_one_plus(m: Machine, x: Node, doublings: Node | None = None) -> Node:
    """log((1 + x) * 2**doublings)."""
    span = m.range(x)
    if span.within(0, 1) and not doublings:
        return log1p_reduced(m, x, up_to_one=True)
    total = m.known(1 + x, 0 if span.low >= -1 else -INF, INF)
    n, mantissa = m.decompose(total)
    # Scale x itself by 2**-n, since 1 + x has lost its low bits.
    power = apply(Op.INT_SUB, apply(Op.INT_ADD, mantissa, 1), total)
    f = select(abs(n) < 64, m.fma(x, power, power - 1), mantissa - 1)
    return m.fma(n + doublings if doublings else n, LN2, m.label(log1p_reduced(m, f), "log of the mantissa"))


def _log1p(m: Machine, x: Node) -> Node:
    if m.range(x).within(0, 1) or not m.target.has(Op.EXPONENT):
        return logarithm_of_one_plus(m, x)
    return _by_table(m, m.known(1 + x, 0 if m.range(x).low >= -1 else -INF, INF), x)


def _in_base(m: Machine, x: Node, log_of_base: Fraction) -> Node:
    """Summed with care, so that powers of the base give whole numbers."""
    n, mantissa = m.decompose(x)
    f = mantissa - 1
    gain, gain_rest = pieces(m, 1 / log_of_base, 2)
    first, second = _bend(m, f)
    fraction = m.fma(f, gain, m.fma(first * second, gain, f * gain_rest))
    if log_of_base == LN2:
        return n + fraction
    octave, octave_rest = pieces(m, LN2 / log_of_base, 2, spare_bits=12)
    return m.fma(n, octave, m.fma(n, octave_rest, fraction))


def _log_pair(m: Machine, x: Pair, less_one: Pair | None = None) -> Pair:
    """One Newton step from the plain logarithm. `less_one` is x - 1, where that is known better."""
    n, mantissa = m.decompose(x.high)
    f = Pair(m, mantissa - 1, x.low * (mantissa / x.high)).normalized()
    if less_one:
        f = Pair.select(equal(n, 0), less_one, f)
    guess = log1p_reduced(m, f.high)
    reached = expm1_pair(m, Pair.of(m, guess))
    step = ((f.high - reached.high) + (f.low - reached.low)) / mantissa
    return Pair.of(m, n).times(LN2) + Pair(m, guess, step)


def _log1p_condition(m: Machine, y: Node, x: Node) -> Node:
    return m.const(1) if m.range(x).low >= 0 else m.inverse_bound(m.clamp(1 + x, 0, 1))


log = Function(
    "log",
    exact=methodcaller("log"),
    partials=lambda x: (1 / x,),
    expand=_logarithm,
    expand_pair=_log_pair,
    range=monotone(methodcaller("log"), -INF, INF, start=0),
    undefined=lambda x: x < 0,
    spellings=spelled("log"),
    sensitivity=((Sensitivity(1, relative_argument=True),),),
)

log1p = Function(
    "log1p",
    exact=methodcaller("log1p"),
    partials=lambda x: (1 / (1 + x),),
    expand=_log1p,
    expand_pair=lambda m, x: _log_pair(m, x + 1, x),
    range=monotone(methodcaller("log1p"), -INF, INF, start=-1),
    undefined=lambda x: x < -1,
    spellings=spelled(
        "log1p",
        "sympy.codegen.cfunctions.log1p",
        "scipy.special.log1p",
        "torch.special.log1p",
        without="sympy",
    ),
    sensitivity=(
        (
            condition(_log1p_condition),
            slope(lambda m, y, x: 1 / (1 + x), reach=lambda m, y, x: 1 + x),
        ),
    ),
)

log2 = Function(
    "log2",
    exact=_exact_log2,
    partials=lambda x: (1 / log(2) / x,),
    expand=lambda m, x: _in_base(m, x, LN2),
    range=monotone(_exact_log2, -INF, INF, start=0),
    undefined=lambda x: x < 0,
    spellings=spelled("log2", "sympy.codegen.cfunctions.log2", without="sympy"),
    definition=lambda x: log(x) / log(2),
    sensitivity=((Sensitivity(1.45, relative_argument=True),),),
)

log10 = Function(
    "log10",
    exact=_exact_log10,
    partials=lambda x: (1 / log(10) / x,),
    expand=lambda m, x: _in_base(m, x, LN10),
    range=monotone(_exact_log10, -INF, INF, start=0),
    undefined=lambda x: x < 0,
    spellings=spelled("log10", "sympy.codegen.cfunctions.log10", without="sympy"),
    definition=lambda x: log(x) / log(10),
    sensitivity=((Sensitivity(0.435, relative_argument=True),),),
)
