"""A function as one quotient of polynomials, for targets and types whose register tables are small."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb, arb_mat

from kgen.ir.dtypes import Floats
from kgen.ir.node import Node
from kgen.numerics import balls
from kgen.numerics.fit import chebyshev_points
from kgen.search.survey import Form, Span, Survey
from kgen.symbolic.algebra import raised
from kgen.targets.cost import straight_cost, usual_path

_REWEIGHTINGS = 3
_PRECISION = 320
_NEGLIGIBLE = 2.0**-20  # units
# Of the goal. A quotient has many roundings of full weight, whose worst sum is half again what samples show.
_SHARE = 0.7


@dataclass(frozen=True)
class Variable:
    """A function of x, in balls and in kernel nodes."""

    name: str
    exact: Callable[[Any], Any]
    build: Callable[[Node], Node]


IDENTITY = Variable("x", lambda x: x, lambda x: x)
_SQUARE = Variable("x**2", lambda x: x * x, lambda x: x * x)


@dataclass(frozen=True)
class Shape:
    """envelope * (the sum of x**k * P[k](variable) over `powers`) / Q(variable)"""

    variable: Variable
    powers: range
    envelope: Variable | None = None


@dataclass(frozen=True)
class Rational:
    """A shape with its coefficients: those of each P `above`, and those of Q `below`."""

    survey: Survey
    span: Span
    shape: Shape
    above: tuple[tuple[float, ...], ...]
    below: tuple[float, ...]
    echo: float = 0  # Q also has this multiple of the numerator, so that the two share their rounding errors
    tail = None

    @cached_property
    def cost(self) -> float:
        return straight_cost(usual_path(self._quotient(self.survey.input)), self.survey.m)

    def form(self) -> Form | None:
        """None if rounding costs too much."""
        m, bounds = self.survey.m, self.survey.bounds
        samples = self.survey.samples[self.survey.within(*self.span)]
        reach = np.where(samples.value == 0, 0, self.survey.contract.bound * samples.unit)
        least = bounds.low if bounds.low and (samples.value - reach < bounds.low).any() else -np.inf
        most = bounds.high if bounds.high and (samples.value + reach > bounds.high).any() else np.inf

        envelope, above = self.shape.envelope, len(self.above[0]) - 1
        below = above + 1 if self.echo else len(self.below) - 1
        what = f"{envelope.name} times " if envelope else ""
        what += "a quotient of polynomials" if below else "a polynomial"
        what += f" of degree {max(above, below)} in {self.shape.variable.name}"
        form = Form(
            lambda x: m.clamp(m.label(self._quotient(x), "the fitted quotient"), least, most),
            (f"from {self.span[0]:.6g} to {self.span[1]:.6g}: {what}",),
        )
        worst = self.survey.errors(form, self.survey.within(*self.span)).max()
        return form if worst <= _SHARE * self.survey.contract.goal else None

    def _quotient(self, x: Node) -> Node:
        m, shape = self.survey.m, self.shape
        v = shape.variable.build(x)
        above, below = m.polynomial(x, [m.polynomial(v, p) for p in self.above]), m.polynomial(v, self.below)
        above = above * shape.envelope.build(x) if shape.envelope else above
        return above * raised(x, shape.powers[0]) / (m.fma(above, self.echo, below) if self.echo else below)


class Fitter:
    """Quotients that follow the function at `x`."""

    def __init__(self, survey: Survey, span: Span, x: Floats, shape: Shape) -> None:
        dtype = survey.m.dtype
        x = x.astype(dtype.numpy).astype(np.float64)
        self.survey, self.shape, self.span = survey, shape, (dtype.round(span[0]), dtype.round(span[1]))
        self.x = x[x != 0]
        self.samples = survey.exact(self.x)

    def least(self, degrees: Sequence[tuple[int, int]]) -> Rational | None:
        """By bisection, since the error falls as the degrees rise."""
        best, first, last = None, 0, len(degrees)
        while first < last:
            middle = (first + last) // 2
            if found := self.fit(*degrees[middle]):
                best, last = found, middle
            else:
                first = middle + 1
        return best

    @balls.precision(_PRECISION)
    def fit(self, above: int, below: int) -> Rational | None:
        """Least squares on P - f * Q with Q(0) = 1, weighted again by the Q that comes out."""
        shape, samples = self.shape, self.samples
        if not np.isfinite(samples.value + samples.unit).all():
            return None
        points = list(map(arb, self.x.tolist()))
        rising = [[v**j for j in range(max(above, below) + 1)] for v in map(shape.variable.exact, points)]
        sizes = [shape.envelope.exact(x) if shape.envelope else 1 for x in points]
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
        if not (weights.min() > 0 and errors.max() <= self.survey.contract.fit_goal / 2):
            return None

        # A function that is exactly a quotient may lack some terms, where the fit leaves noise.
        effects = np.abs(np.array(rows, float)[:, :-1] * np.array(terms, float)) * weights[:, None]
        terms = [term * int(effect > _NEGLIGIBLE) for term, effect in zip(terms, effects.max(0), strict=True)]
        numerators = [terms[i : i + above + 1] for i in range(0, split, above + 1)]
        echo, denominator = self._echoed(numerators, [arb(1), *terms[split:]])
        return Rational(
            self.survey, self.span, shape, tuple(map(_floats, numerators)), _floats(denominator), echo
        )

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


def rational(survey: Survey, low: float, high: float, root: int, squared: bool) -> Rational | None:
    """The quotient of least degree in x, or in its square for an even or odd function."""
    degrees = range(2, 4 + survey.m.dtype.bits // 7)
    x = (low + high) / 2 + (high - low) / 2 * chebyshev_points(5 * degrees[-1])
    shape = Shape(_SQUARE if squared else IDENTITY, range(root, root + 1))
    return Fitter(survey, (low, high), x, shape).least([(d, d) for d in degrees])
