"""The last resort: flint's balls at rising precision, for the lanes that nothing compiled could decide."""

from __future__ import annotations

import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice, product
from typing import Any, NamedTuple, TypeAlias

from flint import arb

from kgen.certify.contract import Contract
from kgen.ir.graph import as_rows, from_rows, substitute, walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.symbolic.spellings import unmoved
from kgen.wide.program import DECIDED, IMPRECISE, SINGULAR

Point: TypeAlias = tuple[float, ...]
# For each operand: a weight, the order at which it closes in, and whether it moves if it is not 0 or inf.
Direction: TypeAlias = list[tuple[float, int, bool]]

PRECISIONS = (256, 1280, 4608, 16384)  # bits. The last is the cap
_MOST_CORNERS = 16
_OPEN = object()  # a value that the cap does not settle
_HAIRS = (1100, 1400)  # bits below 1 for a zero, which is then smaller than any float; a tenth for others


class Goal(NamedTuple):
    """When a ball is narrow enough, and what to give where a limit depends on the direction."""

    tolerance: float
    floor_exponent: int
    top_exponent: int
    at_a_cone: float

    @staticmethod
    def of(contract: Contract) -> Goal:
        dtype = contract.dtype
        tolerance = min((contract.relative_bound - 1) * dtype.epsilon / 4, 2.0**-12)
        return Goal(
            tolerance, math.frexp(contract.floor)[1] - 3, dtype.bias + 2, 0 if contract.order else math.nan
        )


def directions(count: int) -> list[Direction]:
    """Ways to approach a point: from above, from below, across, and with only 0 and inf moving."""
    rising, falling = [1 + i % 3 for i in range(count)], [3 - i % 3 for i in range(count)]
    return [
        *_two_directions([1] * count, rising),
        *_two_directions([-1] * count, falling),
        _direction([(-1) ** i for i in range(count)], [1] * count, 2),
        _direction([1] * count, falling, 3, moves=False),
    ]


def _corners(count: int) -> list[Direction]:
    """More ways, for a point at which those above leave the domain."""
    signs = islice(product((-1, 1), repeat=count), _MOST_CORNERS)
    return [way for each in signs for way in _two_directions(each, [1 + i % 3 for i in range(count)])]


def _two_directions(signs: Sequence[int], orders: Sequence[int]) -> list[Direction]:
    return [_direction(signs, [1] * len(signs), 0), _direction(signs, orders, 1)]


def _direction(signs: Sequence[int], orders: Sequence[int], turn: int, moves: bool = True) -> Direction:
    weights = [1 + (turn * len(signs) + i + 1) ** 2 * 0.6180339887 % 1 for i in range(len(signs))]
    return [(sign * weight, order, moves) for sign, weight, order in zip(signs, weights, orders, strict=True)]


