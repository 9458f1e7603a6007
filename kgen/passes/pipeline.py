"""The one way down: a request in, a kernel and a report out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add, mul, or_
from typing import TypeAlias

import numpy as np

from kgen.certify.contract import Contract
from kgen.functions.markers import in_type
from kgen.ir.domain import declared_ranges
from kgen.ir.graph import substitute, walk
from kgen.ir.kernel import Kernel, Report, Request, Verdict
from kgen.ir.node import Node, const, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.ir.text import as_text
from kgen.passes.factors import fitted_factor
from kgen.passes.guard import Guarded, Task, guarded_tasks, is_tight
from kgen.passes.parts import Output, lower_univariate
from kgen.plan.expand import expand
from kgen.symbolic.conditionals import bind, lower_conditionals, round_thresholds, specialize, undefined
from kgen.symbolic.differentiate import attach, differentiate, point_branches
from kgen.symbolic.parts import find_parts, gather_parts
from kgen.symbolic.separate import separate
from kgen.symbolic.series import bind_with_limits
from kgen.symbolic.spellings import Spellings
from kgen.symbolic.stabilize import stabilize
from kgen.targets.cost import operations, usual_path
from kgen.targets.machine import Machine

Constants: TypeAlias = Sequence[tuple[str, Node]]
Wanted: TypeAlias = tuple[Node, tuple[str, ...]]  # a formula, and the names to differentiate it by

_MOST_COUNTED = 16  # outputs; counting each of very many would take quadratic time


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
    return _with_selects(body, original, request), contract_of(formula, names, request)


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
    distinct = list(dict.fromkeys(request.formulas)) if request.partials else request.formulas
    place = distinct.index(request.formulas[index]) if request.partials else index
    return f"{name} [{place}]" if len(distinct) > 1 else name


@np.errstate(all="ignore")  # candidates overflow and divide by zero as a matter of course
def lower(request: Request) -> tuple[Kernel, Report]:
    m = Machine(request.dtype, request.target, request.latency)
    wanted = _wanted(request)
    # A function of one variable is fitted. All the others share one guard.
    outputs = {each: output for each in wanted if (output := _fitted(*each, request, m))}
    tasks = _tasks([each for each in wanted if each not in outputs], request)
    guarded = (
        guarded_tasks([*tasks.values()], m, _ranges(request), *request.operands[:1])
        if tasks
        else Guarded([], {})
    )
    outputs |= {each: Output(node) for each, node in zip(tasks, guarded.outputs, strict=True)}

    nodes, notes, verdicts = [], [], []
    for place, (formula, names) in enumerate(wanted):
        output, name = outputs[formula, names], output_name(request, names, place % len(request.formulas))
        nodes.append(_with_guarded_points(output.node, formula, names, request, m))
        if task := tasks.get((formula, names)):
            notes += [f"{name} = {as_text(task.spellings.quick)}", _guard_note(task, output.node)]
            if factor := task.factor:
                notes += [
                    f"  its factor {as_text(factor.part.node, 60)} is fitted:",
                    *(f"    {note}" for note in factor.notes),
                ]
        else:
            body, contract = prepared(formula, names, request)
            notes += [f"{name} = {as_text(body)}", *(f"  {note}" for note in output.notes)]
            point = tuple((output.point or {}).get(operand, 0.0) for operand in request.operands)
            bound = contract.bound if contract.promised else None
            verdicts.append(Verdict(name, output.error, bound, point, output.samples))
        if len(wanted) <= _MOST_COUNTED:
            usual, every = operations(usual_path(output.node)), operations(walk([output.node]))
            notes.append(f"  operations: {usual}, or {every} with the rare paths")

    upstream = _upstream_gradients(request)
    if request.vjp:
        rows = [nodes[start : start + len(upstream)] for start in range(0, len(nodes), len(upstream))]
        nodes = [reduce(add, map(mul, upstream, row)) for row in rows]
    inputs = (*upstream, *(var(name, m.dtype) for name in request.operands))
    return Kernel(inputs, tuple(nodes), m.dtype, m.target, m.labels), Report(tuple(notes), tuple(verdicts))


def guard_of(request: Request) -> Guarded:
    """The guarded path of those outputs that have several operands."""
    tasks = _tasks([each for each in _wanted(request) if contract_of(*each, request).several], request)
    m = Machine(request.dtype, request.target, request.latency)
    return (
        guarded_tasks([*tasks.values()], m, _ranges(request), *request.operands[:1])
        if tasks
        else Guarded([], {})
    )


def contract_of(formula: Node, names: Sequence[str], request: Request) -> Contract:
    original = attach(bind(in_type(formula, request.dtype), request.constants))
    is_bare = not names and original.op is Op.CALL and [arg.op for arg in original.args] == [Op.VAR]
    plain, several = is_bare and not original.value.in_units, len(original.variables) > 1
    return Contract(
        request.dtype,
        len(names),
        plain,
        request.tolerance,
        units=request.units and request.units[request.dtype.bits == 64],
        several=several,
    )


def _wanted(request: Request) -> list[Wanted]:
    formulas = [in_type(formula, request.dtype) for formula in request.formulas]
    return [(f, request.names(names, i)) for names in request.derivatives for i, f in enumerate(formulas)]


def _fitted(formula: Node, names: Sequence[str], request: Request, m: Machine) -> Output | None:
    if contract_of(formula, names, request).several:
        return None
    body, contract = prepared(formula, names, request)
    known = {var(name): var(name, m.dtype) for name in body.variables}
    bare = attach(bind(formula, request.constants))
    is_special = not names and bare.op is Op.CALL and bare.value.in_units and bare.args[0] in known
    if not known or body in known or (is_special and not request.tolerance):
        return Output(expand(body, m, known), ("nothing to search for",))
    is_masked = body.op is Op.SELECT and body.args[1] is const(math.nan)
    for part in find_parts(body)[::-1] if len(known) == 1 else ():
        if part.argument in known and (part.node is body or (is_masked and part.node is body.args[2])):
            output = lower_univariate(part.function, known[part.argument], m, contract)
            if output and (output.error <= contract.bound or not contract.promised):
                return replace(output, node=expand(body, m, known | {part.node: output.node}))
            break
    return None


def _tasks(wanted: Sequence[Wanted], request: Request) -> dict[Wanted, Task]:
    m, tasks = Machine(request.dtype, request.target, request.latency), {}
    for formula, names in dict.fromkeys(wanted):
        contract = contract_of(formula, names, request)
        # Each fit takes a search, so only short formulas of few operands are looked at.
        is_small = (
            len(set(request.formulas)) == 1 and len(formula.variables) <= 3 and len(walk([formula])) <= 40
        )
        may_fit = is_small and contract.several and len(names) < 2
        factor = fitted_factor(prepared(formula, names, request)[0], m, contract) if may_fit else None
        spellings = Spellings.of(formula, names, request.constants, request.dtype, is_tight(contract))
        tasks[formula, names] = Task(spellings, contract, factor)
    return tasks


def _ranges(request: Request) -> dict[Node, Range]:
    """Those that every formula declares, as the working type has their ends."""
    first, *others = (declared_ranges(round_thresholds(each, request.dtype)) for each in request.formulas)
    return {x: span for x, span in first.items() if all(other.get(x) == span for other in others)}


def _guard_note(task: Task, node: Node) -> str:
    how = "guarded when it runs" if node.op is Op.RARELY else "proved when compiling"
    return f"  step by step, within {task.contract.bound:g} units at every input: {how}"


def _upstream_gradients(request: Request) -> list[Node]:
    count, prefix = len(request.formulas) * request.vjp, "dy"
    while any(name.startswith(prefix) for name in request.operands):
        prefix += "_"
    return [var(f"{prefix}{index if count > 1 else ''}", request.dtype) for index in range(count)]
