"""i0, i1, k0 and k1, and the same without their exponential factors."""

import math
from fractions import Fraction
from functools import partial

from kgen.functions.common import INF, Ball, OnBalls, even, mirrored, monotone
from kgen.functions.exponential import exp, expm1, exponential
from kgen.functions.logarithm import log, log1p, logarithm_of_one_plus
from kgen.functions.roots import sqrt
from kgen.functions.special.approximation import as_formula, call
from kgen.functions.special.common import in_libraries, in_pairs, of_logarithm, over_argument, special
from kgen.functions.special.fitted import HalfLine, Table
from kgen.functions.special.series import FirstKind, SecondKind, tightly
from kgen.ir.function import Function, condition, growth, slope
from kgen.ir.node import Node, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

_LINE = HalfLine(3.0625)  # a square, so that i0e(0) is exact
_I_SERIES_TO, _K_SERIES_TO = 4, 0.75
_HEADROOM = 8  # exp(x) overflows before I does, and exp(x - this) does not


def _exact_i(order: int) -> OnBalls:
    return lambda x: x.bessel_i(order)


def _exact_ie(order: int) -> OnBalls:
    def exact(x: Ball) -> Ball:
        if x > 0 or x < 0:
            return abs(x).bessel_i(order, scaled=True) * x.sgn() ** order
        return x.bessel_i(order) * (-abs(x)).exp()

    return exact


def _exact_k(order: int, scaled: bool = False) -> OnBalls:
    def exact(x: Ball) -> Ball:
        """Order 1 comes from the Wronskian, because flint may take minutes over it."""
        k = x.bessel_k(0, scaled=scaled)
        return (1 / x - x.bessel_i(1, scaled=scaled) * k) / x.bessel_i(0, scaled=scaled) if order else k

    return tightly(exact, lambda value: 2 * value)


def _exact_gap(x: Ball) -> Ball:
    """i0e(|x|) - i1e(|x|), which is Kummer's function M(3/2, 2, -2 |x|)."""
    return (-2 * abs(x)).hypgeom_1f1(1.5, 2)


def _exact_log_i0(x: Ball) -> Ball:
    if abs(x) > 1:
        return abs(x) + _exact_ie(0)(x).log()
    quarter = x * x / 4
    return (quarter * quarter.hypgeom([1], [2, 2])).log1p()


def _levelled_k(order: int, q: Ball) -> Ball:
    return _exact_k(order, scaled=True)(_K_SERIES_TO / q) / q.sqrt()


# Each is levelled by a power of a + knee, so that it has a limit at infinity.
_I0E = _LINE.table(lambda a: _exact_ie(0)(a) * (a + _LINE.knee).sqrt())
_I1E = _LINE.table(lambda a: _exact_ie(1)(a) * (a + _LINE.knee) ** 1.5 / a)
_GAP = _LINE.table(lambda a: _exact_gap(a) * (a + _LINE.knee) ** 1.5)
_NEAR_I = [FirstKind(_exact_i(order), order, _I_SERIES_TO) for order in (0, 1)]
_NEAR_K = [
    SecondKind(_exact_k(0), lambda x: -x.bessel_i(0), 0, _K_SERIES_TO),
    SecondKind(_exact_k(1), lambda x: x.bessel_i(1), 1, _K_SERIES_TO, Fraction(1)),
]
_FAR_K = [Table(partial(_levelled_k, order)) for order in (0, 1)]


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
    growth = exponential(m, m.known(m.clamp(a, high=720) - _HEADROOM, -_HEADROOM, 720))
    far = growth * (_ie(order, m, x) * math.exp(_HEADROOM))
    far = select(a > 720, m.times_sign(INF, x) if order else INF, far)
    return select(a < _I_SERIES_TO, _NEAR_I[order](m, x), far)


def _log_i0(m: Machine, x: Node) -> Node:
    """One logarithm serves the series and the scaled function, whose reciprocal is above 1."""
    a = m.magnitude(x)
    near, q = a < _I_SERIES_TO, _LINE(m, a)
    reciprocal = m.sqrt(m.clamp(a, high=m.dtype.max) + _LINE.knee) / _I0E(m, q)
    logarithm = logarithm_of_one_plus(
        m, m.known(select(near, _NEAR_I[0].excess(m, x), reciprocal - 1), 0, INF)
    )
    return select(near, logarithm, a - logarithm)


