"""Calls that tracing leaves in a formula, and that are gone before it is compiled. The DSL lacks them."""

from typing import NoReturn

from kgen.ir.dtypes import FLOAT32, DType
from kgen.ir.function import Function
from kgen.ir.graph import rewrite
from kgen.ir.node import Node, apply, const
from kgen.ir.ops import Op


def _never_expanded(*_: object) -> NoReturn:
    raise AssertionError("a marker has outlived the derivatives or the choice of a type")


# with_slope(value, x, slope) is `value`, and moves by `slope` times the change in x besides its own.
# The slope is a formula like any other, so higher derivatives are its derivatives.
with_slope = Function(
    "with_slope",
    exact=lambda value, x, slope: value,
    partials=lambda value, x, slope: (const(1), slope, None),
    expand=_never_expanded,
    range=lambda value, x, slope: value,
    definition=lambda value, x, slope: value + apply(Op.DETACH, slope) * (x - apply(Op.DETACH, x)),
    arity=3,
)

# by_type(single, double) is one constant in float32, and the other in float64 and in mathematics.
by_type = Function(
    "by_type",
    exact=lambda single, double: double,
    partials=lambda single, double: (None, None),
    expand=_never_expanded,
    range=lambda single, double: single | double,
    definition=lambda single, double: double,
    arity=2,
)

MARKERS = {marker.name: marker for marker in (with_slope, by_type)}


def in_type(formula: Node, dtype: DType) -> Node:
    """The formula with the constants of one working type."""
    return rewrite(formula, lambda node: node.args[dtype != FLOAT32] if node.value is by_type else None)
