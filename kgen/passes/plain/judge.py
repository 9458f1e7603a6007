"""The bound of the plain route, and how far a spelling is from it on sample points."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray

from kgen.certify.contract import Contract
from kgen.certify.reference import Reference
from kgen.ir.dtypes import FLOAT64, DType, Floats
from kgen.ir.node import Node, const
from kgen.numerics import balls, limits
from kgen.passes.plain.autograd import backward, shield
from kgen.passes.plain.points import Points
from kgen.passes.plain.simulate import simulate
from kgen.passes.plain.spelling import Setting
from kgen.symbolic.conditionals import undefined

SOUND = 0.6  # of the bound; the rest is left for the inputs between the samples
# Ways to step off a 0/0: the operands' signs, and how their weights grow.
_WAYS = ((1, 1, 1.3), (1, 1, 0.6), (-1, 1, 1.7), (1, -1, 0.8), (-1, -1, 1.4))


class Exact:
    """One output's exact values at the points, and the error that each may have."""

    def __init__(
        self, formula: Node, contract: Contract, points: Points, value: "Exact | None" = None
    ) -> None:
        """A derivative is given its `value`, and has limits only where that is finite."""
        self.contract, self.columns = contract, points.columns
        self.reference = Reference(formula, undefined(formula))
        is_finite: Any = np.isfinite([*self.columns.values()]).all(axis=0)
        self.value, self.allowed = np.full(len(is_finite), np.nan), np.full(len(is_finite), np.inf)
        self._is_final = ~is_finite | points.extreme
        self._sample(np.flatnonzero(is_finite), drifts=False)
        is_open = is_finite & ~self.known & ~points.extreme
        self._fill_in_limits(np.flatnonzero(is_open & np.isfinite(value.value if value else 0)))
        for row in np.flatnonzero(~is_finite):
            self._fill_in_end(row)
        self.allowed[points.extreme & ~(abs(self.value) < contract.dtype.max / 2)] = np.inf
        self._extreme = points.extreme

    @property
    def known(self) -> NDArray[np.bool_]:
        return self.allowed < math.inf

    def errors(self, got: NDArray[Any], rows: NDArray[np.intp]) -> Floats:
        """As shares of the bound, for the worst of the runs in `got`."""
        errors = self._errors(got, rows)
        # The contract's own allowance takes longer to find, and seldom matters.
        doubted = rows[(errors > SOUND / 8) & (errors < math.inf) & ~self._is_final[rows]]
        if not doubted.size:
            return errors
        self._is_final[doubted] = True
        self._sample(doubted, drifts=True)
        beside = self.reference.beside_jumps(self._at(doubted), self.contract.dtype)
        self.allowed[doubted[beside]] = self.contract.dtype.max
        return self._errors(got, rows)

    def _errors(self, got: NDArray[Any], rows: NDArray[np.intp]) -> Floats:
        dtype, value = self.contract.dtype, self.value[rows]
        got = got.astype(dtype.numpy).astype(float)
        errors = abs(np.clip(got, -dtype.max, dtype.max) - value) / self.allowed[rows]
        errors = np.where(self._extreme[rows], np.where(np.isfinite(got), 0, np.inf), errors)
        errors = np.where(np.isinf(got) & (abs(value) < dtype.max * 0.999), np.inf, errors)
        is_lost = np.where(np.isnan(value), np.isnan(got), np.isinf(value) & ~(abs(got) < dtype.max / 2))
        errors = np.where(is_lost | ~self.known[rows], 0, np.where(np.isnan(errors), np.inf, errors))
        worst: Floats = errors.max(axis=0)
        return worst

    def _at(self, rows: NDArray[np.intp]) -> dict[str, Floats]:
        return {name: x[rows] for name, x in self.columns.items()}

    def _sample(self, rows: NDArray[np.intp], drifts: bool) -> None:
        samples = self.reference.sample(self._at(rows), self.contract, drifts=drifts)
        known = samples.known
        self.value[rows[known]] = samples.value[known]
        self.allowed[rows[known]] = np.minimum(samples.unit[known] * self.contract.bound, FLOAT64.max)

    def _fill_in_limits(self, rows: NDArray[np.intp]) -> None:
        """A 0/0 must give its limit. If that depends on the direction, a value is NaN and a slope finite."""
        sizes = np.abs([*self._at(rows).values()])
        rows = rows[((sizes == 0) | ((sizes > 2.0**-30) & (sizes < 2.0**30))).all(axis=0)]
        if not rows.size:
            return
        near, nearer = (np.array([self._beside(rows, bits, *way) for way in _WAYS]) for bits in (150, 300))
        converges = (abs(nearer - near) <= abs(nearer) * 2.0**-40) | (abs(nearer) < abs(near) * 2.0**-20)
        is_outside = np.isnan(nearer)
        exists = (converges | is_outside).all(axis=0) & (converges & (abs(nearer) < 2.0**60)).any(axis=0)
        exists &= ~np.isinf(nearer).any(axis=0) & ((~is_outside).sum(axis=0) > 1)
        low, high = np.fmin.reduce(nearer), np.fmax.reduce(nearer)
        agree = high - low <= 2.0**-30 * np.fmax(abs(low), 1)
        self._settle(rows[exists & agree], np.where(abs(low) < 2.0**-100, 0, low)[exists & agree])
        if not (self.contract.order or self.reference.may_jump):
            self._settle(rows[exists & ~agree], np.full(len(rows), np.nan)[exists & ~agree])
        tips = rows[exists & ~agree & (self.contract.order == 1)]
        self._settle(tips, np.zeros(len(tips)))
        self.allowed[tips] = self.contract.dtype.max

    def _beside(self, rows: NDArray[np.intp], bits: int, sign: int, turn: int, growth: float) -> Floats:
        with balls.precision(6 * bits):
            moved = {}
            for place, (name, column) in enumerate(self._at(rows).items()):
                hair = arb(sign * turn**place * growth ** (1 + place % 5)) * 2.0**-bits
                moved[name] = [x + hair for x in column.tolist()]
            found = self.reference.at(moved)
            return np.array([float(y) if y.rad() < 2.0**-60 * (1 + abs(y)) else math.nan for y in found])

    def _fill_in_end(self, row: np.intp) -> None:
        ((name, x),) = self.columns.items()
        limit = limits.limit(lambda at: self.reference.at({name: at}), x[row], int(np.sign(x[row])))
        if limit is not None:
            self._settle(
                np.array([row]), np.array([limit if abs(limit) < self.contract.dtype.max else np.inf])
            )

    def _settle(self, rows: NDArray[np.intp], value: Floats) -> None:
        self.value[rows], self._is_final[rows] = value, True
        self.allowed[rows] = self.contract.unit(value, np.zeros_like(value)) * self.contract.bound


@dataclass(frozen=True)
class Judge:
    """With `slopes`, reverse mode must get those right too, wherever they and the value are finite."""

    points: Points
    value: Exact
    slopes: dict[str, Exact] = field(default_factory=dict)

    @property
    def dtype(self) -> DType:
        return self.value.contract.dtype

    def errors(self, formula: Node, setting: Setting, rows: NDArray[np.intp] | None = None) -> Floats:
        """Of a formula that the setting has spelt, as shares of the bound."""
        rows = np.arange(len(self.points.extreme)) if rows is None else rows
        columns = {name: x[rows] for name, x in self.points.columns.items()}
        gradients = backward(shield(formula)) if self.slopes else {}
        (got,) = simulate([formula], columns, setting.dtype, setting.library.coarse)
        slopes = simulate([gradients.get(name, const(0)) for name in self.slopes], columns, setting.dtype)
        errors = self.value.errors(got, rows)
        counts = np.isfinite([self.value.value[rows], *columns.values()]).all(0) & ~self.points.extreme[rows]
        for exact, slope in zip(self.slopes.values(), slopes, strict=True):
            own = counts & np.isfinite(exact.value[rows])
            errors[own] = np.maximum(errors[own], exact.errors(slope[:, own], rows[own]))
        return errors
