"""A computed value with a bound on its error, and the rules of that bound for arithmetic.

This is running error analysis. Relative errors add up in products, mostly when compiling. A sum that may
cancel turns them into an absolute error, which is carried along at run time. Errors are counted in roundoffs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Flag
from functools import reduce
from operator import and_

from kgen.ir.node import Node, const, equal, maximum, select, truth
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.passes.guard.terms import Terms
from kgen.targets.machine import Machine

NO_CHECKS: frozenset[Node] = frozenset()


class Excuses(Flag):
    """Reasons to pass a check that has failed."""

    NONE = 0
    ZEROS = 1  # an exact zero, a tie, or a result below the floor
    LEVERS = 2
    DRIFT = 4
    ALL = ZEROS | LEVERS | DRIFT


@dataclass(frozen=True)
class Estimate:
    """Where all `checks` hold, `value` errs by (relative * |value| + absolute) roundoffs + underflow."""

    value: Node
    zero: Node  # a mask under which the value is exactly 0, whatever the bound says
    least: float = 0  # bounds on its size
    most: float = math.inf
    relative: Terms = field(default_factory=Terms)
    absolute: Terms = field(default_factory=Terms)
    underflow: float = 0
    checks: frozenset[Node] = NO_CHECKS
    overflows: bool = False  # whether it may be inf or NaN when the true value is not
    is_moderate: bool = True  # whether its size is seldom extreme, unlike that of an exponential
    rounded_once: bool = False  # whether it is what IEEE 754 makes of exact operands
    positive: Node | None = None  # the value, if it is known not to be negative

    @property
    def size(self) -> Node:
        if self.is_exact and self.least == self.most:  # such as a sign
            return const(self.most, self.value.dtype)
        is_square = self.value.op is Op.MUL and self.value.args[0] is self.value.args[1]
        return self.value if is_square or self.value is self.positive else abs(self.value)

    @property
    def is_exact(self) -> bool:
        return not (self.relative or self.absolute or self.underflow or self.overflows)

    @property
    def has_faded(self) -> bool:
        """Whether everyday operands can make it underflow, as they can an exponential."""
        return bool(self.underflow) and not self.is_moderate

    def checked(self, *masks: Node) -> Estimate:
        return replace(self, checks=self.checks.union(masks))


def all_of(checks: Iterable[Node], m: Machine) -> Node:
    return reduce(and_, sorted(checks, key=lambda check: check.digest), truth(True, m.dtype))


class Arithmetic:
    """The rules, in one working type. Subnormal results may be flushed to 0."""

    def __init__(self, m: Machine, follows_underflow: bool = False) -> None:
        """If it `follows_underflow`, that is carried like any other error. Otherwise checks rule it out."""
        self.follows_underflow = follows_underflow
        self.m, self.roundoff, single = m, m.dtype.epsilon / 2, m.dtype.bits == 32
        # The analysis is of first order, and holds while errors are below this share.
        self.small = 2.0 ** (-12 if single or m.spare_bits else -24)
        # An underflow is followed through factors up to this size, until it has grown to the second.
        self.largest_factor = 2.0 ** ((20 if m.target.is_scalar else 26) if single else 150)
        self._largest_underflow = 2.0 ** (-72 if single else -500)
        if m.spare_bits:  # it works for float32, whose floor is far higher
            self.largest_factor, self._largest_underflow = 2.0**400, 2.0**-130
        self.never = truth(False, m.dtype)
        self.upper_bounds: set[Node] = set()  # the checks that hold a size below a positive constant
        self.implied: dict[
            Node, dict[Node, float]
        ] = {}  # for some of those, the most that their terms can be
        self.stricter: dict[Node, tuple[Node, Excuses]] = {}  # some checks without their excuse, and its kind
        self.ratios: dict[Node, tuple[Node, Node, float]] = {}  # checks that error / size is below a limit
        self._unchecked: dict[Node, Node] = {}  # sizes without their test for overflow, which a screen has

    def upper_bound(self, check: Node) -> Node:
        if check.op is Op.LE and (check.args[1].number or 0) >= 1:
            self.upper_bounds.add(check)
        return check

    def ratio_below(self, error: Node, size: Node, limit: float) -> Node:
        check = error < size * limit
        if check.op is Op.LT and 0 < limit < math.inf:
            self.ratios[check] = error, self._unchecked.get(size, size), limit
        return check

    def raised_to(self, size: Node, other: Node) -> Node:
        """The larger of two sizes, unless the `other` has overflowed and so would excuse any error."""
        larger = maximum(select(other <= self.m.dtype.max, other, 0), size)
        self._unchecked[larger] = maximum(other, size)
        return larger

    def excused(
        self, check: Node, excuse: Node, kind: Excuses = Excuses.ZEROS, is_implied: bool = False
    ) -> Node:
        """`check` or its `excuse`. One that `is_implied` by the check can stand alone."""
        either = excuse if is_implied else check | excuse
        if either is not check and (is_implied or (either.op is Op.OR and either is not excuse)):
            self.stricter[either] = check, kind
        return either

    def exact(self, value: Node, span: Range) -> Estimate:
        least, most = abs(span).low, abs(span).high
        return Estimate(value, self.never if least else equal(value, 0), least, most)

    def within(self, x: Estimate, span: Range, is_signed: bool = False) -> Estimate:
        """With what is known of its size or its range. An underflow that is negligible there goes."""
        least, most = max(x.least, abs(span).low), min(x.most, abs(span).high)
        x = replace(x, least=least, most=most, zero=self.never if least else x.zero)
        x = replace(x, positive=x.value) if is_signed and span.low >= 0 and not x.absolute else x
        return replace(x, underflow=0) if x.underflow <= least * self.roundoff * self.small else x

    def finite(self, x: Estimate) -> Estimate:
        """For a use that would hide an overflow."""
        return self.at_most(x, self.m.dtype.max) if x.overflows else x

    def at_most(self, x: Estimate, most: float) -> Estimate:
        if x.most <= most and not x.overflows:
            return x
        return replace(x.checked(self.upper_bound(x.size <= most)), most=min(most, x.most), overflows=False)

    def at_least(self, x: Estimate, least: float) -> Estimate:
        return x if x.least >= least else self.within(x.checked(x.size >= least), Range(least))

    def without_underflow(self, x: Estimate) -> Estimate:
        """Checks that the value is far above what underflow may have done to it, or is exactly 0."""
        if not x.underflow:
            return x
        is_clear = x.size >= 16 * x.underflow / self.roundoff
        return replace(x.checked(self.excused(is_clear, x.zero)), underflow=0, relative=x.relative + 1 / 16)

    def with_underflow_as_error(self, x: Estimate) -> Estimate:
        if not x.underflow:
            return x
        lost = select(x.zero, 0, self.m.const(x.underflow / self.roundoff))
        return replace(x, underflow=0, absolute=x.absolute + Terms.of(lost))

    def as_relative(self, x: Estimate) -> Estimate:
        """With all of its error relative, and small."""
        x = self.without_underflow(self.finite(x))
        if not x.absolute:
            return x
        if x.least and x.most <= 4 * x.least:
            added = x.absolute * (1 / x.least)
        else:
            x = self.at_most(x, 1 / self.m.dtype.tiny)
            added = x.absolute.times(self.m.inverse_bound(x.size), self.m)
        added, is_small = self.bounded(added, x)
        return replace(x.checked(is_small), relative=x.relative + added, absolute=Terms())

    def bounded(self, error: Terms, source: Estimate) -> tuple[Terms, Node]:
        """A bound on a relative error that comes from `source`, and the check that keeps it small."""
        most = self.small / self.roundoff
        check = self.upper_bound(error.at_most(most, self.m))
        self.implied[check] = {
            x: 2 * most / weight for x, weight in error.weights.items() if x not in check.args
        }
        return error, check

    def error(self, x: Estimate) -> Terms:
        """The whole error but for underflow, as an absolute one."""
        return x.absolute + x.relative.times(x.size, self.m)

    def product(self, a: Estimate, b: Estimate, rounded: bool = True) -> Estimate:
        m, is_square = self.m, a is b
        a, b = self._ready(a, b), self._ready(b, a)
        if a.underflow and b.most > self.largest_factor:
            b = self.at_most(b, self.largest_factor)
        if b.underflow and a.most > self.largest_factor:
            a = self.at_most(a, self.largest_factor)
        absolute = a.absolute.times(b.size, m)
        if a.absolute and b.absolute:  # where both have cancelled, all that is left is of second order
            # It is overstated, so that no drift which is itself mere rounding can excuse it.
            reach = Terms.of(a.size, 1 + is_square) + a.absolute * (256 * self.roundoff)
            weight, size = reach.factored(m)
            absolute = b.absolute.times(size, m) * weight + (Terms() if is_square else absolute)
        else:
            absolute += b.absolute.times(a.size, m)
        is_scaling = any(x.is_exact and x.least == x.most and math.frexp(x.most)[0] == 0.5 for x in (a, b))
        is_shrinking = not is_scaling or min(a.most, b.most) < 1
        most = a.most * b.most if a.most and b.most else 0
        underflow = sum(2 * x.underflow * y.most for x, y in ((a, b), (b, a)) if x.underflow)
        return Estimate(
            a.value * b.value,
            a.zero | b.zero,
            a.least * b.least,
            most,
            a.relative + b.relative + float(rounded and not is_scaling),
            absolute,
            underflow + m.dtype.tiny * (rounded and is_shrinking),
            a.checks | b.checks,
            a.overflows or b.overflows or (most > m.dtype.max and min(a.most, b.most) > 1),
            a.is_moderate and b.is_moderate,
            a.is_exact and b.is_exact,
        )

    def _ready(self, x: Estimate, factor: Estimate) -> Estimate:
        """For a product, which magnifies what underflow did to `x`."""
        if self.follows_underflow and factor.most > 1 and (x.has_faded or not factor.is_moderate):
            return self.with_underflow_as_error(x)
        grown = x.underflow and x.underflow * min(factor.most, self.largest_factor)
        is_large = factor.most > self.largest_factor and (
            factor.value.op is Op.CONST or not factor.is_moderate
        )
        return self.without_underflow(x) if grown > self._largest_underflow or is_large else x

    def reciprocal(self, x: Estimate) -> Estimate:
        x = self.at_most(self.without_underflow(x), 2.0**-24 / self.m.dtype.tiny)
        inverse = 1 / x.value
        added, is_small = self.bounded(x.absolute.times(abs(inverse), self.m), x)
        checks = x.checks | {is_small}
        most = 1 / x.least if x.least else math.inf
        relative = x.relative + added + 1
        return Estimate(
            inverse,
            self.never,
            1 / x.most if x.most else 0,
            most,
            relative,
            Terms(),
            0,
            checks,
            most > self.m.dtype.max,
            x.is_moderate,
        )

    def quotient(self, a: Estimate, b: Estimate) -> Estimate:
        m, rounded_once = self.m, a.is_exact and b.is_exact
        if self.follows_underflow and a.has_faded and b.least < 1:
            a = self.with_underflow_as_error(a)
        if a.underflow / self._largest_underflow > max(b.least, b.is_moderate / self.largest_factor):
            a = self.without_underflow(a)
        b = self.as_relative(self.at_least(b, 1 / self.largest_factor) if a.underflow and not b.least else b)
        if a.absolute:
            b = self.at_least(self.at_most(b, 1 / m.dtype.tiny), m.dtype.tiny)
        most = a.most / b.least if b.least else math.inf
        return Estimate(
            a.value / b.value,
            a.zero,
            a.least / b.most if a.least and b.most else 0,
            most,
            a.relative + b.relative + 1,
            a.absolute.times(m.inverse_bound(b.size), m),
            (a.underflow and 2 * a.underflow / b.least) + m.dtype.tiny,
            a.checks | b.checks,
            a.overflows or (most > m.dtype.max and b.least < 1),
            a.is_moderate and b.is_moderate,
            rounded_once,
        )

    def total(
        self, a: Estimate, b: Estimate, value: Node, span: Range, is_fused: bool, cancels: bool
    ) -> Estimate:
        """`value` is a + b or a - b. If it `is_fused`, then `a` is a product that was never computed."""
        m, least = self.m, abs(span).low
        relative, absolute = Terms(1), a.absolute + b.absolute
        shares = [x.relative * (x.most / least if least else math.inf) for x in (a, b)]
        # A sum that cannot cancel is as good as its worse term, unless a term's error grows as it fades.
        is_steady = not (a.relative.weights or b.relative.weights)
        if is_steady and not cancels:
            relative += min(max(a.relative.constant, b.relative.constant), sum(s.constant for s in shares))
        elif is_steady and all(x.most <= 2 * least for x in (a, b) if x.relative):
            relative += shares[0] + shares[1]
        elif (
            is_fused and not a.relative.weights and a.relative.constant <= max(b.relative.constant, 2)
        ):  # |a| is at most |value| + |b|
            relative += a.relative
            absolute += (a.relative * cancels + b.relative).times(b.size, m)
        else:
            absolute = self.error(a) + self.error(b)
        rounded_once = not (a.relative or b.relative or absolute or a.underflow or b.underflow)
        rounded_once &= not b.overflows and (a.rounded_once or not a.overflows)
        is_tiny = is_fused and b.least < m.dtype.tiny / self.roundoff**2
        return Estimate(
            value,
            equal(value, 0) if rounded_once and not is_fused else a.zero & b.zero,
            0,
            a.most + b.most,
            relative,
            absolute,
            a.underflow + b.underflow + m.dtype.tiny * is_tiny,
            a.checks | b.checks,
            a.overflows or b.overflows or min(a.most, b.most) > m.dtype.max * self.roundoff / 2,
            a.is_moderate and b.is_moderate,
            rounded_once,
        )

    def choice(self, condition: Estimate, a: Estimate, b: Estimate, value: Node) -> Estimate:
        """What an untaken arm does is of no account."""
        m, mask = self.m, condition.value

        def either(first: Terms, second: Terms) -> Terms:
            if first == second:
                return first | second
            weight = max(first.factored(m)[0], second.factored(m)[0])
            return Terms.of(
                select(mask, *((each * (1 / weight)).node(m) for each in (first, second))), weight
            )

        def only(arm: Estimate, other: Estimate) -> Node:
            return all_of(arm.checks - other.checks - condition.checks, m)

        varying = either(Terms(0, a.relative.weights), Terms(0, b.relative.weights))
        return Estimate(
            value,
            a.zero if a.zero is b.zero else (mask & a.zero) | (~mask & b.zero),
            min(a.least, b.least),
            max(a.most, b.most),
            varying + max(a.relative.constant, b.relative.constant),
            either(a.absolute, b.absolute),
            max(a.underflow, b.underflow),
            condition.checks | (a.checks & b.checks) | {~mask | only(a, b), mask | only(b, a)},
            a.overflows or b.overflows,
            a.is_moderate and b.is_moderate,
            all(x.rounded_once or x.is_exact for x in (a, b)),
        )
