"""digamma(a + d) - digamma(a) as one function. Every likelihood with a ratio of gammas has it for a slope."""

from kgen.functions.common import INF, Ball
from kgen.functions.logarithm import logarithm_of_one_plus
from kgen.functions.special.common import RECORDS, is_negative_whole, seldom
from kgen.functions.special.fitted import Table
from kgen.functions.special.polygammas import digamma, polygamma
from kgen.ir.function import Function, condition
from kgen.ir.node import Node, equal, maximum, minimum, select
from kgen.ir.ranges import Range
from kgen.targets.machine import Machine


def _exact(a: Ball, d: Ball) -> Ball:
    return (a + d).digamma() - a.digamma()


# In q = 1 / z: log(z) - digamma(z), over q.
_SHORTFALL = Table(lambda q: (-q.log() - (1 / q).digamma()) / q)


def _is_usual(m: Machine, a: Node, d: Node) -> Node:
    """Both ends are positive, and far from overflow and underflow."""
    reach = 2.0 ** (m.dtype.bias // 2 - 2)
    return (minimum(a + d, a) > 1 / reach) & (maximum(a + d, a) < reach)


def _expand(m: Machine, a: Node, d: Node) -> Node:
    """After one step of the recurrence, the two logarithms join, and what is left of each end is small."""
    b = a + d
    start, end = 1 / (a + 1), 1 / (b + 1)
    logarithm = m.times_sign(logarithm_of_one_plus(m, abs(d) * maximum(start, end)), d)
    y = (d / (a * b) + logarithm) + (_SHORTFALL.times(m, start, start) - _SHORTFALL.times(m, end, end))
    usual = _is_usual(m, a, d)
    first, second = (seldom(m, ~usual, digamma.expand, "any_digamma", x, m.const(0)) for x in (a, b))
    return m.rarely(~usual, second - first, m.label(y, "a difference of digammas"))


def _scale(m: Machine, y: Node, a: Node, d: Node) -> Node:
    shortfall = select(equal(d, 0), 0, 0.75 * maximum(1 / (a + 1), 1 / (a + d + 1)))
    return select(_is_usual(m, a, d), shortfall, INF)


def _condition(m: Machine, y: Node, a: Node, d: Node) -> Node:
    """By either argument. A step downwards can come near the pole at 0."""
    return 2 * maximum(m.const(1), a * m.inverse_bound(abs(a + d)))


digamma_difference = RECORDS["digamma_difference"] = Function(
    "digamma_difference",
    exact=_exact,
    partials=lambda a, d: (polygamma(1)(a + d) - polygamma(1)(a), polygamma(1)(a + d)),
    expand=_expand,
    range=lambda a, d: Range(),
    undefined=lambda a, d: is_negative_whole(a) | is_negative_whole(a + d),
    definition=lambda a, d: digamma(a + d) - digamma(a),
    error=7,
    relaxes=lambda is_rounded: False,
    error_scale=_scale,
    sensitivity=((condition(_condition),), (condition(_condition),)),
    arity=2,
)
