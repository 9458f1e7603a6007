"""The record that says everything about one mathematical function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kgen.ir.node import Node, Operand, apply
from kgen.ir.ops import Op
from kgen.ir.ranges import Range


@dataclass(frozen=True)
class Sensitivity:
    """A bound on how an error in an argument carries to the result, each taken as relative or absolute.

    `factor` bounds |f'|, times |x| for a relative argument and over |f| for a relative result. It is a number
    that holds everywhere, or a function of (Machine, result, *arguments) on kernel nodes that holds near the
    argument. Near means a small relative change in whichever of the two is relative. If neither is, it
    means a small share of `reach`, a function like `factor`, which gives the distance to a singularity.
    """

    factor: float | Callable[..., Node]
    relative_argument: bool = False
    relative_result: bool = False
    reach: Callable[..., Node] | None = None


def condition(factor: float | Callable[..., Node]) -> Sensitivity:
    """A bound on the condition number, |x f'/f|."""
    return Sensitivity(factor, relative_argument=True, relative_result=True)


def growth(factor: float | Callable[..., Node]) -> Sensitivity:
    """A bound on |f'/f|."""
    return Sensitivity(factor, relative_result=True)


def slope(factor: float | Callable[..., Node], reach: Callable[..., Node] | None = None) -> Sensitivity:
    """A bound on |f'|."""
    return Sensitivity(factor, reach=reach)


# By name, for pickles. A node's digest already counts on names being distinct.
_RECORDS: dict[str, "Function"] = {}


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
    # The most that `expand` errs by, relative to the result, in roundoffs (2**-24 or 2**-53). On a relaxed
    # Machine it may also err as if the first argument had moved by two. certify/calls.py has sharper
    # figures for the elementary functions.
    error: float = 8
    # Whether a relaxed expansion is worth that, given whether the argument has been rounded already.
    relaxes: Callable[[bool], bool] = bool
    # On (Machine, result, *arguments): a size that `error` is relative to as well, where the function has
    # zeros that the expansion does not follow. It holds for `expand_pair` too.
    error_scale: Callable[..., Node] | None = None
    # For each argument, the ways in which its error carries, the best first. Without any, an argument that
    # has an error is served by `definition`, or else by the last resort.
    sensitivity: tuple[tuple[Sensitivity, ...], ...] = ()
    # Exact identities, tried on a call of this function, and on a call, sum, product or quotient that has it
    # among the factors of its operands. Each gives a better spelling, or None.
    rewrites: tuple[Callable[[Node], Node | None], ...] = ()
    # On formula nodes: a form that is good to float64 only, for libraries that lack it and its `definition`.
    approximation: Callable[..., Node] | None = None
    # On flint's power series, where flint has the function but `exact` is not simply its method.
    on_series: Callable[[Any], Any] | None = None
    in_units: bool = False  # whether a bare call is held to units, like a formula, and not to plain ULP
    arity: int = 1
    parity: int = 0  # 1 if even, -1 if odd
    periodic: bool = False
    jumps: bool = False

    def __post_init__(self) -> None:
        _RECORDS[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *operands: Operand) -> Node:
        return apply(Op.CALL, *operands, value=self)


def named(name: str) -> Function:
    return _RECORDS[name]
