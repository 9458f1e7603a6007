"""Find the stretches where a formula misses the contract, and give each the cheapest remedy that passes."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgen.ir.dtypes import FLOAT32
from kgen.ir.node import Node
from kgen.ir.ranges import Range, analyse
from kgen.plan.widen import Remedy, remedies
from kgen.search import patches
from kgen.search.landmarks import X
from kgen.search.stitch import Patch, stitch
from kgen.search.survey import Form, Survey
from kgen.targets.cost import operations, usual_path

_CLOSE = 0.55  # of the goal; beside a miss, errors above this hint at more between the samples
_GAP = 10  # passing samples between two misses that still make one stretch
_MOST_STRETCHES = 3  # on each side of zero
_MOST_CUTS = 40
_MOST_FITS = 60
_FITS_BEFORE_PAIRS = 24


class Repairer:
    """Repairs are found once, and reused by every candidate that leaves those inputs to the formula."""

    def __init__(self, survey: Survey, low: float, high: float) -> None:
        self.survey, self.base = survey, survey.as_written(low, high)
        self._wider = {
            remedy: Form(partial(self._widened, remedy), (str(remedy),))
            for remedy in remedies(survey.formula)
        }
        # Doubled precision leaves only the last rounding. Any more means that it has begun to cancel too.
        goal = survey.contract.goal
        self._goals = {
            form: min(goal, 1.5) if remedy.doubled else 0.8 * goal for remedy, form in self._wider.items()
        }
        self._measured: dict[Form, NDArray[np.bool_]] = {}
        self._fits = self._cuts = 0
        self._repairs: dict[tuple[int, int], list[Patch]] = {}
        where = survey.within(low, high)
        self._errors = np.zeros(len(survey.x))
        # The more roundings there are, the further their worst sum lies beyond what samples show.
        unseen = 1.2 if operations(usual_path(self.base.build(survey.input))) > 32 else 1
        self._errors[where] = unseen * survey.excused(survey.closer_errors(self.base, where), where)

    def repaired(self, low: float, high: float, hole: tuple[float, float] | None = None) -> Form:
        """A form that holds from `low` to `high`, except in the `hole`."""
        survey = self.survey
        found = []
        for start, end in [(low, hole[0]), (hole[1], high)] if hole else [(low, high)]:
            if start < end:
                first, last = int(np.searchsorted(survey.x, start, "right")) - 1, survey.index(end)
                for stretch in self._stretches(first, last):
                    if stretch not in self._repairs:
                        self._repairs[stretch] = self._cover(*stretch)
                    found += self._repairs[stretch]
        return stitch(self.base, found, survey)

    def _stretches(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """Runs of misses and near misses, each reaching out to where the formula is safe."""
        errors, goal = self._errors, self.survey.contract.goal
        close = np.nonzero(errors[first : last + 1] > _CLOSE * goal)[0] + first
        runs = [
            run
            for run in np.split(close, np.nonzero(np.diff(close) > _GAP)[0] + 1)
            if (errors[run] > goal).any()
        ]
        for positive, one_side in groupby(runs, key=lambda run: self.survey.x[run[-1]] > 0):
            found = self._bridged(list(one_side))
            sizes = np.abs(self.survey.x[np.concatenate(found)])
            if self.survey.reference.periodic and ((sizes > 3) & (sizes < 2**20)).any():  # they recur
                start = min(max(self.survey.index(3 if positive else -3), first), last)
                found = [np.sort([*np.concatenate(found), start, last if positive else first])]
            # Scattered misses mean that there are more between the samples.
            for run in [np.concatenate(found)] if len(found) > _MOST_STRETCHES else found:
                yield self._reach(int(run[0]), -1, first), self._reach(int(run[-1]), 1, last)

    def _bridged(self, runs: list[Any]) -> list[Any]:
        """Samples pass by luck in a short gap between long runs, and among tiny inputs, where few lie."""
        joined = runs[:1]
        for run in runs[1:]:
            last = joined[-1]
            tiny = np.abs(self.survey.x[[last[-1], run[0]]]).max() < 2.0**-4
            if tiny or run[0] - last[-1] <= min(len(last), len(run)):
                run = np.concatenate([joined.pop(), run])
            joined.append(run)
        return joined

    def _reach(self, end: int, step: int, outermost: int) -> int:
        survey, known = self.survey, self.survey.samples.known
        if end != outermost and not (known[end + 1 : -1] if step > 0 else known[1:end]).any():
            # The reference has no answers left, so the same remedy goes on to the end.
            return outermost - step * bool(
                known[outermost] and self._errors[outermost] <= survey.contract.goal
            )
        return end if end == outermost or _adjacent(survey, end, end + step) else end + step

    def _cover(self, first: int, last: int) -> list[Patch]:
        """A stretch that no single patch covers is cut at landmarks, then worn down from an end."""
        survey = self.survey
        if not (self._errors[first : last + 1] > survey.contract.goal).any():
            return []
        if patch := self._patch(first, last):
            return [patch]
        self._cuts += 1
        if self._cuts > _MOST_CUTS:
            return self._last_resort(first, last)
        marks = [(not mark.corner, survey.index(mark.nearest)) for mark in survey.landmarks]
        if inside := [mark for mark in marks if first <= mark[1] <= last and first < last]:
            cut = min(inside)[1]
            return self._cover(first, cut - 1) + self._cover(cut, cut) + self._cover(cut + 1, last)
        beside_mark = any(index == last + 1 for _, index in marks) and first > 0
        start, step = (last, -1) if last == len(survey.x) - 1 or beside_mark else (first, 1)
        reached, patch = self._longest(start, step, last - first)
        if patch is None and first < last and math.isinf(survey.x[start]):
            limit = self._cover(start, start)
            return limit + self._cover(first + 1, last) if step > 0 else self._cover(first, last - 1) + limit
        if patch is None:
            return self._last_resort(first, last)
        return [patch, *self._cover(reached, last)] if step > 0 else [*self._cover(first, reached), patch]

    def _longest(self, start: int, step: int, length: int) -> tuple[int, Patch | None]:
        """The patch that goes furthest from `start`, and the sample that it reaches."""
        survey = self.survey
        span = sorted((start, start + step * length))
        good, best = 0, None
        for form in self._simple(start) if self._can_fit(span[0], span[1]) else ():
            errors = survey.errors(form, slice(span[0], span[1] + 1))[::step]
            if (reach := int(np.argmax(errors > survey.contract.goal)) - 1) > good:
                good, best = reach, self._spanning(start, start + step * reach, form)
        bad = good if good > 4 else length
        while bad - good > max(1, good // 16):
            middle = (good + bad) // 2
            if patch := self._patch(*sorted((start, start + step * middle))):
                good, best = middle, patch
            else:
                bad = middle
        return start + step * good, best

    def _simple(self, index: int) -> Iterator[Form]:
        survey = self.survey
        step = -1 if survey.x[index] > 0 else 1
        (known,) = np.nonzero(survey.samples.known[index::step])
        if known.size:
            yield patches.constant(survey, index + step * int(known[0]))
        if math.isinf(survey.x[index]) and (line := patches.asymptote(survey, -step)):
            yield line

    def _patch(self, first: int, last: int) -> Patch | None:
        survey = self.survey
        where, (low, high) = slice(first, last + 1), survey.x[[first, last]].tolist()

        def fits() -> Iterator[Form]:
            yield from self._simple(first if -low > high else last)
            if self._fits < _MOST_FITS and low < high:
                self._fits += 1
                yield from patches.fitted(survey, low, high)

        for form in fits() if self._can_fit(first, last) else ():
            if survey.passes(form, where):
                return Patch(low, high, form)
        # Pairs of doubles make a great deal of code, so they wait until fitting has had its chance.
        patient = (
            survey.m.dtype is not FLOAT32
            and not survey.reference.periodic
            and self._fits < _FITS_BEFORE_PAIRS
        )
        for remedy, form in self._wider.items():
            if not (patient and remedy.doubled) and not self._misses(form)[where].any():
                return Patch(low, high, form)
        return None

    def _can_fit(self, first: int, last: int) -> bool:
        """Where a function keeps stepping, its samples say too little to fit, unless it overflows there."""
        stepping, (low, high) = self.survey.reference.stepping, self.survey.x[[first, last]].tolist()
        ranges = analyse(stepping, {X: Range(low, high)})
        overflows = last - first > 1 and bool(np.isinf(self._errors[first + 1 : last]).all())
        return (
            first == last or overflows or all(ranges[node].high - ranges[node].low <= 2 for node in stepping)
        )

    def _last_resort(self, first: int, last: int) -> list[Patch]:
        where, wide = slice(first, last + 1), [*self._wider.values()][-1]
        better = self._misses(wide)[where].sum() < (self._errors[where] > self.survey.contract.goal).sum()
        return [self._spanning(first, last, wide)] if better else []

    def _spanning(self, one: int, other: int, form: Form) -> Patch:
        low, high = sorted(self.survey.x[[one, other]].tolist())
        return Patch(low, high, form)

    def _widened(self, remedy: Remedy, x: Node) -> Node:
        return remedy.build(self.survey.m, {X: x})

    def _misses(self, form: Form) -> NDArray[np.bool_]:
        if form not in self._measured:
            self._measured[form] = self.survey.excused(self.survey.errors(form)) > self._goals[form]
        return self._measured[form]


def _adjacent(survey: Survey, a: int, b: int) -> bool:
    """Whether no float lies between two samples."""
    first, second = survey.x[[a, b]].astype(survey.m.dtype.numpy)
    return bool(first == second or np.nextafter(first, second) == second)
