"""Ways to cut an interval into pieces that a few instructions can tell apart.

Zero is always the centre of a piece, so that a function which vanishes there keeps its relative accuracy.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias

from kgen.ir.dtypes import DType
from kgen.ir.node import Node, apply, select
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics.floats import beside
from kgen.targets.machine import Machine

_ANY = Range()


@dataclass(frozen=True)
class Piece:
    number: int  # its low bits are what `locate` gives
    centre: float
    low: float  # rounding may move these edges a little
    high: float
    arm: Range = _ANY  # but no input from outside this comes here


@dataclass(frozen=True)
class Even:
    """Pieces of one width."""

    width: float
    side = 1  # towards which the pieces' numbers rise

    def __str__(self) -> str:
        return f"of width {self.width:g}"

    def numbers(self, low: float, high: float) -> range:
        """Those of the pieces that cover an interval."""
        return range(math.floor(low / self.width + 0.5), math.ceil(high / self.width - 0.5) + 1)

    def pieces(self, low: float, high: float) -> list[Piece]:
        return [
            Piece(k, k * self.width, (k - 0.5) * self.width, (k + 0.5) * self.width)
            for k in self.numbers(low, high)
        ]

    def locate(self, x: Node, m: Machine) -> tuple[Node, Node]:
        """The piece's number, and the exact distance from its centre."""
        exponent = math.frexp(self.width)[1]
        if not self._round:
            index = m.fma(x, 1 / self.width, m.dtype.magic)
            return index, m.fma(index - m.dtype.magic, -self.width, x)
        magic = m.dtype.magic * self.width
        if m.target.has(Op.REDUCE) and -14 <= exponent <= 1:
            return x + magic, apply(Op.REDUCE, x, value=1 - exponent)
        return x + magic, x - ((x + magic) - magic)

    def overlap(self, piece: Piece, dtype: DType) -> float:
        """How far beyond the piece's edge the rounding in `locate` can misplace an input."""
        return 0 if self._round else dtype.epsilon * (abs(piece.centre) + self.width)

    @property
    def _round(self) -> bool:
        return math.frexp(self.width)[0] == 0.5


@dataclass(frozen=True)
class Widening:
    """Pieces that widen towards one side, as floats do: they are the leading bits of `offset + side * x`."""

    bits: int
    offset: float
    side: int

    def __str__(self) -> str:
        return "of growing width"

    def numbers(self, low: float, high: float) -> range:
        first, last = (_leading(self.offset + self.side * x, self.bits) for x in (low, high))
        return range(first, last + self.side, self.side)

    def pieces(self, low: float, high: float) -> list[Piece]:
        return [self._piece(number) for number in self.numbers(low, high)]

    def locate(self, x: Node, m: Machine) -> tuple[Node, Node]:
        dropped = m.dtype.fraction_bits - self.bits
        shifted = self.offset + x if self.side > 0 else self.offset - x
        middle = m.splice(shifted, -1 << dropped, m.bits(1 << dropped - 1))
        centre = middle - self.offset if self.side > 0 else self.offset - middle
        return apply(Op.SHIFT_RIGHT, shifted, value=dropped), x - centre

    def overlap(self, piece: Piece, dtype: DType) -> float:
        return dtype.epsilon * (self.offset + abs(piece.centre) + piece.high - piece.low)

    def _piece(self, number: int) -> Piece:
        middle, width = _span(number, self.bits)
        centre = self.side * (middle - self.offset)
        return Piece(number, centre, centre - width / 2, centre + width / 2)


@dataclass(frozen=True)
class Split:
    """For a conditional: a piece that holds a corner becomes one for each arm, with the same centre."""

    whole: Even | Widening
    starts: tuple[float, ...]  # the first float of each arm but the lowest
    dtype: DType

    def __str__(self) -> str:
        return f"{self.whole}, split at the corners"

    def pieces(self, low: float, high: float) -> list[Piece]:
        """Empty if a corner lies so near to an edge that rounding could put it in either piece."""
        whole, lasts = self.whole.pieces(low, high), [beside(x, -1, self.dtype) for x in self.starts]
        for piece in whole:
            room = max(
                min(piece.centre - piece.low, piece.high - piece.centre) / 8, self.overlap(piece, self.dtype)
            )
            if any(abs(x - edge) <= room for x in self.starts for edge in (piece.low, piece.high)):
                return []
        arms = map(Range, [-math.inf, *self.starts], [*lasts, math.inf])
        return [
            replace(piece, number=piece.number + place * self.whole.side, arm=arm)
            for place, arm in enumerate(arms)
            for piece in whole
            if piece.low < arm.high and arm.low < piece.high
        ]

    def locate(self, x: Node, m: Machine) -> tuple[Node, Node]:
        index, t = self.whole.locate(x, m)
        for start in self.starts:
            # A subnormal threshold would not survive flush-to-zero.
            last = beside(start, -1, self.dtype)
            step = apply(Op.INT_ADD, index, m.bits(self.whole.side))
            index = select(x > last if last == 0 else x >= start, step, index)
        return index, t

    def overlap(self, piece: Piece, dtype: DType) -> float:
        return self.whole.overlap(piece, dtype)


Layout: TypeAlias = Even | Widening | Split


def _leading(number: float, bits: int) -> int:
    """The exponent and first fraction bits. A table sees the bias modulo 64, which is always 63."""
    fraction, exponent = math.frexp(number)
    return ((exponent + 62) << bits) + int((2 * fraction - 1) * 2**bits)


def _span(number: int, bits: int) -> tuple[float, float]:
    exponent, step = divmod(number, 2**bits)
    width = math.ldexp(1, exponent - 63 - bits)
    return (2**bits + step + 0.5) * width, width


def covering(low: float, high: float, size: int) -> Iterator[Even | Widening]:
    """Of each kind, the finest layout that covers the interval with `size` pieces."""
    margin = (high - low) / 1024
    low, high = low - margin * bool(low), high + margin * bool(high)
    exponent = math.frexp((high - low) / size)[1]
    widths = (Even(math.ldexp(digits, exponent - 6)) for digits in range(32, 256))
    yield next(layout for layout in widths if len(layout.numbers(low, high)) <= size)
    side, near = (1, -low) if high > -low else (-1, high)
    if low <= 0 <= high and near < 0.6 * (high - low - near):
        for bits in range(max(size.bit_length() - 4, 0), size.bit_length() - 1):
            numbers = range(_leading(max(near, margin), bits) + 1, _leading(16 * (high - low), bits))
            layouts = (Widening(bits, _span(number, bits)[0], side) for number in numbers)
            yield from islice((each for each in layouts if len(each.numbers(low, high)) <= size), 1)
