"""sqrt, rsqrt, cbrt and hypot."""

import math
from fractions import Fraction
from operator import methodcaller

from kgen.functions import deferred
from kgen.functions.common import (
    INF,
    Ball,
    coefficients,
    mirrored,
    monotone,
    signed,
    spelled,
    widened,
)
from kgen.functions.exponential import exp
from kgen.functions.logarithm import log
from kgen.ir.function import Function, condition, slope
from kgen.ir.node import Node, maximum, minimum, select
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine


def _sqrt_pair(m: Machine, x: Pair) -> Pair:
    root = m.sqrt(x.high)
    return Pair(m, root, (m.remainder(x.high, root, root) + x.low) / (root + root)).normalized()


def _exact_cbrt(x: Ball) -> Ball:
    if x > 0 or x < 0:
        return x.sgn() * abs(x).root(3)
    return x if x.is_zero() or not x.is_finite() else deferred.arb(0, x.abs_upper().root(3).upper())


def _cbrt_near_one(f: Ball) -> Ball:
    return (1 + f).root(3)


def _cbrt(m: Machine, x: Node) -> Node:
    n, mantissa = m.decompose(m.magnitude(x))
    thirds = m.nearest(n, Fraction(1, 3), span=Range(-m.dtype.bias / 2, m.dtype.bias / 2))
    left = m.fma(thirds.value, -3, n)  # -1, 0 or 1
    cube = mantissa * m.polynomial(left, (1, 0.75, 0.25))
    up, down = 1.2599210498948732, 0.7937005259840998  # the cube roots of 2 and 1/2
    guess = m.polynomial(mantissa - 1, coefficients(m, _cbrt_near_one, -0.293, 0.4143, (5, 11)))
    guess = guess * m.polynomial(left, (1, (up - down) / 2, (up + down) / 2 - 1))
    root = m.label(m.fma(cube / (guess * guess) - guess, Fraction(1, 3), guess), "one Newton step")
    return select(abs(n) < INF, m.times_sign(m.scale(root, thirds), x), x)


def _exact_hypot(x: Ball, y: Ball) -> Ball:
    total = x * x + y * y
    return total.nonnegative_part().sqrt() if total.is_finite() else total


def _hypot(m: Machine, x: Node, y: Node) -> Node:
    total = m.fma(x, x, y * y)
    least = m.dtype.tiny / m.dtype.epsilon
    unusual = total > m.dtype.max
    if max(abs(m.range(x)).low, abs(m.range(y)).low) < math.sqrt(least):
        unusual = unusual | (total < least)
    far = 2.0 ** (m.dtype.bias * 3 // 4)
    gain = select(total < 1, far, 1 / far)
    x, y = x * gain, y * gain
    return m.rarely(unusual, m.sqrt(m.fma(x, x, y * y)) / gain, m.sqrt(total))


def _hypot_range(x: Range, y: Range) -> Range:
    x, y = abs(x), abs(y)
    return widened(max(x.low, y.low), x.high + y.high, Range(0, INF))


def _hypot_definition(x: Node, y: Node) -> Node:
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = select(small < large, small / large, 1)
    return large * sqrt(1 + ratio * ratio)


sqrt: Function = Function(
    "sqrt",
    exact=methodcaller("sqrt"),
    partials=lambda x: (0.5 / sqrt(x),),
    expand=Machine.sqrt,
    expand_pair=_sqrt_pair,
    range=monotone(methodcaller("sqrt"), 0, INF, start=0),
    undefined=lambda x: x < 0,
    spellings=spelled("sqrt"),
    sensitivity=((condition(0.5),),),
)

rsqrt: Function = Function(
    "rsqrt",
    exact=methodcaller("rsqrt"),
    partials=lambda x: (-0.5 * rsqrt(x) / x,),
    expand=lambda m, x: 1 / abs(m.sqrt(x)),
    range=monotone(methodcaller("rsqrt"), INF, 0, start=0),
    undefined=lambda x: x < 0,
    spellings=("torch.rsqrt", "jax.lax.rsqrt"),
    definition=lambda x: 1 / sqrt(x),
    sensitivity=((condition(0.5),),),
)

# SymPy's cbrt is left out: it is complex below 0.
cbrt: Function = Function(
    "cbrt",
    exact=_exact_cbrt,
    partials=lambda x: (Fraction(1, 3) / (cbrt(x) * cbrt(x)),),
    expand=_cbrt,
    range=monotone(_exact_cbrt, -INF, INF),
    spellings=spelled("cbrt", "scipy.special.cbrt", without="sympy torch"),
    definition=lambda x: select(abs(x) > 0, signed(exp(log(mirrored(x)) / 3), x), x),
    parity=-1,
    sensitivity=((condition(1 / 3),),),
)

hypot: Function = Function(
    "hypot",
    exact=_exact_hypot,
    partials=lambda x, y: tuple(select(hypot(x, y) > 0, side / hypot(x, y), 0) for side in (x, y)),
    expand=_hypot,
    range=_hypot_range,
    spellings=spelled("hypot", "sympy.codegen.cfunctions.hypot", without="sympy"),
    definition=_hypot_definition,
    arity=2,
    error=2.5,
    sensitivity=2 * ((condition(1), slope(1)),),
)
