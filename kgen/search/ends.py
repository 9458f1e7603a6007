"""Towards an infinity most functions settle into a constant or a line, which costs next to nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from flint import arb, arb_mat

from kgen.ir.node import const
from kgen.ir.text import as_text
from kgen.numerics import balls, limits
from kgen.numerics.pairs import midpoint
from kgen.plan.methods import Provable, Substitute
from kgen.plan.plan import Interval
from kgen.plan.program import X
from kgen.search.series import horner
from kgen.search.survey import Survey


@dataclass(frozen=True)
class End:
    """From `start` to the infinity on one `side`, `method` seems to give the function."""

    side: int
    start: float
    method: Provable
    cost: float
    constant: float | None

    def interval(self, start: float, inline: bool = False) -> Interval:
        low, high = sorted((start, self.side * math.inf))
        return Interval(low, high, self.method, inline)


def find_end(survey: Survey, side: int) -> End | None:
    """The cheap method that reaches furthest in from an infinity."""
    found, contract = [], survey.contract
    for method in _methods(survey, side):
        if (cost := survey.cost(method)) <= survey.m.target.costs.end:
            level = method.kernel(survey.input, survey.m).number
            # A fit that runs on until it rounds to the constant saves a select.
            allowed = survey.allowance if contract.tolerance else 0.32 if level else 0.32 * contract.bound
            misses = survey.errors(method)[::-side] > allowed
            reach = int(misses.argmax()) if misses.any() else len(misses)
            if reach > 1:
                start = float(survey.x[::-side][reach - 1])
                # Either arm is right for the tiniest inputs, but a corner at 0 is the true start.
                start = 0.0 if abs(start) < 2.0**-10 and 0 in survey.corners else start
                found.append(End(side, start, method, cost, None if level is None else float(level)))
    return min(found, key=lambda end: (side * end.start, end.cost), default=None)


def constant(value: float, survey: Survey) -> Substitute:
    value = 0.0 if abs(value) < survey.contract.floor else survey.m.dtype.round(value)
    return Substitute(const(value), f"the constant {value:.9g}")


def _methods(survey: Survey, side: int) -> Iterator[Provable]:
    if survey.corners:
        past_corners = survey.x[survey.index(survey.corners[-(side > 0)]) + side]
        yield survey.direct(*sorted((float(past_corners), side * math.inf)))
    outermost = survey.samples[-(side > 0)]
    if outermost.known:
        yield constant(float(outermost.value), survey)
    if line := _asymptote(survey, side):
        yield line


def _asymptote(survey: Survey, side: int) -> Substitute | None:
    """The polynomial that the function follows towards an infinity."""
    degree = limits.order(survey.curve, arb(side * math.inf), side)
    if degree not in (1, 2, 3):
        return None
    with balls.precision(1024):
        x = [side * arb(2) ** 200 * (1 + i) for i in range(int(degree) + 1)]
        powers = arb_mat([[point**k for k in range(len(x))] for point in x])
        terms = powers.solve(arb_mat([[value] for value in survey.curve(x)]), nonstop=True).entries()
        if not all(abs(term) < 2.0**60 for term in terms):
            return None
        line = horner(X, [midpoint(t).limit_denominator(2**90) if abs(t) > 2.0**-60 else 0 for t in terms])
    return Substitute(line, f"the asymptote {as_text(line)}")
