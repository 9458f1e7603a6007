"""Candidates that fit the whole function: a table where inputs are likely, and something right beyond it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from kgen.ir.graph import walk
from kgen.ir.node import Node, maximum, minimum, select
from kgen.ir.ranges import analyse
from kgen.passes.cost import branch_cost, straight_cost, usual_path
from kgen.passes.univariate import patches
from kgen.passes.univariate.repair import Repairer
from kgen.passes.univariate.survey import Form, Survey
from kgen.passes.univariate.tables import Pieces, Table, Window
from kgen.passes.univariate.traffic import Traffic

_REACH = 17  # in units of the formula's scale: beyond it, even widely spread inputs are rare
_CHEAP = 4.5  # the cost of an end that is computed for every input and selected
_TAIL_COST = 17  # about that of an exponential of a polynomial, in float32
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
        self._tails: dict[tuple[int, float], Form | None] = {}

    def candidates(self) -> Iterator[tuple[float, Window]]:
        """Each with an estimate of its cost, the cheapest first."""

        windows = [
            window for table in self._tables() for size in self._sizes() for window in table.windows(size)
        ]
        windows = [window for window in windows if self._worthwhile(*window.span)]
        if windows:
            estimates = self._estimates(windows)
            seen = set()
            for index in np.argsort(estimates, kind="stable").tolist():
                window = windows[index]
                if (kind := (window.table, window.terms)) not in seen and len(seen) < _MOST_TRIALS:
                    seen.add(kind)
                    yield float(estimates[index]), window

    def assemble(self, window: Window) -> Form | None:
        """The window's table with everything around it, if the table passes."""
        survey, (low, high) = self.survey, window.span
        core = window.form()
        if core is None or not survey.passes(core, survey.within(low, high)):
            return None
        core = self._kept_in_range(core, low, high)
        edges = {-1: low, 1: high}
        settled = {
            side: end for side, end in self.ends.items() if end and side * (edges[side] - end.start) >= 0
        }
        clamped = {side for side, end in settled.items() if self._meets(core, end, edges[side])}
        unsettled = [side for side in self.ends if side not in settled]
        tails = {side: tail for side in unsettled if (tail := self._tail(side, edges[side]))}
        open_sides = [side for side in unsettled if side not in tails]
        rest = self.repairer.repaired(
            *(self.bounds[s] if s in open_sides else edges[s] for s in (-1, 1)), hole=(low, high)
        )

        def build(x: Node) -> Node:
            held = x
            for side in sorted(clamped):
                held = (minimum if side > 0 else maximum)(edges[side], held)
            y = core.build(held)
            for side, end in settled.items():
                y = y if side in clamped else select(_beyond(x, side, edges[side]), end.form.build(x), y)
            for side, tail in tails.items():
                y = survey.m.rarely(_beyond(x, side, edges[side]), tail.build(x), y)
            if len(open_sides) == 2 and low == -high:
                return survey.m.rarely(abs(x) > high, rest.build(x), y)
            outside = [_beyond(x, side, edges[side]) for side in open_sides]
            return survey.m.rarely(reduce(or_, outside), rest.build(x), y) if outside else y

        words = {-1: "below", 1: "above"}
        notes = [f"{words[side]} that: {end.form.notes[0]}" for side, end in settled.items()]
        notes += [f"{words[side]} that, on a rare path: {tail.notes[0]}" for side, tail in tails.items()]
        notes += [f"elsewhere, on a rare path: {rest.notes[0]}", *rest.notes[1:]] if open_sides else []
        return Form(build, (*core.notes, *notes))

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
        share = 0.5 if survey.contract.tolerance is None else 0.9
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

    def _tables(self) -> Iterator[Table]:
        low, high = self._useful_span()
        if not low < high:
            return
        most = self._sizes()[-1]
        middle = min(max(self.traffic.centre if abs(self.traffic.centre) > 4 else 0.0, low), high)
        for width in self._widths(low, high):
            first, last = (round(middle / width) + side * (most - 0.5) for side in (-1, 1))
            if max(abs(first), abs(last)) < 2**12:
                pieces = Pieces(self.survey, width, max(low, first * width), min(high, last * width))
                yield from (Table(pieces, power) for power in sorted({0, pieces.zero_order}))

    def _useful_span(self) -> tuple[float, float]:
        """The likeliest stretch that has no corner, and that neither end covers."""
        traffic, limits = self.traffic, []
        for side in (-1, 1):
            reach = max(_REACH, side * traffic.centre + _REACH * traffic.scale)
            end = self.ends.get(side)
            reach = min(reach, side * self.bounds[side])
            limits.append(end.start if end and side * end.start < 1.5 * reach else side * reach)
        cuts = [
            limits[0],
            *(m.nearest for m in self.survey.landmarks if m.corner and limits[0] < m.nearest < limits[1]),
            limits[1],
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

    def _widths(self, low: float, high: float) -> list[float]:
        """For each table size the width that just covers the span, and narrower round ones that cover its middle."""
        sizes = self._sizes()[1:]
        widths = {4 * max(-low, high)}
        for size in sizes:
            exponent = math.frexp((high - low) / size)[1] - 6
            covering = (math.ldexp(digits, exponent) for digits in range(32, 256))
            widths.add(next(w for w in covering if round(high / w + 0.01) - round(low / w - 0.01) < size))
        if sizes:
            widest, least = (
                (high - low) / sizes[0],
                (3.5 if self.folded or 0 in (low, high) else 7) * min(self.traffic.scale, 1) / sizes[-1],
            )
            top = math.frexp(widest)[1]
            ladder = [math.ldexp(digits, top - step) for step in range(-1, 6) for digits in (0.75, 0.5)]
            widths.update([w for w in ladder if least <= w <= 1.4 * widest][:7])
        return sorted(widths)

    def _estimates(self, windows: list[Window]) -> np.ndarray:
        traffic = self.traffic
        spans = np.array([window.span for window in windows])
        costs = np.array([window.cost for window in windows])[:, None]
        for side, end in self.ends.items():
            edges = spans[:, int(side > 0)]
            settled = (side * (edges - end.start) >= 0)[:, None] if end else False
            outside = traffic.mass(edges, math.inf) if side > 0 else traffic.mass(-math.inf, edges)
            slow = (
                min(self._step_cost, _TAIL_COST * self.survey.m.dtype.bits / 32) if end else self._step_cost
            )
            rare = 1.4 + branch_cost(traffic.in_some_lane(outside * (1 + self.folded)), slow)
            costs = costs + np.where(settled, 0.7 + (end.cost if end else 0), rare)
        return traffic.mean(costs)

    def _meets(self, core: Form, end: End, edge: float) -> bool:
        """Whether the table ends on exactly the constant that follows it, so that clamping the input will do."""
        x = self.survey.input
        return bool(self.survey.run(core.build(x), np.array([edge]))[0] == end.form.build(x).number)

    def _kept_in_range(self, core: Form, low: float, high: float) -> Form:
        """Rounding must not carry a bounded function past its bound."""
        survey = self.survey
        bounds, samples = analyse([survey.formula])[survey.formula], survey.samples[survey.within(low, high)]
        margin = survey.contract.bound * samples.unit
        near = [
            bound
            if survey.contract.order == 0
            and (np.abs(samples.value - bound) < margin)[
                np.abs(samples.value) > survey.contract.floor * 64
            ].any()
            else side * math.inf
            for side, bound in ((-1, bounds.low), (1, bounds.high))
        ]
        return Form(lambda x: survey.m.clamp(core.build(x), *near), core.notes)

    def _tail(self, side: int, edge: float) -> Form | None:
        """One fit from the table's edge to the end, where inputs go there often enough for it to pay."""
        survey, traffic, end = self.survey, self.traffic, self.ends[side]
        often = traffic.in_some_lane(traffic.mass(*sorted((edge, side * math.inf))) * (1 + self.folded))
        if (side, edge) not in self._tails and end and traffic.mean(often) > 0.1:
            low, high = sorted((edge, end.start))
            fits = (
                form
                for form in patches.fitted(survey, low, high)
                if survey.passes(form, survey.within(low, high))
            )
            fit = next(fits, None)
            if fit and straight_cost(usual_path(fit.build(survey.input)), survey.m) < self._step_cost:
                note = f"{fit.notes[0]}, then from {end.start:.6g} {end.form.notes[0]}"
                self._tails[side, edge] = Form(
                    lambda x: select(_beyond(x, side, end.start), end.form.build(x), fit.build(x)), (note,)
                )
        return self._tails.setdefault((side, edge), None)


def _beyond(x: Node, side: int, edge: float) -> Node:
    return x > edge if side > 0 else x < edge
