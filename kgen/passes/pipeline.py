"""The one way down: a request in, a kernel and a report out."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add

from kgen.ir.kernel import Kernel, Report, Request
from kgen.ir.machine import Machine
from kgen.ir.node import Node, var
from kgen.passes.conditionals import bind, lower_conditionals, round_thresholds, specialize
from kgen.passes.differentiate import attach, differentiate
from kgen.passes.expand import expand
from kgen.passes.stabilize import stabilize


def stabilized(formula: Node, names: Sequence[str] = (), constants: Iterable[tuple[str, Node]] = ()) -> Node:
    """The stable form of a derivative by `names` in turn, with `constants` put in."""
    constants = tuple(constants)
    formula = bind(formula, [(name, value) for name, value in constants if name not in names])
    for name in names:
        formula = differentiate(stabilize(formula), name)
    return stabilize(attach(bind(formula, constants)))


def lower(request: Request) -> tuple[Kernel, Report]:
    m = Machine(request.dtype, request.target, request.latency)
    operands = {var(name): var(name, m.dtype) for name in request.operands}
    upstream = (
        [var(f"d{i}_" + "".join(request.operands)[:9], m.dtype) for i in range(len(request.formulas))]
        if request.vjp
        else []
    )
    outputs = []
    for names in request.derivatives:
        row = []
        for formula in request.formulas:
            body = specialize(round_thresholds(stabilized(formula, names, request.constants), m.dtype), {})
            original = round_thresholds(attach(bind(formula, request.constants)), m.dtype)
            row.append(expand(lower_conditionals(body, [original, body]), m, operands))
        outputs += (
            [reduce(add, [dy * y for dy, y in zip(upstream, row, strict=True)])] if request.vjp else row
        )
    return Kernel((*upstream, *operands.values()), tuple(outputs), m.dtype, m.target, m.labels), Report(
        (), ()
    )
