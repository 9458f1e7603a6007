"""How much rounding can change a program's result, on every input of each cell.

Going forwards, each step is enclosed together with its rounding error. Going backwards, the result is
differentiated by each step over those enclosures. By the mean value theorem the error is then at most the
sum of each step's error times its adjoint, with no higher terms left out.

The same is done for relative errors, with elasticities (adjoints of logarithms). That bound holds on cells
that span many binades, and the absolute one beside a zero.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray

from kgen import functions as fn
from kgen.certify import calls
from kgen.certify.contract import ulp
from kgen.certify.enclosure import ONE, UNKNOWN, ZERO, Enclosure, down, up
from kgen.ir.dtypes import FLOAT64, DType, Floats
from kgen.ir.function import Function
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import COMPARISONS, Op
from kgen.numerics import balls
from kgen.plan.growth import without_growth
from kgen.plan.program import X, is_rounded_constant
from kgen.symbolic.stabilize import stabilize
from kgen.targets.machine import Machine

_FUSED = {Op.FMA: (ONE, ONE), Op.FMS: (ONE, -ONE), Op.FNMA: (-ONE, ONE)}  # the signs of the two terms
_CHOICES = (Op.SELECT, Op.MIN, Op.MAX, Op.NEG, Op.ABS)  # these pass an infinity on as it is
_EITHER = Enclosure(ZERO.low, ONE.high)


@dataclass(frozen=True)
class Rounding:
    """For each cell. NaN says that nothing could be shown."""

    value: Enclosure  # holds the result both with and without rounding
    slope: Floats  # at most |d value / dx|
    elasticity: Floats  # at most |x / value * d value / dx|
    absolute: Floats  # at least the error
    relative: Floats  # the error is also at most `relative * |value| + underflow`
    underflow: Floats


@dataclass(frozen=True)
class _Step:
    exact: Enclosure  # of the operation on its arguments' enclosures
    value: Enclosure  # after rounding
    absolute: Floats | None = None
    relative: Any = 0.0
    underflow: Any = 0.0
    shift: float = 0  # of a call's first argument, relative to it
    # Where an argument has overflowed, no slope leads back to it, and the enclosure is all that is known.
    cut: NDArray[np.bool_] | None = None


def enclose(formula: Node, known: Mapping[Node, Enclosure]) -> Enclosure:
    """The exact values of a formula."""
    values = dict(known)
    for node in walk([formula], stop=known.__contains__):
        if node not in values:
            values[node] = _operate(node, [values[arg] for arg in node.args])
    return values[formula]


class Analysis:
    """A program on some cells, given an enclosure of each of its variables."""

    def __init__(self, roots: list[Node], variables: Mapping[str, Enclosure], m: Machine) -> None:
        self._steps: dict[Node, _Step] = {}
        for node in walk(roots):
            if node.op is Op.VAR:
                self._steps[node] = _Step(variables[node.value], variables[node.value])
            else:
                self._steps[node] = _forwards(node, [self[arg] for arg in node.args], m)

    def __getitem__(self, node: Node) -> Enclosure:
        return self._steps[node].value

    def rounding(self, root: Node, x: Node, wide: bool) -> Rounding:
        """Elasticities are only worth their cost if some cells are `wide`."""
        assert root.dtype
        size = self[root].least
        adjoints, elasticities = {root: ONE}, {root: ONE if wide else UNKNOWN}
        absolute, relative, underflow = np.zeros((3, len(self[x].low)))
        broken = np.zeros(len(absolute), bool)
        for node in reversed(walk([root], stop=lambda node: node.is_condition)):
            if node not in adjoints:
                continue
            step, adjoint, elasticity = self._steps[node], adjoints[node], elasticities[node]
            errors = [(adjoint, elasticity, step.absolute, step.relative, step.underflow)]
            if step.cut is not None:
                broken = broken | (step.cut & (adjoint.largest != 0))
                adjoint, elasticity = ZERO.where(step.cut, adjoint), ZERO.where(step.cut, elasticity)
            for place, (arg, partial, share) in enumerate(self._edges(node, wide)):
                onward = _chain(adjoint, partial), _chain(elasticity, share) if wide else UNKNOWN
                if step.shift and place == 0:
                    errors.append((*onward, step.shift * self[arg].largest, step.shift, 0.0))
                adjoints[arg] = adjoints[arg] + onward[0] if arg in adjoints else onward[0]
                elasticities[arg] = (
                    elasticities[arg] + onward[1] if arg in elasticities and wide else onward[1]
                )
            for gain, share, error, fraction, lost in errors:
                if error is not None:
                    term = _product(gain.largest, error)
                    absolute = absolute + term
                    if wide:
                        relative = relative + np.fmin(_product(share.largest, fraction), term / size)
                        underflow = underflow + _product(gain.largest, lost)
        slope, elasticity_of_x = (
            np.where(broken, 0, np.nan_to_num(found.get(x, ZERO).least)) for found in (adjoints, elasticities)
        )
        # The sums were rounded to nearest, and relative errors compound.
        absolute = np.fmin(absolute * (1 + 2.0**-40), _width(self[root], root.dtype))
        relative = relative * (1 + 2.0**-20) / (1 - np.minimum(relative, 1)) if wide else UNKNOWN.low
        known = ~np.isnan(self[root].largest)
        absolute, relative = np.where(known, absolute, np.nan), np.where(known, relative, np.nan)
        return Rounding(self[root], slope, elasticity_of_x, absolute, relative, underflow)

    def _edges(self, node: Node, wide: bool) -> list[tuple[Node, Enclosure, Enclosure]]:
        """Each argument, with the node's partial derivative and elasticity by it."""
        args, value = [self[arg] for arg in node.args], self._steps[node].exact
        if node.op is Op.CALL:
            args[0] = args[0].widened(shift) if (shift := self._steps[node].shift) else args[0]
            pairs = _call_slopes(node, args, value, wide)
        else:
            pairs = _slopes(node, args, value, _shares if wide else lambda *_: (UNKNOWN, UNKNOWN))
        return [
            (arg, *pair)
            for arg, pair in zip(node.args, pairs, strict=False)
            if pair and arg.op is not Op.CONST and not (arg.op is Op.VAR and arg.value != "x")
        ]


