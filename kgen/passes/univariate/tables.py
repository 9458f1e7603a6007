"""A function as polynomials on equal pieces, whose coefficients sit in vector registers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb

from kgen.approx import limits
from kgen.approx.fit import Floats, chebyshev_points, errors_by_length, least_squares
from kgen.ir.errorfree import two_product, two_sum
from kgen.ir.machine import Machine
from kgen.ir.node import Node, apply
from kgen.ir.ops import Op
from kgen.passes.cost import lookup_cost
from kgen.passes.univariate.patches import FIT_SHARE
from kgen.passes.univariate.survey import Form, Survey

_OVERLAP = 2.0**-12  # of a piece; rounding may send an input that far into the next one


class Pieces:
    """Exact samples on pieces of one width. Piece k is centred on k * width, so that 0 is a centre."""

    def __init__(self, survey: Survey, width: float, low: float, high: float) -> None:
        self.survey, self.width = survey, width
        dtype, contract = survey.m.dtype, survey.contract
        self.most_terms = 6 if (contract.tolerance or 0) > 1e-4 else 6 + dtype.bits // 6
        self.numbers = np.arange(round(low / width + _OVERLAP), round(high / width - _OVERLAP) + 1)
        centres = self.numbers[:, None] * width
        starts, ends = np.maximum(centres - width / 2, low), np.minimum(centres + width / 2, high)
        self.starts, self.ends = starts[:, 0], ends[:, 0]
        x = (starts + ends) / 2 + (ends - starts) / 2 * chebyshev_points(self.most_terms // 2 * 2 + 7)
        self.x = np.clip(x, starts, ends).astype(dtype.numpy).astype(np.float64)
        self.t = self.x - centres
        samples = survey.exact(self.x.ravel())[np.arange(self.x.size).reshape(self.x.shape)]
        origin = survey.index(0)
        samples[self.x == 0] = survey.samples[origin : origin + 1]
        self.usable = np.isfinite(samples.value + samples.unit).sum(axis=1) >= self.x.shape[1] - 1
        self.samples, self.origin = samples, float(survey.samples.value[origin])

    @cached_property
    def zero_order(self) -> int:
        """How many of the leading terms vanish at 0. They are left out, so that tiny results stay accurate."""
        if self.origin != 0 or 0 not in self.numbers:
            return 0
        order = limits.order(self.survey.curve, arb(0), 1 if self.ends[-1] > 0 else -1)
        return (
            1
            if self.survey.contract.tolerance and not self.survey.contract.inner
            else min(max(int(order or 1), 1), 4)
        )


class Table:
    """The function as x**power times a polynomial for each piece."""

    def __init__(self, pieces: Pieces, power: int) -> None:
        self.pieces, self.power = pieces, power
        samples, x = pieces.samples, pieces.x
        with np.errstate(all="ignore"):
            weight = np.where(np.isfinite(samples.value), 1 / samples.unit, 0)
            weight[(x == 0) & (pieces.zero_order > 0)] = 0
            # The unit halves abruptly between nodes, so each node takes its neighbours' demands, within reason.
            beside = np.maximum(
                np.pad(weight, ((0, 0), (1, 0)))[:, :-1], np.pad(weight, ((0, 0), (0, 1)))[:, 1:]
            )
            weight = np.clip(beside, weight, 1.5 * weight)
            value, excess = np.nan_to_num([samples.value, samples.excess], posinf=0, neginf=0)
            for _ in range(power):
                quotient = np.nan_to_num(value / x)
                product, lost = two_product(quotient, x)
                value, excess, weight = (
                    quotient,
                    np.nan_to_num(((value - product) - lost + excess) / x),
                    weight * np.abs(x),
                )
        self._value, self._excess, self._weight = value, excess, weight
        self._origin = pieces.numbers == 0
        self._skipped = pieces.zero_order - power
        self.allowed = (
            FIT_SHARE if pieces.survey.contract.tolerance is None else 0.9
        ) * pieces.survey.contract.goal

    @cached_property
    def terms_needed(self) -> Floats:
        """For each piece. Infinite where no polynomial will do."""
        t, powers = self.pieces.t, range(self.pieces.most_terms)
        with np.errstate(all="ignore"):
            errors = errors_by_length(t, self._value, self._weight, powers)
            if self._skipped:
                rows = self._origin
                errors[: self._skipped, rows] = np.inf
                errors[self._skipped :, rows] = errors_by_length(
                    t[rows], self._value[rows], self._weight[rows], powers[self._skipped :]
                )
        enough = (errors <= self.allowed) & self.pieces.usable
        return np.where(enough.any(axis=0), enough.argmax(axis=0) + 1, np.inf)

    def windows(self, size: int) -> Iterator["Window"]:
        """For each degree, every longest run of at most `size` pieces that it fits."""
        needed = self.terms_needed
        for terms in np.unique(np.maximum(needed[np.isfinite(needed)], 2)).tolist():
            edges = np.nonzero(np.diff(np.pad(needed <= terms, 1).astype(int)))[0].tolist()
            for start, stop in zip(edges[::2], edges[1::2], strict=True):
                for first in range(start, max(stop - size, start) + 1):
                    yield Window(self, slice(first, min(first + size, stop)), int(terms))

    def coefficients(self, rows: slice, terms: int) -> Floats | None:
        """None if rounding them costs more than is allowed."""
        dtype, origin = self.pieces.survey.m.dtype, self._origin[rows]
        data = [column[rows] for column in (self.pieces.t, self._value, self._excess, self._weight)]
        with np.errstate(all="ignore"):
            coefficients, errors = least_squares(*data, range(terms), dtype)
            if origin.any() and not self.power:  # the value at 0 is exact
                t, value, excess, weight = (column[origin] for column in data)
                first, skipped = dtype.round(self.pieces.origin), max(self._skipped, 1)
                value, lost = two_sum(value, -first)
                rest, error = least_squares(t, value, excess + lost, weight, range(skipped, terms), dtype)
                if self._skipped or error[0] <= self.allowed:
                    coefficients[origin], errors[origin] = [first, *[0.0] * (skipped - 1), *rest[0]], error
        return coefficients if errors.max() <= 1.2 * self.allowed else None


@dataclass(frozen=True)
class Window:
    """A run of a table's pieces that fits in registers."""

    table: Table
    rows: slice
    terms: int

    @property
    def count(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def span(self) -> tuple[float, float]:
        pieces = self.table.pieces
        first, last = pieces.numbers[self.rows][[0, -1]].tolist()
        reach = 0.5 - _OVERLAP
        low = max(pieces.starts[self.rows][0], (first - reach) * pieces.width)
        high = min(pieces.ends[self.rows][-1], (last + reach) * pieces.width)
        return pieces.survey.m.dtype.round(low), pieces.survey.m.dtype.round(high)

    @property
    def cost(self) -> float:
        m, width = self.table.pieces.survey.m, self.table.pieces.width
        lookups = (
            0
            if self.count == 1
            else self.terms * lookup_cost(self.count, m) + (1.7 if _reduces(m, width) else 2.7)
        )
        return (self.terms - 1) * (1 if m.target.has(Op.FMA) else 1.7) + self.table.power + lookups

    def form(self) -> Form | None:
        coefficients = self.table.coefficients(self.rows, self.terms)
        if coefficients is None:
            return None
        pieces, power = self.table.pieces, self.table.power
        m, width, numbers = pieces.survey.m, pieces.width, pieces.numbers[self.rows]
        size = 1 << (self.count - 1).bit_length()
        entries = np.zeros((size, self.terms))
        entries[numbers % size] = coefficients

        def build(x: Node) -> Node:
            index, t = _locate(x, width, m) if size > 1 else (x, x - float(numbers[0] * width))
            y = m.polynomial(t, [m.lookup(column, index) for column in entries.T.tolist()])
            for _ in range(power):
                y = y * x
            return m.label(y, "the polynomial of that piece" if size > 1 else "the fitted polynomial")

        what = f"{self.count} polynomials" if size > 1 else "a polynomial"
        factor = f", times x**{power}" if power else ""
        return Form(
            build,
            ("from {:.6g} to {:.6g}".format(*self.span) + f": {what} of degree {self.terms - 1}{factor}",),
        )


def _reduces(m: Machine, width: float) -> bool:
    return m.target.has(Op.REDUCE) and math.frexp(width)[0] == 0.5 and 2.0**-15 <= width <= 1


def _locate(x: Node, width: float, m: Machine) -> tuple[Node, Node]:
    """The piece's number, in the low bits, and the exact distance from its centre."""
    if _reduces(m, width):
        index, t = x + m.dtype.magic * width, apply(Op.REDUCE, x, value=1 - math.frexp(width)[1])
    else:
        index = m.fma(x, 1 / width, m.dtype.magic)
        t = m.fma(index - m.dtype.magic, -width, x)
    return m.label(index, f"the piece, of width {width:g}, that the input falls in"), t
