"""How far a fit, in exact arithmetic, lies from the function: a polynomial and a remainder for each cell."""

import math
import operator
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb, ctx
from numpy.typing import NDArray

from kgen.certify import far
from kgen.certify.contract import Contract, ulp
from kgen.certify.effort import Effort
from kgen.certify.taylor import Jet, NotSmoothError, TaylorSeries, factored
from kgen.ir.dtypes import Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node, const
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics import balls
from kgen.numerics.floats import beside, rank
from kgen.plan.growth import without_growth
from kgen.plan.program import X
from kgen.symbolic.conditionals import specialize
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.stabilize import stabilize

# These decide how much is proved and how fast, and never whether a proof holds.
_TERMS = {32: 18, 64: 36}
_BITS, _MARK_BITS, _FAR_BITS = 128, 192, 1200
_TAIL = 1  # beyond this, growth that cancels may blunt a model
_FAR = 2.0**20  # a claim that reaches beyond this is tried in cells of many binades
_NEGLIGIBLE = 1 / 32  # of a unit: a remainder above this has its cell split
_MOST_CELLS = 600
_MOST_SPECIAL_CELLS = 60  # the series of a special function takes many slow exact values
_CENTRED = 5  # terms of a model that are taken about the middle of each smaller cell
FEW = 16  # floats, which are tried one by one if their cell stays open


class Model(NamedTuple):
    """From `low` to `high`, the residual is within `remainder * |s|**order` of a polynomial in
    s = (x - centre) / radius. It is the function less the fit or, if `relative`, that over the fit."""

    low: float
    high: float
    centre: float = 0
    radius: float = 1
    terms: tuple[float, ...] = ()
    remainder: float = math.inf
    order: int = 0
    relative: bool = False
    doubt: float = 0  # the sum of the errors in the polynomial's terms
    least: float = 0  # at most the size of the function


@dataclass(frozen=True)
class Residual:
    """For each cell, at least the size of the residual and of its slope."""

    size: Floats
    slope: Floats
    relative: NDArray[np.bool_]
    least: Floats  # at most the size of the function


class Models:
    """Taylor models, and for each the row of the claim that it belongs to."""

    def __init__(self, rows: list[int], models: list[Model]) -> None:
        self.rows = np.array(rows, int)
        columns = np.array([(*each[:4], *each[5:]) for each in models]).T
        self.low, self.high, self._centre, self._radius, self._remainder, self._order = columns[:6]
        self._relative, self._doubt, self._least = columns[6] != 0, columns[7], columns[8]
        length = max(1, *(len(each.terms) for each in models))
        self._terms = np.array([each.terms + (0.0,) * (length - len(each.terms)) for each in models]).T

    def on(self, places: NDArray[np.intp], low: Floats, high: Floats) -> Residual:
        """On cells that lie within the models at `places`, each by a centred form."""
        centre, radius, order = self._centre[places], self._radius[places], self._order[places]
        first, last = (low / 2 - centre / 2) / radius * 2, (high / 2 - centre / 2) / radius * 2
        first, last = first.clip(-1, 1), last.clip(-1, 1)
        middle, reach = (first + last) / 2, np.maximum(-first, last) * (1 + 2.0**-48)
        half = (last - first) / 2 + reach * 2.0**-48
        # Taylor coefficients about the middle. The last, and the sums' own rounding, go by absolute values.
        about, most = np.zeros((2, _CENTRED, len(low)))
        for term in self._terms[::-1, places]:
            about, most = (
                about * middle + np.vstack([term, about[:-1]]),
                most * reach + np.vstack([abs(term), most[:-1]]),
            )
        about = np.vstack([np.abs(about[:-1]) + most[:-1] * 2.0**-44, most[-1]])
        spread, orders = _powers_of(half, _CENTRED), np.arange(_CENTRED)[:, None]
        doubt = 2 * self._doubt[places] + 2.0**-1060
        sizes = (about * spread).sum(axis=0) + doubt
        slopes = (about * orders * np.roll(spread, 1, axis=0)).sum(axis=0) + order * doubt
        power = _powers_of(reach, int(order.max()) + 1)[
            np.maximum(order - 1, 0).astype(int), np.arange(len(low))
        ]
        rest = self._remainder[places] * power
        return Residual(
            sizes + rest * np.where(order > 0, reach, 1),
            np.where(order > 0, (slopes + order * rest) / radius, np.inf),
            self._relative[places],
            self._least[places],
        )


_Attempt: TypeAlias = tuple[Model, list[float]]  # with where to cut the cell, if the model is blunt


