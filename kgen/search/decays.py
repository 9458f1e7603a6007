"""A function whose tail fades exponentially, as that exponential times a quotient of polynomials.

Such a form is right all the way out, with no table and no rare path. Where the exponent is linear, the
polynomials are in the exponential too, and whatever is built from sigmoids is exactly such a quotient.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from flint import arb

from kgen import functions as fn
from kgen.certify.certifier import Span
from kgen.functions.common import LN2, raised
from kgen.ir.dtypes import DType
from kgen.ir.node import Node
from kgen.numerics import balls
from kgen.numerics.fit import chebyshev_points
from kgen.plan.methods import Shape
from kgen.plan.program import X
from kgen.search.rationals import Fitter, Quotient
from kgen.search.survey import Survey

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

    def reach(self, survey: Survey, end: float) -> float:
        """How far towards the `end` of the tail a fit may go. Where results count, its exponential must be a
        normal number, or flush-to-zero would lose them."""
        dtype, side = survey.m.dtype, math.copysign(1, -self.rate if self.order == 1 else end)
        distance = (dtype.bias - 3) * float(LN2) / abs(self.rate)
        limit = dtype.round(side * (distance if self.order == 1 else math.sqrt(distance)))
        negligible = abs(survey.exact(np.array([limit])).value[0]) <= survey.contract.floor
        return end if negligible or side * end < side * limit else limit

    def grows_moderately(self, x: float) -> bool:
        return self.order == 1 and self.rate * x <= _MOST_GROWTH

    def moderate(self, x: float, dtype: DType) -> float:
        """`x`, or as far towards it as the square of the exponential stays finite."""
        too_far = self.order == 1 and not self.grows_moderately(x)
        return dtype.round((_MOST_GROWTH - 3) / self.rate) if too_far else x

    @property
    def envelope(self) -> Node:
        return fn.exp(Fraction(self.rate) * raised(X, self.order))


def decays(survey: Survey, fading: Fading, outer: float, inner: float, root: int = 0) -> list[Quotient]:
    """From `outer`, where the tail reaches 0, inwards. `root` is the order of a root at 0. Cheapest first."""
    span = min(outer, inner), max(outer, inner)
    if any(span[0] < corner < span[1] for corner in survey.corners):
        return []
    if fading.grows_moderately(inner):
        found = _in_the_exponential(survey, span, fading, fading.rate * inner)
    else:
        found = (
            [_in_x(survey, outer, inner, fading, root)] if fading.order == 2 and outer * inner >= 0 else []
        )
    return sorted(filter(None, found), key=lambda fit: fit.cost)


def find_fading(survey: Survey, side: int) -> Fading | None:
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


def _in_the_exponential(survey: Survey, span: Span, fading: Fading, top: float) -> list[Quotient | None]:
    """`top` is the largest exponent."""
    most, envelope, bottom = 2 + survey.m.dtype.bits // 4, fading.envelope, min(top, 0)
    body = (top + bottom - _BODY) / 2 + (top - bottom + _BODY) / 2 * chebyshev_points(5 * most)
    x = np.concatenate([body, bottom - np.array(_TAIL)]) / fading.rate
    for powers in dict.fromkeys([range(fading.power, fading.power + 1), range(fading.power + 1)]):
        fitter, degrees = Fitter(survey, span, x, Shape(envelope, powers, envelope)), range(1, most)
        # Past the degree of an exact quotient the fit is singular, so the low ones are tried in turn.
        exact = next(filter(None, (fitter.fit(d - 1, d) for d in degrees[:_EXACT_DEGREES])), None)
        if quotient := exact or fitter.least([(d - 1, d) for d in degrees[_EXACT_DEGREES:]], doubtful=True):
            return [quotient, fitter.least([(d, 0) for d in range(2 * most)]) if top <= 0 else None]
    return []


def _in_x(survey: Survey, outer: float, inner: float, fading: Fading, root: int) -> Quotient | None:
    degrees, excess = range(1, 3 + survey.m.dtype.bits // 5), fading.power - root
    span, share = (min(outer, inner), max(outer, inner)), (1 + chebyshev_points(5 * degrees[-1])) / 2
    x = inner + (outer - inner) * share / (4 - 3 * share)  # thickest at the inner edge
    fitter = Fitter(survey, span, x, Shape(X, range(root, root + 1), fading.envelope))
    return fitter.least([(d + excess, d) for d in degrees if d + excess >= 0])
