"""Scattered points of several operands, and the errors that a kernel makes on them."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kgen.certify.contract import Contract
from kgen.certify.reference import Reference
from kgen.ir.dtypes import DType, Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node, var
from kgen.ir.ranges import Range
from kgen.numerics.floats import at_rank, rank
from kgen.symbolic.conditionals import undefined

Points: TypeAlias = dict[str, Floats]

_MOST_POINTS = 2500
_EDGES = 100


def count_for(formula: Node, steps: int) -> int:
    """How many points the reference can judge in that many operations."""
    return min(max(steps // (len(walk([formula])) * (len(formula.variables) + 1)), 8), _MOST_POINTS)


def scattered(
    names: Sequence[str], dtype: DType, count: int, ranges: Mapping[Node, Range], decades: float = math.inf
) -> Points:
    """Everyday numbers, numbers of all sizes up to 10**decades, and equal or nearly equal pairs.

    With no limit on the size, or within a range, there are zeros too.
    """
    draw = random.Random(0)
    octaves = min(decades * math.log2(10), dtype.bias)

    def number(span: Range, others: list[float]) -> float:
        reach = octaves if span == Range() else dtype.bias
        size = math.ldexp(
            1 + draw.random(), math.floor(draw.uniform(-1, 1) * draw.choice((4, min(24, reach), reach)))
        )
        other = draw.choice(others or [1.0])
        kinds = [
            draw.uniform(0.01, 3),
            size,
            size,
            1.0,
            other,
            other * (1 + math.ldexp(draw.uniform(-1, 1), -draw.randint(3, 50))),
        ]
        kinds += [0.0] * (reach == dtype.bias) + [end for end in (span.low, span.high) if math.isfinite(end)]
        x = draw.choice(kinds) * draw.choice((1, 1, -1))
        if span.low <= x <= span.high or span.low <= (x := -x) <= span.high:
            return x
        inside = span.low + abs(x) if span.high == math.inf else span.high - abs(x)
        return inside if span.low <= inside else draw.uniform(span.low, span.high)

    rows = []
    for _ in range(count):
        row: list[float] = []
        for name in names:
            row.append(number(ranges.get(var(name), Range()), row))
        rows.append(row)
    columns = np.clip(rows, -dtype.max, dtype.max).astype(dtype.numpy).astype(np.float64).T + 0.0
    return dict(zip(names, columns, strict=True))


def with_edges(points: Points, run: Callable[[Points], Any], dtype: DType) -> Points:
    """And the floats on both sides of the domain's edge, between points where `run` gives NaN and others."""
    is_outside = np.isnan(run(points))
    pairs = min(_EDGES, is_outside.sum(), (~is_outside).sum())
    table = np.array([*points.values()])
    inside, outside = table[:, ~is_outside][:, :pairs], table[:, is_outside][:, :pairs]
    for _ in range(dtype.bits if pairs else 0):
        middle = _halfway(inside, outside, dtype)
        is_out = np.isnan(run(dict(zip(points, middle, strict=True))))
        inside, outside = np.where(is_out, inside, middle), np.where(is_out, middle, outside)
    return dict(zip(points, np.hstack([table, inside, outside]), strict=True))


def _halfway(a: Floats, b: Floats, dtype: DType) -> Floats:
    """With as many floats on one side as on the other."""
    first, second = rank(a, dtype), rank(b, dtype)
    return at_rank(first // 2 + second // 2 + (first & second & 1), dtype)


def errors_at(formula: Node, contract: Contract, points: Points, got: Any) -> tuple[Floats, Floats]:
    """The errors in units, which are NaN where no exact value was found, and the exact values."""
    reference = Reference(formula, undefined(formula))
    samples = reference.sample(points, contract)
    is_ordinary = np.all(
        [(x == 0) | ((abs(x) > 2.0**-20) & (abs(x) < 2.0**20)) for x in points.values()], axis=0
    )
    reference.fill_in_limits(samples, is_ordinary, points, contract)
    return reference.judge(
        points, samples, np.broadcast_to(got, samples.value.shape), contract
    ), samples.value
