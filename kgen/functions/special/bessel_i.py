"""i0 and i1, and the same without their exponential factor."""

import math
from functools import partial

from kgen.functions.common import INF, Ball, OnBalls, even, mirrored, monotone
from kgen.functions.exponential import exp, exponential
from kgen.functions.logarithm import log, log1p, logarithm_of_one_plus
from kgen.functions.roots import sqrt
from kgen.functions.special.approximation import as_formula
from kgen.functions.special.bessel_series import FirstKind
from kgen.functions.special.common import in_libraries, in_pairs, over_argument, special
from kgen.functions.special.fitted import HalfLine
from kgen.functions.special.identities import of_logarithm, of_ratio
from kgen.functions.special.midpoints import with_growth, with_slope
from kgen.ir.function import Function, condition, growth, slope
from kgen.ir.node import Node, select
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

_LINE = HalfLine(3.0625)  # a square, so that i0e(0) is exact
_SERIES_TO = 4
_OVERFLOWN = 720
_HEADROOM = 8  # exp(x) overflows before I does, and exp(x - this) does not


def _exact_ie(order: int) -> OnBalls:
    def at(x: Ball) -> Ball:
        return abs(x).bessel_i(order, scaled=True) * x.sgn() ** order

    return with_slope(at, lambda a: (1 + a) ** -1.5)


def _exact_i(order: int) -> OnBalls:
    """I(x) / x**order grows no faster than exp(|x|)."""
    level = with_growth(lambda x: x.bessel_i(order) / x**order if x != 0 else x + 0.5**order, lambda a: 1)
    return lambda x: level(x) * x**order


# i0e(|x|) - i1e(|x|) is Kummer's function M(3/2, 2, -2 |x|).
_exact_gap = with_growth(lambda x: (-2 * abs(x)).hypgeom_1f1(1.5, 2), lambda a: 3 / (1 + a))


def _exact_log_i0(x: Ball) -> Ball:
    if abs(x) > 1:
        return abs(x) + _exact_ie(0)(x).log()
    quarter = x * x / 4
    return (quarter * quarter.hypgeom([1], [2, 2])).log1p()


# Each is levelled by a power of a + knee, so that it has a limit at infinity.
_I0E = _LINE.table(lambda a: _exact_ie(0)(a) * (a + _LINE.knee).sqrt())
_I1E = _LINE.table(lambda a: _exact_ie(1)(a) * (a + _LINE.knee) ** 1.5 / a)
_GAP = _LINE.table(lambda a: _exact_gap(a) * (a + _LINE.knee) ** 1.5)
_NEAR = [FirstKind(_exact_i(order), order, _SERIES_TO) for order in (0, 1)]


def _ie(order: int, m: Machine, x: Node) -> Node:
    a = m.magnitude(x)
    q, root = _LINE(m, a), m.sqrt(a + _LINE.knee)
    return m.times_sign(_I1E.times(m, q, q) / root, x) if order else _I0E(m, q) / root


def _ie_pair(order: int, m: Machine, x: Pair) -> Pair:
    shifted = abs(x) + _LINE.knee
    q, root = abs(x) / shifted, in_pairs(sqrt, shifted)
    return _I1E.in_pairs(q).times(x / shifted) / root if order else _I0E.in_pairs(q) / root


def _gap(m: Machine, x: Node) -> Node:
    a = m.magnitude(x)
    return _GAP(m, _LINE(m, a)) / m.sqrt(a + _LINE.knee) / (a + _LINE.knee)


def _i(order: int, m: Machine, x: Node) -> Node:
    a = m.magnitude(x)
    power = exponential(m, m.known(m.clamp(a, high=_OVERFLOWN) - _HEADROOM, -_HEADROOM, _OVERFLOWN))
    far = power * (_ie(order, m, x) * math.exp(_HEADROOM))
    far = select(a > _OVERFLOWN, m.times_sign(INF, x) if order else INF, far)
    return select(a < _SERIES_TO, _NEAR[order](m, x), far)


def _log_i0(m: Machine, x: Node) -> Node:
    """One logarithm serves the series and the scaled function, whose reciprocal is above 1."""
    a = m.magnitude(x)
    near, q = a < _SERIES_TO, _LINE(m, a)
    reciprocal = m.sqrt(m.clamp(a, high=m.dtype.max) + _LINE.knee) / _I0E(m, q)
    logarithm = logarithm_of_one_plus(m, m.known(select(near, _NEAR[0].excess(m, x), reciprocal - 1), 0, INF))
    return select(near, logarithm, a - logarithm)


