"""erfcx, ndtr and log_ndtr: each is a bell times a slowly falling factor, which a table holds."""

from kgen.functions import deferred
from kgen.functions.common import INF, Ball, argument, monotone
from kgen.functions.exponential import exp, exponential
from kgen.functions.gaussian import erfc
from kgen.functions.logarithm import log, log1p
from kgen.functions.roots import sqrt
from kgen.functions.special.approximation import FormulaMachine, as_formula, call
from kgen.functions.special.common import in_libraries, pi_ball, special
from kgen.functions.special.fitted import HalfLine, Polynomial
from kgen.functions.special.identities import of_logarithm
from kgen.functions.special.midpoints import with_growth
from kgen.functions.trigonometric import pi
from kgen.ir.function import Function, Sensitivity, condition, growth
from kgen.ir.node import Node, select
from kgen.ir.ops import Op
from kgen.targets.machine import Machine

ROOT_OF_TWO_PI = 2.5066282746310007
_LINE = HalfLine(3)
_NEAR_ZERO = 0.4375  # the middle of an interval that starts at 0
_ASYMPTOTIC_FROM = 2**10  # in balls, where the bell's exponent would take up the precision


def _tricomi(a: float, x: Ball) -> Ball:
    """U(a, 1/2, x**2) / sqrt(pi)."""
    return with_growth(lambda x: (x * x).hypgeom_u(a, 0.5), lambda least: 2 * a / least)(x) / pi_ball().sqrt()


def _exact_erfcx(x: Ball) -> Ball:
    if x > _ASYMPTOTIC_FROM:
        return _tricomi(0.5, x)
    return x.erfc() * (x * x).exp()


def _exact_erfcx_slope(x: Ball) -> Ball:
    if x > _ASYMPTOTIC_FROM:
        return -_tricomi(1, x)
    return 2 * x * _exact_erfcx(x) - 2 / pi_ball().sqrt()


def exact_scaled_tail(a: Ball) -> Ball:
    """ndtr(-a) exp(a**2 / 2)."""
    return _exact_erfcx(a / deferred.arb(2).sqrt()) / 2


def _exact_ndtr(x: Ball) -> Ball:
    return erfc.exact(-x / deferred.arb(2).sqrt()) / 2


def _exact_log_ndtr(x: Ball) -> Ball:
    if x < -1:
        return exact_scaled_tail(-x).log() - x * x / 2
    return (-_exact_ndtr(-x)).log1p()


def _exact_log_ndtr_slope(x: Ball) -> Ball:
    ratio = 1 / exact_scaled_tail(-x) if x < -1 else (-x * x / 2).exp() / _exact_ndtr(x)
    return ratio / (2 * pi_ball()).sqrt()


_ERFCX = _LINE.table(lambda a: _exact_erfcx(a) * (a + _LINE.knee))
_ERFCX_SLOPE = _LINE.table(lambda a: _exact_erfcx_slope(a) * (a + _LINE.knee) ** 2)
_TAIL = _LINE.table(lambda a: exact_scaled_tail(a) * (a + _LINE.knee))
_LOG_NDTR = Polynomial(lambda t: _exact_log_ndtr(t + _NEAR_ZERO), -_NEAR_ZERO, _NEAR_ZERO)


def _bell(m: Machine, a: Node, factor: float) -> Node:
    """exp(factor * a**2) for a power of two, with the square's rounding error carried along."""
    if isinstance(m, FormulaMachine):
        return exp(factor * (a * a))
    limit = ((m.dtype.bias + m.dtype.fraction_bits + 2) * 0.7 / abs(factor)) ** 0.5  # past the type's range
    held = m.clamp(a, high=limit)
    exponent, error = m.product(factor * held, held)
    return exponential(m, m.known(exponent, *sorted((0, 1.01 * factor * limit**2))), low=error)


def scaled_tail(m: Machine, a: Node) -> Node:
    return m.label(_TAIL(m, _LINE(m, a)) / (a + _LINE.knee), "ndtr(-|x|) exp(x**2 / 2)")


def _tail(m: Machine, a: Node) -> Node:
    return m.label(_bell(m, a, -0.5) * scaled_tail(m, a), "ndtr(-|x|)")


def _erfcx(m: Machine, x: Node) -> Node:
    a = m.magnitude(x)
    falling = _ERFCX(m, _LINE(m, a)) / (a + _LINE.knee)
    return falling if m.range(x).low >= 0 else select(x < 0, m.fma(_bell(m, a, 1), 2, -falling), falling)


def _erfcx_slope(m: Machine, x: Node) -> Node:
    a = m.magnitude(x)
    slope = _ERFCX_SLOPE(m, _LINE(m, a)) / (a + _LINE.knee) / (a + _LINE.knee)
    return slope if m.range(x).low >= 0 else select(x < 0, m.fma(_bell(m, a, 1), 4 * x, slope), slope)


def _ndtr(m: Machine, x: Node) -> Node:
    tail = _tail(m, m.magnitude(x))
    return select(m.negative(x), tail, 1 - tail)


