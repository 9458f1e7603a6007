"""Removable singularities as functions of their own: (exp(a*x) - 1)/a is x * q(a*x), with q(z) = expm1(z)/z.

Such a quotient and its derivatives are smooth at 0, where their Taylor series stands in. So they neither
divide 0 by 0 nor cancel, whichever operand makes the argument small.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, lru_cache, partial
from typing import Any

from flint import arb, arb_poly

from kgen.functions.hints import roughly, truncated
from kgen.ir.function import Function, condition, slope
from kgen.ir.graph import rewrite, substitute
from kgen.ir.node import Node, const, select, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics import balls
from kgen.numerics.pairs import midpoint
from kgen.symbolic.algebra import Product
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.stabilize import stabilize
from kgen.targets.machine import Machine

WIDE_BITS = 106
_TERMS = 44
_Z = var("z")
_ORIGINS: dict[Function, tuple[Function, int]] = {}  # of each quotient: the function, and the derivative


def divide_out(formula: Node) -> tuple[Node, frozenset[Node]]:
    """The formula with quotients, and the divisors that they took in."""
    cancelled: set[Node] = set()

    def rule(node: Node) -> Node | None:
        product = Product.of(node) if node.op in (Op.MUL, Op.DIV) else Product(Fraction(1), {})
        for call, power in product.powers.items():
            if call.op is Op.CALL and call.variables and _passes_through_zero(call.value):
                argument = Product.of(call.args[0]) ** power
                common = [
                    base
                    for base, times in argument.powers.items()
                    if base.variables and times * power > 0 > times * product.powers.get(base, 0)
                ]
                if common:
                    cancelled.update(common)
                    rest = (product * argument).times(
                        [(call, -power), (_quotient(call.value, 0)(*call.args), power)]
                    )
                    return rule(rest.node()) or rest.node()
        return None

    return rewrite(formula, rule), frozenset(cancelled)


@lru_cache(maxsize=1024)
def spell_quotients(formula: Node, bits: int, shortest: bool) -> Node:
    """With each quotient as a series of that precision near 0. The `shortest` loses bits further out."""

    def rule(node: Node) -> Node | None:
        if node.op is not Op.CALL or node.value not in _ORIGINS:
            return None
        (function, order), (z,) = _ORIGINS[node.value], node.args
        reach = _reach(function, order) / (128 if bits == WIDE_BITS else 8 if shortest else 1)
        reach = reach if order else 2.0**-bits
        near = _series(function, order, reach, bits)
        if bits == WIDE_BITS and near.definition:
            return select(abs(roughly(z)) < reach, near.definition(z), _recurrence(function, order, z))
        return select(abs(roughly(z)) < reach, near(z), _recurrence(function, order, z))

    return rewrite(formula, rule)


def as_quotient(record: Function) -> Callable[[Node], Node] | None:
    """The spelling of a quotient away from 0. None for any other function."""
    return partial(_recurrence, *_ORIGINS[record]) if record in _ORIGINS else None


@cache
def _passes_through_zero(function: Function) -> bool:
    if function.arity != 1 or function.jumps or function in _ORIGINS:
        return False
    with balls.precision(256):
        below, above = (function.exact(arb(z)) / z for z in (-(2.0**-100), 2.0**-90))
        return bool(abs(below / above - 1) < 2.0**-80)


@cache
def _quotient(function: Function, order: int) -> Function:
    """The derivative of that order of function(z) / z."""

    def exact(z: Any) -> Any:
        if z == 0:
            return balls.ball(_coefficients(function, order)[0])
        formula = _recurrence(function, order, _Z)
        return balls.evaluate([formula], {"z": [z]})[formula][0]

    def never_expanded(m: Machine, z: Node) -> Node:
        raise AssertionError("quotients are spelt out before they are expanded")

    record = Function(
        f"{function}_over_z{order * '_prime'}",
        exact,
        partials=lambda z: (_quotient(function, order + 1)(z),),
        expand=never_expanded,
        range=lambda span: Range(0) if not order and _has_the_sign_of_its_argument(function) else Range(),
        undefined=function.undefined,
    )
    _ORIGINS[record] = function, order
    return record


def _has_the_sign_of_its_argument(function: Function) -> bool:
    return function.range(Range(0)).low >= 0 and function.range(Range(high=0)).high <= 0


@lru_cache(maxsize=256)
def _recurrence(function: Function, order: int, z: Node) -> Node:
    """By Leibniz's rule, the n-th derivative of z * q is z times that of q, plus n times the one before."""
    quotient = const(0)
    for n in range(order + 1):
        derivative = substitute(_derivative(function, n), {_Z: z})
        quotient = (derivative - n * quotient if n else derivative) / z
    return quotient