def _k(order: int, scaled: bool, m: Machine, x: Node) -> Node:
    q = _K_SERIES_TO / m.clamp(x, _K_SERIES_TO)
    near, far = _NEAR_K[order](m, x), _FAR_K[order].times(m, q, m.sqrt(q))
    if scaled:
        near = m.fma(select(x > 0, near, 0), call(m, expm1, m.clamp(x, 0, _K_SERIES_TO)), near)
    else:
        far = far * call(m, exp, -m.clamp(x, _K_SERIES_TO))
    return select(x < _K_SERIES_TO, near, far)


def _ke_pair(order: int, m: Machine, x: Pair) -> Pair:
    q = _K_SERIES_TO / x
    near, far = _NEAR_K[order].in_pairs(x) * in_pairs(exp, x), _FAR_K[order].in_pairs(q) * in_pairs(sqrt, q)
    return Pair.select(x.high < _K_SERIES_TO, near, far)


def _ratio(node: Node) -> Node | None:
    """A quotient of two of a kind at one argument, whose exponential factors cancel."""
    if node.op is not Op.DIV:
        return None
    scaled = {i0: i0e, i1: i1e, k0: k0e, k1: k1e}
    for top in _factors(node.args[0]):
        for bottom in _factors(node.args[1]):
            if (
                top.op is Op.CALL
                and {top.value, bottom.value} in ({i0, i1}, {k0, k1})
                and top.args == bottom.args
            ):
                above, below = (
                    _replaced(side, old, scaled[old.value](*old.args))
                    for side, old in zip(node.args, (top, bottom), strict=True)
                )
                return above / below
    return None


def _factors(node: Node) -> list[Node]:
    """Those that are calls, and lie no deeper than a constant or two."""
    inner = [part for arg in node.args for part in (arg, *(arg.args if arg.op is Op.MUL else ()))]
    return [part for part in (inner if node.op is Op.MUL else [node]) if part.op is Op.CALL]


def _replaced(product: Node, old: Node, new: Node) -> Node:
    """With one of its `_factors` changed."""
    if product is old:
        return new
    first, second = sorted(product.args, key=lambda arg: old not in _factors(arg))
    return _replaced(first, old, new) * second


def _i0e_slope(x: Node) -> Node:
    return select(x < 0, _gap_record(x), select(x > 0, -_gap_record(x), 0))


def _gap_slope(x: Node) -> Node:
    right = over_argument(i1e, x, 0.5) - 2 * _gap_record(x)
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
    partials=lambda x: (_gap_record(x) - over_argument(i1e, x, 0.5),),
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

log_i0: Function = special(
    "log_i0",
    _log_i0,
    exact=_exact_log_i0,
    partials=lambda x: (i1e(x) / i0e(x),),
    range=even(monotone(_exact_log_i0, 0, INF, start=0)),
    definition=lambda x: mirrored(x) + log(i0e(x)),
    approximation=lambda x: select(
        abs(x) < _I_SERIES_TO, log1p(as_formula(_NEAR_I[0].excess)(x)), mirrored(x) + log(i0e(x))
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
    rewrites=(of_logarithm(lambda: i0, log_i0), _ratio),
)

i1: Function = special(
    "i1",
    partial(_i, 1),
    exact=_exact_i(1),
    partials=lambda x: (i0(x) - over_argument(i1, x, 0.5),),
    range=monotone(_exact_i(1), -INF, INF),
    spellings=in_libraries("i1"),
    definition=lambda x: exp(mirrored(x)) * i1e(x),
    error=7.5,
    sensitivity=((condition(lambda m, y, x: abs(x) + 1),),),
    parity=-1,
)


def _second_kind(order: int, scaled: bool, **fields: object) -> Function:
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


k0e: Function = _second_kind(0, True, partials=lambda x: (k0e(x) - k1e(x),))
k1e: Function = _second_kind(1, True, partials=lambda x: (k1e(x) - k0e(x) - k1e(x) / abs(x),))
k0: Function = _second_kind(
    0,
    False,
    partials=lambda x: (-k1(x),),
    definition=lambda x: exp(-x) * k0e(x),
    rewrites=(of_logarithm(lambda: k0, lambda u: log(k0e(u)) - u), _ratio),
)
k1: Function = _second_kind(
    1,
    False,
    partials=lambda x: (-k0(x) - k1(x) / abs(x),),
    definition=lambda x: exp(-x) * k1e(x),
    rewrites=(of_logarithm(lambda: k1, lambda u: log(k1e(u)) - u),),
)
