"""A plan from a core, which is a fit where inputs are likely, and from what lies on each side of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kgen.ir.dtypes import FLOAT32
from kgen.ir.graph import walk
from kgen.ir.ops import Op
from kgen.numerics.floats import beside
from kgen.plan.emit import EVERYDAY
from kgen.plan.methods import Direct
from kgen.plan.plan import Interval, Plan
from kgen.plan.symmetry import Symmetry
from kgen.plan.waves import reach_of_waves
from kgen.search.decays import Fading, decays, find_fading
from kgen.search.ends import End, constant, find_end
from kgen.search.rationals import Quotient
from kgen.search.survey import Survey
from kgen.search.windows import Window

Core: TypeAlias = Window | Quotient


class Line:
    """The inputs that are computed: all of them or, by `symmetry`, those of one sign."""

    def __init__(self, survey: Survey, symmetry: Symmetry | None = None) -> None:
        self.survey, self.symmetry = survey, symmetry
        low, high = (symmetry.computed.low, symmetry.computed.high) if symmetry else (-math.inf, math.inf)
        self.bounds = {-1: low, 1: high}  # by side: -1 is below, and 1 above
        self.sides = [side for side, bound in self.bounds.items() if math.isinf(bound)]
        self.direct = survey.direct(low, high)
        # For rare paths. The careful expansion of a wave can be proved over all its periods at once.
        self.rare = replace(self.direct, relaxed=False) if survey.reference.periodic else self.direct
        self._reach = reach_of_waves(survey.function, survey.m)
        self._rounds_angles = any(
            node.op is Op.CALL and node.value.periodic and node.args[0].args
            for node in walk([survey.function])
        )
        if self._reach and self._rounds_angles:
            self.rare = replace(self.within(self._reach), relaxed=False)

    @cached_property
    def ends(self) -> dict[int, End]:
        return {side: end for side in self.sides if (end := find_end(self.survey, side))}

    @cached_property
    def fadings(self) -> dict[int, Fading]:
        vanishing = [side for side, end in self.ends.items() if end.constant == 0]
        return {side: fading for side in vanishing if (fading := find_fading(self.survey, side))}

    @cached_property
    def direct_cost(self) -> float:
        return self.survey.cost(self.direct)

    def within(self, reach: float) -> Direct:
        """The formula, for inputs up to that size."""
        return replace(
            self.survey.direct(max(self.bounds[-1], -reach), min(self.bounds[1], reach)), relaxed=True
        )

    def direct_plans(self) -> Iterator[Plan]:
        """The formula step by step, quick and careful. Its waves may have exact angles up to some reach."""
        careful = replace(self.direct, relaxed=False)
        methods = [self.direct, careful]
        if self._reach:
            near = self.within(self._reach)
            methods = [careful] * (not self._rounds_angles) + [near, replace(near, relaxed=False)]
        for plan in map(self._everywhere, methods):
            for end in self._underflowing_ends:
                plan = plan.with_interval(end.interval(end.start, inline=True), self.survey.m.dtype)
            yield plan

    @cached_property
    def _underflowing_ends(self) -> list[End]:
        """Those of 0 that everyday inputs reach, where the formula would meet slow subnormal numbers."""
        survey = self.survey
        if survey.contract.bare or survey.contract.inner or survey.contract.tolerance:
            return []
        everyday = survey.within(-EVERYDAY, EVERYDAY)
        sizes, x = np.abs(survey.samples.value[everyday]), survey.x[everyday]
        ends = (
            self.ends.values()
            if ((sizes > 0) & (sizes < survey.m.dtype.tiny) & (np.abs(x) > 0.01)).any()
            else ()
        )
        return [end for end in ends if end.constant == 0 and 0.01 < abs(end.start) < EVERYDAY]

    def _everywhere(self, method: Direct) -> Plan:
        """The method on all its span. Past the reach of its waves comes an end, or else a slower method."""
        dtype, plan = self.survey.m.dtype, Plan.of(method, self.symmetry)
        for side in self.sides:
            if math.isfinite(edge := method.span.high if side > 0 else method.span.low):
                end, start = self.ends.get(side), beside(edge, side, dtype)
                slow = replace(self.direct, relaxed=False, wide=self._rounds_angles and dtype is FLOAT32)
                outer = Interval(min(start, side * math.inf), max(start, side * math.inf), slow)
                outer = end.interval(start) if end and side * end.start <= side * start else outer
                plan = plan.with_interval(outer, dtype)
        return plan

    def fading_cores(self, low: float, high: float, root: int) -> Iterator[Quotient]:
        """From where a tail reaches 0 to the other edge of the span, or on to the end beyond that."""
        for side, fading in self.fadings.items():
            inner, other = high if side < 0 else low, self.ends.get(-side)
            if other and side * other.start < side * inner and fading.grows_moderately(other.start):
                inner = other.start
            inner = fading.moderate(inner, self.survey.m.dtype)
            outer = fading.reach(self.survey, self.ends[side].start)
            yield from decays(self.survey, fading, outer, inner, root) if side * inner < side * outer else ()

    def around(self, core: Core) -> Plan | None:
        """The plan of a core and its ends. None if it misses at a sample, or is unlikely to be proved."""
        survey, (low, high), method = self.survey, core.span, core.method()
        if method is None or survey.errors(method, survey.within(low, high)).max() > survey.contract.bound:
            return None
        if (survey.doubts(method, low, high)[1] > survey.contract.bound).any():
            return None
        edges = {side: high if side > 0 else low for side in self.sides}
        ends = {side: end for side, end in self.ends.items() if side * (edges[side] - end.start) >= 0}
        intervals = [Interval(low, high, method)]
        intervals += [
            end.interval(beside(edges[side], side, survey.m.dtype), inline=True) for side, end in ends.items()
        ]
        for side in edges.keys() - ends.keys():  # if the formula is needed on the other side, it serves both
            intervals += self._tail(edges[side], side, fitted=len(edges) - len(ends) == 1)
        at_zero, jumps = survey.samples[survey.index(0)], 0 < min(abs(low), abs(high)) < survey.m.dtype.tiny
        if self.symmetry and jumps and at_zero.known:
            intervals.append(Interval(0, 0, constant(float(at_zero.value), survey)))
        plan = self._everywhere(self.rare)
        for interval in intervals:
            plan = plan.with_interval(interval, survey.m.dtype)
        return Plan(method, plan.intervals, self.symmetry)

    def needs_remedy(self, plan: Plan) -> bool:
        """Whether the formula misses at a finite sample that is left to it."""
        places = (
            self.survey.within(each.low, each.high) for each in plan.intervals if each.method == self.rare
        )
        return any(self._misses[place].any() for place in places)

    @cached_property
    def _misses(self) -> NDArray[np.bool_]:
        return (
            np.where(np.isfinite(self.survey.x), self.survey.errors(self.rare), 0)
            > self.survey.contract.bound
        )

    def _tail(self, edge: float, side: int, fitted: bool) -> Iterator[Interval]:
        """Whatever serves better than the formula, where the function fades past an edge of the core."""
        survey, end = self.survey, self.ends.get(side)
        first = beside(edge, side, survey.m.dtype)
        if end and end.constant == 0 and abs(end.start) < 2**12:
            fading = self.fadings.get(side) if fitted else None
            fits = (
                decays(survey, fading, end.start, edge)
                if fading and fading.reach(survey, end.start) == end.start
                else []
            )
            most = self.direct_cost - survey.m.target.costs.stopping
            tail = next((fit.method() for fit in fits if fit.cost < most), None)
            if tail:
                yield Interval(min(first, end.start), max(first, end.start), tail)
            if tail or not (survey.contract.bare or survey.contract.inner):  # subnormal numbers are slow
                yield end.interval(beside(end.start, side, survey.m.dtype))
