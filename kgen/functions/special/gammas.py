"""gamma and lgamma."""

import math

from kgen.functions.common import INF, LN2, Ball, monotone, undefined_ball
from kgen.functions.exponential import exp, exponential
from kgen.functions.logarithm import log
from kgen.functions.powers import log2_of_mantissa
from kgen.functions.special.common import (
    beside_poles,
    in_libraries,
    is_negative_whole,
    pi_ball,
    reflected,
    sine_over_pi,
    special,
)
from kgen.functions.special.fitted import Polynomial, Table
from kgen.functions.special.identities import of_logarithm
from kgen.functions.special.polygammas import digamma
from kgen.functions.special.stirling import lgamma_pair
from kgen.functions.steps import floor
from kgen.ir.function import Function, Sensitivity, condition
from kgen.ir.node import Node, equal, minimum, select
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

_STIRLING_FROM = 4
_RISING_FROM = 1.47  # a little past the least value
_OVERFLOWN = 200
# Here lgamma has a minimum near 0, in which the terms of the reflection formula cancel.
_DIP, _DIP_REACH = -2.609375, 0.125


def _exact_gamma(x: Ball) -> Ball:
    return x.gamma()


def _exact_lgamma(x: Ball) -> Ball:
    if x > 0:
        return x.lgamma()
    return (pi_ball() / abs(x.sin_pi())).log() - (1 - x).lgamma() if x < 0 else undefined_ball()


def _past_leading_term(x: Ball) -> Ball:
    return x.lgamma() - (x - 0.5) * (x.log() - 1)


def _without_roots(t: Ball) -> Ball:
    x = 2 * (1 + t) / (1 - t)
    return x.lgamma() / ((x - 1) * (x - 2))


def _stirling_tail(square: Ball) -> Ball:
    return (_past_leading_term(square.rsqrt()) - ((2 * pi_ball()).log() - 1) / 2) * square.rsqrt()


_WITHOUT_ROOTS = Polynomial(_without_roots, -0.3334, 0.3334)
_STIRLING_TAIL = Polynomial(_stirling_tail, 0, _STIRLING_FROM**-2, lambda square: square.rsqrt())
_IN_THE_DIP = Polynomial(lambda t: _exact_lgamma(t + _DIP), -_DIP_REACH, _DIP_REACH, lambda t: 0.1 + 0 * t)
# In q = 1 / z: log2(gamma(z) / z) less (z - 3/2) (log2(z) - log2(e)).
_EXPONENT_TAIL = Table(lambda q: (_past_leading_term(1 / q) - 1) / (2 + 0 * q).log(), unit=1)


def _positive_lgamma(m: Machine, x: Node) -> Node:
    """Stirling's series, or (x - 1) (x - 2) times a fit. Below 1, that is taken at x + 1."""
    logarithm, small, large = log.expand(m, m.magnitude(x)), x < 1, x >= _STIRLING_FROM
    shifted = select(small, x + 1, x)
    t = select(large, 1, shifted - 2) / select(large, x, shifted + 2)
    roots = (x - 1) * select(small, x, x - 2)
    near = m.fma(roots, _WITHOUT_ROOTS(m, t), select(small, -logarithm, 0))
    tail = m.fma(t, _STIRLING_TAIL(m, t * t), (math.log(2 * math.pi) - 1) / 2)
    return m.label(select(large, m.fma(x - 0.5, logarithm - 1, tail), near), "lgamma")


def _negative_lgamma(m: Machine, x: Node) -> Node:
    """The reflection formula, from -x, which is exact, or near 0 from 1 - x."""
    sine, near = m.magnitude(sine_over_pi(m, x - m.round(x))), x > -1
    logarithm = log.expand(m, select(near, sine, sine * -x))
    result = select(sine > 0, -logarithm - _positive_lgamma(m, select(near, 1 - x, -x)), INF)
    return select(abs(x - _DIP) < _DIP_REACH, _IN_THE_DIP(m, x - _DIP), result)


