"""The runs of a table's pieces that fit in registers, as candidates for the hot path."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import mul

import numpy as np

from kgen import functions as fn
from kgen.ir.dtypes import Floats
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.plan.expand import expand
from kgen.search.landmarks import X
from kgen.search.layouts import Piece
from kgen.search.survey import Form
from kgen.search.tables import Table
from kgen.targets.cost import lookup_cost

_OVERLAP = 2.0**-12  # of a piece; rounding may send an input that far into the next one


@dataclass(frozen=True)
class Tail:
    """The outer pieces on one side, which hold logarithms."""

    table: Table
    rows: slice
    side: int

    @property
    def first(self) -> Piece:
        return self.table.grid.pieces[self.rows][0 if self.side > 0 else -1]

    @property
    def start(self) -> float:
        return self.first.centre - self.side * self.first.width / 2

    def power_of_two(self, y: Node) -> Node:
        """The tail ends before the subnormal numbers do, so this needs no guards."""
        m = self.table.grid.survey.m
        room = m.dtype.bias - m.dtype.fraction_bits
        least = max(self.table.least(self.rows) - 1, -m.dtype.bias - m.dtype.fraction_bits - 2)
        return self.table.sign * expand(
            fn.exp2(X), replace(m, relaxed=True), {X: y}, {X: Range(least, room - 9)}
        )


@dataclass(frozen=True)
class Window:
    """A run of a table's pieces that fits in registers."""

    table: Table
    rows: slice
    terms: int
    tail: Tail | None = None

    @property
    def count(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @cached_property
    def span(self) -> tuple[float, float]:
        grid, reach = self.table.grid, 0.5 - _OVERLAP
        first, last = grid.pieces[self.rows.start], grid.pieces[self.rows.stop - 1]
        low, high = (
            max(grid.low, first.centre - reach * first.width),
            min(grid.high, last.centre + reach * last.width),
        )
        return grid.survey.m.dtype.round(low), grid.survey.m.dtype.round(high)

    @property
    def cost(self) -> float:
        grid, m = self.table.grid, self.table.grid.survey.m
        lookups = 0 if self.count == 1 else self.terms * lookup_cost(self.count, m) + grid.locating_cost
        chain = 4 * max(self.terms - 3, 0).bit_length() if m.latency else 0  # the levels of Estrin's scheme
        return (self.terms - 1) * (1 if m.target.has(Op.FMA) else 1.6) + self.table.power + lookups + chain

    def form(self, end: Callable[[Node, Node], Node]) -> Form | None:
        """None if rounding the coefficients costs too much. `end(x, y)` finishes a tail beyond the table."""
        grid, tail, power = self.table.grid, self.tail, self.table.power
        coefficients, errors = self.table.fit(self.rows, self.terms)
        rounding = self.table.rounding(self.rows, coefficients)
        if tail:
            outer = slice(tail.rows.start - self.rows.start, tail.rows.stop - self.rows.start)
            coefficients[outer], errors[outer] = tail.table.fit(tail.rows, self.terms)
            rounding[outer] = tail.table.rounding(tail.rows, coefficients[outer])
        overall = (errors + rounding).max() + power  # each factor of x rounds by up to a unit
        if not (errors.max() <= 1.15 * self.table.allowed and overall <= grid.survey.contract.bound):
            return None
        m, pieces, bounds = grid.survey.m, grid.pieces[self.rows], self._bounds(errors)
        entries = np.zeros((1 << (self.count - 1).bit_length(), self.terms))
        entries[[piece.number % len(entries) for piece in pieces]] = coefficients

        def finish(y: Node, x: Node) -> Node:
            return reduce(mul, [x] * power, y)

        def build(x: Node) -> Node:
            index, t = grid.layout.locate(x, m) if self.count > 1 else (x, x - pieces[0].centre)
            y = m.label(
                m.polynomial(t, [m.lookup(column, index) for column in entries.T.tolist()]),
                "the fitted polynomial",
            )
            if self.count > 1:
                m.label(index, "the piece that the input falls in")
            usual = replace(m, ranges={}).clamp(finish(y, x), *bounds)
            if not tail:
                return usual

            slow = m.label(finish(tail.power_of_two(y), x), "in the tail, the pieces hold logarithms")
            return m.rarely(grid.layout.reaches(x, tail.first, tail.side, m), end(x, slow), usual)

        what = f"{self.count} polynomials on pieces {grid.layout}," if self.count > 1 else "a polynomial"
        what += f" of degree {self.terms - 1}" + {0: "", 1: ", times x"}.get(power, f", times x**{power}")
        what += f"; logarithms from {tail.start:.6g} outwards" if tail else ""
        return Form(build, (f"from {self.span[0]:.6g} to {self.span[1]:.6g}: {what}",))

    def _bounds(self, errors: Floats) -> tuple[float, float]:
        """The bounds of the function that this fit could overstep. Under half an ULP is rounded away."""
        survey, samples = self.table.grid.survey, self.table.grid.samples[self.rows]
        reach = (1.1 * errors[:, None] + 2 * self.table.power) * samples.unit
        found = []
        for side, bound in ((-1, survey.bounds.low), (1, survey.bounds.high)):
            beyond = side * ((samples.value - bound) + samples.excess) + reach
            crosses = (beyond > abs(bound) * survey.m.dtype.epsilon / 4) & (self.table.grid.x[self.rows] != 0)
            found.append(bound if (crosses & samples.known).any() else side * math.inf)
        return found[0], found[1]


def windows(table: Table, sizes: list[int], tail_side: int | None) -> Iterator[Window]:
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
