"""A function whose tail fades exponentially, as that exponential times a quotient of polynomials.

Such a form is right all the way out, with no table and no rare path. Where the exponent is linear, the
polynomials are in the exponential too, and whatever is built from sigmoids is exactly such a quotient.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from flint import arb

from kgen.approx import balls
from kgen.approx import functions as fn
from kgen.approx.fit import chebyshev_points
from kgen.ir.ranges import Range
from kgen.ir.text import as_text
from kgen.passes.algebra import raised
from kgen.passes.expand import expand
from kgen.passes.univariate.landmarks import X
from kgen.passes.univariate.rationals import IDENTITY, Fitter, Rational, Shape, Variable
from kgen.passes.univariate.survey import Span, Survey
from kgen.passes.univariate.whole import Whole

_FAR = {1: 2.0**40, 2: 2.0**12}  # where to look, by the exponent's order; balls of erfc blur further out
# In powers of e: where the samples lie thick and where thin, and how far the variable may grow.
_BODY, _TAIL, _MOST_GROWTH = 7, (9, 12, 16, 22, 30, 45), 45
_EXACT_DEGREES = 4


@dataclass(frozen=True)
class Fading:
    """As x**power * exp(rate * x**order)."""

    order: int
    rate: float
    power: int

    def envelope(self, survey: Survey, span: Span) -> Variable:
        m, formula = replace(survey.m, relaxed=True), fn.exp(Fraction(self.rate) * raised(X, self.order))
        return Variable(
            as_text(formula),
            lambda x: (x**self.order * self.rate).exp(),
            lambda x: expand(formula, m, {X: x}, {X: Range(*span)}),
        )


def decays(whole: Whole, low: float, high: float, root: int) -> Iterator[Rational]:
    """Forms that run from where a tail reaches 0 to the other edge of the span, or to the end beyond it."""
    survey = whole.survey
    for side, end in whole.ends.items():
        if end.constant != 0 or not (fading := _fading(survey, side)):
            continue
        inner, other, rate = high if side < 0 else low, whole.ends.get(-side), fading.rate
        if fading.order == 1 and other and rate * inner < rate * other.start < _MOST_GROWTH:
            inner = other.start
        span = min(end.start, inner), max(end.start, inner)
        if any(span[0] < corner < span[1] for corner in survey.corners):
            continue
        if fading.order == 1 and rate * inner <= _MOST_GROWTH:
            yield from _in_the_exponential(survey, span, fading, rate * inner)
        elif fading.order == 2 and inner == 0:
            yield from _in_x(survey, span, fading, root)


def _fading(survey: Survey, side: int) -> Fading | None:
    with balls.precision(256):
        for order, distance in _FAR.items():
            far = arb(side * distance)
            a, b, c = (abs(y).log() for y in survey.curve([far, 2 * far, 4 * far]))
            rise = (c - 2 * b + a) / (2**order - 1)  # of the exponent, from the first point to the second
            rate, power = rise / (2**order - 1) / far**order, (b - a - rise) / arb(2).log()
            whole = [k for k in range(1 - order, 3) if abs(power - k) < 0.01]
            if whole and 2.0**-10 < -(side**order) * rate < 2.0**10:
                simple = Fraction(float(rate)).limit_denominator(1000)
                return Fading(order, float(simple if abs(float(rate) - simple) < 1e-12 else rate), *whole)
    return None


def _in_the_exponential(survey: Survey, span: Span, fading: Fading, top: float) -> Iterator[Rational]:
    """`top` is the largest exponent."""
    most, envelope, bottom = 2 + survey.m.dtype.bits // 4, fading.envelope(survey, span), min(top, 0)
    body = (top + bottom - _BODY) / 2 + (top - bottom + _BODY) / 2 * chebyshev_points(5 * most)
    x = np.concatenate([body, bottom - np.array(_TAIL)]) / fading.rate
    for powers in dict.fromkeys([range(fading.power, fading.power + 1), range(fading.power + 1)]):
        fitter, degrees = Fitter(survey, span, x, Shape(envelope, powers, envelope)), range(1, most)
        # Past the degree of an exact quotient the fit is singular, so the low ones are tried in turn.
        exact = next(filter(None, (fitter.fit(d - 1, d) for d in degrees[:_EXACT_DEGREES])), None)
        if quotient := exact or fitter.least([(d - 1, d) for d in degrees[_EXACT_DEGREES:]]):
            polynomial = fitter.least([(d, 0) for d in range(2 * most)]) if top <= 0 else None
            yield from filter(None, (quotient, polynomial))
            return


def _in_x(survey: Survey, span: Span, fading: Fading, root: int) -> Iterator[Rational]:
    degrees, excess = range(1, 3 + survey.m.dtype.bits // 5), fading.power - root
    share = (1 + chebyshev_points(5 * degrees[-1])) / 2
    shape = Shape(IDENTITY, range(root, root + 1), fading.envelope(survey, span))
    fitter = Fitter(survey, span, sum(span) * share / (4 - 3 * share), shape)  # thickest near 0
    yield from filter(None, [fitter.least([(d + excess, d) for d in degrees if d + excess >= 0])])
