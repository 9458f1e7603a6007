"""k0 and k1, and the same without their exponential factor."""

from fractions import Fraction
from functools import partial

from kgen.functions.common import INF, Ball, OnBalls, monotone
from kgen.functions.exponential import exp, expm1
from kgen.functions.logarithm import log
from kgen.functions.roots import sqrt
from kgen.functions.special.approximation import as_formula, call
from kgen.functions.special.bessel_series import SecondKind
from kgen.functions.special.common import in_libraries, in_pairs, pi_ball, special
from kgen.functions.special.fitted import Table
from kgen.functions.special.identities import of_logarithm, of_ratio
from kgen.functions.special.midpoints import with_growth, with_spare_bits
from kgen.ir.function import Function, condition
from kgen.ir.node import Node, equal, select
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

_SERIES_TO = 0.75


def _exact_k(order: int, scaled: bool = False) -> OnBalls:
    def exact(x: Ball) -> Ball:
        """Order 1 comes from the Wronskian, because flint may take minutes over it."""
        k = x.bessel_k(0, scaled=scaled)
        return (1 / x - x.bessel_i(1, scaled=scaled) * k) / x.bessel_i(0, scaled=scaled) if order else k

    return with_growth(with_spare_bits(exact), lambda a: 1 / a + (0 if scaled else 1), positive=True)


def _gap_at(x: Ball) -> Ball:
    """k1e(x) - k0e(x), which is a multiple of Tricomi's function U(3/2, 2, 2x)."""
    if x > 2**40:
        return (2 * x).hypgeom_u(1.5, 2) * pi_ball().sqrt()
    return _exact_k(1, scaled=True)(x) - _exact_k(0, scaled=True)(x)


_exact_gap = with_growth(_gap_at, lambda a: 1.5 / a, positive=True)


def _levelled_k(order: int, q: Ball) -> Ball:
    return _exact_k(order, scaled=True)(_SERIES_TO / q) / q.sqrt()


_NEAR = [
    SecondKind(_exact_k(0), lambda x: -x.bessel_i(0), 0, _SERIES_TO),
    SecondKind(_exact_k(1), lambda x: x.bessel_i(1), 1, _SERIES_TO, Fraction(1)),
]
_FAR = [Table(partial(_levelled_k, order)) for order in (0, 1)]
_FAR_GAP = Table(lambda q: _exact_gap(_SERIES_TO / q) / q**1.5)


def _k(order: int, scaled: bool, m: Machine, x: Node) -> Node:
    q = _SERIES_TO / m.clamp(x, _SERIES_TO)
    near, far = _NEAR[order](m, x), _FAR[order].times(m, q, m.sqrt(q))
    if scaled:
        near = m.fma(select(x > 0, near, 0), call(m, expm1, m.clamp(x, 0, _SERIES_TO)), near)
    else:
        far = far * call(m, exp, -m.clamp(x, _SERIES_TO))
    return select(x < _SERIES_TO, near, far)


def _gap(m: Machine, x: Node) -> Node:
    q = _SERIES_TO / m.clamp(x, _SERIES_TO)
    near = (_NEAR[1](m, x) - _NEAR[0](m, x)) * call(m, exp, m.clamp(x, 0, _SERIES_TO))
    return select(x < _SERIES_TO, select(equal(x, 0), INF, near), _FAR_GAP.times(m, q, m.sqrt(q)) * q)


def _ke_pair(order: int, m: Machine, x: Pair) -> Pair:
    q = _SERIES_TO / x
    near, far = _NEAR[order].in_pairs(x) * in_pairs(exp, x), _FAR[order].in_pairs(q) * in_pairs(sqrt, q)
    return Pair.select(x.high < _SERIES_TO, near, far)


def _record(order: int, scaled: bool, **fields: object) -> Function:
    """PyTorch's are left out of the spellings, since they have no gradient."""
    name, expansion = f"k{order}{'e' * scaled}", partial(_k, order, scaled)
    return special(
        name,
        expansion,
        exact=_exact_k(order, scaled),
        range=monotone(_exact_k(order, scaled), INF, 0, start=0),
        undefined=lambda x: x < 0,
        spellings=in_libraries(name, without="torch jax.scipy"),
        approximation=as_formula(expansion),
        expand_pair=partial(_ke_pair, order) if scaled else None,
        error=6,
        sensitivity=((condition(1 if scaled else lambda m, y, x: abs(x) + 1),),),
        **fields,
    )


k0e: Function = _record(0, True, partials=lambda x: (-_gap_record(x),))
k1e: Function = _record(1, True, partials=lambda x: (select(x > 0, _gap_record(x), 0) - k1e(x) / abs(x),))
_gap_record: Function = special(
    "k1e_less_k0e",
    _gap,
    exact=_exact_gap,
    partials=lambda x: (2 * _gap_record(x) - k1e(x) / x,),
    range=lambda span: Range(0, INF),
    undefined=lambda x: x < 0,
    definition=lambda x: k1e(x) - k0e(x),
    approximation=as_formula(_gap),
    error=14,
    sensitivity=((condition(1.5),),),
)
k0: Function = _record(
    0,
    False,
    partials=lambda x: (-k1(x),),
    definition=lambda x: exp(-x) * k0e(x),
    rewrites=(of_logarithm(lambda: k0, lambda u: log(k0e(u)) - u), of_ratio(lambda: {k0: k0e, k1: k1e})),
)
k1: Function = _record(
    1,
    False,
    partials=lambda x: (-k0(x) - k1(x) / abs(x),),
    definition=lambda x: exp(-x) * k1e(x),
    rewrites=(of_logarithm(lambda: k1, lambda u: log(k1e(u)) - u),),
)
