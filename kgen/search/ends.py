"""Towards an infinity most functions settle into a constant or a line, which costs next to nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from kgen.ir.graph import walk
from kgen.search import patches
from kgen.search.survey import Form, Survey
from kgen.targets.cost import straight_cost

_CHEAP = 4  # the cost of an end that is computed for every input and selected


@dataclass(frozen=True)
class End:
    """From `start` outwards, `form` gives the function."""

    start: float
    form: Form
    cost: float
    constant: float | None


def find_end(survey: Survey, side: int) -> End | None:
    """The cheap form that reaches furthest in from an infinity."""
    found = []

    for form in _forms(survey, side):
        node = form.build(survey.input)
        if (cost := straight_cost(walk([node]), survey.m)) <= _CHEAP:
            # A fit that runs on until it rounds to the constant saves a select.
            share = (
                0.9 if survey.contract.tolerance else 0.4 if not node.number else 0.4 / survey.contract.bound
            )
            misses = survey.errors(form)[::-side] > share * survey.contract.goal
            reach = int(misses.argmax()) if misses.any() else len(misses)
            if reach > 1:
                start = float(survey.x[::-side][reach - 1])
                # Either arm is right for the tiniest inputs, but a corner at 0 is the true start.
                start = 0.0 if abs(start) < 2.0**-10 and 0 in survey.corners else start
                found.append(End(start, form, cost, None if node.number is None else float(node.number)))
    return min(found, key=lambda end: (side * end.start, end.cost), default=None)


def _forms(survey: Survey, side: int) -> Iterator[Form]:
    outermost = len(survey.x) - 1 if side > 0 else 0
    if survey.samples.known[outermost]:
        yield patches.constant(survey, outermost)
    if line := patches.asymptote(survey, side):
        yield line
    if survey.corners:
        past_corners = survey.x[survey.index(survey.corners[-(side > 0)]) + side]
        yield survey.as_written(*sorted((float(past_corners), side * math.inf)))
