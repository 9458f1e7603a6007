"""A model of an array library's arithmetic. Its functions err by a little, in either direction."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
from flint import arb

from kgen import functions as fn
from kgen.ir.dtypes import DType, Floats
from kgen.ir.function import Function
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import ARITHMETIC, Op
from kgen.ir.ranges import Range
from kgen.numerics import balls
from kgen.passes.plain.program import clipped

_RUNS = 4
_ERROR = 1.5  # of a function, in epsilons
_OPERATIONS: dict[Op, Callable[..., Any]] = {
    **ARITHMETIC,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.EQ: np.equal,
    Op.ISNAN: np.isnan,
    Op.AND: np.logical_and,
    Op.OR: np.logical_or,
    Op.NOT: np.logical_not,
    Op.SELECT: np.where,
    Op.DETACH: lambda x: x,
}
_ON_DOUBLES: dict[Function, Callable[..., Any]] = {
    clipped: np.clip,
    fn.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    fn.softplus: lambda x: np.logaddexp(0, x),
    fn.sech: lambda x: 1 / np.cosh(x),
}


def simulate(
    formulas: Sequence[Node], points: Mapping[str, Floats], dtype: DType, coarse: frozenset[str] = frozenset()
) -> list[Any]:
    """For each formula, a row of results for each of a few runs, in which the functions err differently."""
    count = len(next(iter(points.values())))
    # XLA and some GPUs flush subnormal results to 0. Nothing can help the operands that they flush.
    is_normal = np.all([(x == 0) | (abs(x) >= dtype.tiny) for x in points.values()], axis=0)
    least = (np.arange(_RUNS)[:, None] % 2 * is_normal * dtype.tiny).astype(dtype.numpy)
    values: dict[Node, Any] = {}
    for node in walk(formulas):
        args = [values[arg] for arg in node.args]
        if node.op is Op.VAR:
            values[node] = points[node.value].astype(dtype.numpy)
        elif node.op in (Op.CONST, Op.TRUTH):
            values[node] = node.value if node.is_condition else dtype.numpy.type(dtype.round(node.value))
        elif node.op is Op.CALL:
            y = _on_doubles(node.value)(*(np.asarray(arg, np.float64) for arg in args))
            values[node] = _disturbed(y, node, dtype, node.value.name in coarse).astype(dtype.numpy)
        else:
            values[node] = _OPERATIONS[node.op](*args)
            if node.op in (Op.MUL, Op.DIV):
                values[node] = _flushed(values[node], least)
    return [np.broadcast_to(values[formula], (_RUNS, count)) for formula in formulas]


def _flushed(y: Any, least: Any) -> Any:
    is_small = abs(y) < least
    return np.where(is_small, y * 0, y) if is_small.any() else y


def _disturbed(y: Any, call: Node, dtype: DType, is_coarse: bool) -> Any:
    record = call.value
    if record.jumps or record in (clipped, fn.sqrt):
        return y
    size = np.minimum(abs(y), 0.5) if record is fn.sigmoid else abs(y)  # near 1, it is one rounded quotient
    if record in (fn.sinh, fn.cosh):  # PyTorch's overflow when the exponential in them does
        y = np.where(abs(y) > dtype.max / 2.5, y * np.inf, y)
    floor = _ERROR * dtype.epsilon if is_coarse else dtype.tiny
    error = np.maximum(_ERROR * dtype.epsilon * size, np.minimum(abs(y), floor))
    is_exact = (abs(y) == 1) | np.isinf(y) | (y == 2)  # as exp(0) and a function's limits are
    span = record.range(*[Range()] * record.arity)
    return np.clip(np.where(is_exact, y, y + _signs(call) * error), span.low, span.high)


@lru_cache(maxsize=4096)
def _signs(call: Node) -> Floats:
    """Any two calls are likely to err the same way in one run, and opposite ways in another."""
    first, second = (1 if byte & 1 else -1 for byte in call.digest[:2])
    return np.array([[1], [first], [second], [-1]], float)


@cache
def _on_doubles(record: Function) -> Callable[..., Any]:
    if record in _ON_DOUBLES:
        return _ON_DOUBLES[record]
    for module in ("numpy.", "math."):
        for name in record.spellings:
            if name.startswith(module) and (module == "numpy." or record in (fn.erf, fn.erfc)):
                function = resolve_name(name)
                return function if module == "numpy." else np.vectorize(function, otypes=[float])

    @lru_cache(maxsize=1 << 15)
    def exact(*point: float) -> float:
        with balls.precision(128):
            y = record.exact(*(arb(min(max(x, -1e300), 1e300)) for x in point))
        return float(y) if y.is_finite() else np.nan

    return np.vectorize(exact, otypes=[float])
