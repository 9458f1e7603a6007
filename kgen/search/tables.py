"""A function as one polynomial for each piece of a layout, with the coefficients in vector registers."""

from functools import cache, cached_property

import numpy as np

from kgen import functions as fn
from kgen.ir.dtypes import FLOAT64, Floats
from kgen.ir.errorfree import two_product, two_sum
from kgen.ir.evaluate import evaluate
from kgen.ir.function import Function
from kgen.ir.node import Node, var
from kgen.ir.ranges import Range
from kgen.numerics.fit import chebyshev_points, errors_by_length, least_squares
from kgen.plan.layouts import Layout
from kgen.plan.tails import MOST_TILT, ROOT, NinthRoots, Tails, Tilts
from kgen.search.survey import Survey
from kgen.targets.machine import Machine
from kgen.targets.records import PORTABLE


class Grid:
    """Exact samples on each piece from `low` to `high`."""

    def __init__(self, survey: Survey, layout: Layout, low: float, high: float, most_terms: int) -> None:
        self.survey, self.layout, self.most_terms = survey, layout, most_terms
        self.pieces, lanes = layout.pieces(low, high), survey.m.dtype.numpy
        centres, lows, highs, firsts, lasts = np.array(
            [(p.centre, p.low, p.high, max(p.arm.low, low), min(p.arm.high, high)) for p in self.pieces]
        ).T[..., None]
        # Where a run of pieces may start and end: rounding can send an input just into the next piece.
        margin = np.minimum(centres - lows, highs - centres) * 2.0**-11
        self.starts: list[float] = np.maximum(lows + margin, firsts)[:, 0].astype(lanes).tolist()
        self.ends: list[float] = np.minimum(highs - margin, lasts)[:, 0].astype(lanes).tolist()
        starts, ends = np.maximum(lows, firsts), np.minimum(highs, lasts)
        x = (starts + ends) / 2 + (ends - starts) / 2 * chebyshev_points(most_terms // 2 * 2 + 7)
        self.x = np.clip(x, starts, ends).astype(lanes).astype(np.float64)
        self.t = self.x - centres
        self.samples = survey.along(self.x)
        self.usable = np.isfinite(self.samples.value + self.samples.unit).sum(axis=1) >= x.shape[1] - 1
        # The pieces that are centred on 0, and the side of it that each mostly lies on.
        touching = np.flatnonzero((centres == 0) & (starts < 2.0**-100) & (ends > -(2.0**-100))).tolist()
        self.at_zero = {row: 1 if ends[row] > 0 else -1 for row in touching}


class Polynomials:
    """The function as x**power times a polynomial. `roots` has the order of its root on each side of 0."""

    roundoffs = 0.0  # about what the steps after the polynomial add to its relative error

    def __init__(self, grid: Grid, power: int, roots: dict[int, int]) -> None:
        self.grid, self.power = grid, power
        self._skipped = {row: roots[side] - power for row, side in grid.at_zero.items()}
        samples, x = grid.samples, grid.x
        at_root = (np.abs(x) < 2.0**-100) & (np.abs(samples.value) < 2.0**-90)
        weight = np.where(np.isfinite(samples.value) & ~at_root, 1 / samples.unit, 0)
        # The unit halves abruptly between nodes, so each node takes on some of its neighbours' demands.
        padded = np.pad(weight, ((0, 0), (1, 1)))
        weight = np.clip(np.maximum(padded[:, :-2], padded[:, 2:]), weight, 1.3 * weight)
        value, excess = np.nan_to_num([samples.value, samples.excess], posinf=0, neginf=0)
        for _ in range(power):
            quotient = np.nan_to_num(value / x)
            product, lost = two_product(quotient, x)
            excess = np.nan_to_num(((value - product) - lost + excess) / x)
            value, weight = quotient, weight * np.abs(x)
        self._value, self._excess, self._weight, self._usable = value, excess, weight, grid.usable
        self.allowed = grid.survey.allowance

    @cached_property
    def terms_needed(self) -> Floats:
        """For each piece. Infinite where no polynomial will do."""
        grid, powers = self.grid, range(self.grid.most_terms)
        t, value, weight, roundoff = grid.t, self._value, self._weight, grid.survey.m.dtype.epsilon / 2
        errors = errors_by_length(t, value, weight, powers)
        for row, skipped in self._skipped.items():
            if skipped:
                errors[:skipped, row] = np.inf
                errors[skipped:, row] = errors_by_length(t[row], value[row], weight[row], powers[skipped:])
        # Where the function falls far below its value at the centre, Horner's rule cancels.
        centre = np.take_along_axis(value, np.abs(t).argmin(axis=1)[:, None], axis=1)
        sizes = np.abs(value - centre) + self.roundoffs * np.abs(value)
        room = grid.survey.contract.bound - (sizes * weight).max(axis=1) * roundoff
        enough = (errors <= np.minimum(self.allowed, room)) & self._usable
        return np.where(enough.any(axis=0), enough.argmax(axis=0) + 1, np.inf)

    def fit(self, rows: slice, terms: int) -> tuple[Floats, Floats]:
        """Each piece's coefficients and worst error."""
        survey, columns = self.grid.survey, (self.grid.t, self._value, self._excess, self._weight)
        dtype = survey.m.dtype
        t, value, excess, weight = (column[rows] for column in columns)
        coefficients, errors = least_squares(t, value, excess, weight, range(terms), dtype)
        for row, skipped in self._skipped.items():
            holds_zero = self.grid.starts[row] <= 0 <= self.grid.ends[row]
            exact = skipped or (holds_zero and not self.power)  # the value at 0 is to be exact
            if exact and rows.start <= row < rows.stop and max(skipped, 1) < terms:
                t, value, excess, weight = (column[row] for column in columns)
                first = 0.0 if skipped else dtype.round(float(survey.samples.value[survey.index(0)]))
                (value, lost), skipped, place = two_sum(value, -first), max(skipped, 1), row - rows.start
                rest, errors[place] = least_squares(
                    t, value, excess + lost, weight, range(skipped, terms), dtype
                )
                coefficients[place] = [first, *[0.0] * (skipped - 1), *rest]
        # Subnormal numbers are slow, and lie far below the contract's floor.
        narrow = np.abs(self.grid.t[rows]).max(axis=1, keepdims=True) <= 1
        coefficients[narrow & (np.abs(coefficients) < 64 * dtype.tiny)] = 0
        return coefficients, errors


class Steep(Polynomials):
    """What is left of each piece that keeps one sign, once the factor of a steep tail is taken out."""

    kind: type[Tails]
    columns: Floats  # the factor's own, for each piece

    def __init__(self, unfactored: Polynomials) -> None:
        self.grid, self.power, self.allowed, self._skipped = (
            unfactored.grid,
            unfactored.power,
            unfactored.allowed,
            {},
        )
        counts = unfactored._weight > 0
        self._logs = _elementwise(fn.log2, np.where(counts, np.abs(unfactored._value), 1))
        one_sign = np.abs((np.sign(unfactored._value) * counts).sum(axis=1)) == counts.sum(axis=1)
        self._usable = unfactored._usable & one_sign & counts.all(axis=1)
        self._value, self._excess, self._weight = unfactored._value, unfactored._excess, unfactored._weight

    def _take_out(self, exponents: Floats) -> None:
        factors = _elementwise(fn.exp2, exponents)
        self._value, self._excess, self._weight = (
            self._value / factors,
            self._excess / factors,
            self._weight * factors,
        )


class Rooted(Steep):
    kind, roundoffs = NinthRoots, 1.9

    def __init__(self, unfactored: Polynomials) -> None:
        super().__init__(unfactored)
        self._take_out((self._logs * (1 - 1 / ROOT)).clip(-MOST_TILT, MOST_TILT))
        self._weight, self.columns = self._weight * ROOT, np.ones((len(self._logs), 1))


class Tilted(Steep):
    kind, roundoffs = Tilts, 2.5

    def __init__(self, unfactored: Polynomials, degree: int) -> None:
        super().__init__(unfactored)
        t, logs, m = self.grid.t, self._logs, self.grid.survey.m
        self.columns = least_squares(t, logs, 0 * logs, np.ones_like(t), range(degree + 1), m.dtype)[0][:, 1:]
        steps = np.cumprod([t] * degree, axis=0) * self.columns.T[..., None]
        moderate = np.abs(steps).sum(axis=0).max(axis=1) < MOST_TILT - 2
        self._usable = self._usable & moderate
        self._take_out(np.where(moderate[:, None], steps.sum(axis=0), 0))


def _elementwise(function: Function, x: Floats) -> Floats:
    """By kgen's own expansion, since libm differs between hosts."""
    y: Floats = evaluate([_expansion(function)], {"x": x}, PORTABLE)[0]
    return y


@cache
def _expansion(function: Function) -> Node:
    x = var("x", FLOAT64)
    span = Range(-MOST_TILT, MOST_TILT) if function is fn.exp2 else Range(0, FLOAT64.max)
    return function.expand(Machine(FLOAT64, PORTABLE, ranges={x: span}), x)
