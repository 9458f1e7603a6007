"""The one way down: a request in, a kernel and a report out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add, mul
from typing import TypeAlias

import numpy as np

from kgen.functions.markers import in_type
from kgen.ir.domain import declared_ranges
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel, Report, Request, Verdict
from kgen.ir.node import Node, const, var
from kgen.ir.ops import Op
from kgen.ir.text import as_text
from kgen.passes.factors import fitted_factor
from kgen.passes.guard import Guarded, Task, guarded_tasks, is_tight
from kgen.passes.parts import Output, lower_univariate
from kgen.passes.prepare import contract_of, output_name, prepared, with_patched_points
from kgen.passes.unsearched import unsearched, with_limits
from kgen.plan.expand import expand
from kgen.symbolic.conditionals import bind, round_thresholds
from kgen.symbolic.differentiate import attach
from kgen.symbolic.parts import find_parts
from kgen.symbolic.spellings import Spellings
from kgen.targets.cost import operations, usual_path
from kgen.targets.machine import Machine

Wanted: TypeAlias = tuple[Node, tuple[str, ...]]  # a formula, and the names to differentiate it by

_MOST_COUNTED = 16  # outputs; counting the operations of very many would take quadratic time
# Each fitted factor takes a search, so only short formulas of few operands are looked at.
_MOST_OPERANDS, _MOST_NODES = 3, 40


@np.errstate(all="ignore")  # candidates overflow and divide by zero as a matter of course
def lower(request: Request) -> tuple[Kernel, Report]:
    m, wanted = Machine(request.dtype, request.target, request.latency), _wanted(request)
    spared = {in_type(formula, request.dtype) for formula in unsearched(request)}
    # 1. A function of one variable gets a plan, which the search proposes and the certifier proves.
    fitted = {
        each: output
        for each in dict.fromkeys(wanted)
        if each[0] not in spared and (output := _fitted(*each, request, m))
    }
    # 2. All other outputs are computed step by step. They come together, to share their work and one guard.
    tasks = _tasks([each for each in dict.fromkeys(wanted) if each not in fitted], request, m)
    nodes = {each: output.node for each, output in fitted.items()}
    guard = _guarded(list(tasks.values()), request, m)
    nodes |= dict(zip(tasks, guard.outputs, strict=True))
    nodes |= {each: with_limits(nodes[each], *each, request, m) for each in tasks if each[0] in spared}
    # 3. Patched points come after both, since they yield to a limit.
    outputs = [with_patched_points(nodes[each], *each, request, m) for each in wanted]
    # 4. The backward pass weighs each slope by its upstream gradient.
    upstream = _upstream_gradients(request)
    if request.vjp:
        rows = [outputs[start : start + len(upstream)] for start in range(0, len(outputs), len(upstream))]
        outputs = [reduce(add, map(mul, upstream, row)) for row in rows]
    inputs = (*upstream, *(var(name, m.dtype) for name in request.operands))
    kernel = Kernel(inputs, tuple(outputs), m.dtype, m.target, m.labels, guard.excuses)
    return kernel, _report(request, nodes, fitted, tasks)


@np.errstate(all="ignore")
def guard_of(request: Request) -> Guarded:
    """The guarded path of those outputs that have several operands."""
    m = Machine(request.dtype, request.target, request.latency)
    several = [each for each in dict.fromkeys(_wanted(request)) if contract_of(*each, request).several]
    return _guarded([*_tasks(several, request, m).values()], request, m)


def _wanted(request: Request) -> list[Wanted]:
    formulas = [in_type(formula, request.dtype) for formula in request.formulas]
    return [(f, request.names(names, i)) for names in request.derivatives for i, f in enumerate(formulas)]


def _fitted(formula: Node, names: Sequence[str], request: Request, m: Machine) -> Output | None:
    """The kernel of an output of one variable. None if it is to be computed step by step."""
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


def _tasks(wanted: Sequence[Wanted], request: Request, m: Machine) -> dict[Wanted, Task]:
    """Under a loose bound, a slope that is computed step by step leaves nothing for the next to fit."""
    tasks, has_steps = {}, False
    for formula, names in wanted:
        contract, factor = contract_of(formula, names, request), None
        is_small = len(formula.variables) <= _MOST_OPERANDS and len(walk([formula])) <= _MOST_NODES
        is_single = contract.several and len(names) < 2 and len(set(request.formulas)) == 1
        if is_small and is_single and (is_tight(contract) or not (names and has_steps)):
            factor = fitted_factor(prepared(formula, names, request)[0], m, contract)
        has_steps |= bool(names) and not factor
        spellings = Spellings.of(formula, names, request.constants, request.dtype, is_tight(contract))
        tasks[formula, names] = Task(spellings, contract, factor)
    return tasks


def _guarded(tasks: Sequence[Task], request: Request, m: Machine) -> Guarded:
    """The ranges that every formula declares are assumed, with their ends as the working type has them."""
    first, *others = (declared_ranges(round_thresholds(each, request.dtype)) for each in request.formulas)
    ranges = {x: span for x, span in first.items() if all(other.get(x) == span for other in others)}
    return guarded_tasks(tasks, m, ranges, *request.operands[:1])


def _upstream_gradients(request: Request) -> list[Node]:
    count, prefix = len(request.formulas) * request.vjp, "dy"
    while any(name.startswith(prefix) for name in request.operands):
        prefix += "_"
    return [var(f"{prefix}{index if count > 1 else ''}", request.dtype) for index in range(count)]


def _report(
    request: Request,
    nodes: Mapping[Wanted, Node],
    fitted: Mapping[Wanted, Output],
    tasks: Mapping[Wanted, Task],
) -> Report:
    notes, verdicts, wanted = [], [], _wanted(request)
    for place, each in enumerate(wanted):
        node, name = nodes[each], output_name(request, each[1], place % len(request.formulas))
        if task := tasks.get(each):
            how = "guarded when it runs" if node.op is Op.RARELY else "proved when compiling"
            notes.append(f"{name} = {as_text(task.spellings.quick)}")
            notes.append(f"  step by step, within {task.contract.bound:g} units at every input: {how}")
            if (factor := task.factor) and factor.value in walk([node]):
                notes.append(f"  its factor {as_text(factor.part.node, 60)} is fitted:")
                notes += [f"    {note}" for note in factor.notes]
        else:
            output, (body, contract) = fitted[each], prepared(*each, request)
            notes += [f"{name} = {as_text(body)}", *(f"  {note}" for note in output.notes)]
            point = tuple((output.point or {}).get(operand, 0.0) for operand in request.operands)
            bound = contract.bound if contract.promised else None
            verdicts.append(Verdict(name, output.error, bound, point, output.samples))
        if len(wanted) <= _MOST_COUNTED:
            usual, every = operations(usual_path(node)), operations(walk([node]))
            notes.append(f"  operations: {usual}, or {every} with the rare paths")
    return Report(tuple(notes), tuple(verdicts))
