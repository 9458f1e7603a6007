"""pi, sin, cos and tan."""

from flint import arb

from kgen.approx.functions.common import PI, Ball, coefficients, less_multiple, pieces, spelled
from kgen.ir.function import Function
from kgen.ir.machine import Machine
from kgen.ir.node import Node, apply, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range

_REACH = 0.63  # a little over (pi / 4)**2, since the quadrant is found with a rounded 2 / pi


def _sin_tail(square: Ball) -> Ball:
    return (square.sqrt().sinc() - 1) / square


def _cos_tail(square: Ball) -> Ball:
    return (square.sqrt().cos() - 1) / square


def _tail_unit(square: Ball) -> Ball:
    return 1 / square


def _near_zero(m: Machine, r: Node) -> tuple[Node, Node]:
    square = r * r
    sine = m.polynomial(square, coefficients(m, _sin_tail, 0, _REACH, (3, 6), _tail_unit))
    cosine = m.polynomial(square, (1, *coefficients(m, _cos_tail, 0, _REACH, (4, 7), _tail_unit)))
    return m.fma(r * square, sine, r), cosine


def _reduction(m: Machine) -> tuple[float, list[float]]:
    """The largest argument that these pieces of pi / 2 can reduce, and the pieces."""
    single = m.dtype.bits == 32
    if m.target.has(Op.FMA):
        return 2.0 ** (17 if single else 40), pieces(m, PI / 2, 2 if m.relaxed else 3)
    bits = 11 if single else 22
    return 2.0**bits, pieces(m, PI / 2, 3 if m.relaxed else 4, spare_bits=bits)


def _wave(m: Machine, x: Node, name: str) -> Node:
    """sin or cos. The two share everything but their last steps."""
    lead = int(name == "cos")  # in quarter turns
    if m.range(x).within(-0.79, 0.79):
        return _near_zero(m, x)[lead]
    limit, parts = _reduction(m)
    n = m.nearest(x, 2 / PI)
    sine, cosine = _near_zero(m, m.label(less_multiple(m, x, n.value, parts), "the angle in its quadrant"))
    if m.looks_up(4):
        along, across = m.lookup((1, 0, -1, 0), n.index), m.lookup((0, 1, 0, -1), n.index)
        result = m.fma(-across, sine, along * cosine) if lead else m.fma(along, sine, across * cosine)
    else:
        odd = apply(Op.BIT_OR, apply(Op.SHIFT_LEFT, n.index, value=m.dtype.bits - 1), 1) < 0
        half_turns = apply(Op.SHIFT_LEFT, n.index + lead, value=m.dtype.bits - 2)
        result = m.times_sign(select(odd, sine, cosine) if lead else select(odd, cosine, sine), half_turns)
    if m.range(x).within(-limit, limit):
        return result
    return m.rarely(abs(x) > limit, apply(Op.LIBM, x, value=name), result)


pi = Function(
    "pi",
    exact=arb.pi,
    partials=lambda: (),
    expand=lambda m: m.const(PI),
    range=lambda: Range(3.141592, 3.141593),
    arity=0,
)

sin: Function = Function(
    "sin",
    exact=arb.sin,
    partials=lambda x: (cos(x),),
    expand=lambda m, x: _wave(m, x, "sin"),
    range=lambda span: Range(-1, 1),
    spellings=spelled("sin"),
    parity=-1,
    periodic=True,
)

cos: Function = Function(
    "cos",
    exact=arb.cos,
    partials=lambda x: (-sin(x),),
    expand=lambda m, x: _wave(m, x, "cos"),
    range=lambda span: Range(-1, 1),
    spellings=spelled("cos"),
    parity=1,
    periodic=True,
)

tan: Function = Function(
    "tan",
    exact=arb.tan,
    partials=lambda x: (1 + tan(x) * tan(x),),
    expand=lambda m, x: _wave(m, x, "sin") / _wave(m, x, "cos"),
    range=lambda span: Range(),
    spellings=spelled("tan"),
    definition=lambda x: sin(x) / cos(x),
    parity=-1,
    periodic=True,
)