@dataclass(frozen=True)
class Problem:
    """Each formula is NaN where its `undefined` condition holds."""

    names: tuple[str, ...]
    formulas: tuple[Node, ...]
    undefined: tuple[Node, ...]
    goals: tuple[Goal, ...]

    def pickled(self) -> bytes:
        rows, places = as_rows([*self.formulas, *self.undefined])
        return pickle.dumps((self.names, rows, places, self.goals), protocol=5)

    @staticmethod
    @lru_cache(maxsize=64)
    def unpickled(stored: bytes) -> Problem:
        names, rows, places, goals = pickle.loads(stored)
        nodes = from_rows(rows)
        roots = tuple(nodes[place] for place in places)
        return Problem(names, roots[: len(goals)], roots[len(goals) :], goals)

    def at(self, point: Point) -> list[float]:
        results = self.solve([point], [[IMPRECISE]] * len(self.goals))
        return [results[i, 0] for i in range(len(self.goals))]

    def solve(
        self, points: Sequence[Point], states: Sequence[Sequence[float]]
    ) -> dict[tuple[int, int], float]:
        """The results that are not decided, by (output, lane). `states` has a row for each output."""
        wanted = {(i, lane): s for i, row in enumerate(states) for lane, s in enumerate(row) if s != DECIDED}
        regular = [task for task, state in wanted.items() if state != SINGULAR]
        found = self._values(regular, [[(x, 0.0, 0) for x in point] for point in points])
        results = {task: math.nan if ball is None else float(ball) for task, ball in found.items()}
        for i, lane in set(regular) - found.keys():
            if (y := self._at_any_phase(i, points[lane])) is not None:
                results[i, lane] = y
        for lane in {lane for _, lane in wanted.keys() - results.keys()}:
            outputs = tuple(i for i, at in wanted if at == lane and (i, lane) not in results)
            results |= {
                (i, lane): y for i, y in zip(outputs, self._limits(points[lane], outputs), strict=True)
            }
        return results

    def _values(
        self, tasks: list[tuple[int, int]], points: Sequence[Sequence[tuple[float, float, int]]]
    ) -> dict[tuple[int, int], Any]:
        """Narrow balls, None outside the domain, and nothing where the cap leaves it open.

        A coordinate is a float, and the weight and the bits of a hair by which it is moved.
        """
        found: dict[tuple[int, int], Any] = {}
        for bits in PRECISIONS:
            if not (tasks := [task for task in tasks if task not in found]):
                break
            lanes = {lane: place for place, lane in enumerate(dict.fromkeys(lane for _, lane in tasks))}
            roots = [
                root
                for i in dict.fromkeys(i for i, _ in tasks)
                for root in (self.formulas[i], self.undefined[i])
            ]
            with balls.precision(bits):
                columns = {
                    name: [_moved(*points[lane][k]) for lane in lanes] for k, name in enumerate(self.names)
                }
                for k, name in enumerate(self.names):
                    columns[unmoved(name)] = [arb(points[lane][k][0]) for lane in lanes]
                values = balls.evaluate(roots, columns, snap=bits == PRECISIONS[-1])
                for i, lane in tasks:
                    y, undefined = (values[root[i]][lanes[lane]] for root in (self.formulas, self.undefined))
                    if undefined or (undefined is False and _is_narrow(y, self.goals[i])):
                        found[i, lane] = None if undefined else y
        return found

    def _at_any_phase(self, i: int, point: Point) -> float | None:
        """An angle that no precision pins down turns many times within one ULP, so any phase keeps the bound.

        Two such angles may be related, and then nothing is known.
        """
        roots = [self.formulas[i], self.undefined[i]]
        waves = [
            node for node in walk(roots) if node.op is Op.CALL and node.value.periodic and node.variables
        ]
        columns = {
            key: [arb(x)] for name, x in zip(self.names, point, strict=True) for key in (name, unmoved(name))
        }
        with balls.precision(PRECISIONS[-1]):
            angles = balls.evaluate([wave.args[0] for wave in waves], columns)
            lost = [wave for wave in waves if (angle := angles[wave.args[0]][0]).rad() > 1 and abs(angle) > 1]
            if len({wave.args[0] for wave in lost}) != 1:
                return None
            roots = [substitute(root, {wave: wave.value(1) for wave in lost}) for root in roots]
            values = balls.evaluate(roots, columns)
            y, undefined = (values[root][0] for root in roots)
            return float(y) if undefined is False and _is_narrow(y, self.goals[i]) else None

    @lru_cache(maxsize=4096)  # noqa: B019 (real data hits the same singular point again and again)
    def _limits(self, point: Point, outputs: tuple[int, ...]) -> list[float]:
        """From a near and a nearer value in each direction that stays in the domain."""
        pairs: list[list[tuple[Any, Any]]] = [[] for _ in outputs]
        is_open = [False] * len(outputs)  # whether nothing is known of one side
        for ways in directions(len(point)), _corners(len(point)):
            points = [
                [
                    (x, weight * (moves or x == 0 or math.isinf(x)), round(bits * order**0.25))
                    for x, (weight, order, moves) in zip(point, way, strict=True)
                ]
                for way in ways
                for bits in _HAIRS
            ]
            sides = [tuple(weight > 0 for weight, _, _ in way) for way in ways]
            found = self._values([(i, lane) for i in outputs for lane in range(len(points))], points)
            for place, i in enumerate(outputs):
                rows = [[found.get((i, 2 * k + near), _OPEN) for near in (0, 1)] for k in range(len(ways))]
                known = {k: (a, b) for k, (a, b) in enumerate(rows) if a is not _OPEN and b is not _OPEN}
                pairs[place] += [(a, b) for a, b in known.values() if a is not None and b is not None]
                is_open[place] |= {sides[k] for k in known} != set(sides)
            if min(map(len, pairs)) > 1:
                break
        with balls.precision(64):
            return [
                math.nan if is_open[k] else _limit(pairs[k], self.goals[i]) for k, i in enumerate(outputs)
            ]


def _moved(x: float, weight: float, bits: int) -> Any:
    if not weight or math.isnan(x):
        return arb(x)
    if math.isinf(x):
        return math.copysign(weight, x) * arb(2) ** bits
    return arb(x) + weight * (abs(arb(x)) * arb(2) ** -(bits // 10) if x else arb(2) ** -bits)


def _is_narrow(y: Any, goal: Goal) -> bool:
    if not y.is_finite():
        return bool(y.is_exact() and not y.is_nan())  # an infinity that the formula names
    is_out_of_range = abs(y) < math.ldexp(1, goal.floor_exponent) or abs(y) > arb(2) ** goal.top_exponent
    return bool(y.rel_accuracy_bits() > 60 or is_out_of_range)


def _limit(pairs: list[tuple[Any, Any]], goal: Goal) -> float:
    """Infinities of either sign agree, since that is a pole."""
    first, *others = [_approached(a, b, goal) for a, b in pairs] or [math.nan]
    floor = math.ldexp(4, goal.floor_exponent)
    agrees = partial(math.isclose, first, rel_tol=2 * goal.tolerance, abs_tol=floor)
    if all(agrees(y) or (math.isinf(first) and math.isinf(y)) for y in others):
        return first
    return goal.at_a_cone if math.isfinite(first) and not any(map(math.isnan, others)) else math.nan


def _approached(near: Any, nearer: Any, goal: Goal) -> float:
    if abs(near - nearer) <= abs(nearer) * goal.tolerance or abs(nearer) < math.ldexp(1, goal.floor_exponent):
        return float(nearer)
    if abs(nearer) > arb(2) ** goal.top_exponent or nearer / near > 1.1:
        return math.copysign(math.inf, float(nearer))
    return 0.0 if abs(nearer) < abs(near) / 16 or 0.7 < nearer / near < 0.85 else math.nan
