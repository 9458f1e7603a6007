"""Polynomials fitted to the exact function over one stretch. They neither cancel nor divide 0 by 0."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from flint import arb, arb_mat

from kgen import functions as fn
from kgen.ir.node import Node, const
from kgen.ir.ranges import Range
from kgen.ir.text import as_text
from kgen.numerics import balls, limits
from kgen.numerics.fit import chebyshev_points, errors_by_length, least_squares, with_excess
from kgen.plan.expand import expand
from kgen.search.landmarks import Landmark, X
from kgen.search.survey import Form, Survey


@dataclass(frozen=True)
class Chart:
    """The function as `distance**power * P(variable)`, or as a constant times `2**P(variable)`."""

    name: str
    variable: Node
    inverse: Callable[[Any], Any]  # from the variable's ball to that of x
    distance: Node = X
    power: Fraction = Fraction(0)
    recentre: bool = False
    exponential: bool = False

    def scale(self, y: Node) -> Node:
        """One factor at a time, so that nothing overflows before the result does."""
        whole = int(self.power)
        for _ in range(abs(whole)):
            y = y * self.distance if whole > 0 else y / self.distance
        if abs(rest := self.power - whole) == Fraction(1, 2):
            return y * fn.sqrt(self.distance) if rest > 0 else y / fn.sqrt(self.distance)
        return y * fn.power(self.distance, rest) if rest else y


def from_formula(
    survey: Survey, formula: Node, note: str, low: float = -math.inf, high: float = math.inf
) -> Form:
    return Form(lambda x: expand(formula, survey.m, {X: x}, {X: Range(low, high)}), (note,))


def constant(survey: Survey, index: int) -> Form:
    value = survey.m.dtype.round(float(survey.samples.value[index]))
    value = 0.0 if abs(value) < survey.contract.floor else value
    return from_formula(survey, const(value), f"the constant {value:.9g}")


def asymptote(survey: Survey, side: int) -> Form | None:
    """The polynomial that the function follows towards an infinity."""
    degree = limits.order(survey.curve, arb(side * math.inf), side)
    if degree not in (1, 2, 3):
        return None
    with balls.precision(1024):
        x = [side * arb(2) ** 100 * (1 + i) for i in range(int(degree) + 1)]
        powers = arb_mat([[point**k for k in range(len(x))] for point in x])
        terms = powers.solve(arb_mat([[value] for value in survey.curve(x)]), nonstop=True).entries()
        if not all(abs(term) < 2.0**60 for term in terms):
            return None
        line = _horner(X, [float(term) if abs(term) > 2.0**-60 else 0 for term in terms])
    return from_formula(survey, line, f"the asymptote {as_text(line)}")


def _horner(x: Node, terms: list[float]) -> Node:
    return reduce(lambda y, term: y * x + term, reversed(terms[:-1]), const(terms[-1]))


def fitted(survey: Survey, low: float, high: float) -> Iterator[Form]:
    """Fits from `low` to `high`, the cheapest kinds first. They are still to be measured."""
    for chart in _charts(survey, low, high):
        if form := _fit(survey, chart, low, high):
            yield form


def _charts(survey: Survey, low: float, high: float) -> Iterator[Chart]:
    side = 1 if high > 0 else -1
    inner, outer = sorted((abs(low), abs(high)))
    if (low > 0 or high < 0) and outer > 2 * inner and outer > 8:
        power = limits.order(survey.curve, arb(side * math.inf), side)
        if power is not None:
            yield Chart("a series in 1/x", 1 / X, lambda v: 1 / v, side * X, power)
            yield Chart(
                "a series in log|x|", fn.log(side * X), lambda v: side * v.exp(), side * X, power, True
            )
    if math.isinf(outer):
        return
    mark = min(
        survey.landmarks,
        key=lambda mark: (max(low - mark.nearest, mark.nearest - high, 0), abs(mark.nearest)),
    )
    if max(low - mark.nearest, mark.nearest - high) < (high - low) / 2:
        yield from _charts_at(survey, mark, low, high)
    yield Chart("a polynomial", X, lambda v: v, recentre=True)
    yield Chart("an exponential of a polynomial", X, lambda v: v, exponential=True)


def _charts_at(survey: Survey, mark: Landmark, low: float, high: float) -> Iterator[Chart]:
    side = 1 if high > mark.nearest else -1
    power = limits.order(survey.curve, mark.ball, side)
    if power is None:
        return
    with balls.precision(256):
        t = X - mark.nearest - float(mark.ball - mark.nearest)
    at = f"at {mark.nearest:.9g}"
    if power.denominator == 1:
        yield Chart(f"a series {at}", t, lambda v: mark.ball + v, t, power)
    if not low < mark.nearest < high:
        yield Chart(
            f"a series in square roots {at}",
            fn.sqrt(side * t),
            lambda v: mark.ball + side * v * v,
            side * t,
            power,
        )
        if mark.nearest not in (low, high):
            yield Chart(
                f"a series in logarithms {at}",
                fn.log(side * t),
                lambda v: mark.ball + side * v.exp(),
                side * t,
                power,
                True,
            )


def _fit(survey: Survey, chart: Chart, low: float, high: float) -> Form | None:
    dtype = survey.m.dtype
    powers = range(8 + dtype.bits // 6)
    with balls.precision(192):
        ends = np.clip([low, high], -dtype.max, dtype.max).tolist()
        first, last = _column(chart.variable, list(map(arb, ends)))
        nodes = [
            (first + last + (last - first) * place) / 2
            for place in chebyshev_points(2 * len(powers) + 4).tolist()
        ]
        x = np.clip([float(chart.inverse(node)) for node in nodes], *ends)
        x = np.unique(x[~np.isnan(x)].astype(dtype.numpy)).astype(np.float64)
        samples = survey.exact(x)
        usable = np.isfinite(samples.value + samples.unit) & (
            (samples.value != 0) | (not chart.power and not chart.exponential)
        )
        x, samples = x[usable], samples[usable]
        if len(x) < 2:
            return None
        points = list(map(arb, x.tolist()))
        values = [arb(v) + e for v, e in zip(samples.value.tolist(), samples.excess.tolist(), strict=True)]
        centre, factor = dtype.round(float(first + last) / 2) if chart.recentre else 0.0, 1.0
        if chart.exponential:
            centre = min(max(0.0, low), high)
            factor = dtype.round(float(samples.value[np.abs(x - centre).argmin()]))
            targets = [(value / factor).log() / arb(2).log() for value in values]
            weight = np.maximum(np.abs(samples.value) / samples.unit * 0.7, 1)
        else:
            scales = _column(chart.scale(const(1)), points)
            targets = [value / scale for value, scale in zip(values, scales, strict=True)]
            weight = np.array(
                [float(abs(scale) / unit) for scale, unit in zip(scales, samples.unit.tolist(), strict=True)]
            )
        variable = chart.variable - centre
        t, (value, excess) = with_excess(_column(variable, points))[0], with_excess(targets)
        if not np.isfinite([t, value, weight]).all():
            return None
        allowed = 0.8 * survey.contract.fit_goal
        (lengths,) = np.nonzero(errors_by_length(t, value, weight, powers[: max(len(x) // 2, 1)]) <= allowed)
        if not lengths.size:
            return None
        terms = least_squares(t, value, excess, weight, powers[: lengths[0] + 1], dtype)[0].tolist()
    if not np.isfinite(terms).all():
        return None
    y = _horner(variable, terms)
    y = factor * fn.exp2(y) if chart.exponential else chart.scale(y)
    form = from_formula(survey, y, f"{chart.name}, of degree {len(terms) - 1}", low, high)
    # A stretch far from zero holds few of the survey's samples, so the fit's own count too.
    errors = samples.errors(survey.run(form.build(survey.input), x))
    return form if errors.max() <= 0.8 * survey.contract.goal else None


def _column(formula: Node, points: list[Any]) -> list[Any]:
    return balls.evaluate([formula], {"x": points})[formula]
