"""Formulas seen as products of powers and as sums of terms."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from operator import mul

from kgen import functions as fn
from kgen.functions.common import argument, raised
from kgen.ir.node import Node, Number, const
from kgen.ir.ops import Op

ADDITIVE = (Op.ADD, Op.SUB)
_MOST_FACTORS = 24  # longer products are left as written, which keeps the work linear


def rational(node: Node) -> Fraction | None:
    """The value of a finite constant."""
    return node.value if node.op is Op.CONST and isinstance(node.value, Fraction) else None


def split(node: Node) -> tuple[Fraction, Node]:
    """A node's constant factor, and the rest of it. This undoes `scaled`."""
    match node.op, [rational(arg) for arg in node.args]:
        case Op.CONST, _ if (number := rational(node)) is not None:
            return number, const(1)
        case Op.NEG, _:
            factor, rest = split(node.args[0])
            return -factor, rest
        case Op.MUL, [Fraction() as factor, _]:
            return factor, node.args[1]
        case Op.DIV, [_, Fraction() as divisor] if divisor:
            return 1 / divisor, node.args[0]
        case Op.DIV, [Fraction() as factor, None]:
            return factor, 1 / node.args[1]
    return Fraction(1), node


@lru_cache(maxsize=1 << 14)
def scaled(node: Node, factor: Number) -> Node:
    """`factor * node`, with a single constant factor at the top."""
    own, rest = split(node)
    factor = Fraction(factor) * own
    if factor == 0:
        return const(0)
    if rest.op is Op.DIV and rest.args[0].number == 1:
        return factor / rest.args[1]
    if abs(factor.numerator) == 1 and factor.denominator > 1:
        return rest / (1 / factor)
    return factor * rest


@dataclass(frozen=True)
class Product:
    """A constant times integer powers of nodes that are not products."""

    constant: Fraction
    powers: dict[Node, int]

    @classmethod
    def of(cls, node: Node) -> Product:
        constant, factors = factors_of(node)
        return cls(constant, {}).times(factors)

    def times(self, factors: Iterable[tuple[Node, int]]) -> Product:
        powers = dict(self.powers)
        for base, power in factors:
            powers[base] = powers.get(base, 0) + power
        return Product(self.constant, {base: power for base, power in powers.items() if power})

    def __mul__(self, other: Product) -> Product:
        return Product(self.constant * other.constant, self.powers).times(other.powers.items())

    def __pow__(self, exponent: int) -> Product:
        return Product(self.constant**exponent, {}).times((b, p * exponent) for b, p in self.powers.items())

    def __truediv__(self, other: Product) -> Product:
        return self * other**-1

    def node(self) -> Node:
        # Calls come first: they are the likeliest to be tiny, and keep the rest from overflowing.
        factors = sorted(self.powers.items(), key=lambda item: (item[0].op is not Op.CALL, item[0].digest))
        above, below = (
            reduce(mul, [raised(base, sign * power) for base, power in factors if sign * power > 0], const(1))
            for sign in (1, -1)
        )
        return scaled(above / below, self.constant)


def factors_of(node: Node) -> tuple[Fraction, list[tuple[Node, int]]]:
    """The constant factor, and each other factor with its power, repeats included."""
    constant, pending = Fraction(1), [(node, 1)]
    factors: list[tuple[Node, int]] = []
    for _ in range(4 * _MOST_FACTORS):
        if not pending:
            return constant, factors
        part, power = pending.pop()
        if number := rational(part):
            constant *= number**power
        elif part.op is Op.NEG:
            pending += [(part.args[0], power), (const(-1), power)]
        elif part.op in (Op.MUL, Op.DIV):
            pending += [(part.args[0], power), (part.args[1], power if part.op is Op.MUL else -power)]
        elif (exponent := _small_integer_exponent(part)) and abs(power * exponent) <= _MOST_FACTORS:
            pending.append((part.args[0], power * exponent))
        else:
            factors.append((part, power))
    return Fraction(1), [(node, 1)]


def _small_integer_exponent(node: Node) -> int | None:
    exponent = rational(node.args[1]) if argument(node, fn.power) else None
    return int(exponent) if exponent and exponent.denominator == 1 else None


def terms_of(node: Node, opens: Callable[[Node], bool] = lambda node: True) -> Iterator[tuple[int, Node]]:
    """The signed terms of a sum, last first. Inner sums are opened where `opens` agrees."""
    pending = deque([(1, node)])
    while pending:
        sign, part = pending.popleft()
        if part.op in ADDITIVE and (part is node or opens(part)):
            pending += [(sign if part.op is Op.ADD else -sign, part.args[1]), (sign, part.args[0])]
        else:
            yield sign, part


def total(terms: Iterable[Node]) -> Node:
    """The sum, with negative terms subtracted and the constant last."""
    result = const(0)
    for term in sorted(terms, key=lambda term: (term.op is Op.CONST, split(term)[0] < 0)):
        negative = split(term)[0] < 0 and result.number != 0
        result = result - scaled(term, -1) if negative else result + term
    return result
