"""A model of how long a kernel takes. One unit is the throughput cost of an FMA.

The figures for each target stand in its record, as `Costs`.
"""

import math
from collections.abc import Callable, Iterable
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
_SIMPLE = {Op.ADD, Op.SUB, Op.REDUCE, Op.MIN, Op.MAX, *_BITWISE, *CONDITIONS - {Op.TRUTH}}
_VECTORS_PER_QUEUE = 256
_LATENCY = {Op.VAR: 0, Op.CONST: 0, Op.DIV: 11, Op.SQRT: 15, Op.LOOKUP: 5} | dict.fromkeys(_BITWISE, 2)


def lookup_cost(entries: int, m: Machine) -> float:
    size = entries * m.dtype.bits // 8
    return next((cost for most, cost in m.target.costs.tables if size <= most), 2.0 * m.target.lanes(m.dtype))


def spill_cost(entries: Iterable[int], m: Machine) -> float:
    """What tables of these lengths add, when together they no longer stay in registers."""
    registers = sum(math.ceil(count / m.target.lanes(m.dtype)) for count in entries)
    return m.target.costs.spill * max(registers - math.ceil(m.target.registers / 3), 0)


def operations(nodes: list[Node]) -> int:
    return sum(bool(node.args) for node in nodes)


def straight_cost(nodes: list[Node], m: Machine) -> float:
    costs = m.target.costs
    throughput = dict.fromkeys(_SIMPLE, costs.simple) | dict.fromkeys(
        (*COMPARISONS, Op.ISNAN), costs.comparison
    )
    throughput |= {Op.DIV: costs.division, Op.SQRT: costs.square_root}

    def one(node: Node) -> float:
        if node.op is Op.SUBROUTINE:
            return straight_cost(walk(node.value.kernel.outputs), m)
        cost = lookup_cost(len(node.value), m) if node.op is Op.LOOKUP else throughput.get(node.op, 1)
        return cost * (costs.double if m.dtype is FLOAT32 and node.dtype is not FLOAT32 else 1)

    tables = [len(node.value) for node in nodes if node.op is Op.LOOKUP]
    return sum(one(node) for node in nodes if node.args) + spill_cost(tables, m)


def in_some_lane(chances: Chances, m: Machine, vectors: int | None = None) -> Chances:
    """Of so many vectors, or of as many as share a branch."""
    clear, vectors = (
        np.clip(1 - chances, 0, 1),
        1 if m.latency else vectors or m.target.costs.vectors_per_branch,
    )
    for _ in range((m.target.lanes(m.dtype) * vectors).bit_length() - 1):
        clear = clear * clear
    return 1 - clear


def branch_cost(
    chances: Chances, fast: float | Floats, slow: float | Floats, queued: bool, m: Machine
) -> Floats:
    """What a rare path adds. A short one runs on whole vectors, and a long one reruns its lanes."""
    taken, costs = in_some_lane(chances, m), m.target.costs
    if not queued:
        cost: Floats = costs.misprediction * np.minimum(taken, 1 - taken) + taken * costs.branch * slow
        return cost
    rerun = chances if m.target.register_bits > 128 else in_some_lane(chances, m, vectors=1)
    queue = costs.queue * (1 + in_some_lane(chances, m, vectors=_VECTORS_PER_QUEUE))
    return queue + taken * costs.queueing + rerun * costs.rerun * (fast + slow)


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
    fast = fast if m.latency else _with_idling(fast, depth(root), m)
    total = np.array(fast + depth(root) / 2 if m.latency else fast)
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
                extra = _with_idling(fast + extra, depth(slow), m) - fast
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
            cycles = cycles + taken * longer + m.target.costs.restart * np.minimum(taken, 1 - taken)
    return cycles


def _with_idling(cost: float, cycles: float, m: Machine) -> float:
    """A long chain leaves the pipes idle. Longer kernels are cut into stages, which costs a little itself."""
    return max(cost, min(m.target.costs.chain * cycles, 1.25 * cost))


def latency(node: Node) -> float:
    return _LATENCY.get(node.op, 4)


def depth(root: Node) -> float:
    depths: dict[Node, float] = {}
    for node in usual_path(root):
        depths[node] = latency(node) + max((depths.get(arg, 0) for arg in node.args), default=0)
    return depths[root]
