"""What the families of functions share: constants, fitted polynomials, range rules and spellings."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any, TypeAlias

from kgen.functions import deferred
from kgen.ir.dtypes import DType
from kgen.ir.function import Function
from kgen.ir.node import Node, const, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.targets.machine import Machine

Ball: TypeAlias = Any
OnBalls: TypeAlias = Callable[[Ball], Ball]

INF = math.inf
_MODULES = ("math", "numpy", "sympy", "torch", "jax.numpy")

PI = Fraction("3.1415926535897932384626433832795028841971693993751058209749445923078164062862090")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068000949339362196969472")
LN10 = Fraction("2.3025850929940456840179914546843642076011014886287729760333279009675726096773525")


def undefined_ball() -> Ball:
    return deferred.arb.nan()


def coefficients(
    m: Machine,
    function: OnBalls,
    low: float,
    high: float,
    terms: tuple[int, int],
    unit: OnBalls | None = None,
) -> tuple[float, ...]:
    """A polynomial for `function`, with so many `terms` in float32 and in float64. See `fit`."""
    count = terms[m.dtype.bits == 64]
    if m.spare_bits:  # the fewest terms that leave the error within the bits to spare
        count = _fewest_terms(
            function, low, high, count, unit, 2.0 ** (m.spare_bits - m.dtype.fraction_bits - 3)
        )
    return _fit(function, low, high, count, m.dtype, unit)


@cache
def _fewest_terms(
    function: OnBalls, low: float, high: float, most: int, unit: OnBalls | None, error: float
) -> int:
    t = (low + high) / 2 + (high - low) / 2 * (1 - 2.0**-20) * deferred.chebyshev_points(4 * most + 8)
    with deferred.precision(320):
        value, size = (
            deferred.with_excess([f(deferred.arb(x)) for x in t.tolist()])[0]
            for f in (function, unit or function)
        )
    errors = deferred.errors_by_length(t, value, 1 / abs(size), range(most))
    return next((count for count, each in enumerate(errors, 1) if each <= error), most)


@cache
def _fit(
    function: OnBalls, low: float, high: float, terms: int, dtype: DType, unit: OnBalls | None
) -> tuple[float, ...]:
    return tuple(deferred.fit(function, low, high, range(terms), dtype, unit))


def pieces(m: Machine, constant: Fraction, count: int, spare_bits: int = 0) -> list[float]:
    """Floats that sum to `constant`. All but the last end in `spare_bits` zeros, for exact products."""
    parts = []
    for _ in range(count - 1):
        parts.append(m.dtype.decode(m.dtype.encode(constant) >> spare_bits << spare_bits))
        constant -= Fraction(parts[-1])
    return [*parts, m.dtype.round(constant)]


def less_multiple(m: Machine, x: Node, n: Node, parts: list[float]) -> Node:
    """x - n * sum(parts), a part at a time, so that the leading ones cancel exactly."""
    for part in parts:
        x = m.fma(n, -part, x)
    return x


def spelled(name: str, *others: str, without: str = "") -> tuple[str, ...]:
    """`name` in each of the usual modules that has it, and the other spellings."""
    return (*(f"{module}.{name}" for module in _MODULES if module not in without.split()), *others)


def argument(node: Node, function: Function) -> Node | None:
    """`u`, if the node is `function(u)`."""
    return node.args[0] if node.op is Op.CALL and node.value is function else None


def raised(base: Node, exponent: int) -> Node:
    """A positive integer power, by squaring."""
    result = const(1, base.dtype)
    for bit in f"{exponent:b}":
        result = result * result * base if bit == "1" else result * result
    return result


def mirrored(x: Node) -> Node:
    """abs(x) with a slope of 1 at 0, so that a framework can differentiate a definition there."""
    return select(x < 0, -x, x)


def positive_part(m: Machine, x: Node) -> Node:
    """max(x, 0), which is a constant where x is known not to be positive."""
    return m.const(0) if m.range(x).high <= 0 else m.clamp(x, 0)


def signed(size: Node, x: Node) -> Node:
    """The value of an odd function, from its value at `mirrored(x)`."""
    return select(x < 0, -size, size)


def monotone(
    exact: OnBalls, first: float, last: float, start: float = -INF, end: float = INF
) -> Callable[[Range], Range]:
    """The range rule of a function that goes from `first` at `start` to `last` at `end`."""

    def rule(span: Range) -> Range:
        ends = [_at(exact, span.low, start, end, first), _at(exact, span.high, start, end, last)]
        return widened(min(ends), max(ends), Range(min(first, last), max(first, last)))

    return rule


def _at(exact: OnBalls, x: float, start: float, end: float, otherwise: float) -> float:
    if not start < x < end:
        return otherwise
    with deferred.precision(64):
        ball = exact(deferred.arb(x))
    return float(ball) if ball.is_finite() else otherwise


def widened(low: float, high: float, limits: Range) -> Range:
    """An interval with room for the error of an expansion, which never goes beyond `limits`."""
    more, less, largest = 1 + 2.0**-20, 1 - 2.0**-20, math.nextafter(INF, 0)
    low, high = min(low * more, low * less, largest), max(high * more, high * less, -largest)
    return Range(max(low, limits.low), min(high, limits.high))


def even(rule: Callable[[Range], Range]) -> Callable[[Range], Range]:
    """The range rule of an even function, from that of its right half."""
    return lambda span: rule(abs(span))
