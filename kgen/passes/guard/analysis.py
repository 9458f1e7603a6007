"""Spell formulas in machine operations, and bound the error of each step along the way."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add, and_

from kgen.functions.hints import roughly
from kgen.ir.errorfree import two_sum
from kgen.ir.graph import walk
from kgen.ir.node import Node, apply, equal, maximum, minimum, select, truth
from kgen.ir.ops import COMPARISONS, Op
from kgen.ir.ranges import Range, analyse
from kgen.numerics import balls
from kgen.passes.guard.backward import backward
from kgen.passes.guard.calls import called
from kgen.passes.guard.drift import Drift
from kgen.passes.guard.estimate import Arithmetic, Estimate, Excuses, all_of
from kgen.passes.guard.terms import Terms
from kgen.plan.expand import expand
from kgen.plan.steps import choice
from kgen.symbolic.leverage import levers

_TRUSTED = 2.0**-8  # the largest relative error of a result whose computed drift counts
_LONGEST_EXACT = 24  # nodes; longer arithmetic is seldom free of roundings
_SECOND_ORDER = 1 + 2.0**-6  # covers the products of small errors, and the rounding of the bound itself


class Analysis:
    """An estimate for each node of some formulas. Those that come first do not depend on later ones."""

    def __init__(self, rules: Arithmetic, known: Mapping[Node, Estimate], is_tight: bool) -> None:
        """`known` has the operands. A bound that `is_tight` leaves no room for shortcuts that round more."""
        self.m, self.rules, self._is_tight = rules.m, rules, is_tight
        self.estimates = dict(known)
        self._ranges = {node: Range(-x.most, x.most) for node, x in known.items()}
        self._inverses: dict[Node, Estimate] = {}
        self._factors: dict[Node, tuple[Estimate, Estimate]] = {}  # of products, for a sum to fuse

    def assume(self, ranges: Mapping[Node, Range]) -> None:
        """Before any formula is added. The caller sees to the lanes in which a step is out of its range."""
        for node in filter(ranges.__contains__, walk(ranges)):
            self._ranges, span = analyse([node], self._ranges), ranges[node]
            low, high = max(span.low, self._ranges[node].low), min(span.high, self._ranges[node].high)
            self._ranges[node] = Range(low, max(low, high))
            if node in self.estimates:
                self.estimates[node] = self.rules.within(self.estimates[node], span)

    def add(self, formulas: Sequence[Node]) -> None:
        nodes = walk(formulas, stop=lambda node: node in self.estimates or not node.variables)
        nodes = [node for node in nodes if node not in self.estimates]
        self._ranges = analyse(formulas, self._ranges)
        self._divisors = Counter(node.args[1] for node in nodes if node.op is Op.DIV and node.variables)
        self._decisive = set(walk(arg for node in nodes if node.jumps for arg in node.args))
        for node in nodes:
            if not node.variables:
                self.estimates[node] = self._constant(node)
            elif node.is_condition:
                self.estimates[node] = self._condition(node)
            else:
                self.estimates[node] = self.rules.within(
                    self._number(node), self._ranges[node], is_signed=True
                )

    def passes(
        self, formula: Node, roundoffs: float, floor: float, drifts: Sequence[Drift] = ()
    ) -> frozenset[Node]:
        """Masks that together put the error within `floor`, or `roundoffs` of the result or of its drift."""
        m, rules, y = self.m, self.rules, self.estimates[formula]
        for place in (1, 2) if formula.op is Op.SELECT and (y.absolute or y.underflow > floor / 16) else ():
            if formula.args[place].number == 0:  # it has no error, and no size to set one against
                condition = self.estimates[formula.args[0]]
                is_zero = condition.value if place == 1 else ~condition.value
                other = self.passes(formula.args[3 - place], roundoffs, floor, drifts)
                return condition.checks | {is_zero | all_of(other - condition.checks, m)}
        roundoffs = roundoffs / _SECOND_ORDER - 1 / 16
        y = y if y.rounded_once else rules.finite(y)
        y = rules.without_underflow(y) if y.underflow > floor / 16 else y
        check = self._is_within(formula, y, roundoffs, floor, drifts)
        if check.op is not Op.TRUTH and not (self._is_tight or m.spare_bits):
            rest, spent = backward(formula, y, self.estimates, rules, roundoffs)
            if spent:
                cheaper = all_of([self._is_within(formula, rest, roundoffs - spent, floor), *rest.checks], m)
                check = rules.excused(cheaper, check, Excuses.DRIFT)
        return y.checks | {check} - {truth(True, m.dtype)}

    def _is_within(
        self, formula: Node, y: Estimate, roundoffs: float, floor: float, drifts: Sequence[Drift] = ()
    ) -> Node:
        m, rules = self.m, self.rules
        if not (y.absolute or y.relative.weights) and y.relative.constant <= roundoffs:
            return truth(True, m.dtype)
        is_steady = bool(y.absolute) and not (y.relative.weights or rules.follows_underflow)
        own = y.relative.constant if is_steady and y.relative.constant < roundoffs / 2 else 0
        weight, error = (y.absolute if own else rules.error(y)).factored(m)
        limit, unit = (roundoffs - own) / weight, y.size
        if y.absolute:
            bare, unit = rules.ratio_below(error, unit, limit), self._with_levers(formula, unit)
            check = rules.excused(
                bare, rules.ratio_below(error, unit, limit), Excuses.LEVERS, is_implied=True
            )
        else:
            check = rules.upper_bound(y.relative.at_most(roundoffs, m))
        if self._is_tight:
            # One ULP is twice the roundoff of the power of two below, which the true value may be just under.
            lower = y.value * (1 - min(4 * roundoffs * rules.roundoff, 0.5))
            unit = maximum(2 * apply(Op.BIT_AND, lower, m.const(math.inf)), unit)
        is_within_floor = error < m.fma(unit, limit, floor / 16 / rules.roundoff / weight)
        if drifts:
            moved = reduce(add, [abs(drift.of(formula)) for drift in drifts])
            trusted = minimum(y.size * (_TRUSTED / rules.roundoff / roundoffs), moved)
            # A step's drift overflows before the step does, and then says nothing of the result's.
            trusted = select(self._are_waves_sharp(formula) & (moved <= m.dtype.max), trusted, 0)
            drifted = rules.ratio_below(error, maximum(trusted, unit), limit)
            check = rules.excused(check, drifted, Excuses.DRIFT, is_implied=bool(y.absolute))
        return rules.excused(check, is_within_floor)

    def _with_levers(self, formula: Node, size: Node) -> Node:
        """The larger of `size` and a part of the drift that is cheap, and holds however much cancels."""
        sizes = []
        for lever in levers(formula):
            steps = walk([lever], stop=self.estimates.__contains__)
            known = {node: self.estimates[node] for node in steps if node in self.estimates}
            if not any(x.absolute for x in known.values()):
                sizes.append(abs(expand(lever, self.m, {node: x.value for node, x in known.items()})))
        return self.rules.raised_to(size, reduce(add, sizes)) if sizes else size

    def _are_waves_sharp(self, formula: Node) -> Node:
        """A wave's slope at a blurred angle says nothing of the true one."""
        waves = [
            node for node in walk([formula]) if node.op is Op.CALL and node.value.periodic and node.variables
        ]
        errors = [self.rules.error(self.estimates[wave.args[0]]) for wave in waves if wave in self.estimates]
        return all_of([error.at_most(_TRUSTED / self.rules.roundoff, self.m) for error in errors], self.m)

    def _constant(self, node: Node) -> Estimate:
        m, rules = self.m, self.rules
        value = expand(node, m, {})
        if node.is_condition:
            return Estimate(value, rules.never)
        number, exact = float(value.number or 0), balls.constant(node)
        if value.number is None or not exact.is_finite():  # such as inf or log(0)
            return Estimate(value, rules.never, most=math.inf)
        if not (m.dtype.tiny <= abs(number) < math.inf or exact == 0):
            return Estimate(value, rules.never, relative=Terms(1), checks=frozenset([rules.never]))
        with balls.precision(128):
            error = float(abs(exact / number - 1).abs_upper()) / rules.roundoff if number else 0
        error = 0 if error < 2.0**-60 and exact.is_exact() else error
        return replace(rules.exact(value, Range(number, number)), relative=Terms(error))

    def _number(self, node: Node) -> Estimate:
        rules, args = self.rules, [self.estimates[arg] for arg in node.args]
        match node.op, args:
            case Op.NEG, [a]:
                if node.args[0] in self._factors:
                    first, second = self._factors[node.args[0]]
                    self._factors[node] = replace(first, value=-first.value), second
                return replace(a, value=-a.value)
            case Op.ABS, [a]:
                return replace(a, value=a.size)
            case Op.MUL, [a, b]:
                return self._product(node, a, b)
            case Op.DIV, [a, b]:
                return self._quotient(node, a, b)
            case ((Op.ADD | Op.SUB), _):
                return self._sum(node)
            case Op.SELECT, [condition, a, b]:
                return rules.choice(condition, a, b, choice(condition.value, a.value, b.value))
            case ((Op.MIN | Op.MAX), [a, b]):
                return self._extremum(node, a, b)
        return self._call(node, args)

    def _product(self, node: Node, a: Estimate, b: Estimate) -> Estimate:
        if self.m.target.has(Op.FMA) and node not in self._decisive:
            self._factors[node] = a, b
        return self.rules.product(a, b)

    def _quotient(self, node: Node, a: Estimate, b: Estimate) -> Estimate:
        """A reciprocal rounds once more, but can be shared, or taken out of a loop over the dividend."""
        top, bottom = node.args
        if node not in self._decisive and not bottom.variables:
            inverse = self._constant(1 / bottom)
            if not inverse.checks and inverse.most < math.inf and (inverse.is_exact or not self._is_tight):
                return self._product(node, a, inverse)
        if node in self._decisive or (a.is_exact and b.is_exact and self._divisors[bottom] < 3):
            return self.rules.quotient(a, b)
        is_shared = self._divisors[bottom] > 1 or bottom in self._inverses or bool(a.absolute and b.absolute)
        if self._is_tight or not (
            is_shared or (top.variables and top.variables.isdisjoint(bottom.variables))
        ):
            return self.rules.quotient(a, b)
        inverse = self._inverses.setdefault(bottom, self.rules.reciprocal(b))
        return inverse if top.number == 1 else self._product(node, a, inverse)

    def _sum(self, node: Node) -> Estimate:
        m, sign = self.m, 1 if node.op is Op.ADD else -1
        first, second = self._ranges[node.args[0]], self._ranges[node.args[1]]
        second = second if sign > 0 else -second
        cancels = min(first.low, second.low) < 0 < max(first.high, second.high)
        terms = list(zip(node.args, (1, sign), strict=True))
        # The product to fuse is one whose error needs no size of its own.
        terms.sort(
            key=lambda term: (term[0] not in self._factors, bool(self.estimates[term[0]].relative.weights))
        )
        (one, one_sign), (other, other_sign) = terms
        a, b, span = self.estimates[one], self.estimates[other], self._ranges[node]
        if one not in self._factors:
            value = apply(node.op, *(self.estimates[arg].value for arg in node.args))
            return self.rules.total(a, b, value, span, False, cancels)
        p, q = self._factors[one]
        value = m.fma(p.value * one_sign, q.value, b.value * other_sign)
        a = self.rules.within(self.rules.product(p, q, rounded=False), self._ranges[one])
        return self.rules.total(a, b, value, span, True, cancels)

    def _extremum(self, node: Node, a: Estimate, b: Estimate) -> Estimate:
        rules, value = self.rules, apply(node.op, a.value, b.value)
        if any(x.absolute or x.underflow or x.relative.weights for x in (a, b)):
            less = self._comparison(Op.LT, node.args if node.op is Op.MIN else node.args[::-1])
            return rules.choice(less, a, b, value)
        a, b = (x if x.rounded_once else rules.finite(x) for x in (a, b))
        return replace(
            rules.exact(value, Range()),
            relative=a.relative | b.relative,
            checks=a.checks | b.checks,
            overflows=a.overflows or b.overflows,
            rounded_once=all(x.is_exact or x.rounded_once for x in (a, b)),
        )

    def _call(self, node: Node, args: list[Estimate]) -> Estimate:
        record, rules = node.value, self.rules
        if record is roughly:
            return rules.exact(args[0].value, Range())
        for arg, estimate in zip(node.args, args, strict=True):
            if not (arg.op is Op.CALL and arg.value is roughly):
                self.m.known(estimate.value, self._ranges[arg].low, self._ranges[arg].high)
        is_exact = all(arg.is_exact for arg in args)
        if node.jumps and record.arity == 1 and not is_exact:
            return self._staircase(node, rules.finite(args[0]))
        if not (is_exact or record.sensitivity) and record.definition:
            spelt, outer = record.definition(*node.args), (self._divisors, self._decisive)
            self.add([spelt])
            self._divisors, self._decisive = outer
            return self.estimates[spelt]
        relaxed = bool(record.sensitivity) and not self._is_tight and record.relaxes(not args[0].is_exact)
        return called(rules, record, args, self._ranges[node], relaxed)

    def _staircase(self, node: Node, x: Estimate) -> Estimate:
        """The step is right if it is the same at both ends of the error, or if nothing was rounded."""
        m, rules = self.m, self.rules
        reach = (rules.error(x) + Terms.of(x.size, 4)) * (2 * rules.roundoff) + 2 * x.underflow
        below, value, above = (
            node.value.expand(m, x.value + side) for side in (-reach.node(m), 0, reach.node(m))
        )
        is_right = rules.excused(equal(below, above), self._is_unrounded(node.args[0]))
        return replace(rules.exact(value, Range()), checks=x.checks | {is_right})

    def _is_unrounded(self, root: Node) -> Node:
        """The mask of the lanes where every step of some arithmetic was exact."""
        m, masks = self.m, []
        nodes = walk([root], stop=lambda node: self.estimates[node].is_exact or not node.variables)
        if len(nodes) > _LONGEST_EXACT:
            return self.rules.never
        for node in nodes:
            y = self.estimates[node]
            if y.is_exact or node.op in (Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.SELECT):
                continue
            if node.op not in (Op.ADD, Op.SUB, Op.MUL, Op.DIV) or not node.variables:
                return self.rules.never
            a, b = (self.estimates[arg].value for arg in node.args)
            if node.op in (Op.MUL, Op.DIV):
                (p, q), whole = ((a, b), y.value) if node.op is Op.MUL else ((y.value, b), a)
                product, error = m.product(p, q)
                is_normal = (abs(whole) > m.dtype.tiny / m.dtype.epsilon**2) | y.zero
                masks += [equal(product, whole), equal(error, 0), is_normal]
            else:
                total, error = two_sum(a, b if node.op is Op.ADD else -b)
                masks += [equal(total, y.value), equal(error, 0)]
        return reduce(and_, masks, truth(True, m.dtype))

    def _condition(self, node: Node) -> Estimate:
        m, rules, args = self.m, self.rules, [self.estimates[arg] for arg in node.args]
        if node.op in COMPARISONS:
            return self._comparison(node.op, node.args)
        mask = apply(node.op, *(arg.value for arg in args))
        if node.op is Op.ISNAN:
            return Estimate(
                mask, rules.never, checks=(args[0] if args[0].rounded_once else rules.finite(args[0])).checks
            )
        common = frozenset.intersection(*(arg.checks for arg in args))
        sure = [all_of(arg.checks - common, m) for arg in args]
        if node.op is Op.NOT or all(each.op is Op.TRUTH and each.value for each in sure):
            return Estimate(mask, rules.never, checks=common)
        # One operand that is sure can settle the answer by itself.
        a, b = (arg.value if node.op is Op.OR else ~arg.value for arg in args)
        if sure[1].op is Op.TRUTH:
            a, b, sure = b, a, sure[::-1]
        is_sure = (
            sure[0] & (a | sure[1])
            if sure[0].op is Op.TRUTH and sure[0].value
            else (sure[0] & (a | sure[1])) | (sure[1] & b)
        )
        return Estimate(mask, rules.never, checks=common | {is_sure})

    def _comparison(self, op: Op, nodes: Sequence[Node]) -> Estimate:
        m, rules = self.m, self.rules
        a, b = (x if x.rounded_once else rules.finite(x) for x in (self.estimates[node] for node in nodes))
        result = Estimate(apply(op, a.value, b.value), rules.never, checks=a.checks | b.checks)
        if a.is_exact and b.is_exact:
            return result
        gap = b.size if a.value.number == 0 else abs(a.value - b.value)
        underflow = 2 * (a.underflow + b.underflow)
        for x, other in (a, b), (b, a):
            if other.value.number in (math.inf, -math.inf) and not x.overflows:
                return result
            keeps_its_side = other.value.number == 0 or _is_excused(x, other)
            if other.is_exact and not x.absolute and keeps_its_side:
                is_near = underflow > other.least * rules.roundoff
                return result.checked(rules.excused(gap >= underflow, a.zero & b.zero)) if is_near else result
        weight, error = (rules.error(a) + rules.error(b)).factored(m)
        is_apart = rules.ratio_below(error, gap, 1 / (4 * rules.roundoff * weight)) if weight else gap > 0
        is_tie = (a.zero & b.zero) | (self._is_unrounded(nodes[0]) & self._is_unrounded(nodes[1]))
        return result.checked(
            rules.excused(is_apart & (gap >= 2 * underflow) if underflow else is_apart, is_tie)
        )


def _is_excused(x: Estimate, threshold: Estimate) -> bool:
    """One rounding moves a jump by less than the contract excuses, unless an operand can offset itself."""
    occurrences = sum(len(node.variables) for node in (*x.value.args, threshold.value))
    is_simple = occurrences == len(x.value.variables | threshold.value.variables)
    # A constant term has no ULP of its own to excuse what its size does to the rounding.
    terms = x.value.args if x.value.op in (Op.ADD, Op.SUB) else x.value.args[2:]
    is_simple &= bool(threshold.value.variables) or all(term.variables for term in terms)
    is_simple &= x.value.op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.FMA, Op.FMS, Op.FNMA, Op.SQRT)
    return is_simple and x.rounded_once and x.relative.constant <= 1
