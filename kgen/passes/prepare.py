"""One output of a request as exact mathematics: differentiated, simplified and bound, with its contract."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import TypeAlias

from kgen.certify.contract import Contract
from kgen.functions.markers import in_type
from kgen.ir.graph import substitute
from kgen.ir.kernel import Request
from kgen.ir.node import Node, const, select, truth, var
from kgen.ir.ops import Op
from kgen.plan.expand import expand
from kgen.symbolic.conditionals import bind, lower_conditionals, round_thresholds, specialize, undefined
from kgen.symbolic.differentiate import attach, differentiate, point_branches
from kgen.symbolic.parts import gather_parts
from kgen.symbolic.separate import separate
from kgen.symbolic.series import bind_with_limits
from kgen.symbolic.stabilize import stabilize
from kgen.targets.machine import Machine

Constants: TypeAlias = Sequence[tuple[str, Node]]


def stabilized(formula: Node, names: Sequence[str] = (), constants: Constants = ()) -> Node:
    """The stable form of a derivative by `names` in turn, with `constants` put in, for other evaluators."""
    body = _derivative(formula, names, constants)
    at_point, undefined_around, own_slope = _patched_points(formula, names, constants)
    return select(at_point & (undefined_around | ~(abs(body) < math.inf)), own_slope, body)


def prepared(formula: Node, names: Sequence[str], request: Request) -> tuple[Node, Contract]:
    """One output as exact mathematics with machine selects, and what is asked of it."""
    formula = in_type(formula, request.dtype)
    # Derivatives come before regrouping, while each operand still stands by itself.
    body = gather_parts(separate(_derivative(formula, names, request.constants)))
    original = attach(bind(formula, request.constants))
    return _with_selects(body, original, request), contract_of(formula, names, request)


def contract_of(formula: Node, names: Sequence[str], request: Request) -> Contract:
    original = attach(bind(in_type(formula, request.dtype), request.constants))
    is_bare = not names and original.op is Op.CALL and [arg.op for arg in original.args] == [Op.VAR]
    in_ulp, several = is_bare and not original.value.in_units, len(original.variables) > 1
    return Contract(
        request.dtype,
        len(names),
        in_ulp,
        request.tolerance,
        units=request.units and request.units[request.dtype.bits == 64],
        several=several,
    )


def output_name(request: Request, names: Sequence[str], index: int) -> str:
    name = " ".join(f"d/d{name}" for name in reversed(names)) or "value"
    distinct = list(dict.fromkeys(request.formulas)) if request.partials else request.formulas
    place = distinct.index(request.formulas[index]) if request.partials else index
    return f"{name} [{place}]" if len(distinct) > 1 else name


def with_patched_points(y: Node, formula: Node, names: Sequence[str], request: Request, m: Machine) -> Node:
    """Where `y` has found no limit, a patched point keeps its own slope."""
    formula = in_type(formula, request.dtype)
    at_point, outside, slope = _patched_points(formula, names, request.constants)
    if at_point is truth(False):
        return y
    slope = _with_selects(slope, attach(bind(formula, request.constants)), request)
    known = {var(name): var(name, m.dtype) for name in request.operands}
    at_point, outside, slope = (
        expand(round_thresholds(each, m.dtype), m, known) for each in (at_point, outside, slope)
    )
    return m.rarely(at_point & (outside | ~(abs(y) < math.inf)), slope, y)


def _derivative(
    formula: Node, names: Sequence[str], constants: Constants, around_points: bool = True
) -> Node:
    formula = bind_with_limits(formula, [(name, value) for name, value in constants if name not in names])
    for name in names:
        formula = differentiate(stabilize(formula), name, around_points)
    return stabilize(bind_with_limits(attach(formula), constants))


def _with_selects(body: Node, original: Node, request: Request) -> Node:
    # Thresholds are rounded before ranges settle them, and tests for NaN come after all rewrites.
    body = specialize(round_thresholds(body, request.dtype), {})
    return lower_conditionals(body, [round_thresholds(original, request.dtype), body])


def _patched_points(formula: Node, names: Sequence[str], constants: Constants) -> tuple[Node, Node, Node]:
    """A patch such as `0 if y == 0 else x / y` has no slope around it, and so keeps its own.

    Gives where a point branch holds, where the formula around it is undefined, and that slope.
    """
    points = point_branches(formula) if names else []
    if not points:
        return truth(False), truth(False), const(0)
    around = substitute(formula, dict.fromkeys(points, truth(False)))
    at_point, around = (attach(bind(node, constants)) for node in (reduce(or_, points), around))
    return at_point, undefined(around), _derivative(formula, names, constants, around_points=False)
