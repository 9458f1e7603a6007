"""sqrt(w**2 + r) + w, which `stabilize` has spelt in two arms, as one call while it is differentiated.

Its slope by w is then itself over the root. Arm by arm, the slopes are long and cancel.
"""

from typing import Any

from kgen import functions as fn
from kgen.functions.common import argument
from kgen.ir.function import Function
from kgen.ir.graph import rewrite
from kgen.ir.node import Node, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.symbolic.algebra import Product, scaled
from kgen.symbolic.series import vanishes


def as_calls(formula: Node) -> Node:
    def rule(node: Node) -> Node | None:
        match node.op, node.args:
            case Op.SELECT, (Node(op=Op.LT, args=(w, zero)), quotient, Node(op=Op.ADD) as apart):
                squares = [argument(each, fn.sqrt) for each in apart.args if not _is_size(each, w)]
                if zero.number == 0 and len(squares) == 1 and (square := squares[0]):
                    rest = Product.of(quotient).times([(apart, 1)]).node()
                    return _root_plus(w, rest, square) if vanishes(square - w * w - rest, True) else None
        return None

    return rewrite(formula, rule)


def as_arms(formula: Node) -> Node:
    return rewrite(formula, lambda node: _in_arms(*node.args) if node.value is _root_plus else None)


def with_sizes(formula: Node) -> Node:
    """With abs(w) for a choice between w and -w. Not before differentiating, since abs has a kink."""
    return rewrite(
        formula, lambda n: abs(n.args[2]) if n.op is Op.SELECT and _is_size(n, n.args[2]) else None
    )


def _is_size(node: Node, w: Node) -> bool:
    return node.op is Op.SELECT and node.args == (w < 0, scaled(w, -1), w)


def _in_arms(w: Node, rest: Node, square: Node) -> Node:
    apart = fn.sqrt(square) + select(w < 0, scaled(w, -1), w)
    return select(w < 0, rest / apart, apart)


def _never_expanded(*_: Any) -> Node:
    raise AssertionError("it is spelt in arms before it is expanded")


# Of w, r and w**2 + r. The last moves with the others, so their slopes stand for its own.
_root_plus: Function = Function(
    "root_plus",
    exact=lambda w, rest, square: square.sqrt() + w,
    partials=lambda w, rest, square: (
        _root_plus(w, rest, square) / fn.sqrt(square),
        1 / (2 * fn.sqrt(square)),
        None,
    ),
    expand=_never_expanded,
    range=lambda *_: Range(),
    arity=3,
)
