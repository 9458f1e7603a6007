"""Exact values of a formula at given floats, and the errors of a kernel against them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import product
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray

from kgen import functions as fn
from kgen.certify.contract import Contract, ulp
from kgen.ir.dtypes import DType, Floats
from kgen.ir.graph import rewrite, walk
from kgen.ir.node import Node, truth
from kgen.ir.ops import COMPARISONS, Op
from kgen.numerics import balls
from kgen.numerics.fit import with_excess

_PRECISIONS = (128, 384, 1408, 5120)
DOUBT = 2.0**-9  # the most that an exact value may be off, in units
_STEPS_PER_ULP = 2**20  # slopes are differences over this fraction of an ULP
SIGNS = (fn.sign, fn.copysign)  # these jump just once, where their last argument changes sign
_BLUR = 4  # within this many ULP of a jump, either side will do


@dataclass(frozen=True)
class Samples:
    """The exact values are `value + excess`. An infinite unit means that nothing is demanded."""

    value: Floats
    excess: Floats
    unit: Floats
    drift: Floats  # the change over one ULP of the first variable

    def __getitem__(self, index: Any) -> Samples:
        return Samples(*(getattr(self, field.name)[index] for field in fields(self)))

    def __setitem__(self, index: Any, other: Samples) -> None:
        for field in fields(self):
            getattr(self, field.name)[index] = getattr(other, field.name)

    @classmethod
    def unknown(cls, count: int) -> Samples:
        return cls(np.full(count, np.nan), np.zeros(count), np.full(count, np.inf), np.zeros(count))

    @property
    def known(self) -> NDArray[np.bool_]:
        return np.isfinite(self.unit)

    def errors(self, got: NDArray[Any]) -> Floats:
        """In units. An infinity counts as the largest float, so that overflow need only be about right."""
        top = float(np.finfo(got.dtype).max)
        wide = got.astype(np.float64)
        distance = np.abs((np.clip(wide, -top, top) - self.value) - self.excess)
        errors = np.where(np.isnan(distance), np.inf, distance / self.unit)
        same = (np.isinf(self.value) & (wide == self.value)) | (np.isnan(wide) & np.isnan(self.value))
        return np.where(same | ~self.known, 0.0, errors)


class Reference:
    """The mathematical function of a formula, which is NaN where `undefined` holds."""

    def __init__(self, formula: Node, undefined: Node) -> None:
        formula = rewrite(formula, _without_ties)
        self.formula, self.undefined = formula, undefined
        nodes = walk([formula, undefined])
        self.size = len(nodes)
        self.periodic = _waves(nodes)
        # The formula jumps again and again as these grow, so anything may happen between two samples.
        self.stepping = [
            node.args[0]
            for node in nodes
            if node.op is Op.CALL and node.variables and node.value.jumps and node.value not in SIGNS
        ]
        compared = walk(
            node for node in nodes if node.op in COMPARISONS or (node.op is Op.CALL and node.value in SIGNS)
        )
        self.stepping += [node.args[0] for node in compared if _waves([node])]
        self.may_jump = any(node.op in COMPARISONS or node.jumps for node in walk([formula]))
        # Rounding can move these jumps. One at a plain threshold stays exactly where it is.
        self._movable = [
            node
            for node in nodes
            if (node.op in COMPARISONS and any(arg.args and arg.variables for arg in node.args))
            or (node.jumps and (node.value not in SIGNS or node.args[-1].args))
        ]

    def at(self, columns: Mapping[str, list[Any]]) -> list[Any]:
        """Balls at the current precision."""
        return balls.evaluate([self.formula], columns)[self.formula]

    def sample(
        self, points: Mapping[str, Floats], contract: Contract, aside: float = 0, drifts: bool = True
    ) -> Samples:
        """The values at finite points, or `aside` of them, at whatever precision settles each."""
        count = len(next(iter(points.values())))
        samples, pending = Samples.unknown(count), np.arange(count)
        if not count:
            return samples
        for bits in _PRECISIONS[bool(aside) :]:
            with balls.precision(bits):
                found, hopeless = self._attempt(
                    {n: x[pending] for n, x in points.items()}, contract, aside, drifts
                )
            samples[pending] = found
            # Poles and 0/0 stay as they are. Only a tiny operand can make a denominator cancel so deeply.
            tiny = np.any(
                [(np.abs(x[pending]) > 0) & (np.abs(x[pending]) < 2.0**-30) for x in points.values()], axis=0
            )
            huge = np.any([np.abs(x[pending]) > 2.0**100 for x in points.values()], axis=0)
            pending = pending[~found.known & ~(hopeless & ~tiny & ~huge & (bits > _PRECISIONS[0]))]
            if not pending.size:
                break
        return samples

    def judge(
        self, points: Mapping[str, Floats], samples: Samples, got: NDArray[Any], contract: Contract
    ) -> Floats:
        """The errors in units, with the contract's one excuse: within 4 ULP of a jump, either side will do.

        NaN where the exact value is not known, which is neither a pass nor a miss.
        """
        errors = np.where(samples.known, samples.errors(got), np.nan)
        (doubted,) = np.nonzero(~(errors <= contract.bound) & np.isfinite(list(points.values())).all(axis=0))
        doubted = doubted[self.beside_jumps({name: x[doubted] for name, x in points.items()}, contract.dtype)]
        there, sides = {name: x[doubted] for name, x in points.items()}, []
        for name, side in product(points, (-_BLUR, _BLUR)) if doubted.size else ():
            beside = self.sample(
                there | {name: there[name] + side * ulp(there[name], contract.dtype)}, contract
            )
            slack = np.where(beside.known, beside.errors(got[doubted]) - 2 * _BLUR, np.nan)
            errors[doubted] = np.fmin(errors[doubted], np.maximum(slack, 0))
            sides.append(beside.value)
        if self.stepping and sides:  # many steps may lie that near
            errors[
                doubted[(np.min(sides, axis=0) <= got[doubted]) & (got[doubted] <= np.max(sides, axis=0))]
            ] = 0
        return errors

    def fill_in_limits(
        self, samples: Samples, where: NDArray[np.bool_], points: Mapping[str, Floats], contract: Contract
    ) -> None:
        """Demand a value where the formula is 0/0, if the values a hair away in two directions agree."""
        (gaps,) = np.nonzero(where & ~samples.known & (sum(x == 0 for x in points.values()) < 2))
        there = {name: x[gaps] for name, x in points.items()}
        above, below = (self.sample(there, contract, aside) for aside in (2.0**-90, -(2.0**-80)))
        vanishes = (64 * np.abs(above.value) <= np.abs(below.value)) & (np.abs(below.value) < 2.0**-60)
        above.value[vanishes] = above.excess[vanishes] = 0
        close = np.abs(above.value - below.value) <= contract.unit(below.value, 0 * below.drift) / 4
        agree = below.known & (vanishes | close) & (np.abs(above.value) <= 2 * np.abs(below.value))
        samples[gaps[agree]] = above[agree]

    def _attempt(
        self, points: Mapping[str, Floats], contract: Contract, aside: float, with_drifts: bool
    ) -> tuple[Samples, NDArray[np.bool_]]:
        columns = {name: list(map(arb, x.tolist())) for name, x in points.items()}
        if aside:
            for place, (name, x) in enumerate(points.items()):
                hairs = np.where(x == 0, 1, np.minimum(np.abs(x), 1)) * (place + 1.5) ** (1 + (aside < 0))
                columns[name] = [
                    c + arb(hair) * aside for c, hair in zip(columns[name], hairs.tolist(), strict=True)
                ]
        values = balls.evaluate([self.formula, self.undefined], columns)
        exact = values[self.formula]
        value, excess = with_excess(exact)
        doubt = _radii(exact)
        hopeless = np.array([not ball.is_finite() for ball in exact], bool)
        drifts, moves = [], []
        for name, x in points.items() if with_drifts else ():
            steps = [arb(size) / _STEPS_PER_ULP for size in ulp(x, contract.dtype).tolist()]
            # Both ends of the difference lie beside the point, so that a jump there is not taken for a slope.
            start, end = (
                self.at(
                    columns | {name: [c + count * step for c, step in zip(columns[name], steps, strict=True)]}
                )
                if count
                else exact
                for count in (int(self.may_jump), self.may_jump + 1)
            )
            changes = [(after - before) * _STEPS_PER_ULP for after, before in zip(end, start, strict=True)]
            moves.append(changes)
            drift = np.array(list(map(float, changes)))
            drifts.append(np.where(np.isnan(drift), 0, drift))  # the step left the domain
            doubt = doubt + np.where(np.isnan(drift), 0, _radii(changes))
        unit = contract.unit(value, sum(map(np.abs, drifts), np.zeros_like(value)))
        unit[~(doubt < DOUBT * unit) | ~(np.abs(value) <= contract.dtype.max)] = np.inf
        beyond = arb(contract.dtype.max) * 1.001
        for i in np.nonzero(~np.isfinite(unit))[0].tolist():
            if values[self.undefined][i]:
                value[i], unit[i] = np.nan, 1
            elif abs(exact[i]) > beyond and not (
                self.periodic and any(abs(move[i]) > abs(exact[i]) for move in moves)
            ):
                value[i], excess[i], unit[i] = np.copysign(np.inf, value[i]), 0, 1
        return Samples(value, excess, unit, drifts[0] if drifts else np.zeros_like(value)), hopeless

    def beside_jumps(self, points: Mapping[str, Floats], dtype: DType) -> NDArray[np.bool_]:
        near = np.zeros(len(next(iter(points.values()))), bool)
        if self._movable and near.size:
            with balls.precision(_PRECISIONS[2]):
                columns = {
                    n: list(map(arb, x.tolist(), (_BLUR * ulp(x, dtype) * (x != 0)).tolist()))
                    for n, x in points.items()
                }
                values = balls.evaluate(self._movable, columns)
            for node in self._movable:
                inputs = np.all([[ball.is_finite() for ball in values[arg]] for arg in node.args], axis=0)
                near |= inputs & [v is None if node.is_condition else not v.is_finite() for v in values[node]]
        return near


def _without_ties(node: Node) -> Node | None:
    """No precision tells a ball from itself, as the slope of minimum(u, u) asks."""
    return truth(node.op is not Op.LT) if node.op in COMPARISONS and node.args[0] is node.args[1] else None


def _waves(nodes: list[Node]) -> bool:
    return any(node.op is Op.CALL and node.variables and node.value.periodic for node in nodes)


def _radii(values: list[Any]) -> Floats:
    return np.array([float(ball.rad()) for ball in values])
