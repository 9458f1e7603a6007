"""Formulas evaluated as they are written, in NumPy's doubles. It needs no compiler and no heavy import."""

import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from kgen.functions import deferred
from kgen.ir.dtypes import FLOAT64
from kgen.ir.function import Function
from kgen.ir.graph import fold
from kgen.ir.node import Node, const, var
from kgen.ir.ops import ARITHMETIC, Op

_OPERATIONS: dict[Op, Callable[..., Any]] = {
    **ARITHMETIC,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.ISNAN: np.isnan,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.invert,
    Op.SELECT: np.where,
    Op.DETACH: lambda a: a,
}


def steps(formulas: Sequence[Node], operands: Mapping[str, Any]) -> dict[Node, Any]:
    """The value of every node. A comparison with a NaN is false here, as in NumPy."""

    def rule(node: Node, args: list[Any]) -> Any:
        if node.op is Op.VAR:
            return np.float64(operands[node.value])
        if node.op is Op.CONST:
            return np.float64(node.value if abs(node.value) < 2**1023 else FLOAT64.round(node.value))
        if node.op is Op.TRUTH:
            return np.bool_(node.value)
        return (_in_numpy(node.value) if node.op is Op.CALL else _OPERATIONS[node.op])(*args)

    with np.errstate(all="ignore"):
        return fold(formulas, rule)


def on_plain_operands(build: Callable[..., Sequence[Node]], operands: Sequence[Any]) -> list[Any]:
    """What the DSL's functions give while a user's function runs on numbers or NumPy's arrays."""
    if not all(isinstance(x, int | float | np.generic | np.ndarray | None) for x in operands):
        raise TypeError("only numbers and NumPy's arrays are evaluated step by step")
    given = {f"operand {place}": x for place, x in enumerate(operands)}
    nodes = [None if x is None else const(x) if type(x) is int else var(name) for name, x in given.items()]
    formulas = build(*nodes)
    values = steps(formulas, given)
    is_numpys = any(isinstance(x, np.generic | np.ndarray) for x in operands)
    return [values[formula] + 0.0 if is_numpys else float(values[formula]) for formula in formulas]


@cache
def _in_numpy(record: Function) -> Callable[..., Any]:
    for module in ("numpy", "math", "scipy.special"):
        for spelling in record.spellings:
            home, _, name = spelling.rpartition(".")
            if home == module and (found := getattr(sys.modules.get(module), name, None)):
                if not callable(found):
                    return partial(np.float64, found)
                return _on_each(found) if module == "math" else found
    if record.definition:
        names = [f"operand {place}" for place in range(record.arity)]
        body = record.definition(*map(var, names))
        return lambda *args: steps([body], dict(zip(names, args, strict=True)))[body]
    return _on_each(partial(_exact, record))


def _exact(record: Function, *numbers: float) -> float:
    with deferred.precision(128):
        ball = record.exact(*map(deferred.arb, numbers))
    return float(ball) if ball.is_finite() else math.nan


def _on_each(function: Callable[..., float]) -> Callable[..., Any]:
    def total(*numbers: float) -> float:
        try:
            return function(*numbers)
        except (ArithmeticError, ValueError):
            return math.nan

    return np.vectorize(total, otypes=[float])