@cache
def _derivative(function: Function, order: int) -> Node:
    return stabilize(differentiate(_derivative(function, order - 1), "z")) if order else function(_Z)


@cache
def _coefficients(function: Function, order: int) -> list[Fraction]:
    """The quotient's Taylor series, by interpolation on points that are very near 0."""
    if order:
        return [k * c for k, c in enumerate(_coefficients(function, order - 1))][1:]
    with balls.precision(150 * _TERMS):
        points = [arb(k - _TERMS // 2 + 0.5) * arb(2) ** -135 for k in range(_TERMS)]
        series = arb_poly.interpolate(points, [function.exact(z) / z for z in points], "newton")
        return [
            Fraction(0) if abs(c) < 2.0**-220 else round(midpoint(c) * 2**300) / Fraction(2**300)
            for c in series.coeffs()
        ]


def _sizes(function: Function, order: int, reach: float) -> tuple[int, list[float]]:
    """The series' lowest power, and the largest size of each term from there, as a share of the first."""
    coefficients = _coefficients(function, order)
    lowest = next(k for k, c in enumerate(coefficients) if c)
    return lowest, [
        abs(float(c / coefficients[lowest])) * reach**k for k, c in enumerate(coefficients[lowest:])
    ]


@cache
def _reach(function: Function, order: int) -> float:
    """Within it, the first term outweighs the rest, and the terms that are known suffice."""
    reaches = (2.0**-n for n in range(30))
    return next(
        r for r in reaches if sum(sizes := _sizes(function, order, r)[1]) < 1.5 and max(sizes[-2:]) < 2.0**-60
    )


@cache
def _series(function: Function, order: int, reach: float, bits: int) -> Function:
    """A quotient within `reach` of 0, with the error of Horner's rule bounded term by term."""
    lowest, sizes = _sizes(function, order, reach)
    length = next(n for n in range(1, len(sizes)) if sum(sizes[n:]) < 2.0 ** -(bits + 1))
    stride = 1 if any(sizes[1::2]) else 2
    coefficients = _coefficients(function, order)[lowest : lowest + length : stride]
    first, least = float(abs(coefficients[0])), 2 - sum(sizes)

    def spelt(polynomial: Any, z: Node) -> Node:
        total: Node = polynomial(z * z if stride == 2 else z, coefficients)
        return math.prod([z] * lowest, start=total)

    def horner(z: Node, coefficients: list[Fraction]) -> Node:
        total = const(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = total * z + coefficient
        return total

    most = first * sum(sizes) * reach**lowest
    spread = Range(-most, most) if lowest else Range(first * least, most)
    steepest = first * sum((k + lowest) * size for k, size in enumerate(sizes)) * reach ** (lowest - 1)
    return Function(
        f"{_quotient(function, order)}_series_{bits}_{reach.hex()}",
        _quotient(function, order).exact,
        partials=lambda z: (substitute(differentiate(spelt(horner, _Z), "z"), {_Z: z}),),
        expand=lambda m, z: spelt(m.polynomial, z),
        range=lambda span: spread if lowest or coefficients[0] > 0 else -spread,
        definition=lambda z: truncated(spelt(horner, z) + 0 * z if length == 1 else spelt(horner, z)),
        error=lowest + sum((2 * k + 2.5) * size for k, size in enumerate(sizes)) / least,
        sensitivity=((condition(steepest * reach / (first * least * reach**lowest)), slope(steepest)),),
    )
