"""Taylor series in balls, at a centre and over a cell at once, which together make a Taylor model.

The series at the centre gives the polynomial. The one over the cell bounds every derivative there, and so
the Lagrange remainder. A power of the distance from the centre is kept apart, so that 0/0 divides out.
"""

import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from flint import arb, arb_series

from kgen.ir.node import Node
from kgen.ir.ops import COMPARISONS, Op
from kgen.numerics import balls


class NotSmoothError(ArithmeticError):
    """The formula could not be shown to be smooth on the cell."""


class Jet(NamedTuple):
    """t**power times a smooth function of t, the distance from the centre."""

    at: Any  # that function's series at the centre
    over: Any  # its series about any point of the cell
    power: int = 0


class TaylorSeries:
    """Formulas in `x` about `centre`, for x from `low` to `high`. The cell may lie just beside its centre."""

    def __init__(
        self, centre: float, low: float, high: float, terms: int, others: Mapping[str, float]
    ) -> None:
        self.terms, self._others = terms, others
        self._side = (low > centre) - (high < centre)
        reach = (arb(low) - centre).union(arb(high) - centre).union(arb(0))
        self._t = Jet(arb_series([0, 1], prec=terms), arb_series([reach, 1], prec=terms))
        self._x = Jet(self._t.at + centre, self._t.over + centre)
        self._jets: dict[tuple[Node, bool], tuple[int, Jet]] = {}

    def __call__(self, formula: Node) -> Jet:
        return self._jet(formula, self.terms, False)

    def add(self, a: Jet, b: Jet, operation: Any = operator.add) -> Jet:
        if a.power != b.power:
            a, b = self.with_power(a, min(a.power, b.power)), self.with_power(b, min(a.power, b.power))
        return Jet(operation(a.at, b.at), operation(a.over, b.over), a.power)

    def divide(self, a: Jet, b: Jet) -> Jet:
        b = factored(b)
        if not (b.over[0] > 0 or b.over[0] < 0):
            raise NotSmoothError
        return Jet(a.at * b.at.inv(), a.over * b.over.inv(), a.power - b.power)

    def with_power(self, a: Jet, power: int) -> Jet:
        if a.power < power and (a := factored(a)).power < power:
            raise NotSmoothError  # a pole
        for _ in range(a.power - power):
            a = Jet(a.at * self._t.at, a.over * self._t.over, a.power - 1)
        return a

    def _jet(self, node: Node, terms: int, smooth: bool) -> Jet:
        """Within the definition of a `smooth` function every arm is that function, so any of them will do."""
        have, jet = self._jets.get((node, smooth), (0, self._x))
        if have < terms:
            jet = self._step(node, terms, smooth)
            self._jets[node, smooth] = self._jets[node, True] = terms, jet
        return jet

    def _step(self, node: Node, terms: int, smooth: bool) -> Jet:
        if node.op is Op.VAR and node.value == "x":
            return self._x
        if node.op is Op.VAR or not node.variables:
            level = arb_series(
                [self._others[node.value] if node.variables else _constant(node)], prec=self.terms
            )
            return Jet(level, level)
        if node.op is Op.SELECT:
            return self._jet(node.args[2 - self._holds(node.args[0], smooth)], terms, smooth)
        args = [self._jet(arg, terms, smooth) for arg in node.args]
        match node.op, args:
            case Op.ADD, [a, b]:
                return self.add(a, b)
            case Op.SUB, [a, b]:
                return self.add(a, b, operator.sub)
            case Op.MUL, [a, b]:
                return Jet(a.at * b.at, a.over * b.over, a.power + b.power)
            case Op.DIV, [a, b]:
                return self.divide(a, b)
            case ((Op.NEG | Op.ABS), [a]):
                return a if node.op is Op.ABS and self._sign(a, smooth) > 0 else Jet(-a.at, -a.over, a.power)
            case ((Op.MIN | Op.MAX), [a, b]):
                same = node.args[0] is node.args[1]
                return (
                    a
                    if same or (self._sign(self.add(a, b, operator.sub), smooth) > 0) == (node.op is Op.MAX)
                    else b
                )
            case Op.CALL, _:
                return self._call(node, [self.with_power(arg, 0) for arg in args], terms, smooth)
        raise NotSmoothError

    def _call(self, node: Node, args: list[Jet], terms: int, smooth: bool) -> Jet:
        """By flint's own series, by the record's definition, or by integrating its partials."""
        record = node.value
        if method := record.on_series or (isinstance(record.exact, operator.methodcaller) and record.exact):
            try:
                return Jet(method(args[0].at), method(args[0].over))
            except AttributeError:
                pass
        if record.definition:
            return self._jet(_defined(node), terms, smooth or not record.jumps)
        if record.in_units and not all(arg.over[0].rad() < 4 for arg in args):
            raise NotSmoothError  # flint can take minutes over a wide ball, and then gives nothing
        at, over = (
            record.exact(*[series[0] for series in each]) for each in list(zip(*args, strict=True))[:2]
        )
        if record.jumps and not over.is_exact():
            raise NotSmoothError
        known = self.terms if terms > 1 else 1
        total = Jet(arb_series([at], prec=known), arb_series([over], prec=known))
        for arg, partial in zip(args, _partials(node), strict=True):
            if partial is not None and terms > 1:
                slope = self.with_power(self._jet(partial, terms - 1, smooth), 0)
                rises = ((d * u.derivative()).integral() for d, u in zip(slope[:2], arg[:2], strict=True))
                total = self.add(total, Jet(*rises))
        return total

    def _holds(self, condition: Node, smooth: bool) -> bool:
        if not condition.variables:
            with_constants = balls.constant(condition)
            if with_constants is None:
                raise NotSmoothError
            return bool(with_constants)
        if condition.op in COMPARISONS:
            a, b = (self._jet(arg, self.terms, smooth) for arg in condition.args)
            return self._sign(self.add(b, a, operator.sub), smooth) > 0 and condition.op is not Op.EQ
        if condition.op is Op.ISNAN:
            if not self._jet(condition.args[0], self.terms, smooth).over[0].is_finite():
                raise NotSmoothError
            return False
        holds = (self._holds(arg, smooth) for arg in condition.args)
        return any(holds) if condition.op is Op.OR else all(holds) != (condition.op is Op.NOT)

    def _sign(self, a: Jet, smooth: bool) -> int:
        """1 or -1, which holds all over the cell."""
        a = factored(a) if self._side else self.with_power(a, 0)
        sign = ((a.over[0] > 0) - (a.over[0] < 0)) * self._side ** (a.power % 2)
        if not sign and not smooth:
            raise NotSmoothError
        return int(sign) or (-1 if a.at[0] < 0 else 1)


def factored(a: Jet) -> Jet:
    """With the zero at the centre taken out. Each derivative of f(t) / t is a mean of f's next one."""
    order = a.at.valuation()
    if order <= 0:
        return a
    at, over = (arb_series(each.coeffs()[order:], prec=max(each.prec - order, 0)) for each in a[:2])
    return Jet(at, over, a.power + order)


@lru_cache(maxsize=1024)
def _constant(node: Node) -> Any:
    return balls.constant(node)


@lru_cache(maxsize=256)
def _defined(call: Node) -> Node:
    definition: Node = call.value.definition(*call.args)
    return definition


@lru_cache(maxsize=256)
def _partials(call: Node) -> list[Node | None]:
    pairs = zip(call.args, call.value.partials(*call.args), strict=True)
    return [partial if arg.variables else None for arg, partial in pairs]
