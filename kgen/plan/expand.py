"""Spell a formula in machine operations, step by step as it is written."""

from collections.abc import Mapping
from dataclasses import replace

from kgen.ir.graph import walk
from kgen.ir.node import Node, truth
from kgen.ir.ops import Op
from kgen.ir.ranges import analyse
from kgen.numerics import balls
from kgen.plan.steps import decisive_steps, is_half_power, step
from kgen.targets.machine import Machine


def expand(formula: Node, m: Machine, known: Mapping[Node, Node]) -> Node:
    """The kernel node for `formula`, given those for its variables and any other `known` parts."""
    m = replace(m, ranges={})  # the ranges found here do not hold for others who build the same nodes
    ranges = analyse([formula])
    nodes = walk([formula], stop=lambda node: node in known or not node.variables)
    decisive = decisive_steps(nodes)
    done: dict[Node, Node] = {}
    for node in nodes:
        if node in known or not node.variables:
            done[node] = known.get(node) or _constant(node, m)
        else:
            done[node] = _expand(node, [done[arg] for arg in node.args], m, node in decisive)
        if node in ranges and not node.is_condition:
            m.known(done[node], ranges[node].low, ranges[node].high)
    return done[formula]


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
    if node.op is Op.CALL and not is_half_power(node, args):
        result: Node = node.value.expand(replace(m, relaxed=False) if decisive else m, *args)
        return result
    by_constant = node.op is Op.DIV and not decisive and not node.args[1].variables
    if by_constant and 1e-30 < abs(float(args[1].number or 0)) < 1e30:
        return args[0] * _constant(1 / node.args[1], m)
    return step(node, args, m, decisive)
