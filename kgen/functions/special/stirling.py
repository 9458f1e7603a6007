"""The gamma family in pairs: the recurrence leads to where Stirling's series reaches their precision."""

import math
from fractions import Fraction
from functools import cache, reduce

from kgen.functions import deferred
from kgen.functions.common import INF, PI
from kgen.functions.logarithm import log
from kgen.functions.special.common import in_pairs
from kgen.functions.trigonometric import sin_cos_pair
from kgen.ir.node import Node, equal
from kgen.numerics.pairs import Pair, midpoint
from kgen.targets.machine import Machine

HIGHEST_ORDER_IN_PAIRS = 4
_SHIFT, _TERMS, _WIDE_TERMS = 16, 20, 8


@cache
def cotangent_derivative(order: int) -> tuple[int, ...]:
    """The derivative of cot as a polynomial in cot, lowest power first, from cot' = -1 - cot**2."""
    if order == 0:
        return 0, 1
    slope = [power * c for power, c in enumerate(cotangent_derivative(order - 1))][1:]
    return tuple(-a - b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True))


def _series(order: int, w: Pair) -> Pair:
    """The sum of B(2k) (2k + order - 1)! / (2k)! w**(2k - 2), from k = 1. Order -1 is lgamma's."""
    with deferred.precision(160):
        bernoulli = {n: midpoint(deferred.arb.bernoulli(n)) for n in range(2, 2 * _TERMS + 1, 2)}
    terms = [b * Fraction(math.factorial(n + order - 1), math.factorial(n)) for n, b in bernoulli.items()]
    return w.times(w).polynomial(terms, _WIDE_TERMS)


def _reflection(x: Pair) -> tuple[Node, Pair, Pair, Pair]:
    """Where x is negative; x, or 1 - x there; and sin(pi x) and cos(pi x), but for a common sign."""
    negative, offset = x.high < 0, x - Pair.of(x.m, x.m.round(x.high))
    offset = offset - Pair.of(x.m, x.m.round(offset.high))  # of a huge x, the low part has whole turns too
    sine, cosine = (wave.normalized() for wave in sin_cos_pair(x.m, offset * PI))
    return negative, Pair.select(negative, 1 - x, x), sine, cosine


def _folded_factors(a: Pair) -> list[Pair]:
    """(a + k) (a + _SHIFT - 1 - k), which differ only by constants."""
    outer = a.times(a.plus(_SHIFT - 1))
    return [outer.plus(k * (_SHIFT - 1 - k)) for k in range(_SHIFT // 2)]


def lgamma_pair(m: Machine, x: Pair) -> Pair:
    negative, a, sine, _ = _reflection(x)
    small = a.high < _SHIFT
    product = reduce(Pair.times, _folded_factors(a))
    z, product = Pair.select(small, a + _SHIFT, a), Pair.select(small, product.normalized(), 1)
    with deferred.precision(160):
        constant = midpoint(((2 * deferred.arb.pi()).log() - 1) / 2)
    w = 1 / z
    stirling = (z - 0.5) * (in_pairs(log, z) - 1) + _series(-1, w).times(w).plus(constant)
    result = stirling - in_pairs(log, Pair.rarely(negative, product * PI / abs(sine), product))
    at_root = x.equal(1) | x.equal(2)
    return Pair.select(at_root, 0, Pair.select(negative, -result, result))


def _raised(base: Pair, exponent: int) -> Pair:
    return reduce(Pair.times, [base] * exponent)


def polygamma_pair(order: int, m: Machine, x: Pair) -> Pair:
    negative, a, sine, cosine = _reflection(x)
    z, one, factorial = a + _SHIFT, x.lift(1), math.factorial(order)
    w = 1 / z
    if order:
        direct = reduce(Pair.plus, [_raised(one.over(a + k), order + 1) for k in range(_SHIFT)])
    else:
        direct = reduce(Pair.plus, map(one.over, _folded_factors(a))).times(a.plus(z).plus(-1))
    series = _series(order, w).times(w).plus(Fraction(factorial, 2)).times(_raised(w, order + 1))
    leading = _raised(w, order).times(factorial // order) if order else -in_pairs(log, z)
    size = direct.times(factorial).plus(series) + leading
    terms = [c * PI ** (order + 1) for c in cotangent_derivative(order)]
    mirrored = -size - (cosine / sine).polynomial([*terms, Fraction(0)], len(terms))
    mirrored = Pair.select(equal(sine.high, 0), INF if order % 2 else math.nan, mirrored)
    return Pair.rarely(negative, mirrored, size if order % 2 else -size)
