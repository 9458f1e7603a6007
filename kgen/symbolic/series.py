"""Removable singularities of formulas of several operands, such as (sin(x) - sin(y))/(x - y) at x = y.

The formula is expanded in the distance from the singularity, and the first term is the limit.
"""

import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import permutations
from typing import Any

from flint import arb

from kgen import functions as fn
from kgen.ir.graph import rebuild, rewrite, substitute, walk
from kgen.ir.node import Node, const, equal, var
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.symbolic.algebra import ADDITIVE, Product, total
from kgen.symbolic.conditionals import specialize
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.stabilize import stabilize

_HAIR = 2.0**-100
_DEEPEST = 6  # orders that may cancel
_MOST_NODES = 250
_MOST_SINGULARITIES = 3
_U = var("the argument")


class _NoSeries(Exception):
    """The formula has a true pole, or is not smooth there."""


def limits_at_singularities(formula: Node) -> list[tuple[Node, Node]]:
    """Equations under which the formula is 0/0, each with the limit there."""
    return [(equal(x, root), limit) for x, root, (limit,) in series_at_singularities(formula, 1)]


def series_at_singularities(formula: Node, count: int) -> list[tuple[Node, Node, list[Node]]]:
    """Variables and the values at which they make the formula 0/0, with up to `count` terms of its series."""
    nodes = walk([formula])
    found: dict[frozenset[Node], tuple[Node, Node, list[Node]]] = {}
    for variable, root in _suspects(nodes) if len(nodes) <= _MOST_NODES else ():
        place = frozenset([variable, root])  # x = y and y = x are one
        if place not in found and len(found) < _MOST_SINGULARITIES:
            with suppress(_NoSeries):
                found[place] = variable, root, _Expansion(formula, variable, root, around=False).terms(count)
    return list(found.values())


def bind_with_limits(formula: Node, constants: Iterable[tuple[str, Node]]) -> Node:
    """Put in the constants. Where one makes the formula 0/0, as a = 0 does (x**a - 1)/a, take the limit."""
    for name, value in constants:
        bound = substitute(formula, {var(name): value})
        nodes = walk([bound]) if bound is not formula else []
        if len(nodes) <= _MOST_NODES and any(node.op is Op.DIV and vanishes(node.args[1]) for node in nodes):
            with suppress(_NoSeries):
                bound = _Expansion(formula, var(name), value, around=True).terms(1)[0]
        formula = bound
    return formula


def _suspects(nodes: list[Node]) -> Iterator[tuple[Node, Node]]:
    """Values of one variable at which some denominator vanishes whatever the others are."""
    below = [node.args[1] for node in nodes if node.op is Op.DIV and node.args[1].variables]
    for denominator in dict.fromkeys(base for node in below for base in Product.of(node).powers):
        yield from _zeros(denominator)


@lru_cache(maxsize=1024)  # the outputs of a kernel share their denominators
def _zeros(denominator: Node) -> list[tuple[Node, Node]]:
    own = [var(name) for name in sorted(denominator.variables)][:4]
    guesses = [(v, const(number)) for v in own for number in (0, 1)] + [
        (v, w) for v, w in permutations(own, 2)
    ]
    for v in own:
        for part in walk([denominator]):
            if part.op in ADDITIVE and (slope := stabilize(differentiate(part, v.value))).number:
                guesses.append((v, stabilize(-substitute(part, {v: const(0)}) / slope)))
    return [
        (v, root) for v, root in dict.fromkeys(guesses) if vanishes(substitute(denominator, {v: root}), True)
    ]


def _at_trial_points(node: Node) -> list[Any]:
    """A few arbitrary points, of which the first two have positive operands."""
    draws = {name: random.Random(name) for name in node.variables}
    columns = {
        name: [arb(sign * (0.1 + 1.9 * draw.random())) for sign in (1, 1, -1, draw.choice((-1, 1)))]
        for name, draw in draws.items()
    }
    with balls.precision(192):
        return balls.evaluate([node], columns)[node]


@lru_cache(maxsize=4096)
def vanishes(node: Node, surely: bool = False) -> bool:
    """Whether it is 0 everywhere. A few points show that `surely` only for an analytic formula."""
    values = [value for value in _at_trial_points(node) if value.is_finite()]
    if not (values and all(value.contains(0) for value in values)):
        return False
    return not (surely and any(map(_may_have_pieces, walk([stabilize(with_whole_constants(node))]))))


def with_whole_constants(formula: Node) -> Node:
    """Such as 1 for cos(0)."""
    return rewrite(formula, _whole_constant)


def _whole_constant(node: Node) -> Node | None:
    value = balls.constant(node) if node.op is Op.CALL and not node.variables else None
    return (
        const(int(value.unique_fmpz()))
        if value is not None and value.is_integer() and abs(value) < 99
        else None
    )


def _may_have_pieces(node: Node) -> bool:
    """As sqrt(x*x) - x has."""
    if node.op is Op.CALL:
        has_edge = node.value.undefined and node.value not in (fn.log, fn.log1p)
        return bool(node.variables and (has_edge or node.value.jumps or node.value.arity > 1))
    return node.op in (Op.SELECT, Op.ABS, Op.MIN, Op.MAX)


