"""The language's functions on wide balls.

Most go through a record's `expand_pair` and `sensitivity`. Those that move the exponent are written here.
"""

import math
from collections.abc import Callable
from functools import partial

from flint import arb

from kgen import functions as fn
from kgen.functions.common import LN2
from kgen.functions.gaussian import scaled_tail
from kgen.functions.trigonometric import PAIR_LIMIT
from kgen.ir.function import Function
from kgen.ir.node import Node, equal, isnan, maximum, minimum, select
from kgen.numerics.balls import precision
from kgen.numerics.pairs import Pair
from kgen.wide.ball import INF, ROUNDOFF, Ball, remainder

_PAIR_ERROR = 2.0**-90  # of any `expand_pair`
_REACH = 300  # exponents beyond this are left to a function's leading power
_NEAR = 2.0**-20  # the share of a change within which a sensitivity holds


def on_balls(record: Function) -> Callable[[Ball], Ball] | None:
    """None if the function has to be spelt by its definition."""
    generic = record.expand_pair and record.arity == 1
    return _OWN.get(record) or (partial(_smooth, record) if generic else None)


def _smooth(record: Function, x: Ball) -> Ball:
    assert record.expand_pair
    m = x.m
    finite = x.unless(x.is_infinite, Ball.raw(m, m.times_sign(1, x.high), 0, 0, x.exponent))
    argument, radius = finite.held(-_REACH, _REACH)
    y = record.expand_pair(m, argument)
    size = abs(y.high) + (record.error_scale(m, y.high, argument.high) if record.error_scale else 0)
    error = m.fma(size, _PAIR_ERROR, select(radius > 0, _carried(record, y.high, argument, radius), 0))
    # Beyond the reach a function goes as a whole power, if it is known there at all.
    beyond = x.exponent - minimum(maximum(x.exponent, -_REACH), _REACH)
    powers = [[_power_at(record, sign * 2.0**end) for sign in (-1, 1)] for end in (-_REACH, _REACH)]
    small, large = (select(x.high < 0, *pair) for pair in powers)
    power = select(equal(beyond, 0), 0, select(beyond < 0, small, large))
    is_known = ~isnan(power) & (x.has_sign | (beyond <= 0)) & (~x.is_infinite | equal(power, 0))
    is_known &= x.is_known & ((size > 2.0**-900) | equal(y.high, 0) & (beyond <= 0)) & (size < 2.0**900)
    result = Ball.of(m, y.high, y.low, select(is_known, error, INF), power * beyond)
    return _keeping_nan(x, _exact_at_zero(record, x, result))


def _carried(record: Function, y: Node, x: Pair, radius: Node) -> Node:
    """The error that the argument's radius causes. It is infinite where no sensitivity holds."""
    m, bound = x.m, x.m.const(INF)
    for rule in record.sensitivity[0] if record.sensitivity else ():
        change = radius / abs(x.high) if rule.relative_argument else radius
        effect = change * (rule.factor(m, y, x.high) if callable(rule.factor) else rule.factor)
        shares = [change] * rule.relative_argument + [effect] * rule.relative_result
        shares += [radius / rule.reach(m, y, x.high)] if rule.reach else []
        error = (effect * abs(y) if rule.relative_result else effect) * 2
        for share in shares:
            error = select(share < _NEAR, error, INF)
        bound = select(error < bound, error, bound)
    return bound


def _power_at(record: Function, x: float) -> float:
    """The k for which the function is a multiple of x**k there, to a pair's precision, or else NaN."""
    with precision(1024):
        power = (record.exact(arb(2 * x)) / record.exact(arb(x))).log_base(2)
        whole = round(float(power)) if abs(power) < 64 else 0
        return whole if abs(power - whole) < 2.0**-100 else math.nan


def _exact_at_zero(record: Function, x: Ball, result: Ball) -> Ball:
    with precision(128):
        value = record.exact(arb(0))
    if not (value.is_exact() and value.is_finite()):
        return result
    exact = Ball.special(x.m, 0) if value == 0 else Ball.of(x.m, float(value))
    return result.unless(x.is_zero, exact)


def _keeping_nan(x: Ball, result: Ball) -> Ball:
    return result.unless(isnan(x.high), x)


def _exp(x: Ball) -> Ball:
    assert fn.exp.expand_pair
    m = x.m
    argument, radius = x.held(-_REACH, 40)
    n = m.round(argument.high * (1 / LN2))
    y = fn.exp.expand_pair(m, argument - Pair.of(m, n).times(LN2))
    share = m.fma(abs(argument.high), 2.0**-100, m.fma(radius, 2, _PAIR_ERROR))
    usual = Ball.of(m, y.high, y.low, select(radius < 1, y.high * share, INF), n)
    is_exact = x.is_infinite & equal(x.radius, 0)
    far = Ball.special(m, INF, select(x.exponent < 52, 2, 1))
    far = far.unless(x.high < 0, Ball.underflowed(m)).unless(~x.has_sign, Ball.unknown(m))
    far = far.unless(is_exact, Ball.special(m, maximum(x.high, 0)))
    return _keeping_nan(x, _exact_at_zero(fn.exp, x, usual.unless(x.exponent > 40, far, rarely=True)))


