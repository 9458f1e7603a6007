"""x**p and exp2."""

import math
from fractions import Fraction

from kgen.functions import deferred
from kgen.functions.common import INF, LN2, Ball, coefficients, monotone, spelled, undefined_ball
from kgen.functions.exponential import exp, exponential
from kgen.functions.logarithm import log, log1p_reduced
from kgen.functions.steps import floor
from kgen.ir.function import Function, condition, growth
from kgen.ir.node import Node, equal, isnan, select
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine


def _exact_exp2(x: Ball) -> Ball:
    return deferred.arb(2) ** x


def _exact(x: Ball, p: Ball) -> Ball:
    if not (x.is_finite() and p.is_finite()):
        return undefined_ball()
    if x > 0:
        return x**p
    if p.is_zero():
        return deferred.arb(1)
    if x.is_zero():
        return x if p > 0 else undefined_ball()
    if not p.is_integer():
        return undefined_ball()
    if x < 0:
        return (-x) ** p * (1 if (p / 2).is_integer() else -1)
    return deferred.arb(0, (x.abs_upper() ** p).abs_upper()) if p > 0 else undefined_ball()


def _partials(x: Node, p: Node) -> tuple[Node | None, Node | None]:
    if p.number is not None:
        return (p * power(x, p - 1) if p.number else None), None
    if x.number is not None and x.number > 0:
        return None, power(x, p) * log(x)
    # Subtracting 1 from a small exponent would round away most of it.
    by_x = select((abs(p) < 0.5) & (abs(x) > 0), p * power(x, p) / x, p * power(x, p - 1))
    return select(abs(p) > 0, by_x, 0), select((abs(x) > 0) | (p < 0), power(x, p) * log(x), 0)


def _series_tail(square: Ball) -> Ball:
    s = square.sqrt()
    return (s.atanh() / s - 1 - square / 3) / (square * square)


def log2_of_mantissa(m: Machine, mantissa: Node) -> Pair:
    """With a dozen extra bits, as 2 atanh(s) / log(2)."""
    s = Pair.of(m, mantissa - 1).over(Pair.of(m, mantissa).plus(1))
    square = s.times(s)
    tail = square.high * m.polynomial(square.high, coefficients(m, _series_tail, 0, 0.02944, (3, 7)))
    return s.times(square).times(Pair.of(m, tail).plus(Fraction(1, 3))).plus(s).times(2 / LN2)


def _power_of_size(m: Machine, size: Node, p: Node) -> tuple[Node, Node]:
    """size**p, and its logarithm to base 2."""
    n, mantissa = m.decompose(size)
    # An error in the mantissa's logarithm counts p times over, as does one in x itself.
    if m.relaxed or m.range(p).within(-1.5, 1.5):
        fraction, rest = log1p_reduced(m, mantissa - 1) * (1 / LN2), m.const(0)
    else:
        precise = log2_of_mantissa(m, mantissa)
        fraction, rest = precise.high, precise.low
    high = m.label(n + fraction, "log2 of the base")
    exponent, error = m.product(p, high)
    error = m.fma(p, (n - high) + fraction + rest, error)
    error = select(abs(exponent) < 2 * m.dtype.bias, error, 0)
    return exponential(m, exponent, binary=True, low=error), exponent


def _expand(m: Machine, x: Node, p: Node) -> Node:
    if p.number is not None and math.isfinite(p.number) and p.number:
        if p.number % 1:
            return _power_of_size(m, x, p)[0]
        size = _power_of_size(m, m.magnitude(x), p)[0]
        return m.times_sign(size, x) if p.number % 2 else size
    size, exponent = _power_of_size(m, m.magnitude(x), p)
    # The exponent is 0 * inf just where the result is 1.
    slow, unusual = select(isnan(exponent) & ~(isnan(x) | isnan(p)), 1, size), isnan(exponent)
    if m.range(x).low < 0:
        even = equal(m.round(p * 0.5) * 2, p)
        slow = select(x < 0, select(even, slow, select(equal(m.round(p), p), -slow, math.nan)), slow)
        unusual = unusual | (x < 0)
    return m.rarely(unusual, slow, size)


def _range(x: Range, p: Range) -> Range:
    fixed = p.low == p.high and math.isfinite(p.low)
    if x.low > 0 or (x.low == 0 and p.low >= 0) or (fixed and p.low % 2 != 1):
        return Range(0, 1 if x.within(-1, 1) and p.low >= 0 else INF)
    return Range()


def _undefined(x: Node, p: Node) -> Node:
    return (x < 0) & (floor(p) < p)


def _definition(x: Node, p: Node) -> Node:
    size = select(abs(p) > 0, select((abs(x) > 0) | (p < 0), exp(p * log(abs(x))), 0), 1)
    negative = select(floor(p) < p, math.nan, select(floor(p / 2) < p / 2, -size, size))
    return select(x < 0, negative, size)


def _by_exponent(m: Machine, y: Node, x: Node, p: Node) -> Node:
    """|log(y)|, or NaN below 0, where an error in the exponent decides whether there is a result at all."""
    octaves = abs(m.decompose(y)[0]) + 0.5
    return select(x < 0, math.nan, m.clamp(octaves, high=2 * m.dtype.bias)) * float(LN2)


_SENSITIVITY = (condition(lambda m, y, x, p: abs(p)),), (condition(_by_exponent),)

exp2: Function = Function(
    "exp2",
    exact=_exact_exp2,
    partials=lambda x: (log(2) * exp2(x),),
    expand=lambda m, x: exponential(m, x, binary=True),
    range=monotone(_exact_exp2, 0, INF),
    spellings=spelled(
        "exp2", "sympy.codegen.cfunctions.exp2", "scipy.special.exp2", "torch.special.exp2", without="sympy"
    ),
    definition=lambda x: exp(log(2) * x),
    sensitivity=((growth(0.7),),),
)

power: Function = Function(
    "power",
    exact=_exact,
    partials=_partials,
    expand=_expand,
    range=_range,
    undefined=_undefined,
    spellings=spelled("pow", "sympy.Pow", "numpy.power", "jax.numpy.power", without="sympy"),
    definition=_definition,
    error=3,
    sensitivity=_SENSITIVITY,
    relaxes=lambda is_rounded: True,
    arity=2,
)

# For the compiler's own use. It is NaN below 0, and so needs none of the cases of `power`.
positive_power: Function = Function(
    "positive_power",
    exact=lambda x, p: undefined_ball() if x < 0 else _exact(x, p),
    partials=lambda x, p: (p * positive_power(x, p) / x, positive_power(x, p) * log(x)),
    expand=lambda m, x, p: _power_of_size(m, x, p)[0],
    range=lambda x, p: Range(0, INF),
    undefined=lambda x, p: x < 0,
    definition=lambda x, p: exp(p * log(x)),
    error=3,
    sensitivity=_SENSITIVITY,
    relaxes=lambda is_rounded: True,
    arity=2,
)
