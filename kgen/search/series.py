"""One polynomial for an interval on which the formula cancels, or is 0/0."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np
from flint import arb

from kgen import functions as fn
from kgen.certify.reference import Samples
from kgen.ir.dtypes import Floats
from kgen.ir.node import Node, const
from kgen.numerics import balls, limits
from kgen.numerics.fit import chebyshev_points, errors_by_length, least_squares, with_excess
from kgen.plan.methods import Substitute
from kgen.plan.program import X
from kgen.search.survey import Survey


@dataclass(frozen=True)
class _Shape:
    """The function as `t**power * P(t)`, or as a constant times `2**P(t)`."""

    name: str
    t: Node
    power: int = 0
    exponential: bool = False

    def scaled(self, y: Node) -> Node:
        """One factor at a time, so that nothing overflows before the result does."""
        for _ in range(abs(self.power)):
            y = y * self.t if self.power > 0 else y / self.t
        return y


def horner(x: Node, terms: Sequence[float | Fraction]) -> Node:
    return reduce(lambda y, term: y * x + term, reversed(terms[:-1]), const(terms[-1]))


def series(survey: Survey, low: float, high: float) -> Iterator[Substitute]:
    """Fits from `low` to `high`, the cheapest kinds first."""
    most = 8 + survey.m.dtype.bits // 6
    x = (low + high) / 2 + (high - low) / 2 * chebyshev_points(2 * most + 4)
    x = np.unique(x.clip(low, high).astype(survey.m.dtype.numpy)).astype(np.float64)
    samples = survey.exact(x)
    usable = np.isfinite(samples.value + samples.unit) & (samples.value != 0)
    for shape in _shapes(survey, low, high) if usable.sum() > 1 else ():
        if found := _fit(survey, shape, x[usable], samples[usable], most):
            yield found


def _shapes(survey: Survey, low: float, high: float) -> Iterator[_Shape]:
    def distance(point: float) -> float:
        return max(low - point, point - high, 0)

    mark = min(survey.landmarks, key=lambda mark: (distance(mark.nearest), abs(mark.nearest)))
    if distance(mark.nearest) < (high - low) / 2:
        power = limits.order(survey.curve, mark.ball, 1 if high > mark.nearest else -1)
        if power is not None and power.denominator == 1:
            with balls.precision(256):
                t = X - mark.nearest - float(mark.ball - mark.nearest)
            yield _Shape(f"a series at {mark.nearest:.9g}", t, int(power))
    yield _Shape("a polynomial", X - survey.m.dtype.round((low + high) / 2))
    yield _Shape("an exponential of a polynomial", X - min(max(0.0, low), high), exponential=True)


@balls.precision(192)
def _fit(survey: Survey, shape: _Shape, x: Floats, samples: Samples, most: int) -> Substitute | None:
    dtype, scale = survey.m.dtype, shape.scaled(const(1))
    columns = balls.evaluate([shape.t, scale], {"x": list(map(arb, x.tolist()))})
    t = with_excess(columns[shape.t])[0]
    values = [arb(v) + e for v, e in zip(samples.value.tolist(), samples.excess.tolist(), strict=True)]
    factor = dtype.round(float(samples.value[np.abs(t).argmin()]))
    if shape.exponential:
        targets = [(value / factor).log() / arb(2).log() for value in values]
        weight = np.maximum(np.abs(samples.value) / samples.unit * 0.7, 1)
    else:
        targets = [value / size for value, size in zip(values, columns[scale], strict=True)]
        weight = np.abs(with_excess(columns[scale])[0]) / samples.unit
    value, excess = with_excess(targets)
    if not np.isfinite([t, value, weight]).all():
        return None
    powers = range(min(most, max(len(x) // 2, 1)))
    (lengths,) = np.nonzero(errors_by_length(t, value, weight, powers) <= survey.allowance / 2)
    if not lengths.size:
        return None
    terms = least_squares(t, value, excess, weight, powers[: lengths[0] + 1], dtype)[0].tolist()
    y = horner(shape.t, terms)
    y = factor * fn.exp2(y) if shape.exponential else shape.scaled(y)
    return Substitute(y, f"{shape.name}, of degree {len(terms) - 1}") if np.isfinite(terms).all() else None
