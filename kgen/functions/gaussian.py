"""erf and erfc."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache
from operator import methodcaller

from kgen.functions import deferred
from kgen.functions.common import INF, Ball, coefficients, monotone, positive_part, spelled
from kgen.functions.exponential import exp, exp_pair, expm1_pair, exponential
from kgen.functions.roots import sqrt
from kgen.functions.trigonometric import pi
from kgen.ir.function import Function, condition, growth, slope
from kgen.ir.node import Node, apply, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair, midpoint
from kgen.targets.machine import Machine

# The tail is fitted in t = a / (a + _KNEE) - _CENTRE, which draws it into a short interval.
_KNEE, _CENTRE = 3, 0.375
_FAR = 2**10


def _erf_excess(square: Ball) -> Ball:
    return square.sqrt().erf() / square.sqrt() - 1


def _erf_unit(square: Ball) -> Ball:
    return _erf_excess(square) + 1


def _log_erfc(offset: Ball) -> Ball:
    return (offset + 1).erfc().log()


def _log_erfc_unit(offset: Ball) -> Ball:
    return 1 / (offset + 1).erfc()


def _erf(m: Machine, x: Node) -> Node:
    square = x * x
    near = m.fma(x, m.polynomial(square, coefficients(m, _erf_excess, 0, 1, (7, 12), _erf_unit)), x)
    if m.range(x).within(-1, 1):
        return near
    flat = 4 if m.dtype.bits == 32 else 6
    offset = m.clamp(m.magnitude(x), high=flat) - 1
    exponent = m.polynomial(offset, coefficients(m, _log_erfc, 0, flat - 1, (7, 17), _log_erfc_unit))
    tail = exponential(replace(m, relaxed=True), m.known(m.label(exponent, "log(erfc(|argument|))"), -50, 1))
    return select(square < 1, near, m.times_sign(1 - tail, x))


def _argument(t: Ball) -> Ball:
    return _KNEE * (t + _CENTRE) / (1 - _CENTRE - t)


def _scaled(t: Ball) -> Ball:
    return _exact_scaled_tail(_argument(t))


def _levelled_slope(t: Ball) -> Ball:
    return (_scaled(t) * (1 + 2 * _argument(t)) - 1) / (t + _CENTRE)


def _levelled_unit(t: Ball) -> Ball:
    return 1 / (t + _CENTRE)


def _scaled_slope(t: Ball) -> Ball:
    return (_scaled(t) - 1) / (t + _CENTRE)


def _scaled_unit(t: Ball) -> Ball:
    return _scaled(t) * (2 * _argument(t) ** 2).max(deferred.arb(1)) / (t + _CENTRE)


def _erfc(m: Machine, x: Node) -> Node:
    end = 10.5 if m.dtype.bits == 32 else 27.5  # where the bell has underflowed
    size = m.magnitude(x)
    bell = m.label(exponential(m, -(x * x)), "exp(-argument**2)")
    a = m.clamp(size, high=end)
    ratio = a / (a + _KNEE)
    t, low, high = ratio - _CENTRE, -_CENTRE, end / (end + _KNEE) - _CENTRE
    if m.relaxed:
        slope = m.polynomial(t, coefficients(m, _scaled_slope, low, high, (8, 21), _scaled_unit))
        tail = bell * m.fma(ratio, slope, 1)
    else:
        # (1 + 2a) exp(a**2) erfc(a) stays near 1, so little is lost in rounding its excess.
        excess = ratio * m.polynomial(
            t, coefficients(m, _levelled_slope, low, high, (10, 23), _levelled_unit)
        )
        level = m.fma(a, 2, 1)
        rough_inverse = apply(Op.INT_SUB, m.bits(m.dtype.encode(1) + m.dtype.encode(0.95)), level)
        lost = m.fma(m.fma(a, 2, 1 - level), rough_inverse, m.product(a, a)[1])  # in `level` and `bell`
        tail = m.fma(bell, excess - m.fma(lost, excess, lost), bell) / level
    return tail if m.range(x).low >= 0 else select(m.negative(x), 2 - tail, tail)


@cache
def _wide_slope() -> list[Fraction]:
    """Interpolates `_scaled_slope` far beyond a double's precision, from a = 0 to past the underflow."""
    with deferred.precision(512):
        points = [
            deferred.arb(0.4535 * (1.000001 + point) - _CENTRE)
            for point in deferred.chebyshev_points(50).tolist()
        ]
        powers = deferred.arb_mat([[t**k for k in range(len(points))] for t in points])
        values = deferred.arb_mat([[_scaled_slope(t)] for t in points])
        return [midpoint(c) for c in powers.solve(values).entries()]


