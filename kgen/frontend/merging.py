"""From the tree of a function's paths to formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from kgen.ir.graph import rebuild, walk
from kgen.ir.node import Node, select
from kgen.ir.ops import COMMUTATIVE, Op

Arm: TypeAlias = "Branch | tuple[Node, ...]"
_Join: TypeAlias = Callable[[Node, Node, Node], Node]

_FEW_BRANCHES = 8


@dataclass(eq=False)
class Branch:
    condition: Node
    arms: dict[bool, Arm] = field(default_factory=dict, repr=False)


def merge(root: Arm, branches: Sequence[Branch]) -> tuple[Node, ...]:
    """`branches` lists the whole tree, each before those in its arms."""
    as_written = _fold(root, branches, select)
    if len(branches) < _FEW_BRANCHES:
        return as_written
    # Ten `if`s in a row make 1,024 paths, each with its own copy of all that follows.
    rejoined = _fold(root, branches, _select_differences)
    return rejoined if 2 * len(walk(rejoined)) < len(walk(as_written)) else as_written


def _fold(root: Arm, branches: Sequence[Branch], join: _Join) -> tuple[Node, ...]:
    merged: dict[Branch, tuple[Node, ...]] = {}

    def formulas(arm: Arm) -> tuple[Node, ...]:
        return merged[arm] if isinstance(arm, Branch) else arm

    for branch in reversed(branches):
        if_true, if_false = formulas(branch.arms[True]), formulas(branch.arms[False])
        # A result that the `if` leaves alone does not depend on it. If all are, the `if` still shows a NaN.
        merged[branch] = tuple(
            select(branch.condition, a, b)
            if if_true == if_false
            else a
            if a is b
            else join(branch.condition, a, b)
            for a, b in zip(if_true, if_false, strict=True)
        )
    return formulas(root)


def _select_differences(condition: Node, if_true: Node, if_false: Node) -> Node:
    """`select(condition, f(a), f(b))` as `f(select(condition, a, b))`, for the largest such f."""
    joined: dict[tuple[Node, Node], Node | None] = {}
    stack = [(if_true, if_false)]
    while stack:
        a, b = stack[-1]
        pairs = _paired_operands(a, b)
        waiting = [pair for pair in pairs if pair not in joined]
        if waiting:
            stack += waiting
            continue
        operands = [operand for pair in pairs if (operand := joined[pair])]
        if a is b:
            joined[a, b] = a
        elif pairs and len(operands) == len(pairs):
            joined[a, b] = rebuild(a, operands)
        else:
            joined[a, b] = None if a.is_condition else select(condition, a, b)
        stack.pop()
    return joined[if_true, if_false] or select(condition, if_true, if_false)


def _paired_operands(a: Node, b: Node) -> list[tuple[Node, Node]]:
    """The operands of two nodes side by side, if one looks like a copy of the other."""
    if a is b or a.op is not b.op or a.value != b.value or a in b.args or b in a.args:
        return []
    pairs = list(zip(a.args, b.args, strict=True))
    if a.op in COMMUTATIVE:
        crossed = list(zip(a.args, reversed(b.args), strict=True))
        pairs = max(pairs, crossed, key=lambda pairs: sum(_likeness(*pair) for pair in pairs))
    # Constants stay constants: an exponent or a threshold that varied would cost more than it saves.
    return [] if any(x is not y and Op.CONST in (x.op, y.op) for x, y in pairs) else pairs


def _likeness(a: Node, b: Node) -> int:
    return 4 * (a is b) + (a.op is b.op and a.value == b.value) + any(arg in (b, *b.args) for arg in a.args)
