"""A formula with its exponentials kept apart, so that no step overflows before the result does.

Each step becomes `size * exp(exponent)`. Products add exponents, a sum keeps the greater one, and a
logarithm takes it out.
"""

from collections.abc import Callable
from typing import NamedTuple

from kgen import functions as fn
from kgen.functions import special
from kgen.functions.common import mirrored, signed
from kgen.functions.powers import positive_power
from kgen.ir.function import Function
from kgen.ir.graph import fold, rebuild
from kgen.ir.node import Node, const, equal, select
from kgen.ir.ops import COMPARISONS, Op
from kgen.symbolic.stabilize import stabilize

_ZERO, _ONE = const(0), const(1)
_FAR = 40  # beyond this exponent, 1 is lost beside an exponential


class _Scaled(NamedTuple):
    size: Node
    exponent: Node = _ZERO

    @property
    def whole(self) -> Node:
        if self.exponent is _ZERO:
            return self.size
        if self.size is _ONE:
            return fn.exp(self.exponent)
        half = fn.exp(self.exponent / 2)
        return select(equal(self.size, 0), self.size, self.size * half * half)


def _above(u: Node) -> Node:
    return select(u > 0, u, 0)


def _below(u: Node) -> Node:
    return select(u > 0, 0, u)


def _power(x: Node, p: Node) -> _Scaled:
    return _Scaled(select(x > 0, 1, fn.power(x, p)), select(x > 0, p * fn.log(x), 0))


_GROWING: dict[Function, Callable[..., _Scaled]] = {
    fn.exp: lambda u: _Scaled(_ONE, u),
    fn.exp2: lambda u: _Scaled(_ONE, u * fn.log(2)),
    fn.expm1: lambda u: _Scaled(signed(-fn.expm1(-mirrored(u)), u), _above(u)),
    fn.cosh: lambda u: _Scaled((1 + fn.exp(-2 * mirrored(u))) / 2, mirrored(u)),
    fn.sinh: lambda u: _Scaled(signed(-fn.expm1(-2 * mirrored(u)) / 2, u), mirrored(u)),
    fn.sech: lambda u: _Scaled(2 / (1 + fn.exp(-2 * mirrored(u))), -mirrored(u)),
    fn.sigmoid: lambda u: _Scaled(fn.sigmoid(mirrored(u)), _below(u)),
    fn.softplus: lambda u: _Scaled(select(u < -_FAR, 1, fn.softplus(u)), select(u < -_FAR, u, 0)),
    fn.erfc: lambda u: _Scaled(select(u > 1, special.erfcx(u), fn.erfc(u)), select(u > 1, -(u * u), 0)),
    fn.power: _power,
    positive_power: _power,
    special.gamma: lambda u: _Scaled(select(u > 1, 1, special.gamma(u)), select(u > 1, special.lgamma(u), 0)),
    special.i0: lambda u: _Scaled(special.i0e(u), mirrored(u)),
    special.i1: lambda u: _Scaled(special.i1e(u), mirrored(u)),
    special.k0: lambda u: _Scaled(special.RECORDS["k0e"](u), -u),
    special.k1: lambda u: _Scaled(special.RECORDS["k1e"](u), -u),
}


def with_exponents_apart(formula: Node) -> Node:
    return fold([formula], _step)[formula].whole


def _step(node: Node, args: list[_Scaled]) -> _Scaled:
    if not node.variables:
        return _Scaled(node)
    match node.op, args:
        case ((Op.NEG | Op.ABS), [a]):
            return a._replace(size=rebuild(node, [a.size]))
        case Op.MUL, [a, b]:
            return _Scaled(a.size * b.size, _tidy(a.exponent + b.exponent))
        case Op.DIV, [a, b]:
            return _Scaled(a.size / b.size, _tidy(a.exponent - b.exponent))
        case op, [a, b] if op in (Op.ADD, Op.SUB, Op.MIN, Op.MAX, *COMPARISONS):
            sizes, exponent = _aligned(a, b)
            return _Scaled(rebuild(node, sizes), _ZERO if node.is_condition else exponent)
        case Op.SELECT, [condition, a, b]:
            exponent = a.exponent if a.exponent is b.exponent else select(condition.size, a[1], b[1])
            return _Scaled(select(condition.size, a.size, b.size), exponent)
        case Op.ISNAN, [a]:
            return _Scaled(rebuild(node, [a.size + a.exponent]))
        case Op.CALL, [a, *rest] if a.exponent is not _ZERO and (found := _of_scaled(node.value, a, *rest)):
            return found
        case Op.CALL, _ if node.value in _GROWING:
            return _GROWING[node.value](*(arg.whole for arg in args))
    return _Scaled(rebuild(node, [arg.whole for arg in args]))


def _of_scaled(function: Function, a: _Scaled, p: _Scaled | None = None) -> _Scaled | None:
    if function is fn.sqrt:
        return _Scaled(fn.sqrt(a.size), a.exponent / 2)
    if function in (fn.log, fn.log2, fn.log10):
        return _Scaled(function(a.size) + a.exponent * function(fn.exp(1)))
    if function in (fn.log1p, fn.asinh):
        logarithm = fn.log(a.size if function is fn.log1p else 2 * a.size) + a.exponent
        return _Scaled(select(logarithm > _FAR, logarithm, function(a.whole)))
    if function is special.lambertw:
        return _Scaled(
            select(a.size > 0, special.wrightomega(fn.log(a.size) + a.exponent), function(a.whole))
        )
    if function in (fn.power, positive_power) and p:
        size, exponent = _power(a.size, p.whole)
        return _Scaled(size, exponent + a.exponent * p.whole)
    return None


def _aligned(a: _Scaled, b: _Scaled) -> tuple[list[Node], Node]:
    """Both sizes under the greater exponent. That of a zero does not count."""
    if a.exponent is b.exponent:
        return [a.size, b.size], a.exponent
    gap = _tidy(a.exponent - b.exponent)
    is_first = ((gap > 0) & ~equal(a.size, 0)) | equal(b.size, 0)
    ratio = fn.exp(-mirrored(gap))
    sizes = [a.size * select(is_first, 1, ratio), b.size * select(is_first, ratio, 1)]
    return sizes, select(is_first, a.exponent, b.exponent)


def _tidy(exponent: Node) -> Node:
    return stabilize(exponent, joins_calls=False)
