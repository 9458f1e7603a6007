"""Respell a formula for the far end of the line, with its growth taken out.

Each step becomes `size * |x|**power * exp(exponent)`, and a sum keeps the growth of its larger term. Growth
that cancels then does so symbolically: x*x / (1 + x*x) becomes 1 / (1 + 1/x/x), which neither overflows nor
defeats interval arithmetic. The result is the same function wherever x has the given sign.
"""

from fractions import Fraction
from typing import Any, NamedTuple

from flint import arb

from kgen import functions as fn
from kgen.ir.graph import fold, rebuild
from kgen.ir.node import Node, const
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.plan.program import X
from kgen.symbolic.stabilize import stabilize

_ZERO, _ONE = const(0), const(1)


class _Term(NamedTuple):
    size: Node
    power: int = 0
    exponent: Node = _ZERO


def without_growth(formula: Node, side: int) -> Node:
    distance = side * X

    def spelled(term: _Term) -> Node:
        y, exponent = term.size, stabilize(term.exponent)
        for _ in range(abs(term.power)):  # one factor at a time, so that nothing overflows early
            y = y * distance if term.power > 0 else y / distance
        return y if exponent is _ZERO else y * fn.exp(exponent)

    def far_out(node: Node) -> Any:
        with balls.precision(512):
            return balls.evaluate([node], {"x": [arb(side * 2**100)]})[node][0]

    def rule(node: Node, args: list[_Term]) -> _Term:
        match node.op, args:
            case Op.VAR, _:
                return _Term(const(side), 1)
            case ((Op.NEG | Op.ABS), [a]):
                return a._replace(size=rebuild(node, [a.size]))
            case Op.MUL, [a, b]:
                return _Term(a.size * b.size, a.power + b.power, a.exponent + b.exponent)
            case Op.DIV, [a, b]:
                return _Term(a.size / b.size, a.power - b.power, a.exponent - b.exponent)
            case ((Op.ADD | Op.SUB), [a, b]):
                _, power, exponent = (
                    b if abs(far_out(node.args[1])).mid() > abs(far_out(node.args[0])).mid() else a
                )
                sizes = [spelled(_Term(t.size, t.power - power, t.exponent - exponent)) for t in args]
                return _Term(rebuild(node, sizes), power, exponent)
            case Op.CALL, [a] if node.value is fn.sqrt:
                inside = spelled(_Term(a.size, a.power % 2))
                return _Term(fn.sqrt(inside), a.power // 2, a.exponent * Fraction(1, 2))
            case Op.CALL, [a] if node.value is fn.log or (
                node.value is fn.log1p and far_out(node.args[0]) > 64
            ):
                size = (
                    a.size if node.value is fn.log else a.size + spelled(_Term(_ONE, -a.power, -a.exponent))
                )
                return _Term(fn.log(size) + a.exponent + (a.power * fn.log(distance) if a.power else 0))
            case Op.CALL, [a] if node.value is fn.exp and node.variables:
                return _Term(_ONE, 0, node.args[0])
            case Op.CALL, [a] if node.value is fn.expm1 and far_out(node.args[0]) > 64:
                return _Term(-fn.expm1(-node.args[0]), 0, node.args[0])
            case Op.CALL, [a] if node.value in (fn.sigmoid, fn.softplus) and far_out(u := node.args[0]) < -64:
                size = fn.sigmoid(-u) if node.value is fn.sigmoid else fn.log1p(fn.exp(u)) / fn.exp(u)
                return _Term(size, 0, u)
            case Op.CALL, [a] if node.value is fn.softplus and far_out(u := node.args[0]) > 64:
                return a._replace(size=a.size + spelled(_Term(fn.softplus(-u), -a.power, -a.exponent)))
            case Op.CALL, [a] if node.value in (fn.cosh, fn.sinh) and abs(far_out(u := node.args[0])) > 64:
                sign = 1 if far_out(u) > 0 else -1
                size = 1 + fn.exp(-2 * sign * u) if node.value is fn.cosh else -sign * fn.expm1(-2 * sign * u)
                return _Term(size / 2, 0, sign * u)
        return _Term(rebuild(node, list(map(spelled, args))))

    return spelled(fold([formula], rule)[formula])
