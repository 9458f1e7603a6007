"""erfinv and ndtri. Both are x times a function of w = -log(1 - x**2), as in Giles's erfinv."""

import math
from dataclasses import dataclass
from fractions import Fraction

from kgen.functions import deferred
from kgen.functions.common import INF, Ball, argument, monotone
from kgen.functions.exponential import exp
from kgen.functions.gaussian import erf, erfc
from kgen.functions.logarithm import log
from kgen.functions.roots import sqrt
from kgen.functions.special.common import in_libraries, in_pairs, pi_ball, special
from kgen.functions.special.fitted import Table
from kgen.functions.special.normal import ROOT_OF_TWO_PI, erfcx, exact_scaled_tail, scaled_tail
from kgen.functions.trigonometric import pi
from kgen.ir.function import Function, Sensitivity, condition
from kgen.ir.node import Node, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

_TAIL_FROM = 8  # in w; one uniform number in 6,000 lies beyond
_FIRST_LOG, _LOG_SPAN = 2, 4.625  # log(w) in the tail, out to the least double


def _exact_erfinv(x: Ball) -> Ball:
    return x.erfinv()


def _exact_ndtri(p: Ball) -> Ball:
    return -deferred.arb(2).sqrt() * (2 * p).erfcinv()


def _exact_ndtri_slope(p: Ball) -> Ball:
    y = _exact_ndtri(p)
    return (2 * pi_ball()).sqrt() * (exact_scaled_tail(-y) / p if y < 0 else (y * y / 2).exp())


def _ratio(w: Ball) -> Ball:
    """erfinv(x) / x."""
    x = (-(-w).expm1()).sqrt()
    return ((-w).exp() / (1 + x)).erfcinv() / x


@dataclass(frozen=True)
class _Inverse:
    """A multiple of erfinv."""

    middle: Table
    tail: Table

    @staticmethod
    def times_root_of(square: int) -> "_Inverse":
        def tail(q: Ball) -> Ball:
            w = (_FIRST_LOG + _LOG_SPAN * q).exp()
            return _ratio(w) * (square / w).sqrt()

        return _Inverse(Table(lambda q: _ratio(_TAIL_FROM * q) * deferred.arb(square).sqrt()), Table(tail))

    def __call__(self, m: Machine, x: Node, complement: Node) -> Node:
        """`complement` is 1 - x**2, which is known better than x near the ends."""
        w = -log.expand(m, complement)
        q = (log.expand(m, m.clamp(w, _TAIL_FROM, 745)) - _FIRST_LOG) * (1 / _LOG_SPAN)
        far = m.sqrt(w) * self.tail.times(m, q, x)
        return m.rarely(w > _TAIL_FROM, far, self.middle.times(m, w * (1 / _TAIL_FROM), x))


_ERFINV, _NDTRI = _Inverse.times_root_of(1), _Inverse.times_root_of(2)


def _ndtri(m: Machine, p: Node) -> Node:
    return _NDTRI(m, m.fma(p, 2, -1), 4 * m.remainder(p, p, p))


def _ndtri_slope(m: Machine, p: Node) -> Node:
    """Mills's ratio over the tail's probability. Unlike exp(y**2 / 2), it does not magnify the error in y."""
    ratio = ROOT_OF_TWO_PI * scaled_tail(m, m.magnitude(_ndtri(m, p)))
    return select(ratio <= 0, INF, ratio / select(p < 0.5, p, 1 - p))


def _refined(guess: Node, miss: Pair) -> Pair:
    """erfinv in a pair, by Halley's step from a `guess` whose erf is too large by `miss`."""
    m = miss.m
    step = miss.high * exp.expand(m, guess * guess) * (-math.sqrt(math.pi) / 2)
    return Pair(m, guess, m.fma(guess * step, step, step)).normalized()


def _inverse_pair(x: Pair, tail: Pair) -> Pair:
    """erfinv(x), given also 1 - |x|."""
    m, size = x.m, abs(x)
    guess = _ERFINV(m, size.high, tail.high * (2 - tail.high))
    reached, left = (in_pairs(function, Pair.of(m, guess)) for function in (erf, erfc))
    y = _refined(guess, Pair.select(size.high < 0.5, reached - size, tail - left))
    return Pair.select(x.high < 0, -y, y)


def _ndtri_pair(m: Machine, p: Pair) -> Pair:
    tail = Pair.select(p.high < 0.5, p, 1 - p).times(2)
    return _inverse_pair(p.times(2) - 1, tail) * in_pairs(sqrt, p.lift(2))


def _ndtri_slope_by_erfcx(p: Node) -> Node:
    left = p < Fraction(1, 2)
    return sqrt(pi() / 2) * erfcx(select(left, -ndtri(p), ndtri(p)) / sqrt(2)) / select(left, p, 1 - p)


def _from_probability(node: Node) -> Node | None:
    """erfinv(u - 1) and erfinv(1 - u), in which a small u would be rounded away."""
    match (x := argument(node, erfinv)) and (x.op, [arg.number for arg in x.args]):
        case Op.SUB, [None, 1]:
            return ndtri(node.args[0].args[0] / 2) / sqrt(2)
        case Op.ADD, [-1, None]:
            return ndtri(node.args[0].args[1] / 2) / sqrt(2)
        case Op.SUB, [1, None]:
            return -ndtri(node.args[0].args[1] / 2) / sqrt(2)
    return None


def _is_no_probability(p: Node) -> Node:
    return (p < 0) | (p > 1)


erfinv: Function = special(
    "erfinv",
    lambda m, x: _ERFINV(m, x, m.remainder(m.const(1), x, x)),
    exact=_exact_erfinv,
    partials=lambda x: (sqrt(pi()) / 2 * exp(erfinv(x) * erfinv(x)),),
    range=monotone(_exact_erfinv, -INF, INF, start=-1, end=1),
    undefined=lambda x: abs(x) > 1,
    spellings=in_libraries("erfinv", "torch.erfinv", "sympy.erfinv", "jax.lax.erf_inv"),
    expand_pair=lambda m, x: _inverse_pair(x, 1 - abs(x)),
    error=4.5,
    sensitivity=((condition(lambda m, y, x: m.inverse_bound(abs(m.fma(-x, x, 1)))),),),
    parity=-1,
    rewrites=(_from_probability,),
)

ndtri: Function = special(
    "ndtri",
    _ndtri,
    exact=_exact_ndtri,
    partials=lambda p: (_ndtri_slope_record(p),),
    range=monotone(_exact_ndtri, -INF, INF, start=0, end=1),
    undefined=_is_no_probability,
    spellings=in_libraries("ndtri"),
    expand_pair=_ndtri_pair,
    error=5,
    sensitivity=((Sensitivity(lambda m, y, p: 1.26 * m.inverse_bound(abs(1 - p)), relative_argument=True),),),
)

_ndtri_slope_record: Function = special(
    "ndtri_slope",
    _ndtri_slope,
    exact=_exact_ndtri_slope,
    partials=lambda p: (ndtri(p) * _ndtri_slope_record(p) * _ndtri_slope_record(p),),
    range=lambda span: Range(2.5, INF),
    undefined=_is_no_probability,
    definition=_ndtri_slope_by_erfcx,
    error=9,
    sensitivity=((condition(lambda m, y, p: m.inverse_bound(abs(1 - p))),),),
)
