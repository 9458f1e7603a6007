"""The inputs that spellings are tried on. They come from fixed seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray

from kgen.certify import sampling
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType, Floats
from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics import balls
from kgen.passes.plain.simulate import simulate
from kgen.search.landmarks import Landmark, find_landmarks
from kgen.symbolic.algebra import ADDITIVE
from kgen.symbolic.conditionals import undefined

_STEPS = 300_000  # operations that the exact values of several operands may take
_FEWEST, _MOST = 400, 4000
_MOST_SUMS = 8
_ARGUMENTS = (0.01, 0.1, 0.5, 4, 9, 16, 44, 92, 92, 720)
_ROUND = (0.5, 1.0, 1.0, 1.0, 2.0, 3.0, 10.0, 100.0)


@dataclass(frozen=True)
class Points:
    columns: dict[str, Floats]
    extreme: NDArray[np.bool_]  # where a result need only be finite
    landmarks: tuple[Landmark, ...] = ()


def on_the_line(formula: Node, name: str, dtype: DType) -> Points:
    """For a formula of one variable: floats of all sizes in order, thickest at its landmarks."""
    formula = substitute(formula, {var(name): var("x")})
    grid = sampling.line(dtype, 0, min(1.5, 150 / len(walk([formula]))))
    marks = find_landmarks(formula, undefined(formula), grid, dtype)
    places = [*(mark.nearest for mark in marks), *_overflows(formula, grid, dtype)]
    near = [sampling.around(place, dtype, 0) for place in places if place]
    x = np.concatenate([[-math.inf], sampling.rounded(np.concatenate([grid, *near]), dtype), [math.inf]])
    return Points({name: x}, np.zeros(len(x), bool), tuple(marks))


def _overflows(formula: Node, grid: Floats, dtype: DType) -> list[float]:
    """Where the result leaves the type's range. A step may do so a little sooner."""

    def is_beyond(x: Floats) -> NDArray[np.bool_]:
        with balls.precision(128):
            values = balls.evaluate([formula], {"x": list(map(arb, x.tolist()))})[formula]
        return np.array([abs(y) > dtype.max for y in values], bool)

    beyond = is_beyond(grid)
    changes = np.flatnonzero(np.diff(beyond))[:_MOST_SUMS]
    low, high = grid[changes], grid[changes + 1]
    for _ in range(16):
        middle = low / 2 + high / 2
        stays = is_beyond(middle) == beyond[changes]
        low, high = np.where(stays, middle, low), np.where(stays, high, middle)
    return [dtype.round(x) for x in low.tolist()]


def in_space(formula: Node, names: Sequence[str], dtype: DType, ranges: Mapping[Node, Range]) -> Points:
    """Ordinary operands; those at and beside the roots of sums; one that is huge or tiny; and all so."""
    draw = np.random.RandomState(0)
    count = min(max(_STEPS // len(walk([formula])), _FEWEST), _MOST)
    table = _ordinary(draw, len(names), count)
    kind = draw.choice(4, count, p=(0.52, 0.3, 0.13, 0.05))
    is_wild = (kind == 2) & (draw.randint(len(names), size=count) == np.arange(len(names))[:, None])
    table = np.where(is_wild, np.copysign(_sizes(draw, table.shape, -37, 30), table), table)
    table = np.where(kind == 3, np.copysign(_sizes(draw, table.shape, -37, 38), table), table)
    columns = dict(zip(names, table, strict=True))
    _move_to_hazards(formula, columns, np.flatnonzero(kind == 1), draw)
    for name, x in columns.items():
        inside = _within(x, ranges.get(var(name), Range()), draw)
        columns[name] = np.clip(inside, -FLOAT32.max, FLOAT32.max).astype(dtype.numpy).astype(float) + 0.0
    return Points(columns, kind == 3)


def _sizes(draw: Any, shape: tuple[int, ...], low: float, high: float) -> Floats:
    """Spread evenly over the decades from `low` to `high`."""
    octaves = draw.randint(int(low * math.log2(10)), int(high * math.log2(10)), shape)
    sizes: Floats = np.ldexp(1 + draw.random_sample(shape), octaves)
    return sizes


def _ordinary(draw: Any, operands: int, count: int) -> Floats:
    shape = operands, count
    kinds = [
        draw.uniform(0, 3, shape),
        _sizes(draw, shape, -3, 3),
        draw.uniform(0, 130, shape),
        _sizes(draw, shape, -12, -2),
        _sizes(draw, shape, 2, 6),
        draw.choice(_ROUND, shape),
        np.zeros(shape),
    ]
    table = np.choose(draw.choice(len(kinds), shape, p=(0.36, 0.2, 0.12, 0.12, 0.04, 0.08, 0.08)), kinds)
    # Many formulas are defined for positive operands only.
    table *= np.where(draw.random_sample(shape) < draw.choice((0, 0.25, 0.5), count), -1, 1)
    other = table[draw.randint(operands, size=shape), np.arange(count)]
    beside: Floats = other * (1 + _offsets(draw, shape))
    return np.where(draw.random_sample(shape) < 0.1, beside, table)


def _offsets(draw: Any, shape: tuple[int, ...]) -> Floats:
    offsets: Floats = draw.choice((-1, 0, 1), shape) * _sizes(draw, shape, -7.5, -0.5)
    return offsets


def _move_to_hazards(formula: Node, columns: dict[str, Floats], rows: NDArray[np.intp], draw: Any) -> None:
    """Formulas cancel and divide by zero where a sum vanishes, and calls level off or overflow at arguments
    of certain sizes. The secant method moves an operand there."""
    nodes = [node for node in walk([formula]) if node.variables]
    below = set(walk(node.args[1] for node in nodes if node.op is Op.DIV))
    sums = sorted((node for node in nodes if node.op in ADDITIVE), key=lambda node: node not in below)
    arguments = [node.args[0] for node in nodes if node.op is Op.CALL and node.args[0].variables]
    goals = [(node, False) for node in sums[:_MOST_SUMS]] + [(node, True) for node in arguments[:_MOST_SUMS]]
    for place, (node, is_argument) in enumerate(goals):
        for turn, name in enumerate(sorted(node.variables)):
            own = rows[place :: len(goals)][turn :: len(node.variables)]
            there = {other: x[own].astype(np.float32).astype(float) for other, x in columns.items()}
            sizes = draw.choice(_ARGUMENTS, len(own)) * draw.uniform(0.85, 1.15, len(own))
            target = is_argument * sizes * draw.choice((-1, 1), len(own))
            a, b = there[name], there[name] * 1.25 + 0.25
            at_a = simulate([node], there, FLOAT64)[0][0] - target
            for _ in range(8):
                at_b = simulate([node], there | {name: b}, FLOAT64)[0][0] - target
                step = at_b * (b - a) / (at_b - at_a)
                a, at_a, b = b, at_b, np.where(np.isfinite(step), b - step, b)
            b = np.where(abs(b) < 1e-12, 0, b) * (1 + _offsets(draw, b.shape))
            columns[name][own] = np.where(abs(b) < 1e6, b, there[name])


def _within(x: Floats, span: Range, draw: Any) -> Floats:
    """Operands that a declared range leaves out come back in."""
    from_an_end = span.low + abs(x) if span.low > -math.inf else span.high - abs(x)
    anywhere = span.low + (span.high - span.low) * draw.random_sample(x.shape)
    options = [x, -x, from_an_end]
    return np.select([(span.low <= each) & (each <= span.high) for each in options], options, anywhere)
