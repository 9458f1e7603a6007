"""For a function of one variable: another method on each stretch where the formula misses the bound."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_

import numpy as np
from flint import arb

from kgen.ir.dtypes import Floats
from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, const, equal, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics import limits
from kgen.numerics.fit import chebyshev_points, errors_by_length, least_squares
from kgen.numerics.floats import beside
from kgen.passes.plain.judge import SOUND, Judge
from kgen.passes.plain.program import clipped
from kgen.passes.plain.spelling import Setting
from kgen.plan.growth import without_growth
from kgen.plan.program import X
from kgen.search.series import horner
from kgen.symbolic.conditionals import specialize

_GOOD = SOUND / 4  # a patch reaches out until the formula is this good
_GAP = 8  # samples; stretches that fewer lie between are one
_MOST_STRETCHES = 8
_MOST_SPLITS = 12
_MOST_TERMS = 20
_NARROWEST = 2.0**-4  # a fit on less cannot tell a slope


@dataclass(frozen=True)
class _Patch:
    first: int
    last: int
    method: Node


def patched(formula: Node, others: Sequence[Node], judge: Judge, setting: Setting) -> Node:
    """`formula` as the setting spells it. `others` are other spellings, which may serve as patches."""
    return _Patcher(formula, others, judge, setting).result()


class _Patcher:
    def __init__(self, formula: Node, others: Sequence[Node], judge: Judge, setting: Setting) -> None:
        self.formula, self.others, self.judge, self.setting = formula, others, judge, setting
        self.rows = np.flatnonzero(judge.value.known)
        ((self.name, x),) = judge.points.columns.items()
        self.input, self.x, self.y = var(self.name), x[self.rows], judge.value.value[self.rows]
        self.usual = setting.spell(formula)
        self.splits = 0
        self._known_errors: dict[Node, Floats] = {}

    def result(self) -> Node:
        stretches = self._stretches()
        if len(stretches) > _MOST_STRETCHES:
            return self.usual
        patches: list[_Patch] = []
        clips = {False: Range(), True: Range()}  # of the input everywhere, and of that of the calls
        for first, last in stretches:
            # Where the function or its calls have levelled off, holding the input back is all that it takes.
            end = {"low": float(self.x[last])} if first == 0 else {"high": float(self.x[first])}
            is_end = (first == 0) != (last == len(self.x) - 1)
            options = [clips | {inner: replace(clips[inner], **end)} for inner in clips] if is_end else []
            if found := next((each for each in options if self._holds(self._held(each), first, last)), None):
                clips = found
            else:
                patches += self._cover(first, last)
        y = self._held(clips)
        for method in dict.fromkeys(each.method for each in patches if each.method is not self.usual):
            y = select(
                reduce(or_, [self._mask(each) for each in patches if each.method is method]), method, y
            )
        return y

    def _stretches(self) -> list[tuple[int, int]]:
        """Each begins and ends on a good sample, unless no float lies between that and a bad one."""
        errors = self._errors(self.usual)
        (poor,) = np.nonzero(errors > _GOOD)
        runs = np.split(poor, np.flatnonzero(np.diff(poor) > _GAP) + 1)
        return [
            (self._next(run[0], -1), self._next(run[-1], 1)) for run in runs if (errors[run] > SOUND).any()
        ]

    def _next(self, place: int, side: int) -> int:
        if not 0 <= place + side < len(self.x):
            return int(place)
        is_apart = self._touch(place, side) and np.isfinite(self.x[[place, place + side]]).all()
        return int(place if is_apart else place + side)

    def _touch(self, place: int, side: int) -> bool:
        return bool(beside(self.x[place], side, self.judge.dtype) == self.x[place + side])

    def _cover(self, first: int, last: int) -> list[_Patch]:
        spellings = [each for each in self._spellings(first, last) if self._holds(each, first, last)]
        fits = (each for each in self._fits(first, last) if self._holds(each, first, last))
        if self.usual not in spellings and (fit := next(fits, None)):
            spellings.append(fit)
        if spellings:
            shared = set(walk([self.usual]))
            return [_Patch(first, last, min(spellings, key=lambda each: len(set(walk([each])) - shared)))]
        self.splits += 1
        if self.splits > _MOST_SPLITS or last == first or (last == first + 1 and not self._touch(first, 1)):
            return []
        place = self._split(first, last)
        return self._cover(first, place) + self._cover(place + self._touch(place, 1), last)

    def _split(self, first: int, last: int) -> int:
        """At a corner, or where a spelling stops serving an end, or else in the middle."""
        x, corners = self.x, [mark.nearest for mark in self.judge.points.landmarks if mark.corner]
        for place in range(first, last):
            if self._touch(place, 1) and (x[place] in corners or x[place + 1] in corners):
                return place
        for side, end in ((-1, first), (1, last)):
            if end in (0, len(x) - 1) and (end == 0) == (side < 0):
                errors = [self._errors(each)[first : last + 1] for each in self._spellings(end, end)]
                reach = max(int((each[::-side] > _GOOD).argmax()) for each in errors)
                place = end - side * (reach - 1)
                place -= side > 0 and place > first and self._touch(place, -1)
                if reach and first <= place < last and (place > first or self._touch(place, 1)):
                    return place
        is_wide = (
            not np.isfinite(x[[first, last]]).all()
            or 0 < 8 * x[first] < x[last]
            or x[first] < 8 * x[last] < 0
        )
        middle = (first + last) // 2 if is_wide else int(np.searchsorted(x, x[first] / 2 + x[last] / 2))
        return min(max(middle, first + 1), last - 1)

    def _spellings(self, first: int, last: int) -> Iterator[Node]:
        yield self.usual
        yield from (self.setting.spell(each) for each in self.others)
        outermost = first if first == 0 else last if last == len(self.x) - 1 else (first + last) // 2
        yield const(self.setting.dtype.round(self.y[outermost]))
        if side := int(self.x[first] > 0) - int(self.x[last] < 0):
            one_sided = specialize(
                self.formula, {self.input: Range(*sorted((side * 5e-324, side * math.inf)))}
            )
            far = without_growth(substitute(one_sided, {self.input: X}), side)
            yield self.setting.spell(substitute(far, {X: self.input}))

    def _fits(self, first: int, last: int) -> Iterator[Node]:
        """Polynomials in the distance from a landmark or the middle, and far out in 1/x."""
        low, high = float(self.x[first]), float(self.x[last])
        if 0 < 4 * low < high or low < 4 * high < 0:
            side = 1 if low > 0 else -1
            t = self._nodes(*sorted((1 / low, 1 / high)))
            yield from self._fit(1 / t, t, 1 / self.input, -self._order(arb(side * math.inf), side))
        if math.isfinite(high - low):
            marks = [m for m in self.judge.points.landmarks if low <= m.nearest <= high]
            mark = min(marks, key=lambda mark: abs(mark.nearest - (low + high) / 2), default=None)
            centre = mark.nearest if mark else self.judge.dtype.round(low / 2 + high / 2)
            power = max(self._order(mark.ball, 1 if high > centre else -1), 0) if mark else 0
            wider = [(-1, 1), (0, 1), (-1, 0)] if high - low < _NARROWEST else []
            for left, right in [*wider, *[(0, 0)] * (low < high)]:
                x = self._nodes(low + left * _NARROWEST, high + right * _NARROWEST)
                yield from self._fit(x, x - centre, self.input - centre, power)

    def _nodes(self, low: float, high: float) -> Floats:
        return (low + high) / 2 + (high - low) / 2 * (1 - 2.0**-12) * chebyshev_points(2 * _MOST_TERMS + 4)

    def _order(self, point: arb, side: int) -> int:
        order = limits.order(lambda x: self.judge.value.reference.at({self.name: x}), point, side)
        return int(order) if order is not None and order.denominator == 1 else 0

    def _fit(self, x: Floats, t: Floats, variable: Node, power: int) -> Iterator[Node]:
        """variable**power times a polynomial in it. A longer one follows, whose slope is nearer."""
        contract = self.judge.value.contract
        samples, scale = self.judge.value.reference.sample({self.name: x}, contract), t**power
        value, weight = samples.value / scale, abs(scale) / (samples.unit * contract.bound)
        if not (np.isfinite([value, weight]).all() and samples.known.all()):
            return
        (lengths,) = np.nonzero(errors_by_length(t, value, weight, range(_MOST_TERMS)) < _GOOD / 4)
        for length in lengths[: 5 if self.judge.slopes else 1] + 1:
            terms = least_squares(t, value, 0 * value, weight, range(length), self.setting.dtype)[0]
            if np.isfinite(terms).all():
                y = horner(variable, terms.tolist())
                for _ in range(abs(power)):
                    y = y * variable if power > 0 else y * self.input
                yield y

    def _errors(self, method: Node) -> Floats:
        if method not in self._known_errors:
            self._known_errors[method] = self.judge.errors(method, self.setting, self.rows)
        return self._known_errors[method]

    def _holds(self, method: Node, first: int, last: int) -> bool:
        rows = self.rows[first : last + 1]
        return bool(self.judge.errors(method, self.setting, rows).max() <= SOUND)

    def _mask(self, patch: _Patch) -> Node:
        """False for NaN."""
        low = float(self.x[patch.first]) if patch.first else -math.inf
        high = float(self.x[patch.last]) if patch.last < len(self.x) - 1 else math.inf
        x = self.input
        if low in (high, -high):
            return equal(x, low) if low == high else abs(x) <= high
        return reduce(and_, [x >= low] * (low > -math.inf) + [x <= high] * (high < math.inf), truth(True))

    def _held(self, clips: dict[bool, Range]) -> Node:
        def within(node: Node, span: Range) -> Node:
            held = self.input if span == Range() else clipped(self.input, span.low, span.high)
            return substitute(node, {self.input: held})

        calls = [node for node in walk([self.formula], lambda n: n.op is Op.CALL) if node.op is Op.CALL]
        formula = substitute(self.formula, {call: within(call, clips[True]) for call in calls})
        return self.setting.spell(within(formula, clips[False]))
