"""Functions with jumps: rounding, signs and the remainder."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from kgen.functions import deferred
from kgen.functions.common import INF, Ball, mirrored, signed, spelled, undefined_ball
from kgen.ir.dtypes import DType
from kgen.ir.function import Function
from kgen.ir.kernel import Kernel, Subroutine
from kgen.ir.node import Node, apply, const, equal, isnan, maximum, select, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.ir.target import Target
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine


def _decided(ball: Ball) -> Ball:
    return ball if ball.is_exact() else undefined_ball()


def _exact_floor(x: Ball) -> Ball:
    return x if x.is_integer() else _decided(x.floor())


def _exact_trunc(x: Ball) -> Ball:
    if abs(x) < 1:
        return deferred.arb(0)
    return _exact_floor(x) if x > 0 else -_exact_floor(-x)


def _exact_round(x: Ball) -> Ball:
    if x.is_integer():
        return x
    return 2 * _exact_floor(x / 2 + 0.5) if (2 * x).is_integer() else _exact_floor(x + 0.5)


def _exact_sign(x: Ball) -> Ball:
    return _decided(x.sgn()) if x.is_finite() else undefined_ball()


def _exact_copysign(x: Ball, y: Ball) -> Ball:
    return abs(x) if y >= 0 else -abs(x) if y < 0 else undefined_ball()


def _whole_range(span: Range) -> Range:
    low, high = span.low, span.high
    return Range(
        math.floor(low) if math.isfinite(low) else low, math.ceil(high) if math.isfinite(high) else high
    )


def _trunc(m: Machine, x: Node) -> Node:
    return m.times_sign(m.floor(abs(x)), x)


def _round_definition(x: Node) -> Node:
    below = floor(x)
    odd = floor(x / 2) * 2 < below
    return below + select((x - below > 0.5) | ((x - below >= 0.5) & odd), 1, 0)


def _floor_pair(m: Machine, x: Pair) -> Pair:
    whole = m.floor(x.high)
    return Pair(m, whole, select(whole < x.high, 0, m.floor(x.low))).normalized()


def _digit_bits(m: Machine) -> int:
    """Of a quotient whose product with the divisor is exact as a pair."""
    return m.dtype.fraction_bits - 3 if m.target.has(Op.FMA) else m.dtype.fraction_bits // 2 - 2


def _one_digit(m: Machine, x: Node, y: Node) -> Node:
    """x less a multiple of y, which leaves a digit fewer in the quotient."""
    power = apply(Op.BIT_AND, x, m.const(INF)) * 2.0 ** (1 - _digit_bits(m))
    divisor = maximum(m.decompose(abs(y))[1] * power, abs(y))  # y times a power of two
    return select(abs(x) < abs(y), x, m.remainder(x, _trunc(m, x / divisor), divisor))


@cache
def _long_division(dtype: DType, target: Target) -> Subroutine:
    """A remainder of either sign, in as many digits as the largest quotient has."""
    m, (x, y) = Machine(dtype, target), (var(name, dtype) for name in "xy")
    digit = Subroutine(f"one_digit{dtype.bits}", Kernel((x, y), (_one_digit(m, x, y),), dtype, target))
    rest = x
    for _ in range((2 * dtype.bias + dtype.fraction_bits) // (_digit_bits(m) - 3) + 3):
        rest = digit(rest, y)
    rest = select(equal(y, 0), math.nan, rest)
    return Subroutine(f"long_division{dtype.bits}", Kernel((x, y), (rest,), dtype, target))


def _mod(m: Machine, x: Node, y: Node) -> Node:
    """Exact for any quotient, but for the last addition where the signs differ."""
    quotient = x / y
    fast = m.remainder(x, _trunc(m, quotient), y)
    usual = (abs(quotient) < 2.0 ** _digit_bits(m)) & (abs(fast) <= abs(y))
    remainder = m.rarely(~usual, _long_division(m.dtype, m.target)(x, y), fast)
    facing = remainder if m.range(y).low > 0 else m.times_sign(remainder, y)
    return select(facing < 0, remainder + y, remainder)


def _staircase(
    name: str,
    exact: Callable[[Ball], Ball],
    expand: Callable[[Machine, Node], Node],
    spellings: tuple[str, ...],
    definition: Callable[[Node], Node] | None = None,
    parity: int = 0,
) -> Function:
    return Function(
        name,
        exact,
        partials=lambda x: (None,),
        expand=expand,
        range=_whole_range,
        spellings=spellings,
        definition=definition,
        error=0,
        parity=parity,
        jumps=True,
    )


floor = replace(_staircase("floor", _exact_floor, Machine.floor, spelled("floor")), expand_pair=_floor_pair)

ceil = _staircase(
    "ceil",
    lambda x: -_exact_floor(-x),
    lambda m, x: -m.floor(-x),
    spelled("ceil", "sympy.ceiling", without="sympy"),
    definition=lambda x: -floor(-x),
)

trunc = _staircase(
    "trunc",
    _exact_trunc,
    _trunc,
    spelled("trunc", "numpy.fix", "torch.fix", without="sympy"),
    definition=lambda x: signed(floor(mirrored(x)), x),
    parity=-1,
)

round = _staircase(
    "round",
    _exact_round,
    Machine.round,
    spelled("round", "numpy.rint", "numpy.around", "jax.numpy.rint", without="math sympy"),
    definition=_round_definition,
    parity=-1,
)

sign = Function(
    "sign",
    exact=_exact_sign,
    partials=lambda x: (None,),
    expand=lambda m, x: select(abs(x) > 0, m.times_sign(1, x), x),
    range=lambda span: Range(*((end > 0) - (end < 0) for end in (min(span.low, 0), max(span.high, 0)))),
    spellings=spelled("sign", without="math"),
    definition=lambda x: select(x > 0, 1, select(x < 0, -1, 0)),
    parity=-1,
    jumps=True,
    error=0,
)

copysign: Function = Function(
    "copysign",
    exact=_exact_copysign,
    partials=lambda x, y: (sign(x) * copysign(1, y), None),
    expand=lambda m, x, y: select(isnan(y), y, m.times_sign(abs(x), y)),
    range=lambda x, y: Range(-abs(x).high, abs(x).high),
    spellings=spelled("copysign", without="sympy"),
    definition=lambda x, y: signed(abs(x), y),
    arity=2,
    jumps=True,
    error=0,
)

mod: Function = Function(
    "mod",
    exact=lambda x, y: x - y * _exact_floor(x / y),
    partials=lambda x, y: (const(1), -round((x - mod(x, y)) / y)),
    expand=_mod,
    range=lambda x, y: Range(min(y.low, 0), max(y.high, 0)),
    undefined=lambda x, y: equal(y, 0),
    spellings=("sympy.Mod", "numpy.mod", "numpy.remainder", "torch.remainder", "jax.numpy.mod"),
    definition=lambda x, y: x - y * floor(x / y),
    arity=2,
    periodic=True,
    jumps=True,
    error=1,
)
