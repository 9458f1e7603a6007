"""lambertw and wrightomega: Winitzki's first guess, then Fritsch's iteration, which is of fourth order."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from kgen.functions import deferred
from kgen.functions.common import INF, Ball, argument, monotone, pieces
from kgen.functions.exponential import exp
from kgen.functions.logarithm import log, log1p
from kgen.functions.special.approximation import as_formula, call
from kgen.functions.special.common import in_pairs, special
from kgen.functions.special.fitted import Polynomial
from kgen.ir.function import Function, condition, growth
from kgen.ir.node import Node, select
from kgen.ir.ops import Op
from kgen.ir.ranges import analyse
from kgen.numerics.pairs import Pair, midpoint
from kgen.targets.machine import Machine

_BRANCH_SERIES_BELOW = -0.125
_WIDE_FROM = 2.0**-9 - 1
_CENTRE = 0.25  # of that series in p = sqrt(x + 1/e)


def _exact_lambertw(x: Ball) -> Ball:
    return x.lambertw()


def _exact_wrightomega(u: Ball) -> Ball:
    if not u > 2**20:
        return u.exp().lambertw()
    # w = u - log(w) is a contraction, so each ball holds the solution and is 20 bits tighter than the last.
    w = u.union(u / 2)
    while (tighter := u - w.log()).rad() < w.rad() / 2:
        w = tighter
    return w


def _beside_branch_point(t: Ball) -> Ball:
    x = (t + _CENTRE) ** 2 - deferred.arb(-1).exp()
    return x.lambertw() / x


_BESIDE_BRANCH_POINT = Polynomial(_beside_branch_point, -_CENTRE, 0.243)


def _solve(m: Machine, logarithm: Node, residual: Callable[[Node], Node]) -> Node:
    """W(x), given log(1 + x) and the function log(x / w) - w."""
    w = m.fma(-logarithm, call(m, log1p, logarithm) / (2 + logarithm), logarithm)
    for _ in range(m.dtype.bits // 32):
        z, level = residual(w), 1 + w
        step = z / level
        half = m.fma(z, Fraction(2, 3), level)
        w = m.fma(w, step * (m.fma(step, -0.5, half) / (half - step)), w)
    return m.label(w, "Lambert's W")


def _lambertw(m: Machine, x: Node) -> Node:
    held = m.clamp(x, _BRANCH_SERIES_BELOW)
    w = _solve(m, call(m, log1p, held), lambda w: call(m, log, held / w) - w)
    w = select((abs(x) < m.dtype.epsilon / 4) | (x >= INF), x, w)
    if m.range(x).low >= _BRANCH_SERIES_BELOW:
        return w
    with deferred.precision(160):
        first, second = pieces(m, midpoint(deferred.arb(-1).exp()), 2)
    near = x * _BESIDE_BRANCH_POINT(m, m.sqrt((x + first) + second) - _CENTRE)
    return m.rarely(x < _BRANCH_SERIES_BELOW, m.clamp(near, -1), w)


def _wrightomega(m: Machine, u: Node) -> Node:
    """W(exp(u)), where exp(u) is kept as one factor below 1 and the logarithm of one above."""
    decay, left = call(m, exp, -m.magnitude(u)), u < 0
    below, above = select(left, decay, 1), select(left, 0, u)
    w = _solve(
        m, above + call(m, log1p, m.known(decay, 0, 1)), lambda w: call(m, log, below / w) + (above - w)
    )
    return select(below < m.dtype.epsilon / 4, below, select(u > 2.0**64, u, w))


def _wrightomega_pair(m: Machine, u: Pair) -> Pair:
    """Newton's step in log(w), which on the left is taken through exp(u - w) to stay relative."""
    w = _wrightomega(m, u.high)
    guess = Pair.of(m, w)
    left = (in_pairs(exp, u - guess) - guess).high
    right = (u - guess - in_pairs(log, guess)).high * w
    return Pair(m, w, select(u.high < 0, left, right) / (1 + w)).normalized()


def _small_lambertw_pair(m: Machine, x: Pair) -> Pair:
    """Halley's step. Beside the branch point the guess is too rough for it."""
    w = _lambertw(m, x.high)
    miss = (x * in_pairs(exp, Pair.of(m, -w)) - Pair.of(m, w)).high / (1 + w)
    refined = Pair(m, w, miss - miss * miss * (2 + w) / (2 + 2 * w)).normalized()
    return Pair.select(w < _WIDE_FROM, math.nan, refined)


def _of_exponential(node: Node) -> Node | None:
    """lambertw(c exp(u)) is wrightomega(u + log(c)), where c is known to be positive."""
    x = argument(node, lambertw)
    if x and (u := argument(x, exp)):
        return wrightomega(u)
    for factor, other in (x.args, x.args[::-1]) if x and x.op is Op.MUL else ():
        if (u := argument(other, exp)) and analyse([factor])[factor].low > 0:
            return wrightomega(u + log(factor))
    return None


def _lambertw_slope(x: Node) -> Node:
    """exp(-W) is W / x, which is 0/0 at 0 but does not magnify the error of a large W."""
    return select(x < 1, exp(-lambertw(x)), lambertw(x) * (1 / x)) / (1 + lambertw(x))


wrightomega: Function = special(
    "wrightomega",
    _wrightomega,
    exact=_exact_wrightomega,
    partials=lambda u: (wrightomega(u) / (1 + wrightomega(u)),),
    range=monotone(_exact_wrightomega, 0, INF),
    spellings=("scipy.special.wrightomega",),
    approximation=as_formula(_wrightomega),
    expand_pair=_wrightomega_pair,
    error=4.5,
    sensitivity=((growth(lambda m, w, u: m.inverse_bound(1 + w)),),),
)

lambertw: Function = special(
    "lambertw",
    _lambertw,
    exact=_exact_lambertw,
    partials=lambda x: (_lambertw_slope(x),),
    range=monotone(_exact_lambertw, -1, INF, start=-0.3678),
    undefined=lambda x: x < -exp(-1),
    spellings=("sympy.LambertW",),
    approximation=as_formula(_lambertw),
    error=4.5,
    sensitivity=((condition(lambda m, w, x: m.inverse_bound(1 + w)),),),
    rewrites=(_of_exponential,),
    definition=lambda x: select(x > 1, wrightomega(log(x)), _small_lambertw(x)),
)

# The same function, for the arm of that definition in which x cannot overflow.
_small_lambertw: Function = replace(
    lambertw, name="small_lambertw", expand_pair=_small_lambertw_pair, definition=None, rewrites=()
)
