"""Programs: typed graphs in which each step rounds once, and functions are still calls.

A kernel's bit tricks hide what it computes, and a formula does not say where it is rounded. A program says
both. The certifier reads it, and `realize` turns the very same graph into machine operations.
"""

from collections.abc import Mapping
from fractions import Fraction

from kgen import functions as fn
from kgen.functions.common import raised
from kgen.ir.graph import fold, rebuild, walk
from kgen.ir.node import Node, apply, const, truth, var
from kgen.ir.ops import COMPARISONS, Op
from kgen.ir.ranges import Range, analyse
from kgen.numerics import balls
from kgen.numerics.pairs import midpoint
from kgen.targets.machine import Machine

X = var("x")
_HALVES = {whole + 0.5 for whole in range(8)}


def as_program(formula: Node, x: Node, m: Machine, span: Range) -> Node:
    """The program for a formula in `X`, at `x`, which lies in `span`. Its steps' ranges are noted in `m`."""
    ranges = analyse([formula], {X: span})
    nodes = walk([formula], stop=lambda node: not node.variables)
    decisive = set(walk(arg for node in nodes if _decides(node) for arg in node.args))
    steps = {X: x}
    for node in nodes:
        if not node.variables:
            steps[node] = _constant(node, m)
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


def as_formula(program: Node, parameters: Mapping[str, float] | None = None) -> Node:
    """What the program would compute if nothing were rounded."""

    def rule(node: Node, args: list[Node]) -> Node:
        match node.op, args:
            case Op.VAR, _:
                return (
                    const(parameters[node.value])
                    if parameters and node.value in parameters
                    else var(node.value)
                )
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


def _decides(node: Node) -> bool:
    return node.op in COMPARISONS or (node.op is Op.CALL and node.value.jumps)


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
    """What decides which side of a jump an input falls on is rounded just as it was written."""
    match node.op, args:
        case Op.CALL, [base, exponent] if (
            node.value is fn.power and abs(float(exponent.number or 0)) in _HALVES
        ):
            # Not before now, since x * sqrt(x) has the slope 0/0 at 0.
            power = raised(base, int(abs(float(exponent.number or 0)))) * m.sqrt(base)
            return power if (exponent.number or 0) > 0 else 1 / power
        case Op.SELECT, [condition, a, b] if condition.op in (Op.LT, Op.LE) and {a, b} == set(condition.args):
            return apply(Op.MIN if a is condition.args[0] else Op.MAX, a, b)
        case _ if decisive:
            pass
        case ((Op.ADD | Op.SUB), [a, b]) if a.op is Op.MUL:
            return m.fma(a.args[0], a.args[1], b if node.op is Op.ADD else -b)
        case ((Op.ADD | Op.SUB), [a, b]) if b.op is Op.MUL:
            return m.fma(b.args[0] if node.op is Op.ADD else -b.args[0], b.args[1], a)
        case Op.DIV, [a, b] if not b.variables and (abs(m.range(b)).within(1e-30, 1e30)):
            return a * _constant(1 / node.args[1], m)
        case Op.DIV, [a, b] if a.op is Op.DIV and a.args[1] is b:  # from the quotient rule
            return a.args[0] * (1 / b) * (1 / b)
    return apply(node.op, *args, value=node.value)
