"""Respell a formula so that no exponential overflows or underflows before the result does.

Each step becomes `size * exp(exponent)`. Products add exponents, and a sum keeps the larger one.
"""

from fractions import Fraction
from typing import NamedTuple

from kgen import functions as fn
from kgen.ir.graph import fold, rebuild
from kgen.ir.node import Node, const, maximum, minimum, select
from kgen.ir.ops import Op

_ZERO = const(0)


class Scaled(NamedTuple):
    size: Node
    exponent: Node = _ZERO

    def formula(self) -> Node:
        if self.exponent is _ZERO:
            return self.size
        half = fn.exp(self.exponent / 2)
        return select(abs(self.size) <= 0, 0, self.size * half * half)

    def at(self, exponent: Node) -> Node:
        """The size that goes with a larger exponent."""
        if exponent is self.exponent:
            return self.size
        return select(self.exponent < exponent, self.size * fn.exp(self.exponent - exponent), self.size)


def rescale(formula: Node) -> Node:
    def rule(node: Node, args: list[Scaled]) -> Scaled:
        scaled = _step(node, args) if node.variables else None
        return scaled or Scaled(rebuild(node, [arg.formula() for arg in args]))

    return fold([formula], rule)[formula].formula()


def _step(node: Node, args: list[Scaled]) -> Scaled | None:
    match node.op, args:
        case Op.CALL, _:
            return _call(node, args)
        case _ if all(arg.exponent is _ZERO for arg in args):
            return None
        case ((Op.NEG | Op.ABS), [a]):
            return Scaled(rebuild(node, [a.size]), a.exponent)
        case Op.MUL, [a, b]:
            return Scaled(a.size * b.size, a.exponent + b.exponent)
        case Op.DIV, [a, b]:
            return Scaled(a.size / b.size, a.exponent - b.exponent)
        case ((Op.ADD | Op.SUB), [a, b]):
            larger = a.exponent
            if b.exponent is not larger:  # the exponent of a zero must not drown the other term
                larger = select(
                    abs(a.size) <= 0,
                    b.exponent,
                    select(abs(b.size) <= 0, larger, maximum(larger, b.exponent)),
                )
            return Scaled(rebuild(node, [a.at(larger), b.at(larger)]), larger)
        case Op.SELECT, [condition, a, b]:
            return Scaled(
                select(condition.size, a.size, b.size), select(condition.size, a.exponent, b.exponent)
            )
    return None


def _call(node: Node, args: list[Scaled]) -> Scaled | None:
    function, first, u = node.value, args[0], args[0].formula()
    if first.exponent is not _ZERO:
        if function is fn.log:
            return Scaled(fn.log(first.size) + first.exponent)
        if function is fn.log1p:
            return Scaled(select(u > 1e30, fn.log(first.size) + first.exponent, fn.log1p(u)))
        if function is fn.sqrt:
            return Scaled(fn.sqrt(first.size), first.exponent / 2)
    if function is fn.power and (node.args[1].variables or first.exponent is not _ZERO):
        p = args[1].formula()
        exponent = p * (fn.log(first.size) + first.exponent)
        extreme = ((abs(exponent) > 64) | (abs(first.exponent) > 64)) & (abs(exponent) < 1e30)
        return Scaled(select(extreme, 1, fn.power(u, p)), select(extreme, exponent, 0))
    if function is fn.exp:
        return Scaled(const(1), u)
    if function is fn.expm1:
        return Scaled(select(u > 0, -1, 1) * fn.expm1(-abs(u)), maximum(0, u))
    if function is fn.sigmoid:
        return Scaled(fn.sigmoid(abs(u)), minimum(0, u))
    if function is fn.softplus:
        return Scaled(select(u < -100, 1, fn.softplus(u)), select(u < -100, u, 0))
    if function in (fn.cosh, fn.sinh, fn.sech):
        size = Fraction(1, 2) / fn.sigmoid(2 * abs(u))
        cosh = Scaled(size * fn.tanh(u) if function is fn.sinh else size, abs(u))
        return Scaled(1 / size, -abs(u)) if function is fn.sech else cosh
    return None
