"""A model of how long a kernel takes. One unit is the throughput cost of an FMA."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from kgen.approx.fit import Floats
from kgen.ir.dtypes import FLOAT32
from kgen.ir.graph import walk
from kgen.ir.machine import Machine
from kgen.ir.node import Node
from kgen.ir.ops import CONDITIONS, Op

Chances: TypeAlias = Floats  # that a branch is taken, for each kind of input

_BITWISE = (Op.NEG, Op.ABS, Op.BIT_AND, Op.BIT_OR, Op.BIT_XOR, Op.INT_ADD, Op.INT_SUB, Op.SELECT, Op.RARELY)
_THROUGHPUT = {Op.VAR: 0, Op.CONST: 0, Op.TRUTH: 0, Op.DIV: 6, Op.SQRT: 9, Op.LIBM: 400}
_THROUGHPUT |= dict.fromkeys((Op.ADD, Op.SUB, Op.MIN, Op.MAX, *_BITWISE, *CONDITIONS - {Op.TRUTH}), 0.7)
_LATENCY = {Op.VAR: 0, Op.CONST: 0, Op.DIV: 11, Op.SQRT: 15, Op.LOOKUP: 5} | dict.fromkeys(_BITWISE, 2)
_MISPREDICTION = 12


def lookup_cost(entries: int, m: Machine) -> float:
    sizes = m.target.permutes
    size = entries * m.dtype.bits // 8
    return next((cost for most, cost in sizes if size <= most), 2.0 * m.target.lanes(m.dtype))


def straight_cost(nodes: list[Node], m: Machine) -> float:
    def one(node: Node) -> float:
        cost = lookup_cost(len(node.value), m) if node.op is Op.LOOKUP else _THROUGHPUT.get(node.op, 1)
        return cost * (2 if m.dtype is FLOAT32 and node.dtype is not FLOAT32 else 1)

    return sum(map(one, nodes))


def branch_cost(chances: Chances, slow: float | Floats) -> Floats:
    return chances * slow + _MISPREDICTION * np.minimum(chances, 1 - chances)


def usual_path(root: Node, computed: frozenset[Node] = frozenset()) -> list[Node]:
    """The nodes that run when no rare path is taken, operands first."""
    needed = {root}
    nodes = walk([root], stop=computed.__contains__)
    for node in reversed(nodes):
        if node in needed and node not in computed:
            needed.update(node.args[::2] if node.op is Op.RARELY else node.args)
    return [node for node in nodes if node in needed and node not in computed]


def expected_cost(root: Node, m: Machine, chances: Callable[[Node], Chances]) -> Floats:
    """For each kind of input, given the chances that a mask holds in some lane."""

    def cost(node: Node, computed: frozenset[Node], reached: Node | None) -> Floats:
        path = usual_path(node, computed)
        total = np.array(straight_cost(path, m)) * (1 if reached is None else chances(reached))
        for branch in path:
            if branch.op is Op.RARELY:
                mask = branch.args[0] if reached is None else reached & m.convert(branch.args[0])
                total = total + branch_cost(chances(mask), 0)
                if chances(mask).max() > 1e-6:
                    total = total + cost(branch.args[1], computed.union(path), m.convert(mask))
        return total

    return cost(root, frozenset(), None) + (_depth(root) / 2 if m.latency else 0)


def _depth(root: Node) -> float:
    depths: dict[Node, float] = {}
    for node in usual_path(root):
        depths[node] = _LATENCY.get(node.op, 4) + max((depths.get(arg, 0) for arg in node.args), default=0)
    return depths[root]
