"""The ways to compute an output, each with the checks under which it is sure to keep the contract."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_, or_

from kgen.certify.contract import Contract
from kgen.ir.dtypes import FLOAT64, DType
from kgen.ir.graph import walk
from kgen.ir.node import Node, apply, equal, isnan, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics import balls
from kgen.passes.guard.analysis import Analysis
from kgen.passes.guard.coarse import CoarseArithmetic
from kgen.passes.guard.drift import Drift, directions
from kgen.passes.guard.estimate import Arithmetic, Estimate, all_of
from kgen.passes.guard.signs import taken_as_positive
from kgen.passes.guard.terms import Terms
from kgen.symbolic.hazards import as_exponentials
from kgen.symbolic.parts import Part
from kgen.symbolic.quotients import spell_quotients
from kgen.symbolic.spellings import Spellings
from kgen.targets.machine import Machine
from kgen.wide.assemble import assemble
from kgen.wide.last_resort import Goal, Problem

_MOST_OPERANDS = 8  # a larger system is not worth a second analysis
_TIGHT = 32  # units; below this, every rounding counts
_MOST_UNITS = 256  # that a coarse bound spends, which keeps errors of the first order
_SPARE_BITS = 10  # of float64's, when it works for float32


@dataclass(frozen=True)
class Factor:
    """An output as a product in which one factor, a function of one value, has been fitted."""

    product: Node
    hidden: tuple[Node, ...]  # conditions under which the output is NaN, and the product is not
    part: Part
    value: Node
    relative: float  # the fit's error in roundoffs, but for what the unit excuses
    floor: float
    notes: tuple[str, ...]
    reach: float = math.inf  # the size of the argument up to which its rounding is excused
    least: float = 0  # the size of the factor from which it is, over the argument's square


@dataclass(frozen=True)
class Task:
    spellings: Spellings
    contract: Contract
    factor: Factor | None = None


@dataclass(frozen=True)
class Attempt:
    value: Node
    checks: frozenset[Node]  # in the type of `rules`
    rules: Arithmetic
    is_nan: Node | None = None  # where the result should be NaN, though `value` is not

    def is_sure(self, m: Machine) -> Node:
        return narrowed(all_of(self.checks, self.rules.m), m)


def is_tight(contract: Contract) -> bool:
    return contract.value_bound < _TIGHT and contract.relative_bound == contract.bound


def narrowed(mask: Node, m: Machine) -> Node:
    return truth(mask.value, m.dtype) if mask.op is Op.TRUTH else m.convert(mask)


def _afresh(m: Machine) -> Machine:
    return replace(m, ranges={}, relaxed=False)


class Attempts:
    """For the outputs of one kernel, which share their steps."""

    def __init__(self, tasks: Sequence[Task], m: Machine, ranges: Mapping[Node, Range]) -> None:
        self.tasks, self.m, self.ranges = tasks, m, ranges
        self.exact = [task.spellings for task in tasks]  # for the last tiers; shortcuts add to them
        self.wide_machine = replace(m, dtype=FLOAT64)
        self.names = sorted(frozenset().union(*(task.spellings.variables for task in tasks)))
        self.is_tight = any(is_tight(task.contract) for task in tasks)
        self._type_of_full = FLOAT64 if self.is_tight else m.dtype  # a tight bound is met there or nowhere
        values = [task.spellings for task in tasks if not task.contract.order]
        self._positive = taken_as_positive(values or self.exact)  # the same with derivatives as without
        self._drifts: dict[tuple[object, ...], Drift] = {}
        self._analyses: dict[tuple[DType, bool], Analysis] = {}

    def quick(self, i: int) -> Attempt:
        if factor := self.tasks[i].factor:
            return self._with_factor(i, factor)
        return self.step_by_step(i)

    def step_by_step(self, i: int) -> Attempt:
        return self._quick(i, self._analysed(self.m.dtype))

    def in_float64(self, i: int) -> Attempt:
        return self._quick(i, self._analysed(FLOAT64))

    def coarsely(self, i: int) -> Attempt:
        """In float64 too, under a bound that is cheaper and less sharp."""
        return self._quick(i, self._coarse)

    def closer(self, i: int) -> Attempt:
        """In float64, with no fit, and following any exponential into its underflow."""
        first = self._analysed(FLOAT64)
        nodes = walk([self._quickly(self.tasks[i].spellings.quick, first)])
        fades = any(first.estimates[node].has_faded for node in nodes if node in first.estimates)
        return self._quick(i, self._analysed(FLOAT64, fades and len(self.names) <= _MOST_OPERANDS))

    def _with_factor(self, i: int, factor: Factor) -> Attempt:
        analysis = self._analysis(Arithmetic(_afresh(self.m)), tightly=True)
        analysis.add([factor.part.argument, *factor.hidden])
        rules, argument = analysis.rules, analysis.estimates[factor.part.argument]
        function = factor.part.function
        with balls.precision(64):
            is_zero_at_zero = balls.evaluate([function], {"x": [balls.ball(0.0)]})[function][0] == 0
        checks = rules.without_underflow(rules.finite(argument)).checks
        if factor.reach < math.inf:
            checks |= {rules.upper_bound(argument.size <= factor.reach)}
        if factor.least:
            checks |= {abs(factor.value) >= factor.least * argument.value * argument.value}
        analysis.estimates[factor.part.node] = Estimate(
            factor.value,
            argument.zero if is_zero_at_zero else rules.never,
            relative=Terms(factor.relative),
            underflow=factor.floor,
            checks=checks,
            overflows=True,
        )
        analysis.add([factor.product])
        return self._checked(i, analysis, factor.product, factor.hidden, (), is_whole=False)

    def _quick(self, i: int, analysis: Analysis) -> Attempt:
        spellings, m = self.tasks[i].spellings, analysis.m
        ways = directions(spellings.original, self.is_tight) if m.dtype is self.m.dtype else []
        drifts = [
            self._drifts.setdefault((analysis, *way.items()), Drift(way, analysis.estimates, m))
            for way in ways
        ]
        formula, *hidden = (self._quickly(each, analysis) for each in (spellings.quick, *self._hidden(i)))
        return self._checked(i, analysis, formula, hidden, drifts, spellings.quick is spellings.full)

    def _hidden(self, i: int) -> list[Node]:
        return [*dict.fromkeys([*self.tasks[i].spellings.hidden, *(node < 0 for node in self._positive)])]

    def _checked(
        self,
        i: int,
        analysis: Analysis,
        formula: Node,
        hidden: Sequence[Node],
        drifts: Sequence[Drift],
        is_whole: bool,
    ) -> Attempt:
        """Where there are checks anyway, a cause of NaN is one more, which saves a select."""
        m, rules, value = analysis.m, analysis.rules, analysis.estimates[formula].value
        checks = analysis.passes(formula, *self._allowed(i, m), drifts)
        causes = [analysis.estimates[cause] for cause in hidden]
        checks = checks.union(*(cause.checks for cause in causes))
        if not is_whole:  # its NaN need not be the formula's
            y = analysis.estimates[formula]
            is_finite = m.spare_bits and not y.overflows and y.most <= m.dtype.max  # as its operands are
            checks |= set() if is_finite else {rules.upper_bound(abs(value) <= m.dtype.max)}
        is_nan = reduce(or_, [cause.value for cause in causes], rules.never)
        if all_of(checks, m) is truth(True, m.dtype) and self.tasks[i].spellings.are_real(self._hidden(i)):
            return Attempt(self.m.convert(select(is_nan, math.nan, value)), checks, rules)
        for cause in walk([is_nan], stop=lambda node: node.op is not Op.OR):
            if cause.op is Op.ISNAN:
                checks |= {rules.excused(rules.upper_bound(abs(cause.args[0]) <= m.dtype.max), ~cause)}
            elif cause.op is not Op.OR:
                checks |= {~cause}
        return Attempt(self.m.convert(value), checks, rules, narrowed(is_nan, self.m))

    def by(self, i: int, formula: Node) -> Attempt:
        """From another formula, which is the output in some case. Its checks rule out NaN."""
        analysis, formula = self._of_cases, self._spelt(formula, self.m)
        analysis.add([formula])
        value, checks = analysis.estimates[formula].value, analysis.passes(formula, *self._allowed(i, self.m))
        is_number = value.number is not None and not math.isnan(value.number)
        return Attempt(value, checks if is_number else checks | {~isnan(value)}, analysis.rules)

    def holds(self, condition: Node) -> Node:
        """The lanes in which a condition on the operands is sure to hold."""
        condition = self._spelt(condition, self.m)
        self._of_cases.add([condition])
        found = self._of_cases.estimates[condition]
        return all_of([found.value, *found.checks], self.m)

    def full(self, i: int) -> Attempt:
        analysis = self._in_full
        formula = self._spelt(self.tasks[i].spellings.with_nan, analysis.m)
        checks = analysis.passes(formula, *self._allowed(i, analysis.m))
        return Attempt(self.m.convert(analysis.estimates[formula].value), checks, analysis.rules)

    def is_unusual(self, i: int, attempt: Attempt) -> Node:
        spellings = self.tasks[i].spellings
        names = sorted(spellings.variables) if spellings.quick is not spellings.full else []
        masks = [attempt.is_nan, *(equal(var(name, self.m.dtype), 0) for name in names)]
        numbers = [attempt.value, *(var(name, self.m.dtype) for name in sorted(spellings.variables))]
        return reduce(or_, filter(None, masks), ~reduce(and_, [abs(x) < math.inf for x in numbers]))

    def problem(self, indices: Sequence[int]) -> Problem:
        return Problem(
            tuple(self.names),
            tuple(self.exact[i].holding_arms(self.exact[i].full) for i in indices),
            tuple(self.exact[i].undefined for i in indices),
            tuple(Goal.of(self.tasks[i].contract) for i in indices),
        )

    def wide(self, indices: Sequence[int], states: Sequence[Node]) -> list[Node]:
        m, wide = self.m, self.wide_machine
        program = assemble([self.exact[i] for i in indices], self.problem(indices))
        operands = [var(name, m.dtype) for name in self.names]
        results = apply(Op.RERUN, *map(wide.convert, [*operands, *states]), value=program)
        return [m.convert(apply(Op.RESULT, results, value=place)) for place in range(len(indices))]

    def _analysis(self, rules: Arithmetic, tightly: bool) -> Analysis:
        m = rules.m
        known = {var(name): rules.exact(m.convert(var(name, self.m.dtype)), Range()) for name in self.names}
        if m.dtype not in (self.m.dtype, self._type_of_full) and not m.target.is_scalar:
            # A finite float32 is so small in float64 that few steps can overflow.
            most = self.m.dtype.max
            known = {x: replace(rules.at_most(each, m.dtype.max), most=most) for x, each in known.items()}
        analysis = Analysis(rules, known, tightly)
        analysis.assume(self.ranges)
        return analysis

    def _analysed(self, dtype: DType, follows_underflow: bool = False) -> Analysis:
        """Of the quick spellings."""
        if (dtype, follows_underflow) not in self._analyses:
            self._analyses[dtype, follows_underflow] = self._filled(self._empty(dtype, follows_underflow))
        return self._analyses[dtype, follows_underflow]

    def _empty(self, dtype: DType, follows_underflow: bool = False) -> Analysis:
        is_own = dtype is self.m.dtype
        spare = 1 if self.is_tight else _SPARE_BITS  # what fails here goes on to wide balls
        m = self.m if is_own else replace(self.wide_machine, spare_bits=spare)
        return self._analysis(Arithmetic(_afresh(m), follows_underflow), self.is_tight and is_own)

    @cached_property
    def _in_full(self) -> Analysis:
        analysis = self._empty(self._type_of_full)
        for group in self._values_first():
            analysis.add([self._spelt(self.tasks[i].spellings.with_nan, analysis.m) for i in group])
        return analysis

    @cached_property
    def _of_cases(self) -> Analysis:
        return self._analysis(Arithmetic(_afresh(self.m)), self.is_tight)

    @cached_property
    def _coarse(self) -> Analysis:
        m = replace(self.wide_machine, spare_bits=_SPARE_BITS)
        units = min(_MOST_UNITS, *(task.contract.value_bound for task in self.tasks))
        rules = CoarseArithmetic(_afresh(m), units * self.m.dtype.epsilon / m.dtype.epsilon)
        return self._filled(self._analysis(rules, tightly=False))

    def _filled(self, analysis: Analysis) -> Analysis:
        analysis.assume({self._quickly(node, analysis): Range(0) for node in self._positive})
        for group in self._values_first():
            nodes = [node for i in group for node in (self.tasks[i].spellings.quick, *self._hidden(i))]
            analysis.add([self._quickly(node, analysis) for node in nodes])
        return analysis

    def _values_first(self) -> list[list[int]]:
        """So that they have the same bits with their derivatives as without."""
        orders = [task.contract.order for task in self.tasks]
        return [
            [i for i, order in enumerate(orders) if bool(order) is is_slope] for is_slope in (False, True)
        ]

    def _quickly(self, formula: Node, analysis: Analysis) -> Node:
        """A loose bound leaves float64 bits to spare for powers. The second tier spells them with care."""
        is_roomy = analysis.m.dtype is FLOAT64 and not (self.is_tight or analysis.rules.follows_underflow)
        is_roomy &= len(self.names) <= _MOST_OPERANDS
        return self._spelt(as_exponentials(formula) if is_roomy else formula, analysis.m)

    def _spelt(self, formula: Node, m: Machine) -> Node:
        bits = m.dtype.fraction_bits + 1 - m.spare_bits
        return spell_quotients(
            formula, bits, shortest=m.dtype is FLOAT64 and not (self.is_tight and m == self.m)
        )

    def _allowed(self, i: int, m: Machine) -> tuple[float, float]:
        """The contract in a machine's roundoffs, and its floor. Narrowing a result takes half a unit."""
        contract = self.tasks[i].contract
        bound = contract.relative_bound - (m.dtype is not contract.dtype) / 2
        return bound * contract.dtype.epsilon / m.dtype.epsilon, contract.floor
