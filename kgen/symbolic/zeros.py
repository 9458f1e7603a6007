"""What an output is where one operand is exactly 0: a shorter formula, or the limit at a singularity.

Real data is full of such zeros: no dose, no time left, no counts. Found when compiling, these cases cost a
few operations.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, reduce
from operator import add, and_, or_
from typing import NamedTuple, TypeAlias

from kgen import functions as fn
from kgen.functions.hints import roughly
from kgen.ir.function import Function
from kgen.ir.graph import fold, rewrite, substitute, walk
from kgen.ir.node import Node, const, equal, isnan, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range, analyse
from kgen.numerics import balls
from kgen.symbolic import hazards
from kgen.symbolic.algebra import Product, rational
from kgen.symbolic.asymptotics import Approach, NoLeadingTermError, UnknownSignError
from kgen.symbolic.conditionals import causes_of_nan, given_causes, specialize
from kgen.symbolic.series import vanishes, with_whole_constants
from kgen.symbolic.spellings import Spellings
from kgen.symbolic.stabilize import stabilize

Conditions: TypeAlias = frozenset[Node]  # that all hold

_MOST_TRIALS = 32  # for one output and operand
_POLES = math.inf, -math.inf


class AtZero(NamedTuple):
    """Where the other operands are finite and `conditions` hold, so does any case whose own conditions do."""

    conditions: Conditions
    cases: dict[Node, Node]  # by formula


def at_zero(spellings: Spellings, x: Node) -> AtZero | None:
    if is_singular(spellings, x):
        # Leading terms that cancel in one spelling may not in the other.
        return _limits(spellings, x) or _limits(
            replace(spellings, quick=spellings.full, hidden=spellings.causes), x
        )
    causes = {*spellings.hidden, *given_causes(spellings.quick)}
    there = substitute(spellings.quick, {x: const(0)})
    conditions = [*_is_finite(there), *(~substitute(each, {x: const(0)}) for each in causes)]
    return AtZero(frozenset(map(_simplified, conditions)), {_simplified(there): truth(True)})


def with_jumps(spellings: Spellings, x: Node, found: AtZero) -> Spellings:
    """With the limits from above where the sides differ. A search for one limit would find none there."""
    full, is_above = spellings.full, _is_above(x)
    for formula, condition in found.cases.items():
        if formula.op is Op.SELECT and formula.args[0] is is_above and formula.args[1].number not in _POLES:
            holds = equal(x, 0) & all_hold(found.conditions, spellings.variables) & condition
            full = select(holds, formula.args[1], full)
    return replace(spellings, full=full)


def is_singular(spellings: Spellings, x: Node) -> bool:
    """Whether the zero puts some step of the arms that hold there at a pole, or at the edge of its domain."""

    def settled(node: Node) -> Node | None:
        holds = substitute(node, {x: const(0)}) if node.is_condition else node
        return holds if holds.op is Op.TRUTH else None

    edges = set[Node]()
    for node in walk([rewrite(spellings.quick, settled)], stop=lambda node: x.value not in node.variables):
        if node.op is Op.DIV:
            edges.update(Product.of(node.args[1]).powers)
        elif node.op is Op.CALL and _ends_at_zero(node.value):
            edges.update(Product.of(node.args[0]).powers)
    return any(
        x.value in edge.variables and vanishes(substitute(edge, {x: const(0)}), True) for edge in edges
    )


def all_hold(conditions: Conditions, names: Iterable[str]) -> Node:
    """With one test for all the operands that are to be finite, and none that others imply."""
    finite = [var(name) for name in sorted(names)]
    implied = {~(each.args[1] < 0) for each in conditions if _is_positive(each)}
    rest = substitute(_all_of(conditions - implied), {isnan(x): truth(False) for x in finite})
    return specialize(rest, {}) & (reduce(add, map(abs, finite), const(0)) < math.inf)


def _is_positive(condition: Node) -> bool:
    return condition.op is Op.LT and condition.args[0].number == 0


def _is_above(zero: Node) -> Node:
    return fn.copysign(1, zero) > 0


def _simplified(formula: Node) -> Node:
    return stabilize(with_whole_constants(stabilize(formula, False)), False)


@cache
def _ends_at_zero(record: Function) -> bool:
    just_below = const(Fraction(-1, 2**100)), const(Fraction(1, 3))
    return bool(record.undefined) and not balls.constant(record(*just_below[: record.arity])).is_finite()


def _limits(spellings: Spellings, x: Node) -> AtZero | None:
    """Which term leads can depend on signs, so each choice of those is a trial."""
    causes = causes_of_nan(hazards.with_positive_bases(spellings.original), False)
    causes = [each for each in causes if x.value in each.variables]
    found, pending = defaultdict(list), [dict[Node, int]()]
    for _ in range(_MOST_TRIALS):
        if not pending:
            break
        signs = pending.pop()
        try:
            limit, conditions = _limit(spellings, causes, x, signs)
            conditions |= {each > 0 if sign > 0 else each < 0 for each, sign in signs.items()}
            found[limit].append(conditions - {abs(each) > 0 for each in signs})
        except UnknownSignError as error:
            pending += [signs | {error.formula: sign} for sign in (-1, 1)]
        except NoLeadingTermError:
            pass
    if not found:
        return None
    common = frozenset.intersection(*(each for trials in found.values() for each in trials))
    return AtZero(
        common,
        {limit: reduce(or_, [_all_of(each - common) for each in trials]) for limit, trials in found.items()},
    )


def _limit(
    spellings: Spellings, causes: list[Node], x: Node, signs: Mapping[Node, int]
) -> tuple[Node, Conditions]:
    """The sides on which the formula is defined must agree, or else the zero's own sign has to decide."""
    above, below = approaches = [Approach(x, side, signs) for side in (1, -1)]
    inside = approaches[: 2 - _is_outside(below, causes)]
    hidden = [each for each in spellings.hidden if x.value in each.variables]
    if any(approach.holds(each) for approach in inside for each in hidden):
        raise NoLeadingTermError
    limits = list(dict.fromkeys(approach.limit(spellings.quick) for approach in inside))
    is_pole = all(each.number in _POLES for each in limits)
    if limits[1:] and not (is_pole or above.absorbs_pole(spellings.original)):
        raise NoLeadingTermError
    conditions = [~each for each in spellings.hidden if each not in hidden]
    for approach in approaches:
        conditions += [each for node in approach.finite for each in _is_finite(node)]
        conditions += [each for node in approach.nonzero for each in _is_nonzero(node)]
    return select(_is_above(x), *limits) if limits[1:] else limits[0], frozenset(conditions)


