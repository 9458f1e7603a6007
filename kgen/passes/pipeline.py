"""The one way down: a request in, a kernel and a report out."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add, mul, or_
from typing import TypeAlias

import numpy as np

from kgen.certify.contract import Contract
from kgen.functions.markers import in_type
from kgen.ir.graph import substitute, walk
from kgen.ir.kernel import Kernel, Report, Request, Verdict
from kgen.ir.node import Node, const, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.text import as_text
from kgen.passes.output import Lowerer
from kgen.plan.expand import expand
from kgen.symbolic.conditionals import bind, lower_conditionals, round_thresholds, specialize, undefined
from kgen.symbolic.differentiate import attach, differentiate, point_branches
from kgen.symbolic.parts import gather_parts
from kgen.symbolic.separate import separate
from kgen.symbolic.series import bind_with_limits
from kgen.symbolic.stabilize import stabilize
from kgen.targets.cost import operations, usual_path
from kgen.targets.machine import Machine

Constants: TypeAlias = Sequence[tuple[str, Node]]


def stabilized(formula: Node, names: Sequence[str] = (), constants: Constants = ()) -> Node:
    """The stable form of a derivative by `names` in turn, with `constants` put in, for other evaluators."""
    body = _derivative(formula, names, constants)
    at_point, undefined_around, own_slope = _guarded_points(formula, names, constants)
    return select(at_point & (undefined_around | ~(abs(body) < math.inf)), own_slope, body)


def prepared(formula: Node, names: Sequence[str], request: Request) -> tuple[Node, Contract]:
    """One output as exact mathematics with machine selects, and what is asked of it."""
    formula = in_type(formula, request.dtype)
    # Derivatives come before regrouping, while each operand still stands by itself.
    body = gather_parts(separate(_derivative(formula, names, request.constants)))
    original = attach(bind(formula, request.constants))
    plain = not names and original.op is Op.CALL and [arg.op for arg in original.args] == [Op.VAR]
    plain = plain and not original.value.in_units
    return _with_selects(body, original, request), Contract(
        request.dtype, len(names), plain, request.tolerance, units=request.units
    )


def _derivative(
    formula: Node, names: Sequence[str], constants: Constants, around_points: bool = True
) -> Node:
    formula = bind_with_limits(formula, [(name, value) for name, value in constants if name not in names])
    for name in names:
        formula = differentiate(stabilize(formula), name, around_points)
    return stabilize(bind_with_limits(attach(formula), constants))


def _with_selects(body: Node, original: Node, request: Request) -> Node:
    # Thresholds are rounded before ranges settle them, and guards come last, so that no rewrite drops one.
    body = specialize(round_thresholds(body, request.dtype), {})
    return lower_conditionals(body, [round_thresholds(original, request.dtype), body])


def _guarded_points(formula: Node, names: Sequence[str], constants: Constants) -> tuple[Node, Node, Node]:
    """A guard such as `0 if y == 0 else x / y` has no slope around it, and so keeps its own.

    Gives where a point branch holds, where the formula around it is undefined, and that slope.
    """
    points = point_branches(formula) if names else []
    if not points:
        return truth(False), truth(False), const(0)
    around = substitute(formula, dict.fromkeys(points, truth(False)))
    at_point, around = (attach(bind(node, constants)) for node in (reduce(or_, points), around))
    return at_point, undefined(around), _derivative(formula, names, constants, around_points=False)


def _with_guarded_points(y: Node, formula: Node, names: Sequence[str], request: Request, m: Machine) -> Node:
    """This comes after the repairs, which turn 0/0 into the limit wherever there is one."""
    formula = in_type(formula, request.dtype)
    at_point, outside, slope = _guarded_points(formula, names, request.constants)
    if at_point is truth(False):
        return y
    slope = _with_selects(slope, attach(bind(formula, request.constants)), request)
    known = {var(name): var(name, m.dtype) for name in request.operands}
    at_point, outside, slope = (
        expand(round_thresholds(each, m.dtype), m, known) for each in (at_point, outside, slope)
    )
    return m.rarely(at_point & (outside | ~(abs(y) < math.inf)), slope, y)


def output_name(request: Request, names: Sequence[str], index: int) -> str:
    name = " ".join(f"d/d{name}" for name in reversed(names)) or "value"
    return f"{name} [{index}]" if len(request.formulas) > 1 else name


@np.errstate(all="ignore")  # candidates overflow and divide by zero as a matter of course
def lower(request: Request) -> tuple[Kernel, Report]:
    m = Machine(request.dtype, request.target, request.latency)
    lowerer = Lowerer(m, len(request.derivatives) * len(request.formulas))
    upstream = _upstream_gradients(request)
    outputs: list[Node] = []
    notes, verdicts = [], []
    for derivative in request.derivatives:
        row = []
        for index, formula in enumerate(request.formulas):
            names = request.names(derivative, index)
            body, contract = prepared(formula, names, request)
            output, name = lowerer.lower(body, contract), output_name(request, names, index)
            row.append(_with_guarded_points(output.node, formula, names, request, m))
            notes += [f"{name} = {as_text(body)}", *(f"  {note}" for note in output.notes)]
            usual, every = operations(usual_path(output.node)), operations(walk([output.node]))
            notes.append(f"  operations: {usual}, or {every} with the rare paths")
            point = tuple((output.point or {}).get(operand, 0.0) for operand in request.operands)
            verdicts.append(
                Verdict(
                    name, output.error, contract.bound if contract.promised else None, point, output.samples
                )
            )
        outputs += [reduce(add, map(mul, upstream, row))] if request.vjp else row
    inputs = (*upstream, *(var(name, m.dtype) for name in request.operands))
    return Kernel(inputs, tuple(outputs), m.dtype, m.target, m.labels), Report(tuple(notes), tuple(verdicts))


def _upstream_gradients(request: Request) -> list[Node]:
    count, prefix = len(request.formulas) * request.vjp, "dy"
    while any(name.startswith(prefix) for name in request.operands):
        prefix += "_"
    return [var(f"{prefix}{index if count > 1 else ''}", request.dtype) for index in range(count)]