def _tails_pair(m: Machine, x: Pair) -> tuple[Pair, Pair]:
    """erf(|x|) and erfc(|x|)."""
    a = Pair.select(abs(x.high) > 28, 28, abs(x))
    ratio, exponent = a / (a + _KNEE), -(a * a)
    bell = exp_pair(m, exponent)
    shortfall = (ratio - _CENTRE).polynomial(_wide_slope(), wide=36).times(ratio).times(bell)
    return -expm1_pair(m, exponent) - shortfall, bell + shortfall


def _erf_pair(m: Machine, x: Pair) -> Pair:
    size = _tails_pair(m, x)[0]
    return Pair.select(x.high < 0, -size, size)


def _erfc_pair(m: Machine, x: Pair) -> Pair:
    tail = _tails_pair(m, x)[1]
    return Pair.select(x.high < 0, 2 - tail, tail)


def _erfc_growth(m: Machine, y: Node, x: Node) -> Node:
    return m.fma(positive_part(m, x), 2, 1.13)


def _scaled_tail_pair(m: Machine, a: Pair) -> Pair:
    """Where the fit ends, the asymptotic series is good to a pair's precision."""
    ratio = a / (a + _KNEE)
    near = (ratio - _CENTRE).polynomial(_wide_slope(), wide=36).times(ratio) + 1
    series = [Fraction(math.prod(range(1, 2 * k, 2)), (-2) ** k) for k in range(17)]
    with deferred.precision(128):
        far = (1 / (a * a)).polynomial(series, wide=8).times(midpoint(deferred.arb.pi().rsqrt())) / a
    return Pair.rarely(a.high > 27, far, near)


def _bell(x: Node) -> Node:
    return 2 / sqrt(pi()) * exp(-(x * x))


def _spellings(name: str) -> tuple[str, ...]:
    special = (f"{module}.special.{name}" for module in ("scipy", "torch", "jax.scipy"))
    return spelled(name, *special, without="numpy jax.numpy")


def _exact_erfc(x: Ball) -> Ball:
    """flint carries a radius along in 30 bits, which leaves nothing of the far tail at any precision."""
    if x > _FAR and x.rad() * x < 1:
        return x.mid().erfc() * (deferred.arb(0, 1) * x.rad() * (2 * x + 1)).exp()
    return x.erfc()


def _exact_scaled_tail(a: Ball) -> Ball:
    return _exact_erfc(a) * (a * a).exp()


# exp(a**2) * erfc(a) from 0 upwards, for wide balls, which take the bell apart.
scaled_tail: Function = Function(
    "scaled_tail",
    exact=_exact_scaled_tail,
    partials=lambda a: (2 * a * scaled_tail(a) - 2 / sqrt(pi()),),
    expand=lambda m, a: _erfc(m, a) * exponential(m, a * a),
    expand_pair=_scaled_tail_pair,
    range=lambda span: Range(0, INF),
    sensitivity=((condition(1), growth(1.2)),),
)

erf = Function(
    "erf",
    exact=methodcaller("erf"),
    partials=lambda x: (_bell(x),),
    expand=_erf,
    expand_pair=_erf_pair,
    range=monotone(methodcaller("erf"), -1, 1),
    spellings=_spellings("erf"),
    parity=-1,
    sensitivity=(
        (
            condition(1),
            slope(1.13),
        ),
    ),
)

erfc = Function(
    "erfc",
    exact=_exact_erfc,
    on_series=methodcaller("erfc"),
    partials=lambda x: (-_bell(x),),
    expand=_erfc,
    expand_pair=_erfc_pair,
    range=monotone(methodcaller("erfc"), 2, 0),
    spellings=_spellings("erfc"),
    sensitivity=(
        (
            condition(lambda m, y, x: m.fma(positive_part(m, x), _erfc_growth(m, y, x), 0.35)),
            growth(_erfc_growth),
        ),
    ),
)
