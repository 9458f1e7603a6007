"""Hypergeometric functions of balls, from their values at the midpoints and a bound on their slopes.

flint's series magnify an argument's radius exponentially, and it answers a wide result by integrating
numerically, which can take minutes.
"""

from kgen.functions import deferred
from kgen.functions.common import Ball, OnBalls, undefined_ball


def with_slope(function: OnBalls, steepest: OnBalls, positive: bool = False) -> OnBalls:
    """|f'| is at most steepest(a) wherever |x| >= a. A `positive` function takes only x > 0."""

    def evaluate(x: Ball) -> Ball:
        if not x.is_finite() or (positive and not x > 0):
            return undefined_ball()
        return function(x.mid()) + deferred.arb(0, 1) * x.rad() * steepest(x.abs_lower())

    return evaluate


def with_growth(function: OnBalls, steepest: OnBalls, positive: bool = False) -> OnBalls:
    """The same, for a bound on |f'/f|."""

    def evaluate(x: Ball) -> Ball:
        if not x.is_finite() or (positive and not x > 0):
            return undefined_ball()
        return function(x.mid()) * (deferred.arb(0, 1) * x.rad() * steepest(x.abs_lower())).exp()

    return evaluate


def with_spare_bits(function: OnBalls) -> OnBalls:
    """For a Bessel function whose series cancels by exp(2 |x|), until an asymptotic one takes over."""

    def evaluate(x: Ball) -> Ball:
        from flint import ctx

        with deferred.precision(ctx.prec + (int(3 * float(abs(x))) if abs(x) < ctx.prec else 64)):
            return function(x)

    return evaluate
