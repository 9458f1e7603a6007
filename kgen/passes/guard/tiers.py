"""The order in which a lane tries ever more careful ways, until one is sure to keep the contract.

1. The quick spelling, or a product with a fitted factor, in the working type. Or, if that is cheaper, float64
   under a coarse bound, where the formula as it was written may do.
2. A shortcut, where an operand is 0 or NaN.
3. The quick spelling again: in float64, and with all the excuses that the contract has.
4. The full spelling, for whatever the quick one does not cover.
5. A wide program, which ends in the last resort.

The first three each have one mask for all values and one for all derivatives. So a value's bits do not depend
on which derivatives share its kernel.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import attrgetter, or_

from kgen.certify.contract import Contract
from kgen.ir.dtypes import FLOAT32
from kgen.ir.node import Node, equal, isnan, select, truth
from kgen.ir.ranges import Range
from kgen.passes.guard.attempts import Attempt, Attempts, Task, is_tight
from kgen.passes.guard.estimate import Excuses, all_of
from kgen.passes.guard.shortcuts import Shortcut, shortcuts_of
from kgen.passes.guard.trial import Screening, everyday_ranges, screened, screening
from kgen.symbolic.regroup import regrouped, steps
from kgen.symbolic.spellings import Spellings
from kgen.targets.machine import Machine
from kgen.wide.program import DECIDED, IMPRECISE

_LEAST_GUARD = 1  # what a guard in float64 adds at least, as a share of the results' cost in float32
_RISK = 1.25  # lanes that fail in the trial suggest that more will on other data


@dataclass(frozen=True)
class Guarded:
    outputs: list[Node]
    paths: dict[str, Node]  # for each tier after the first, the mask of the lanes that take it
    excuses: dict[Node, Node] = field(default_factory=dict)  # as in a Kernel


def guarded(formulas: Sequence[Node], contracts: Sequence[Contract], m: Machine) -> list[Node]:
    """Kernel nodes that keep the contracts at every input, for formulas that have machine selects."""
    tasks = [
        Task(Spellings.of_lowered(formula), each) for formula, each in zip(formulas, contracts, strict=True)
    ]
    return guarded_tasks(tasks, m, {}).outputs


def guarded_tasks(
    tasks: Sequence[Task], m: Machine, ranges: Mapping[Node, Range], varying: str = ""
) -> Guarded:
    """`ranges` hold wherever the results are not NaN. `varying` is the operand least likely to be uniform."""
    if not tasks:
        return Guarded([], {})
    ways = Attempts(_regrouped(tasks, varying), m, ranges)
    again: dict[int, Attempt] = {}
    shortcuts: dict[int, Shortcut] = {}
    # For each output, the lanes that fail the first screen, and those that are open after the second.
    outputs, doubts, open_lanes = (dict[int, Node]() for _ in range(3))
    for is_derivative in (False, True):
        group = [i for i, task in enumerate(tasks) if bool(task.contract.order) is is_derivative]
        typical = everyday_ranges([tasks[i].spellings.original for i in group], ranges, varying)
        chosen = _first_tier(ways, group, typical, varying)
        first, passed = dict(zip(group, chosen.attempts, strict=True)), chosen.mask
        outputs |= {i: attempt.value for i, attempt in first.items()}
        doubtful = [i for i in group if first[i].is_sure(m) is not truth(True, m.dtype)]
        second = {i: first[i] if m.target.is_scalar else ways.closer(i) for i in doubtful}
        passes_again = screened([*second.values()], m, Excuses.ALL, varying)
        shortcuts |= shortcuts_of(ways, doubtful, chosen, typical)
        for i in doubtful:
            again[i], doubts[i] = second[i], ~passed
            open_lanes[i] = ~(passed | shortcuts[i].mask | passes_again)
    if not again:
        return Guarded([outputs[i] for i in range(len(tasks))], {})
    doubt, is_open = reduce(or_, doubts.values()), reduce(or_, open_lanes.values())
    is_wider = any(attempt.rules.m.dtype is not m.dtype for attempt in again.values())
    careful, paths = _later_tiers(ways, again, open_lanes)
    is_known = reduce(or_, dict.fromkeys(each.mask for each in shortcuts.values()))
    excuses = {}
    if not (is_wider or any(tasks[i].factor for i in again)):
        same = [equal(each.value, outputs[i]) for i, each in again.items() if each.value is not outputs[i]]
        excuses[doubt] = all_of([*same, ~is_known, *(each.is_sure(m) for each in again.values())], m)
    # Values and derivatives each have a screen and a shortcut, and a lane may take just one of them.
    is_mixed = any(doubts[i] is not doubt or shortcuts[i].mask is not is_known for i in again)
    is_settled = is_known
    if is_mixed:
        both = all_of([~doubts[i] | shortcuts[i].mask for i in again], m)
        is_settled = m.rarely(is_known, select(both, m.const(1), 0), 0, inline=True) > 0
    for i in again:
        short, long = shortcuts[i].value, m.rarely(is_open, careful[i], again[i].value)
        if is_mixed:
            long = select(doubts[i], select(shortcuts[i].mask, short, long), outputs[i])
            short = m.rarely(is_known, select(doubts[i], short, outputs[i]), 0, inline=True)
        outputs[i] = m.rarely(doubt, m.shortcut(is_settled, short, long), outputs[i])
    paths = {
        "a shortcut for zeros and NaNs": doubt & is_settled,
        "float64" if is_wider else "a closer check": doubt & ~is_settled,
    } | paths
    return Guarded([outputs[i] for i in range(len(tasks))], paths, excuses)


def _first_tier(
    ways: Attempts, group: Sequence[int], typical: Mapping[str, Range], varying: str
) -> Screening:
    """The cheapest way for the hot loop. With a costly guard, float32 may be quicker in float64."""
    m = ways.m

    def tried(attempt: Callable[[int], Attempt]) -> Screening:
        return screening([*map(attempt, group)], m, typical, varying)

    own = tried(ways.quick)
    if not ways.is_tight and any(ways.tasks[i].factor for i in group):
        own = min(own, tried(ways.step_by_step), key=attrgetter("cost"))
    own = own._replace(cost=own.cost * _RISK) if own.queued else own
    if m.dtype is not FLOAT32 or own.cost <= own.least_cost * (m.target.costs.all_double + _LEAST_GUARD):
        return own
    if m.target.is_scalar:  # it has no sharper tier to follow
        return min(own, tried(ways.in_float64), key=attrgetter("cost"))
    wider = [tried(ways.coarsely)]
    unrepaired = _regrouped(
        [replace(each, spellings=each.spellings.unrepaired()) for each in ways.tasks], varying
    )
    before, after = (steps([tasks[i].spellings.quick for i in group]) for tasks in (ways.tasks, unrepaired))
    if after < before:
        wider.append(tried(Attempts(unrepaired, m, ways.ranges).coarsely))
    if min(wider, key=attrgetter("cost")).queued:
        wider.append(tried(ways.in_float64))
    return min([own, *wider], key=attrgetter("cost"))


def _later_tiers(
    ways: Attempts, second: Mapping[int, Attempt], open_lanes: Mapping[int, Node]
) -> tuple[dict[int, Node], dict[str, Node]]:
    """Each output goes its own way from here. Also gives the lanes that take each tier."""
    m, paths = ways.m, {}
    values = {i: attempt.value for i, attempt in second.items()}
    states = {i: select(~open_lanes[i] | second[i].is_sure(m), DECIDED, m.const(IMPRECISE)) for i in second}

    def rerun(name: str, attempt: Callable[[int], Attempt], applies: Mapping[int, Node]) -> None:
        wanted = {i: (states[i] > DECIDED) & mask for i, mask in applies.items()}
        if wanted:
            paths[name] = mask = reduce(or_, wanted.values())
        for i in wanted:
            again = attempt(i)
            if m.target.is_scalar and attempt == ways.in_float64:  # its NaN may be a mere 0/0
                wanted[i] &= ~isnan(again.value)
            taken = wanted[i] & again.is_sure(m)
            # The scalar target may do without wide balls, and the latest value is then the best guess.
            is_kept = wanted[i] if m.target.is_scalar else taken
            values[i] = m.rarely(mask, select(is_kept, again.value, values[i]), values[i])
            states[i] = m.rarely(mask, select(taken, DECIDED, states[i]), states[i])

    rerun("the full spelling", ways.full, {i: ways.is_unusual(i, attempt) for i, attempt in second.items()})
    narrow = [i for i, attempt in second.items() if attempt.rules.m.dtype is FLOAT32]
    rerun("software doubles", ways.in_float64, dict.fromkeys(narrow, truth(True, m.dtype)))
    paths["wide balls"] = mask = reduce(or_, [state > DECIDED for state in states.values()])
    for i, result in zip(second, ways.wide([*second], [*states.values()]), strict=True):
        values[i] = m.rarely(mask, select(states[i] > DECIDED, result, values[i]), values[i])
    return values, paths


def _regrouped(tasks: Sequence[Task], varying: str) -> list[Task]:
    """Values come first, and by themselves. A tight bound has no room for the roundings of reciprocals."""
    tasks, given = list(tasks), list[Node]()
    for is_derivative in (False, True):
        loose = [i for i, task in enumerate(tasks) if task.contract.several and not is_tight(task.contract)]
        group = [i for i in loose if bool(tasks[i].contract.order) is is_derivative]
        given = regrouped([tasks[i].spellings.quick for i in group], given, varying)
        for i, quick in zip(group, given, strict=True):
            tasks[i] = replace(tasks[i], spellings=tasks[i].spellings.respelt(quick))
    return tasks
