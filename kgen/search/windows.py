"""The runs of a table's pieces that fit in registers, as candidates for the hot path."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kgen.certify.certifier import Span
from kgen.ir.dtypes import FLOAT32, Floats
from kgen.ir.graph import walk
from kgen.ir.node import var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.plan.layouts import Layout
from kgen.plan.methods import Table
from kgen.search.tables import Polynomials, Rooted, Steep, Tilted
from kgen.targets.cost import lookup_cost, spill_cost, straight_cost
from kgen.targets.machine import Machine


@dataclass(frozen=True)
class Window:
    """A run of a table's pieces that fits in registers. `unfactored` is as in a `Table`."""

    table: Polynomials
    rows: slice
    terms: int
    steep: Steep | None = None
    unfactored: range = range(0)

    @property
    def count(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def span(self) -> Span:
        return self.table.grid.starts[self.rows.start], self.table.grid.ends[self.rows.stop - 1]

    @property
    def usual_span(self) -> Span:
        """Outside it, inputs take the rare path of the steep pieces."""
        grid, usual = self.table.grid, self.unfactored or range(self.rows.start, self.rows.stop)
        low = grid.starts[usual.start] if usual.start > self.rows.start else -math.inf
        return low, grid.ends[usual.stop - 1] if usual.stop < self.rows.stop else math.inf

    @property
    def cost(self) -> float:
        """Of the usual path."""
        m = self.table.grid.survey.m
        lookups = (
            0
            if self.count == 1
            else self.terms * lookup_cost(self.count, m) + _locating(self.table.grid.layout, m)
        )
        chain = 4 * max(self.terms - 3, 0).bit_length() if m.latency else 0  # the overlaps of Estrin's scheme
        horner = (self.terms - 1) * (1 if m.target.has(Op.FMA) else 1.6) + self.table.power
        columns = self.terms + (self.steep.columns.shape[1] if self.steep and not self.unfactored else 0)
        spills = spill_cost([self.count] * columns * (self.count > 1), m)
        return horner + lookups + spills + chain + (0 if self.unfactored else self.steep_cost)

    @property
    def steep_cost(self) -> float:
        if not self.steep:
            return 0
        m = self.table.grid.survey.m
        lookups = len(self.steep.columns.T) * (1 + lookup_cost(self.count, m))
        return lookups + (
            5 if isinstance(self.steep, Rooted) else m.target.costs.exp2[m.dtype is not FLOAT32]
        )

    def method(self) -> Table | None:
        """None if rounding the coefficients costs too much."""
        table, rows, steep, tails = self.table, self.rows, self.steep, None
        usual = (
            range(self.unfactored.start - rows.start, self.unfactored.stop - rows.start)
            if self.unfactored
            else range(0)
        )
        coefficients, errors = table.fit(rows, self.terms)
        if steep:
            # A polynomial that only just follows the function would leave little room for rounding.
            others, other_errors = steep.fit(rows, self.terms)
            better = (steep.terms_needed[rows] <= self.terms) & (
                errors > np.maximum(2 * other_errors, table.allowed / 2)
            )
            chosen = better | (table.terms_needed[rows] > self.terms)
            chosen[usual] = False
            coefficients[chosen], errors[chosen] = others[chosen], other_errors[chosen]
            tails = steep.kind(_rows(steep.columns[rows] * chosen[:, None] + 0.0))
        if not errors.max() <= 1.15 * table.allowed:
            return None
        grid, bounds = (
            table.grid,
            self._bounds(np.where(chosen, table.grid.survey.contract.bound, errors) if steep else errors),
        )
        return Table(
            grid.layout, tuple(grid.pieces[rows]), _rows(coefficients), table.power, tails, usual, bounds
        )

    def _bounds(self, errors: Floats) -> Range:
        """The bounds of the function that this fit could overstep. Under half an ULP is rounded away."""
        survey, samples = self.table.grid.survey, self.table.grid.samples[self.rows]
        reach = (1.1 * errors[:, None] + 2 * self.table.power) * samples.unit
        found = []
        for side, bound in ((-1, survey.bounds.low), (1, survey.bounds.high)):
            beyond = side * ((samples.value - bound) + samples.excess) + reach
            crosses = (beyond > abs(bound) * survey.m.dtype.epsilon / 4) & (
                np.abs(self.table.grid.x[self.rows]) > 2.0**-100
            )
            found.append(bound if (crosses & samples.known).any() else side * math.inf)
        return Range(*found)


def windows(table: Polynomials, sizes: list[int], fades: bool) -> Iterator[Window]:
    """For each degree and size, every longest run of pieces that it fits. With tails too, if it `fades`."""
    unfactored, most = table.terms_needed, table.grid.most_terms
    for terms in sorted({2, *unfactored[(unfactored > 2) & (unfactored <= most)].astype(int).tolist()}):
        yield from (
            Window(table, rows, terms) for run in _runs(unfactored <= terms) for rows in _slices(run, sizes)
        )
    for steep in _steep(table, sizes) if fades and len(unfactored) > 1 else ():
        either = np.minimum(unfactored, steep.terms_needed)
        least = either[either <= most].astype(int)
        for terms in range(least.min(initial=most + 1), min(least.max(initial=0) + 2, most + 1)):
            usual_runs = _runs(unfactored <= terms)
            for rows in (rows for run in _runs(either <= terms) for rows in _slices(run, sizes[1:])):
                overlaps = (range(max(run.start, rows.start), min(run.stop, rows.stop)) for run in usual_runs)
                usual = max(overlaps, key=len, default=range(0))
                if len(usual) < rows.stop - rows.start:
                    yield from (
                        Window(table, rows, terms, steep, each) for each in dict.fromkeys([usual, range(0)])
                    )


def _steep(table: Polynomials, sizes: list[int]) -> Iterator[Steep]:
    """Only where some pieces need more terms than most. A tilt is costly, and must serve them all."""
    needed = np.sort(table.terms_needed)
    if needed[-1] > needed[len(needed) // 4] + 1 or needed[-1] == math.inf:
        if table.grid.survey.m.dtype is FLOAT32:  # in float64 no root is flat enough
            yield Rooted(table)
        if len(needed) <= sizes[-1] and not table.power:
            yield Tilted(table, 2)


def _runs(holds: NDArray[np.bool_]) -> list[range]:
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False)).tolist()
    return list(map(range, edges[::2], edges[1::2]))


def _slices(run: range, sizes: list[int]) -> Iterator[slice]:
    for size in sorted({min(size, len(run)) for size in sizes}):
        yield from (slice(first, first + size) for first in range(run.start, run.stop - size + 1))


def _rows(table: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))


@lru_cache(maxsize=64)
def _locating(layout: Layout, m: Machine) -> float:
    return straight_cost(walk(layout.locate(var("x", m.dtype), replace(m, ranges={}))), m)
