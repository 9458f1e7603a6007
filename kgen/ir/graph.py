"""Walking and rewriting graphs. Nothing here recurses, so depth is no limit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from kgen.ir.dtypes import DTYPES
from kgen.ir.node import Node, apply
from kgen.ir.ops import Op

T = TypeVar("T")


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Each node once, operands first. The operands of a node that `stop` accepts are not visited."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    waiting = [iter(roots)]  # the roots, and then the operands of each node of the path
    while waiting:
        for node in waiting[-1]:
            if node not in seen:
                seen.add(node)
                if (stop and stop(node)) or not node.args:
                    order.append(node)
                else:
                    path.append(node)
                    waiting.append(iter(node.args))
                    break
        else:
            waiting.pop()
            if path:
                order.append(path.pop())
    return order


def fold(
    roots: Iterable[Node], rule: Callable[[Node, list[T]], T], known: Mapping[Node, T] | None = None
) -> dict[Node, T]:
    """`rule(node, the results of its operands)` for every node. It stops at those that are `known`."""
    results = dict(known or {})
    for node in walk(roots, stop=known.__contains__ if known else None):
        if node not in results:
            results[node] = rule(node, [results[arg] for arg in node.args])
    return results


def rebuild(node: Node, args: list[Node]) -> Node:
    """`node` on other operands."""
    if tuple(args) == node.args:
        return node
    if node.op is Op.CONVERT:
        return Node(node.op, tuple(args), None, node.dtype)
    return apply(node.op, *args, value=node.value)


def rewrite(root: Node, rule: Callable[[Node], Node | None]) -> Node:
    """Replace each node, operands first, by what `rule` gives for it. None keeps the node."""

    def step(node: Node, args: list[Node]) -> Node:
        node = rebuild(node, args)
        return rule(node) or node

    return fold([root], step)[root]


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    """Make all the replacements at once."""
    return fold([root], rebuild, replacements)[root]


def as_rows(roots: Sequence[Node]) -> tuple[list[Any], list[int]]:
    """A flat list of the nodes, and the roots' places in it, because pickle would recurse over a graph."""
    places = {node: place for place, node in enumerate(walk(roots))}
    rows = [(node.op, [places[arg] for arg in node.args], node.value, str(node.dtype)) for node in places]
    return rows, [places[root] for root in roots]


def from_rows(rows: Iterable[Any]) -> list[Node]:
    nodes: list[Node] = []
    for op, args, value, dtype in rows:
        nodes.append(Node(op, tuple([nodes[place] for place in args]), value, DTYPES.get(dtype)))
    return nodes