def _expm1(x: Ball) -> Ball:
    large = (x.exponent > 8) & (x.high > 0)
    return _smooth(fn.expm1, x).unless(large, _exp(x) - Ball.of(x.m, 1), rarely=True)


def _log(x: Ball) -> Ball:
    assert fn.log.expand_pair
    m = x.m
    mantissa, radius = x.held(-1, 1)  # a number near 1 stays whole, so that nothing cancels
    octaves = x.exponent - minimum(maximum(x.exponent, -1), 1)
    y = fn.log.expand_pair(m, mantissa) + Pair.of(m, octaves).times(LN2)
    usual = Ball.of(m, y.high, y.low, m.fma(abs(y.high), _PAIR_ERROR, 2 * radius / mantissa.high))
    return _of_positive(x, usual, at_zero=-INF)


def _log1p(x: Ball) -> Ball:
    return _smooth(fn.log1p, x).unless(x.exponent > -2, _log(x + Ball.of(x.m, 1)), rarely=True)


def _sqrt(x: Ball) -> Ball:
    m = x.m
    half = m.floor(x.exponent * 0.5)
    mantissa, radius = Ball(m, x.high, x.low, x.radius, x.exponent - 2 * half).held(0, 1)
    root = m.sqrt(mantissa.high)
    rest = remainder(m, mantissa.high, root, root)
    radius = m.fma(abs(rest) + abs(mantissa.low), 8 * ROUNDOFF, radius) / root
    return _of_positive(x, Ball.of(m, root, (rest + mantissa.low) / (2 * root), radius, half), at_zero=0)


def _of_positive(x: Ball, usual: Ball, at_zero: float) -> Ball:
    """A function that is NaN below 0, and grows without bound."""
    m = x.m
    edge = Ball.special(m, select(x.high < 0, math.nan, select(x.high <= 0, at_zero, x.high)))
    edge = edge.unless(~x.has_sign | x.has_overflowed, Ball.unknown(m))
    return _keeping_nan(x, usual.unless(~(x.is_regular & x.has_sign & (x.high > 0)), edge))


def _wave(record: Function, x: Ball) -> Ball:
    assert record.expand_pair
    m = x.m
    angle, radius = x.held(-_REACH, 1023)
    y = record.expand_pair(m, angle)
    rough = select(equal(angle.low, 0), abs(y.high), 1) * (8 * ROUNDOFF)
    fine = m.fma(abs(angle.high), 2.0**-100, abs(y.high) * _PAIR_ERROR)
    error = select(abs(angle.high) > PAIR_LIMIT, rough, fine) + radius
    result = Ball.of(m, y.high, y.low, error, minimum(x.exponent + _REACH, 0) if record.parity < 0 else 0)
    result = result.unless((x.exponent > 1023) | (radius > 1), Ball.raw(m, 0, 0, 1))
    result = result.unless(x.is_infinite & ~x.has_overflowed, Ball.special(m, math.nan))
    return _keeping_nan(x, _exact_at_zero(record, x, result.unless(~x.is_known, x)))


def _erfc(x: Ball) -> Ball:
    bell = _exp(-(x * x))
    tail = (bell * _smooth(scaled_tail, abs(x))).unless(x.is_infinite, bell)
    return tail.unless(x.high < 0, Ball.of(x.m, 2) - tail)


def _floor(x: Ball) -> Ball:
    assert fn.floor.expand_pair
    m = x.m
    middle, radius = x.held(-_REACH, _REACH)
    # Moving by at least an ULP of the low part makes sure that the move is not rounded away.
    reach = select(radius > 0, m.fma(abs(middle.low), 4 * ROUNDOFF, 2 * radius), 0)
    below, above = (fn.floor.expand_pair(m, middle + Pair.of(m, side)) for side in (-reach, reach))
    is_settled = equal(below.high, above.high) & equal(below.low, above.low)
    result = Ball.of(m, below.high, below.low, select(is_settled, 0, m.fma(reach, 2, 2)))
    huge = Ball(m, x.high, x.low, x.radius + 2.0**-_REACH, x.exponent)
    return result.unless(x.exponent > _REACH, huge).unless(~x.is_regular, x)


_OWN: dict[Function, Callable[[Ball], Ball]] = {
    fn.exp: _exp,
    fn.expm1: _expm1,
    fn.log: _log,
    fn.log1p: _log1p,
    fn.sqrt: _sqrt,
    fn.sin: partial(_wave, fn.sin),
    fn.cos: partial(_wave, fn.cos),
    fn.erfc: _erfc,
    fn.floor: _floor,
}
