"""A whole function from a fit of its core, where inputs are likely, and what is right on each side of it."""

import math
from collections.abc import Iterator
from functools import cached_property, partial, reduce
from operator import or_
from typing import TypeAlias

import numpy as np

from kgen.ir.node import Node, maximum, minimum, select
from kgen.search.decays import Fading, decays, find_fading
from kgen.search.ends import End, find_end
from kgen.search.rationals import Rational
from kgen.search.repair import Repairer
from kgen.search.survey import Form, Survey
from kgen.search.windows import Window
from kgen.targets.cost import straight_cost, usual_path

Core: TypeAlias = Window | Rational
Edges: TypeAlias = dict[int, float]  # by side: -1 is below, and 1 above

_STOPPING_COST = 3  # of a clamp, a comparison and a select
_ABOVE_SUBNORMALS = 256  # results this near the least normal number have subnormal intermediates


class Whole:
    """The inputs from `low` to `high`, which are the whole line or, by symmetry, half of it."""

    def __init__(self, survey: Survey, low: float = -math.inf, high: float = math.inf) -> None:
        self.survey, self.repairer = survey, Repairer(survey, low, high)
        self.bounds: Edges = {-1: low, 1: high}
        self.sides = [side for side, bound in self.bounds.items() if math.isinf(bound)]
        self.folded = len(self.sides) == 1

    @cached_property
    def ends(self) -> dict[int, End]:
        return {side: end for side in self.sides if (end := find_end(self.survey, side))}

    @cached_property
    def fadings(self) -> dict[int, Fading]:
        vanishing = [side for side, end in self.ends.items() if end.constant == 0]
        return {side: fading for side in vanishing if (fading := find_fading(self.survey, side))}

    @cached_property
    def step_cost(self) -> float:
        return straight_cost(usual_path(self.repairer.base.build(self.survey.input)), self.survey.m)

    def fading_cores(self, low: float, high: float, root: int) -> Iterator[Rational]:
        """From where a tail reaches 0 to the other edge of the span, or on to the end beyond that."""
        for side, fading in self.fadings.items():
            inner, other = high if side < 0 else low, self.ends.get(-side)
            if other and side * other.start < side * inner and fading.grows_moderately(other.start):
                inner = other.start
            outer = fading.reach(self.survey, self.ends[side].start)
            yield from decays(self.survey, fading, outer, inner, root) if side * inner < side * outer else ()

    def without_core(self) -> Form:
        return self.repairer.repaired(self.bounds[-1], self.bounds[1])

    def around(self, core: Core) -> Form | None:
        """None if the core does not pass."""
        survey, (low, high) = self.survey, core.span
        edges = {-1: low, 1: high}
        settled = {side: end for side, end in self.ends.items() if side * (edges[side] - end.start) >= 0}
        open_sides = [side for side in self.sides if side not in settled]

        def ending(side: int, x: Node, y: Node) -> Node:
            return (
                select(_beyond(x, side, edges[side]), settled[side].form.build(x), y)
                if side in settled
                else y
            )

        tail_side = core.tail.side if core.tail else 0
        fit = core.form(partial(ending, tail_side)) if isinstance(core, Window) else core.form()
        if fit is None or not survey.passes(fit, survey.within(low, high)):
            return None
        # Where the fit ends on exactly the constant that follows it, clamping the input will do.
        at_edges = dict(zip(edges, survey.run(fit.build(survey.input), np.array([low, high])), strict=True))
        others = [side for side in settled if side != tail_side]
        clamped = {side: edges[side] for side in others if at_edges[side] == settled[side].constant}
        fading = self._fading_tail(open_sides[0], edges[open_sides[0]]) if len(open_sides) == 1 else None
        rest = fading or self._rest(edges | {side: self.bounds[side] for side in open_sides}, edges)

        def build(x: Node) -> Node:
            y = fit.build(_held(x, clamped))
            for side in others:
                y = y if side in clamped else ending(side, x, y)
            outside = [_beyond(x, side, edges[side]) for side in open_sides]
            if len(outside) == 2 and low == -high:
                outside = [abs(x) > high]
            return survey.m.rarely(reduce(or_, outside), rest.build(x), y) if outside else y

        notes = [
            f"{'above' if side > 0 else 'below'} that: {end.form.notes[0]}" for side, end in settled.items()
        ]
        notes += [f"elsewhere, on a rare path: {rest.notes[0]}", *rest.notes[1:]] if open_sides else []
        return Form(build, (*fit.notes, *notes))

    def _fading_tail(self, side: int, edge: float) -> Form | None:
        """What lies beyond the core, if a fit there is cheaper than the formula."""
        fading, survey = self.fadings.get(side), self.survey
        if not fading or fading.reach(survey, stop := self.ends[side].start) != stop:
            return None
        fits = (
            fit for fit in decays(survey, fading, stop, edge) if fit.cost + _STOPPING_COST < self.step_cost
        )
        form = next(filter(None, map(Rational.form, fits)), None)
        return form and _stopped(form, {side: stop})

    def _rest(self, reach: Edges, hole: Edges) -> Form:
        """The formula, repaired. A tail stops short of subnormal numbers, which are slow."""
        survey, stops = self.survey, {}
        for side in self.sides if not (survey.contract.plain or survey.contract.inner) else ():
            normal = ~(np.abs(survey.samples.value[::-side]) < _ABOVE_SUBNORMALS * survey.m.dtype.tiny)
            stop = float(survey.x[::-side][max(int(normal.argmax()) - 1, 0)])
            if math.isinf(reach[side]) and side * hole[side] < side * stop < 2**12:
                stops[side] = stop
        low, high = (reach | stops).values()
        return _stopped(self.repairer.repaired(low, high, hole=(hole[-1], hole[1])), stops)


def _stopped(form: Form, stops: Edges) -> Form:
    """With 0 beyond the stops."""

    def build(x: Node) -> Node:
        y = form.build(_held(x, stops))
        return reduce(lambda y, side: select(_beyond(x, side, stops[side]), 0, y), stops, y)

    return Form(build, form.notes)


def _held(x: Node, edges: Edges) -> Node:
    return reduce(lambda held, side: (minimum if side > 0 else maximum)(edges[side], held), edges, x)


def _beyond(x: Node, side: int, edge: float) -> Node:
    return x > edge if side > 0 else x < edge
