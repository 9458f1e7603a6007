"""The way in and out of wide balls: operands, verdicts on results, and limits where a formula is 0/0.

A result is kept in a ball's four places. `high` is its value, and `radius` its state. A goal has the
relative tolerance in `high`, the exponent of the floor in `low` and that of overflow in `radius`. Its
`exponent` is the value to give where the limit depends on the direction.
"""

import math

from kgen.ir.node import Node, equal, isnan, maximum, minimum, select
from kgen.wide.ball import INF, Ball, power_of_two
from kgen.wide.program import DECIDED, IMPRECISE, SINGULAR

_VANISHING = 100  # bits by which a value must fall, on the way to a point, for the limit to be 0


def operand(x: Ball) -> Ball:
    """The ball of the double in `high`."""
    m, large = x.m, abs(x.high) > 1
    finite = Ball.of(m, x.high * select(large, 2.0**-64, 2.0**64), 0, 0, select(large, 64, -64))
    return finite.unless(~(abs(x.high) < INF), Ball.special(m, x.high))


def settle(before: Ball, y: Ball, undefined: Ball, goal: Ball) -> Ball:
    """The result `before` if that is decided, and otherwise what `y` says."""
    value, is_accurate = _rounded(y, goal)
    is_singular = isnan(y.high) | isnan(undefined.high)
    state = select(is_singular, SINGULAR, select(is_accurate & equal(undefined.high, 0), DECIDED, IMPRECISE))
    result = Ball.raw(y.m, value, 0, state).unless(equal(undefined.high, 1), Ball.raw(y.m, math.nan))
    return result.unless(equal(before.radius, DECIDED), before)


def _rounded(y: Ball, goal: Ball) -> tuple[Node, Node]:
    """The nearest double, and whether it meets the goal."""
    m, exponent = y.m, minimum(maximum(y.exponent, -2000), 2000)
    half = m.floor(exponent * 0.5)
    value = y.high * power_of_two(m, half) * power_of_two(m, exponent - half)
    overflows = y.has_sign & (y.exponent > goal.radius)
    is_accurate = (y.radius <= abs(y.high) * goal.high) | (y.exponent < goal.low) | overflows
    return select(y.is_known, value, math.nan), is_accurate & y.is_known


def nudge(x: Ball, move: Ball) -> Ball:
    """An operand moved a hair. A zero becomes move.high * 2**-move.exponent, and an infinity its inverse.

    Any other number moves by move.high * move.low of its own size.
    """
    m = x.m
    moved = Ball(m, x.high, move.high * move.low, x.radius, x.exponent)
    moved = moved.unless(x.is_zero, Ball.raw(m, move.high, 0, 0, -move.exponent))
    return moved.unless(x.is_infinite, Ball.raw(m, m.times_sign(abs(move.high), x.high), 0, 0, move.exponent))


def approach(near: Ball, nearer: Ball) -> Ball:
    """The limit along one direction, from two values on the way. It is NaN outside the domain."""
    m, step = near.m, nearer - near
    signed = near.has_sign & nearer.has_sign & ~near.is_zero
    diverges = signed & step.has_sign & (step.exponent > near.exponent) & (near.high * nearer.high > 0)
    vanishes = near.has_sign & nearer.is_regular & (nearer.exponent < near.exponent - _VANISHING)
    limit = nearer.hull(near).unless(vanishes & near.is_regular, Ball.special(m, 0))
    limit = limit.unless(diverges | (signed & nearer.is_infinite), Ball.special(m, nearer.high * INF))
    return limit.unless(isnan(near.high) & isnan(nearer.high), nearer)


def meet(so_far: Ball, limit: Ball, goal: Ball) -> Ball:
    """Takes in one more direction. `high` keeps the first, `low` says that two differ, and `exponent` counts.

    Infinities of either sign agree, since that is a pole.
    """
    m, (value, is_accurate) = limit.m, _rounded(limit, goal)
    is_first, smaller = equal(so_far.exponent, 0), minimum(abs(value), abs(so_far.high))
    slack = m.fma(smaller, 2 * goal.high, power_of_two(m, goal.low + 2))
    agrees = is_first | equal(smaller, INF) | (abs(value - so_far.high) <= slack)
    met = Ball.raw(
        m,
        select(is_first, value, so_far.high),
        select(agrees, so_far.low, 1),
        select(is_accurate, so_far.radius, IMPRECISE),
        so_far.exponent + 1,
    )
    return met.unless(isnan(limit.high), so_far)


def conclude(before: Ball, limits: Ball, goal: Ball) -> Ball:
    """A singular result, after all directions have met. One direction alone proves nothing."""
    value = select(limits.low > 0, select(abs(limits.high) < INF, goal.exponent, math.nan), limits.high)
    is_found = equal(before.radius, SINGULAR) & equal(limits.radius, DECIDED) & (limits.exponent > 1)
    return before.unless(is_found, Ball.raw(before.m, value))
