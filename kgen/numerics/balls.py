"""Formulas evaluated in ball arithmetic, many points at a time.

A number is a flint ball that surely holds the exact value. A condition is True, False, or None if undecided.
"""

import operator
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

from flint import arb, ctx, fmpq

from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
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


def evaluate(roots: Sequence[Node], columns: Mapping[str, list[Any]]) -> dict[Node, list[Any]]:
    """Every node's balls, given a column of balls for each variable."""
    count = max(map(len, columns.values()), default=1)
    values: dict[Node, list[Any]] = {}
    for node in walk(roots):
        rule = node.value.exact if node.op is Op.CALL else _RULES.get(node.op)
        if node.op is Op.VAR:
            values[node] = columns[node.value]
        elif rule is None:
            values[node] = [node.value if node.op is Op.TRUTH else ball(node.value)] * count
        elif node.variables:
            values[node] = list(map(rule, *[values[arg] for arg in node.args]))
        else:
            values[node] = [rule(*[values[arg][0] for arg in node.args])] * count if count else []
    return values


def constant(formula: Node) -> Any:
    """The value of a formula that has no variables."""
    with precision(1024):
        return evaluate([formula], {})[formula][0]


def _decide(
    holds: Callable[[Any, Any], bool], fails: Callable[[Any, Any], bool]
) -> Callable[..., bool | None]:
    return lambda a, b: True if holds(a, b) else False if fails(a, b) else None


_RULES: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.NEG: operator.neg,
    Op.ABS: abs,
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