def _log_ndtr(m: Machine, x: Node) -> Node:
    """One logarithm serves both signs. On the right, what 1 - tail loses to rounding is added back."""
    a, left = m.magnitude(x), m.negative(x)
    bell, scaled = _bell(m, a, -0.5), scaled_tail(m, a)
    rest = m.fma(-bell, scaled, 1)
    logarithm = call(m, log, m.known(select(left, scaled, rest), 0, 1))
    y = m.fma(select(left, -0.5 * a, m.fma(-bell, scaled, 1 - rest)), select(left, a, 2 - rest), logarithm)
    if m.dtype.bits == 64:
        return y
    # Here the logarithm magnifies the tail's rounding, to beyond float32's tighter bound.
    return select(abs(x - _NEAR_ZERO) < _NEAR_ZERO, _LOG_NDTR(m, x - _NEAR_ZERO), y)


def _log_ndtr_slope(m: Machine, x: Node) -> Node:
    a, left = m.magnitude(x), m.negative(x)
    above = select(left, 1, _bell(m, a, -0.5))
    ratio = above / (ROOT_OF_TWO_PI * select(left, scaled_tail(m, a), 1 - _tail(m, a)))
    return select(x < -(2.0**30), a, ratio)  # before the scaled tail underflows


def _one_steep_tail(side: int, power: int, rate: float, order: float) -> tuple[tuple[Sensitivity, ...], ...]:
    """|f'/f| is at most `rate`, plus power * |x| on one `side`. On the other, |x f'/f| <= order."""

    def into_tail(m: Machine, x: Node) -> Node:
        return m.clamp(side * x, 0)

    return (
        (
            condition(lambda m, y, x: m.fma(into_tail(m, x), m.fma(into_tail(m, x), power, rate), order)),
            growth(lambda m, y, x: m.fma(into_tail(m, x), power, rate)),
        ),
    )


def density(x: Node) -> Node:
    return exp(-(x * x) / 2) / sqrt(2 * pi())


def _complement(node: Node) -> Node | None:
    """1 - ndtr(u) is ndtr(-u)."""
    if node.op is Op.SUB and node.args[0].number == 1 and (u := argument(node.args[1], ndtr)):
        return ndtr(-u)
    return None


# Spellings that lose a tail are left out, so that the plain route does not use them. They still trace.
erfcx: Function = special(
    "erfcx",
    _erfcx,
    exact=_exact_erfcx,
    partials=lambda x: (_erfcx_slope_record(x),),
    range=monotone(_exact_erfcx, INF, 0),
    error=5,
    sensitivity=_one_steep_tail(-1, 2, 1.13, 1),
    spellings=in_libraries("erfcx", without="jax.scipy"),
    definition=lambda x: exp(x * x) * erfc(x),
    approximation=as_formula(_erfcx),
)

_erfcx_slope_record: Function = special(
    "erfcx_slope",
    _erfcx_slope,
    exact=_exact_erfcx_slope,
    partials=lambda x: (2 * (erfcx(x) + x * _erfcx_slope_record(x)),),
    range=monotone(_exact_erfcx_slope, -INF, 0),
    error=6.5,
    sensitivity=_one_steep_tail(-1, 2, 1.78, 2),
    definition=lambda x: 2 * (x * erfcx(x) - 1 / sqrt(pi())),
    approximation=as_formula(_erfcx_slope),
)

log_ndtr: Function = special(
    "log_ndtr",
    _log_ndtr,
    exact=_exact_log_ndtr,
    partials=lambda x: (_log_ndtr_slope_record(x),),
    range=monotone(_exact_log_ndtr, -INF, 0),
    error=8,
    sensitivity=_one_steep_tail(1, 1, 1.16, 2),
    spellings=in_libraries("log_ndtr", without="jax.scipy"),
    approximation=as_formula(_log_ndtr),
    definition=lambda x: select(x < 0, log(ndtr(x)), log1p(-ndtr(-x))),
)

_log_ndtr_slope_record: Function = special(
    "log_ndtr_slope",
    _log_ndtr_slope,
    exact=_exact_log_ndtr_slope,
    partials=lambda x: (-_log_ndtr_slope_record(x) * (x + _log_ndtr_slope_record(x)),),
    range=monotone(_exact_log_ndtr_slope, INF, 0),
    error=8,
    sensitivity=_one_steep_tail(1, 1, 0.8, 1),
    definition=lambda x: density(x) / ndtr(x),
    approximation=as_formula(_log_ndtr_slope),
)

ndtr: Function = special(
    "ndtr",
    _ndtr,
    exact=_exact_ndtr,
    partials=lambda x: (density(x),),
    range=monotone(_exact_ndtr, 0, 1),
    error=6.5,
    sensitivity=_one_steep_tail(-1, 1, 0.8, 0.3),
    spellings=in_libraries("ndtr", without="torch"),
    definition=lambda x: erfc(-x / sqrt(2)) / 2,
    rewrites=(of_logarithm(lambda: ndtr, log_ndtr), _complement),
)