def _forwards(node: Node, args: list[Enclosure], m: Machine) -> _Step:
    dtype = node.dtype
    if dtype and node.op is Op.CALL:
        ulps, roundoffs, shift = calls.accuracy(node.value, dtype, m)
    else:
        ulps, roundoffs, shift = 0.5, 1, 0
    shift *= dtype.epsilon / 2 if dtype else 0
    exact = _operate(node, [args[0].widened(shift), *args[1:]] if shift else args)
    if not dtype or not args or node.is_condition or node.op in _CHOICES:
        return _Step(exact, exact)
    if node.op is Op.CONVERT and dtype.bits > (node.args[0].dtype or dtype).bits:
        return _Step(exact, exact)

    largest, subnormal = np.minimum(exact.largest, dtype.max), exact.least < dtype.tiny
    if node.op is Op.CALL and node.value.periodic:  # no float lies within 2**-70 of a zero of sin, but 0
        subnormal = subnormal & (args[0].least < 1)
    # A result may be flushed to 0 well below the least subnormal number, and then loses only itself.
    spacing = dtype.tiny * dtype.epsilon
    lost = np.where(subnormal, np.where(largest < spacing / 64, largest, math.ceil(ulps) * spacing), 0)
    fraction: Any = roundoffs * dtype.epsilon / 2
    error = np.minimum(ulps * ulp(down(largest), dtype), fraction * largest) + lost
    error = np.minimum(error, _exactness(node, args, exact, lost))
    value = exact.widened(fraction, lost, np.where(exact.largest > dtype.max, np.inf, error))
    fraction = np.fmin(fraction, error / np.minimum(exact.least, dtype.max))
    value = Enclosure(
        np.where(value.low < -dtype.max, -np.inf, value.low),
        np.where(value.high > dtype.max, np.inf, value.high),
    )
    if node.op is Op.CALL:
        span = calls.widest(node.value)
        value = Enclosure(np.maximum(value.low, span.low), np.minimum(value.high, span.high))
    cut = reduce(np.logical_or, [arg.largest == np.inf for arg in args])
    if not cut.any():
        return _Step(exact, value, error, fraction, np.minimum(lost, error), shift)
    # Opposite infinities, or an infinity and a zero, may have met.
    unbounded = (value.low == -np.inf) & (value.high == np.inf)
    value = value.only(~(cut & (unbounded | (node.op is Op.CALL and node.value.periodic))))
    error, fraction = (
        np.where(cut, _width(value, dtype), error),
        np.where(cut, (value.largest - value.least) / value.least, fraction),
    )
    return _Step(exact, value, error, fraction, lost, shift, cut)


