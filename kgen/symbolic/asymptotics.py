"""The leading term of a formula as one operand goes to 0 from one side, with the others as symbols.

Which term leads can depend on the others, as in x**n + x. So each answer holds for given signs of some
formulas, and a sign that has not been given is asked for by raising `UnknownSignError`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from kgen import functions as fn
from kgen.functions.hints import roughly
from kgen.functions.powers import positive_power
from kgen.ir.function import Function
from kgen.ir.graph import rewrite, walk
from kgen.ir.node import Node, const
from kgen.ir.ops import COMPARISONS, Op
from kgen.ir.ranges import analyse
from kgen.numerics import balls
from kgen.symbolic.algebra import ADDITIVE, Product
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.quotients import as_quotient
from kgen.symbolic.series import vanishes, with_whole_constants
from kgen.symbolic.stabilize import stabilize

_ZERO, _ONE = const(0), const(1)
_BY_OTHERS = {
    fn.expm1: lambda u: fn.exp(u) - 1,
    fn.log1p: lambda u: fn.log(1 + u),
    fn.erf: lambda u: 1 - fn.erfc(u),
}


class NoLeadingTermError(Exception):
    """None was found. Leading terms may have cancelled, or the formula may jump or be undefined."""


class UnknownSignError(Exception):
    def __init__(self, formula: Node) -> None:
        self.formula = formula


@dataclass(frozen=True)
class _Term:
    """(factor + o(1)) * h**power * log(1/h)**logs, where h is the distance from 0."""

    factor: Node
    power: Node = _ZERO
    logs: int = 0
    offset: Node | None = None  # if given, the whole is factor * log(1/h) + offset + o(1)
    # If given, the term is beyond all powers: its logarithm is this, and `factor` only has its sign.
    exponent: _Term | None = None

    @property
    def outgrows_logarithm(self) -> bool:
        """Given that it grows."""
        return bool(self.exponent) or self.power is not _ZERO or self.logs > 1


class Approach:
    """`x` goes to 0 from above if `side` is 1, and from below if it is -1."""

    def __init__(self, x: Node, side: int, signs: Mapping[Node, int]) -> None:
        self._x, self._signs, self._terms = x, signs, {x: _Term(const(side), _ONE)}
        # Formulas in the other operands, without which the answers do not hold.
        self.finite: set[Node] = set()
        self.nonzero: set[Node] = set()
        self._is_slope = False  # whether a slope is being looked at, which is not differentiated again

    def limit(self, formula: Node) -> Node:
        term = self._term(formula)
        trend = self._trend(term)
        return (
            const(self._sign(term.factor) * math.inf) if trend > 0 else _ZERO if trend else _tidy(term.factor)
        )

    def holds(self, condition: Node, at_zero_too: bool = True) -> bool:
        """Near 0. With `at_zero_too`, there is no answer if the condition changes just there."""
        if condition.op is Op.TRUTH:
            return bool(condition.value)
        if condition.op is Op.ISNAN:
            return not self._term(condition.args[0])
        if condition.op not in COMPARISONS:
            answers = (self.holds(arg, at_zero_too) for arg in condition.args)
            return any(answers) if condition.op is Op.OR else all(answers) != (condition.op is Op.NOT)
        gap = self._term(condition.args[0] - condition.args[1])
        if _is_rough(condition) and _tidy(gap.factor) is _ZERO:
            return False
        answer = self._sign(gap.factor) < 0 and condition.op is not Op.EQ
        if (
            at_zero_too
            and not _is_rough(condition)
            and answer == (condition.op is Op.LT)
            and self._trend(gap) < 0
        ):
            raise NoLeadingTermError
        return answer

    def absorbs_pole(self, formula: Node) -> bool:
        """Whether some step is infinite at 0 and none is indeterminate, as in exp(-1/x).

        Floating-point arithmetic then gives the limit from the side of the zero's sign.
        """
        nodes = walk([formula], stop=lambda node: self._x.value not in node.variables)
        trends = {node: self._trend(self._term(node)) for node in nodes if not node.is_condition}
        for node in trends:
            a, b = (trends.get(arg, 0) for arg in (*node.args, node, node)[:2])
            if (node.op is Op.MUL and a * b < 0) or (node.op is Op.DIV and a * b > 0):
                return False
            if node.op in ADDITIVE and a > 0 and b > 0:
                first, second = (self._sign(self._term(arg).factor) for arg in node.args)
                if (first == second) == (node.op is Op.SUB):
                    return False
        return max(trends.values()) > 0

    def _term(self, node: Node) -> _Term:
        if node not in self._terms:
            self._terms[node] = self._step(node)
        return self._terms[node]

    def _step(self, node: Node) -> _Term:
        if self._x.value not in node.variables:
            if not (node.variables or balls.constant(node).is_finite()):
                raise NoLeadingTermError
            self.finite.add(node)
            return _Term(node)
        a, b = (*node.args, node)[:2]
        match node.op:
            case Op.SELECT:
                return self._term(node.args[2 - self.holds(a)])
            case Op.MIN | Op.MAX:
                return self._term(a if self.holds(a < b, at_zero_too=False) == (node.op is Op.MIN) else b)
            case Op.NEG:
                return _scaled(self._term(a), const(-1))
            case Op.ABS:
                return _scaled(self._term(a), const(self._sign(self._term(a).factor)))
            case Op.ADD | Op.SUB:
                terms = [self._term(each) for each in (a, b if node.op is Op.ADD else -b) if each.number != 0]
                return self._if_cancelled(node, self._sum(*terms)) if terms[1:] else terms[0]
            case Op.MUL | Op.DIV:
                first, second = self._term(a), self._term(b)
                second = self._inverse(second) if node.op is Op.DIV else second
                if self._x.value not in a.variables:
                    return _scaled(second, first.factor)
                is_scaling = self._x.value not in b.variables
                return _scaled(first, second.factor) if is_scaling else self._product(first, second)
            case Op.CALL if not node.value.jumps:
                return self._call(node)
        raise NoLeadingTermError

    def _sum(self, a: _Term, b: _Term) -> _Term:
        ratio = self._product(replace(a, factor=_ONE), self._inverse(replace(b, factor=_ONE)))
        if ratio.exponent and _tidy(ratio.exponent.factor) is _ZERO and self._trend(a) < 0:
            return replace(a, factor=_ZERO)  # both fade, and at much the same rate
        order = self._trend(ratio)
        if not order:
            return replace(
                a, factor=a.factor + b.factor, offset=a.offset and b.offset and a.offset + b.offset
            )
        large, small = (a, b) if order > 0 else (b, a)
        return replace(large, offset=large.offset and large.offset + small.factor * (not self._trend(small)))

    def _if_cancelled(self, node: Node, a: _Term) -> _Term:
        """A sum whose finite terms cancel, as f(u + x) - f(u) does, goes as its slope times x (l'Hopital)."""
        if a.power is not _ZERO or a.logs or a.exponent or _tidy(a.factor) is not _ZERO or self._is_slope:
            return a
        self._is_slope = True
        try:
            slope = self._term(_tidy(differentiate(node, self._x.value)))
        finally:
            self._is_slope = False
        is_finite = slope.power is _ZERO and not (slope.logs or slope.exponent)
        return self._product(slope, self._term(self._x)) if is_finite else a

    def _product(self, a: _Term, b: _Term) -> _Term:
        both = a.exponent and b.exponent and self._sum(a.exponent, b.exponent)
        exponent = both or a.exponent or b.exponent
        return _Term(a.factor * b.factor, _tidy(a.power + b.power), a.logs + b.logs, None, exponent)

    def _inverse(self, a: _Term) -> _Term:
        if not a.factor.variables:
            self._sign(a.factor)
        self.nonzero.add(a.factor)
        return _Term(1 / a.factor, -a.power, -a.logs, None, a.exponent and _scaled(a.exponent, const(-1)))

    def _call(self, node: Node) -> _Term:
        record, (u, *others) = node.value, node.args
        a = self._term(u)
        if record is roughly:
            return a
        if record in (fn.power, positive_power):
            return self._term(fn.exp(others[0] * fn.log(u)))
        if record in (fn.sqrt, fn.rsqrt):
            root = self._root(a)
            return root if record is fn.sqrt else self._inverse(root)
        trend = self._trend(a)
        if record is fn.log and trend:
            return self._logarithm(a)
        if record is fn.exp and trend > 0:
            if a.offset:
                return _Term(fn.exp(a.offset), _tidy(-a.factor))
            if a.outgrows_logarithm:
                return _Term(_ONE, exponent=a)
        if record is fn.erfc and trend > 0 and (exponent := self._term(-(u * u))).outgrows_logarithm:
            return _Term(_ONE, exponent=exponent) if self._sign(a.factor) > 0 else _Term(const(2))
        if not others and trend <= 0 and (found := self._smooth(record, a, trend)):
            return found
        if spelt := _BY_OTHERS.get(record) or record.definition or as_quotient(record):
            return self._term(spelt(*node.args))
        raise NoLeadingTermError

    def _smooth(self, record: Function, a: _Term, trend: int) -> _Term | None:
        """Of an argument that has a finite limit."""
        point = _ZERO if trend else _tidy(a.factor)
        if point.variables:
            self.finite.add(record(point))
            return _Term(record(point))
        value, (slope,) = balls.constant(record(point)), record.partials(point)
        if value == 0 and trend and slope and balls.constant(slope).is_finite():
            return _scaled(replace(a, offset=None), with_whole_constants(slope))
        return _Term(with_whole_constants(record(point))) if value.is_finite() else None

    def _root(self, a: _Term) -> _Term:
        if self._sign(a.factor) < 0 or a.logs % 2:
            raise NoLeadingTermError
        exponent = a.exponent and _scaled(a.exponent, const(Fraction(1, 2)))
        return _Term(fn.sqrt(a.factor), _tidy(a.power / 2), a.logs // 2, None, exponent)

    def _logarithm(self, a: _Term) -> _Term:
        if self._sign(a.factor) < 0 or not (a.exponent or a.power is not _ZERO):
            raise NoLeadingTermError
        return a.exponent or _Term(-a.power, logs=1, offset=None if a.logs else fn.log(a.factor))

    def _trend(self, a: _Term) -> int:
        """Whether its scale grows (1), stays (0) or vanishes (-1)."""
        if a.exponent:
            return self._sign(a.exponent.factor)
        return -self._sign(a.power) if _tidy(a.power) is not _ZERO else (a.logs > 0) - (a.logs < 0)

    def _sign(self, formula: Node) -> int:
        """Of a formula in the other operands. It is never 0."""
        product = Product.of(_tidy(formula))
        sign, unknown = (product.constant > 0) - (product.constant < 0), {}
        for base, power in product.powers.items():
            span = analyse([base])[base]
            if not base.variables or base is _ZERO:
                value = balls.constant(base)
                sign *= ((value > 0) - (value < 0)) ** abs(power)
            elif span.low >= 0 or span.high <= 0 or power % 2 == 0:
                self.nonzero.add(base)
                sign *= -1 if span.high <= 0 and power % 2 else 1
            else:
                unknown[base] = 1
        for base in unknown if sign else ():
            if vanishes(base):
                raise NoLeadingTermError
            if base not in self._signs:
                raise UnknownSignError(base)
            sign *= self._signs[base]
        if not sign:
            raise NoLeadingTermError
        return sign


def _is_rough(condition: Node) -> bool:
    """Whether it only chooses between two spellings that both hold."""
    return any(node.value is roughly for node in walk([condition], stop=lambda node: node.op is Op.CALL))


def _scaled(a: _Term, factor: Node) -> _Term:
    return replace(a, factor=a.factor * factor, offset=a.offset and a.offset * factor)


def _tidy(formula: Node) -> Node:
    """With one spelling for a - b, so that equal terms are seen to cancel."""
    signed = rewrite(formula, lambda node: node.args[0] + -node.args[1] if node.op is Op.SUB else None)
    return stabilize(with_whole_constants(signed), joins_calls=False)
