"""The points at which a formula changes its behaviour, and which samples would step over."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flint import arb

from kgen.certify.reference import SIGNS
from kgen.ir.dtypes import DType, Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import COMPARISONS, Op
from kgen.numerics import balls, limits
from kgen.plan.program import X
from kgen.symbolic.algebra import ADDITIVE, rational
from kgen.symbolic.differentiate import differentiate

_MOST_ROOTS = 10
_MOST_CORNERS = 40


@dataclass(frozen=True)
class Landmark:
    """A root of a part of the formula."""

    ball: Any
    nearest: float
    corner: bool  # whether the formula changes its arm or leaves its domain here


def find_landmarks(formula: Node, undefined: Node, grid: Floats, dtype: DType) -> list[Landmark]:
    """Zero, the corners, and the roots of sums and calls that are nearest to zero."""
    nodes = walk([formula, undefined])
    corners = [
        node.args[0] if node.op is Op.ABS else node.args[0] - node.args[1]
        for node in nodes
        if node.variables and node.op in (*COMPARISONS, Op.MIN, Op.MAX, Op.ABS)
    ]
    corners += [node.args[-1] for node in nodes if node.op is Op.CALL and node.value in SIGNS]
    below = [node.args[1] for node in nodes if node.op is Op.DIV and node.args[1].variables]
    sums = [node for node in nodes if node.variables and node.op in (*ADDITIVE, Op.CALL)]
    sums += [differentiate(node, "x") for node in below]  # these change sign at a double root
    x = grid[(np.abs(grid) > 2.0**-40) & (np.abs(grid) < 2.0**40)]
    with balls.precision(192):
        x = np.concatenate([x[x < 0][::3], [0.0], x[x > 0][::3]])
        values = balls.evaluate([*corners, *sums], {"x": list(map(arb, x.tolist()))})
        signs = {node: np.array([(v > 0) - (v < 0) for v in values[node]]) for node in (*corners, *sums)}
    middle = int(np.searchsorted(x, 0))
    found = {0.0: Landmark(arb(0), 0.0, any(values[node][middle].is_zero() for node in corners))}
    for node in nodes:  # a plain threshold needs no search, wherever it lies
        if node.op in (*COMPARISONS, Op.MIN, Op.MAX) and {X, abs(X)} & set(node.args):
            for bound in filter(None, map(rational, node.args)):
                for point in (dtype.round(bound), -dtype.round(bound))[: 1 + (abs(X) in node.args)]:
                    found |= {point: Landmark(arb(point), point, True)} if abs(point) < dtype.max else {}
    for parts, most in ((corners, _MOST_CORNERS), (sums, _MOST_ROOTS)):
        brackets = sorted(
            (min(abs(x[i]), abs(x[j])), x[i], x[j], n)
            for n, node in enumerate(parts)
            for i, j in _changes(signs[node])
        )
        for _, low, high, n in [bracket for bracket in brackets if not bracket[1] < 0 < bracket[2]][
            : 2 * most
        ]:
            root = _root(parts[n], low, high) if len(found) <= most or parts is corners else None
            if root is not None:
                nearest = dtype.round(float(root))
                exact = abs(root - nearest) < abs(root) * 2.0**-100
                found.setdefault(
                    nearest, Landmark(arb(nearest) if exact else root, nearest, parts is corners)
                )
    return [
        replace(mark, corner=mark.corner and not _smooth(formula, mark.ball))
        for _, mark in sorted(found.items())
    ]


def _smooth(formula: Node, point: Any) -> bool:
    """Whether the arms that meet here are one function, as in max(x, 0) + log1p(exp(-abs(x)))."""
    with balls.precision(512):
        step = (abs(point) + 1) * 2.0**-32
        values = balls.evaluate([formula], {"x": [point + k * step for k in range(-3, 4)]})[formula]
        sixth_difference = sum((-1) ** k * math.comb(6, k) * value for k, value in enumerate(values))
        return bool(abs(sixth_difference) < (abs(values[0]) + abs(values[-1]) + 1) * 2.0**-170)


def _changes(signs: Any) -> list[tuple[int, int]]:
    (places,) = np.nonzero(signs)
    (flips,) = np.nonzero(np.diff(signs[places]))
    return list(zip(places[flips].tolist(), places[flips + 1].tolist(), strict=True))


def _root(node: Node, low: float, high: float) -> Any | None:
    return limits.root(lambda x: balls.evaluate([node], {"x": x})[node], low, high)