def _exactness(node: Node, args: list[Enclosure], exact: Enclosure, lost: Floats) -> Any:
    """A bound on the rounding error that follows from the operands."""
    assert node.dtype
    if is_rounded_constant(node):
        number, rounded = node.args[0].value, node.dtype.round(node.args[0].value)
        return (
            math.nextafter(float(abs(Fraction(rounded) - number)), math.inf)
            if math.isfinite(rounded)
            else np.inf
        )
    if node.op in (Op.ADD, Op.SUB):  # Sterbenz's lemma, and neither term can lose more than itself
        cancels = exact.largest <= np.minimum(args[0].least, args[1].least)
        return np.where(cancels, 0, np.minimum(args[0].largest, args[1].largest))
    if node.op in _FUSED:
        return up(args[0].largest * args[1].largest)
    factors = node.args if node.op is Op.MUL else node.args[1:] if node.op is Op.DIV else ()
    return lost if any(abs(math.frexp(arg.number or 0)[0]) == 0.5 for arg in factors) else np.inf


def _operate(node: Node, args: list[Enclosure]) -> Enclosure:
    match node.op, args:
        case Op.CONST, _:
            return _constant(node)
        case Op.TRUTH, _:
            return ONE if node.value else ZERO
        case Op.CONVERT | Op.DETACH, [a]:
            return a
        case Op.NEG, [a]:
            return -a
        case Op.ABS, [a]:
            return abs(a)
        case Op.ADD, [a, b]:
            return a + b
        case Op.SUB, [a, b]:
            return a - b
        case Op.MUL, [a, b]:
            return _times(node, a, b)
        case Op.DIV, [a, b]:
            if node.dtype is None and (slope := calls.as_slope(node)):
                return (a / b) & enclose(slope, {X: b | ZERO})
            return a / b
        case ((Op.FMA | Op.FMS | Op.FNMA), [a, b, c]):
            product = _times(node, a, b)
            return c - product if node.op is Op.FNMA else product + (c if node.op is Op.FMA else -c)
        case Op.SQRT, [a]:
            return Enclosure(np.maximum(down(np.sqrt(a.low)), 0), up(np.sqrt(a.high))).only(a.low >= 0)
        case Op.CALL, _:
            return _call(node.value, calls.placeholders(node.args), args)
        case ((Op.MIN | Op.AND), [a, b]):
            return Enclosure(np.minimum(a.low, b.low), np.minimum(a.high, b.high))
        case ((Op.MAX | Op.OR), [a, b]):
            return Enclosure(np.maximum(a.low, b.low), np.maximum(a.high, b.high))
        case Op.NOT, [a]:
            return Enclosure(1 - a.high, 1 - a.low)
        case Op.ISNAN, [a]:
            return ZERO.where(~np.isnan(a.largest), _EITHER)
        case Op.SELECT, [condition, a, b]:
            return a.where(condition.low == 1, b).only(condition.low == condition.high)
        case op, [a, b] if op in COMPARISONS:
            holds = a.high < b.low if op is Op.LT else a.high <= b.low
            fails = a.low >= b.high if op is Op.LT else a.low > b.high
            if op is Op.EQ:
                holds, fails = holds & (a.low >= b.high), fails | (a.high < b.low)
            return Enclosure.of_condition(holds, fails)
    return UNKNOWN


