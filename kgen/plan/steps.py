"""How a machine takes one step of a formula. Programs and kernels share these rules."""

from collections.abc import Iterable

from kgen import functions as fn
from kgen.functions.common import raised
from kgen.ir.graph import walk
from kgen.ir.node import Node, apply, select
from kgen.ir.ops import COMPARISONS, Op
from kgen.targets.machine import Machine

_HALVES = {whole + 0.5 for whole in range(8)}


def decisive_steps(nodes: Iterable[Node]) -> set[Node]:
    """Those that decide which side of a jump an input falls on."""
    return set(walk(arg for node in nodes if node.op in COMPARISONS or node.jumps for arg in node.args))


def step(node: Node, args: list[Node], m: Machine, decisive: bool) -> Node:
    """`node` on a machine's operands. A `decisive` step is rounded just as it was written."""
    match node.op, args:
        case Op.CALL, [base, exponent] if is_half_power(node, args):
            # Not before now, since x * sqrt(x) has the slope 0/0 at 0.
            power = raised(base, int(abs(float(exponent.number or 0)))) * m.sqrt(base)
            return power if (exponent.number or 0) > 0 else 1 / power
        case Op.SELECT, [condition, a, b]:
            return choice(condition, a, b)
        case _ if decisive:
            pass
        case ((Op.ADD | Op.SUB), [a, b]) if a.op is Op.MUL:
            return m.fma(a.args[0], a.args[1], b if node.op is Op.ADD else -b)
        case ((Op.ADD | Op.SUB), [a, b]) if b.op is Op.MUL:
            return m.fma(b.args[0] if node.op is Op.ADD else -b.args[0], b.args[1], a)
        case Op.DIV, [a, b] if a.op is Op.DIV and a.args[1] is b:  # from the quotient rule
            return a.args[0] * (1 / b) * (1 / b)
    return apply(node.op, *args, value=node.value)


def is_half_power(node: Node, args: list[Node]) -> bool:
    """Such as x**1.5, which takes a square root and no call."""
    return node.value is fn.power and abs(float(args[1].number or 0)) in _HALVES


def choice(mask: Node, a: Node, b: Node) -> Node:
    """A select, or the minimum or maximum that it comes to."""
    if mask.op in (Op.LT, Op.LE) and {a, b} == set(mask.args):
        return apply(Op.MIN if a is mask.args[0] else Op.MAX, a, b)
    return select(mask, a, b)
