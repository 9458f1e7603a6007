"""A plan's kernel: the usual method, and the other intervals behind as few comparisons as will do."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import and_, or_

import numpy as np

from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.node import Node, equal, maximum, minimum, select, truth, var
from kgen.ir.ranges import Range
from kgen.numerics.floats import beside
from kgen.plan.methods import Guarded, Method, Provable, Rational, Table
from kgen.plan.plan import Interval, Plan
from kgen.targets.cost import operations
from kgen.targets.machine import Machine

EVERYDAY = 11  # inputs up to this size are common
_FAR = 40  # beyond this on both sides, one comparison of abs(x) serves for two
_SELECTED = 3  # operations; a longer method on a rare path gets a branch of its own


def emit(plan: Plan, m: Machine, guarded: Node | None = None) -> Node:
    """The kernel node in the variable x. `guarded` is that of the guarded path, if the plan needs it."""
    x = var("x", m.dtype)
    emitter = _Emitter(plan, plan.symmetry.reflect(x) if plan.symmetry else x, m)
    if isinstance(plan.usual, Guarded):
        assert guarded and not plan.symmetry
        return emitter.with_rare_paths(guarded)
    y = emitter.with_rare_paths(emitter.usual(plan.usual))
    if plan.symmetry:
        y = plan.symmetry.restore(y, x, m, plan.mirrors_early(plan.usual, m.latency))
    open_intervals = [each for each in plan.intervals if isinstance(each.method, Guarded)]
    if not (guarded and open_intervals):
        return y
    for each in emitter.past_the_guard:
        kernel = emit(Plan.of(each.method, plan.symmetry), m)
        for infinity in (each.low, -each.low)[: 1 + bool(plan.symmetry)]:
            guarded = select(equal(x, infinity), _value(kernel, infinity, m), guarded)
    outside = sorted([*open_intervals, *emitter.past_the_guard], key=lambda each: each.low)
    return m.rarely(emitter.mask(outside), guarded, y)


class _Emitter:
    def __init__(self, plan: Plan, x: Node, m: Machine) -> None:
        self.plan, self.x, self.m = plan, x, m
        self.span = Range(plan.intervals[0].low, plan.intervals[-1].high)
        # An infinity beside a guarded interval shares its test, and its path.
        self.past_the_guard = [
            end
            for pair in pairwise(plan.intervals)
            for end, inner in (pair, pair[::-1])
            if end.low == end.high and math.isinf(end.low) and isinstance(inner.method, Guarded)
            if not isinstance(plan.usual, Guarded)
        ]
        self.others = [
            each
            for each in plan.intervals
            if each.method != plan.usual
            and not isinstance(each.method, Guarded)
            and each not in self.past_the_guard
        ]

    def usual(self, method: Provable) -> Node:
        """The usual method, with the inline intervals."""
        x, inline = self.x, [each for each in self.others if each.inline]
        past = [e for e in inline if isinstance(method, Table) and method.is_rare(e.low, e.high, self.m)]
        # Where the method ends on exactly the constant that follows it, clamping the input will do.
        clamped = [each for each in inline if each not in past and self._continues(method, each)]
        x = reduce(self._held_short_of, clamped, x)
        selected = [each for each in inline if each not in past + clamped]
        x = reduce(self._held_short_of, filter(partial(self._underflows, method), selected), x)
        if isinstance(method, Rational) and method.shape.envelope:  # or its powers would overflow
            rare = [each for each in self.others if not each.inline]
            low = method.span.low if any(each.high < method.span.low for each in rare) else -math.inf
            high = method.span.high if any(each.low > method.span.high for each in rare) else math.inf
            x = replace(self.m, ranges={}).clamp(x, low, high)
        if isinstance(method, Table):
            y = method.kernel(x, self.m, lambda y: self._selected(past, y))
        else:
            y = method.kernel(x, self.m)
        return self._selected(selected, y)

    def with_rare_paths(self, usual: Node) -> Node:
        rare = [each for each in self.others if not each.inline]
        kernels = {each.method: self._rare_kernel(each) for each in rare}
        if not kernels:
            return usual
        masks = {method: self.mask([each for each in rare if each.method == method]) for method in kernels}
        if len(kernels) == 1:
            ((method, y),) = kernels.items()
            return self.m.rarely(self._outside(rare), y, usual) if y.args else select(masks[method], y, usual)
        # The method nearest to 0 is the likeliest, and needs no test of its own.
        by_distance = sorted(
            rare, key=lambda each: (not kernels[each.method].args, max(each.low, -each.high))
        )
        likeliest, *rest = dict.fromkeys(each.method for each in by_distance)
        slow, outside, (first, *_, last) = kernels[likeliest], self._outside(rare), rare
        far = min(-first.high, last.low) if first.low == -last.high == -math.inf else 0
        if far > _FAR and all(max(each.low, -each.high) >= far for each in rare):
            slow, outside, rest = usual, abs(self.x) >= far, [likeliest, *rest]
        for method in rest:
            short = operations(walk([kernels[method]], stop=lambda node: node is self.x)) <= _SELECTED
            slow = (select if short else self.m.rarely)(masks[method], kernels[method], slow)
        return self.m.rarely(outside, slow, usual)

    def mask(self, intervals: Sequence[Interval]) -> Node:
        """Whether x lies in one of them. False for NaN."""
        spans: list[tuple[float, float]] = []
        for each in intervals:
            touches = spans and beside(spans[-1][1], 1, self.m.dtype) == each.low
            spans.append((spans.pop()[0] if touches else each.low, each.high))
        tests = [self._within(*span) for span in spans]
        if len(spans) > 1 and spans[0] == (-math.inf, -spans[-1][0]) and spans[-1][1] == math.inf:
            tests = [abs(self.x) >= spans[-1][0], *tests[1:-1]]
        return reduce(or_, tests)

    def _outside(self, rare: Sequence[Interval]) -> Node:
        """It may take in the guarded intervals too, if that saves comparisons. Their own path comes later."""
        guarded = [each for each in self.plan.intervals if isinstance(each.method, Guarded)]
        guarded = [] if isinstance(self.plan.usual, Guarded) else guarded + self.past_the_guard
        masks = self.mask(rare), self.mask(sorted([*rare, *guarded], key=lambda each: each.low))
        return min(masks, key=lambda mask: operations(walk([mask])))

    def _within(self, low: float, high: float) -> Node:
        x = self.x
        if low == high:
            return equal(x, low)
        if low == -high:
            return abs(x) <= high
        tests = [x >= low] * (low > self.span.low) + [x <= high] * (high < self.span.high)
        return reduce(and_, tests, truth(True, x.dtype))

    def _selected(self, intervals: Sequence[Interval], y: Node) -> Node:
        for each in intervals:
            y = select(self.mask([each]), _kernel(each.method, self.x, self.m), y)
        return y

    def _rare_kernel(self, interval: Interval) -> Node:
        """A tail is held short of the 0 beyond it, where it would meet slow subnormal numbers."""
        zeros = [
            each
            for each in self.others
            if self._level(each) == 0 and each.low < each.high and each is not interval
        ]
        x = reduce(self._held_short_of, zeros, self.x)
        y = _kernel(interval.method, x, self.m)
        return self.m.label(y, f"on a rare path: {interval.method}") if y.args and y is not x else y

    def _edge(self, end: Interval) -> float:
        """The last float before an interval that runs out to an infinity."""
        return (
            beside(end.low, -1, self.m.dtype) if end.high == math.inf else beside(end.high, 1, self.m.dtype)
        )

    def _held_short_of(self, x: Node, end: Interval) -> Node:
        return (minimum if end.high == math.inf else maximum)(self._edge(end), x)

    def _level(self, end: Interval) -> float | None:
        """The constant of an interval that runs out to one infinity."""
        level = _kernel(end.method, self.x, self.m).number if math.isinf(end.low + end.high) else None
        return None if level is None else float(level)

    def _underflows(self, method: Provable, end: Interval) -> bool:
        """Whether the method falls on past an end of 0, into the slow subnormal numbers."""
        if self._level(end) != 0:
            return False
        if not isinstance(method, Table):
            return abs(self._edge(end)) < EVERYDAY
        piece = method.pieces[-1 if end.high == math.inf else 0]
        edge = 0.99 * (piece.high if end.high == math.inf else piece.low) + 0.01 * piece.centre
        return bool(method.tails) and not abs(self._at(method, edge)) >= self.m.dtype.tiny

    def _at(self, method: Provable, x: float) -> float:
        return _value(method.kernel(var("x", self.m.dtype), self.m), x, self.m)

    def _continues(self, method: Provable, end: Interval) -> bool:
        level = self._level(end)
        return level is not None and self._at(method, self._edge(end)) == level


def _value(kernel: Node, x: float, m: Machine) -> float:
    return float(evaluate([kernel], {"x": np.array([x])}, m.target)[0][0])


def _kernel(method: Method, x: Node, m: Machine) -> Node:
    assert not isinstance(method, Guarded)
    return method.kernel(x, m)
