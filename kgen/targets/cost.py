"""A model of how long a kernel takes. One unit is the throughput cost of an FMA."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from kgen.ir.dtypes import FLOAT32, Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import COMPARISONS, CONDITIONS, LONGEST_INLINE_PATH, Op
from kgen.targets.machine import Machine

Chances: TypeAlias = Floats  # that a lane takes a branch, for each kind of input

_BITWISE = (
    Op.NEG,
    Op.ABS,
    Op.BIT_AND,
    Op.BIT_OR,
    Op.BIT_XOR,
    Op.BIT_SELECT,
    Op.INT_ADD,
    Op.INT_SUB,
    Op.SHIFT_LEFT,
    Op.SHIFT_RIGHT,
    Op.SELECT,
    Op.RARELY,
)
_THROUGHPUT: dict[Op, float] = {Op.VAR: 0, Op.CONST: 0, Op.TRUTH: 0, Op.SQRT: 8}
_THROUGHPUT |= dict.fromkeys(
    (Op.ADD, Op.SUB, Op.REDUCE, Op.MIN, Op.MAX, *_BITWISE, *CONDITIONS - {Op.TRUTH}), 0.75
)
_THROUGHPUT |= dict.fromkeys((*COMPARISONS, Op.ISNAN), 1.2)
_LATENCY = {Op.VAR: 0, Op.CONST: 0, Op.DIV: 11, Op.SQRT: 15, Op.LOOKUP: 5} | dict.fromkeys(_BITWISE, 2)
_MISPREDICTION = 8
_LOOKAHEAD = 75  # cycles of a dependency chain that interleaved vectors hide

_RESTART = 24  # cycles of the chain that a mispredicted branch loses
_VECTORS_PER_BRANCH = 4
SOFT_DOUBLES = 40  # the cost of a step in float64 that software does, over that of float32
GUARDED_COST = {32: 4, 64: 50}  # times that of the formula step by step, by the bits of the type


def lookup_cost(entries: int, m: Machine) -> float:
    sizes = m.target.tables
    size = entries * m.dtype.bits // 8
    return next((cost for most, cost in sizes if size <= most), 2.0 * m.target.lanes(m.dtype))


def operations(nodes: list[Node]) -> int:
    return sum(bool(node.args) for node in nodes)


def straight_cost(nodes: list[Node], m: Machine) -> float:
    def one(node: Node) -> float:
        if node.op is Op.SUBROUTINE:
            return straight_cost(walk(node.value.kernel.outputs), m)
        cost = m.target.division if node.op is Op.DIV else _THROUGHPUT.get(node.op, 1)
        cost = lookup_cost(len(node.value), m) if node.op is Op.LOOKUP else cost
        return cost * (
            (SOFT_DOUBLES if m.target.is_scalar else 2)
            if m.dtype is FLOAT32 and node.dtype is not FLOAT32
            else 1
        )

    return sum(map(one, nodes))


def in_some_lane(chances: Chances, m: Machine, vectors: int = _VECTORS_PER_BRANCH) -> Chances:
    clear = np.clip(1 - chances, 0, 1)
    for _ in range(
        (m.target.lanes(m.dtype) * (1 if m.latency or m.target.is_scalar else vectors)).bit_length() - 1
    ):
        clear = clear * clear
    return 1 - clear


def branch_cost(chances: Chances, fast: float | Floats, slow: float, queued: bool, m: Machine) -> Floats:
    """What a rare path adds. A short one runs on whole vectors, and a long one reruns its lanes."""
    taken = in_some_lane(chances, m)
    cost: Floats = _MISPREDICTION * np.minimum(taken, 1 - taken)
    if not queued:
        return cost + taken * slow
    rerun = chances if m.target.register_bits > 128 else in_some_lane(chances, m, vectors=1)
    return cost + taken * m.target.queueing + rerun * (fast + slow)


def usual_path(root: Node, computed: frozenset[Node] = frozenset()) -> list[Node]:
    """The nodes that run when no rare path is taken, operands first."""
    needed = {root}
    nodes = walk([root], stop=computed.__contains__)
    for node in reversed(nodes):
        if node in needed and node not in computed:
            needed.update(node.args[::2] if node.op is Op.RARELY else node.args)
    return [node for node in nodes if node in needed and node not in computed]


def expected_cost(root: Node, m: Machine, chances: Callable[[Node], Chances], long: bool = False) -> Floats:
    """For each kind of input, given the chances that a mask holds. Rare paths may be taken as `long`."""
    path = usual_path(root)
    fast, computed = straight_cost(path, m), frozenset(path)
    total = np.array(fast + depth(root) / 2 if m.latency else fast * _idling(root))
    for branch in path:
        if branch.op is Op.RARELY:
            mask, slow = branch.args[:2]
            nodes = [node for node in walk([slow], stop=computed.__contains__) if node not in computed]
            inner = [node for node in usual_path(slow, computed) if node.op is Op.RARELY]
            # A path within a path counts in full if lanes that come here are likely to take it.
            likely = [
                node.args[1]
                for node in inner
                if (chances(m.convert(node.args[0]) & m.convert(mask)) > chances(mask) / 32).any()
            ]
            run = dict.fromkeys(node for arm in (slow, *likely) for node in usual_path(arm, computed))
            queued = long or operations(nodes) > LONGEST_INLINE_PATH
            extra = straight_cost(list(run), m)
            if not queued and not m.latency:  # it lengthens the chain of the whole vector
                extra += (fast + extra) * max(_idling(slow) - _idling(root), 0)
            total = total + branch_cost(chances(mask), fast, extra, queued, m)
    return total


def waiting(root: Node, m: Machine, chances: Callable[[Node], Chances]) -> Floats:
    """The cycles from the input to the result, for each kind of input."""
    cycles = np.array(depth(root))
    for branch in usual_path(root):
        if branch.op is Op.RARELY:
            taken, longer = (
                in_some_lane(chances(branch.args[0]), m),
                max(depth(branch.args[1]) - depth(branch), 0),
            )
            cycles = cycles + taken * longer + _RESTART * np.minimum(taken, 1 - taken)
    return cycles


def _idling(root: Node) -> float:
    """A chain longer than the processor looks ahead leaves its pipes idle, and takes this much longer."""
    return max(1, depth(root) / _LOOKAHEAD)


def latency(node: Node) -> float:
    return _LATENCY.get(node.op, 4)


def depth(root: Node) -> float:
    depths: dict[Node, float] = {}
    for node in usual_path(root):
        depths[node] = latency(node) + max((depths.get(arg, 0) for arg in node.args), default=0)
    return depths[root]
