"""One output of a request: its mathematics, its exact values, and which misses count."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from kgen.functions.markers import in_type
from kgen.ir.domain import declared_ranges
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType, Floats
from kgen.ir.kernel import Request
from kgen.ir.node import Node, select, truth
from kgen.passes.plain.judge import Exact
from kgen.passes.plain.points import Points, in_space, on_the_line
from kgen.passes.plain.simulate import simulate
from kgen.passes.plain.spelling import Setting
from kgen.passes.prepare import contract_of, output_name, stabilized
from kgen.symbolic.conditionals import (
    bind,
    causes_of_nan,
    hidden_causes,
    lower_conditionals,
    round_thresholds,
)
from kgen.symbolic.differentiate import attach
from kgen.symbolic.hazards import by_half_angles
from kgen.symbolic.stabilize import stabilize

TOLERANCES = {FLOAT32: 2e-5, FLOAT64: 1e-10}  # of max(1, abs(exact)), unless the contract is looser
_ORDINARY = 2.0**20


@lru_cache(maxsize=64)
def output_of(request: Request, index: int, names: tuple[str, ...]) -> "Output":
    return Output(request, index, names)


class Output:
    """A formula's derivative by `names` in turn."""

    def __init__(self, request: Request, index: int, names: tuple[str, ...]) -> None:
        self.request, self.index, self.names, self.dtype = request, index, names, request.dtype
        self.written = by_half_angles(in_type(request.formulas[index], self.dtype))
        contract = contract_of(self.written, names, request)
        self.contract = replace(contract, tolerance=max(TOLERANCES[self.dtype], contract.tolerance or 0))
        original = attach(bind(self.written, request.constants))
        body = stabilized(self.written, names, request.constants)
        self.operands = original.variables | body.variables
        self.original, self.body = (round_thresholds(each, self.dtype) for each in (original, body))

    @cached_property
    def points(self) -> Points:
        """Derivatives share the value's."""
        return _points(self.original, self.operands, self.dtype)

    @cached_property
    def exact(self) -> Exact:
        value = output_of(self.request, self.index, ()).exact if self.names else None
        formula = lower_conditionals(self.body, [self.original, self.body])
        return Exact(formula, self.contract, self.points, value)

    @cached_property
    def weights(self) -> Floats:
        """A miss counts for less, the further its operands are from 1."""
        sizes = np.abs([*self.points.columns.values()])
        octaves = abs(np.log2(np.where(sizes == 0, 1, sizes))).max(axis=0)
        weights: Floats = 1 / (1 + (np.minimum(octaves, 128) / 8) ** 2)
        return weights

    def with_nan(self, spelt: Node, setting: Setting, is_repaired: bool = False) -> Node:
        """NaN wherever the formula means it. A repair may have found the limit of a 0/0 that is compared."""
        written, own = (causes_of_nan(each, not is_repaired) for each in (self.original, self.body))
        formula, hidden = hidden_causes(spelt, [*map(stabilize, written), *own])
        return select(setting.spell(reduce(or_, hidden, truth(False))), math.nan, formula)

    def misses(self, errors: Floats, share: float = 1) -> NDArray[np.intp]:
        """The points that miss this share of the bound, and that a user should hear of.

        Where one of several operands is huge, those are the ones that give no number.
        """
        sizes = np.abs([*self.points.columns.values()])
        is_ordinary = (sizes < _ORDINARY).all(axis=0) | (len(sizes) == 1)
        is_normal = ((sizes == 0) | (sizes >= self.dtype.tiny)).all(axis=0)
        is_lost = np.isinf(errors) & ~self.points.extreme
        is_wanted = ~np.isnan(self.exact.value) | (not self.names)  # the value shows where there is no slope
        return np.flatnonzero((errors > share) & is_wanted & is_normal & (is_ordinary | is_lost))

    def words(self, formula: Node, setting: Setting, errors: Floats) -> str:
        """On the most ordinary input at which it misses."""
        rows = self.misses(errors)
        if not (rows.size and self.contract.promised):
            return ""
        row = rows[np.argmax(self.weights[rows])]
        point = {name: x[[row]] for name, x in self.points.columns.items()}
        runs = simulate([formula], point, setting.dtype, setting.library.coarse)[0]
        exact = self.exact.value[row]
        got = max(runs[:, 0].tolist(), key=lambda y: abs(y - exact) if y == y else math.inf)
        where = ", ".join(f"{name} = {self.dtype.numpy.type(x[0])}" for name, x in point.items())
        what = output_name(self.request, self.names, self.index)
        return f"at {where}, the {what} may be {got:.9g}, not {exact:.9g}"


@lru_cache(maxsize=64)
def _points(original: Node, operands: frozenset[str], dtype: DType) -> Points:
    if len(operands) > 1:
        return in_space(original, sorted(operands), dtype, declared_ranges(original))
    return on_the_line(original, min(operands), dtype)
