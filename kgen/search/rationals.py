"""A function as one quotient of polynomials, for targets and types whose register tables are small."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb, arb_mat

from kgen.certify.certifier import Span
from kgen.ir.dtypes import Floats
from kgen.ir.node import const
from kgen.ir.ranges import Range
from kgen.numerics import balls
from kgen.numerics.fit import chebyshev_points
from kgen.plan.methods import Rational, Shape
from kgen.plan.program import X
from kgen.search.survey import Survey

_REWEIGHTINGS = 3
_PRECISION = 320
_NEGLIGIBLE = 2.0**-20  # units


@dataclass(frozen=True)
class Quotient:
    """A fitted quotient, as a candidate for the core."""

    survey: Survey
    fit: Rational
    usual_span = -math.inf, math.inf  # it has no rare path
    steep_cost = 0.0

    @property
    def span(self) -> Span:
        return self.fit.span.low, self.fit.span.high

    @cached_property
    def cost(self) -> float:
        return self.survey.cost(self.fit)

    def method(self) -> Rational:
        """Clamped to the bounds of the function that it could overstep."""
        bounds, samples = self.survey.bounds, self.survey.samples[self.survey.within(*self.span)]
        reach = np.where(samples.value == 0, 0, self.survey.contract.bound * samples.unit)
        least = bounds.low if bounds.low and (samples.value - reach < bounds.low).any() else -np.inf
        most = bounds.high if bounds.high and (samples.value + reach > bounds.high).any() else np.inf
        return replace(self.fit, bounds=Range(least, most))


class Fitter:
    """Quotients that follow the function at `x`."""

    def __init__(self, survey: Survey, span: Span, x: Floats, shape: Shape) -> None:
        dtype = survey.m.dtype
        x = x.astype(dtype.numpy).astype(np.float64)
        self.survey, self.shape, self.span = survey, shape, Range(*map(dtype.round, span))
        self.x = x[x != 0]
        self.samples = survey.exact(self.x)

    def least(self, degrees: Sequence[tuple[int, int]], doubtful: bool = False) -> Quotient | None:
        """By bisection, since the error falls as the degrees rise. If `doubtful`, the highest go first."""
        best = self.fit(*degrees[-1]) if doubtful else None
        first, last = 0, len(degrees) - 1 if best else 0 if doubtful else len(degrees)
        while first < last:
            middle = (first + last) // 2
            if found := self.fit(*degrees[middle]):
                best, last = found, middle
            else:
                first = middle + 1
        return best

    @balls.precision(_PRECISION)
    def fit(self, above: int, below: int) -> Quotient | None:
        """Least squares on P - f * Q with Q(0) = 1, weighted again by the Q that comes out."""
        shape, samples = self.shape, self.samples
        if not np.isfinite(samples.value + samples.unit).all():
            return None
        points = list(map(arb, self.x.tolist()))
        envelope = shape.envelope or const(1)
        exact = balls.evaluate([shape.variable, envelope], {"x": points})
        rising, sizes = (
            [[v**j for j in range(max(above, below) + 1)] for v in exact[shape.variable]],
            exact[envelope],
        )
        tops = [
            [size * x**k * power for k in shape.powers for power in row[: above + 1]]
            for x, size, row in zip(points, sizes, rising, strict=True)
        ]
        targets = [arb(value) + rest for value, rest in zip(samples.value, samples.excess, strict=True)]
        rows = [
            [*top, *(-f * power for power in row[1 : below + 1]), f]
            for top, row, f in zip(tops, rising, targets, strict=True)
        ]
        bottoms, split = arb_mat([row[: below + 1] for row in rising]), len(tops[0])
        denominators = [arb(1)] * len(rows)
        for _ in range(_REWEIGHTINGS if below else 1):
            terms = _solve(rows, [1 / (q * unit) for q, unit in zip(denominators, samples.unit, strict=True)])
            denominators = (bottoms * _column([arb(1), *terms[split:]])).entries()
        residuals = (arb_mat(rows) * _column([*terms, arb(-1)])).entries()
        weights = 1 / (np.array(denominators, float) * samples.unit)
        errors = np.abs(np.array(residuals, float)) * weights
        if not (weights.min() > 0 and errors.max() <= self.survey.allowance / 2):
            return None

        # A function that is exactly a quotient may lack some terms, where the fit leaves noise.
        effects = np.abs(np.array(rows, float)[:, :-1] * np.array(terms, float)) * weights[:, None]
        terms = [term * int(effect > _NEGLIGIBLE) for term, effect in zip(terms, effects.max(0), strict=True)]
        numerators = [terms[i : i + above + 1] for i in range(0, split, above + 1)]
        echo, denominator = self._echoed(numerators, [arb(1), *terms[split:]])
        fit = Rational(shape, tuple(map(_floats, numerators)), _floats(denominator), self.span, echo)
        return Quotient(self.survey, fit)

    def _echoed(self, numerators: list[list[Any]], denominator: list[Any]) -> tuple[float, list[Any]]:
        """Where the quotient levels off, the multiple of the numerator that Q ends in, and the rest of Q."""
        dtype, numerator = self.survey.m.dtype, [0, *numerators[0]]
        levels_off = self.shape.envelope is self.shape.variable and len(numerator) == len(denominator)
        if not levels_off or len(numerators) > 1 or numerator[-1] == 0:
            return 0, denominator
        echo = dtype.round(float(denominator[-1] / numerator[-1]))
        rests = [(q, q - echo * p) for q, p in zip(denominator, numerator, strict=True)]
        return echo, [rest * int(abs(rest) > abs(q) * dtype.epsilon / 4) for q, rest in rests]


def _solve(rows: list[list[Any]], weights: list[Any]) -> list[Any]:
    """The combination of the columns that comes nearest to the last one."""
    weighted = arb_mat(
        [[entry * weight for entry in row] for row, weight in zip(rows, map(arb.mid, weights), strict=True)]
    )
    normal = (weighted.transpose() * weighted).mid().tolist()[:-1]
    left, right = arb_mat([row[:-1] for row in normal]), arb_mat([row[-1:] for row in normal])
    return list(left.solve(right, nonstop=True, algorithm="approx").entries())


def _column(entries: list[Any]) -> Any:
    return arb_mat([[entry] for entry in entries])


def _floats(terms: list[Any]) -> tuple[float, ...]:
    return tuple(np.trim_zeros(list(map(float, terms)), "b")) or (0.0,)


def rational(survey: Survey, low: float, high: float, root: int, squared: bool) -> Quotient | None:
    """The quotient of least degree in x, or in its square for an even or odd function."""
    degrees = range(2, 4 + survey.m.dtype.bits // 7)
    x = (low + high) / 2 + (high - low) / 2 * chebyshev_points(5 * degrees[-1])
    shape = Shape(X * X if squared else X, range(root, root + 1))
    return Fitter(survey, (low, high), x, shape).least([(d, d) for d in degrees], doubtful=True)