def _times(node: Node, a: Enclosure, b: Enclosure) -> Enclosure:
    return abs(a) * abs(a) if node.args[0] is node.args[1] else a * b


def _constant(node: Node) -> Enclosure:
    number = node.number or 0
    nearest = np.array([FLOAT64.round(number)])
    exact = isinstance(number, float) or nearest.item() == number
    return Enclosure.point(nearest) if exact else Enclosure(down(nearest), up(nearest))


def _call(record: Function, names: tuple[Node, ...], args: list[Enclosure]) -> Enclosure:
    known = dict(zip(names, args, strict=True))
    if not args:
        with balls.precision(64):
            nearest = np.array([float(record.exact())])
        return Enclosure(down(nearest), up(nearest))
    if record.jumps and record.definition:
        return enclose(record.definition(*names), known)
    if record is fn.sqrt:
        return _operate(Node(Op.SQRT, names), args)
    ends = np.array(np.broadcast_arrays(*[end for arg in args for end in (arg.low, arg.high)]))
    defined = ~np.isnan(ends).any(axis=0)
    if record.undefined:
        defined &= enclose(record.undefined(*names), known).high == 0
    low, high = np.full((2, *defined.shape), np.nan)
    with balls.precision(64):
        low[defined], high[defined] = _exact_bounds(record, names, ends[:, defined])
    span = calls.widest(record)
    result = Enclosure(np.maximum(down(low), span.low), np.minimum(up(high), span.high))
    if record.jumps:
        return Enclosure.point(low).only(low == high)
    return result.only(defined)


def _exact_bounds(record: Function, names: tuple[Node, ...], ends: Floats) -> tuple[Floats, Floats]:
    """To the nearest double. `ends` has a row for each end of each argument, and a column for each cell."""
    low, high = np.full((2, ends.shape[1]), np.nan)
    # Most cells lie on one side of 0, where most functions are monotone.
    for below, side in ((True, ends[1] <= 0), (False, ends[0] >= 0)):
        if len(names) == 1 and side.any() and calls.monotone(record, names, below, not below):
            points, places = np.unique(ends[:2, side], return_inverse=True)
            values = np.array([_nearest(record.exact(arb(point))) for point in points.tolist()])[places]
            low[side], high[side] = values.reshape(2, -1).min(axis=0), values.reshape(2, -1).max(axis=0)
    for cell in np.flatnonzero(np.isnan(low)).tolist():
        column = list(map(arb, ends[:, cell].tolist()))
        least, most = calls.bounds(record, names, list(zip(column[::2], column[1::2], strict=True)))
        low[cell], high[cell] = float(least), float(most)
    return low, high


def _nearest(ball: Any) -> float:
    """NaN unless the ball lies within a double of it."""
    return float(ball) if ball.rel_accuracy_bits() > 54 else 0.0 if abs(ball) < 5e-324 else math.nan


_Pair = tuple[Enclosure, Enclosure] | None


