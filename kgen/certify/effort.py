"""How much work the proofs about one function may take. What it cannot pay for stays open, and is guarded."""

from functools import lru_cache
from typing import NamedTuple

from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op

# Work is counted, and not timed, so that every host agrees. The unit is about a microsecond.
_FOR_ROUNDING, _FOR_MODELS = 1_200_000, 900_000
_USUAL_ROUNDS, _USUAL_CELLS = 20, 3000  # in the proof of a formula's rounding
_STEP, _MONOTONE, _OTHER = 130, 5, 25  # a step on all cells at once, and a call on one cell
_LONGEST_FIT = 100  # nodes


class Effort:
    """There are two purses, so that a hopeless proof of a long formula leaves enough for a fit to it."""

    def __init__(self) -> None:
        self._for_rounding, self._for_models = _FOR_ROUNDING, _FOR_MODELS

    @property
    def is_spent(self) -> bool:
        return self._for_models < 0

    def pays_for_rounding(self, program: Node, cells: int) -> bool:
        prices = _prices(program)
        if prices.cell <= _MONOTONE and prices.round <= _LONGEST_FIT * _STEP:
            return True  # as for a fit, the limits on cells bound this well enough
        if _USUAL_ROUNDS * prices.round + _USUAL_CELLS * prices.cell > _FOR_ROUNDING:
            return False  # it could not be finished
        self._for_rounding -= prices.round + cells * prices.cell
        return self._for_rounding >= 0

    def pays_for_model(self, function: Node) -> bool:
        self._for_models -= _prices(function).model
        return self._for_models >= 0


class _Prices(NamedTuple):
    round: int  # of bounding the rounding error, on any number of cells
    cell: int  # on top of that
    model: int


@lru_cache(maxsize=64)
def _prices(root: Node) -> _Prices:
    """Calls are bounded cell by cell in flint, and quickly only where they are monotone."""
    nodes = walk([root])
    calls = [node.value for node in nodes if node.op is Op.CALL and node.variables]
    divisions = sum(node.op is Op.DIV and bool(node.args[1].variables) for node in nodes)
    cell = sum(_OTHER if call.periodic or call.arity > 1 or call.in_units else _MONOTONE for call in calls)
    return _Prices(_STEP * len(nodes), cell, 12 * len(nodes) + 100 * (len(calls) + divisions))
