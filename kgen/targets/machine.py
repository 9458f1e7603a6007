"""Builds kernel nodes from the operations that a target has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kgen.ir.dtypes import DType
from kgen.ir.node import Node, Number, Operand, apply, const, maximum, minimum, select
from kgen.ir.ops import SHORTCUT, Op
from kgen.ir.ranges import Range
from kgen.ir.target import Target


@dataclass(frozen=True)
class Rounded:
    """A whole number, or a multiple of a table's step, from `Machine.nearest`."""

    value: Node
    index: Node  # the same number in the low bits, for `lookup`
    bias: int = 0  # what `index` exceeds it by
    headroom: float = 1.0  # `Machine.scale` wants its operand multiplied by this


@dataclass(frozen=True)
class Machine:
    """A working type on a target. Plain arithmetic is written with the nodes' own operators."""

    dtype: DType
    target: Target
    latency: bool = False  # favour a short dependency chain over few operations
    ranges: dict[Node, Range] = field(default_factory=dict, compare=False)
    labels: dict[Node, str] = field(default_factory=dict, compare=False)
    # Allow errors well below the effect of rounding the argument. They vanish in a formula's
    # units, though not in plain ULP.
    relaxed: bool = False
    spare_bits: int = 0  # by which a function's polynomial may fall short of the type's precision

    def __post_init__(self) -> None:
        if self.dtype.bits == 64 and self.target.soft_doubles:
            object.__setattr__(self, "target", self.target.soft_doubles)

    def const(self, number: Number) -> Node:
        return const(number, self.dtype)

    def bits(self, pattern: int) -> Node:
        return Node(Op.CONST, (), pattern % (1 << self.dtype.bits), self.dtype)

    def lift(self, operand: Operand) -> Node:
        return operand if isinstance(operand, Node) else self.const(operand)

    def range(self, node: Node) -> Range:
        """What is known of `node`, so that an expansion can leave out guards."""
        if node.number is not None and node.number == node.number:
            return Range(float(node.number), float(node.number))
        if node.op is Op.NEG and node not in self.ranges:
            return -self.range(node.args[0])
        is_square = node.op is Op.MUL and node.args[0] is node.args[1]
        return self.ranges.get(node, Range(0) if is_square else Range())

    def known(self, node: Node, low: float, high: float) -> Node:
        """Note bounds that hold for `node` on every input."""
        span = self.range(node)
        self.ranges[node] = Range(max(low, span.low), min(high, span.high))
        return node

    def label(self, node: Node, text: str) -> Node:
        """Say what `node` holds, for a comment in the generated source."""
        self.labels[node] = text
        return node

    def fma(self, a: Operand, b: Operand, c: Operand) -> Node:
        """a * b + c, rounded once where the target can."""
        a, b, c = self.lift(a), self.lift(b), self.lift(c)
        if not self.target.has(Op.FMA) or c.number == 0 or {a.number, b.number} & {1, -1}:
            return a * b + c
        if a.op is Op.NEG and b.op in (Op.NEG, Op.CONST):
            a, b = -a, -b
        if Op.NEG in (a.op, b.op):
            return apply(Op.FNMA, -a, b, c) if a.op is Op.NEG else apply(Op.FNMA, a, -b, c)
        return apply(Op.FMS, a, b, -c) if c.op is Op.NEG else apply(Op.FMA, a, b, c)

    def product(self, a: Operand, b: Operand) -> tuple[Node, Node]:
        """a * b and its rounding error, barring overflow and underflow."""
        a, b = self.lift(a), self.lift(b)
        product = a * b
        if self.target.has(Op.FMA):
            return product, self.fma(a, b, -product)
        # Masking cannot overflow, as Dekker's split does. In float64 the last term may lose a bit.
        dropped = self.dtype.fraction_bits // 2 + 1
        a_high, b_high = self._leading(a, dropped), self._leading(b, dropped)
        a_low, b_low = a - a_high, b - b_high
        return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low

    def remainder(self, x: Node, quotient: Node, y: Node) -> Node:
        """x - quotient * y, rounded once if the two nearly cancel."""
        if self.target.has(Op.FMA):
            return self.fma(-quotient, y, x)
        product, error = self.product(quotient, y)
        return (x - product) - error

    def _leading(self, x: Node, dropped: int) -> Node:
        if x.op is Op.CONST:
            return self.bits(x.value >> dropped << dropped)
        return apply(Op.BIT_AND, x, self.bits(-1 << dropped))

    def polynomial(self, x: Node, coefficients: Sequence[Operand]) -> Node:
        """The sum of coefficients[i] * x**i, by Horner's rule or, for latency, Estrin's."""
        terms = [self.lift(coefficient) for coefficient in coefficients]
        # The lowest terms decide the rounding error, so they always come last: one by one, or as a pair.
        if self.latency and len(terms) > 3:
            lowest = [(x * x, self.fma(terms[1], x, terms[0]))]
        else:
            lowest = [(x, term) for term in terms[:2]]
        terms, power = terms[2:], x
        while len(terms) > (2 if self.latency else 9):
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [self.fma(high, power, low) for low, high in pairs] + terms[len(terms) // 2 * 2 :]
            power = power * power
        steps = lowest + [(power, term) for term in terms]
        total = steps.pop()[1]
        for factor, term in reversed(steps):
            total = self.fma(total, factor, term)
        return total

    def looks_up(self, entries: int) -> bool:
        """Whether a table of this length costs less than two FMAs."""
        return any(
            entries * self.dtype.bits // 8 <= size and cost < 2 for size, cost in self.target.costs.tables
        )

    def lookup(self, table: Sequence[Number], index: Node) -> Node:
        """The entry at the low bits of `index`. The table's length is a power of two."""
        entries = tuple(np.array(list(map(float, table)), self.dtype.numpy).tolist())
        return self.const(entries[0]) if len(set(entries)) == 1 else apply(Op.LOOKUP, index, value=entries)

    def rarely(self, mask: Node, slow: Operand, fast: Operand, inline: bool = False) -> Node:
        """The lanes for a long `slow` side are queued, unless it is to stay `inline`."""
        return apply(Op.RARELY, mask, slow, fast, value=inline or None)

    def shortcut(self, mask: Node, short: Node, long: Node) -> Node:
        """A select for the slow side of `rarely`. Loops may settle its lanes before they queue any."""
        return apply(Op.RARELY, mask, short, long, value=SHORTCUT)

    def convert(self, node: Node) -> Node:
        """A number or mask of either working type, in this one."""
        return node if node.dtype == self.dtype else Node(Op.CONVERT, (node,), None, self.dtype)

    def sign_bit(self, x: Node) -> Node:
        return apply(Op.BIT_AND, x, self.const(-0.0))

    def times_sign(self, y: Operand, x: Node) -> Node:
        """`y`, negated where the sign bit of `x` is set."""
        return apply(Op.BIT_XOR, y, self.sign_bit(x))

    def splice(self, x: Node, pattern: int, rest: Node) -> Node:
        """The bits of `x` that are in `pattern`, and the others from `rest`, whose own are clear there."""
        if self.target.has(Op.BIT_SELECT):
            return apply(Op.BIT_SELECT, self.bits(pattern), x, rest)
        return apply(Op.BIT_OR, apply(Op.BIT_AND, x, self.bits(pattern)), rest)

    def magnitude(self, x: Node) -> Node:
        """abs(x), with its range noted."""
        span = self.range(x)
        if span.low > 0 or span.high < 0:
            return x if span.low > 0 else self.known(_opposite(x) or -x, -span.high, -span.low)
        return self.known(abs(_opposite(x) or x), 0, max(-span.low, span.high))

    def negative(self, x: Node) -> Node:
        opposite = _opposite(x)
        return opposite > 0 if opposite else x < 0

    def clamp(self, x: Node, low: float = -math.inf, high: float = math.inf) -> Node:
        """`x` held between the bounds, at no cost where it is known to be. NaN comes through."""
        if x.op is Op.NEG:  # an FMA takes the sign for free
            return -self.clamp(-x, -high, -low)
        span, low, high = self.range(x), self.dtype.round(low), self.dtype.round(high)
        if span.low < low:
            x = maximum(self.const(low), x)
        if span.high > high:
            x = minimum(self.const(high), x)
        return self.known(x, min(max(span.low, low), high), max(min(span.high, high), low))

    def inverse_bound(self, size: Node) -> Node:
        """From 1 to 1.125 times 1 / size, in one operation, for a normal size up to 1 / tiny."""
        return apply(Op.INT_SUB, self.bits(2 * self.dtype.encode(1)), size)

    def inverse_root_bound(self, size: Node) -> Node:
        """From 1 to 1.09 times 1 / sqrt(size), for a normal size."""
        halved = apply(Op.SHIFT_RIGHT, size, value=1)
        return apply(Op.INT_SUB, self.bits(3 * self.dtype.encode(1) // 2), halved)

    def sqrt(self, x: Node) -> Node:
        return apply(Op.SQRT, x)

    def round(self, x: Node) -> Node:
        """The nearest integer, ties to even."""
        if self.target.has(Op.ROUND):
            return apply(Op.ROUND, x)
        size, whole = abs(x), 1 / self.dtype.epsilon
        return self.times_sign(select(size < whole, (size + whole) - whole, size), x)

    def floor(self, x: Node) -> Node:
        if self.target.has(Op.FLOOR):
            return apply(Op.FLOOR, x)
        nearest = self.round(x)
        return nearest - select(nearest > x, 1, 0)

    def nearest(self, x: Node, factor: Number, steps: int = 1, span: Range | None = None) -> Rounded:
        """x * factor to the nearest multiple of 1 / steps. For `scale`, give the range of x * factor."""
        bias, headroom = 0, 1.0
        if span and not self.target.has(Op.SCALE):
            # One normal power of two serves if the span can be shifted into the exponent's range.
            top, slack = self.dtype.bias, self.dtype.fraction_bits + 8
            shifts = (s for s in (0, slack, -slack) if span.within(1 - top - s, top - s))
            shift = next(shifts, None)
            bias, headroom = (2 * top, 1.0) if shift is None else (top + shift, 2.0**-shift)
        magic = self.dtype.magic / steps + bias
        index = self.fma(x, factor, magic)
        return Rounded(index - magic, index, bias, headroom)

    def scale(self, x: Operand, n: Rounded) -> Node:
        """x / n.headroom * 2**floor(n), with gradual underflow. A NaN in `n` alone may be lost."""
        if self.target.has(Op.SCALE):
            return apply(Op.SCALE, x, n.value)
        power = apply(Op.SHIFT_LEFT, n.index, value=self.dtype.fraction_bits)
        if n.bias < 2 * self.dtype.bias:
            return power * x
        half = apply(Op.SHIFT_LEFT, apply(Op.SHIFT_RIGHT, n.index, value=1), value=self.dtype.fraction_bits)
        return half * x * apply(Op.INT_SUB, power, half)

    def decompose(self, x: Node) -> tuple[Node, Node]:
        """n and f with x = 2**n * f, and f within a factor of sqrt(2) of 1.

        At 0, infinity, NaN and below 0, n is log(x) and f is some number of that interval, or NaN with n.
        """
        span = self.range(x)
        if self.target.has(Op.EXPONENT):
            n, f = apply(Op.EXPONENT, x), apply(Op.MANTISSA, x)
            above = f > math.sqrt(2)
            n, f = select(above, n + 1, n), select(above, f * 0.5, f)
            return (n if span.low >= 0 else select(x < 0, math.nan, n)), f
        n, f = self._decompose_normal(x, 0)
        unusual = ~((x >= self.dtype.tiny) & (x <= self.dtype.max))
        lifted_n, lifted_f = self._decompose_normal(x * (1 / self.dtype.epsilon), self.dtype.fraction_bits)
        edge = select(x < 0, math.nan, select(x <= 0, -math.inf, x))
        slow_n = select((x > 0) & (x < 1), lifted_n, edge)
        return self.rarely(unusual, slow_n, n), self.rarely(unusual, lifted_f, f)

    def _decompose_normal(self, x: Node, excess: int) -> tuple[Node, Node]:
        width, least = self.dtype.fraction_bits, self.dtype.encode(math.sqrt(0.5))
        shifted = apply(Op.INT_ADD, x, self.bits(self.dtype.encode(1) - least))
        exponent = apply(Op.BIT_OR, apply(Op.SHIFT_RIGHT, shifted, value=width), 2**width)
        fraction = apply(Op.BIT_AND, shifted, self.bits((1 << width) - 1))
        return exponent - (2**width + self.dtype.bias + excess), apply(Op.INT_ADD, fraction, self.bits(least))


def _opposite(x: Node) -> Node | None:
    """-x, if `x` is spelt with a minus sign. The two then share whatever depends only on their size."""
    if x.op is Op.MUL and (x.args[0].number or 0) < 0:
        return -x.args[0] * x.args[1]
    return x.args[0] if x.op is Op.NEG else None
