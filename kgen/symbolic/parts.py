"""Find the largest parts of a formula that depend on the operands through just one value."""

from dataclasses import dataclass

from kgen.ir.graph import rebuild, substitute, walk
from kgen.ir.node import Node, apply, const, var
from kgen.ir.ops import Op
from kgen.symbolic.algebra import ADDITIVE

_MOST_MEMBERS = 12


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
    through = _arguments(nodes)
    outermost = {formula} | {arg for node in nodes if through[node] is node for arg in node.args}
    for node in reversed(nodes):  # a condition is no part, but what it compares may be
        if node in outermost and node.is_condition:
            outermost.update(node.args)
    return [
        Part(n, through[n]) for n in nodes if n in outermost and through[n] is not n and not n.is_condition
    ]


def gather_parts(formula: Node) -> Node:
    """Bring together factors, or terms, that depend on one value, as x and expm1(x) in x * y / expm1(x)."""
    nodes = walk([formula])
    through = _arguments([node for node in nodes if node.variables])
    arguments = {through[node] for node in nodes if node.op is Op.CALL and node.variables}
    done: dict[Node, Node] = {}
    for node in nodes:
        done[node] = rebuild(node, [done[arg] for arg in node.args])
        if through.get(node) is node and node.op in (Op.MUL, Op.DIV, *ADDITIVE):
            members = _members(node, through, arguments)
            groups: dict[Node | None, list[tuple[Node, bool]]] = {}
            for member, inverted in members:
                groups.setdefault(through.get(member), []).append((done[member], inverted))
            hidden = (
                len(group) > 1 and any(member.args for member, _ in group)
                for key, group in groups.items()
                if key
            )
            if len(members) <= _MOST_MEMBERS and any(hidden):
                done[node] = _join(
                    [
                        (_join(group, node), False) if len(group) > 1 else group[0]
                        for group in groups.values()
                    ],
                    node,
                )
    return done[formula]


def _members(root: Node, through: dict[Node, Node], arguments: set[Node]) -> list[tuple[Node, bool]]:
    """The factors or terms of a node of several values, and whether each is divided by or subtracted."""
    family = ADDITIVE if root.op in ADDITIVE else (Op.MUL, Op.DIV)

    members: list[tuple[Node, bool]] = []
    pending = [(root, False)]
    while pending:
        node, inverted = pending.pop()
        if (
            node.op in family
            and through.get(node) is node
            and node not in arguments
            and len(members) + len(pending) <= _MOST_MEMBERS
        ):
            pending += [(node.args[1], inverted != (node.op is family[1])), (node.args[0], inverted)]
        else:
            members.append((node, inverted))
    return members


def _join(members: list[tuple[Node, bool]], like: Node) -> Node:
    ops, result = (ADDITIVE, const(0)) if like.op in ADDITIVE else ((Op.MUL, Op.DIV), const(1))
    for member, inverted in sorted(members, key=lambda member: member[1]):
        result = apply(ops[inverted], result, member)
    return result


def _arguments(nodes: list[Node]) -> dict[Node, Node]:
    """For each node, the deepest one through which alone it depends on the operands."""
    through: dict[Node, Node] = {}
    for node in nodes:
        sources = {through[arg] for arg in node.args if arg.variables}
        single = len(sources) == 1 and node.op is not Op.ISNAN and not next(iter(sources)).is_condition
        through[node] = sources.pop() if single else node
    return through
