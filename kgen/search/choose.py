"""Find the cheapest plan that the certifier accepts, by best-first search.

A candidate starts as an estimate of cost. When it is the cheapest it is built, and costed again. When it is
still the cheapest it is certified and remedied, which adds cost. The first to come up after that wins.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import TypeAlias

from kgen.certify.certifier import Finding
from kgen.certify.contract import Contract
from kgen.ir.node import Node
from kgen.plan.methods import Direct, Guarded
from kgen.plan.plan import Interval, Plan
from kgen.search.assemble import Core, Line
from kgen.search.proposals import Proposals, Ranked
from kgen.search.remedies import Remedies
from kgen.search.survey import Survey
from kgen.search.symmetry import find_symmetry
from kgen.search.traffic import Traffic
from kgen.targets.machine import Machine

_MOST_BUILT = 3  # cores, and as many again if proofs fail
_MOST_BUILT_IF_MISLED = 8  # for latency, or where the estimates turn out to be too low
_MISLED = 1.25


@dataclass(frozen=True)
class Choice:
    plan: Plan
    findings: tuple[Finding, ...]


_Candidate: TypeAlias = tuple[float, "Choice | Callable[[], Iterator[_Candidate]]"]


def choose(function: Node, m: Machine, contract: Contract) -> Choice:
    """The cheapest certified plan that is found for a formula in `x`, with its findings."""
    return _Search(Survey(function, replace(m, labels={}), contract)).run()


class _Search:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.traffic, self.line = survey, Traffic(survey), Line(survey)
        self.costs = survey.m.target.costs
        self._built = self._failures = 0
        self._found, self._cheapest_built = False, math.inf
        self._doubts: dict[Line, float] = {}  # the worst of the formula that was last tried on each line

    @property
    def _gave_up(self) -> bool:
        return self._found and self.survey.is_spent

    def run(self) -> Choice:
        order = count()
        queue = [(cost, next(order), step) for cost, step in self._first()]
        heapq.heapify(queue)
        while not isinstance(step := heapq.heappop(queue)[2], Choice):
            for cost, following in step():
                heapq.heappush(queue, (cost, next(order), following))
        return step

    def _first(self) -> Iterator[_Candidate]:
        survey = self.survey
        yield math.inf, Choice(Plan.of(Guarded()), (Finding(Interval(-math.inf, math.inf, Guarded())),))
        if not survey.reference.stepping:
            yield from self._direct(self.line)
            yield self.costs.copy, self._others
        elif survey.certifier.promises(self.line.direct):
            yield from self._direct(self.line)
        else:  # a staircase has too many steps to prove
            remedies = Remedies(self.line, self.traffic, self.line.direct)
            yield 0, partial(self._certify, remedies.attempts(remedies.all_guarded()))

    def _others(self) -> Iterator[_Candidate]:
        symmetry = find_symmetry(self.survey)
        even_or_odd = bool(symmetry and not symmetry.slope and not symmetry.offset)
        least = 0 if self.survey.contract.tolerance else self.costs.least_table[0]
        if not even_or_odd:  # mirroring is cheaper than a table of twice the length, unless that is short
            tables = not symmetry or self.survey.contract.tolerance is not None
            yield least, partial(self._families, self.line, False, tables)
        if symmetry:
            half = Line(self.survey, symmetry)
            if even_or_odd or not self.survey.reference.periodic:  # or each period would need a proof
                yield from self._direct(half)
            yield least, partial(self._families, half, even_or_odd, True)

    def _direct(self, line: Line) -> Iterator[_Candidate]:
        """With the quick expansions, and with the careful ones if they differ."""
        costs = set()
        for plan in line.direct_plans():
            if (cost := self.traffic.cost(plan)) not in costs:
                costs.add(cost)
                yield cost, partial(self._doubt, plan, line, cost)

    def _doubt(self, plan: Plan, line: Line, cost: float) -> Iterator[_Candidate]:
        """Charge the formula for the remedies that it is likely to need."""
        method = plan.usual
        assert isinstance(method, Direct)
        x, errors = self.survey.doubts(method, method.span.low, method.span.high)
        worst = float(errors.max(initial=0))
        if worst > 0.9 * self._doubts.get(line, math.inf) and not self.survey.reference.periodic:
            return  # these expansions are no better than the cheaper ones
        self._doubts[line] = worst
        fallback = method if method.span == line.direct.span else line.rare
        doubted, remedies = x[errors > self.survey.contract.bound], Remedies(line, self.traffic, fallback)
        if doubted.size and not self.survey.certifier.promises(method):
            cost += remedies.surcharge(float(self.traffic.mean(self.traffic.mass(doubted, doubted)).sum()))
        yield cost, partial(self._certify, remedies.attempts(plan))

    def _families(self, line: Line, even_or_odd: bool, tables: bool) -> Iterator[_Candidate]:
        for least, family in Proposals(line, self.traffic).families(even_or_odd, tables):
            yield least + self.costs.mirroring * bool(line.symmetry), partial(self._cores, family, line)

    def _cores(self, family: Callable[[], Ranked], line: Line) -> Iterator[_Candidate]:
        for estimate, core in () if self._gave_up else family():
            yield (
                estimate + self.costs.mirroring * bool(line.symmetry),
                partial(self._build, core, line, estimate),
            )

    def _build(self, core: Core, line: Line, estimate: float) -> Iterator[_Candidate]:
        misled = self.survey.m.latency or self._cheapest_built > _MISLED * estimate
        most = (_MOST_BUILT_IF_MISLED if misled else _MOST_BUILT) + min(self._failures, _MOST_BUILT)
        if self._built < most and not self._gave_up and (plan := line.around(core)):
            cost = self.traffic.cost(plan, line.needs_remedy(plan))
            self._built, self._cheapest_built = self._built + 1, min(cost, self._cheapest_built)
            yield cost, partial(self._certify, Remedies(line, self.traffic, line.rare).attempts(plan))

    def _certify(self, attempts: Iterator[tuple[Plan, list[Finding], float]]) -> Iterator[_Candidate]:
        """One attempt. Once the search has had its time, the cheapest plan is seen through."""
        is_last = self.survey.is_spent
        for plan, findings, surcharge in islice(attempts, 0 if self._gave_up else 1):
            if any(finding.open for finding in findings):
                self._failures += 1
                cost = 0 if is_last else self.traffic.cost(plan, growing=True) + surcharge
                yield cost, partial(self._certify, attempts)
            elif self.survey.certifier.passes_nan(plan):
                self._found = True
                yield self.traffic.cost(plan), Choice(plan, tuple(findings))
