"""The hyperbolic functions and their inverses."""

from operator import methodcaller

from kgen.functions.common import (
    INF,
    LN2,
    Ball,
    coefficients,
    even,
    mirrored,
    monotone,
    signed,
    spelled,
)
from kgen.functions.exponential import exp, expm1, exponential, exponential_less_one
from kgen.functions.logarithm import log, log1p, logarithm_of_one_plus
from kgen.functions.logistic import decay
from kgen.functions.roots import hypot, rsqrt, sqrt
from kgen.ir.function import Function, condition, growth, slope
from kgen.ir.node import Node, select
from kgen.ir.ranges import Range
from kgen.targets.machine import Machine


def _tanh_ratio(m: Machine, x: Node) -> tuple[Node, Node]:
    """The numerator and denominator of tanh(x)."""
    flat = (m.dtype.fraction_bits + 5) * float(LN2) / 2
    size = m.clamp(m.magnitude(x), high=flat)
    growth = m.label(exponential_less_one(m, m.known(size + size, 0, 2 * flat)), "expm1(2 |argument|)")
    return m.times_sign(growth, x), growth + 2


def _tanh(m: Machine, x: Node) -> Node:
    numerator, denominator = _tanh_ratio(m, x)
    return numerator / denominator


def _coth(m: Machine, x: Node) -> Node:
    denominator, numerator = _tanh_ratio(m, x)
    return numerator / denominator


def _sech(m: Machine, x: Node) -> Node:
    small = decay(m, x)
    return m.clamp((small + small) / m.fma(small, small, 1), high=1)


def _halves(m: Machine, x: Node) -> tuple[Node, Node]:
    """exp(|x|) / 2 and exp(-|x|) / 2."""
    large = m.label(exponential(m, m.magnitude(x), gain=0.5), "exp(|argument|) / 2")
    return large, 0.25 / large


def _sinh_tail(square: Ball) -> Ball:
    return (square.sqrt().sinh() / square.sqrt() - 1) / square


def _sinh(m: Machine, x: Node) -> Node:
    large, small = _halves(m, x)
    square = x * x
    near = m.fma(x * square, m.polynomial(square, coefficients(m, _sinh_tail, 0, 1, (4, 7))), x)
    return near if m.range(x).within(-1, 1) else select(square < 1, near, m.times_sign(large - small, x))


def _cosh(m: Machine, x: Node) -> Node:
    large, small = _halves(m, x)
    return large + small


def _area(m: Machine, size: Node, excess: Node) -> Node:
    """log1p(excess), or log(2 * size) where they are equal and `excess` may have overflowed."""
    huge = size > 2.0 ** (m.dtype.fraction_bits + 4)
    return logarithm_of_one_plus(m, select(huge, size, excess), doublings=select(huge, 1, 0))


def _asinh(m: Machine, x: Node) -> Node:
    size = m.magnitude(x)
    return m.times_sign(_area(m, size, size + x * x / (1 + m.sqrt(m.fma(x, x, 1)))), x)


def _acosh(m: Machine, x: Node) -> Node:
    above = x - 1
    return _area(m, x, above + m.sqrt(m.fma(above, abs(above), above + above)))


def _atanh(m: Machine, x: Node) -> Node:
    size = m.magnitude(x)
    return logarithm_of_one_plus(m, (size + size) / (1 - size)) * m.times_sign(0.5, x)


def _half_exp(x: Node) -> Node:
    """exp(|x|) / 2 as a formula that does not overflow early."""
    root = exp(mirrored(x) / 2)
    return root * (root / 2)


def _tanh_definition(x: Node) -> Node:
    fall = expm1(-2 * mirrored(x))
    return signed(-fall / (2 + fall), x)


def _asinh_definition(x: Node) -> Node:
    size = mirrored(x)
    far = log(size) + log1p(sqrt(1 + 1 / size / size))
    return signed(select(size > 2, far, log1p(size + x * x / (1 + sqrt(1 + x * x)))), x)


def _acosh_definition(x: Node) -> Node:
    near = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))
    return select(x > 2, log(x) + log1p(sqrt(1 - 1 / x / x)), near)


def _coth_range(span: Range) -> Range:
    return Range(1 if span.low > 0 else -INF, -1 if span.high < 0 else INF)


