"""A plan: how a function of one variable is computed. It is data, to print, compare, cache and prove."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import groupby

from kgen.ir.dtypes import DType
from kgen.ir.ranges import Range
from kgen.numerics.floats import beside
from kgen.plan.methods import Method, Rational, Table
from kgen.plan.symmetry import Symmetry


@dataclass(frozen=True)
class Interval:
    """The floats from `low` to `high`, and their method."""

    low: float
    high: float
    method: Method
    inline: bool = False  # computed for every input and selected, rather than put on a rare path

    def __str__(self) -> str:
        where = f"at {self.low:.9g}" if self.low == self.high else f"from {self.low:.6g} to {self.high:.6g}"
        return f"{where}: {self.method}"


@dataclass(frozen=True)
class Plan:
    """`intervals` are in order, and hold every float or, with a symmetry, those of one sign."""

    usual: Method  # what runs when no rare path is taken
    intervals: tuple[Interval, ...]
    symmetry: Symmetry | None = None

    @classmethod
    def of(cls, method: Method, symmetry: Symmetry | None = None) -> Plan:
        """One method everywhere."""
        span = symmetry.computed if symmetry else Range(-math.inf, math.inf)
        return cls(method, (Interval(span.low, span.high, method),), symmetry)

    def with_interval(self, new: Interval, dtype: DType) -> Plan:
        """`new` takes the place of whatever served its floats."""
        below, above = beside(new.low, -1, dtype), beside(new.high, 1, dtype)
        before = [replace(old, high=min(old.high, below)) for old in self.intervals if old.low < new.low]
        after = [replace(old, low=max(old.low, above)) for old in self.intervals if old.high > new.high]
        runs = (list(run) for _, run in groupby([*before, new, *after], lambda each: each.method))
        return replace(self, intervals=tuple(replace(run[0], high=run[-1].high) for run in runs))

    def mirrors_early(self, method: Method, latency: bool) -> bool:
        """Whether `Symmetry.mirror` goes before the method's last FMA, which takes it off the chain."""
        fitted = isinstance(method, Table | Rational) and method.bounds == Range()
        has_tails = isinstance(method, Table) and bool(method.tails)
        return latency and fitted and not has_tails and method == self.usual
