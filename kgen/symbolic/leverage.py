"""Where a formula is linear in an operand, rounding that operand alone moves it by a known amount."""

from collections import Counter

from kgen.ir.graph import rebuild, walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.symbolic.algebra import ADDITIVE

_MOST_LEVERS = 3
_LONGEST_PATH = 12


def levers(formula: Node) -> list[Node]:
    """x times the slope by x, up to sign, for a few operands that stand once, as a factor of a term of a sum.

    Each is a product of steps that the formula has. Those nearest to the result come first.
    """
    uses = Counter(arg for node in walk([formula]) for arg in node.args)
    found: dict[Node, None] = {}
    pending: list[tuple[Node, tuple[tuple[Node, int], ...]]] = [(formula, ())]
    while pending and len(found) < _MOST_LEVERS:
        node, path = pending.pop(0)
        if node.op is Op.VAR and any(parent.op in ADDITIVE for parent, _ in path):
            for parent, place in reversed(path):
                if parent.op in (Op.MUL, Op.DIV):
                    node = rebuild(parent, [node if i == place else arg for i, arg in enumerate(parent.args)])
            found[node] = None
        elif node.op in (Op.NEG, Op.MUL, Op.DIV, *ADDITIVE) and len(path) < _LONGEST_PATH:
            linear = node.args[:1] if node.op is Op.DIV else node.args
            pending += [(arg, (*path, (node, i))) for i, arg in enumerate(linear) if uses[arg] == 1]
    return list(found)
