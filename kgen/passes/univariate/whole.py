"""A whole function from a fit of its core, where inputs are likely, and what is right on each side of it."""

import math
from functools import cached_property, partial, reduce
from operator import or_
from typing import TypeAlias

import numpy as np

from kgen.ir.node import Node, maximum, minimum, select
from kgen.passes.univariate.ends import End, find_end
from kgen.passes.univariate.rationals import Rational
from kgen.passes.univariate.repair import Repairer
from kgen.passes.univariate.survey import Form, Survey
from kgen.passes.univariate.windows import Window

Core: TypeAlias = Window | Rational
Edges: TypeAlias = dict[int, float]  # by side: -1 is below, and 1 above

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
        fit = core.form(partial(ending, tail_side))
        if fit is None or not survey.passes(fit, survey.within(low, high)):
            return None
        # Where the fit ends on exactly the constant that follows it, clamping the input will do.
        at_edges = dict(zip(edges, survey.run(fit.build(survey.input), np.array([low, high])), strict=True))
        others = [side for side in settled if side != tail_side]
        clamped = {side: edges[side] for side in others if at_edges[side] == settled[side].constant}
        rest = self._rest(edges | {side: self.bounds[side] for side in open_sides}, edges)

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

    def _rest(self, reach: Edges, hole: Edges) -> Form:
        """The formula, repaired. A tail stops short of subnormal numbers, which are slow."""
        survey, stops = self.survey, {}
        for side in self.sides if not (survey.contract.plain or survey.contract.inner) else ():
            normal = ~(np.abs(survey.samples.value[::-side]) < _ABOVE_SUBNORMALS * survey.m.dtype.tiny)
            stop = float(survey.x[::-side][max(int(normal.argmax()) - 1, 0)])
            if math.isinf(reach[side]) and side * hole[side] < side * stop < 2**12:
                stops[side] = stop
        low, high = (reach | stops).values()
        form = self.repairer.repaired(low, high, hole=(hole[-1], hole[1]))

        def build(x: Node) -> Node:
            y = form.build(_held(x, stops))
            return reduce(lambda y, side: select(_beyond(x, side, stops[side]), 0, y), stops, y)

        return Form(build, form.notes)


def _held(x: Node, edges: Edges) -> Node:
    return reduce(lambda held, side: (minimum if side > 0 else maximum)(edges[side], held), edges, x)


def _beyond(x: Node, side: int, edge: float) -> Node:
    return x > edge if side > 0 else x < edge
