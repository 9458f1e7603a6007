"""What the certifier knows of a function, all from its record: bounds on its values, and on its expansion."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from flint import arb

from kgen import functions as fn
from kgen.functions.trigonometric import sectors_for
from kgen.ir.dtypes import FLOAT64, DType
from kgen.ir.function import Function
from kgen.ir.node import Node, const, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range, analyse
from kgen.plan.waves import Wave
from kgen.targets.machine import Machine

Ends: TypeAlias = tuple[Any, Any]  # balls: the value lies from the bottom of one to the top of the other


class Accuracy(NamedTuple):
    """An expansion errs by at most `ulps` ULP, and at most `roundoffs` times 2**-24 or 2**-53 of its result,
    once its first argument has been moved by at most `shift` such roundoffs."""

    ulps: float
    roundoffs: float
    shift: float = 0


# These take the place of a record's `error`. They are measured, and every proof and guard rests on them.
_ACCURACIES = {
    fn.exp: Accuracy(1.3, 2),
    fn.exp2: Accuracy(1.3, 2.05),
    fn.expm1: Accuracy(1.7, 2.1),
    fn.log: Accuracy(1.35, 1.85),
    fn.log1p: Accuracy(1.85, 2.75),
    fn.sqrt: Accuracy(0.5, 1),
    fn.rsqrt: Accuracy(1.5, 2),
    fn.cbrt: Accuracy(0.85, 1.5),
    fn.log2: Accuracy(2.5, 2.8),
    fn.log10: Accuracy(2.2, 2.6),
    fn.sinh: Accuracy(2.7, 3.2),
    fn.cosh: Accuracy(1.7, 2.9),
    fn.tanh: Accuracy(2.6, 3.1),
    fn.coth: Accuracy(2.6, 3.1),
    fn.sech: Accuracy(3, 4),
    fn.asinh: Accuracy(2.3, 3),
    fn.acosh: Accuracy(2.5, 3),
    fn.atanh: Accuracy(2.5, 3.4),
    fn.sin: Accuracy(1.6, 3.2),
    fn.cos: Accuracy(1.6, 3.2),
    fn.tan: Accuracy(3.8, 7.6),
    fn.asin: Accuracy(2.5, 4.7),
    fn.acos: Accuracy(1.4, 2.5),
    fn.atan: Accuracy(2.2, 3),
    fn.erf: Accuracy(1.35, 1.6),
    fn.erfc: Accuracy(3.5, 3.9),
    fn.sigmoid: Accuracy(2.95, 3.6),
    fn.softplus: Accuracy(2.6, 3.2),
}
_RELAXED = {
    fn.exp: Accuracy(1.15, 2, 0.32),
    fn.expm1: Accuracy(1.4, 1.7, 0.32),
    fn.sinh: Accuracy(2.4, 2.7, 0.32),
    fn.cosh: Accuracy(1.5, 2.5, 0.32),
    fn.tanh: Accuracy(2.3, 2.75, 0.32),
    fn.coth: Accuracy(2.3, 2.75, 0.32),
    fn.sech: Accuracy(2.7, 3.2, 0.32),
    fn.sin: Accuracy(2.6, 3.1, 0.01),
    fn.cos: Accuracy(2.6, 3.1, 0.01),
    fn.tan: Accuracy(3.9, 4.3, 0.01),
    fn.erfc: Accuracy(2.4, 3.2, 2),
    fn.sigmoid: Accuracy(2.35, 2.7, 0.32),
    fn.softplus: Accuracy(2.4, 3.2, 0.32),
}
_EXP_WITHOUT_TABLE = Accuracy(0.95, 1.4, 0.05)  # in float32
_LOG_WITH_TABLE = Accuracy(1.5, 2.4)
# By whether the wave's sectors are narrow, and whether its angle scales exactly.
_WAVES = {
    (False, True): Accuracy(1.7, 2.4),
    (False, False): Accuracy(2.6, 3.2),
    (True, True): Accuracy(3, 3.4),
    (True, False): Accuracy(3.4, 4.3),
}
_LARGE = 2.0**20
_OF_ANY = 4  # what the contract asks of every record's expansion


def accuracy(record: Function, dtype: DType, m: Machine, scaled: bool = False) -> Accuracy:
    """A caller that asks for `scaled` errors adds what a record's `error_scale` says."""
    found = (_RELAXED.get(record) if m.relaxed else None) or _ACCURACIES.get(record)
    if isinstance(record, Wave):
        found = _WAVES[sectors_for(replace(m, dtype=dtype)) > 4, record.scales_exactly]
    if record is fn.log and m.target.has(Op.EXPONENT):
        found = _LOG_WITH_TABLE
    if found is None:
        error = math.inf if record.error_scale and not scaled else record.error
        return Accuracy(error, error, 2 * m.relaxed)
    if dtype is FLOAT64:  # its worst cases lie further beyond what can be sampled
        return Accuracy(1.35 * found.ulps, 1.35 * found.roundoffs, found.shift)
    if record is fn.exp and m.target.has(Op.FMA) and not (m.target.has(Op.SCALE) or m.target.is_scalar):
        return _EXP_WITHOUT_TABLE._replace(shift=_EXP_WITHOUT_TABLE.shift * m.relaxed)
    return found


