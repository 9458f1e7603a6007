"""Kinds of exact identity that several special functions have. Records are named late, in a lambda."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from kgen.functions.common import argument
from kgen.functions.logarithm import log
from kgen.ir.function import Function
from kgen.ir.node import Node
from kgen.ir.ops import Op

Rewrite: TypeAlias = Callable[[Node], Node | None]


def of_logarithm(function: Callable[[], Function], logarithm: Callable[[Node], Node]) -> Rewrite:
    """log(function(u)) is logarithm(u)."""

    def rule(node: Node) -> Node | None:
        inner = argument(node, log)
        u = inner and argument(inner, function())
        return u and logarithm(u)

    return rule


def of_ratio(scaled: Callable[[], Mapping[Function, Function]]) -> Rewrite:
    """A quotient of two functions at one argument is that of their `scaled` forms."""

    def rule(node: Node) -> Node | None:
        forms = scaled()
        for top in _factors(node.args[0]) if node.op is Op.DIV else ():
            for bottom in _factors(node.args[1]):
                if {top.value, bottom.value} == set(forms) and top.args == bottom.args:
                    above = _replaced(node.args[0], top, forms[top.value](*top.args))
                    return above / _replaced(node.args[1], bottom, forms[bottom.value](*top.args))
        return None

    return rule


def _factors(node: Node, depth: int = 4) -> list[Node]:
    """The calls among a product's outermost factors."""
    if node.op is Op.MUL and depth:
        return [factor for arg in node.args for factor in _factors(arg, depth - 1)]
    return [node] if node.op is Op.CALL else []


def _replaced(product: Node, old: Node, new: Node) -> Node:
    """With one of its `_factors` changed."""
    if product is old:
        return new
    first, second = sorted(product.args, key=lambda arg: old not in _factors(arg))
    return _replaced(first, old, new) * second
