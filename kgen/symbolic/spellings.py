"""One output of a kernel, in the spellings that the guarded path tries in turn."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from operator import or_

from kgen import functions as fn
from kgen.functions.common import raised
from kgen.ir.dtypes import DType
from kgen.ir.graph import rebuild, rewrite, substitute, walk
from kgen.ir.node import Node, const, isnan, select, truth, var
from kgen.ir.ops import COMPARISONS, Op
from kgen.symbolic import conjugates, hazards, identities
from kgen.symbolic.algebra import ADDITIVE, Product, rational
from kgen.symbolic.conditionals import (
    bind,
    causes_of_nan,
    given_causes,
    hidden_causes,
    round_thresholds,
    specialize,
)
from kgen.symbolic.differentiate import attach, gradient
from kgen.symbolic.quotients import divide_out
from kgen.symbolic.series import bind_with_limits, limits_at_singularities
from kgen.symbolic.stabilize import stabilize

_MOST_COMPARED = 100  # nodes

Constants = Sequence[tuple[str, Node]]


@dataclass(frozen=True)
class Spellings:
    """`full` is the output wherever no cause of NaN holds. `quick` is the output, or else NaN."""

    original: Node  # the formula that it is a derivative of
    quick: Node
    hidden: tuple[Node, ...]  # conditions under which `quick` should be NaN, and is not
    full: Node
    causes: tuple[Node, ...]
    indeterminate: tuple[Node, ...] = ()  # more causes, for arithmetic that takes no limits
    comparisons: frozenset[Node] = frozenset()  # the user's own, as `full` spells them
    # Gives `quick` and `hidden` with no hazard removed. That is shorter, and will do with digits to spare.
    as_written: Callable[[], tuple[Node, list[Node]]] | None = field(default=None, compare=False)

    @staticmethod
    def of(
        formula: Node, names: Sequence[str], constants: Constants, dtype: DType, is_tight: bool
    ) -> Spellings:
        """Of the derivative by `names` in turn, with `constants` put in, for a bound that may be tight."""
        early = [(name, value) for name, value in constants if name not in names]
        written = bind_with_limits(formula, early)

        def as_written() -> tuple[Node, list[Node]]:
            positive = hazards.by_horner(_with_simple_calls(hazards.with_positive_bases(written)))
            value, result = (
                bind_with_limits(attach(node), constants) for node in (positive, _derivative(positive, names))
            )
            result = _finished(_with_simple_calls(result), dtype)
            found = causes_of_nan(round_thresholds(value, dtype), True)
            return hidden_causes(
                result, [_finished(each, dtype) for each in found] + causes_of_nan(result, True)
            )

        original = hazards.by_half_angles(attach(bind(formula, constants)))
        formula = hazards.by_half_angles(written)

        def finished(node: Node) -> Node:
            node = stabilize(bind_with_limits(attach(node), constants), joins_calls=not names)
            return _finished(node, dtype)

        def causes(node: Node, simplify: bool, indeterminate: bool) -> list[Node]:
            found = causes_of_nan(round_thresholds(node, dtype), indeterminate)
            spelt = (
                _finished(hazards.by_horner((hazards.remove_hazards if simplify else stabilize)(each)), dtype)
                for each in found
            )
            return [each for each in dict.fromkeys(spelt) if each is not truth(False)]

        full = finished(_derivative(hazards.by_horner(stabilize(formula)), names))
        positive = hazards.with_positive_bases(formula)
        safe = hazards.by_horner(
            hazards.without_tests_for_overflow(hazards.remove_hazards(positive), positive)
        )
        quick = finished(
            _with_quotients(hazards.by_shares(safe) if names[1:] else safe, tuple(names), is_tight)
        )
        quick = quick if is_tight else hazards.by_squaring(quick)
        simplified = causes(hazards.with_positive_bases(original), simplify=True, indeterminate=True)
        quick_causes = [each for cause in simplified for each in hazards.widened_causes(cause)]
        sure = list(dict.fromkeys(causes(original, False, False) + causes_of_nan(full, False)))
        others = [
            each for each in causes(original, False, True) + causes_of_nan(full, True) if each not in sure
        ]
        compared = [node for node in walk([original]) if node.op in COMPARISONS]
        asked = frozenset(_finished(hazards.by_horner(stabilize(node)), dtype) for node in compared)
        is_full = quick is full
        quick, hidden = hidden_causes(quick, quick_causes + causes_of_nan(quick, True))
        full = quick if is_full else full
        found = Spellings(original, quick, tuple(hidden), full, tuple(sure), tuple(others), asked, as_written)
        if len(names) == 1 and len(walk([original])) <= _MOST_COMPARED:
            unrepaired = found.unrepaired()  # a repair of the value can make a slope cancel
            return unrepaired if _hazards(unrepaired.quick) < _hazards(quick) else found
        return found

    @staticmethod
    def of_lowered(formula: Node) -> Spellings:
        """Of a formula that has machine selects, and is spelt as it should be."""
        formula = _by_roots(hazards.in_whole_numbers(formula))
        return Spellings(formula, formula, (), formula, tuple(causes_of_nan(formula, False)))

    def respelt(self, quick: Node) -> Spellings:
        """With an equal formula for `quick`, which may hide more causes of NaN."""
        if quick is self.quick:
            return self
        quick, hidden = hidden_causes(quick, [*self.hidden, *given_causes(self.quick)])
        return replace(self, quick=quick, hidden=tuple(hidden))

    def unrepaired(self) -> Spellings:
        """With the formula as it was written for `quick`."""
        quick, hidden = self.as_written() if self.as_written else (self.quick, self.hidden)
        return replace(self, quick=quick, hidden=tuple(hidden))

    @property
    def variables(self) -> frozenset[str]:
        return self.original.variables | self.quick.variables | self.full.variables

    def are_real(self, causes: Sequence[Node]) -> bool:
        """Otherwise the output may be a number where one holds, as a whole power of a negative base is."""
        return {*self.causes, *self.indeterminate}.issuperset(causes)

    @property
    def undefined(self) -> Node:
        return reduce(or_, self.causes, truth(False))

    @cached_property
    def with_limits(self) -> Node:
        """`full`, with a series' first term where that is 0/0 for a simple reason, such as x == y."""
        result = self.full
        for place, limit in limits_at_singularities(self.quick):
            result = select(place, _by_roots(limit), result)
        return result

    def holding_arms(self, formula: Node) -> Node:
        """For limits: the user's comparisons read copies of the operands that stay, unless those give NaN."""
        copies = {var(name): var(unmoved(name)) for name in self.variables}
        done: dict[Node, Node] = {}
        for node in walk([formula]):
            done[node] = rebuild(node, [done[arg] for arg in node.args])
            if node in self.comparisons and node.op in COMPARISONS:
                held = substitute(node, copies)
                is_nan = reduce(
                    or_, [isnan(arg) for arg in held.args if arg.args and arg.variables], truth(False)
                )
                done[node] = (~is_nan & held) | (is_nan & done[node])
        return done[formula]

    @cached_property
    def with_nan(self) -> Node:
        """The whole output. Its tests come in turn, so that a NaN is found before it is compared."""
        result = self.with_limits
        for cause in reversed(self.causes + self.indeterminate):
            result = select(cause, math.nan, result)
        return result