sinh: Function = Function(
    "sinh",
    exact=methodcaller("sinh"),
    partials=lambda x: (cosh(x),),
    expand=_sinh,
    range=monotone(methodcaller("sinh"), -INF, INF),
    spellings=spelled("sinh"),
    definition=lambda x: signed(_half_exp(x) * -expm1(-2 * mirrored(x)), x),
    parity=-1,
    sensitivity=(
        (
            condition(lambda m, y, x: abs(x) + 1),
            slope(lambda m, y, x: abs(y) + 1, reach=lambda m, y, x: m.const(1)),
        ),
    ),
)

cosh: Function = Function(
    "cosh",
    exact=methodcaller("cosh"),
    partials=lambda x: (sinh(x),),
    expand=_cosh,
    range=even(monotone(methodcaller("cosh"), 1, INF, start=0)),
    spellings=spelled("cosh"),
    definition=lambda x: _half_exp(x) * (1 + exp(-2 * mirrored(x))),
    parity=1,
    sensitivity=((growth(1),),),
)

tanh: Function = Function(
    "tanh",
    exact=methodcaller("tanh"),
    partials=lambda x: (sech(x) * sech(x),),
    expand=_tanh,
    range=monotone(methodcaller("tanh"), -1, 1),
    spellings=spelled("tanh", "torch.nn.functional.tanh", "jax.nn.tanh"),
    definition=_tanh_definition,
    parity=-1,
    sensitivity=(
        (
            condition(1),
            slope(1),
        ),
    ),
)

coth: Function = Function(
    "coth",
    exact=methodcaller("coth"),
    partials=lambda x: (-((1 / sinh(x)) * (1 / sinh(x))),),
    expand=_coth,
    range=_coth_range,
    spellings=("sympy.coth",),
    definition=lambda x: 1 / tanh(x),
    parity=-1,
    sensitivity=((condition(1),),),
)

sech: Function = Function(
    "sech",
    exact=methodcaller("sech"),
    partials=lambda x: (-(sech(x) * tanh(x)),),
    expand=_sech,
    range=even(monotone(methodcaller("sech"), 1, 0, start=0)),
    spellings=("sympy.sech",),
    definition=lambda x: 2 * exp(-mirrored(x)) / (1 + exp(-mirrored(x)) * exp(-mirrored(x))),
    parity=1,
    sensitivity=((growth(1),),),
)

asinh = Function(
    "asinh",
    exact=methodcaller("asinh"),
    partials=lambda x: (1 / hypot(x, 1),),
    expand=_asinh,
    range=monotone(methodcaller("asinh"), -INF, INF),
    spellings=spelled("asinh", "numpy.arcsinh", "torch.arcsinh", "jax.numpy.arcsinh"),
    definition=_asinh_definition,
    parity=-1,
    sensitivity=(
        (
            condition(1),
            slope(1),
        ),
    ),
)

acosh = Function(
    "acosh",
    exact=methodcaller("acosh"),
    partials=lambda x: (rsqrt(x - 1) * rsqrt(x + 1),),
    expand=_acosh,
    range=monotone(methodcaller("acosh"), 0, INF, start=1),
    undefined=lambda x: x < 1,
    spellings=spelled("acosh", "numpy.arccosh", "torch.arccosh", "jax.numpy.arccosh"),
    definition=_acosh_definition,
    sensitivity=(
        (
            slope(
                lambda m, y, x: m.inverse_root_bound(x - 1) * m.inverse_root_bound(x + 1),
                reach=lambda m, y, x: x - 1,
            ),
        ),
    ),
)

atanh = Function(
    "atanh",
    exact=methodcaller("atanh"),
    partials=lambda x: (1 / ((1 - x) * (1 + x)),),
    expand=_atanh,
    range=monotone(methodcaller("atanh"), -INF, INF, start=-1, end=1),
    undefined=lambda x: abs(x) > 1,
    spellings=spelled("atanh", "numpy.arctanh", "torch.arctanh", "jax.numpy.arctanh"),
    definition=lambda x: signed(log1p(2 * mirrored(x) / (1 - mirrored(x))) / 2, x),
    parity=-1,
    sensitivity=((slope(lambda m, y, x: m.inverse_bound(1 - abs(x)), reach=lambda m, y, x: 1 - abs(x)),),),
)
