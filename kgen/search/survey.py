"""A function of one variable, sampled over all floats. Samples guide the search, and prove nothing."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kgen.certify import sampling
from kgen.certify.certifier import Certifier
from kgen.certify.contract import Contract, ulp
from kgen.certify.enclosure import Enclosure
from kgen.certify.reference import Samples
from kgen.certify.rounding import Analysis
from kgen.ir.dtypes import FLOAT32, Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range, analyse
from kgen.plan.methods import Direct, Provable
from kgen.search.landmarks import find_landmarks
from kgen.symbolic.conditionals import undefined
from kgen.targets.cost import straight_cost, usual_path
from kgen.targets.machine import Machine

_MOST_CELLS = 9000
_SPECIAL_WORK = 200  # an exact value of a special function takes as long as this many steps


class Survey:
    """`x` runs from -inf to inf, and `samples` holds the exact values there."""

    def __init__(self, function: Node, m: Machine, contract: Contract) -> None:
        self.function, self.m, self.contract = function, m, contract
        self.input = var("x", m.dtype)
        # A bounded function must stay in range. Its derivatives need not.
        self.bounds = analyse([function])[function] if contract.order == 0 else Range()
        # In units: what a fit may err by in exact arithmetic. The rest of the bound is for its rounding.
        self.allowance = contract.bound * (0.56 if contract.tolerance is None else 0.8)

        work = sum(
            _SPECIAL_WORK if node.op is Op.CALL and node.value.in_units else 1 for node in walk([function])
        )
        grid = sampling.line(m.dtype, 0, min(1, 100 / work))
        self.landmarks = find_landmarks(function, undefined(function), grid, m.dtype)
        marks = [mark.nearest for mark in self.landmarks]
        self.corners = [mark.nearest for mark in self.landmarks if mark.corner]
        self.certifier = Certifier(function, m, contract, marks)
        self.reference = self.certifier.points.reference
        near = [sampling.around(corner, m.dtype, 0) for corner in self.corners if corner]
        finite = sampling.rounded(np.concatenate([grid, marks, *near]), m.dtype)
        self.x = np.concatenate([[-math.inf], finite, [math.inf]])
        self.samples = self.certifier.points.samples(self.x, limits_at=[-math.inf, *marks, math.inf])

    @property
    def is_spent(self) -> bool:
        """Whether the search has had its time. That is counted in cells, so that every host agrees."""
        return self.certifier.cells > _MOST_CELLS or self.certifier.effort.is_spent

    def curve(self, points: list[Any]) -> list[Any]:
        return self.reference.at({"x": points})

    def exact(self, x: Floats) -> Samples:
        return self.reference.sample({"x": x}, self.contract)

    def along(self, x: Floats) -> Samples:
        """At rows of close points, in order. Taking slopes from their neighbours halves the work."""
        places = np.arange(x.size).reshape(x.shape)
        samples = self.reference.sample({"x": x.ravel()}, self.contract, drifts=False)[places]
        samples[x == 0] = self.samples[self.within(0, 0)]
        value = samples.value
        chords = np.pad(
            np.nan_to_num(np.diff(value) / np.diff(x), posinf=0, neginf=0), ((0, 0), (1, 1)), "edge"
        )
        before, after = chords[:, :-1], chords[:, 1:]
        # The harmonic mean is not led astray by the steeper side of a tail, and is 0 at an extremum.
        slope = np.where(np.sign(before) * np.sign(after) > 0, 2 / (1 / before + 1 / after), 0)
        unit = self.contract.unit(value, np.abs(slope) * ulp(x, self.m.dtype))
        return replace(samples, unit=np.where(samples.known & np.isfinite(value), unit, samples.unit))

    def index(self, point: float) -> int:
        """That of the first sample which is not below `point`."""
        return int(np.searchsorted(self.x, point))

    def within(self, low: float, high: float) -> slice:
        return slice(self.index(low), int(np.searchsorted(self.x, high, "right")))

    def direct(self, low: float = -math.inf, high: float = math.inf) -> Direct:
        """An end at 0 is left out of the span, which settles `x == 0`. The certifier tries that float."""
        least = self.m.dtype.tiny * self.m.dtype.epsilon
        return Direct(self.function, Range(low or least, high or -least), relaxed=not self.contract.bare)

    def run(self, node: Node, x: Floats) -> Any:
        return evaluate([node], {"x": x}, self.m.target)[0]

    def errors(self, method: Provable, where: slice = slice(None)) -> Floats:
        return self.samples[where].errors(self.run(method.kernel(self.input, self.m), self.x[where]))

    def doubts(self, method: Provable, low: float, high: float) -> tuple[Floats, Floats]:
        """Some samples, and about the error that the certifier will find there. It saves hopeless proofs."""
        places, errors = [np.zeros(0, int)], [np.zeros(0)]
        everyday = np.flatnonzero(
            (np.abs(self.x) > 2.0**-7) & (np.abs(self.x) < 2.0**10) & self.samples.known
        )
        least = self.m.dtype.tiny
        for claim in method.claims(low or least, high or -least, self.m):
            rows, columns = np.nonzero(
                (claim.low[:, None] <= self.x[everyday]) & (self.x[everyday] <= claim.high[:, None])
            )
            here = everyday[columns]
            if not self.certifier.effort.pays_for_rounding(claim.program, len(here)):
                return self.x[everyday], np.full(len(everyday), np.inf)
            variables = {name: column[rows] for name, column in claim.parameters.items()} | {
                "x": self.x[here]
            }
            analysis = Analysis(
                [self.input, claim.program],
                {name: Enclosure.point(each) for name, each in variables.items()},
                replace(self.m, relaxed=claim.relaxed),
            )
            found, samples = analysis.rounding(claim.program, self.input, wide=False), self.samples[here]
            # Doubles resolve the fit's own error only in float32.
            off = np.abs(found.value.low / 2 + found.value.high / 2 - samples.value) * (
                self.m.dtype is FLOAT32
            )
            places.append(here)
            errors.append(np.nan_to_num((found.absolute + off) / samples.unit, nan=0, posinf=0))
        return self.x[np.concatenate(places)], np.concatenate(errors)

    def cost(self, method: Provable) -> float:
        """When no rare path is taken."""
        return straight_cost(usual_path(method.kernel(self.input, self.m)), self.m)
