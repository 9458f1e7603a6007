"""Builds kernel nodes from the operations that a target has."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kgen.ir.dtypes import DType
from kgen.ir.node import Node, Number, Operand, apply, const
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.ir.targets import Target


@dataclass(frozen=True)
class Machine:
    """A working type on a target. Plain arithmetic is written with the nodes' own operators."""

    dtype: DType
    target: Target
    latency: bool = False  # favour a short dependency chain over few operations
    ranges: dict[Node, Range] = field(default_factory=dict, compare=False)
    labels: dict[Node, str] = field(default_factory=dict, compare=False)

    def const(self, number: Number) -> Node:
        return const(number, self.dtype)

    def bits(self, pattern: int) -> Node:
        return Node(Op.CONST, (), pattern % (1 << self.dtype.bits), self.dtype)

    def lift(self, operand: Operand) -> Node:
        return operand if isinstance(operand, Node) else self.const(operand)

    def range(self, node: Node) -> Range:
        """What is known of `node`, so that an expansion can leave out guards."""
        return self.ranges.get(node, Range())

    def label(self, node: Node, text: str) -> Node:
        """Say what `node` holds, for a comment in the generated source."""
        self.labels[node] = text
        return node

    def fma(self, a: Operand, b: Operand, c: Operand) -> Node:
        """a * b + c, rounded once where the target can."""
        a, b, c = self.lift(a), self.lift(b), self.lift(c)
        if not self.target.has(Op.FMA) or c.number == 0 or {a.number, b.number} & {1, -1}:
            return a * b + c
        if Op.NEG in (a.op, b.op):
            return apply(Op.FNMA, -a, b, c) if a.op is Op.NEG else apply(Op.FNMA, a, -b, c)
        return apply(Op.FMS, a, b, -c) if c.op is Op.NEG else apply(Op.FMA, a, b, c)

    def polynomial(self, x: Node, coefficients: Sequence[Operand]) -> Node:
        """The sum of coefficients[i] * x**i, by Horner's rule or, for latency, Estrin's."""
        terms = [self.lift(coefficient) for coefficient in coefficients]
        while self.latency and len(terms) > 3:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [self.fma(high, x, low) for low, high in pairs] + terms[len(terms) // 2 * 2 :]
            x = x * x
        total = terms.pop()
        for term in reversed(terms):
            total = self.fma(total, x, term)
        return total

    def lookup(self, table: Sequence[float], index: Node) -> Node:
        """The entry at the low bits of `index`. The table's length is a power of two."""
        entries = tuple(self.dtype.round(entry) for entry in table)
        return self.const(entries[0]) if len(set(entries)) == 1 else apply(Op.LOOKUP, index, value=entries)

    def rarely(self, mask: Node, slow: Operand, fast: Operand) -> Node:
        return apply(Op.RARELY, mask, slow, fast)

    def convert(self, node: Node) -> Node:
        """A number or mask of either working type, in this one."""
        return node if node.dtype == self.dtype else Node(Op.CONVERT, (node,), None, self.dtype)

    def sign_bit(self, x: Node) -> Node:
        return apply(Op.BIT_AND, x, self.const(-0.0))

    def times_sign(self, y: Operand, x: Node) -> Node:
        """`y`, negated where the sign bit of `x` is set."""
        return apply(Op.BIT_XOR, y, self.sign_bit(x))
