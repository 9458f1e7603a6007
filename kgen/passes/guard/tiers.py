"""The order in which a lane tries ever more careful ways, until one is sure to keep the contract.

1. The quick spelling, in the working type.
2. The full spelling, for NaN, zeros and whatever else the quick one does not cover.
3. The quick spelling in float64, for float32. In float64, the same result against the contract's whole unit.
4. A wide program, which ends in the last resort.

Each output goes its own way, so its bits do not depend on which others share the kernel.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

from kgen.certify.contract import Contract
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.graph import walk
from kgen.ir.node import Node, apply, equal, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.passes.guard.analysis import Analysis
from kgen.passes.guard.estimate import Arithmetic, all_of
from kgen.passes.guard.terms import Terms
from kgen.symbolic.differentiate import drifts
from kgen.symbolic.quotients import spell_quotients
from kgen.symbolic.spellings import Spellings
from kgen.targets.machine import Machine
from kgen.wide.assemble import assemble
from kgen.wide.last_resort import Goal, Problem
from kgen.wide.program import DECIDED, IMPRECISE

_TIGHT = 32  # units; below this, every rounding counts


@dataclass(frozen=True)
class Task:
    spellings: Spellings
    contract: Contract


@dataclass(frozen=True)
class Attempt:
    value: Node
    checks: frozenset[Node]
    is_hopeless: bool = False  # it would fail for everyday operands


@dataclass(frozen=True)
class Guarded:
    outputs: list[Node]
    paths: dict[str, Node]  # for each tier after the first, the mask of the lanes that take it


def guarded(formulas: Sequence[Node], contracts: Sequence[Contract], m: Machine) -> list[Node]:
    """Kernel nodes that keep the contracts at every input, for formulas that have machine selects."""
    tasks = [
        Task(Spellings.of_lowered(formula), each) for formula, each in zip(formulas, contracts, strict=True)
    ]
    return guarded_tasks(tasks, m, {}).outputs


def guarded_tasks(tasks: Sequence[Task], m: Machine, ranges: Mapping[Node, Range]) -> Guarded:
    """`ranges` hold for the operands wherever the results are not NaN."""
    tiers = _Tiers(tasks, m, ranges)
    wider = ("float64", tiers.in_float64) if m.dtype is FLOAT32 else ("the whole unit", tiers.with_drift)
    first = [tiers.quick(i) for i in range(len(tasks))]
    is_wide = [attempt.is_hopeless for attempt in first]
    first = [(wider[1](i) or attempt) if attempt.is_hopeless else attempt for i, attempt in enumerate(first)]
    sure = [all_of(attempt.checks, m) for attempt in first]
    open_ = [i for i, mask in enumerate(sure) if mask is not truth(True, m.dtype)]
    values, paths = {i: first[i].value for i in open_}, {}
    states = {i: select(sure[i], DECIDED, m.const(IMPRECISE)) for i in open_}

    def rerun(name: str, attempt: Callable[[int], Attempt | None], applies: Callable[[int], Node]) -> None:
        attempts = {
            i: each for i in open_ if applies(i) is not truth(False, m.dtype) and (each := attempt(i))
        }
        wanted = {i: (states[i] > DECIDED) & applies(i) for i in attempts}
        if attempts:
            paths[name] = mask = reduce(or_, wanted.values())
        for i, each in attempts.items():
            taken = wanted[i] & all_of(each.checks, m)
            values[i] = m.rarely(mask, select(taken, each.value, values[i]), values[i])
            states[i] = m.rarely(mask, select(taken, DECIDED, states[i]), states[i])

    rerun("the full spelling", tiers.full, lambda i: tiers.is_unusual(i, first[i].value))
    rerun(*wider, lambda i: truth(not is_wide[i], m.dtype))
    outputs = [attempt.value for attempt in first]
    if open_:
        paths["wide balls"] = mask = reduce(or_, [state > DECIDED for state in states.values()])
        doubt = ~all_of(frozenset().union(*(attempt.checks for attempt in first)), m)
        results = tiers.wide(open_, [*states.values()])
        for i, result in zip(open_, results, strict=True):
            careful = m.rarely(mask, select(states[i] > DECIDED, result, values[i]), values[i])
            outputs[i] = m.rarely(doubt, careful, outputs[i])
    return Guarded(outputs, paths)


class _Tiers:
    def __init__(self, tasks: Sequence[Task], m: Machine, ranges: Mapping[Node, Range]) -> None:
        self.tasks, self.m, self.ranges = tasks, m, ranges
        self.wide_machine = replace(m, dtype=FLOAT64)
        self.names = sorted(frozenset().union(*(task.spellings.variables for task in tasks)))
        self.is_tight = any(task.contract.value_bound < _TIGHT for task in tasks)

    def quick(self, i: int) -> Attempt:
        formula = self._spelt(self.tasks[i].spellings.quick, self.m)
        y = self._own.estimates[formula]
        checks = self._own.passes(formula, *self._allowed(i, self.m)) | self._holds(i, self._own, formula)
        is_hopeless = (
            y.relative.constant > self._allowed(i, self.m)[0] * 1.25 or truth(False, self.m.dtype) in checks
        )
        is_hopeless |= self.is_tight and bool(y.absolute or y.relative.weights)
        return Attempt(y.value, checks, is_hopeless)

    def full(self, i: int) -> Attempt:
        """A tight bound is met in float64, or not at all."""
        is_wide = self.is_tight and self.m.dtype is FLOAT32
        analysis = self._in_float64 if is_wide else self._own
        formula = self._spelt(self.tasks[i].spellings.with_nan, analysis.m)
        checks = analysis.passes(formula, *self._allowed(i, analysis.m))
        return self._narrowed(analysis, formula, checks)

    def is_unusual(self, i: int, value: Node) -> Node:
        zeros = [equal(var(name, self.m.dtype), 0) for name in sorted(self.tasks[i].spellings.variables)]
        spellings = self.tasks[i].spellings
        return reduce(
            or_, zeros if spellings.quick_body is not spellings.full else [], ~(abs(value) < math.inf)
        )

    def in_float64(self, i: int) -> Attempt:
        analysis = self._in_float64
        formula = self._spelt(self.tasks[i].spellings.quick, analysis.m)
        checks = analysis.passes(formula, *self._allowed(i, analysis.m)) | self._holds(i, analysis, formula)
        return self._narrowed(analysis, formula, checks)

    def with_drift(self, i: int) -> Attempt | None:
        """The unit allows for the rounding of operands. That costs derivatives, so it comes second."""
        quick, analysis = self.tasks[i].spellings.quick, self._own
        waves = [node for node in walk([quick]) if node.op is Op.CALL and node.value.periodic]
        if not (self.is_tight or any(arg.args for wave in waves for arg in wave.args)):
            return None
        changes = [self._spelt(each, self.m) for each in drifts(quick)]
        analysis.add(changes)
        drift = Terms()
        for change in changes:
            y = analysis.rules.without_underflow(analysis.rules.finite(analysis.estimates[change]))
            least = abs(y.value) - (analysis.rules.error(y) * (2 * analysis.rules.roundoff)).node(self.m)
            drift += Terms.of(select(all_of(y.checks, self.m) & (least > 0), least, 0))
        formula = self._spelt(quick, self.m)
        checks = analysis.passes(formula, *self._allowed(i, self.m), drift) | self._holds(
            i, analysis, formula
        )
        return Attempt(analysis.estimates[formula].value, checks)

    def wide(self, indices: Sequence[int], states: Sequence[Node]) -> list[Node]:
        m, wide, tasks = self.m, self.wide_machine, [self.tasks[i] for i in indices]
        problem = Problem(
            tuple(self.names),
            tuple(task.spellings.full for task in tasks),
            tuple(task.spellings.undefined for task in tasks),
            tuple(Goal.of(task.contract) for task in tasks),
        )
        program = assemble([task.spellings for task in tasks], problem)
        operands = [var(name, m.dtype) for name in self.names]
        results = apply(Op.RERUN, *map(wide.convert, [*operands, *states]), value=program)
        return [m.convert(apply(Op.RESULT, results, value=place)) for place in range(len(tasks))]

    @cached_property
    def _own(self) -> Analysis:
        return self._analysed(
            self.m, self.is_tight, with_full=not (self.is_tight and self.m.dtype is FLOAT32)
        )

    @cached_property
    def _in_float64(self) -> Analysis:
        return self._analysed(replace(self.wide_machine, spare_bits=17), False, with_full=self.is_tight)

    def _analysed(self, m: Machine, is_tight: bool, with_full: bool) -> Analysis:
        rules = Arithmetic(m)
        known = {var(name): rules.exact(m.convert(var(name, self.m.dtype)), Range()) for name in self.names}
        analysis = Analysis(m, known, is_tight)
        analysis.assume(self.ranges)
        # Values come first, so that they have the same bits with their derivatives as without.
        for is_derivative in (False, True):
            spellings = [task.spellings for task in self.tasks if bool(task.contract.order) is is_derivative]
            analysis.add([self._spelt(each.quick, m) for each in spellings])
            analysis.add([self._spelt(each.with_nan, m) for each in spellings if with_full])
        return analysis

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

    def _holds(self, i: int, analysis: Analysis, formula: Node) -> frozenset[Node]:
        """A NaN from the quick spelling need not be the formula's."""
        spellings, y = self.tasks[i].spellings, analysis.estimates[formula]
        is_whole = spellings.quick_body is spellings.full
        return frozenset() if is_whole else frozenset([abs(y.value) <= analysis.m.dtype.max])

    def _narrowed(self, analysis: Analysis, formula: Node, checks: frozenset[Node]) -> Attempt:
        sure = all_of(checks, analysis.m)
        sure = truth(sure.value, self.m.dtype) if sure.op is Op.TRUTH else self.m.convert(sure)
        return Attempt(self.m.convert(analysis.estimates[formula].value), frozenset([sure]))
