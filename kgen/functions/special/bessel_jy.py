"""j0, j1, y0 and y1. Past a short series, each is an amplitude times the cosine of x plus a phase."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, partial

from kgen.functions.common import INF, PI, Ball, OnBalls, less_multiple
from kgen.functions.roots import sqrt
from kgen.functions.special.approximation import FormulaMachine, as_formula, call
from kgen.functions.special.bessel_series import FirstKind, SecondKind
from kgen.functions.special.common import in_libraries, in_pairs, over_argument, pi_ball, seldom, special
from kgen.functions.special.fitted import Table
from kgen.functions.special.midpoints import with_slope, with_spare_bits
from kgen.functions.trigonometric import cos, from_sector, reduction, sin, sin_cos_pair
from kgen.ir.function import Function, Sensitivity, slope
from kgen.ir.node import Node, minimum, select
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

_WAVES_FROM, _WIDE_UP_TO = 2, 2**13


def _exact_j(order: int) -> OnBalls:
    return with_slope(with_spare_bits(lambda x: x.bessel_j(order)), lambda a: 1 / (1 + a).sqrt())


def _exact_y(order: int) -> OnBalls:
    return with_slope(
        with_spare_bits(lambda x: x.bessel_y(order)), lambda a: a.rsqrt() + a ** -(order + 1), positive=True
    )


@dataclass(frozen=True)
class _Waves:
    """J + iY = amplitude * exp(i (x - (order + 1/2) pi / 2 + phase)), as functions of q = _WAVES_FROM / x."""

    order: int

    def _turned_back(self, q: Ball) -> tuple[Ball, Ball]:
        x = _WAVES_FROM / q
        j, y = _exact_j(self.order)(x), _exact_y(self.order)(x)
        sine, cosine = (x - (self.order + 0.5) * pi_ball() / 2).sin_cos()
        return j * cosine + y * sine, y * cosine - j * sine

    @cached_property
    def _tables(self) -> tuple[Table, Table]:
        def amplitude(q: Ball) -> Ball:
            real, imaginary = self._turned_back(q)
            return ((real * real + imaginary * imaginary) / q).sqrt()

        def phase(q: Ball) -> Ball:
            real, imaginary = self._turned_back(q)
            return (imaginary / real).atan()

        return Table(amplitude), Table(phase, unit=0.5)

    def _amplitude_and_phase(self, m: Machine, x: Node) -> tuple[Node, Node]:
        q, (amplitude, phase) = _WAVES_FROM / x, self._tables
        return m.label(amplitude.times(m, q, m.sqrt(q)), "the amplitude"), m.label(phase(m, q), "the phase")

    def __call__(self, m: Machine, x: Node, name: str) -> Node:
        """`name` is cos for J, and sin for Y."""
        if isinstance(m, FormulaMachine):
            return self._at_any_size(m, x, name)
        amplitude, phase = self._amplitude_and_phase(m, x)
        limit, parts = reduction(m, 4)
        lag = self.order + 0.5
        n = m.nearest((x + phase) - lag * PI / 2, 2 / PI)
        wave = amplitude * from_sector(m, n.index, less_multiple(m, x, n.value + lag, parts) + phase, 4, name)
        if m.range(x).high <= limit / 2:
            return wave
        return seldom(m, x > limit / 2, _far(self, name), f"far_bessel_{name}{self.order}", x, wave)

    def _at_any_size(self, m: Machine, x: Node, name: str) -> Node:
        """By the sum of angles, which leaves the reduction of x to sin and cos."""
        amplitude, phase = self._amplitude_and_phase(m, x)
        sine, cosine = call(m, sin, x), call(m, cos, x)
        shift = m.known(phase - (self.order + 0.5 + (name == "sin")) * PI / 2, -5, 0)
        wave = m.fma(cosine, call(m, cos, shift), -(sine * call(m, sin, shift)))
        return select(x >= INF, 0, amplitude * wave)

    def in_pairs(self, x: Pair, name: str) -> Pair:
        """NaN where x is so large that a pair cannot hold the angle."""
        q, (amplitude, phase) = _WAVES_FROM / x, self._tables
        angle = x + phase.in_pairs(q).plus(-(self.order + Fraction(1, 2)) * PI / 2)
        wave = sin_cos_pair(x.m, angle)[name == "cos"].times(amplitude.in_pairs(q)) * in_pairs(sqrt, q)
        return Pair.select(x.high > _WIDE_UP_TO, math.nan, wave)


@cache
def _far(waves: _Waves, name: str) -> "partial[Node]":
    return partial(waves._at_any_size, name=name)


_WAVES = _Waves(0), _Waves(1)
_NEAR_J = [FirstKind(_exact_j(order), order, _WAVES_FROM) for order in (0, 1)]
_NEAR_Y = [
    SecondKind(_exact_y(0), lambda x: 2 / pi_ball() * x.bessel_j(0), 0, _WAVES_FROM),
    SecondKind(_exact_y(1), lambda x: 2 / pi_ball() * x.bessel_j(1), 1, _WAVES_FROM, -2 / PI),
]


def _j(order: int, m: Machine, x: Node) -> Node:
    a = m.magnitude(x)
    far = _WAVES[order](m, m.clamp(a, _WAVES_FROM), "cos")
    return select(a < _WAVES_FROM, _NEAR_J[order](m, x), m.times_sign(far, x) if order else far)


def _y(order: int, m: Machine, x: Node) -> Node:
    near = _NEAR_Y[order](m, x)
    return select(x < _WAVES_FROM, near, _WAVES[order](m, m.clamp(x, _WAVES_FROM), "sin"))


def _j_pair(order: int, m: Machine, x: Pair) -> Pair:
    far = _WAVES[order].in_pairs(abs(x), "cos")
    far = Pair.select(x.high < 0, -far, far) if order else far
    return Pair.select(abs(x.high) < _WAVES_FROM, _NEAR_J[order].in_pairs(x), far)


def _y_pair(order: int, m: Machine, x: Pair) -> Pair:
    return Pair.select(x.high < _WAVES_FROM, _NEAR_Y[order].in_pairs(x), _WAVES[order].in_pairs(x, "sin"))


def _envelope(m: Machine, y: Node, x: Node) -> Node:
    """A bound on J and on its slope."""
    return minimum(0.6, 0.85 * m.inverse_root_bound(abs(x)))


def _scale(m: Machine, y: Node, x: Node) -> Node:
    """The phase has an absolute error, so the roots are not followed, but for that of j1 at 0."""
    return minimum(abs(x), _envelope(m, y, x)) * 0.5


def _y_change(m: Machine, y: Node, x: Node) -> Node:
    """A bound on x times the slope of Y."""
    return m.fma(0.8 * x, m.inverse_root_bound(abs(x)), abs(y) + 0.64)


def _record(kind: str, order: int, **fields: object) -> Function:
    """PyTorch's are left out of the spellings: they have no gradient, and seven digits in float64."""
    name, expansion = f"{kind}{order}", partial(_j if kind == "j" else _y, order)
    return special(
        name,
        expansion,
        exact=(_exact_j if kind == "j" else _exact_y)(order),
        spellings=in_libraries(name, without="torch jax.scipy"),
        approximation=as_formula(expansion),
        expand_pair=partial(_j_pair if kind == "j" else _y_pair, order),
        error=6,
        error_scale=_scale,
        sensitivity=((slope(_envelope) if kind == "j" else Sensitivity(_y_change, relative_argument=True),),),
        **fields,
    )


j0: Function = _record("j", 0, partials=lambda x: (-j1(x),), range=lambda span: Range(-0.41, 1), parity=1)
j1: Function = _record(
    "j",
    1,
    partials=lambda x: (j0(x) - over_argument(j1, x, 0.5),),
    range=lambda span: Range(-0.59, 0.59),
    parity=-1,
)
y0: Function = _record(
    "y", 0, partials=lambda x: (-y1(x),), range=lambda span: Range(-INF, 0.53), undefined=lambda x: x < 0
)
y1: Function = _record(
    "y",
    1,
    partials=lambda x: (select(x > 0, y0(x), 0) - y1(x) / abs(x),),
    range=lambda span: Range(-INF, 0.42),
    undefined=lambda x: x < 0,
)
