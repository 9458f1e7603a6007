"""A formula of several operands, sampled exactly, against which candidates are measured."""

from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray

from kgen.certify import sampling
from kgen.certify.contract import Contract
from kgen.certify.reference import Reference
from kgen.ir.dtypes import Floats
from kgen.ir.node import Node, truth
from kgen.numerics import balls
from kgen.symbolic.conditionals import undefined
from kgen.symbolic.identities import for_reference
from kgen.symbolic.series import find_singularities

_MOST_SAMPLES = 2500


class Cloud:
    """Exact values at scattered points. `steps` bounds the operations that finding them may take."""

    def __init__(self, formula: Node, contract: Contract, steps: int, seed: int = 0) -> None:
        self.contract, self.reference = contract, Reference(for_reference(formula), undefined(formula))
        names = sorted(formula.variables)
        count = min(max(steps // (self.reference.size * (len(names) + 1)), 4), _MOST_SAMPLES)
        self.points = sampling.cloud(names, contract.dtype, count, seed)
        self.samples = self.reference.sample(self.points, contract)
        self.singularities = find_singularities(formula, contract.dtype)
        # Other kinds of 0/0, such as exp(-1/s**2)/s, are left as they are.
        place = reduce(or_, [each.place for each in self.singularities], truth(False))
        with balls.precision(128):
            columns = {name: list(map(arb, x.tolist())) for name, x in self.points.items()}
            on_one = np.array(balls.evaluate([place], columns)[place], bool)
        self.reference.fill_in_limits(self.samples, on_one, self.points, contract)

    def errors(self, got: NDArray[Any], excuse: bool) -> Floats:
        """With `excuse`, a few points beside multiple roots may be off by the bound times epsilon."""
        errors = self.samples.errors(np.broadcast_to(got, self.samples.value.shape))
        lenient = errors * self.samples.unit / self.contract.dtype.epsilon
        beside_roots = (
            (errors > self.contract.bound / 2) & (lenient <= self.contract.bound / 2) & (lenient < errors / 4)
        )
        return np.where(beside_roots, lenient, errors) if excuse and beside_roots.mean() <= 0.008 else errors
