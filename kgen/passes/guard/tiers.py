"""The order in which a lane tries ever more careful ways, until one is sure to keep the contract.

1. The quick spelling, or a product with a fitted factor, in the working type.
2. The full spelling, for NaN, zeros and whatever else the quick one does not cover.
3. For float32, the quick spelling in float64.
4. A wide program, which ends in the last resort.

Each output goes its own way, so a value's bits do not depend on which derivatives share its kernel.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from kgen.certify.contract import Contract
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.node import Node, isnan, select, truth
from kgen.ir.ranges import Range
from kgen.passes.guard.attempts import Attempt, Attempts, Task, is_tight
from kgen.passes.guard.trial import screening
from kgen.symbolic.regroup import regrouped
from kgen.symbolic.spellings import Spellings
from kgen.targets.machine import Machine
from kgen.wide.program import DECIDED, IMPRECISE


@dataclass(frozen=True)
class Guarded:
    outputs: list[Node]
    paths: dict[str, Node]  # for each tier after the first, the mask of the lanes that take it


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
    tasks = _regrouped(tasks, varying)
    ways = Attempts(tasks, m, ranges)
    starts_wide = [False] * len(tasks)
    for is_derivative in (False, True) if m.dtype is FLOAT32 else ():
        group = [
            i
            for i, task in enumerate(tasks)
            if bool(task.contract.order) is is_derivative and not task.factor
        ]
        if group and screening([ways.quick(i) for i in group], m, ranges, varying).is_futile:
            starts_wide = [is_wide or i in group for i, is_wide in enumerate(starts_wide)]
    first = [ways.in_float64(i) if is_wide else ways.quick(i) for i, is_wide in enumerate(starts_wide)]
    sure = [attempt.is_sure(m) for attempt in first]
    doubtful = [i for i, mask in enumerate(sure) if mask is not truth(True, m.dtype)]
    outputs = [attempt.value for attempt in first]
    if not doubtful:
        return Guarded(outputs, {})
    values, paths = {i: outputs[i] for i in doubtful}, {}
    states = {i: select(sure[i], DECIDED, m.const(IMPRECISE)) for i in doubtful}

    def rerun(name: str, attempt: Callable[[int], Attempt], applies: Mapping[int, Node]) -> None:
        wanted = {i: (states[i] > DECIDED) & mask for i, mask in applies.items()}
        if wanted:
            paths[name] = mask = reduce(or_, wanted.values())
        for i in wanted:
            again = attempt(i)
            taken = wanted[i] & again.is_sure(m)
            # The scalar target may do without wide balls, and the latest number is then the best guess.
            is_kept = wanted[i] & ~isnan(again.value) if m.target.is_scalar else taken
            values[i] = m.rarely(mask, select(is_kept, again.value, values[i]), values[i])
            states[i] = m.rarely(mask, select(taken, DECIDED, states[i]), states[i])

    refitted = [i for i in doubtful if tasks[i].factor and m.dtype is FLOAT64]
    rerun("the quick spelling", ways.unfitted, dict.fromkeys(refitted, truth(True, m.dtype)))
    rerun("the full spelling", ways.full, {i: ways.is_unusual(i, first[i]) for i in doubtful})
    narrow = [i for i in doubtful if m.dtype is FLOAT32 and not starts_wide[i]]
    rerun("float64", ways.in_float64, dict.fromkeys(narrow, truth(True, m.dtype)))
    paths["wide balls"] = mask = reduce(or_, [state > DECIDED for state in states.values()])
    doubt = ~screening([first[i] for i in doubtful], m, ranges, varying).mask
    for i, result in zip(doubtful, ways.wide(doubtful, [*states.values()]), strict=True):
        careful = m.rarely(mask, select(states[i] > DECIDED, result, values[i]), values[i])
        outputs[i] = m.rarely(doubt, careful, outputs[i])
    return Guarded(outputs, paths)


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
