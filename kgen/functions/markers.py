"""Calls that tracing leaves in a formula, and that are gone before it is compiled. The DSL lacks them."""

from functools import reduce
from operator import or_
from typing import NoReturn

from kgen.ir.dtypes import DType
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

# by_type(...) has a constant for each type of operands, and is the last of them in mathematics.
OPERAND_TYPES = ("float16", "bfloat16", "float32", "float64")
by_type = Function(
    "by_type",
    exact=lambda *constants: constants[-1],
    partials=lambda *constants: (None,) * len(constants),
    expand=_never_expanded,
    range=lambda *spans: reduce(or_, spans),
    definition=lambda *constants: constants[-1],
    arity=len(OPERAND_TYPES),
)

MARKERS = {marker.name: marker for marker in (with_slope, by_type)}


def in_type(formula: Node, dtype: DType, first: object = None) -> Node:
    """The formula with the constants of a working type, or of the `first` operand's half precision.

    The results' type cannot tell, since frameworks ask for the slopes of half-precision operands in float32.
    """
    name = str(first).removeprefix("torch.")
    place = OPERAND_TYPES.index(name if name in OPERAND_TYPES[:2] else dtype.name)
    return rewrite(formula, lambda node: node.args[place] if node.value is by_type else None)
