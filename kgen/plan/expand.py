"""Spell a formula in machine operations, step by step as it is written."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from kgen import functions as fn
from kgen.functions.common import raised
from kgen.ir.graph import walk
from kgen.ir.node import Node, apply, truth
from kgen.ir.ops import COMPARISONS, Op
from kgen.ir.ranges import Range, analyse
from kgen.numerics import balls
from kgen.targets.machine import Machine

_HALVES = {whole + 0.5 for whole in range(8)}
Assumed: TypeAlias = Mapping[Node, Range] | None


def expand(formula: Node, m: Machine, known: Mapping[Node, Node], assumed: Assumed = None) -> Node:
    """The kernel node for `formula`, given those for its variables and any other `known` parts."""
    return expand_all(formula, m, known, assumed)[formula]


def expand_all(
    formula: Node, m: Machine, known: Mapping[Node, Node], assumed: Assumed = None
) -> dict[Node, Node]:
    """The kernel node for each step of `formula`."""
    m = replace(m, ranges={})  # what is assumed here does not hold for others who build the same nodes
    ranges = analyse([formula], assumed)
    nodes = walk([formula], stop=lambda node: node in known or not node.variables)
    decisive = set(walk(arg for node in nodes if _decides(node) for arg in node.args))
    done: dict[Node, Node] = {}
    for node in nodes:
        if node in known or not node.variables:
            done[node] = known.get(node) or _constant(node, m)
        else:
            done[node] = _expand(node, [done[arg] for arg in node.args], m, node in decisive)
        if node in ranges and not node.is_condition:
            m.known(done[node], ranges[node].low, ranges[node].high)
    return done


def _decides(node: Node) -> bool:
    return node.op in COMPARISONS or (node.op is Op.CALL and node.value.jumps)


def _constant(node: Node, m: Machine) -> Node:
    if node.op is Op.CONST:
        return m.const(node.value)
    value = balls.constant(node)
    if node.is_condition and value is not None:
        return truth(value, m.dtype)
    if not node.is_condition and value.is_finite():
        return m.const(float(value))
    return _expand(node, [_constant(arg, m) for arg in node.args], m, decisive=True)  # such as 1/0


def _expand(node: Node, args: list[Node], m: Machine, decisive: bool) -> Node:
    """What decides which side of a jump an input falls on is rounded just as it was written."""
    match node.op, args:
        case Op.CALL, [base, exponent] if (
            node.value is fn.power and abs(float(exponent.number or 0)) in _HALVES
        ):
            # Not before now, since x * sqrt(x) has the slope 0/0 at 0.
            power = raised(base, int(abs(float(exponent.number or 0)))) * m.sqrt(base)
            return power if (exponent.number or 0) > 0 else 1 / power
        case Op.CALL, _:
            result: Node = node.value.expand(replace(m, relaxed=False) if decisive else m, *args)
            return result
        case Op.SELECT, [condition, a, b] if condition.op in (Op.LT, Op.LE) and {a, b} == set(condition.args):
            return apply(Op.MIN if a is condition.args[0] else Op.MAX, a, b)
        case _ if decisive:
            pass
        case ((Op.ADD | Op.SUB), [a, b]) if a.op is Op.MUL:
            return m.fma(a.args[0], a.args[1], b if node.op is Op.ADD else -b)
        case ((Op.ADD | Op.SUB), [a, b]) if b.op is Op.MUL:
            return m.fma(b.args[0] if node.op is Op.ADD else -b.args[0], b.args[1], a)
        case Op.DIV, [a, b] if not node.args[1].variables and 1e-30 < abs(float(b.number or 0)) < 1e30:
            return a * _constant(1 / node.args[1], m)
        case Op.DIV, [a, b] if a.op is Op.DIV and a.args[1] is b:  # from the quotient rule
            return a.args[0] * (1 / b) * (1 / b)
    return apply(node.op, *args)
