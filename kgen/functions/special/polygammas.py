"""digamma, and its derivatives. Each order has a record of its own."""

import math
from fractions import Fraction
from functools import cache, partial, reduce
from operator import add

from kgen.errors import KgenError
from kgen.functions import deferred
from kgen.functions.common import INF, PI, Ball, monotone, pieces, raised, undefined_ball
from kgen.functions.logarithm import log
from kgen.functions.special.approximation import as_formula
from kgen.functions.special.common import (
    beside_poles,
    in_libraries,
    is_negative_whole,
    pi_ball,
    reflected,
    sine_over_pi,
    special,
)
from kgen.functions.special.fitted import Polynomial
from kgen.functions.special.stirling import HIGHEST_ORDER_IN_PAIRS, cotangent_derivative, polygamma_pair
from kgen.ir.function import Function, Sensitivity
from kgen.ir.node import Node, equal, select
from kgen.ir.ranges import Range
from kgen.numerics.pairs import midpoint
from kgen.targets.machine import Machine

_HIGHEST_ORDER = 32  # float32 holds 33!, which bounds its slope
_ASYMPTOTIC_FROM = 4
_CENTRE, _POLE = 1.25, -3.25  # the fit below that is in t = (x - _CENTRE) / (x - _POLE)


def _exact_digamma(x: Ball) -> Ball:
    return x.digamma()


@cache
def _root() -> Fraction:
    """Digamma's positive root, by Newton's method."""
    with deferred.precision(256):
        x = deferred.arb(1.5)
        for _ in range(8):
            x = (x - x.digamma() / _exact(1, x)).mid()
        return midpoint(x)


def _without_root(t: Ball) -> Ball:
    x, root = (_CENTRE - _POLE * t) / (1 - t), deferred.arb(_root().numerator) / _root().denominator
    return ((1 + x).digamma() - 1 / root) / (x - root)


def _digamma_tail(square: Ball) -> Ball:
    x = square.rsqrt()
    return (x.log() - 0.5 / x - x.digamma()) / square


_WITHOUT_ROOT = Polynomial(_without_root, -0.385, 0.38)
_DIGAMMA_TAIL = Polynomial(_digamma_tail, 0, _ASYMPTOTIC_FROM**-2, lambda square: 1 / square)


def _positive_digamma(m: Machine, x: Node) -> Node:
    """The asymptotic series, or (x - root) (1 / (root x) + a fit)."""
    r, (root, rest) = 1 / x, pieces(m, _root(), 2)
    far = m.fma(-r, m.fma(r, _DIGAMMA_TAIL(m, r * r), 0.5), log.expand(m, m.magnitude(x)))
    offset, fit = (x - root) - rest, _WITHOUT_ROOT(m, (x - _CENTRE) / (x - _POLE))
    near = select(x < 0.5, m.fma(offset, fit, 1 / _root()) - r, offset * m.fma(r, 1 / _root(), fit))
    return m.label(select(x < _ASYMPTOTIC_FROM, near, far), "digamma")


def _pi_cotangent(m: Machine, x: Node) -> Node:
    """pi cot(pi x)."""
    r = x - m.round(x)
    return sine_over_pi(m, 0.5 - abs(r)) * PI / sine_over_pi(m, r)


def _negative_digamma(m: Machine, x: Node) -> Node:
    return select(equal(m.round(x), x), math.nan, _positive_digamma(m, 1 - x) - _pi_cotangent(m, x))


def _sensitivity(order: int) -> tuple[tuple[Sensitivity, ...], ...]:
    def change(m: Machine, y: Node, x: Node) -> Node:
        """A bound on |x| times the next order."""
        positive = (order + 1) * abs(y) if order else 1 + m.inverse_bound(abs(x))
        bound = 2.5 * math.factorial(order + 1)
        return beside_poles(m, x, positive, lambda steep: -x * steep * raised(steep, order + 1) * bound)

    return ((Sensitivity(change, relative_argument=True),),)


def _scale(order: int, m: Machine, y: Node, x: Node) -> Node:
    """The size of the terms that may cancel: in pairs beside digamma's root, and in the reflection."""
    mirror = math.factorial(order) if order else m.sqrt(2 - x)
    return beside_poles(m, x, 0 if order else 1 / 16, lambda steep: 3 * abs(y) + mirror)