def unmoved(name: str) -> str:
    """The name of an operand's copy, which no operand can have."""
    return f"unmoved {name}"


def _derivative(formula: Node, names: Sequence[str]) -> Node:
    if not names:
        return formula
    formula = conjugates.as_calls(formula)
    for place, name in enumerate(names):
        formula = gradient(stabilize(formula, joins_calls=False) if place else formula).get(name, const(0))
    if (spelt := conjugates.as_arms(formula)) is not formula:  # a call may cancel, where its arms would not
        return conjugates.as_arms(stabilize(formula, joins_calls=False))
    return spelt


def _with_quotients(formula: Node, names: tuple[str, ...], is_tight: bool) -> Node:
    """A derivative is taken of the quotients only if it would otherwise keep one of their divisors."""
    divided, divisors = _divided(formula)
    if is_tight and not names and divisors == divide_out(formula)[1]:
        return formula  # nothing in it cancels, and it rounds less often
    if names and not any(divisor.variables.intersection(names) for divisor in divisors):
        slope = _divided(stabilize(_derivative(formula, names), joins_calls=False))[0]
        below = (Product.of(node.args[1]).powers for node in walk([slope]) if node.op is Op.DIV)
        if not any(divisors.intersection(bases) for bases in below):
            return slope
    return _derivative(divided, names)


@lru_cache(maxsize=256)
def _divided(formula: Node) -> tuple[Node, frozenset[Node]]:
    candidates = [divide_out(each) for each in dict.fromkeys([formula, hazards.as_products(formula)])]
    divided, divisors = max(candidates, key=lambda candidate: len(candidate[1]))
    return (stabilize(divided, joins_calls=False) if divisors else formula), divisors


def _hazards(formula: Node) -> set[Node]:
    """The steps that may cancel or overflow."""
    return {node for node in walk([formula]) if node.variables and node.op in (*ADDITIVE, Op.CALL)}


def _with_simple_calls(formula: Node) -> Node:
    return rewrite(formula, lambda node: identities.of_call(node) if node.op is Op.CALL else None)


def _finished(formula: Node, dtype: DType) -> Node:
    formula = specialize(conjugates.with_sizes(round_thresholds(formula, dtype)), {})
    return _by_roots(hazards.in_whole_numbers(hazards.in_the_small_tail(formula)))


def _by_roots(formula: Node) -> Node:
    """x**1.5 as x * sqrt(x). Not before differentiating, since that has the slope 0/0 at 0."""

    def rule(node: Node) -> Node | None:
        exponent = rational(node.args[1]) if node.value is fn.power else None
        if exponent is None or exponent.denominator != 2 or abs(exponent) > 8:
            return None
        power = raised(node.args[0], int(abs(exponent))) * fn.sqrt(node.args[0])
        return power if exponent > 0 else 1 / power

    return rewrite(formula, rule)
