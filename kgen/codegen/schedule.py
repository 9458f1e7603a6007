"""Puts a kernel's nodes in order, and decides which of them run only behind a branch."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from kgen.ir.dtypes import DType
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel
from kgen.ir.node import Node
from kgen.ir.ops import LONGEST_INLINE_PATH, Op

T = TypeVar("T")

_FREE = frozenset({Op.VAR, Op.CONST, Op.TRUTH, Op.RARELY})


@dataclass(frozen=True, eq=False)
class Branch:
    """RARELY nodes that have one mask, so that their slow sides can share work."""

    nodes: tuple[Node, ...]
    borrowed: tuple[Node, ...]  # what the slow sides read from before the branch
    is_short: bool  # whether it may stay in the hot loop
    size: int  # the operations of the slow sides

    @property
    def mask(self) -> Node:
        return self.nodes[0].args[0]


Step: TypeAlias = Node | Branch


def count_operations(nodes: Iterable[Node]) -> int:
    return sum(node.op not in _FREE for node in nodes)


def positive(mask: Node) -> Node:
    """`mask` without its NOT, which a select or a branch absorbs."""
    return mask.args[0] if mask.op is Op.NOT else mask


def operands(step: Step) -> Sequence[Node]:
    """What has to be computed before `step`."""
    if isinstance(step, Branch):
        return [*[node.args[2] for node in step.nodes], *step.borrowed, positive(step.mask)]
    if step.op is Op.RARELY:
        return positive(step.args[0]), step.args[2]
    return (positive(step.args[0]), *step.args[1:]) if step.op is Op.SELECT else step.args


def results(step: Step) -> Sequence[Node]:
    return step.nodes if isinstance(step, Branch) else (step,)


def schedule(roots: Sequence[Node], known: Container[Node]) -> list[Step]:
    """The steps that always run, each as late as it can be. Constants and `known` nodes need none."""
    nodes = walk(roots, stop=known.__contains__)
    unknown = {node for node in nodes if node.op is not Op.CONST and node not in known}
    always = unknown.intersection(roots)
    for node in reversed(nodes):
        if node in always:
            always.update(unknown.intersection(operands(node)))
    # Nodes that have equally many RARELYs before them cannot depend on each other.
    depth: dict[Node, int] = {}
    groups = defaultdict(list)
    for node in nodes:
        depth[node] = max([depth.get(arg, 0) for arg in node.args], default=0)
        if node.op is Op.RARELY and node in always:
            depth[node] += 1
            groups[node.args[0], depth[node]].append(node)
    own = unknown - always
    branches = [_branch(group, own) for group in groups.values()]
    branch_of = {node: branch for branch in branches for node in branch.nodes}

    def steps(needed: Iterable[Node]) -> list[Step]:
        return [branch_of.get(node, node) for node in needed if node in unknown]

    return _in_order(steps(roots), lambda step: steps(operands(step)))


def deferred_lanes(roots: Sequence[Node], known: Container[Node], dtype: DType) -> Node | None:
    """The mask, in `dtype`, of the lanes that take any long branch."""
    masks = [step.mask for step in schedule(roots, known) if isinstance(step, Branch) and not step.is_short]
    masks = [mask if mask.dtype == dtype else Node(Op.CONVERT, (mask,), None, dtype) for mask in masks]
    if masks and all(mask.op is Op.NOT for mask in masks):
        return ~functools.reduce(Node.__and__, map(positive, masks))
    return functools.reduce(Node.__or__, masks) if masks else None


def uniform_terms(kernel: Kernel, uniform: Collection[Node]) -> list[Node]:
    """The largest expressions that are numbers and depend on `uniform` inputs alone."""
    names = {node.value for node in uniform}

    def is_uniform(node: Node) -> bool:
        return (
            bool(node.variables)
            and node.variables <= names
            and not node.is_condition
            and node.op is not Op.RERUN
        )

    return list(filter(is_uniform, walk(kernel.outputs, stop=is_uniform)))


def _branch(nodes: list[Node], rare: Container[Node]) -> Branch:
    read = walk([node.args[1] for node in nodes], stop=lambda node: node not in rare)
    own = [node for node in read if node in rare]
    calls, size = any(node.op in (Op.SUBROUTINE, Op.RERUN) for node in own), count_operations(own)
    is_short = (size <= LONGEST_INLINE_PATH or all(node.value for node in nodes)) and not calls
    borrowed = [node for node in read if node not in rare and node.op is not Op.CONST]
    return Branch(tuple(nodes), tuple(borrowed), is_short, size)


def _in_order(roots: Sequence[T], before: Callable[[T], Sequence[T]]) -> list[T]:
    order: dict[T, None] = {}
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        item, is_ready = stack.pop()
        if is_ready:
            order[item] = None
        elif item not in order:
            stack.append((item, True))
            stack.extend([(other, False) for other in reversed(before(item))])
    return list(order)
