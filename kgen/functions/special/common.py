"""What the families of special functions share."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from kgen.functions import deferred
from kgen.functions.common import Ball
from kgen.functions.special.approximation import Expansion, FormulaMachine
from kgen.functions.special.fitted import Polynomial
from kgen.functions.steps import floor
from kgen.ir.dtypes import FLOAT64
from kgen.ir.function import Function
from kgen.ir.kernel import Kernel, Subroutine
from kgen.ir.node import Node, Operand, equal, select, var
from kgen.ir.target import Target
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine

RECORDS: dict[str, Function] = {}  # by name, with those that only derivatives and identities bring in


def special(name: str, expand: Expansion, **fields: Any) -> Function:
    """A record whose expansion is held to the one-variable bound, which leaves no room to relax it."""

    def strict(m: Machine, x: Node) -> Node:
        return expand(replace(m, relaxed=False), x)

    RECORDS[name] = Function(name, expand=strict, in_units=True, relaxes=lambda is_rounded: False, **fields)
    return RECORDS[name]


def in_libraries(name: str, *others: str, without: str = "") -> tuple[str, ...]:
    """`name` in the `special` modules of SciPy, PyTorch and JAX, and the other spellings."""
    modules = [module for module in ("scipy", "torch", "jax.scipy") if module not in without.split()]
    return (*(f"{module}.special.{name}" for module in modules), *others)


def over_argument(function: Function, x: Node, slope: float) -> Node:
    """function(x) / x, for a function that has this slope at its root at 0.

    It is a product, because the certifier bounds such a quotient by the slope, of which this is a part.
    """
    return select(equal(x, 0), slope, function(x) * (1 / x))


def beside_poles(m: Machine, x: Node, positive: Operand, negative: Callable[[Node], Node]) -> Node:
    """A bound in the gamma family. That for x < 0 is given one over the distance to the nearest pole."""
    if m.range(x).low >= 0:
        return m.lift(positive)
    return m.rarely(x < 0, negative(1 / abs(x - m.round(x))), positive)


def is_negative_whole(x: Node) -> Node:
    return (x < 0) & equal(floor(x), x)


def pi_ball() -> Ball:
    return deferred.arb.pi()


def seldom(m: Machine, mask: Node, slow: Expansion, name: str, x: Node, fast: Node) -> Node:
    """`slow` where `mask` holds. Its code stands once, and runs in float64 for either type."""
    if isinstance(m, FormulaMachine):
        return select(mask, slow(m, x), fast)
    wide = replace(m, dtype=FLOAT64)
    return m.rarely(mask, m.convert(_subroutine(slow, name, m.target)(wide.convert(x))), fast)


def reflected(name: str, positive: Expansion, negative: Expansion) -> Expansion:
    """One expansion from those for the two signs, of which the negative is seldom met."""

    def expand(m: Machine, x: Node) -> Node:
        result = positive(m, x)
        return result if m.range(x).low >= 0 else seldom(m, x < 0, negative, f"negative_{name}", x, result)

    return expand


@cache
def _subroutine(expansion: Expansion, name: str, target: Target) -> Subroutine:
    m, x = Machine(FLOAT64, target), var("x", FLOAT64)
    return Subroutine(name, Kernel((x,), (expansion(m, x),), FLOAT64, target, m.labels))


_SINE_TAIL = Polynomial(
    lambda square: (square.sqrt().sinc_pi() - 1) / square, 0, 0.25, lambda square: 0.6 / square
)


def sine_over_pi(m: Machine, r: Node) -> Node:
    """sin(pi r) / pi, for |r| <= 1/2."""
    return m.fma(r * (r * r), _SINE_TAIL(m, r * r), r)


def in_pairs(function: Function, x: Pair) -> Pair:
    assert function.expand_pair
    result: Pair = function.expand_pair(x.m, x)
    return result
