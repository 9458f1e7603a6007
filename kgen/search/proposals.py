"""The cores worth measuring: tables on several layouts and quotients, ranked by an estimate of their cost."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, islice, product, takewhile
from typing import TypeAlias

import numpy as np
from flint import arb

from kgen.certify.certifier import Span
from kgen.ir.dtypes import FLOAT64, Floats
from kgen.ir.ops import LONGEST_INLINE_PATH
from kgen.numerics import limits
from kgen.numerics.floats import beside
from kgen.plan.layouts import Even, Layout, Split, covering
from kgen.search.assemble import Core, Line
from kgen.search.rationals import rational
from kgen.search.survey import Survey
from kgen.search.tables import Grid, Polynomials
from kgen.search.traffic import Traffic
from kgen.search.windows import Window, windows
from kgen.targets.cost import branch_cost

Ranked: TypeAlias = list[tuple[float, Core]]  # with estimates of their cost
Layouts: TypeAlias = dict[Layout, Span]

# In units of the formula's scale: where widely spread, spread and standard inputs become rare.
_FAR, _MIDDLE, _NEAR = 17.0, 9.0, 3.9
_MOST_TRIALS = 6  # tables of each kind
_MOST_CORNERS = 3  # in one table


class Proposals:
    """The families of cores for a line. One is only looked into if nothing is known to be cheaper."""

    def __init__(self, line: Line, traffic: Traffic) -> None:
        self.line, self.traffic, self.survey = line, traffic, line.survey
        m = self.survey.m
        self.sizes = [size * 8 // m.dtype.bits for size, _ in m.target.costs.tables]  # in entries
        self.whole = self._reach(-1), self._reach(1)
        self.corners = [x for x in self.survey.corners if self.whole[0] < x < self.whole[1]]
        self.smooth = self._likeliest_arm()
        self.roots = {side: _root_at_zero(self.survey, side) for side in (-1, 1)}

    def families(
        self, even_or_odd: bool, tables: bool = True
    ) -> Iterator[tuple[float, Callable[[], Ranked]]]:
        """Each with about the least that its cores cost."""
        (low, high), costs = self.smooth, self.survey.m.target.costs
        table, quotient = (
            each[self.survey.m.dtype is FLOAT64] for each in (costs.least_table, costs.least_quotient)
        )
        if not low < high or max(-low, high) > 64 * (high - low):
            return
        loose = self.survey.contract.tolerance is not None
        root = self.roots[1 if high > 0 else -1] if low <= 2.0**-100 and high >= -(2.0**-100) else 0
        if tables:
            yield table * (not loose), partial(self._tables, self._unsplit_layouts)
        yield quotient / (1 + loose), partial(self._quotients, root, even_or_odd)
        yield costs.least_fading, lambda: self._ranked(list(self.line.fading_cores(low, high, root)))
        if tables and 0 < len(self.corners) <= _MOST_CORNERS:
            yield table + costs.splitting, partial(self._tables, self._split_layouts)

    def _reach(self, side: int) -> float:
        """Out to where inputs become rare, or to an end that starts not far beyond."""
        traffic, end = self.traffic, self.line.ends.get(side)
        reach = min(max(_FAR, side * traffic.centre + _FAR * traffic.scale), side * self.line.bounds[side])
        return end.start if end and side * end.start < 1.5 * reach else side * reach

    def _likeliest_arm(self) -> Span:
        cuts = [self.whole[0], *self.corners, self.whole[1]]
        best = int(self.traffic.mean(self.traffic.mass(cuts[:-1], cuts[1:])).argmax())
        return _inside(self.survey, cuts[best], 1), _inside(self.survey, cuts[best + 1], -1)

    def _middle(self, span: Span) -> float:
        """Where inputs are thickest."""
        return min(max(self.traffic.centre if abs(self.traffic.centre) > 4 else 0.0, span[0]), span[1])

    def _spans(self, span: Span) -> list[Span]:
        """It, and the busier parts of it."""
        middle, scale = self._middle(span), self.traffic.scale
        parts = [
            (max(span[0], middle - r * scale), min(span[1], middle + r * scale)) for r in (_MIDDLE, _NEAR)
        ]
        return [span, *(part for part in parts if part[1] - part[0] < 0.75 * (span[1] - span[0]))]

    def _unsplit_layouts(self) -> Layouts:
        """One piece, the layouts that just cover each span, and the nearest widths that are powers of 2."""
        spans, (low, high), middle = self._spans(self.smooth), self.smooth, self._middle(self.smooth)
        layouts: Layouts = {Even(4 * max(-low, high)): spans[0]}
        for span, size in product(spans, self.sizes):
            even, *widening = covering(*span, size)
            assert isinstance(even, Even)
            if span in spans[:2]:
                layouts = dict.fromkeys([even, *widening], span) | layouts
            width = math.ldexp(1, math.frexp(even.width * 0.71)[1])
            reach = width * (self.sizes[-1] * (1 if 0 in (low, high) else 0.7) - 0.5)
            layouts.setdefault(Even(width), (max(low, middle - reach), min(high, middle + reach)))
        return layouts

    def _split_layouts(self) -> Layouts:
        """All the arms of a conditional in one table."""
        survey, layouts = self.survey, Layouts()
        whole = _inside(survey, self.whole[0], 1), _inside(survey, self.whole[1], -1)
        for span, size in product(self._spans(whole)[:2], self.sizes):
            starts = tuple(_start_of_arm(survey, x) for x in self.corners if span[0] < x < span[1])
            for fewer in (0, 1) if starts and size > 2 * len(starts) + 1 else ():
                splits = (
                    Split(each, starts, survey.m.dtype)
                    for each in covering(*span, size - len(starts) - fewer)
                )
                usable = [each for each in splits if each.pieces(*span)]
                layouts.update(dict.fromkeys(usable, span))
                if any(isinstance(each.whole, Even) for each in usable):
                    break
        return layouts

    def _tables(self, layouts: Callable[[], Layouts]) -> Ranked:
        survey, found = self.survey, list[Window]()
        loose = (survey.contract.tolerance or 0) > 1e-4
        most_terms = (7 if loose else 7 + survey.m.dtype.bits // 5) + 2 * (
            self.sizes[0] <= 4
        )  # for few pieces
        fades = not survey.contract.tolerance and any(end.constant == 0 for end in self.line.ends.values())
        for layout, span in layouts().items():
            grid = Grid(survey, layout, *span, most_terms)
            for power in sorted({0, min((self.roots[side] for side in grid.at_zero.values()), default=0)}):
                found += windows(Polynomials(grid, power, self.roots), [1, *self.sizes], fades)
        # They must hold about half of some kind of inputs, and start at 0 if they are to be mirrored.
        low, high = np.array([window.span for window in found]).reshape(-1, 2).T
        wanted = (self.traffic.mass(low, high).max(axis=1) > 0.45) & (
            (np.minimum(abs(low), abs(high)) < 2.0**-100) | (not self.line.symmetry)
        )
        kinds: dict[object, dict[object, tuple[float, Core]]] = defaultdict(dict)
        for estimate, window in self._ranked(list(compress(found, wanted))):
            assert isinstance(window, Window)
            kind = kinds[type(window.steep), bool(window.unfactored)]
            kind.setdefault((window.table, window.terms), (estimate, window))
        return [each for kind in kinds.values() for each in islice(kind.values(), _MOST_TRIALS)]

    def _quotients(self, root: int, even_or_odd: bool) -> Ranked:
        """From the narrowest span outwards, until one is too wide for any."""
        found = (rational(self.survey, *span, root, even_or_odd) for span in self._spans(self.smooth)[::-1])
        return self._ranked(list(filter(None, takewhile(bool, found))))

    def _ranked(self, cores: Sequence[Core]) -> Ranked:
        """By the cost of each core with what lies around it, without building either."""
        if not cores:
            return []
        line, m, twice = self.line, self.survey.m, 2 if self.line.symmetry else 1
        own = m.target.costs
        fast, steep = np.array([(core.cost, core.steep_cost) for core in cores]).T[..., None]
        spans, usual = np.array([(core.span, core.usual_span) for core in cores]).transpose(1, 2, 0)
        branches = np.isfinite(usual)
        rare = twice * (self.traffic.mass(-math.inf, usual[0]) + self.traffic.mass(usual[1], math.inf))
        costs: Floats = fast + branch_cost(rare.clip(0, 1), fast, steep + 2, False, m)
        for side in line.sides:
            edges, is_rare = spans[int(side > 0)], branches[int(side > 0)]
            outside = twice * (
                self.traffic.mass(edges, math.inf) if side > 0 else self.traffic.mass(-math.inf, edges)
            )
            slow = min(line.direct_cost, own.least_fading + own.end if side in line.fadings else math.inf)
            beyond = branch_cost(outside, fast, slow, slow > LONGEST_INLINE_PATH, m)
            beyond += own.comparison * is_rare[:, None]
            if end := line.ends.get(side):
                reached = side * (edges - end.start) >= 0
                beyond[reached] = np.where(is_rare, 0, end.cost)[reached, None]
            costs = costs + 1 + beyond
        return sorted(zip(map(float, self.traffic.mean(costs)), cores, strict=True), key=lambda each: each[0])


def _inside(survey: Survey, cut: float, step: int) -> float:
    """The next float inwards, if the function jumps at `cut`."""
    if not any(mark.nearest == cut for mark in survey.landmarks):
        return cut
    index = survey.index(cut)
    here, there = survey.samples[index], survey.samples[index + step]
    return cut if abs(here.value - there.value) <= 8 * there.unit else float(survey.x[index + step])


def _start_of_arm(survey: Survey, corner: float) -> float:
    """The corner itself, if it belongs to the arm above it."""
    return corner if _inside(survey, corner, 1) == corner else beside(corner, 1, survey.m.dtype)


def _root_at_zero(survey: Survey, side: int) -> int:
    """How many leading terms vanish on a side of 0. They are left out, so that tiny results stay accurate."""
    value = survey.samples.value[survey.index(_inside(survey, 0.0, side))]
    if not abs(value) <= survey.contract.floor * (0 in survey.corners):
        return 0
    absolute = survey.contract.tolerance and not survey.contract.inner
    return 1 if absolute else min(max(int(limits.order(survey.curve, arb(0), side) or 1), 1), 4)
