"""Test a claim cell by cell: its rounding plus its residual, over the unit, must stay within the bound."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgen.certify.contract import Contract, ulp
from kgen.certify.effort import Effort
from kgen.certify.enclosure import Enclosure, down
from kgen.certify.residual import FEW, Modeller, Residual, relative_unit
from kgen.certify.rounding import Analysis
from kgen.ir.dtypes import Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics.floats import at_rank, inward, rank, split
from kgen.plan.methods import Claim
from kgen.plan.program import as_formula, as_program
from kgen.symbolic.conditionals import undefined
from kgen.targets.machine import Machine

# These decide how much is proved and how fast, and never whether a proof holds.
_PARTS = 8
_MOST_CELLS = 6000
_MOST_STEPS = 300_000  # cells times the steps of the program
_MOST_AT_ONCE = 200  # cells that are split in a round; those nearest to 1 in size go first
_GROSS = 1e6  # units; such an error comes from an overflow or a corner, which may concern few floats
_MANY_PERIODS = 128
_NARROW = 1 + 2.0**-5
_EXPONENTS = [
    *range(-12, 12),
    *(side * power for side in (-1, 1) for power in (12, 16, 24, 40, 64, 110, 256, 1000)),
]
_CUTS = np.sort([side * 2.0**power for side in (-1, 1) for power in _EXPONENTS])


@dataclass(frozen=True)
class Cells:
    """Runs of floats, each with a bound on its error in units. That is infinite where none was found."""

    low: Floats
    high: Floats
    error: Floats

    def __getitem__(self, which: Any) -> Cells:
        return Cells(self.low[which], self.high[which], self.error[which])

    @classmethod
    def joined(cls, parts: Sequence[Cells]) -> Cells:
        return cls(
            *(np.concatenate([[], *(getattr(part, each.name) for part in parts)]) for each in fields(cls))
        )

    @classmethod
    def open(cls, low: float, high: float) -> Cells:
        return cls(np.array([low]), np.array([high]), np.array([math.inf]))


class Prover:
    """Bounds the error of one claim about `function`, and splits the cells that fail.

    If `identical`, the claim's program is the function but for its rounding.
    """

    def __init__(
        self,
        claim: Claim,
        function: Node,
        identical: bool,
        m: Machine,
        contract: Contract,
        marks: Collection[float],
        effort: Effort,
    ) -> None:
        self._claim, self._function, self._identical, self._contract = claim, function, identical, contract
        self._m, self._marks, self._dtype = replace(m, relaxed=claim.relaxed), marks, m.dtype
        self._effort = effort
        # A program that is the function gives NaN where that is undefined. Of the others, only NaN does.
        self._gives_nan = claim.program.number != claim.program.number
        self._outside = [
            as_program(undefined(each), var("x", m.dtype), Machine(m.dtype, m.target), Range())
            for each in (
                ([function, as_formula(claim.program)]) if identical else [function] * self._gives_nan
            )
        ]

    def cells(self) -> Cells:
        low, high = inward(self._claim.low, self._claim.high, self._dtype)
        (self._rows,), self._models = np.nonzero(low <= high), None
        low, high = low[self._rows], high[self._rows]
        if not len(low):
            return Cells.joined([])
        if not self._identical and not self._gives_nan:
            modeller = Modeller(
                self._function, as_formula(self._claim.program), self._contract, self._marks, self._effort
            )
            self._models = modeller.models(
                low, high, {k: each[self._rows] for k, each in self._claim.parameters.items()}
            )
            low, high, self._rows = self._models.low, self._models.high, self._rows[self._models.rows]
        return self._refined(*self._first_cells(low, high))

    def _first_cells(self, low: Floats, high: Floats) -> tuple[Floats, Floats, NDArray[np.intp]]:
        cuts = _CUTS[np.abs(_CUTS) == np.abs(_CUTS).clip(self._dtype.tiny, self._dtype.max)]
        top = at_rank(rank(np.array([self._dtype.max]), self._dtype) - FEW // 2, self._dtype)  # may overflow
        cuts = np.concatenate([-top, cuts, top])
        starts = np.clip(np.append(-np.inf, cuts), low[:, None], None)
        ends = np.minimum(np.append(at_rank(rank(cuts, self._dtype) - 1, self._dtype), np.inf), high[:, None])
        used = starts <= ends
        parts = 2 if self._models is None else 4 if len(low) > 64 else _PARTS
        first, last, places = split(starts[used], ends[used], parts, self._dtype)
        return first, last, np.nonzero(used)[0][places]

    def _refined(self, low: Floats, high: Floats, places: NDArray[np.intp]) -> Cells:
        """Split open cells until they are proved, are down to a few floats, or fail at their ends too."""
        bound, budget, done = (
            self._contract.bound,
            min(_MOST_STEPS // len(walk([self._claim.program])), _MOST_CELLS),
            [],
        )
        periodic = any(node.op is Op.CALL and node.value.periodic for node in walk([self._claim.program]))
        budget //= 1 + 2 * periodic
        while True:
            cells, budget = Cells(low, high, self._errors(low, high, places)), budget - len(low) - 100
            again = (
                (cells.error > bound)
                & (rank(high, self._dtype) - rank(low, self._dtype) >= FEW)
                & (budget > 0)
            )
            if periodic:  # far out, there are too many periods to take one by one
                again &= (np.minimum(abs(low), abs(high)) < _MANY_PERIODS) | (_ratio(low, high) > 2)
            if again.any():
                ends = np.concatenate([low[again], high[again]])
                at_ends = self._errors(ends, ends, np.tile(places[again], 2)).reshape(2, -1)
                narrow, fails = _ratio(low[again], high[again]) < _NARROW, at_ends > bound
                again[again] = ~(fails.all(axis=0) | (narrow & (fails & (at_ends < _GROSS)).any(axis=0)))
                distance = np.where(again, np.maximum(np.abs(low), 1 / np.abs(high)), np.inf)
                again[np.argsort(distance, kind="stable")[_MOST_AT_ONCE:]] = False
            done.append(cells[~again])
            if not again.any():
                return Cells.joined(done)
            low, high, parents = split(low[again], high[again], _PARTS, self._dtype)
            places = places[again][parents]

    def _errors(self, low: Floats, high: Floats, places: NDArray[np.intp]) -> Floats:
        program, contract, x = self._claim.program, self._contract, Enclosure(low, high)
        if not self._effort.pays_for_rounding(program, len(low)):
            return np.full(len(low), np.inf)
        rows = self._rows[places]
        variables = {name: Enclosure.point(column[rows]) for name, column in self._claim.parameters.items()}
        analysis = Analysis([var("x", self._dtype), program, *self._outside], variables | {"x": x}, self._m)
        found = analysis.rounding(
            program, var("x", self._dtype), wide=bool(((_ratio(low, high) > 1.2) | (high - low > 1)).any())
        )
        none = np.zeros(len(low))
        residual = (
            self._models.on(places, low, high) if self._models else Residual(none, none, none != 0, none)
        )

        # The function's size, slope and elasticity are the fit's, less what the residual may take away.
        least, largest = found.value.least, np.minimum(found.value.largest, self._dtype.max)
        least = np.minimum(least, self._dtype.max)
        distance = np.where(residual.relative, residual.size * largest, residual.size)
        share = np.where(residual.relative | (residual.size == 0), residual.size, residual.size / least)
        size = np.fmax(np.where(residual.relative, least * (1 - share), least - distance), residual.least)
        slope = found.slope * np.where(residual.relative, 1 - share, 1)
        slope = np.fmax(slope - residual.slope * np.where(residual.relative, largest, 1), 0)
        tilt = np.where(
            residual.slope == 0, 0, x.largest * residual.slope / np.where(residual.relative, 1, least)
        )
        elasticity = np.fmax((found.elasticity * (1 - share) - tilt) / (1 + share), 0)

        unit = contract.unit(np.where(share == 0, size, down(size)), slope * ulp(x.least, self._dtype))
        per_value = np.fmax(relative_unit(contract, elasticity) * np.maximum(1 - share, 0), unit / largest)
        errors = np.fmin(
            (found.absolute + distance) / unit, (found.relative + share) / per_value + found.underflow / unit
        )
        if program.number in (math.inf, -math.inf):  # the model has said whether the function overflows too
            errors = np.where(residual.size < 1, 0, np.inf)
        if self._outside:
            outside = np.array(
                [
                    np.broadcast_to(analysis[each].low + analysis[each].high, len(low))
                    for each in self._outside
                ]
            )
            errors = np.where(
                (outside == 2).all(axis=0), 0, np.where((outside == 0).all(axis=0), errors, np.inf)
            )
        return np.where(np.isnan(errors), np.inf, errors * (1 + 2.0**-40))


def _ratio(low: Floats, high: Floats) -> Floats:
    return np.maximum(high / low, low / high)