digamma: Function = special(
    "digamma",
    reflected("digamma", _positive_digamma, _negative_digamma),
    exact=_exact_digamma,
    partials=lambda x: (polygamma(1)(x),),
    range=lambda span: monotone(_exact_digamma, -INF, INF)(span) if span.low > 0 else Range(),
    undefined=is_negative_whole,
    expand_pair=partial(polygamma_pair, 0),
    error=5.5,
    error_scale=partial(_scale, 0),
    sensitivity=_sensitivity(0),
    spellings=(*in_libraries("digamma"), "scipy.special.psi", "torch.special.psi", "jax.lax.digamma"),
)


def _exact(order: int, x: Ball) -> Ball:
    sign: int = (-1) ** order
    if x > 0:
        return -sign * math.factorial(order) * deferred.arb(order + 1).zeta(x)
    if not x < 0:
        return undefined_ball()
    cotangent = x.cot_pi()
    periodic = reduce(lambda total, c: total * cotangent + c, reversed(cotangent_derivative(order)), 0 * x)
    return sign * _exact(order, 1 - x) - pi_ball() ** (order + 1) * periodic


def _direct_terms(order: int, bits: int) -> int:
    return bits // 32 + 1 + order // 4


@cache
def _euler_maclaurin_tail(order: int, start: int) -> Polynomial:
    """(z**order zeta(order + 1, z) - 1 / order - w / 2) / w**2 in w**2, where 1 / w = z >= start."""

    def tail(square: Ball) -> Ball:
        z = square.rsqrt()
        return (z**order * deferred.arb(order + 1).zeta(z) - deferred.arb(1) / order - 0.5 / z) / square

    def whole_sum(square: Ball) -> Ball:
        z = square.rsqrt()
        return z**order * deferred.arb(order + 1).zeta(z - start * 0.75) / square

    return Polynomial(tail, 0, start**-2, whole_sum)


def _positive(order: int, m: Machine, x: Node) -> Node:
    """The first terms of the sum of order! / (x + k)**(order + 1), and Euler and Maclaurin's for the rest."""
    start, factorial = _direct_terms(order, m.dtype.bits), math.factorial(order)
    # Most of the factorial goes inside the powers, which would otherwise underflow before the result.
    gain = 2 ** ((factorial.bit_length() - 1) // (order + 1))
    w = 1 / (x + start)
    series = m.fma(w, m.fma(w, _euler_maclaurin_tail(order, start)(m, w * w), 0.5), Fraction(1, order))
    terms = [raised(gain / (x + k), order + 1) for k in reversed(range(start))]
    total = reduce(add, terms, raised(gain * w, order) * (gain * series))
    return m.label(total * Fraction(factorial, (-gain) ** (order + 1)), f"polygamma of order {order}")


def _negative(order: int, m: Machine, x: Node) -> Node:
    cotangent, odd = _pi_cotangent(m, x), order % 2
    scaled = [c * PI ** (order + 1 - power) for power, c in enumerate(cotangent_derivative(order))]
    periodic = m.polynomial(cotangent * cotangent, scaled[1 - odd :: 2])
    mirror = _positive(order, m, 1 - x)
    result = -mirror - periodic if odd else mirror - cotangent * periodic
    return select(equal(m.round(x), x), INF if odd else math.nan, result)


def _range(order: int, span: Range) -> Range:
    if order % 2:
        return Range(0, INF)
    return Range(-INF, 0) if span.low > 0 else Range()


def _record(order: int) -> Function:
    expansion = reflected(f"polygamma{order}", partial(_positive, order), partial(_negative, order))
    return special(
        f"polygamma{order}",
        expansion,
        exact=partial(_exact, order),
        partials=lambda x: (polygamma(order + 1)(x),),
        range=partial(_range, order),
        undefined=None if order % 2 else is_negative_whole,
        expand_pair=partial(polygamma_pair, order) if order <= HIGHEST_ORDER_IN_PAIRS else None,
        error=3 * order + 4,
        error_scale=partial(_scale, order),
        sensitivity=_sensitivity(order),
        approximation=as_formula(expansion),
    )


POLYGAMMAS = [digamma, *map(_record, range(1, _HIGHEST_ORDER + 1))]


def polygamma(order: int) -> Function:
    """The derivative of digamma of that order."""
    if order > _HIGHEST_ORDER:
        raise KgenError(f"needs polygamma of order {order}, and kgen has orders up to {_HIGHEST_ORDER}")
    return POLYGAMMAS[order]
