"""What a framework is asked to compute."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from kgen.api.activation import Activation
from kgen.runtime.routine import Routine


@dataclass(slots=True, unsafe_hash=True)  # never changed; a frozen one takes four times as long to make
class Call:
    """`f` on the operands `names`. Results go by `derivatives` and, within each, by `f`'s outputs."""

    f: Activation
    names: tuple[str, ...]
    dtype: Any  # of the results, in the framework's terms
    derivatives: tuple[tuple[str, ...], ...] = ((),)
    summed: tuple[int, ...] = ()  # axes along which the results are added up, and so have the extent 1

    @property
    def count(self) -> int:
        return len(self.derivatives) * len(self.f.definition.formulas)

    @property
    def activations(self) -> list[Activation]:
        return [reduce(Activation.diff, names, self.f) for names in self.derivatives]

    @property
    def routine(self) -> Routine:
        return self.f.routine(self.names, self.derivatives)

    def backward(self, wanted: list[int]) -> Routine:
        """From an upstream gradient for each result, and the operands, to the gradients of those `wanted`."""
        (by,) = self.derivatives
        return self.f.routine(self.names, tuple([(*by, self.names[place]) for place in wanted]), True)

    def split(self, results: Sequence[Any]) -> list[tuple[Any, ...]]:
        """The results for each derivative."""
        size = len(self.f.definition.formulas)
        return [tuple(results[start : start + size]) for start in range(0, len(results), size)]

    def grouped(self, results: Sequence[Any]) -> tuple[Any, ...]:
        """For each derivative, its results as `f` would give them."""
        return tuple(self.split(results) if self.f.several else results)

    def slopes(self, places: list[int], dtype: Any) -> Call:
        """The derivatives of all the results by the operand at each of `places`."""
        derivatives = tuple((*by, self.names[place]) for place in places for by in self.derivatives)
        return Call(self.f, self.names, dtype, derivatives)
