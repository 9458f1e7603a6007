"""A formula of several operands with the powers of one divided out, for quotients of polynomials in it.

Each step becomes `size * scale**degree`, where the scale is the operand's size, or 1 if that is greater.
"""

from typing import NamedTuple

from kgen import functions as fn
from kgen.ir.graph import fold, rebuild
from kgen.ir.node import Node, apply, maximum, var
from kgen.ir.ops import Op

_LEAST_DEGREE = 2


class _Term(NamedTuple):
    size: Node
    degree: int = 0


def with_powers_apart(formula: Node) -> Node:
    """For the operand in which a step has the highest degree."""
    options = [_apart(formula, var(name)) for name in sorted(formula.variables)]
    degree, result = max(options, key=lambda option: option[0], default=(0, formula))
    return result if degree >= _LEAST_DEGREE else formula


def _apart(formula: Node, x: Node) -> tuple[int, Node]:
    scale = apply(Op.DETACH, maximum(abs(x), 1))  # the result does not depend on it

    def at(degree: int, term: _Term) -> Node:
        y = term.size
        for _ in range(abs(term.degree - degree)):  # one factor at a time, so that nothing overflows early
            y = y * scale if term.degree > degree else y / scale
        return y

    def rule(node: Node, args: list[_Term]) -> _Term:
        match node.op, args:
            case Op.VAR, _ if node is x:
                return _Term(x / scale, 1)
            case ((Op.MUL | Op.DIV), [a, b]):
                sign = 1 if node.op is Op.MUL else -1
                return _Term(rebuild(node, [a.size, b.size]), a.degree + sign * b.degree)
            case ((Op.NEG | Op.ABS | Op.ADD | Op.SUB), _):
                degree = max(arg.degree for arg in args)
                return _Term(rebuild(node, [at(degree, arg) for arg in args]), degree)
            case Op.CALL, [a] if node.value is fn.sqrt and a.degree % 2 == 0:
                return _Term(fn.sqrt(a.size), a.degree // 2)
        return _Term(rebuild(node, [at(0, arg) for arg in args]))

    terms = fold([formula], rule)
    return max(term.degree for term in terms.values()), at(0, terms[formula])
