"""A kernel with no branches, and the conditions under which it gives the same bits."""

from typing import NamedTuple, TypeAlias

from kgen.codegen.schedule import Branch, schedule
from kgen.ir.graph import fold, rebuild
from kgen.ir.kernel import Kernel
from kgen.ir.node import Node, select
from kgen.ir.ops import Op

Demand: TypeAlias = tuple[Node, bool]  # a mask, and the value that it must have


class Straight(NamedTuple):
    outputs: list[Node]
    demands: list[Demand]


class _Unless(NamedTuple):
    """A node equals `value` unless one of the `masks` holds."""

    value: Node
    masks: frozenset[Node]


def straight(kernel: Kernel) -> Straight:
    """Short branches become selects, and long ones must not be taken.

    A guard's mask is a coarse screen that a system near rest often fails, so its excuse is demanded instead.
    """
    branches = [step for step in schedule(kernel.outputs, set(kernel.inputs)) if isinstance(step, Branch)]
    short = {node for branch in branches if branch.is_short for node in branch.nodes}

    def step(node: Node, args: list[_Unless]) -> _Unless:
        if node.op is Op.RARELY and node not in short:
            mask, _, fast = args
            doubt = excused.get(node.args[0], mask)
            return _Unless(fast.value, fast.masks | doubt.masks | {doubt.value})
        values = [arg.value for arg in args]
        value = select(*values) if node.op is Op.RARELY else rebuild(node, values)
        return _Unless(value, frozenset().union(*[arg.masks for arg in args]))

    excused: dict[Node, _Unless] = {}
    found = fold([~excuse for excuse in kernel.excuses.values()], step)
    excused |= {mask: found[~excuse] for mask, excuse in kernel.excuses.items()}
    found = fold(kernel.outputs, step, found)
    masks = sorted({mask for y in kernel.outputs for mask in found[y].masks}, key=lambda mask: mask.digest)
    return Straight([found[y].value for y in kernel.outputs], _simplest([(mask, False) for mask in masks]))


def _simplest(pending: list[Demand]) -> list[Demand]:
    """The same demands, taken apart as far as they go."""
    is_whole: dict[Demand, bool] = {}
    while pending:
        if (demand := pending.pop()) not in is_whole:
            mask, wanted = demand
            is_whole[demand] = mask.op not in (Op.NOT, Op.AND if wanted else Op.OR)
            if not is_whole[demand]:
                pending += [(arg, wanted != (mask.op is Op.NOT)) for arg in mask.args]
    return [demand for demand, whole in is_whole.items() if whole]
