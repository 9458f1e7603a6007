"""Regroup a formula around a product of operands, as (exp(a*x) - 1)/a = x * g(a*x).

What cancels or divides 0 by 0 then lies inside a function of one variable, where it can be repaired.
"""

import math
from fractions import Fraction
from typing import TypeAlias

from kgen.ir.graph import rebuild, substitute, walk
from kgen.ir.node import Node, const, var
from kgen.ir.ops import Op
from kgen.numerics import balls, limits
from kgen.symbolic.algebra import ADDITIVE, Product, scaled, total
from kgen.symbolic.stabilize import stabilize

U = var("the product")
_MOST_TERMS = 6
_MOST_NODES = 300

Monomial: TypeAlias = frozenset[tuple[Node, int]]
Terms: TypeAlias = dict[Monomial, Node]  # the sum of monomial * function of U
PLAIN: Monomial = frozenset()


def separate(formula: Node) -> Node:
    nodes = walk([formula])
    if formula.op is Op.SELECT and len(nodes) <= _MOST_NODES:
        return rebuild(formula, [formula.args[0], *map(separate, formula.args[1:])])
    arguments = [
        Product.of(node.args[0]).powers for node in nodes if node.op is Op.CALL and len(node.args) == 1
    ]
    products = {frozenset(item for item in powers.items() if item[0].variables) for powers in arguments}
    mixed = [product for product in products if len({base.variables for base, _ in product}) > 1]
    if len(mixed) != 1 or len(nodes) > _MOST_NODES:
        return formula
    product = Product(Fraction(1), dict(mixed[0]))
    options = []
    for pivot, power in sorted(product.powers.items(), key=lambda item: item[0].digest):
        if abs(power) == 1 and not any(base.op is Op.CALL for base in product.powers):
            others = (product.times([(pivot, -power)]) ** -power).powers
            terms = _regroup(formula, pivot, {frozenset(others.items()): U if power > 0 else 1 / U})
            functions = {monomial: stabilize(function) for monomial, function in terms.items()}
            whole = not any(_has_calls(base) for monomial in terms for base, _ in monomial)
            if whole and all(map(_finite_at_zero, functions.values())):
                options.append((sum(p < 0 for monomial in terms for _, p in monomial), len(terms), functions))
    if not options:
        return formula
    functions = min(options, key=lambda option: option[:2])[2]
    ordered = sorted(functions.items(), key=lambda item: item[1].digest)
    return substitute(
        total(_times(monomial, function) for monomial, function in ordered), {U: product.node()}
    )


def _has_calls(node: Node) -> bool:
    return any(part.op is Op.CALL and len(part.variables) > 1 for part in walk([node]))


def _times(monomial: Monomial, y: Node) -> Node:
    """One factor at a time, so that a tiny function keeps a power from overflowing."""
    for base, power in sorted(monomial, key=lambda item: (item[1] < 0, item[0].digest)):
        for _ in range(abs(power)):
            y = y * base if power > 0 else y / base
    return y


def _finite_at_zero(function: Node) -> bool:
    found = [
        limits.limit(lambda u: balls.evaluate([function], {U.value: u})[function], 0.0, side)
        for side in (-1, 1)
    ]
    return any(value is not None for value in found) and all(
        value is None or math.isfinite(value) for value in found
    )


def _regroup(formula: Node, pivot: Node, replacement: Terms) -> Terms:
    done = {pivot: replacement}
    for node in walk([formula], stop=lambda node: node is pivot):
        if node is not pivot:
            terms = _combine(node, [done[arg] for arg in node.args]) if node.variables else {PLAIN: node}
            done[node] = terms if terms and len(terms) <= _MOST_TERMS else {frozenset([(node, 1)]): const(1)}
    return done[formula]


def _combine(node: Node, args: list[Terms]) -> Terms | None:
    if node.args and all(arg.keys() == {PLAIN} for arg in args):
        return {PLAIN: rebuild(node, [arg[PLAIN] for arg in args])}
    if node.op is Op.NEG:
        return {monomial: scaled(function, -1) for monomial, function in args[0].items()}
    if node.op in ADDITIVE:
        sign = 1 if node.op is Op.ADD else -1
        return _gather(
            [*args[0].items(), *((monomial, sign * function) for monomial, function in args[1].items())]
        )
    if node.op is Op.MUL or (node.op is Op.DIV and len(args[1]) == 1):
        sign = 1 if node.op is Op.MUL else -1
        return _gather(
            [
                (
                    frozenset(
                        Product(Fraction(1), dict(a)).times((base, sign * p) for base, p in b).powers.items()
                    ),
                    rebuild(node, [f, g]),
                )
                for a, f in args[0].items()
                for b, g in args[1].items()
            ]
        )
    return None


def _gather(terms: list[tuple[Monomial, Node]]) -> Terms:
    gathered: Terms = {}
    for monomial, function in terms:
        gathered[monomial] = gathered.get(monomial, const(0)) + function
    return gathered
