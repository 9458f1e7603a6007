"""Find the largest parts of a formula that depend on the operands through just one value."""

from dataclasses import dataclass

from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op


@dataclass(frozen=True)
class Part:
    """`node` is `function` at `argument`."""

    node: Node
    argument: Node

    @property
    def function(self) -> Node:
        """In the variable x."""
        return substitute(self.node, {self.argument: var("x")})


def find_parts(formula: Node) -> list[Part]:
    """Operands first. A part never asks `isnan`, so it gives NaN for NaN however it is computed."""
    nodes = [node for node in walk([formula]) if node.variables]
    through: dict[Node, Node] = {}
    for node in nodes:
        sources = {through[arg] for arg in node.args if arg.variables}
        single = len(sources) == 1 and node.op is not Op.ISNAN and not next(iter(sources)).is_condition
        through[node] = sources.pop() if single else node
    outermost = {formula} | {arg for node in nodes if through[node] is node for arg in node.args}
    for node in reversed(nodes):  # a condition is no part, but what it compares may be
        if node in outermost and node.is_condition:
            outermost.update(node.args)
    return [
        Part(n, through[n]) for n in nodes if n in outermost and through[n] is not n and not n.is_condition
    ]
