"""A function as one quotient of polynomials, for targets and types whose register tables are small."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import arb, arb_mat

from kgen.approx import balls
from kgen.approx.fit import chebyshev_points
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.passes.algebra import raised
from kgen.passes.univariate.survey import Form, Survey

_REWEIGHTINGS = 3
# Of the goal. A quotient has many roundings of full weight, whose worst sum is half again what samples show.
_SHARE = 0.7


@dataclass(frozen=True)
class Rational:
    """x**root * P(v) / Q(v), where v is x, or its square for an even or odd function."""

    survey: Survey
    span: tuple[float, float]
    root: int
    squared: bool
    above: tuple[float, ...]
    below: tuple[float, ...]
    tail = None

    @property
    def cost(self) -> float:
        steps = len(self.above) + len(self.below) - 2
        return steps * (1 if self.survey.m.target.has(Op.FMA) else 1.6) + self.root + self.squared + 5

    def form(self, end: Callable[[Node, Node], Node]) -> Form | None:
        m, bounds = self.survey.m, self.survey.bounds
        samples = self.survey.samples[self.survey.within(*self.span)]
        reach = np.where(samples.value == 0, 0, self.survey.contract.bound * samples.unit)
        least = bounds.low if bounds.low and (samples.value - reach < bounds.low).any() else -np.inf
        most = bounds.high if bounds.high and (samples.value + reach > bounds.high).any() else np.inf

        def build(x: Node) -> Node:
            v = x * x if self.squared else x
            y = m.polynomial(v, self.above) * raised(x, self.root) / m.polynomial(v, self.below)
            return m.clamp(m.label(y, "the fitted quotient"), least, most)

        what = f"a quotient of polynomials of degree {len(self.below) - 1} in x{'**2' * self.squared}"
        form = Form(build, (f"from {self.span[0]:.6g} to {self.span[1]:.6g}: {what}",))
        worst = self.survey.errors(form, self.survey.within(*self.span)).max()
        return form if worst <= _SHARE * self.survey.contract.goal else None


def rational(survey: Survey, low: float, high: float, root: int, squared: bool) -> Rational | None:
    """The quotient of least degree that follows the function from `low` to `high`."""
    dtype, degrees = survey.m.dtype, range(2, 4 + survey.m.dtype.bits // 7)
    x = (
        ((low + high) / 2 + (high - low) / 2 * chebyshev_points(5 * degrees[-1]))
        .astype(dtype.numpy)
        .astype(np.float64)
    )
    x = x[x != 0]
    samples = survey.exact(x)
    if not np.isfinite(samples.value + samples.unit).all():
        return None
    with balls.precision(320):
        points = list(map(arb, x.tolist()))
        v = [point ** (1 + squared) for point in points]
        exact = zip(samples.value.tolist(), samples.excess.tolist(), points, strict=True)
        targets = [(arb(value) + excess) / point**root for value, excess, point in exact]
        weights = [abs(point**root) / unit for point, unit in zip(points, samples.unit.tolist(), strict=True)]
        best, first, last = None, 0, len(degrees)
        while first < last:  # the error falls with the degree
            middle = (first + last) // 2
            above, below, error = _fit(v, targets, weights, degrees[middle])
            if error <= survey.contract.fit_goal / 2:
                best, last = (above, below), middle
            else:
                first = middle + 1
    span = dtype.round(low), dtype.round(high)
    return best and Rational(survey, span, root, squared, *best)


def _fit(
    v: list[Any], targets: list[Any], weights: list[Any], degree: int
) -> tuple[tuple[float, ...], tuple[float, ...], float]:
    """Least squares on P - f * Q with Q(0) = 1, weighted again by the Q that comes out."""
    powers = [[point**k for k in range(degree + 1)] for point in v]
    basis = arb_mat(powers)
    system = arb_mat(
        [[*row, *(-f * power for power in row[1:]), f] for row, f in zip(powers, targets, strict=True)]
    )
    denominators, size = [arb(1)] * len(v), 2 * degree + 1
    for _ in range(_REWEIGHTINGS):
        scales = [(weight / q).mid() for weight, q in zip(weights, denominators, strict=True)]
        weighted = arb_mat(
            [[entry * scale for entry in row] for row, scale in zip(system.tolist(), scales, strict=True)]
        )
        normal = (weighted.transpose() * weighted).mid().tolist()[:size]
        left, right = arb_mat([row[:size] for row in normal]), arb_mat([row[size:] for row in normal])
        terms = left.solve(right, nonstop=True, algorithm="approx").entries()
        above, below = terms[: degree + 1], [arb(1), *terms[degree + 1 :]]
        numerators, denominators = (
            (basis * arb_mat([[term] for term in each])).entries() for each in (above, below)
        )
    errors = [
        abs(p / q - f) * w if q > 0 else arb("inf")
        for p, q, f, w in zip(numerators, denominators, targets, weights, strict=True)
    ]
    return tuple(map(float, above)), tuple(map(float, below)), float(np.max(list(map(float, errors))))
