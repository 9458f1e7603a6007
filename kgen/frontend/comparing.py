"""The net under tracing: run the function itself on a few inputs, and refuse a formula that differs.

Most results agree with the formula evaluated step by step. For any other, ball arithmetic tells whether
rounding can explain the difference, because kgen may be the more accurate.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgen.errors import KgenError
from kgen.frontend.formats import FORMATS, Format
from kgen.frontend.paths import Trace
from kgen.frontend.plain_runs import Caller, Kind, Outcome, Point, kinds_for, outcomes
from kgen.frontend.probes import probes
from kgen.frontend.special import WITHOUT_SLOPE_IN_PYTORCH
from kgen.frontend.stepwise import steps
from kgen.functions import deferred
from kgen.functions.markers import in_type
from kgen.ir.dtypes import FLOAT32, Floats
from kgen.ir.graph import rewrite, walk
from kgen.ir.node import Node, var
from kgen.ir.ops import COMPARISONS, Op

_FEWEST_PROBES, _MOST_PROBES = 3, 48
_MOST_STEPS = 20_000  # in all the runs on one kind of operand
_MOST_DIFFERENTIATED = 5_000  # steps, times operands
_ROUNDINGS = 16  # what one step of a library may be off by, in float32's or a narrower type's epsilon
_EXACT = (Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.SELECT, Op.DETACH)
_CHOICES = (*COMPARISONS, Op.MIN, Op.MAX)


def compare(call: Caller, names: Sequence[str], formulas: Sequence[Node], trace: Trace) -> None:
    """Raises if `call`, which takes the operands `names`, computes something else than `formulas`."""
    notes = trace.notes
    inspects, catches = notes.constructs()
    kinds = [] if notes.unseen_activations > 0 else kinds_for(notes, inspects, catches)
    if not kinds:
        return
    most = min(max(_MOST_STEPS // (trace.longest + 1), _FEWEST_PROBES), _MOST_PROBES)
    rows = probes(formulas, names, most)
    runs_on_floats = False
    for kind in kinds:
        inputs = rows.astype(kind.dtype.numpy).astype(float)
        found = outcomes(kind, call, [dict(zip(names, row, strict=True)) for row in inputs.tolist()])
        if (
            runs_on_floats
            and notes.reads_changed_value
            and any(o.changed_its_operands for o in found.values())
        ):
            continue  # as in `total = x; total += 1`, which is meant for floats
        runs_on_floats |= bool(found) and kind.name == "floats"
        narrowest = notes.narrowest if kind.is_double else min(notes.narrowest, FORMATS["float32"])
        judge = _Judge(names, inputs, narrowest, catches)
        for difference in _differences(judge, kind, found, formulas):
            raise KgenError(f"{difference}. {_advice(trace, inspects, catches)}")


def _differences(
    judge: "_Judge", kind: Kind, found: dict[int, Outcome], formulas: Sequence[Node]
) -> Iterator[str]:
    if not found:
        return
    formulas = [in_type(formula, kind.dtype) for formula in formulas]
    if counts := {len(outcome.values) for outcome in found.values()} - {len(formulas)}:
        yield f"returns {counts.pop()} results on {kind.name}, and {len(formulas)} on traced values"
    for index, formula in enumerate(formulas):
        which = f" as result {index}" if len(formulas) > 1 else ""
        values = {place: outcome.values[index] for place, outcome in found.items()}
        for where, plain, ours in judge.misses(formula, values):
            yield (
                f"returns {plain!r}{which} on {kind.name} at {where}, "
                f"but traces to a formula that gives {ours!r}"
            )
    sloped = {place: outcome.slopes for place, outcome in found.items() if outcome.slopes}
    nodes = [node for formula in formulas for node in walk([formula])] if sloped else []
    is_known = not any(node.value in WITHOUT_SLOPE_IN_PYTORCH for node in nodes if node.op is Op.CALL)
    if is_known and 0 < len(nodes) * len(judge.names) <= _MOST_DIFFERENTIATED:
        from kgen.symbolic.differentiate import differentiate

        for index, formula in enumerate(formulas):
            for column, name in enumerate(judge.names):
                values = {place: slopes[index][column] for place, slopes in sloped.items()}
                for where, plain, ours in judge.misses(differentiate(formula, name), values, formula):
                    yield (
                        f"has the slope {plain!r} by {name} on {kind.name} at {where}, "
                        f"but traces to a formula whose slope is {ours!r}"
                    )


def _advice(trace: Trace, inspects: bool, catches: bool) -> str:
    if trace.notes.reads_changed_value:
        return "`z += 1` changes an array in place under all its names, and not a float. Write `z = z + 1`"
    causes = [
        *["A traced value raises no exception, so test it with `if` in place of `try`"] * catches,
        *["Its result must not depend on an operand's type, or on `is`"] * inspects,
    ]
    return ". ".join(causes) or (
        "Look for changing state, random numbers, a change in place through another name, "
        "or a sum of boolean arrays, which is their `or`"
    )


@dataclass(frozen=True)
class _Judge:
    names: Sequence[str]
    inputs: Floats  # a row for each point
    narrowest: Format  # that the function may have computed in
    catches: bool  # whether it has an `except`

    @property
    def noise(self) -> float:
        return _ROUNDINGS * max(self.narrowest.epsilon, FLOAT32.epsilon)

    def misses(
        self, formula: Node, results: dict[int, float], slope_of: Node | None = None
    ) -> Iterator[tuple[str, float, float]]:
        """Each point at which rounding cannot explain the function's result, and both results."""
        roots = [formula, slope_of or formula]
        values = steps(roots, dict(zip(self.names, self.inputs.T, strict=True)))
        ours = np.broadcast_to(values[formula], len(self.inputs)).tolist()
        for place, plain in results.items():
            # An infinity or a NaN may come of the function's own overflow, or of an untaken arm.
            if not math.isfinite(plain) or math.isclose(plain, ours[place], rel_tol=self.noise):
                continue
            point = dict(zip(self.names, self.inputs[place].tolist(), strict=True))
            taken = _taken(roots, values, place)
            is_defined = math.isfinite(ours[place]) and not _chooses_by_nan(taken)
            if not is_defined:
                # Only a handler can give a number here without being another function elsewhere too.
                is_miss = self.catches and not slope_of and not _is_limit(formula, point, plain)
            elif slope_of:
                slack = self.noise * max(1, abs(taken[slope_of]))  # autograd sums its terms in its own order
                is_miss = not _is_at_a_kink(taken) and not self._may_round_to(
                    formula, point, taken, plain, slack
                )
            else:
                is_miss = not self._may_round_to(formula, point, taken, plain, 0)
            if is_miss:
                where = ", ".join(f"{name}={x!r}" for name, x in point.items())
                yield where, plain, ours[place] if is_defined or math.isinf(ours[place]) else math.nan

    def _may_round_to(
        self, formula: Node, point: Point, taken: dict[Node, float], plain: float, slack: float
    ) -> bool:
        sizes = [abs(value) for value in taken.values() if value]
        if not self.catches and not all(self.narrowest.tiny <= size <= self.narrowest.max for size in sizes):
            return True
        if any(node.op is Op.CALL and node.args[1:] and 0 in map(taken.get, node.args) for node in taken):
            return True  # atan2 and copysign see the sign of a zero, which formulas lack
        scale, shift = var("relative error"), var("absolute error")

        def rounded(node: Node) -> Node | None:
            if node.is_condition or node.op in _EXACT or node.number == FLOAT32.round(node.number or 0):
                return None
            if node.op is Op.VAR and self.narrowest == FORMATS["float64"]:
                return None
            # Libraries compute some functions by a difference, such as ndtr from 1 + erf.
            return node * scale + shift if node.op is Op.CALL else node * scale

        errors = {scale.value: deferred.arb(1, self.noise), shift.value: deferred.arb(0, self.noise)}
        ball = _ball(rewrite(formula, rounded), {**point, **errors})
        return not ball.is_finite() or bool(ball.overlaps(deferred.arb(plain, slack + self.narrowest.tiny)))