def _quotient(m: Machine, x: Node) -> Node:
    a = m.magnitude(x)
    return _I1E(m, _LINE(m, a)) / m.sqrt(a + _LINE.knee) / (a + _LINE.knee)


def _i1_slope(x: Node) -> Node:
    """The first form is smooth at 0, and the second is not inf - inf where it overflows."""
    near, far = i0(x) - over_argument(i1, x, 0.5), i0(x) * (1 - _quotient_record(x) / i0e(x))
    return select(abs(x) < 16, near, far)


def _quotient_slope(x: Node) -> Node:
    return select(abs(x) > 0, (_gap_record(x) - 2 * _quotient_record(x)) / x, 0)


def _i0e_slope(x: Node) -> Node:
    return select(x < 0, _gap_record(x), select(x > 0, -_gap_record(x), 0))


def _gap_slope(x: Node) -> Node:
    right = _quotient_record(x) - 2 * _gap_record(x)
    return select(x < 0, -right, select(x > 0, right, 0))


i0e: Function = special(
    "i0e",
    partial(_ie, 0),
    exact=_exact_ie(0),
    partials=lambda x: (_i0e_slope(x),),
    range=even(monotone(_exact_ie(0), 1, 0, start=0)),
    spellings=in_libraries("i0e", "jax.lax.bessel_i0e"),
    expand_pair=partial(_ie_pair, 0),
    error=4.5,
    sensitivity=((condition(0.61), growth(1)),),
    parity=1,
)

i1e: Function = special(
    "i1e",
    partial(_ie, 1),
    exact=_exact_ie(1),
    partials=lambda x: (_gap_record(x) - _quotient_record(x),),
    range=lambda span: Range(-0.22 * (span.low < 0), 0.22 * (span.high > 0)),
    spellings=in_libraries("i1e", "jax.lax.bessel_i1e"),
    expand_pair=partial(_ie_pair, 1),
    error=5.5,
    sensitivity=((condition(1), slope(0.5)),),
    parity=-1,
)

_gap_record: Function = special(
    "i0e_less_i1e",
    _gap,
    exact=_exact_gap,
    partials=lambda x: (_gap_slope(x),),
    range=lambda span: Range(0, 1.001),
    definition=lambda x: i0e(x) - i1e(mirrored(x)),
    approximation=as_formula(_gap),
    error=6.5,
    sensitivity=((condition(1.8), growth(1.5)),),
    parity=1,
)

# i1e(x) / x has a kink at 0, so no series serves it there.
_quotient_record: Function = special(
    "i1e_over_x",
    _quotient,
    exact=lambda x: x + 0.5 if x == 0 else _exact_ie(1)(x) / x,
    partials=lambda x: (_quotient_slope(x),),
    range=lambda span: Range(0, 0.501),
    definition=lambda x: over_argument(i1e, x, 0.5),
    approximation=as_formula(_quotient),
    error=6.5,
    sensitivity=((condition(1.7), growth(1)),),
    parity=1,
)

log_i0: Function = special(
    "log_i0",
    _log_i0,
    exact=_exact_log_i0,
    partials=lambda x: (i1e(x) / i0e(x),),
    range=even(monotone(_exact_log_i0, 0, INF, start=0)),
    definition=lambda x: mirrored(x) + log(i0e(x)),
    approximation=lambda x: select(
        abs(x) < _SERIES_TO, log1p(as_formula(_NEAR[0].excess)(x)), mirrored(x) + log(i0e(x))
    ),
    error=7,
    sensitivity=((condition(2), slope(1)),),
    parity=1,
)

i0: Function = special(
    "i0",
    partial(_i, 0),
    exact=_exact_i(0),
    partials=lambda x: (i1(x),),
    range=even(monotone(_exact_i(0), 1, INF, start=0)),
    spellings=in_libraries("i0", "numpy.i0", "torch.i0"),
    definition=lambda x: exp(mirrored(x)) * i0e(x),
    error=7,
    sensitivity=((growth(1),),),
    parity=1,
    rewrites=(of_logarithm(lambda: i0, log_i0), of_ratio(lambda: {i0: i0e, i1: i1e})),
)

i1: Function = special(
    "i1",
    partial(_i, 1),
    exact=_exact_i(1),
    partials=lambda x: (_i1_slope(x),),
    range=monotone(_exact_i(1), -INF, INF),
    spellings=in_libraries("i1"),
    definition=lambda x: exp(mirrored(x)) * i1e(x),
    error=7.5,
    sensitivity=((condition(lambda m, y, x: abs(x) + 1),),),
    parity=-1,
)