@dataclass(frozen=True)
class _Laurent:
    """t**order times the sum of terms[i] * t**i, as far as it is known."""

    order: int
    terms: list[Node]

    def from_order(self, order: int) -> list[Node]:
        return [const(0)] * (self.order - order) + self.terms

    def stripped(self, surely: bool) -> "_Laurent":
        zeros = next((i for i, term in enumerate(self.terms) if not vanishes(term, surely)), len(self.terms))
        return _Laurent(self.order + zeros, self.terms[zeros:])

    def regular(self, surely: bool) -> list[Node]:
        series = self.stripped(surely) if self.order < 0 else self
        if series.order < 0 or not series.from_order(0):
            raise _NoSeries
        return series.from_order(0)[: 1 + _DEEPEST]


def _times(a: Node, b: Node) -> Node:
    return const(0) if 0 in (a.number, b.number) else a * b


def _convolve(a: list[Node], b: list[Node]) -> list[Node]:
    return [total(_times(a[i], b[n - i]) for i in range(n + 1)) for n in range(min(len(a), len(b)))]


@cache
def _taylor_terms(function: Node) -> list[Node]:
    terms = [function]
    for n in range(1, 1 + _DEEPEST):
        terms.append(stabilize(differentiate(terms[-1], _U.value) / n))
        if len(walk(terms[-1:])) > 4 * _MOST_NODES:
            break
    return terms


class _Expansion:
    def __init__(self, formula: Node, variable: Node, root: Node, around: bool) -> None:
        """A choice takes the arm that holds `around` the root, or else the one that holds at it.

        The first serves a bound constant, for which the formula is 0/0 whatever the operands are. The second
        must leave alone the operands for which it is not.
        """
        self.formula, self.variable, self.root, self.around = formula, variable, root, around
        self.beside = root + _HAIR if around and root.op is Op.CONST else root

    def terms(self, count: int) -> list[Node]:
        zeros = [const(0)] * _DEEPEST
        done = {self.variable: _Laurent(0, [self.root, const(1), *zeros[1:]])}
        for node in walk([self.formula], stop=lambda node: node.is_condition):
            if self.variable.value not in node.variables:
                done[node] = _Laurent(0, [node, *zeros])
            elif node not in done and not node.is_condition:
                done[node] = self._step(node, done)
        return [
            specialize(stabilize(each), {}) for each in done[self.formula].regular(not self.around)[:count]
        ]

    def _step(self, node: Node, done: dict[Node, _Laurent]) -> _Laurent:
        args = [done[arg] for arg in node.args if not arg.is_condition]
        match node.op, args:
            case Op.NEG, [a]:
                return _Laurent(a.order, [-term for term in a.terms])
            case Op.SELECT, [a, b] if (
                self.around and node.args[0].op is Op.EQ and self.variable.value in node.args[0].variables
            ):
                return b
            case ((Op.ADD | Op.SUB | Op.SELECT), [a, b]):
                order, condition = (
                    min(a.order, b.order),
                    [substitute(arg, {self.variable: self.beside}) for arg in node.args[:-2]],
                )
                if condition and condition[0].op is Op.TRUTH:
                    return a if condition[0].value else b
                return _Laurent(
                    order,
                    [
                        rebuild(node, [*condition, *pair])
                        for pair in zip(a.from_order(order), b.from_order(order), strict=False)
                    ],
                )
            case Op.MUL, [a, b]:
                return _Laurent(a.order + b.order, _convolve(a.terms, b.terms))
            case Op.DIV, [a, b]:
                return self._quotient(a, b.stripped(not self.around))
            case Op.CALL, [a, b] if node.value is fn.power and self.variable.value in node.args[1].variables:
                logarithm = self._compose(fn.log(_U), a)
                return self._compose(fn.exp(_U), _Laurent(b.order, _convolve(logarithm.terms, b.terms)))
            case ((Op.CALL | Op.ABS), [a, *_]) if not any(
                self.variable.value in arg.variables for arg in node.args[1:]
            ):
                return self._compose(rebuild(node, [_U, *node.args[1:]]), a)
        raise _NoSeries

    def _quotient(self, a: _Laurent, b: _Laurent) -> _Laurent:
        if not b.terms:
            raise _NoSeries
        terms: list[Node] = []
        for n in range(min(len(a.terms), len(b.terms))):
            rest = a.terms[n] - total(_times(terms[i], b.terms[n - i]) for i in range(n))
            terms.append(rest if rest.number == 0 else rest / b.terms[0])
        return _Laurent(a.order - b.order, terms)

    def _compose(self, function: Node, argument: _Laurent) -> _Laurent:
        centre, *rest = argument.regular(not self.around)
        has_kink = function.op is Op.ABS or function.value.jumps
        if has_kink and ((centre.variables and not self.around) or vanishes(centre)):
            raise _NoSeries
        taylor = [substitute(term, {_U: stabilize(centre)}) for term in _taylor_terms(function)]
        if not all(any(value.is_finite() for value in _at_trial_points(term)) for term in taylor):
            raise _NoSeries
        power = [const(1), *[const(0)] * min(len(rest), len(taylor) - 1)]
        terms = [taylor[0], *power[1:]]
        for coefficient in taylor[1 : len(power)]:
            power = _convolve(power, [const(0), *rest])
            terms = [term + _times(coefficient, each) for term, each in zip(terms, power, strict=True)]
        return _Laurent(0, terms)