def _taken(roots: Sequence[Node], values: dict[Node, Any], place: int) -> dict[Node, float]:
    """The steps that decide the results at one point, with their values."""
    taken: dict[Node, float] = {}

    def at(node: Node) -> float:
        return float(values[node][place] if np.ndim(values[node]) else values[node])

    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in taken:
            taken[node] = at(node)
            is_select = node.op is Op.SELECT
            pending += (node.args[0], node.args[1 if at(node.args[0]) else 2]) if is_select else node.args
    return taken


def _chooses_by_nan(taken: dict[Node, float]) -> bool:
    return any(math.isnan(taken[arg]) for node in taken if node.op in _CHOICES for arg in node.args)


def _is_at_a_kink(taken: dict[Node, float]) -> bool:
    """There a slope is a convention. That includes a function's removable singularity, and its steps."""
    for node in taken:
        if node.op in (*_CHOICES, Op.ABS, Op.CALL):
            operands = [taken[arg] for arg in node.args]
            if operands[0] == operands[1] if node.op in _CHOICES else 0 in operands[:1]:
                return True
    return False


def _is_limit(formula: Node, point: Point, plain: float) -> bool:
    """Whether the formula comes close to `plain` next to the point, on each side where it is defined."""
    near = []
    for side in (1, -1):
        moved = {name: x + side * n * 1e-9 * max(abs(x), 1) for n, (name, x) in enumerate(point.items(), 1)}
        near.append(_ball(formula, moved))
    defined = [float(ball) for ball in near if ball.is_finite()]
    return bool(defined) and all(math.isclose(plain, y, rel_tol=1e-3, abs_tol=1e-3) for y in defined)


def _ball(formula: Node, point: Point) -> Any:
    from kgen.numerics import balls  # flint is slow to import, and is seldom needed

    with balls.precision(256):
        return balls.evaluate([formula], {name: [deferred.arb(x)] for name, x in point.items()})[formula][0]
