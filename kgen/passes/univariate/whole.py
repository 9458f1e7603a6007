"""Candidates that fit the whole function: a table where inputs are likely, and something right beyond it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

import numpy as np
from flint import arb

from kgen.approx import limits
from kgen.approx.fit import Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node, maximum, minimum, select
from kgen.ir.ops import LONGEST_INLINE_PATH
from kgen.passes.cost import branch_cost, straight_cost, usual_path
from kgen.passes.univariate import patches
from kgen.passes.univariate.layouts import Even, Layout, covering
from kgen.passes.univariate.repair import Repairer
from kgen.passes.univariate.survey import Form, Survey
from kgen.passes.univariate.tables import Grid, Table
from kgen.passes.univariate.traffic import Traffic
from kgen.passes.univariate.windows import Window, windows

_REACH = 17  # in units of the formula's scale: beyond it, even widely spread inputs are rare
_CHEAP = 4  # the cost of an end that is computed for every input and selected
_TAIL_COST = {32: 10, 64: 15}  # about that of a power of 2, by the bits of the type
_MOST_TRIALS = 8


@dataclass(frozen=True)
class End:
    """From `start` outwards, a few operations give the function."""

    start: float
    form: Form
    cost: float


class WholeFunction:
    """The search for inputs from `low` to `high`, which is the whole line or, by symmetry, half of it."""

    def __init__(self, survey: Survey, traffic: Traffic, repairer: Repairer, low: float, high: float) -> None:
        self.survey, self.traffic, self.repairer = survey, traffic, repairer
        self.bounds = {-1: low, 1: high}
        self.folded = math.isfinite(low) or math.isfinite(high)
        self.ends = {side: self._find_end(side) for side in (-1, 1) if math.isinf(self.bounds[side])}
        self._step_cost = straight_cost(usual_path(repairer.base.build(survey.input)), survey.m)

    def candidates(self) -> Iterator[tuple[float, Window]]:
        """Each with an estimate of its cost, the cheapest first."""

        found = [window for window in self._windows() if self._worthwhile(*window.span)]
        if found:
            estimates = self._estimates(found)
            seen = set()
            for index in np.argsort(estimates, kind="stable").tolist():
                window = found[index]
                if (kind := (window.table, window.terms, window.tail is None)) not in seen and len(
                    seen
                ) < _MOST_TRIALS:
                    seen.add(kind)
                    yield float(estimates[index]), window

    def assemble(self, window: Window) -> Form | None:
        """The window's table with everything around it, if the table passes."""
        survey, (low, high) = self.survey, window.span
        edges = {-1: low, 1: high}
        settled = {
            side: end for side, end in self.ends.items() if end and side * (edges[side] - end.start) >= 0
        }
        open_sides = [side for side in self.ends if side not in settled]
        tail_side = window.tail.side if window.tail else 0

        def ending(side: int, x: Node, y: Node) -> Node:
            return (
                select(_beyond(x, side, edges[side]), settled[side].form.build(x), y)
                if side in settled
                else y
            )

        core = window.form(partial(ending, tail_side))
        if core is None or not survey.passes(core, survey.within(low, high)):
            return None
        clamped = [
            side for side, end in settled.items() if side != tail_side and self._meets(core, end, edges[side])
        ]
        rest = self._rest(
            {side: self.bounds[side] if side in open_sides else edges[side] for side in (-1, 1)}, window.span
        )

        def build(x: Node) -> Node:
            y = core.build(_held(x, {side: edges[side] for side in clamped}))
            for side in settled:
                y = y if side in (*clamped, tail_side) else ending(side, x, y)
            if len(open_sides) == 2 and low == -high:
                return survey.m.rarely(abs(x) > high, rest.build(x), y)
            outside = [_beyond(x, side, edges[side]) for side in open_sides]
            return survey.m.rarely(reduce(or_, outside), rest.build(x), y) if outside else y

        notes = [
            f"{'above' if side > 0 else 'below'} that: {end.form.notes[0]}" for side, end in settled.items()
        ]
        notes += [f"elsewhere, on a rare path: {rest.notes[0]}", *rest.notes[1:]] if open_sides else []
        return Form(build, (*core.notes, *notes))

    def _rest(self, reach: dict[int, float], hole: tuple[float, float]) -> Form:
        """The formula, repaired. It stops where its results turn subnormal, which is slow and below the floor."""
        survey, stops = self.survey, {}
        for side in self.ends if not (survey.contract.plain or survey.contract.inner) else ():
            normal = ~(np.abs(survey.samples.value[::-side]) < survey.m.dtype.tiny)
            stop = float(survey.x[::-side][max(int(normal.argmax()) - 1, 0)])
            if math.isinf(reach[side]) and side * hole[side > 0] < side * stop < 2**12:
                stops[side] = stop
        form = self.repairer.repaired(*((reach | stops)[side] for side in (-1, 1)), hole=hole)

        def build(x: Node) -> Node:
            y = form.build(_held(x, stops))
            return reduce(lambda y, side: select(_beyond(x, side, stops[side]), 0, y), stops, y)

        return Form(build, form.notes)

    def _worthwhile(self, low: float, high: float) -> bool:
        starts_at_fold = not self.folded or 0 in (low, high)
        return starts_at_fold and bool(self.traffic.mass(low, high).max() > 0.45)

    def _find_end(self, side: int) -> End | None:
        """The cheap form that reaches furthest in from an infinity."""
        survey, found = self.survey, []
        outermost = len(survey.x) - 1 if side > 0 else 0
        corners = [mark.nearest for mark in survey.landmarks if mark.corner]
        forms = [
            patches.constant(survey, outermost) if survey.samples.known[outermost] else None,
            patches.asymptote(survey, side),
        ]
        if corners:
            last_corner = survey.x[survey.index(side * max(side * corner for corner in corners)) + side]
            forms.append(survey.as_written(*sorted((float(last_corner), side * math.inf))))
        share = 0.4 if survey.contract.tolerance is None else 0.9
        for form in filter(None, forms):
            if (cost := straight_cost(walk([form.build(survey.input)]), survey.m)) <= _CHEAP:
                misses = survey.errors(form)[::-side] > share * survey.contract.goal
                reach = int(misses.argmax()) if misses.any() else len(misses)
                if reach > 1:
                    start = float(survey.x[outermost - side * (reach - 1)])
                    found.append(
                        End(
                            0.0 if abs(start) < 2.0**-10 * self.traffic.scale and corners else start,
                            form,
                            cost,
                        )
                    )
        return min(found, key=lambda end: (side * end.start, end.cost), default=None)

    def _sizes(self) -> list[int]:
        m = self.survey.m
        return [1, *(size * 8 // m.dtype.bits for size, _ in m.target.permutes)]

    def _windows(self) -> Iterator[Window]:
        survey, sizes = self.survey, self._sizes()
        loose = (survey.contract.tolerance or 0) > 1e-4
        most_terms = 7 if loose else 7 + survey.m.dtype.bits // 5
        low, high = self._useful_span()
        root = self._root_at_zero(1 if high > 0 else -1) if low <= 0 <= high else 0
        # A tail that dies away soon can lie in the table too, as logarithms.
        tails = {
            side: end.start
            for side, end in self.ends.items()
            if end and end.form.build(survey.input).number == 0
        }
        for layout, start, stop in self._layouts(low, high) if low < high else ():
            grid = Grid(survey, layout, start, stop, most_terms)
            tail_side = next(
                (side for side, reach in tails.items() if reach in (start, stop) and reach), None
            )
            for power in sorted({0, root}):
                yield from windows(Table(grid, power, root), sizes, None if loose else tail_side)

    def _root_at_zero(self, side: int) -> int:
        """How many leading terms vanish at 0. They are left out, so that tiny results stay accurate."""
        survey = self.survey
        if survey.samples.value[survey.index(0)] != 0:
            return 0
        absolute = survey.contract.tolerance and not survey.contract.inner
        return 1 if absolute else min(max(int(limits.order(survey.curve, arb(0), side) or 1), 1), 4)

    def _useful_span(self) -> tuple[float, float]:
        """The likeliest stretch that has no corner, and that neither end covers."""
        traffic, reaches = self.traffic, []
        for side in (-1, 1):
            reach = max(_REACH, side * traffic.centre + _REACH * traffic.scale)
            end = self.ends.get(side)
            reach = min(reach, side * self.bounds[side])
            reaches.append(end.start if end and side * end.start < 1.5 * reach else side * reach)
        low, high = reaches
        cuts = [
            low,
            *(mark.nearest for mark in self.survey.landmarks if mark.corner and low < mark.nearest < high),
            high,
        ]
        best = int(traffic.mean(traffic.mass(cuts[:-1], cuts[1:])).argmax())
        return self._inside(cuts[best], 1), self._inside(cuts[best + 1], -1)

    def _inside(self, cut: float, step: int) -> float:
        """The next float inwards, if the function jumps at `cut`."""
        survey, index = self.survey, self.survey.index(cut)
        if not any(mark.nearest == cut for mark in survey.landmarks):
            return cut
        here, there = survey.samples[index], survey.samples[index + step]
        return cut if abs(here.value - there.value) <= 8 * there.unit else float(survey.x[index + step])

    def _layouts(self, low: float, high: float) -> Iterator[tuple[Layout, float, float]]:
        """For each size of table, those that just cover the stretch or its middle, and round widths near them."""
        traffic, sizes = self.traffic, self._sizes()[1:]
        middle = min(max(traffic.centre if abs(traffic.centre) > 4 else 0.0, low), high)
        if max(-low, high) > 64 * (high - low):
            return
        yield Even(4 * max(-low, high)), low, high
        reaches: dict[Layout, tuple[float, float]] = {}
        for reach in (math.inf, 9 * traffic.scale, 3.9 * traffic.scale):
            start, end = max(low, middle - reach), min(high, middle + reach)
            for size in sizes if reach == math.inf or end - start < 0.75 * (high - low) else []:
                even, *widening = covering(start, end, size)
                # A power of two takes fewer instructions to locate.
                rounds = [Even(2.0 ** (math.frexp(even.pieces(0, 0)[0].width * 0.71)[1]))]
                for layout in [even, *widening] if reach > 4 * traffic.scale else []:
                    reaches.setdefault(layout, (start, end))
                for layout in rounds:
                    span = layout.width * (sizes[-1] * (1 if self.folded or 0 in (low, high) else 0.7) - 0.5)
                    reaches.setdefault(layout, (max(low, middle - span), min(high, middle + span)))
        yield from ((layout, *span) for layout, span in reaches.items())

    def _estimates(self, found: list[Window]) -> Floats:
        traffic, m = self.traffic, self.survey.m
        spans = np.array([window.span for window in found])
        costs = fast = np.array([window.cost for window in found])[:, None]
        for side, end in self.ends.items():
            edges = spans[:, int(side > 0)]
            tailed = np.array([bool(window.tail and window.tail.side == side) for window in found])[:, None]
            settled = (side * (edges - end.start) >= 0)[:, None] if end else False
            for place in np.nonzero(tailed)[0].tolist():
                edges[place] = found[place].tail_start.centre - side * found[place].tail_start.width / 2
            outside = (traffic.mass(edges, math.inf) if side > 0 else traffic.mass(-math.inf, edges)) * (
                1 + self.folded
            )
            rare = branch_cost(outside, fast, self._step_cost, self._step_cost > 0.8 * LONGEST_INLINE_PATH, m)
            tail = branch_cost(outside, fast, _TAIL_COST[m.dtype.bits], False, m)
            costs = costs + 1 + np.where(tailed, tail, np.where(settled, end.cost if end else 0, rare))
        result: Floats = traffic.mean(costs)
        return result

    def _meets(self, core: Form, end: End, edge: float) -> bool:
        """Whether the table ends on exactly the constant that follows it, so that clamping the input will do."""
        x = self.survey.input
        return bool(self.survey.run(core.build(x), np.array([edge]))[0] == end.form.build(x).number)


def _held(x: Node, edges: dict[int, float]) -> Node:
    return reduce(lambda held, side: (minimum if side > 0 else maximum)(edges[side], held), edges, x)


def _beyond(x: Node, side: int, edge: float) -> Node:
    return x > edge if side > 0 else x < edge
