"""A lower bound on the contract's unit, which grows with how far the rounding of the operands moves a result.

That move is no less than the one along any single direction, and one forward sweep gives this for every
output. It is computed in the working type, so it is trusted only beside a result with some correct bits.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kgen.ir.graph import rewrite, walk
from kgen.ir.node import Node, apply, select, var
from kgen.ir.ops import Op
from kgen.passes.guard.estimate import Estimate
from kgen.plan.expand import expand
from kgen.targets.machine import Machine

_MOST_DIRECTIONS = 3


def directions(formula: Node, is_tight: bool) -> list[dict[Node, float]]:
    """A weight for each variable, with signs that tend to add up. A tight bound takes the variables apart."""
    variables = [var(name) for name in sorted(formula.variables)]
    signs: Counter[Node] = Counter({formula: 1})
    for node in reversed(walk([formula])):
        for place, arg in enumerate(node.args):
            is_opposed = node.op is Op.NEG or (place == 1 and node.op in (Op.SUB, Op.DIV))
            signs[arg] += (1 if signs[node] >= 0 else -1) * (-1 if is_opposed else 1)
    count = min(len(variables), _MOST_DIRECTIONS) if is_tight else 1
    return [
        {x: (1 - i % 4 / 8) * (1 if signs[x] >= 0 else -1) for i, x in enumerate(variables[start::count])}
        for start in range(count)
    ]


class Drift:
    """How each step moves when each variable moves by its weight times its ULP, over the roundoff."""

    def __init__(self, weights: Mapping[Node, float], estimates: Mapping[Node, Estimate], m: Machine) -> None:
        self.m, self._estimates = replace(m, relaxed=True), estimates
        self._moves: dict[Node, Node | None] = {
            x: apply(Op.BIT_AND, estimates[x].value, m.const(-math.inf)) * (2 * weight)
            for x, weight in weights.items()
        }

    def of(self, formula: Node) -> Node:
        for node in walk([formula], stop=lambda node: node in self._moves or node.is_condition):
            if node not in self._moves:
                moves = [] if node.is_condition else [self._moves[arg] for arg in node.args]
                self._moves[node] = self._move(node, moves) if any(moves) else None
        return self._moves[formula] or self.m.const(0)

    def _move(self, node: Node, moves: Sequence[Node | None]) -> Node | None:
        m, y = self.m, self._estimates[node].value
        values = [self._estimates[arg].value for arg in node.args]
        match node.op, values, [move or m.const(0) for move in moves]:
            case Op.NEG, _, [da]:
                return -da
            case Op.ABS, [a], [da]:
                return m.times_sign(da, a)
            case Op.ADD, _, _:
                return self._sum([(m.const(1), move) for move in moves])
            case Op.SUB, _, _:
                return self._sum([(m.const(1), moves[0]), (m.const(-1), moves[1])])
            case Op.MUL, [a, b], _:
                return self._sum([(b, moves[0]), (a, moves[1])])
            case Op.DIV, [_, b], _:
                return (self._sum([(m.const(1), moves[0]), (-y, moves[1])]) or b) * (1 / b)
            case Op.SELECT, [mask, _, _], [_, da, db]:
                return select(mask, da, db)
            case ((Op.MIN | Op.MAX), [a, b], [da, db]):
                return select(a < b if node.op is Op.MIN else b < a, da, db)
        slopes = [slope and self._computed(slope) for slope in node.value.partials(*node.args)]
        return self._sum([(slope, move) for slope, move in zip(slopes, moves, strict=True) if slope])

    def _sum(self, terms: Sequence[tuple[Node, Node | None]]) -> Node | None:
        total = None
        for factor, move in sorted(terms, key=lambda term: term[0].number not in (1, -1)):
            if move:
                total = self.m.fma(factor, move, total) if total else factor * move
        return total

    def _computed(self, formula: Node) -> Node:
        """From the steps that are there already."""
        formula = rewrite(formula, lambda node: _by_reciprocal(node) if node not in self._estimates else None)
        nodes = walk([formula], stop=self._estimates.__contains__)
        return expand(
            formula, self.m, {node: self._estimates[node].value for node in nodes if node in self._estimates}
        )


def _by_reciprocal(node: Node) -> Node | None:
    return node.args[0] * (1 / node.args[1]) if node.op is Op.DIV else None
