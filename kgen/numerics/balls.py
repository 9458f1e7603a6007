"""Formulas evaluated in ball arithmetic, many points at a time.

A number is a flint ball that surely holds the exact value. A condition is True, False, or None if undecided.
"""

import operator
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

from flint import arb, ctx, fmpq

from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import ARITHMETIC, COMPARISONS, Op
from kgen.system import host

NAN = arb("nan")
_precision_lock = threading.RLock()


def _renew_lock() -> None:
    global _precision_lock
    _precision_lock = threading.RLock()


host.register_at_fork(after_in_child=_renew_lock)  # the thread that held it does not exist in the child


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """flint has one precision for the whole process, so threads take turns."""
    with _precision_lock, ctx.workprec(bits):
        yield


def ball(number: Fraction | float) -> Any:
    return arb(fmpq(number.numerator, number.denominator)) if isinstance(number, Fraction) else arb(number)


def evaluate(
    roots: Sequence[Node], columns: Mapping[str, list[Any]], snap: bool = False
) -> dict[Node, list[Any]]:
    """Every node's balls, given a column of balls for each variable.

    With `snap`, a very narrow ball that straddles an edge of a domain, a jump or a tie is taken to lie on it.
    """
    count = max(map(len, columns.values()), default=1)
    constants, steps = _in_order(tuple(roots), ctx.prec, snap)
    values = {node: [value] * count for node, value in constants.items()}
    for node, rule in steps:
        values[node] = list(map(rule, *[values[arg] for arg in node.args])) if rule else columns[node.value]
    return values


@lru_cache(maxsize=256)
def _in_order(
    roots: tuple[Node, ...], bits: int, snap: bool
) -> tuple[dict[Node, Any], list[tuple[Node, Any]]]:
    """The constants at the current precision, which is `bits`, and the other nodes with their rules."""
    constants: dict[Node, Any] = {}
    steps = []
    for node in walk(roots):
        rule = node.value.exact if node.op is Op.CALL else _RULES.get(node.op)
        if node.op is Op.ISNAN and (snap or node.args[0].op is Op.VAR):
            rule = arb.is_nan
        elif snap and rule and (node.op in (Op.CALL, Op.DIV) or node.op in COMPARISONS):
            rule = partial(_on_ties if node.op in COMPARISONS else _on_edges, rule)
        if node.variables:
            steps.append((node, rule))
        elif rule:
            constants[node] = rule(*[constants[arg] for arg in node.args])
        else:
            constants[node] = node.value if node.op is Op.TRUTH else ball(node.value)
    return constants, steps


def _snapped(x: Any) -> Any:
    """Edges and jumps lie on multiples of 1/2."""
    if not (abs(x) < 2.0**1000 and 0 < x.rad() < arb(2) ** -(ctx.prec // 2)):
        return x
    nearest = (2 * x + 0.5).mid().floor() / 2
    return nearest if x.contains(nearest) else x


def _on_edges(rule: Callable[..., Any], *operands: Any) -> Any:
    result = rule(*operands)
    return result if result.is_finite() else rule(*map(_snapped, operands))


def _on_ties(rule: Callable[..., Any], a: Any, b: Any) -> Any:
    result = rule(a, b)
    return rule(_snapped(a - b), arb(0)) if result is None else result


def constant(formula: Node) -> Any:
    """The value of a formula that has no variables."""
    with precision(1024):
        return evaluate([formula], {})[formula][0]


def _decide(
    holds: Callable[[Any, Any], bool], fails: Callable[[Any, Any], bool]
) -> Callable[..., bool | None]:
    return lambda a, b: True if holds(a, b) else False if fails(a, b) else None


_RULES: dict[Op, Callable[..., Any]] = {
    **ARITHMETIC,
    Op.DETACH: lambda a: a,
    Op.MIN: lambda a, b: a if a <= b else b if b <= a else a.union(b),
    Op.MAX: lambda a, b: a if a >= b else b if b >= a else a.union(b),
    Op.LT: _decide(operator.lt, operator.ge),
    Op.LE: _decide(operator.le, operator.gt),
    Op.EQ: _decide(operator.eq, operator.ne),
    Op.ISNAN: lambda a: False if a.is_finite() else None,
    Op.AND: lambda a, b: False if a is False or b is False else a and b,
    Op.OR: lambda a, b: True if a or b else None if a is None or b is None else False,
    Op.NOT: lambda a: None if a is None else not a,
    Op.SELECT: lambda condition, a, b: NAN if condition is None else a if condition else b,
}
