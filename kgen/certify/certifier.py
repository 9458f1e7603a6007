"""The certifier: it decides where a plan keeps the contract. The search only proposes.

Each interval is cut into cells. A cell is *proved* by bounds that hold for all its floats, or *enumerated*
if it has only a few. What is left *open* may not be used as it is.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from kgen.certify import calls
from kgen.certify.cells import Cells, Prover
from kgen.certify.contract import Contract
from kgen.certify.effort import Effort
from kgen.certify.points import Points
from kgen.certify.reference import DOUBT
from kgen.certify.residual import FEW
from kgen.ir.dtypes import Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, const, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range, analyse
from kgen.numerics import balls
from kgen.numerics.floats import at_rank, beside, rank
from kgen.plan.emit import emit
from kgen.plan.methods import Direct, Guarded, Provable
from kgen.plan.plan import Interval, Plan
from kgen.plan.program import X
from kgen.plan.symmetry import Symmetry
from kgen.plan.waves import find_wave
from kgen.symbolic.conditionals import specialize
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.stabilize import stabilize
from kgen.targets.machine import Machine

Span: TypeAlias = tuple[float, float]
_MOST_ENUMERATED = 1000  # floats of an interval


@dataclass(frozen=True)
class Finding:
    """What was shown of one interval."""

    interval: Interval
    open: tuple[Span, ...] = ()
    error: float = 0  # at least the error of every other float, in units
    point: float = 0  # where that bound is reached
    proved: int = 0  # cells
    enumerated: int = 0  # floats

    def __str__(self) -> str:
        if isinstance(self.interval.method, Guarded):
            return f"{self.interval} (guarded)"
        how = [f"proved on {self.proved:,} cells"] * bool(self.proved)
        how += [f"{self.enumerated:,} enumerated"] * bool(self.enumerated)
        return f"{self.interval} ({', '.join(how)})"


class Certifier:
    """Bounds a plan's error on each interval of a formula in `x`, and reports what stays open.

    `marks` are hints: floats at which the formula may have a corner or a 0/0.
    """

    def __init__(self, function: Node, m: Machine, contract: Contract, marks: Collection[float] = ()) -> None:
        self.function, self.m, self.contract = function, m, contract
        self.points = Points(function, m, contract)
        self._marks = {0.0, *marks}
        self.cells = 0  # how many it has bounded, as a measure of its work
        self.effort = Effort()
        self._tested: dict[tuple[Provable, Symmetry | None, bool], list[tuple[Range, Cells, Cells]]] = {}

    def certify(self, plan: Plan) -> list[Finding]:
        """One finding for each interval. The plan holds if none has a gap, and NaN comes through."""
        span = plan.symmetry.computed if plan.symmetry else Range()
        starts = [span.low, *(beside(each.high, 1, self.m.dtype) for each in plan.intervals[:-1])]
        assert starts == [each.low for each in plan.intervals] and plan.intervals[-1].high == span.high
        return [
            self.finding(each, plan.symmetry, plan.mirrors_early(each.method, self.m.latency))
            for each in plan.intervals
        ]

    def passes_nan(self, plan: Plan) -> bool:
        """Whether the plan does with NaN what the formula does. No interval holds it."""
        if isinstance(plan.usual, Guarded):
            return True
        (got,) = evaluate(
            [emit(plan, replace(self.m, labels={}))], {"x": np.array([math.nan])}, self.m.target
        )
        return np.array_equal(got, [self.points.written(math.nan)], equal_nan=True)

    def finding(self, interval: Interval, symmetry: Symmetry | None = None, early: bool = False) -> Finding:
        low, high, method = interval.low, interval.high, interval.method
        if isinstance(method, Guarded):
            return Finding(interval)
        tested = self._tested.setdefault((method, symmetry, early), [])
        if not any(Range(low, high).within(span.low, span.high) for span, _, _ in tested):
            tested.append((Range(low, high), *self._test(method, low, high, symmetry, early)))
        proved, enumerated = next(
            each for span, *each in tested if Range(low, high).within(span.low, span.high)
        )
        proved, enumerated = (each[(each.high >= low) & (each.low <= high)] for each in (proved, enumerated))
        cells = Cells.joined([proved, enumerated])
        passed = cells.error <= self.contract.bound
        gaps = _runs(cells[~passed], self.m, low, high)
        if not passed.any():
            return Finding(interval, gaps)
        worst = cells[passed][cells.error[passed].argmax()]
        point = float(np.clip(worst.low, low, high))
        return Finding(interval, gaps, float(worst.error), point, len(proved.low), len(enumerated.low))

    def _test(
        self, method: Provable, low: float, high: float, symmetry: Symmetry | None, early: bool
    ) -> tuple[Cells, Cells]:
        """The cells that were bounded, and the floats that were enumerated."""
        dtype, marks = self.m.dtype, self._marks | ({-mark for mark in self._marks} if symmetry else set())
        single = sorted(x for x in {-math.inf, *marks, math.inf} if low <= x <= high)
        edges = [None, *single, None]
        spans = [
            (low if a is None else beside(a, 1, dtype), high if b is None else beside(b, -1, dtype))
            for a, b in pairwise(edges)
        ]
        spans = [(a, b) for a, b in spans if a <= b and math.isfinite(a) and math.isfinite(b)]
        cells = Cells.joined(
            [each for span in spans for each in self._bounded(method, *span, symmetry, early, marks)]
        )

        self.cells += len(cells.low)
        gaps = np.array(_runs(cells[cells.error > self.contract.bound], self.m, low, high)).reshape(-1, 2)
        first, last = rank(gaps.T, dtype)
        order = np.argsort(last.astype(float) - first, kind="stable")
        few = order[np.cumsum(last[order].astype(float) - first[order] + 1) <= _MOST_ENUMERATED]
        few = few[(last[few] - first[few] < 4 * FEW) | (len(gaps) <= 4)]
        x = np.unique(
            np.concatenate([single, *(at_rank(np.arange(first[i], last[i] + 1), dtype) for i in few)])
        )
        cells = cells[~((cells.error > self.contract.bound) & np.isin(cells.low, x))]
        kernel = emit(Plan.of(method, symmetry), replace(self.m, labels={}))
        errors = self._enumerated(kernel, x)
        errors = np.maximum(errors, self._enumerated(kernel, -x)) if symmetry else errors
        return cells, Cells(x, x, errors)

    def _enumerated(self, kernel: Node, x: Floats) -> Floats:
        (got,) = evaluate([kernel], {"x": x}, self.m.target)
        errors = self.points.errors(x, got)
        return errors + DOUBT * (errors > 0)

    def _bounded(
        self,
        method: Provable,
        low: float,
        high: float,
        symmetry: Symmetry | None,
        early: bool,
        marks: set[float],
    ) -> Iterator[Cells]:
        """Cells of one sign, with no mark among them. Under a symmetry they stand for their opposites too."""
        span, m, contract = Range(low, high), self.m, self.contract
        claims = method.claims(low, high, m)
        values = analyse([self.function])[self.function]
        signed = not (symmetry and symmetry.positive) or never_negative(self.function)
        if not (claims and signed and values.within(method.bounds.low, method.bounds.high)):
            yield Cells.open(low, high)
            return
        identical = isinstance(method, Direct) and method.function is self.function
        opposite = substitute(self.function, {X: -X})
        exactly_so = (
            symmetry
            and not (symmetry.slope or symmetry.offset)
            and (_simplest(opposite, span) is _simplest(symmetry.sign * self.function, span))
        )
        for claim in claims:
            if error := self.promises(method):
                yield Cells(np.array([low]), np.array([high]), np.array([error]))
            else:
                yield Prover(claim, self.function, identical, m, contract, marks, self.effort).cells()
            if symmetry and not exactly_so:
                mirrored = replace(claim, program=symmetry.mirror(claim.program, var("x", m.dtype), m, early))
                yield Prover(mirrored, opposite, False, m, contract, marks, self.effort).cells()

    def promises(self, method: Provable) -> float | None:
        """The error of a bare call, if it is small enough. Its record answers for it at every float."""
        if not isinstance(method, Direct) or method.function is not self.function or method.wide:
            return None
        call = method.formula.args[0] if method.formula.op is Op.NEG else method.formula
        call = wave(X) if (wave := find_wave(call, self.m, method.span)) else call
        exact = (arg is X or self.m.dtype.round(arg.value) == arg.value for arg in call.args)
        if (
            call.op is not Op.CALL
            or any(arg.op not in (Op.VAR, Op.CONST) for arg in call.args)
            or not all(exact)
        ):
            return None
        error = calls.promise(call.value, replace(self.m, relaxed=method.relaxed), self.contract.bare)
        return error if error <= self.contract.bound else None


def never_negative(function: Node) -> bool:
    """For x from 0 upwards: by its range, or because it is smooth and rises from 0."""
    span = {X: Range(0, math.inf)}
    if analyse([function], span)[function].low >= 0:
        return True
    calls_made = [node.value for node in walk([function]) if node.op is Op.CALL]
    is_smooth = all(node.op not in (Op.SELECT, Op.DIV) for node in walk([function])) and all(
        not record.jumps and not record.undefined and calls.widest(record) != Range() for record in calls_made
    )
    slope = stabilize(differentiate(function, "x")) if is_smooth else const(-1)
    starts_at_zero = is_smooth and balls.constant(substitute(function, {X: const(0)})) == 0
    return bool(starts_at_zero and analyse([slope], span)[slope].low >= 0)


def _simplest(formula: Node, span: Range) -> Node:
    return stabilize(specialize(stabilize(formula), {X: span}))


def _runs(cells: Cells, m: Machine, low: float, high: float) -> tuple[Span, ...]:
    """Cells that touch or overlap, as one. They are cut off at `low` and `high`."""
    runs: list[Span] = []
    for first, last in sorted(zip(cells.low.tolist(), cells.high.tolist(), strict=True)):
        if runs and first <= beside(runs[-1][1], 1, m.dtype):
            first, last = runs[-1][0], max(runs.pop()[1], last)
        runs.append((first, last))
    return tuple((max(first, low), min(last, high)) for first, last in runs)
