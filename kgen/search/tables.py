"""A function as one polynomial for each piece of a layout, with the coefficients in vector registers."""

from copy import copy

import numpy as np
from flint import arb

from kgen.ir.dtypes import Floats
from kgen.ir.errorfree import two_product, two_sum
from kgen.ir.graph import walk
from kgen.numerics import balls
from kgen.numerics.fit import chebyshev_points, errors_by_length, least_squares, with_excess
from kgen.plan.layouts import Layout
from kgen.search.survey import Survey
from kgen.targets.cost import straight_cost


class Grid:
    """Exact samples on each piece from `low` to `high`."""

    def __init__(self, survey: Survey, layout: Layout, low: float, high: float, most_terms: int) -> None:
        self.survey, self.layout, self.low, self.high, self.most_terms = survey, layout, low, high, most_terms
        self.pieces = layout.pieces(low, high)
        centres, widths = np.array([(piece.centre, piece.width) for piece in self.pieces]).T[..., None]
        # Where a run of pieces may start and end: rounding can send an input just into the next piece.
        reach, lanes = widths[:, 0] * (0.5 - 2.0**-12), survey.m.dtype.numpy
        self.starts: list[float] = np.maximum(centres[:, 0] - reach, low).astype(lanes).tolist()
        self.ends: list[float] = np.minimum(centres[:, 0] + reach, high).astype(lanes).tolist()
        starts, ends = np.maximum(centres - widths / 2, low), np.minimum(centres + widths / 2, high)
        x = (starts + ends) / 2 + (ends - starts) / 2 * chebyshev_points(most_terms // 2 * 2 + 7)
        self.x = np.clip(x, starts, ends).astype(survey.m.dtype.numpy).astype(np.float64)
        self.t = self.x - centres
        self.samples = survey.exact(self.x.ravel())[np.arange(x.size).reshape(x.shape)]
        self.samples[self.x == 0] = survey.samples[survey.within(0, 0)]
        self.usable = np.isfinite(self.samples.value + self.samples.unit).sum(axis=1) >= x.shape[1] - 1
        self.at_zero = centres[:, 0] == 0
        self.locating_cost = straight_cost(walk(layout.locate(survey.input, survey.m)), survey.m)


class Polynomials:
    """The function as x**power times a polynomial. At 0 it has a root of order `root`."""

    def __init__(self, grid: Grid, power: int, root: int) -> None:
        self.grid, self.power, self._skipped = grid, power, root - power
        samples, x = grid.samples, grid.x
        weight = np.where(np.isfinite(samples.value) & ((x != 0) | (root == 0)), 1 / samples.unit, 0)
        # The unit halves abruptly between nodes, so each node takes on some of its neighbours' demands.
        padded = np.pad(weight, ((0, 0), (1, 1)))
        weight = np.clip(np.maximum(padded[:, :-2], padded[:, 2:]), weight, 1.3 * weight)
        value, excess = np.nan_to_num([samples.value, samples.excess], posinf=0, neginf=0)
        for _ in range(power):
            quotient = np.nan_to_num(value / x)
            product, lost = two_product(quotient, x)
            excess = np.nan_to_num(((value - product) - lost + excess) / x)
            value, weight = quotient, weight * np.abs(x)
        self._value, self._excess, self._weight = value, excess, weight
        self._usable, self.sign = grid.usable, 1.0
        self.allowed = grid.survey.allowance

    def terms_needed(self) -> Floats:
        """For each piece. Infinite where no polynomial will do."""
        grid, powers, skipped = self.grid, range(self.grid.most_terms), self._skipped
        t, value, weight, zero = grid.t, self._value, self._weight, grid.at_zero
        errors = errors_by_length(t, value, weight, powers)
        if skipped and zero.any():
            errors[:skipped, zero] = np.inf
            errors[skipped:, zero] = errors_by_length(t[zero], value[zero], weight[zero], powers[skipped:])
        enough = (errors <= self.allowed) & self._usable
        return np.where(enough.any(axis=0), enough.argmax(axis=0) + 1, np.inf)

    def logarithms(self, side: int) -> "Polynomials":
        """The table of log2(abs(polynomial)) for an exponential tail, which polynomials cannot follow."""
        table, value = copy(self), self._value
        sign = float(np.sign(value[-(side > 0)].sum()))
        with balls.precision(80):
            sizes = np.maximum(sign * value, 1e-320).ravel().tolist()
            logs = [
                (arb(size) + sign * excess).log() / arb.const_log2()
                for size, excess in zip(sizes, self._excess.ravel().tolist(), strict=True)
            ]
            table._value, table._excess = (
                np.nan_to_num(each).reshape(value.shape) for each in with_excess(logs)
            )
        table._weight = np.maximum(self._weight * np.abs(value) * 0.7, 1)
        table._skipped, table.sign = 0, sign
        table._usable = self._usable & (sign * value > 0).all(axis=1) & (side * self.grid.x > 0).all(axis=1)
        return table

    def least(self, rows: slice) -> float:
        return float(self._value[rows].min())

    def fit(self, rows: slice, terms: int) -> tuple[Floats, Floats]:
        """Each piece's coefficients and worst error."""
        survey, at_zero = self.grid.survey, self.grid.at_zero[rows]
        dtype, first = survey.m.dtype, survey.m.dtype.round(float(survey.samples.value[survey.index(0)]))
        t, value, excess, weight = (
            column[rows] for column in (self.grid.t, self._value, self._excess, self._weight)
        )
        coefficients, errors = least_squares(t, value, excess, weight, range(terms), dtype)
        if at_zero.any() and not self.power:  # the value at 0 is to be exact
            t, value, excess, weight = (column[at_zero] for column in (t, value, excess, weight))
            (value, lost), skipped = two_sum(value, -first), max(self._skipped, 1)
            rest, error = least_squares(t, value, excess + lost, weight, range(skipped, terms), dtype)
            coefficients[at_zero], errors[at_zero] = [first, *[0.0] * (skipped - 1), *rest[0]], error
        return coefficients, errors
