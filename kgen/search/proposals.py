"""The cores worth measuring: tables on several layouts and quotients, ranked by an estimate of their cost."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress, product

import numpy as np
from flint import arb

from kgen.certify.certifier import Span
from kgen.ir.dtypes import Floats
from kgen.ir.ops import LONGEST_INLINE_PATH
from kgen.numerics import limits
from kgen.plan.layouts import Even, Layout, covering
from kgen.search.assemble import Core, Line
from kgen.search.rationals import rational
from kgen.search.survey import Survey
from kgen.search.tables import Grid, Polynomials
from kgen.search.traffic import Traffic
from kgen.search.windows import Window, windows
from kgen.targets.cost import branch_cost

# In units of the formula's scale: where widely spread, spread and standard inputs become rare.
_FAR, _MIDDLE, _NEAR = 17, 9, 3.9
_TAIL_COST = {32: 10, 64: 15}  # about that of a power of 2, by the bits of the type
_LEAST_QUOTIENT_COST = {32: 16, 64: 26}
_MOST_TRIALS = 8


def propose(line: Line, traffic: Traffic, even_or_odd: bool) -> list[tuple[float, Core]]:
    """The cheapest first."""
    survey, (low, high) = line.survey, _useful_span(line, traffic)
    if not low < high or max(-low, high) > 64 * (high - low):
        return []
    middle = min(max(traffic.centre if abs(traffic.centre) > 4 else 0.0, low), high)
    spans = [
        (max(low, middle - r * traffic.scale), min(high, middle + r * traffic.scale))
        for r in (_MIDDLE, _NEAR)
    ]
    spans = [(low, high), *(span for span in spans if span[1] - span[0] < 0.75 * (high - low))]
    root = _root_at_zero(survey, 1 if high > 0 else -1) if low <= 0 <= high else 0

    best_of_kind: dict[object, tuple[float, Core]] = {}
    found = _worthwhile(list(_windows(line, spans, middle, root)), line, traffic)
    for estimate, window in sorted(
        zip(_estimates(found, line, traffic), found, strict=True), key=lambda each: each[0]
    ):
        best_of_kind.setdefault((window.table, window.terms, window.tail is None), (estimate, window))
    ranked = list(best_of_kind.values())[:_MOST_TRIALS]
    if not ranked or ranked[0][0] > _LEAST_QUOTIENT_COST[survey.m.dtype.bits]:
        quotients = [each for span in spans if (each := rational(survey, *span, root, even_or_odd))]
        quotients += line.fading_cores(low, high, root)
        ranked += zip(_estimates(quotients, line, traffic), quotients, strict=True)
    return sorted(ranked, key=lambda each: each[0])


def _useful_span(line: Line, traffic: Traffic) -> Span:
    """The likeliest interval that has no corner, and that neither end covers."""
    reaches = []
    for side, bound in line.bounds.items():
        reach = min(max(_FAR, side * traffic.centre + _FAR * traffic.scale), side * bound)
        end = line.ends.get(side)
        reaches.append(end.start if end and side * end.start < 1.5 * reach else side * reach)
    low, high = reaches
    cuts = [low, *(corner for corner in line.survey.corners if low < corner < high), high]
    best = int(traffic.mean(traffic.mass(cuts[:-1], cuts[1:])).argmax())
    return _inside(line.survey, cuts[best], 1), _inside(line.survey, cuts[best + 1], -1)


def _inside(survey: Survey, cut: float, step: int) -> float:
    """The next float inwards, if the function jumps at `cut`."""
    if not any(mark.nearest == cut for mark in survey.landmarks):
        return cut
    index = survey.index(cut)
    here, there = survey.samples[index], survey.samples[index + step]
    return cut if abs(here.value - there.value) <= 8 * there.unit else float(survey.x[index + step])


def _root_at_zero(survey: Survey, side: int) -> int:
    """How many leading terms vanish at 0. They are left out, so that tiny results stay accurate."""
    if survey.samples.value[survey.index(0)] != 0:
        return 0
    absolute = survey.contract.tolerance and not survey.contract.inner
    return 1 if absolute else min(max(int(limits.order(survey.curve, arb(0), side) or 1), 1), 4)


def _windows(line: Line, spans: list[Span], middle: float, root: int) -> Iterator[Window]:
    survey, m = line.survey, line.survey.m
    sizes = [size * 8 // m.dtype.bits for size, _ in m.target.tables]
    loose = (survey.contract.tolerance or 0) > 1e-4
    most_terms = (7 if loose else 7 + m.dtype.bits // 5) + 2 * (sizes[0] <= 4)  # few pieces need more
    # A tail that dies away soon can lie in the table too, as logarithms.
    tails = {
        end.start: side for side, end in line.ends.items() if end.constant == 0 and end.start and not loose
    }
    for layout, (low, high) in _layouts(spans, middle, sizes).items():
        grid = Grid(survey, layout, low, high, most_terms=most_terms)
        for power in sorted({0, root}):
            yield from windows(Polynomials(grid, power, root), [1, *sizes], tails.get(low) or tails.get(high))


def _layouts(spans: list[Span], middle: float, sizes: list[int]) -> dict[Layout, Span]:
    """One piece, the layouts that just cover each span, and the widths near those that are powers of 2."""
    low, high = spans[0]
    layouts: dict[Layout, Span] = {Even(4 * max(-low, high)): spans[0]}
    for span, size in product(spans, sizes):
        even, *widening = covering(*span, size)
        if span in spans[:2]:
            layouts = dict.fromkeys([even, *widening], span) | layouts
        width = math.ldexp(1, math.frexp(even.pieces(0, 0)[0].width * 0.71)[1])
        reach = width * (sizes[-1] * (1 if 0 in (low, high) else 0.7) - 0.5)
        layouts.setdefault(Even(width), (max(low, middle - reach), min(high, middle + reach)))
    return layouts


def _worthwhile(found: list[Window], line: Line, traffic: Traffic) -> list[Window]:
    """Those that hold about half of some kind of inputs, and start at 0 if they are to be mirrored."""
    low, high = np.array([window.span for window in found]).reshape(-1, 2).T
    wanted = (traffic.mass(low, high).max(axis=1) > 0.45) & ((low * high == 0) | (not line.symmetry))
    return list(compress(found, wanted))


def _estimates(cores: Sequence[Core], line: Line, traffic: Traffic) -> list[float]:
    """The cost of each core with what lies around it, without building either."""
    if not cores:
        return []
    m = line.survey.m
    fast: Floats = np.array([core.cost for core in cores])[:, None]
    costs = fast
    for side in line.sides:
        tails = [core.tail if core.tail and core.tail.side == side else None for core in cores]
        edges = np.array(
            [tail.start if tail else core.span[side > 0] for core, tail in zip(cores, tails, strict=True)]
        )
        outside = traffic.mass(edges, math.inf) if side > 0 else traffic.mass(-math.inf, edges)
        outside *= 2 if line.symmetry else 1
        beyond = branch_cost(outside, fast, line.direct_cost, line.direct_cost > 0.8 * LONGEST_INLINE_PATH, m)
        if end := line.ends.get(side):
            beyond[side * (edges - end.start) >= 0] = end.cost
        tailed = np.array([tail is not None for tail in tails])[:, None]
        costs = (
            costs
            + 1
            + np.where(tailed, branch_cost(outside, fast, _TAIL_COST[m.dtype.bits], False, m), beyond)
        )
    return list(map(float, traffic.mean(costs)))
