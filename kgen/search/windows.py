"""The runs of a table's pieces that fit in registers, as candidates for the hot path."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kgen.ir.dtypes import Floats
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.plan.layouts import Piece
from kgen.plan.methods import Logarithms, Table
from kgen.search.tables import Polynomials
from kgen.targets.cost import lookup_cost


@dataclass(frozen=True)
class Tail:
    """The outer pieces on one side, which hold logarithms."""

    table: Polynomials
    rows: slice
    side: int

    @property
    def first(self) -> Piece:
        return self.table.grid.pieces[self.rows][0 if self.side > 0 else -1]

    @property
    def start(self) -> float:
        return self.first.centre - self.side * self.first.width / 2

    def logarithms(self) -> Logarithms:
        """The tail ends before the subnormal numbers do, so its power of 2 needs no clamps."""
        dtype = self.table.grid.survey.m.dtype
        least = max(self.table.least(self.rows) - 1, -dtype.bias - dtype.fraction_bits - 2)
        exponents = Range(least, dtype.bias - dtype.fraction_bits - 9)
        return Logarithms(self.rows.stop - self.rows.start, self.side, self.table.sign, exponents)


@dataclass(frozen=True)
class Window:
    """A run of a table's pieces that fits in registers."""

    table: Polynomials
    rows: slice
    terms: int
    tail: Tail | None = None

    @property
    def count(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def span(self) -> tuple[float, float]:
        return self.table.grid.starts[self.rows.start], self.table.grid.ends[self.rows.stop - 1]

    @property
    def cost(self) -> float:
        grid, m = self.table.grid, self.table.grid.survey.m
        lookups = 0 if self.count == 1 else self.terms * lookup_cost(self.count, m) + grid.locating_cost
        chain = 4 * max(self.terms - 3, 0).bit_length() if m.latency else 0  # the levels of Estrin's scheme
        return (self.terms - 1) * (1 if m.target.has(Op.FMA) else 1.6) + self.table.power + lookups + chain

    def method(self) -> Table | None:
        """None if rounding the coefficients costs too much."""
        grid, tail = self.table.grid, self.tail
        coefficients, errors = self.table.fit(self.rows, self.terms)
        if tail:
            outer = slice(tail.rows.start - self.rows.start, tail.rows.stop - self.rows.start)
            coefficients[outer], errors[outer] = tail.table.fit(tail.rows, self.terms)
        if not errors.max() <= 1.15 * self.table.allowed:
            return None
        pieces, terms = tuple(grid.pieces[self.rows]), tuple(map(tuple, coefficients.tolist()))
        logarithms = tail.logarithms() if tail else None
        return Table(grid.layout, pieces, terms, self.table.power, logarithms, self._bounds(errors))

    def _bounds(self, errors: Floats) -> Range:
        """The bounds of the function that this fit could overstep. Under half an ULP is rounded away."""
        survey, samples = self.table.grid.survey, self.table.grid.samples[self.rows]
        reach = (1.1 * errors[:, None] + 2 * self.table.power) * samples.unit
        found = []
        for side, bound in ((-1, survey.bounds.low), (1, survey.bounds.high)):
            beyond = side * ((samples.value - bound) + samples.excess) + reach
            crosses = (beyond > abs(bound) * survey.m.dtype.epsilon / 4) & (self.table.grid.x[self.rows] != 0)
            found.append(bound if (crosses & samples.known).any() else side * math.inf)
        return Range(*found)


def windows(table: Polynomials, sizes: list[int], tail_side: int | None) -> Iterator[Window]:
    """For each degree and size, every longest run of pieces that it fits."""
    needed = table.terms_needed()
    logarithms = table.logarithms(tail_side) if tail_side else table
    needed_in_tail = logarithms.terms_needed() if tail_side else needed
    for terms in range(2, table.grid.most_terms + 1):
        if terms > 2 and terms not in needed and terms not in needed_in_tail:
            continue
        edges = np.nonzero(np.diff(np.pad(needed <= terms, 1).astype(int)))[0].tolist()
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            for size in sizes:
                for first in range(start, max(stop - size, start) + 1):
                    yield Window(table, slice(first, min(first + size, stop)), terms)
            if tail_side:
                outer = slice(stop, len(needed)) if tail_side > 0 else slice(0, start)
                rows = slice(min(start, outer.start), max(stop, outer.stop))
                if (
                    outer.start < outer.stop
                    and (needed_in_tail[outer] <= terms).all()
                    and rows.stop - rows.start <= sizes[-1]
                ):
                    yield Window(table, rows, terms, Tail(logarithms, outer, tail_side))
