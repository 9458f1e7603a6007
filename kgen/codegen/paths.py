"""The straight paths through a kernel: the usual one, a shortcut, and that of the lanes which are queued.

Each is the kernel's outputs without long branches, and then the mask of the lanes that it does not serve.
"""

from collections.abc import Collection, Sequence
from functools import reduce

from kgen.codegen.schedule import Branch, deferred_lanes, positive, schedule
from kgen.ir.graph import fold, rebuild
from kgen.ir.kernel import Kernel
from kgen.ir.node import Node, apply, const, select, truth
from kgen.ir.ops import SHORTCUT, Op


def usual_path(kernel: Kernel, known: Collection[Node]) -> list[Node]:
    return _straightened(kernel.outputs, known, kernel)


def shortcut_path(kernel: Kernel, known: Collection[Node]) -> list[Node]:
    """For lanes that the usual path leaves. Empty unless just one long branch opens with a shortcut."""
    nodes = [node for branch in _long_branches(kernel.outputs, known) for node in branch.nodes]
    shortcuts = {node: node.args[1] for node in nodes if node.args[1].value == SHORTCUT}
    masks = {(node.args[0], shortcut.args[0]) for node, shortcut in shortcuts.items()}
    if len(masks) != 1:
        return []
    [(is_taken, is_short)] = masks
    taken = {node: shortcut.args[1] for node, shortcut in shortcuts.items()}
    done = fold(kernel.outputs, rebuild, {node: node for node in known} | taken)
    outputs = [done[root] for root in kernel.outputs]
    if len(shortcuts) == len(nodes):
        return [*outputs, ~is_short]
    # A lane may wait for another branch, so the usual path has to tell again which it was.
    one, count = const(1, kernel.dtype), len(outputs)
    found = _straightened([*outputs, select(is_taken, one, 0)], known, kernel)
    served = reduce(lambda flag, deferred: select(deferred, 0, flag), found[count:])
    *outputs, served = (apply(Op.RARELY, is_short, each, 0, value=True) for each in (*found[:count], served))
    return [*outputs, served < one]


def queued_path(kernel: Kernel, known: Collection[Node]) -> list[Node]:
    """It takes the long branches, but for inner ones and those that call out. Empty if none is left."""
    long = _long_branches(kernel.outputs, known)
    taken = [branch for branch in long if not _calls_out(branch)]
    if not taken:
        return []
    nodes = {node for branch in taken for node in branch.nodes}
    # A lane that is queued for no other reason is known to have the one mask.
    mask = taken[0].mask
    is_certain = all(branch.mask is mask for branch in taken)
    fixed = {positive(mask): truth(mask is positive(mask), mask.dtype)} if is_certain else {}
    others = [branch.nodes[0] for branch in long if branch not in taken]

    def rule(node: Node, args: list[Node]) -> Node:
        return select(*args) if node in nodes else rebuild(node, args)

    done = fold([*kernel.outputs, *others], rule, {node: node for node in known} | fixed)
    *outputs, deferred = _straightened([done[root] for root in (*kernel.outputs, *others)], known, kernel)
    return [*outputs[: len(kernel.outputs)], deferred] if deferred.is_condition else []


def _straightened(roots: Sequence[Node], known: Collection[Node], kernel: Kernel) -> list[Node]:
    long = {node for branch in _long_branches(roots, known) for node in branch.nodes}
    roots = [*roots, *filter(None, [deferred_lanes(roots, known, kernel.dtype)])]
    done = fold(
        roots, lambda node, args: args[2] if node in long else rebuild(node, args), {n: n for n in known}
    )
    return [done[root] for root in roots]


def _long_branches(roots: Sequence[Node], known: Collection[Node]) -> list[Branch]:
    return [step for step in schedule(roots, known) if isinstance(step, Branch) and not step.is_short]


def _calls_out(branch: Branch) -> bool:
    steps = schedule([node.args[1] for node in branch.nodes], set(branch.borrowed))
    return any(isinstance(step, Node) and step.op in (Op.SUBROUTINE, Op.RERUN) for step in steps)
