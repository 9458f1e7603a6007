"""Results that need no second try: where an operand is NaN, where one is 0, and where all are.

Real data has long runs of these, and the hot loop's screen rejects most of them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from operator import or_
from typing import NamedTuple

from kgen.ir.graph import walk
from kgen.ir.node import Node, equal, isnan, select, truth, var
from kgen.ir.ranges import Range
from kgen.passes.guard.attempts import Attempts
from kgen.passes.guard.estimate import all_of
from kgen.passes.guard.trial import Screening, operations_of, rejected_zeros
from kgen.symbolic.zeros import all_hold, at_zero, is_singular, with_jumps

_MOST_OPERANDS, _MOST_NODES = 8, 300  # larger systems are not worth the time to compile
# A shortcut beats the queue if it has at most so many operations, and such a share of the results' own.
_LEAST, _SHARE = 25, 0.25


class Shortcut(NamedTuple):
    value: Node
    mask: Node  # of the lanes that it serves


def shortcuts_of(
    ways: Attempts, group: Sequence[int], first: Screening, typical: Mapping[str, Range]
) -> dict[int, Shortcut]:
    """For outputs that share their `first` tier. They share one mask too."""
    m = ways.m
    values, missing = [m.const(math.nan)] * len(group), _missing(ways, group)
    for place, found, holds in _at_zeros(ways, group, first, typical):
        values = [
            m.rarely(place, select(holds, new, old), old, inline=True)
            for new, old in zip(found, values, strict=True)
        ]
        if found[0] is m.const(math.nan):
            missing |= place & holds
    mask = reduce(or_, [~isnan(value) for value in values[:1] if value.args], missing)
    return {i: Shortcut(value, mask) for i, value in zip(group, values, strict=True)}


def _missing(ways: Attempts, group: Sequence[int]) -> Node:
    """The lanes with a NaN operand that makes all of these results NaN."""
    spellings, dtype = [ways.tasks[i].spellings for i in group], ways.m.dtype
    names = sorted(frozenset().union(*(each.variables for each in spellings)))
    fatal = [name for name in names if all(isnan(var(name)) in each.causes for each in spellings)]
    return reduce(or_, [isnan(var(name, dtype)) for name in fatal], truth(False, dtype))


def _at_zeros(
    ways: Attempts, group: Sequence[int], first: Screening, typical: Mapping[str, Range]
) -> Iterator[tuple[Node, list[Node], Node]]:
    """The lanes of some zeros, the outputs there, and where those are sure to be right."""
    m, tasks = ways.m, [ways.tasks[i] for i in group]
    if m.target.is_scalar or not tasks or not all(task.contract.several for task in tasks):
        return
    size = len(walk(task.spellings.quick for task in tasks))
    if max(len(ways.names), len(tasks)) > _MOST_OPERANDS or size > _MOST_NODES:
        return
    rejected, fails_at_origin = rejected_zeros(first.mask, m, typical)
    for x in map(var, sorted(typical)):
        is_needed = any(is_singular(task.spellings, x) for task in tasks)  # later tiers would be slow
        if not (is_needed or x.value in rejected):
            continue
        found = [*filter(None, takewhile(bool, (at_zero(task.spellings, x) for task in tasks)))]
        for i, each in zip(group, found, strict=False):
            ways.exact[i] = with_jumps(ways.exact[i], x, each)
        if len(found) < len(tasks):
            continue
        conditions = frozenset().union(*(each.conditions for each in found))
        values, masks = zip(
            *(_joined(ways, i, each.cases) for i, each in zip(group, found, strict=True)), strict=True
        )
        holds = all_of([ways.holds(all_hold(conditions, typical)), *masks], m)
        if is_needed or operations_of([*values, holds], m) <= _LEAST + first.least_cost * _SHARE:
            yield equal(var(x.value, m.dtype), 0), list(values), holds
    if fails_at_origin:
        origin = all_of([equal(var(name, m.dtype), 0) for name in typical], m)
        yield origin, [*map(m.const, _at_origin(ways, group))], truth(True, m.dtype)


def _at_origin(ways: Attempts, group: Sequence[int]) -> list[float]:
    """By the last resort. Where the value itself has no limit, slopes that grow without bound are no pole."""
    problem, origin = ways.problem(group), (0.0,) * len(ways.names)
    results = problem.at(origin)
    if any(map(math.isinf, results)):
        originals = tuple(ways.exact[i].holding_arms(ways.exact[i].original) for i in group)
        goals = tuple(goal._replace(at_a_cone=math.nan) for goal in problem.goals)
        values = replace(problem, formulas=originals, goals=goals).at(origin)
        return [value if math.isnan(value) else y for y, value in zip(results, values, strict=True)]
    return results


def _joined(ways: Attempts, i: int, cases: Mapping[Node, Node]) -> Shortcut:
    value, mask = None, truth(False, ways.m.dtype)
    for formula, condition in cases.items():
        attempt = ways.by(i, formula)
        holds = ways.holds(condition) & attempt.is_sure(ways.m)
        value, mask = select(holds, attempt.value, value) if value else attempt.value, mask | holds
    assert value
    return Shortcut(value, mask)
