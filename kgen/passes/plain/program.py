"""What the plain route is given to run."""

from dataclasses import dataclass
from typing import Any

from kgen.functions import sigmoid
from kgen.ir.dtypes import DTYPES, DType
from kgen.ir.function import Function
from kgen.ir.graph import as_rows, from_rows
from kgen.ir.node import Node, const, select
from kgen.ir.ranges import Range


def _never_expanded(*_: object) -> Node:
    raise AssertionError("only array libraries have it")


# clipped(x, low, high) is one operation, which passes on a NaN. The bounds are constants.
clipped = Function(
    "clipped",
    exact=lambda x, low, high: low if x < low else high if x > high else x,
    partials=lambda x, low, high: (select((low <= x) & (x <= high), 1, const(0)), None, None),
    expand=_never_expanded,
    range=lambda x, low, high: Range(*(min(max(end, low.low), high.high) for end in (x.low, x.high))),
    error=0,
    arity=3,
)
silu = Function(
    "silu",
    exact=lambda x: x * sigmoid.exact(x),
    partials=lambda x: (sigmoid(x) * (1 + x * sigmoid(-x)),),
    expand=_never_expanded,
    range=lambda x: Range(-1),
)


@dataclass(frozen=True)
class Program:
    """One result, as a formula in a library's own functions."""

    formula: Node
    dtype: DType  # of its steps, which may be wider than the operands
    miss: str = ""  # words on an input at which it misses the bound

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (as_rows([self.formula])[0], self.dtype.name, self.miss)


def _unpickled(rows: list[Any], dtype: str, miss: str) -> Program:
    return Program(from_rows(rows)[-1], DTYPES[dtype], miss)
