"""Conditions on wide balls, in Kleene's logic: `high` is 1 for true, 0 for false and 1/2 for undecided.

Comparing a NaN gives NaN, and so does choosing by one.
"""

import math
from collections.abc import Callable

from kgen.ir.node import Node, equal, isnan, minimum, select
from kgen.wide.ball import Ball

UNDECIDED = 0.5


def compare(holds: Callable[[Node], Node], a: Ball, b: Ball, difference: Ball) -> Ball:
    """`holds` of a number that has the sign of `difference`, which is a - b."""
    # Beside an infinity, the other number counts by its kind alone.
    first, second = (select(x.has_overflowed, x.m.times_sign(4, x.high), x.high) for x in (a, b))
    infinite, same = a.is_infinite | b.is_infinite, equal(first, second)
    sign = select(infinite, select(same, 0, first - second), difference.high)
    is_decided = infinite & a.is_known & b.is_known & ~(same & a.has_overflowed)
    is_decided |= ~infinite & difference.has_sign
    answer = select(is_decided, select(holds(sign), 1, 0), UNDECIDED)
    return Ball.raw(a.m, select(isnan(a.high) | isnan(b.high), math.nan, answer))


def is_nan(x: Ball) -> Ball:
    return Ball.raw(x.m, select(isnan(x.high), 1, select(x.is_known, 0, UNDECIDED)))


def both(a: Ball, b: Ball) -> Ball:
    lesser = select(isnan(a.high), a.high, minimum(a.high, b.high))
    return Ball.raw(a.m, select(equal(a.high, 0) | equal(b.high, 0), 0, lesser))


def invert(a: Ball) -> Ball:
    return Ball.raw(a.m, 1 - a.high)


def either(a: Ball, b: Ball) -> Ball:
    return invert(both(invert(a), invert(b)))


def choose(condition: Ball, a: Ball, b: Ball) -> Ball:
    chosen = b.unless(condition.high > 0, a).unless(equal(condition.high, UNDECIDED), a.hull(b), rarely=True)
    return chosen.unless(isnan(condition.high), Ball.special(a.m, math.nan))
