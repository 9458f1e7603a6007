"""The one way down: a request in, a kernel and a report out."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add, mul

import numpy as np

from kgen.approx.contract import Contract
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel, Report, Request, Verdict
from kgen.ir.machine import Machine
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.ir.text import as_text
from kgen.passes.conditionals import bind, lower_conditionals, round_thresholds, specialize
from kgen.passes.cost import usual_path
from kgen.passes.differentiate import attach, differentiate
from kgen.passes.multivariate.parts import gather_parts
from kgen.passes.multivariate.separate import separate
from kgen.passes.output import Lowerer
from kgen.passes.stabilize import stabilize


def stabilized(formula: Node, names: Sequence[str] = (), constants: Iterable[tuple[str, Node]] = ()) -> Node:
    """The stable form of a derivative by `names` in turn, with `constants` put in."""
    constants = tuple(constants)
    formula = bind(formula, [(name, value) for name, value in constants if name not in names])
    for name in names:
        formula = differentiate(stabilize(formula), name)
    return stabilize(attach(bind(formula, constants)))


def prepared(formula: Node, names: Sequence[str], request: Request) -> tuple[Node, Contract]:
    """One output as exact mathematics with machine selects, and what is asked of it."""
    original = round_thresholds(attach(bind(formula, request.constants)), request.dtype)
    # Derivatives come before regrouping, while each operand still stands by itself.
    body = gather_parts(separate(stabilized(formula, names, request.constants)))
    # Thresholds are rounded before ranges settle them, and guards come last, so that no rewrite drops one.
    body = specialize(round_thresholds(body, request.dtype), {})
    plain = not names and original.op is Op.CALL and [arg.op for arg in original.args] == [Op.VAR]
    return lower_conditionals(body, [original, body]), Contract(
        request.dtype, len(names), plain, request.tolerance
    )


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
    for names in request.derivatives:
        row = []
        for index, formula in enumerate(request.formulas):
            body, contract = prepared(formula, names, request)
            output, name = lowerer.lower(body, contract), output_name(request, names, index)
            row.append(output.node)
            notes += [f"{name} = {as_text(body)}", *(f"  {note}" for note in output.notes)]
            usual, every = _operations(usual_path(output.node)), _operations(walk([output.node]))
            notes.append(f"  {usual} operations, {every} with the rare paths")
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


def _operations(nodes: list[Node]) -> int:
    return sum(bool(node.args) for node in nodes)
