"""Which derivatives of a formula are zero by its structure alone, found without differentiating."""

from collections.abc import Sequence
from itertools import combinations

from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op

_PIECEWISE_LINEAR = (Op.ADD, Op.SUB, Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.SELECT)


class Sparsity:
    """The variables that move a formula, and the pairs of them that meet in a step that is not linear."""

    def __init__(self, formula: Node) -> None:
        self._meetings: set[tuple[frozenset[str], frozenset[str]]] = set()
        moving: dict[Node, frozenset[str]] = {}
        for node in walk([formula], stop=_is_still):
            args = [] if _is_still(node) else [moving[arg] for arg in node.args]
            moving[node] = node.variables if node.op is Op.VAR else frozenset().union(*args)
            if args and node.op is Op.MUL:
                self._meetings.add((args[0], args[1]))
            elif args and node.op is Op.DIV:
                self._meetings.add((moving[node], args[1]))
            elif args and node.op not in _PIECEWISE_LINEAR:
                self._meetings.add((moving[node], moving[node]))
        self._moving = moving[formula]

    def vanishes(self, names: Sequence[str]) -> bool:
        """Whether the derivative by `names` in turn is certainly zero."""
        return not (
            self._moving.issuperset(names) and all(self._meet(*pair) for pair in combinations(names, 2))
        )

    def _meet(self, a: str, b: str) -> bool:
        return any((a in one and b in other) or (b in one and a in other) for one, other in self._meetings)


def _is_still(node: Node) -> bool:
    """A product with a matrix of constants has terms such as `0 * y`."""
    is_zero = node.op is Op.MUL and any(arg.number == 0 for arg in node.args)
    return is_zero or node.is_condition or node.op is Op.DETACH
