"""The ways to compute a function on an interval, as plain data.

A method gives its kernel, and states as `Claim`s what that kernel computes. The certifier proves the claims.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import mul, or_
from typing import TypeAlias

import numpy as np

from kgen.functions.common import raised
from kgen.ir.dtypes import FLOAT64, Floats
from kgen.ir.node import Node, var
from kgen.ir.ranges import Range
from kgen.ir.text import as_text
from kgen.plan.clamps import with_clamps
from kgen.plan.growth import without_growth
from kgen.plan.layouts import Layout, Piece
from kgen.plan.program import X, as_program, realize
from kgen.plan.tails import Tails
from kgen.symbolic.conditionals import specialize
from kgen.symbolic.stabilize import stabilize
from kgen.targets.machine import Machine

_ANY = Range()


@dataclass(frozen=True, eq=False)
class Claim:
    """From each `low` to its `high`, the kernel computes `program`, with that row of `parameters`."""

    program: Node
    low: Floats
    high: Floats
    relaxed: bool = True  # whether its calls are expanded on a relaxed Machine
    parameters: dict[str, Floats] = field(default_factory=dict)


class _OneProgram:
    """A method that is the same program all over its interval."""

    relaxed = True
    span = _ANY  # its expansions leave out what only other inputs need
    bounds = _ANY  # the result is clamped to these

    def program(self, x: Node, m: Machine) -> Node:
        raise NotImplementedError

    def claims(self, low: float, high: float, m: Machine) -> list[Claim]:
        if not Range(low, high).within(self.span.low, self.span.high):
            return []
        program = self.program(var("x", m.dtype), replace(m, ranges={}, labels={}))
        return [Claim(program, np.array([low]), np.array([high]), self.relaxed)]

    def kernel(self, x: Node, m: Machine) -> Node:
        m = replace(m, ranges={}, relaxed=self.relaxed)
        y = realize(self.program(x, m), m)
        return replace(m, ranges={}).clamp(y, self.bounds.low, self.bounds.high)


@dataclass(frozen=True)
class Direct(_OneProgram):
    """The function's own formula, step by step, without what inputs in `span` do not need."""

    function: Node
    span: Range = _ANY
    relaxed: bool = True
    wide: bool = False  # in float64, for a float32 kernel
    far: int = 0  # if it is respelt for the far end of the line on this side

    def __str__(self) -> str:
        return (
            "the formula step by step"
            + ", in float64" * self.wide
            + ", with its growth taken out" * abs(self.far)
        )

    @cached_property
    def formula(self) -> Node:
        formula = specialize(self.function, {X: self.span})
        formula = formula if formula is self.function else stabilize(formula)
        return without_growth(formula, self.far) if self.far else formula

    def program(self, x: Node, m: Machine) -> Node:
        inner = replace(m, dtype=FLOAT64) if self.wide else m
        return m.convert(as_program(self.formula, inner.convert(x), inner, self.span))

    def kernel(self, x: Node, m: Machine) -> Node:
        return with_clamps(super().kernel(x, m), x, m)


@dataclass(frozen=True)
class Substitute(_OneProgram):
    """Another formula, which is close to the function: a constant, an asymptote or a series."""

    formula: Node
    name: str

    def __str__(self) -> str:
        return self.name

    def program(self, x: Node, m: Machine) -> Node:
        return as_program(self.formula, x, m, Range())


@dataclass(frozen=True)
class Shape:
    """envelope * (the sum of x**k * P[k](variable) over `powers`) / Q(variable), with formulas in x."""

    variable: Node
    powers: range
    envelope: Node | None = None


@dataclass(frozen=True)
class Rational(_OneProgram):
    """A shape with its coefficients: those of each P `above`, and those of Q `below`."""

    shape: Shape
    above: tuple[tuple[float, ...], ...]
    below: tuple[float, ...]
    span: Range = _ANY
    echo: float = 0  # Q also has this multiple of the numerator, so that the two share their rounding errors
    bounds: Range = _ANY

    def __str__(self) -> str:
        envelope, above = self.shape.envelope, len(self.above[0]) - 1
        below = above + 1 if self.echo else len(self.below) - 1
        what = f"{as_text(envelope)} times " if envelope else ""
        what += "a quotient of polynomials" if below else "a polynomial"
        return f"{what} of degree {max(above, below)} in {as_text(self.shape.variable)}"

    def program(self, x: Node, m: Machine) -> Node:
        shape = self.shape
        v = as_program(shape.variable, x, m, self.span)
        above, below = m.polynomial(x, [m.polynomial(v, p) for p in self.above]), m.polynomial(v, self.below)
        above = above * as_program(shape.envelope, x, m, self.span) if shape.envelope else above
        below = m.fma(above, self.echo, below) if self.echo else below
        return m.label(above * raised(x, shape.powers[0]) / below, "the fitted quotient")