class Modeller:
    """Cuts intervals into cells on which `function - fit` has a sharp model. Both are formulas in `x`."""

    def __init__(
        self, function: Node, fit: Node, contract: Contract, marks: Collection[float], effort: Effort
    ) -> None:
        self._function, self._fit, self._contract, self._marks = function, fit, contract, marks
        self._dtype, self._effort = contract.dtype, effort
        self._served: dict[int, list[int]] = {-1: [], 0: [], 1: []}  # by side: the spellings that did
        self._attempts = 0

    def models(self, low: Floats, high: Floats, parameters: Mapping[str, Floats]) -> Models:
        special = any(node.op is Op.CALL and node.value.in_units for node in walk([self._function]))
        rows, found, budget = [], [], _MOST_SPECIAL_CELLS if special else _MOST_CELLS
        pending = deque(zip(range(len(low)), low.tolist(), high.tolist(), strict=True))
        endless = max(-low.min(), high.max()) > _FAR and not parameters
        while pending:
            row, first, last = pending.popleft()
            inner, outer = sorted((abs(first), abs(last)))
            model, cuts = Model(first, last), list[float]()
            only_far = endless and (outer > 4 * max(inner, 1) or inner > 2.0**30)
            if budget > 0 and not self._effort.pays_for_model(self._function):
                budget = 0
            if budget > 0 and (only_far or (endless and inner > 1024)):
                (model, cuts), budget = self._far(first, last), budget - 1
            if budget > 0 and model.remainder == math.inf and (not only_far or self._polynomial(first, last)):
                others = {name: each[row] for name, each in parameters.items()}
                (closer, finer), budget = self._near(first, last, others), budget - 1
                model, cuts = closer, cuts if only_far and finer else finer
            if cuts and np.ptp(rank(np.array([first, last]), self._dtype)) >= FEW:
                pending += [(row, *cell) for cell in self._cut(first, last, cuts)]
            else:
                rows.append(row)
                found.append(model)
        return Models(rows, found)

    def _polynomial(self, low: float, high: float) -> bool:
        """Whether a Taylor model may hold on a wide cell, because its series can end."""
        nodes = walk([specialize(self._function, {X: Range(low, high)})])
        return min(abs(low), abs(high)) >= 1 and not any(
            n.op in (Op.CALL, Op.DIV) and n.args[-1].variables for n in nodes if n.args
        )

    def _cut(self, low: float, high: float, cuts: list[float]) -> Iterator[tuple[float, float]]:
        inside = sorted({cut for cut in map(self._dtype.round, cuts) if low < cut <= high} or {high})
        return zip([low, *inside], [*(beside(cut, -1, self._dtype) for cut in inside), high], strict=True)

    def _near(self, low: float, high: float, others: Mapping[str, float]) -> _Attempt:
        """A Taylor model, about the mark beside the cell if there is one."""
        marks = [x for x in (beside(low, -1, self._dtype), beside(high, 1, self._dtype)) if x in self._marks]
        centre = min(marks, key=abs, default=low / 2 + high / 2)
        cell = Model(low, high, centre, max(centre - low, high - centre, self._dtype.tiny))
        terms, side = _TERMS[self._dtype.bits] + 2 * bool(marks), (low > _TAIL) - (high < -_TAIL)
        model, excess = Model(low, high), math.inf
        with balls.precision(_MARK_BITS if marks or max(-low, high) < 2.0**-8 else _BITS):
            ctx.cap = max(ctx.cap, terms)
            series = TaylorSeries(centre, low, high, terms, others)
            for outwards in self._spellings(side):
                with suppress(NotSmoothError):
                    found, unit = self._taylor(series, cell, outwards)
                    if found.remainder / unit / _NEGLIGIBLE < excess:
                        model, excess = found, found.remainder / unit / _NEGLIGIBLE
                    plainly_off = found.terms and abs(found.terms[0]) > 2 * self._contract.bound * unit
                    if excess <= 1 or (plainly_off and not marks and not outwards):
                        self._served[side].append(outwards)
                        return model, []
            if excess == math.inf:
                inside = {"x": [arb(low / 3 + high / 1.5)]}
                if not balls.evaluate([self._function], inside)[self._function][0].is_finite():
                    return model, []
        parts = min(2 + math.frexp(excess)[1] // (1 + model.order), 4) if excess < math.inf else 3
        return model, [low + (high - low) / parts * part for part in range(1, parts)]

    def _spellings(self, side: int) -> list[int]:
        """With the growth on that side taken out, and as written. Where one keeps serving, it goes alone."""
        self._attempts += 1
        served = self._served[side][-4:]
        if len(served) == 4 and len(set(served)) == 1 and self._attempts % 4:
            return served[:1]
        return list(dict.fromkeys([*served[-1:], side, 0]))

    def _taylor(self, series: TaylorSeries, cell: Model, side: int) -> tuple[Model, float]:
        """Also about the unit at the centre, to judge the remainder by. On a `side`, growth is taken out."""
        as_ratio = bool(side and self._fit.variables == {"x"})
        written = (self._function / self._fit, const(1)) if as_ratio else (self._function, self._fit)
        function, fit = series(_respelt(written[0], side) if side else written[0]), series(written[1])
        residual = series.add(function, fit, operator.sub)
        relative = as_ratio or (cell.centre == 0 and factored(residual).power >= factored(fit).power != 0)
        if relative:
            residual = residual if as_ratio else series.divide(factored(residual), fit)
            unit = float(relative_unit(self._contract, np.zeros(())))
        else:
            function = series.with_power(function, 0)
            unit = self._unit(function.at[0], function.at[1], cell.centre)
        at, over, _ = series.with_power(residual, 0)
        order = min(at.prec, over.prec) - 1
        scaled = [term * power for term, power in zip(at.coeffs(), _powers(cell.radius, order), strict=False)]
        remainder = float(abs(over[order] * arb(cell.radius) ** order).upper()) if order > 0 else math.nan
        terms, doubt = tuple(map(float, scaled)), float(sum((term.rad() for term in scaled), arb(0)))
        least = 0 if relative or not remainder < unit else _least(function, cell.radius)
        if not math.isfinite(remainder + sum(terms) + doubt):
            raise NotSmoothError
        return Model(*cell[:4], terms, remainder, order, relative, doubt, least), unit

    def _far(self, low: float, high: float) -> _Attempt:
        """A bound on the residual, on its ratio to the fit, or on its slope."""
        (inner, outer), cell = sorted((low, high), key=abs), Model(low, high)
        side, size, function, fit = 1 if outer > 0 else -1, max(abs(inner), 1), self._function, self._fit
        middle = math.sqrt(size) * math.sqrt(abs(outer))
        cuts = [
            side * cut for cut in (size, 4 * size, min(16 * size * size, middle)) if abs(outer) > 1.2 * size
        ]
        if abs(inner) < 1:
            return cell, cuts
        with balls.precision(_FAR_BITS if abs(outer) > 2.0**128 else _FAR_BITS // 4):
            if fit.number in (math.inf, -math.inf):
                overflows = _largest(self._dtype.max / function, low, high) <= 1
                positive = balls.evaluate([function], {"x": [arb(inner)]})[function][0] > 0
                return (
                    (cell._replace(remainder=0), [])
                    if overflows and positive == (fit.value > 0)
                    else (cell, cuts)
                )
            start = balls.evaluate([function, fit], {"x": [arb(inner)]})
            value, error = start[function][0], start[function][0] - start[fit][0]
            allowed = abs(error) + self._unit(value, arb(0), inner) / 4
            if (most := _largest(function - fit, low, high, allowed)) <= allowed:
                return cell._replace(remainder=float(most)), []
            if fit.variables and error.is_finite():
                if (most := _largest(_ratio(function, fit) - 1, low, high, allowed / abs(value))) * abs(
                    value
                ) <= allowed:
                    return cell._replace(remainder=float(most), relative=True), []
                most = _largest(_slope(function - fit), low, high, allowed / size)
                if most * size <= allowed and far.is_continuous(function - fit, low, high):
                    radius, doubt = abs(outer - inner), float(error.rad())
                    return Model(
                        low, high, inner, radius, (float(error),), float(most * radius), 1, False, doubt
                    ), []
        return cell, cuts

    def _unit(self, value: Any, slope: Any, x: float) -> float:
        drift = abs(float(slope)) * ulp(np.array(x), self._dtype)
        return float(self._contract.unit(np.array(float(value)), drift))


def relative_unit(contract: Contract, elasticity: Floats) -> Floats:
    """At most the unit over the value, given at most the function's elasticity."""
    size = 2.0**20  # any at which neither the floor nor an absolute tolerance counts
    just_under = np.full_like(elasticity, size * (1 - 2.0**-53))
    return contract.unit(just_under, elasticity * size * contract.dtype.epsilon / 2) / size


def _least(function: Jet, radius: float) -> float:
    """Intervals cannot tell on which side of 1 a quotient levels off, and the unit doubles there."""
    order = min(function.at.prec, function.over.prec) - 1
    change = abs(function.over[order])
    for term in reversed([function.at[k] for k in range(1, order)]):
        change = change * radius + abs(term)
    size = float((abs(function.at[0]) - change * radius).lower())
    return math.nextafter(size, 0) if size > 0 else 0


def _largest(formula: Node, low: float, high: float, enough: Any = 0) -> Any:
    """At least its size on a far cell, with room for rounding that to a double."""
    best = arb(math.inf)
    for respell in (False, True):
        if found := far.ends(_respelt(formula, 1 if low > 0 else -1) if respell else formula, low, high):
            best = min(best, (max(-found[0], found[1]) * (1 + 2.0**-50)).upper())
        if best <= enough:
            break
    return best


@lru_cache(maxsize=64)
def _respelt(formula: Node, side: int) -> Node:
    """For x from 1 outwards."""
    return without_growth(specialize(formula, {X: Range(*sorted((side, side * math.inf)))}), side)


@lru_cache(maxsize=64)
def _ratio(function: Node, fit: Node) -> Node:
    return stabilize(function / fit)


@lru_cache(maxsize=64)
def _slope(formula: Node) -> Node:
    return stabilize(differentiate(formula, "x"))


def _powers_of(base: Floats, count: int) -> Floats:
    return np.cumprod(np.vstack([np.ones(len(base)), np.tile(base, (count - 1, 1))]), axis=0)


def _powers(base: float, count: int) -> Iterator[Any]:
    return accumulate(repeat(arb(base), count - 1), operator.mul, initial=arb(1))
