"""Backward error: a rounded argument is as good as an exact one of a slightly different operand.

In x * exp(-a * t), rounding a * t does what rounding `a` does, and the contract's unit allows for that.
So it costs a few units whatever its size, where the forward bound grows with the exponent or the angle.
"""

from collections.abc import Mapping
from dataclasses import replace

from kgen import functions as fn
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.passes.guard.estimate import NO_CHECKS, Arithmetic, Estimate
from kgen.passes.guard.terms import Terms
from kgen.symbolic.algebra import Product

# While the forward error of these is small, their curvature adds less than a roundoff to it.
_STEEP = fn.exp, fn.expm1, fn.sinh, fn.cosh, fn.sech, fn.sigmoid, fn.softplus, fn.erfc
_WAVES = fn.sin, fn.cos
_SHIFT = 2  # roundoffs by which a relaxed expansion may move its argument
_SHARE = 0.3  # of the bound, for one argument


def backward(
    formula: Node, y: Estimate, estimates: Mapping[Node, Estimate], rules: Arithmetic, roundoffs: float
) -> tuple[Estimate, float]:
    """`y` without what the arguments of its factors bring, and the units that those cost in its place.

    The estimate has only the checks that this adds.
    """
    y, spent, factors = replace(y, checks=NO_CHECKS), 0.0, Product.of(formula).powers
    rough = [base for base in factors if base not in estimates or estimates[base].absolute]
    for call, power in factors.items():
        # The absolute error must be the wave's alone. An underflow that is followed would be part of it.
        is_wave = call.value in _WAVES and power == 1 and rough == [call] and not rules.follows_underflow
        if not (call.variables and call in estimates and (is_wave or call.value in _STEEP)):
            continue
        u, price = estimates[call.args[0]], _price(call, factors)
        carried = Terms(0, estimates[call].relative.weights) * abs(power)
        rest = y.relative if is_wave else y.relative.less(carried) if carried else None
        if not price or u.absolute or rest is None:
            continue
        most = roundoffs * _SHARE / price
        error = most if u.relative.weights and not y.absolute else u.relative.constant + _SHIFT
        if error > most or spent + error * price > 2 * _SHARE * roundoffs:
            continue
        y = y.checked(rules.upper_bound((u.relative + _SHIFT).at_most(error, rules.m)))
        if is_wave:  # the curvature adds half the square of the angle's error
            y = replace(y, absolute=Terms()).checked(
                rules.upper_bound(u.size <= rules.roundoff**-0.5 / error)
            )
        else:
            y = replace(y, relative=rest)
        spent += error * price + power**2
    return y, spent


def _price(call: Node, factors: Mapping[Node, int]) -> float | None:
    """The units that one roundoff in the argument costs, if an operand acts through it and no other call.

    As a factor of the result, with the power j, that operand's slope may be j times the result less.
    """
    inner = Product.of(call.args[0]).powers
    others = [base for base in (*inner, *factors) if base is not call and base.op is not Op.VAR]
    taken = frozenset().union(*(base.variables for base in others))
    own = [x for x in inner if x.op is Op.VAR and x.value not in taken]
    return min(((1 + abs(factors.get(x, 0))) / abs(inner[x]) for x in own), default=None)