def promise(record: Function, m: Machine, bare: bool) -> float:
    """The most that a call on exact arguments errs by: in ULP if `bare`, or else in units."""
    if record in _ACCURACIES or isinstance(record, Wave):
        ulps, _, shift = accuracy(record, m.dtype, m)
        return min(ulps, _OF_ANY) if not shift else math.inf if bare else ulps + shift
    if record.in_units:
        return math.inf if bare else _OF_ANY * (2 if m.dtype is FLOAT64 else 1)
    return math.inf if bare and m.relaxed else _OF_ANY


def placeholders(args: Sequence[Node]) -> tuple[Node, ...]:
    """A variable for each argument of a call, so that the record's rules are built once. Constants stay."""
    numbers = [(arg.args[0] if arg.op is Op.CONVERT else arg).number for arg in args]
    return tuple(var(f"a{i}") if number is None else const(number) for i, number in enumerate(numbers))


def bounds(record: Function, names: tuple[Node, ...], args: Sequence[Ends]) -> Ends:
    """The record's values over intervals on which it is defined. A ball that is not finite sets no bound.

    A ball holds a wide interval poorly, so a monotone function is taken at the ends, and any other is held
    to its record's range.
    """
    (low, high), rest = args[0], [a.union(b) for a, b in args[1:]]
    if monotone(record, names, low < 0, high > 0):
        values = [
            record.exact(end, *rest) for end in ((low, arb(0), high) if low < 0 < high else (low, high))
        ]
        if all(value.is_finite() for value in values):
            return min(value.lower() for value in values), max(value.upper() for value in values)
    first, *others = (_range(*ends) for ends in args)
    # A range rule may give up on a huge end, as exp's does, and still know of one that is merely large.
    nearer = Range(min(first.low, _LARGE), max(first.high, -_LARGE))
    spans = [record.range(each, *others) for each in {first, nearer}]
    span = Range(max(each.low for each in spans), min(each.high for each in spans))
    is_slow = record.in_units and not high - low < 8  # flint can take minutes over a wide ball
    ball = arb("nan") if is_slow else record.exact(low.union(high), *rest)
    least, most = (arb(math.nextafter(end, side) if end else 0) for end, side in _outwards(span))
    most = arb(5e-324) if not span.high and not ball <= 0 else most  # the range may have underflowed
    least = arb(-5e-324) if not span.low and widest(record).low < 0 and not ball >= 0 else least
    return (max(least, ball.lower()), min(most, ball.upper())) if ball.is_finite() else (least, most)


@cache
def monotone(record: Function, names: tuple[Node, ...], below: bool, above: bool) -> bool:
    """Whether it is so in its only variable, on each side of 0 that is asked for."""
    (slope, *_) = record.partials(*names)
    if slope is None or record.jumps or any(name.variables for name in names[1:]) or not names[0].variables:
        return False
    for side in [Range(-FLOAT64.max, -5e-324)] * below + [Range(5e-324, FLOAT64.max)] * above:
        ranges = analyse([slope, record(*names)], {names[0]: side})
        # A slope of one sign does not rule out a pole, as in tan. A bound on either side does.
        if ranges[slope].low < 0 < ranges[slope].high or ranges[record(*names)] == Range():
            return False
    return True


@cache
def vanishes(record: Function) -> bool:
    """Whether it is smooth, of one variable, and 0 at 0."""
    return record.arity == 1 and not record.jumps and bool(record.exact(arb(0)) == 0)


def as_slope(node: Node) -> Node | None:
    """g(v) / v with g(0) = 0 is a slope of g from between 0 and v. Gives that slope as a formula in `x`."""
    top = node.args[0]
    if node.op is not Op.DIV or top.op is not Op.CALL or top.args != node.args[1:] or not vanishes(top.value):
        return None
    slope: Node | None = top.value.partials(var("x"))[0]
    return slope


@cache
def widest(record: Function) -> Range:
    return record.range(*[Range()] * record.arity)


def _range(low: Any, high: Any) -> Range:
    first, last = float(low.lower()), float(high.upper())
    return Range(
        first if first <= low else math.nextafter(first, -math.inf),
        last if last >= high else math.nextafter(last, math.inf),
    )


def _outwards(span: Range) -> list[tuple[float, float]]:
    return [(span.low, -math.inf), (span.high, math.inf)]