def _slopes(
    node: Node, args: list[Enclosure], value: Enclosure, shares: Callable[..., tuple[Enclosure, Enclosure]]
) -> list[_Pair]:
    match node.op, args:
        case Op.CONVERT, _:
            return [(ONE, ONE)]
        case Op.NEG, _:
            return [(-ONE, ONE)]
        case Op.ABS, [a]:
            return [
                (
                    Enclosure(
                        np.where(a.low >= 0, 1.0, -1), np.where(a.low < 0, np.where(a.high > 0, 1.0, -1), 1)
                    ),
                    ONE,
                )
            ]
        case ((Op.ADD | Op.SUB), [a, b]):
            sign = ONE if node.op is Op.ADD else -ONE
            return list(zip((ONE, sign), shares(a, b if sign is ONE else -b, value), strict=True))
        case Op.MUL, [a, b]:
            return [(b, ONE), (a, ONE)]
        case Op.DIV, [a, b]:
            return [(ONE / b, ONE), (-(value / b), -ONE)]
        case ((Op.FMA | Op.FMS | Op.FNMA), [a, b, c]):
            a, b, c = (-a if node.op is Op.FNMA else a), b, (-c if node.op is Op.FMS else c)
            of_product, of_term = shares(a * b, c, value) if shares is _shares else shares()
            return [
                (-b if node.op is Op.FNMA else b, of_product),
                (a, of_product),
                (_FUSED[node.op][1], of_term),
            ]
        case Op.SQRT, _:
            return [(ONE / (value + value), Enclosure.point(np.array([0.5])))]
        case Op.SELECT, [condition, _, _]:
            return [
                None,
                (condition, condition),
                (other := Enclosure(1 - condition.high, 1 - condition.low), other),
            ]
        case ((Op.MIN | Op.MAX), [a, b]):
            lower, upper = (a, b) if node.op is Op.MIN else (b, a)
            first = Enclosure.of_condition(lower.high <= upper.low, upper.high < lower.low)
            second = Enclosure(1 - first.high, 1 - first.low)
            return [(first, first), (second, second)]
    return []


def _shares(a: Enclosure, b: Enclosure, total: Enclosure) -> tuple[Enclosure, Enclosure]:
    """a / (a + b) and b / (a + b). Each is spelt in several ways, since intervals forget what is shared."""
    first, second = (a / total) & (ONE / (ONE + b / a)), (b / total) & (ONE / (ONE + a / b))
    alike = ((a.low >= 0) & (b.low >= 0)) | ((a.high <= 0) & (b.high <= 0))
    first = first & (ONE - second) & _EITHER.only(alike)
    return first, second & (ONE - first)


def _call_slopes(node: Node, args: list[Enclosure], value: Enclosure, wide: bool) -> list[_Pair]:
    record, names = node.value, calls.placeholders(node.args)
    known = {record(*names): value} | dict(zip(names, args, strict=True))
    pairs: list[_Pair] = []
    for arg, source, partial in zip(args, node.args, record.partials(*names), strict=True):
        if partial is None or source.op is Op.CONST:
            pairs.append((ZERO, ZERO))
            continue
        slope = enclose(partial, known)
        share = arg * enclose(_logarithmic(record(*names), partial), known) if wide else UNKNOWN
        for side in (-1, 1) if wide and len(names) == 1 else ():
            outwards = np.minimum(side * arg.low, side * arg.high) >= 1
            if outwards.any() and (far := _far_elasticity(record, side)):
                share = share & enclose(far, {X: arg.only(outwards)})
        if wide and calls.vanishes(record):  # the value over the argument is a slope from between
            share = share & (slope / enclose(partial, {names[0]: arg | ZERO}))
        pairs.append((slope, share & (arg * slope / value) if wide else share))
    return pairs


@cache
def _far_elasticity(record: Function, side: int) -> Node | None:
    """With the growth taken out that the slope and the value share, if they share any."""
    (partial,) = record.partials(X)
    if partial is None or record.periodic or record(X) not in walk([_logarithmic(record(X), partial)]):
        return None
    formula = without_growth(X * partial / record(X), side)
    return None if record(X) in walk([formula]) else formula


@cache
def _logarithmic(call: Node, partial: Node) -> Node:
    """The slope over the value, with what cancels taken out."""
    return stabilize(partial / call)


def _chain(adjoint: Enclosure, partial: Enclosure) -> Enclosure:
    """An arm that is not taken counts for nothing, whatever it holds."""
    if partial is ONE or adjoint is ONE:
        return adjoint if partial is ONE else partial
    return ZERO.where((adjoint.largest == 0) | (partial.largest == 0), adjoint * partial)


def _product(gain: Floats, error: Any) -> Floats:
    return np.where((gain == 0) | (error == 0), 0, up(gain * error))


def _width(value: Enclosure, dtype: DType) -> Floats:
    """An infinity counts as the largest float."""
    return up(np.clip(value.high, -dtype.max, dtype.max) - np.clip(value.low, -dtype.max, dtype.max))
