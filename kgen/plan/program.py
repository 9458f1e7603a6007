"""Programs: typed graphs in which each step rounds once, and functions are still calls.

A kernel's bit tricks hide what it computes, and a formula does not say where it is rounded. A program says
both. The certifier reads it, and `realize` turns it into machine operations.
"""

from fractions import Fraction

from kgen import functions as fn
from kgen.ir.graph import fold, rebuild, walk
from kgen.ir.node import Node, apply, const, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range, analyse
from kgen.numerics import balls
from kgen.numerics.pairs import midpoint
from kgen.plan.steps import decisive_steps, step
from kgen.plan.waves import find_wave
from kgen.targets.machine import Machine

X = var("x")


def as_program(formula: Node, x: Node, m: Machine, span: Range) -> Node:
    """The program for a formula in `X`, at `x`, which lies in `span`. Its steps' ranges are noted in `m`."""
    ranges = analyse([formula], {X: span})
    decisive = decisive_steps(walk([formula]))
    waves = {node: wave for node in walk([formula]) if (wave := find_wave(node, m, span))}
    nodes = walk([formula], stop=lambda node: not node.variables or node in waves)
    steps = {X: x}
    for node in nodes:
        if not node.variables:
            steps[node] = _constant(node, m)
        elif node in waves:
            steps[node] = waves[node](x)
        elif node is not X:
            steps[node] = _step(node, [steps[arg] for arg in node.args], m, node in decisive)
        if not node.is_condition:
            m.known(steps[node], ranges[node].low, ranges[node].high)
    return steps[formula]


def realize(program: Node, m: Machine) -> Node:
    """The kernel node: each constant rounded, and each call replaced by its record's expansion."""

    def rule(node: Node, args: list[Node]) -> Node:
        if is_rounded_constant(node):
            return const(node.args[0].value, node.dtype)
        result: Node = (
            node.value.expand(_in_type_of(node, m), *args) if node.op is Op.CALL else rebuild(node, args)
        )
        if node in m.ranges:
            m.known(result, m.ranges[node].low, m.ranges[node].high)
        if node in m.labels:
            m.label(result, m.labels[node])
        return result

    return fold([program], rule)[program]


def as_formula(program: Node) -> Node:
    """What the program would compute if nothing were rounded."""

    def rule(node: Node, args: list[Node]) -> Node:
        match node.op, args:
            case Op.VAR, _:
                return var(node.value)
            case Op.CONST, _:
                return const(node.number or 0)
            case Op.TRUTH, _:
                return truth(node.value)
            case Op.CONVERT, [a]:
                return a
            case Op.SQRT, [a]:
                return fn.sqrt(a)
            case ((Op.FMA | Op.FMS | Op.FNMA), [a, b, c]):
                return a * b + c if node.op is Op.FMA else a * b - c if node.op is Op.FMS else c - a * b
        return apply(node.op, *args, value=node.value)

    return fold([program], rule)[program]


def is_rounded_constant(node: Node) -> bool:
    """A constant that the working type lacks stays exact in a program, under a conversion."""
    return node.op is Op.CONVERT and node.args[0].dtype is None


def _in_type_of(node: Node, m: Machine) -> Machine:
    assert node.dtype
    return Machine(node.dtype, m.target, m.latency, m.ranges, m.labels, m.relaxed)


def _constant(node: Node, m: Machine) -> Node:
    value = node.value if node.op is Op.CONST else balls.constant(node)
    if node.is_condition and value is not None:
        return truth(value, m.dtype)
    if node.op is not Op.CONST:
        if node.is_condition or not value.is_finite():  # such as 1/0
            return apply(node.op, *[_constant(arg, m) for arg in node.args], value=node.value)
        with balls.precision(1024):  # exp(-1e9) has too many digits for a fraction
            value = midpoint(value) if 2.0**-1074 < abs(value) < 2.0**1023 else float(value)
    if isinstance(value, Fraction) and m.dtype.round(value) != value:
        return Node(Op.CONVERT, (const(value),), None, m.dtype)
    return m.const(value)


def _step(node: Node, args: list[Node], m: Machine, decisive: bool) -> Node:
    by_constant = node.op is Op.DIV and not decisive and not args[1].variables
    if by_constant and abs(m.range(args[1])).within(1e-30, 1e30):
        return args[0] * _constant(1 / node.args[1], m)
    return step(node, args, m, decisive)
