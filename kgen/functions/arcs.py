"""The inverse trigonometric functions."""

from operator import methodcaller

from kgen.functions import deferred
from kgen.functions.common import PI, Ball, coefficients, monotone, signed, spelled, undefined_ball
from kgen.functions.roots import hypot, rsqrt, sqrt
from kgen.functions.trigonometric import pi, sin_cos_pair
from kgen.ir.function import Function, condition, slope
from kgen.ir.node import Node, equal, select
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

_QUARTER_TURN = 1.5707964  # rounded up, as it is in float32


def _atan_tail(square: Ball) -> Ball:
    return (square.sqrt().atan() / square.sqrt() - 1) / square


def _asin_tail(square: Ball) -> Ball:
    return (square.sqrt().asin() / square.sqrt() - 1) / square


def _tail_unit(square: Ball) -> Ball:
    return 1 / square


def _atan_up_to_one(m: Machine, t: Node) -> Node:
    square = t * t
    return m.fma(t * square, m.polynomial(square, coefficients(m, _atan_tail, 0, 1, (8, 20), _tail_unit)), t)


def _atan(m: Machine, x: Node) -> Node:
    if m.range(x).within(-1, 1):
        return _atan_up_to_one(m, x)
    size = m.magnitude(x)
    steep = size > 1
    angle = _atan_up_to_one(m, select(steep, 1 / size, size))
    return m.times_sign(select(steep, PI / 2 - angle, angle), x)


def _atan_pair(m: Machine, x: Pair) -> Pair:
    """The plain result, and the small angle that is left."""
    guess = _atan(m, x.high)
    sine, cosine = sin_cos_pair(m, Pair.of(m, guess))
    x = Pair.select(abs(x.high) > 2.0**120, Pair.of(m, m.times_sign(2.0**120, x.high)), x)
    return Pair(m, guess, (x.times(cosine) - sine).high / m.fma(x.high, sine.high, cosine.high)).normalized()


def _exact_atan2(y: Ball, x: Ball) -> Ball:
    is_decided = x > 0 or y > 0 or y < 0 or (y.is_zero() and x <= 0)
    return deferred.arb.atan2(y, x) if is_decided else undefined_ball()


def _atan2(m: Machine, y: Node, x: Node) -> Node:
    rise, run = abs(y), abs(x)
    steep = rise > run
    ratio = select(steep, run, rise) / select(steep, rise, run)
    ratio = select(equal(rise, run), select(run > 0, 1, 0), ratio)  # 0 / 0 and inf / inf
    angle = _atan_up_to_one(m, ratio)
    angle = select(steep, PI / 2 - angle, angle)
    return m.times_sign(select(m.times_sign(1, x) < 0, PI - angle, angle), y)


def _atan2_definition(y: Node, x: Node) -> Node:
    flat = select(abs(x) > 0, atan(y / x), 0) + select(x < 0, signed(pi(), y), 0)
    return select(abs(y) > abs(x), signed(pi() / 2, y) - atan(x / y), flat)


def _folded_asin(m: Machine, x: Node) -> tuple[Node, Node]:
    """Whether |x| > 1/2; there acos(|x|) / 2, and elsewhere asin(|x|)."""
    size = m.magnitude(x)
    outer = size > 0.5
    square = select(outer, m.fma(size, -0.5, 0.5), x * x)
    t = select(outer, m.sqrt(square), size)
    tail = m.polynomial(square, coefficients(m, _asin_tail, 0, 0.25, (5, 12), _tail_unit))
    return outer, m.fma(t * square, tail, t)


def _asin(m: Machine, x: Node) -> Node:
    outer, angle = _folded_asin(m, x)
    return m.times_sign(select(outer, m.fma(angle, -2, PI / 2), angle), x)


def _acos(m: Machine, x: Node) -> Node:
    outer, angle = _folded_asin(m, x)
    angle = m.times_sign(angle, x)
    return select(outer, m.fma(angle, 2, select(x < 0, PI, 0)), PI / 2 - angle)


def _acos_definition(x: Node) -> Node:
    return select(x < 0, pi() / 2 - asin(x), 2 * atan(sqrt((1 - x) / (1 + x))))


_BESIDE_THE_ENDS = slope(lambda m, y, x: m.inverse_root_bound(1 - abs(x)), reach=lambda m, y, x: 1 - abs(x))

atan = Function(
    "atan",
    exact=methodcaller("atan"),
    partials=lambda x: (1 / (1 + x * x),),
    expand=_atan,
    expand_pair=_atan_pair,
    range=monotone(methodcaller("atan"), -_QUARTER_TURN, _QUARTER_TURN),
    spellings=spelled("atan", "numpy.arctan", "torch.arctan", "jax.numpy.arctan"),
    parity=-1,
    sensitivity=(
        (
            condition(1),
            slope(1),
        ),
    ),
)

atan2 = Function(
    "atan2",
    exact=_exact_atan2,
    partials=lambda y, x: (x / hypot(x, y) / hypot(x, y), -(y / hypot(x, y) / hypot(x, y))),
    expand=_atan2,
    range=lambda y, x: Range(-2 * _QUARTER_TURN, 2 * _QUARTER_TURN),
    spellings=spelled("atan2", "numpy.arctan2", "torch.arctan2", "jax.numpy.arctan2"),
    definition=_atan2_definition,
    arity=2,
    jumps=True,
    error=4,
    sensitivity=2 * ((condition(1),),),
)

asin = Function(
    "asin",
    exact=methodcaller("asin"),
    partials=lambda x: (rsqrt((1 - x) * (1 + x)),),
    expand=_asin,
    range=monotone(methodcaller("asin"), -_QUARTER_TURN, _QUARTER_TURN, start=-1, end=1),
    undefined=lambda x: abs(x) > 1,
    spellings=spelled("asin", "numpy.arcsin", "torch.arcsin", "jax.numpy.arcsin"),
    definition=lambda x: 2 * atan(x / (1 + sqrt((1 - x) * (1 + x)))),
    parity=-1,
    sensitivity=((_BESIDE_THE_ENDS,),),
)

acos = Function(
    "acos",
    exact=methodcaller("acos"),
    partials=lambda x: (-rsqrt((1 - x) * (1 + x)),),
    expand=_acos,
    range=monotone(methodcaller("acos"), 2 * _QUARTER_TURN, 0, start=-1, end=1),
    undefined=lambda x: abs(x) > 1,
    spellings=spelled("acos", "numpy.arccos", "torch.arccos", "jax.numpy.arccos"),
    definition=_acos_definition,
    sensitivity=((_BESIDE_THE_ENDS,),),
)
