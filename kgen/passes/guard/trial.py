"""Guesses at what a guard costs, from everyday inputs. A wrong guess costs speed, and never accuracy."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kgen.ir.dtypes import FLOAT32, Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import substitute, walk
from kgen.ir.node import Node, const, select, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics import balls
from kgen.passes.guard.attempts import Attempt, narrowed
from kgen.passes.guard.estimate import Arithmetic, Excuses, all_of
from kgen.passes.guard.screen import screen
from kgen.symbolic.differentiate import differentiate
from kgen.targets.machine import Machine

_POINTS = 256
_SELDOM = 0.03  # no excuse is worth weighing for such a share of the lanes
_OFTEN = 0.4  # such a share of the lanes fails for a reason, and not by chance
_CHOICES = Excuses.ZEROS, Excuses.LEVERS, Excuses.LEVERS | Excuses.DRIFT, Excuses.ALL


class Screening(NamedTuple):
    """Costs are in operations a vector."""

    attempts: Sequence[Attempt]
    mask: Node  # of the lanes that need not be queued
    queued: float  # the share of the others
    cost: float
    least_cost: float  # of the results alone


def everyday_ranges(
    formulas: Sequence[Node], declared: Mapping[Node, Range], varying: str
) -> dict[str, Range]:
    """For each operand, its declared range, or else numbers near 1. `varying` has its own scale.

    The arguments of special functions tend to be counts and shapes, which are larger.
    """
    calls = [node for node in walk(formulas) if node.op is Op.CALL and node.value.in_units]
    counts, ranges = frozenset().union(*(call.variables for call in calls)), {}
    for name in frozenset().union(*(formula.variables for formula in formulas)):
        low, high = (0.25, 20.0) if name in counts else (0.25, 2.0)
        if name == varying and name not in counts:
            low, high = _own_scale(formulas, name)
        span = declared.get(var(name), Range())
        low = max(span.low, min(low, span.high - 2))
        ranges[name] = (
            span if span.high - span.low < math.inf else Range(low, min(span.high, max(high, low + 2)))
        )
    return ranges


def _own_scale(formulas: Sequence[Node], name: str) -> tuple[float, float]:
    """Where the slowest call such as exp(-(v + 40) / 10) has its argument within 3 of 0."""
    lines = [(1.0, 0.0)]
    for node in walk(formulas):
        if node.op is Op.CALL and node.variables == {name} and not (node.value.undefined or node.jumps):
            rate = differentiate(node.args[0], name)
            if not rate.variables:
                at_zero = substitute(node.args[0], {var(name): const(0)})
                lines.append((float(balls.constant(rate)), float(balls.constant(at_zero))))
    lines = [(slope, offset) for slope, offset in lines if abs(offset) + 1 < abs(slope) * 2**40]
    slope, offset = min(lines, key=lambda line: abs(line[0]))
    return -offset / slope - 3 / abs(slope), -offset / slope + 3 / abs(slope)


def screening(
    attempts: Sequence[Attempt], m: Machine, ranges: Mapping[str, Range], varying: str
) -> Screening:
    """The hot loop weighs those of the checks' excuses that promise to cost less than they save.

    `varying` is the operand that is least likely to be uniform.
    """
    values, sure = [each.value for each in attempts], all_of([each.is_sure(m) for each in attempts], m)
    least = operations_of(values, m)
    if sure.op is Op.TRUTH:
        return Screening(attempts, sure, not sure.value, least if sure.value else math.inf, least)
    masks = [screened(attempts, m, Excuses.NONE, varying)]
    queued = _failures(masks, attempts, m, ranges)
    if queued[0] > _SELDOM or m.target.is_scalar:
        masks = list(dict.fromkeys([*masks, *(screened(attempts, m, each, varying) for each in _CHOICES)]))
        queued = _failures(masks, attempts, m, ranges)
    work = [operations_of([*values, mask], m) for mask in masks]
    is_narrow = any(each.rules.m.dtype is FLOAT32 for each in attempts)
    again = m.target.costs.all_double * work[0] if is_narrow or m.target.is_scalar else work[-1]
    if m.target.is_scalar:  # its second tier only weighs the excuses
        costs = [own + share * work[-1] + queued[-1] * again for own, share in zip(work, queued, strict=True)]
    else:
        visit = m.target.costs.queued_array * (len(ranges) + len(values))
        dirty = [visit * (1 - (1 - share) ** m.target.lanes(m.dtype)) for share in queued]
        costs = [own + each + share * again for own, each, share in zip(work, dirty, queued, strict=True)]
    best = costs.index(min(costs))
    return Screening(attempts, masks[best], queued[best], costs[best], least)


def screened(attempts: Sequence[Attempt], m: Machine, weighed: Excuses, varying: str) -> Node:
    groups: dict[Arithmetic, set[Node]] = {}
    for attempt in attempts:
        groups.setdefault(attempt.rules, set()).update(attempt.checks)
    computed = set(walk(attempt.value for attempt in attempts))
    return all_of(
        [narrowed(screen(checks, rules, weighed, varying, computed), m) for rules, checks in groups.items()],
        m,
    )


def rejected_zeros(mask: Node, m: Machine, ranges: Mapping[str, Range]) -> tuple[list[str], bool]:
    """The operands whose 0 often fails a screen, and whether it fails where all are 0."""
    names = sorted(ranges)
    rows = np.vstack([np.eye(len(names)), np.ones(len(names))])
    points = {name: np.where(rows[:, [k]], 0, _drawn(name, ranges[name])) for k, name in enumerate(names)}
    *shares, at_origin = 1 - evaluate([mask], points, m.target)[0].mean(axis=1)
    return [name for name, share in zip(names, shares, strict=True) if share > _OFTEN], bool(at_origin)


def _failures(
    masks: Sequence[Node], attempts: Sequence[Attempt], m: Machine, ranges: Mapping[str, Range]
) -> list[float]:
    """For each mask, the share of the inputs with finite results at which it does not hold."""
    values = [select(each.is_nan, math.nan, each.value) if each.is_nan else each.value for each in attempts]
    points = {name: _drawn(name, span) for name, span in ranges.items()}
    results = [np.broadcast_to(each, _POINTS) for each in evaluate([*masks, *values], points, m.target)]
    is_inside = np.isfinite(results[len(masks) :]).all(axis=0)
    is_inside |= not is_inside.any()
    return [float((~held[is_inside]).mean()) for held in results[: len(masks)]]


def operations_of(roots: Sequence[Node], m: Machine) -> float:
    """On the usual path. One on wider lanes counts for more."""
    needed = set(roots)
    for node in reversed(walk(roots)):
        if node in needed:
            needed.update(node.args[::2] if node.op is Op.RARELY else node.args)
    costs = m.target.costs
    slow = {Op.DIV: costs.division, Op.SQRT: costs.square_root}
    return sum(
        slow.get(node.op, 1) * (1 if node.dtype is m.dtype else costs.all_double)
        for node in needed
        if node.args
    )


def _drawn(name: str, span: Range) -> Floats:
    draw = random.Random(name)
    return np.array([draw.uniform(span.low, span.high) for _ in range(_POINTS)])
