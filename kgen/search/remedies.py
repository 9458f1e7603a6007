"""Give another method to each interval that the certifier leaves open, and the guarded path at last."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import dropwhile, pairwise

import numpy as np

from kgen.certify.certifier import Finding, Span
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.numerics.floats import beside
from kgen.plan.methods import Direct, Guarded, Method
from kgen.plan.plan import Interval, Plan
from kgen.plan.waves import reach_of_waves
from kgen.search.assemble import Line
from kgen.search.ends import constant
from kgen.search.series import series
from kgen.search.traffic import Traffic
from kgen.targets.cost import in_some_lane

_MOST_GAPS = 4  # each costs every input a comparison or two
_MOST_HALVINGS = 2
_FAR = 64
_BUSY = 0.1  # the share of inputs for which an interval is kept, however many gaps there are
_WORTH_A_FIT = 1e-3  # the share of inputs above which float64 is too slow a remedy


class Remedies:
    def __init__(self, line: Line, traffic: Traffic, fallback: Direct) -> None:
        self._fallback = fallback
        self._line, self._traffic, self._survey = line, traffic, line.survey
        self._dtype = line.survey.m.dtype

    def attempts(self, plan: Plan) -> Iterator[tuple[Plan, list[Finding], float]]:
        """The plan after each remedy, until nothing is left open. The number is about what that will cost."""
        remedies = iter(
            [
                self._end,
                self._direct,
                self._series,
                self._respelt,
                self._wide,
                self._guard,
                self._guard_points,
            ]
        )
        while True:
            findings = self._survey.certifier.certify(plan)
            gaps = [gap for finding in findings for gap in finding.open]
            usual = [gap for each in findings if each.interval.method == plan.usual for gap in each.open]
            share = sum(self._share(low, high) for low, high in usual if low < high)
            yield plan, findings, self.surcharge(share) if usual else 0
            if self._survey.is_spent:
                remedies = dropwhile(
                    lambda remedy: remedy not in (self._wide, self._guard, self._guard_points), remedies
                )
            changed = (new for remedy in remedies if (new := self._applied(remedy, plan, gaps)) != plan)
            if not gaps or not (following := next(changed, None)):
                return
            plan = replace(following, usual=self._busiest(following))
            guarded = [each for each in plan.intervals if isinstance(each.method, Guarded)]
            if plan.symmetry and any(each.method == plan.usual or each.low == each.high for each in guarded):
                return

    def _applied(
        self, remedy: Callable[[float, float], Iterator[Interval]], plan: Plan, gaps: list[Span]
    ) -> Plan:
        few = remedy == self._end or (remedy == self._direct and len(gaps) <= _MOST_GAPS)
        # A wave that fails in one period fails in the next, so only the busiest stretch between is kept.
        recurring = self._survey.reference.periodic and remedy != self._series and len(gaps) > 1
        for low, high in gaps if few else self._merged(gaps, 2 if recurring else _MOST_GAPS):
            single = low == high and remedy not in (self._end, self._guard_points)
            for interval in self._point(low) if single else remedy(low, high):
                plan = plan.with_interval(interval, self._dtype)
        return plan

    def all_guarded(self) -> Plan:
        return self._applied(self._guard, Plan.of(Guarded()), [(-math.inf, math.inf)])

    def surcharge(self, share: float) -> float:
        """About the least that it costs to put this share of the inputs on a rare path."""
        m = self._survey.m
        return 1 + m.target.costs.least_remedy * float(in_some_lane(np.array(share), m))

    def _share(self, low: float, high: float) -> float:
        return float(self._traffic.mean(self._traffic.mass(low, high)))

    def _busiest(self, plan: Plan) -> Method:
        """The usual method stays so, unless it has lost most of its inputs to another."""
        shares: dict[Method, float] = {}
        for each in plan.intervals:
            shares[each.method] = shares.get(each.method, 0) + self._share(each.low, each.high)
        others = [each.method for each in plan.intervals if not each.inline and each.low < each.high]
        busiest = max(others or shares, key=shares.__getitem__)
        return plan.usual if shares.get(plan.usual, -1) > shares[busiest] / 4 else busiest

    def _merged(self, gaps: list[Span], most: int) -> list[Span]:
        """Neighbours become one if few inputs lie between them, or if there are too many."""
        gaps = sorted(gaps)
        limits = [gap for gap in gaps if gap[0] == gap[1] and math.isinf(gap[0])]
        gaps = [gap for gap in gaps if gap not in limits]
        between = np.array([self._share(a[1], b[0]) for a, b in pairwise(gaps)])
        ranked = enumerate(np.argsort(-between, kind="stable").tolist(), 1)
        apart = [i for place, i in ranked if between[i] > (_WORTH_A_FIT if place < most else _BUSY)]
        cuts = pairwise([-1, *sorted(apart), len(gaps) - 1]) if gaps else ()
        return [*((gaps[before + 1][0], gaps[last][1]) for before, last in cuts), *limits]

    def _point(self, x: float) -> Iterator[Interval]:
        sample = self._survey.certifier.points.samples(np.array([x]))[0]
        yield Interval(x, x, constant(float(sample.value), self._survey) if sample.known else Guarded())

    def _end(self, low: float, high: float) -> Iterator[Interval]:
        for side, inner, outer in ((-1, high, low), (1, low, high)):
            end = self._line.ends.get(side) if math.isfinite(inner) and side * outer > 0 else None
            if end and side * outer >= side * end.start:
                yield end.interval(side * max(side * inner, side * end.start))

    def _direct(self, low: float, high: float) -> Iterator[Interval]:
        """Where a fit has failed, the formula may do."""
        yield Interval(low, high, self._fallback)

    def _series(self, low: float, high: float, halvings: int = _MOST_HALVINGS) -> Iterator[Interval]:
        survey = self._survey
        if abs(low) * 64 < high or abs(high) * 64 < -low:  # a root at 0 is best fitted from there
            low, high = min(low, 0), max(high, 0)
        least = _WORTH_A_FIT * (50 if survey.reference.periodic else self._dtype is FLOAT32)
        if not high - low < 64 * self._traffic.scale or self._share(low, high) < least:
            return
        for method in series(survey, low, high):
            for interval in self._if_sound(Interval(low, high, method)):
                yield interval
                return
        if halvings and not (survey.reference.periodic or survey.is_spent):
            middle = self._dtype.round(low / 2 + high / 2)
            halves = [
                list(self._series(*half, halvings - 1))
                for half in ((low, middle), (beside(middle, 1, self._dtype), high))
                if half[0] < half[1]
            ]
            yield from (each for half in halves for each in half) if all(halves) else ()

    def _respelt(self, low: float, high: float) -> Iterator[Interval]:
        """Far out, a step may overflow long before the result does."""
        side = (low > _FAR) - (high < -_FAR)
        if side and not self._survey.reference.periodic:
            method = replace(self._survey.direct(*sorted((side, side * math.inf))), far=side)
            low, high = (low, math.inf) if side > 0 else (-math.inf, high)
            yield from self._if_sound(Interval(low, high, method))

    def _if_sound(self, interval: Interval) -> Iterator[Interval]:
        gaps = self._survey.certifier.finding(interval, self._line.symmetry).open
        return iter([interval] * all(math.isinf(low) and low == high for low, high in gaps))

    def _wide(self, low: float, high: float) -> Iterator[Interval]:
        """If even float64 would round the angle of a wave, then as far as that can be exact."""
        if self._dtype is not FLOAT32:
            return
        survey, method = self._survey, replace(self._line.direct, relaxed=False, wide=True)
        whole = list(self._if_sound(Interval(low, high, method)))
        yield from whole
        if not whole and (reach := reach_of_waves(survey.function, replace(survey.m, dtype=FLOAT64))):
            method, low, high = (
                replace(method, span=self._line.within(reach).span),
                max(low, -reach),
                min(high, reach),
            )
            yield from self._if_sound(Interval(low, high, method)) if low < high else ()

    def _guard(self, low: float, high: float) -> Iterator[Interval]:
        """The guarded path knows nothing of limits at the infinities."""
        yield Interval(low, high, Guarded())
        for end in filter(math.isinf, (low, high)):
            yield from self._point(end)

    def _guard_points(self, low: float, high: float) -> Iterator[Interval]:
        """For a constant that has failed too, as under a symmetry."""
        yield Interval(low, high, Guarded())
