"""How much rounding can change a program's result, on every input of each cell.

Going forwards, each step is enclosed together with its rounding error. Going backwards, the result is
differentiated by each step over those enclosures. By the mean value theorem the error is then at most the
sum of each step's error times its adjoint, with no higher terms left out.

The same is done for relative errors, with elasticities (adjoints of logarithms). That bound holds on cells
that span many binades, and the absolute one beside a zero.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgen.certify import calls
from kgen.certify.contract import ulp
from kgen.certify.enclosure import ONE, UNKNOWN, ZERO, Enclosure, down, up
from kgen.certify.operations import operate
from kgen.certify.slopes import slopes
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType, Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.plan.program import is_rounded_constant
from kgen.targets.machine import Machine

_CHOICES = (Op.SELECT, Op.MIN, Op.MAX, Op.NEG, Op.ABS)  # these pass an infinity on as it is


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
        if shift := self._steps[node].shift:
            args[0] = args[0].widened(shift)
        pairs = slopes(node, args, value, wide)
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
    if math.isinf(roundoffs):
        return _Step(UNKNOWN, UNKNOWN, UNKNOWN.low, UNKNOWN.low)
    shift *= dtype.epsilon / 2 if dtype else 0
    exact = operate(node, [args[0].widened(shift), *args[1:]] if shift else args)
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
    fraction = np.where(error <= lost, 0, np.fmin(fraction, error / np.minimum(exact.least, dtype.max)))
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
    if node.op in (Op.FMA, Op.FMS, Op.FNMA):
        return up(args[0].largest * args[1].largest)
    if node.op is Op.MUL and node.dtype is FLOAT64 and all(map(_is_single, node.args)):
        return 0
    factors = node.args if node.op is Op.MUL else node.args[1:] if node.op is Op.DIV else ()
    return lost if any(abs(math.frexp(arg.number or 0)[0]) == 0.5 for arg in factors) else np.inf


def _is_single(node: Node) -> bool:
    """Whether a double is known to be a float32. The product of two such is exact."""
    if node.op is Op.CONST:
        return FLOAT32.round(node.number or 0) == node.number
    return node.op is Op.CONVERT and node.args[0].dtype is FLOAT32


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