@dataclass(frozen=True)
class Table:
    """x**power times a polynomial for each piece of a layout, with the coefficients in vector registers."""

    layout: Layout
    pieces: tuple[Piece, ...]
    coefficients: tuple[tuple[float, ...], ...]  # for each piece, in the distance from its centre
    power: int = 0
    tails: Tails | None = None
    unfactored: range = range(0)  # pieces that need no factor. If any, the factor is on a rare path
    bounds: Range = _ANY  # the result is clamped to these

    def __str__(self) -> str:
        count, degree = len(self.pieces), len(self.coefficients[0]) - 1
        what = f"{count} polynomials on pieces {self.layout}," if count > 1 else "a polynomial"
        what += f" of degree {degree}" + {0: "", 1: ", times x"}.get(self.power, f", times x**{self.power}")
        return what + (f"; {self.tails}" if self.tails else "")

    def claims(self, low: float, high: float, m: Machine) -> list[Claim]:
        """A piece answers for every input that rounding may send to it."""
        m, first, last = replace(m, ranges={}, labels={}), self.pieces[0], self.pieces[-1]
        blur = [self.layout.overlap(each, m.dtype) for each in (first, last)]
        inside = first.low + blur[0] < low and high < last.high - blur[1]
        if first is not last and not (inside and first.arm.low <= low and high <= last.arm.high):
            return []  # the index would wrap
        starts, ends = self._reaches(m).T
        starts[0], ends[-1] = low, high
        starts, ends = np.maximum(starts, low), np.minimum(ends, high)
        centres, used = np.array([each.centre for each in self.pieces], float), starts <= ends
        terms, extras = _columns("c", self.coefficients), _columns("q", self.tails.rows if self.tails else ())
        x = var("x", m.dtype)
        t, steep = x - var("centre", m.dtype), np.any([0 * centres, *extras.values()], axis=0)
        y = m.polynomial(t, [var(name, m.dtype) for name in terms])
        programs = [(used & ~steep, self._times_x(y, x))]
        if self.tails:
            if steep[self.unfactored].any() or not self.tails.serves(
                np.maximum(centres - starts, ends - centres) * used
            ):
                return []
            factor = self.tails.factor(y, t, [var(name, m.dtype) for name in extras], m)
            programs.append((used & steep, self._times_x(y, x) * factor))
        columns = terms | extras | {"centre": centres}
        return [
            Claim(
                program, starts[rows], ends[rows], parameters={k: each[rows] for k, each in columns.items()}
            )
            for rows, program in programs
            if rows.any()
        ]

    def kernel(self, x: Node, m: Machine, beyond: Callable[[Node], Node] = lambda y: y) -> Node:
        """`beyond` finishes the rare path of the tails, which inputs past them take as well."""
        m, count = replace(m, ranges={}, relaxed=True), len(self.pieces)
        index, t = self.layout.locate(x, m) if count > 1 else (x, x - self.pieces[0].centre)
        y = m.label(m.polynomial(t, self._looked_up(self.coefficients, index, m)), "the fitted polynomial")
        if count > 1:
            m.label(index, "the piece that the input falls in")
        usual = m.clamp(self._times_x(y, x), self.bounds.low, self.bounds.high)
        if not self.tails:
            return usual
        factor = realize(self.tails.factor(y, t, self._looked_up(self.tails.rows, index, m), m), m)
        steep = self._times_x(y, x) * m.label(factor, "the factor for a steep tail, or else 1")
        steep = m.clamp(steep, self.bounds.low, self.bounds.high)
        if not self.unfactored:
            return steep
        low, high = self._usual(m)
        tests = [x <= low] * (low > -math.inf) + [x >= high] * (high < math.inf)
        return m.rarely(reduce(or_, tests), beyond(steep), usual)

    def is_rare(self, low: float, high: float, m: Machine) -> bool:
        """Whether all these inputs take the path of the tails."""
        first, last = self._usual(m)
        return high <= first > -math.inf or low >= last < math.inf

    def _usual(self, m: Machine) -> tuple[float, float]:
        """Only pieces with no factor get inputs from between these floats."""
        reaches, usual = self._reaches(m), self.unfactored or range(len(self.pieces))
        low = reaches[usual.start - 1, 1] if usual.start else -math.inf
        high = reaches[usual.stop, 0] if usual.stop < len(reaches) else math.inf
        return m.dtype.round(float(low)), m.dtype.round(float(high))

    def _reaches(self, m: Machine) -> Floats:
        """For each piece, bounds on the inputs that rounding may send to it."""
        overlaps = (self.layout.overlap(each, m.dtype) for each in self.pieces)
        return np.array(
            [
                (max(each.low - overlap, each.arm.low), min(each.high + overlap, each.arm.high))
                for each, overlap in zip(self.pieces, overlaps, strict=True)
            ]
        )

    def _looked_up(self, rows: Sequence[Sequence[float]], index: Node, m: Machine) -> list[Node]:
        entries = np.zeros((1 << (len(rows) - 1).bit_length(), len(rows[0])))
        entries[[piece.number % len(entries) for piece in self.pieces]] = rows
        return [m.lookup(column, index) for column in entries.T.tolist()]

    def _times_x(self, y: Node, x: Node) -> Node:
        return reduce(mul, [x] * self.power, y)


def _columns(letter: str, rows: Sequence[Sequence[float]]) -> dict[str, Floats]:
    return {f"{letter}{place}": column for place, column in enumerate(np.array(rows).T)}


@dataclass(frozen=True)
class Guarded:
    """The guarded path, which bounds its own error at run time, and so needs no proof."""

    def __str__(self) -> str:
        return "the formula, with its error bounded at run time"


Provable: TypeAlias = Direct | Substitute | Rational | Table
Method: TypeAlias = Provable | Guarded