def _is_outside(approach: Approach, causes: list[Node]) -> bool:
    for cause in causes:
        with suppress(NoLeadingTermError):
            if approach.holds(cause, at_zero_too=False):
                return True
    return False


def _is_finite(formula: Node) -> Conditions:
    """Conditions under which it is a number, for finite operands. Most steps then need not be computed."""
    spans = analyse([formula])

    def rule(node: Node, args: list[Conditions]) -> Conditions:
        own = []
        if node.op is Op.SELECT:
            arms = zip((~node.args[0], node.args[0]), args[1:], strict=True)
            return args[0] | (args[1] & args[2]) | {other | _all_of(arm) for other, arm in arms if arm}
        if node.op is Op.DIV:
            own = _is_nonzero(node.args[1])
        elif node.value in (fn.log, fn.sqrt):
            own = [node.args[0] > 0 if node.value is fn.log else node.args[0] >= 0]
        elif node.op is Op.CALL and not _is_total(node, spans[node]):
            own = [abs(node) < math.inf]
            own += [~node.value.undefined(*node.args)] if node.value.undefined else []
        return frozenset(own).union(*args)

    return fold([formula], rule)[formula]


def _is_total(call: Node, span: Range) -> bool:
    if call.value is fn.power:
        exponent = rational(call.args[1])
        return exponent is not None and exponent.denominator == 1 and exponent > 0
    is_known = call.value in (fn.exp, fn.expm1, fn.softplus, roughly)
    return is_known or (not call.value.undefined and span.high - span.low < math.inf)


def _is_nonzero(formula: Node) -> list[Node]:
    product = Product.of(formula)
    bases = [base for base in product.powers if base.value is not fn.exp]
    return [abs(base) > 0 for base in bases] if product.constant else [truth(False)]


def _all_of(conditions: Iterable[Node]) -> Node:
    return reduce(and_, sorted(conditions, key=lambda each: each.digest), truth(True))
