"""The record that says everything about one mathematical function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kgen.ir.node import Node, Operand, apply
from kgen.ir.ops import Op
from kgen.ir.ranges import Range


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """A function of formulas. Calling the record builds a formula node."""

    name: str
    # On flint balls, at the current precision. Outside the domain the ball is not finite.
    exact: Callable[..., Any]
    # On formula nodes: the derivative by each argument, in a form that does not cancel. None is zero.
    partials: Callable[..., tuple[Node | None, ...]]
    # On a Machine and kernel nodes. Right for every float, and NaN for a NaN.
    expand: Callable[..., Node]
    # On the arguments' ranges: the range of the result.
    range: Callable[..., Range]
    # On formula nodes: the condition under which numbers give NaN. None if they never do.
    undefined: Callable[..., Node] | None = None
    # Dotted names of the same function elsewhere, such as "math.exp" and "sympy.exp".
    spellings: tuple[str, ...] = ()
    # On formula nodes: the same function in terms of more basic ones, for libraries that lack it.
    definition: Callable[..., Node] | None = None
    # On double-word numbers (kgen.numerics.pairs): about 100 bits. Functions without it have a `definition`.
    expand_pair: Callable[..., Any] | None = None
    arity: int = 1
    parity: int = 0  # 1 if even, -1 if odd
    periodic: bool = False
    jumps: bool = False

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *operands: Operand) -> Node:
        return apply(Op.CALL, *operands, value=self)