def _power_of_two(m: Machine, a: Node, sign: int) -> tuple[Node, Node]:
    """z = a + 1, and (gamma(z) / z)**sign by Stirling's formula, whose exponent needs a pair."""
    z = m.known(a + 1, 1, INF)
    n, mantissa = m.decompose(z)
    logarithm = Pair.of(m, n).plus(-1 / LN2).plus(log2_of_mantissa(m, mantissa))
    rounding = ((z - 1) - a) * (1 / LN2)
    tail = _EXPONENT_TAIL.parts(m, 1 / z)
    exponent = logarithm.times(Pair.of(m, a - 0.5)).plus(Pair(m, tail.high, tail.low - rounding))
    high = exponent.high + exponent.low
    low = exponent.low - (high - exponent.high)
    return z, exponential(m, m.known(sign * high, -1400, 1400), binary=True, low=sign * low)


def _positive_gamma(m: Machine, x: Node) -> Node:
    z, power = _power_of_two(m, m.clamp(m.magnitude(x), high=_OVERFLOWN), 1)
    result = power * (z / m.clamp(x, high=_OVERFLOWN))
    return m.label(select(equal(m.round(x), x), m.round(result), result), "gamma, with factorials whole")


def _negative_gamma(m: Machine, x: Node) -> Node:
    z, power = _power_of_two(m, m.clamp(m.magnitude(x), high=_OVERFLOWN), -1)
    whole = m.round(x)
    sine = sine_over_pi(m, select(equal(m.round(whole * 0.5) * 2, whole), x - whole, whole - x))
    return select(equal(whole, x), math.nan, power / (z * sine))


def is_gamma_negative(x: Node) -> Node:
    return (x < 0) & (2 * floor(x / 2) + 1 < x)


def _gamma_by_logarithm(x: Node) -> Node:
    size = select(is_negative_whole(x), math.nan, exp(lgamma(x)))
    return select(is_gamma_negative(x), -size, size)


def _log_of_gamma(u: Node) -> Node:
    return select(is_gamma_negative(u), math.nan, lgamma(u))


def _gamma_range(span: Range) -> Range:
    if span.low >= _RISING_FROM:
        return monotone(_exact_gamma, 0.88, INF)(span)
    return Range(0.88, INF) if span.low > 0 else Range()


def _lgamma_range(span: Range) -> Range:
    if span.low >= _RISING_FROM:
        return monotone(_exact_lgamma, -0.13, INF)(span)
    return Range(-0.13, INF) if span.low >= 0 else Range()


def _times_digamma(m: Machine, x: Node, positive: Node) -> Node:
    """A bound on |x digamma(x)|, given one for x > 0."""
    return beside_poles(m, x, positive, lambda steep: -x * (steep + m.sqrt(1 - x)) + 1)


def _gamma_condition(m: Machine, y: Node, x: Node) -> Node:
    return _times_digamma(m, x, m.fma(0.75 * x, x * m.inverse_root_bound(abs(x)), 1.1))


def _lgamma_change(m: Machine, y: Node, x: Node) -> Node:
    return _times_digamma(m, x, m.fma(x, 1.03, abs(y) + 1))


def _lgamma_scale(m: Machine, y: Node, x: Node) -> Node:
    """The size of the terms that may cancel: in pairs beside 1 and 2, and in the reflection formula."""
    return beside_poles(m, x, 1 / 16, lambda steep: minimum(2 - 2.5 * x, 80))


lgamma: Function = special(
    "lgamma",
    reflected("lgamma", _positive_lgamma, _negative_lgamma),
    exact=_exact_lgamma,
    partials=lambda x: (digamma(x),),
    range=_lgamma_range,
    expand_pair=lgamma_pair,
    error=5.5,
    error_scale=_lgamma_scale,
    sensitivity=((Sensitivity(_lgamma_change, relative_argument=True),),),
    spellings=("torch.lgamma", *in_libraries("gammaln"), "math.lgamma", "sympy.loggamma", "jax.lax.lgamma"),
)

gamma: Function = special(
    "gamma",
    reflected("gamma", _positive_gamma, _negative_gamma),
    exact=_exact_gamma,
    partials=lambda x: (gamma(x) * digamma(x),),
    range=_gamma_range,
    error=6,
    error_scale=lambda m, y, x: beside_poles(m, x, 0, lambda steep: steep * m.dtype.tiny),  # it underflows
    sensitivity=((condition(_gamma_condition),),),
    undefined=is_negative_whole,
    spellings=in_libraries("gamma", "math.gamma", "sympy.gamma", without="torch"),
    definition=_gamma_by_logarithm,
    rewrites=(of_logarithm(lambda: gamma, _log_of_gamma),),
)
