"""Give conditionals the meaning of machine selects, without hiding a NaN.

Where a formula is NaN is tracked as a set of conditions, any of which suffices. Whatever the meaning
demands and the arithmetic would not give is put back by one select at the end.
"""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache, reduce
from operator import or_
from typing import TypeAlias

from kgen.ir.dtypes import DType
from kgen.ir.graph import rebuild, rewrite, substitute, walk
from kgen.ir.node import Node, apply, const, isnan, select, truth
from kgen.ir.ops import COMPARISONS, Op
from kgen.ir.ranges import ALWAYS, NEVER, Range, analyse
from kgen.numerics import balls

Causes: TypeAlias = frozenset[Node]
NONE: Causes = frozenset()


def lower_conditionals(formula: Node, originals: Iterable[Node]) -> Node:
    """`formula`, made NaN wherever one of the formulas that it came from is."""
    demanded = NONE.union(*[_causes(original, machine=False)[1] for original in originals])
    formula, hidden = hidden_causes(formula, demanded)
    return select(_any(frozenset(hidden)), math.nan, formula)


def undefined(formula: Node) -> Node:
    """The condition under which a formula with machine selects is NaN for operands that are numbers."""
    condition = _any(_causes(formula, machine=True)[1])
    return rewrite(
        condition, lambda node: truth(False) if node.op is Op.ISNAN and node.args[0].op is Op.VAR else None
    )


def causes_of_nan(formula: Node, indeterminate: bool) -> list[Node]:
    """Conditions under any of which a formula means NaN, the tests of operands first.

    With `indeterminate`, a comparison of 0/0 or inf - inf is among them, although that may have a limit.
    """
    causes = _causes(formula, machine=False, indeterminate=indeterminate)[1]
    return sorted(causes, key=lambda cause: (cause.op is not Op.ISNAN, len(walk([cause])), cause.digest))


def hidden_causes(formula: Node, causes: Iterable[Node]) -> tuple[Node, list[Node]]:
    """The formula with machine selects, and those of the causes of NaN that its arithmetic would hide."""
    formula, given = _causes(formula, machine=True)
    return formula, sorted(frozenset(causes) - given, key=lambda cause: cause.digest)


def given_causes(formula: Node) -> Causes:
    """Conditions under which the arithmetic of a formula with machine selects gives NaN."""
    return _causes(formula, machine=True)[1]


def round_thresholds(formula: Node, dtype: DType) -> Node:
    """Compare with constants as they are in the working type, like NumPy and PyTorch."""

    def rule(node: Node) -> Node | None:
        if node.op not in COMPARISONS:
            return None
        return rebuild(node, [arg if arg.variables else _rounded(arg, dtype) for arg in node.args])

    return rewrite(formula, rule)


def _rounded(constant: Node, dtype: DType) -> Node:
    if constant.op is Op.CONST:
        return const(dtype.round(constant.value))
    value = balls.constant(constant)
    return const(dtype.round(float(value))) if value.is_finite() else constant


def specialize(formula: Node, assumed: Mapping[Node, Range]) -> Node:
    """Drop the choices that the ranges settle."""
    ranges = analyse([formula], assumed)
    done: dict[Node, Node] = {}
    for node in walk([formula]):
        done[node] = _settled(node, [done[arg] for arg in node.args], ranges)
    return done[formula]


def _settled(node: Node, args: list[Node], ranges: dict[Node, Range]) -> Node:
    match node.op, [ranges.get(arg, Range()) for arg in node.args]:
        case _ if node.is_condition and ranges.get(node) in (ALWAYS, NEVER):
            return truth(ranges[node] == ALWAYS)
        case Op.ABS, [a] if a.low >= 0 or a.high <= 0:
            return args[0] if a.low >= 0 else -args[0]
        case ((Op.MIN | Op.MAX), [a, b]) if a.high <= b.low or b.high <= a.low:
            return args[(a.high <= b.low) == (node.op is Op.MAX)]
    return rebuild(node, args)


def _any(causes: Causes) -> Node:
    return reduce(or_, sorted(causes, key=lambda cause: cause.digest), truth(False))


@lru_cache(maxsize=256)
def _causes(root: Node, machine: bool, indeterminate: bool = True) -> tuple[Node, Causes]:
    """The spelling of `root` that hides the least, and when it is NaN: by its meaning, or on a machine."""
    ranges = analyse([root])
    causes: dict[Node, Causes] = {}
    asked: dict[Node, Causes] = {}  # what a condition has asked `isnan` about
    done: dict[Node, Node] = {}
    for node in walk([root]):
        found = [causes[arg] for arg in node.args]
        done[node] = rebuild(node, [done[arg] for arg in node.args])
        causes[node] = NONE.union(*found) | _own_causes(node, ranges, indeterminate and not machine)
        if node.is_condition:
            asked[node] = (
                causes[node]
                if node.op is Op.ISNAN
                else NONE.union(*[asked.get(arg, NONE) for arg in node.args])
            )
            causes[node] -= asked[node]
        elif node.op is Op.SELECT:
            condition, (compared, a, b) = node.args[0], found
            if machine:
                done[node], compared = _orient(done[node], compared, a, b)
            a, b = a - asked[condition], b - asked[condition]
            either = {condition & _any(a - b - found[0]), ~condition & _any(b - a - found[0])}
            causes[node] = compared | (a & b) | (either - {truth(False)})
        elif node.op in (Op.MIN, Op.MAX) and machine:
            first, second = sorted(node.args, key=lambda arg: len(causes[arg]))
            done[node], causes[node] = apply(node.op, done[first], done[second]), causes[second]
    return done[root], causes[root]


def _own_causes(node: Node, ranges: dict[Node, Range], indeterminate: bool) -> Causes:
    if node.op is Op.VAR:
        return frozenset([isnan(node)])
    if node.op is Op.CONST and node.value != node.value:
        return frozenset([truth(True)])
    if node.op is Op.CALL and node.value.undefined:
        cause = node.value.undefined(*node.args)
        return (
            NONE
            if analyse([cause], {arg: ranges[arg] for arg in node.args})[cause] == NEVER
            else frozenset([cause])
        )
    if node.op in (*COMPARISONS, Op.MIN, Op.MAX) and indeterminate:  # operands may meet as inf - inf or 0 / 0
        return frozenset(isnan(arg) for arg in node.args if len(arg.variables) > 1)
    return NONE


def _orient(node: Node, compared: Causes, if_true: Causes, if_false: Causes) -> tuple[Node, Causes]:
    """Comparing NaN gives false, so the false arm should pass it on. Also gives what gets through."""
    if node.op is not Op.SELECT:
        return node, NONE
    condition, a, b = node.args
    if condition.op is Op.NOT:
        condition, a, b, if_true, if_false = condition.args[0], b, a, if_false, if_true
    if condition.op in (Op.LT, Op.LE) and len(compared & if_true) > len(compared & if_false):
        opposite = apply(Op.LE if condition.op is Op.LT else Op.LT, *condition.args[::-1])
        return select(opposite, b, a), compared & if_true
    return select(condition, a, b), compared & if_false if condition.op in COMPARISONS else NONE


def bind(formula: Node, constants: Iterable[tuple[str, Node]]) -> Node:
    return substitute(formula, {Node(Op.VAR, (), name): value for name, value in constants})
