"""An exported program is trained by differentiating its plain operations, which has pitfalls of its own."""

import math
from collections.abc import Callable, Mapping

from kgen import functions as fn
from kgen.ir.dtypes import DType
from kgen.ir.function import Function
from kgen.ir.graph import rebuild, substitute, walk
from kgen.ir.node import Node, apply, const, equal, isnan, select, truth, var
from kgen.ir.ops import Op
from kgen.passes.plain.program import clipped

_LINEAR = (Op.ADD, Op.SUB, Op.NEG, Op.SELECT, Op.DETACH)
_EVERYWHERE, _NOWHERE = truth(True), truth(False)
COARSE_GRADIENTS = frozenset({"sigmoid", "tanh", "expm1"})  # these cancel where the function levels off
# PyTorch's rules, where they round otherwise than the records' do. They take the result and the operands.
_PARTIALS: dict[Function, Callable[..., tuple[Node, ...]]] = {
    fn.sigmoid: lambda y, x: ((1 - y) * y,),
    fn.tanh: lambda y, x: (1 - y * y,),
    fn.expm1: lambda y, x: (y + 1,),
    fn.power: lambda y, x, p: (
        select(equal(p, 0), 0, p * fn.power(x, p - 1)),
        select(equal(x, 0) & (p >= 0), 0, y * fn.log(x)),
    ),
}


def shield(formula: Node) -> Node:
    """Keep untaken arms out of the gradient.

    Reverse mode hands such an arm a zero, which an infinite slope turns into NaN. So each step with a
    varying slope takes its operands through a select, which lets a gradient back only where the step is used.
    """
    nodes = walk([formula])
    used = {formula: _EVERYWHERE}
    for node in reversed(nodes):
        where = _NOWHERE if node.is_condition or node.op is Op.DETACH else used[node]
        wheres = [where] * len(node.args)
        if node.op is Op.SELECT:
            wheres = [_NOWHERE, where & node.args[0], where & ~node.args[0]]
        for arg, share in zip(node.args, wheres, strict=True):
            used[arg] = used.get(arg, _NOWHERE) | share
    # A step needs no select after a sum, say, whose only user it is, if that has had one.
    inner = _fed_only_within(nodes, used)
    done: dict[Node, Node] = {}
    for node in nodes:
        args = [done[arg] for arg in node.args]
        if _has_slope(node) and used[node] is not _NOWHERE:
            for place, arg in enumerate(node.args):
                if arg.variables and not (arg in inner and used[arg] is used[node]):
                    args[place] = select(used[node], args[place], _detach(args[place]))
        done[node] = node if node.is_condition else rebuild(node, args)
    return done[formula]


def _fed_only_within(nodes: list[Node], used: Mapping[Node, Node]) -> set[Node]:
    """The steps from which every path to an operand passes a select that shields it."""
    inner: set[Node] = set()
    for node in nodes:
        feeds = [arg for arg in node.args if arg.variables and not arg.is_condition]
        if _has_slope(node) or (feeds and all(arg in inner and used[arg] is used[node] for arg in feeds)):
            inner.add(node)
    return inner


def backward(formula: Node) -> dict[str, Node]:
    """The gradients step by step as reverse mode computes them, with nothing simplified."""
    adjoints = {formula: const(1)}
    for node in reversed(walk([formula])):
        if node in adjoints and node.args and node.op is not Op.DETACH:
            for arg, share in zip(node.args, _shares(node, adjoints[node]), strict=True):
                if share and arg.variables:
                    adjoints[arg] = adjoints[arg] + share if arg in adjoints else share
    return {name: adjoints.get(var(name), const(0)) for name in formula.variables}


def with_slopes(value: Node, slopes: Mapping[str, Node], dtype: DType, reach: float) -> Node:
    """The value, plus zeros that carry the slopes.

    Where no operand is beyond `reach`, the slopes are those halfway along, which makes the second
    derivatives right too.
    """
    steps, near = {}, truth(bool(reach))
    for x in map(var, sorted(slopes)):
        steps[x] = select(abs(x) < math.inf, x - _detach(x), 0)
        near &= abs(x) <= reach if reach else near
    halfway = {x: _detach(x) + select(near, step / 2, 0) for x, step in steps.items()}
    total = _detach(value)
    for name, slope in slopes.items():
        finite = select(isnan(slope), 0, clipped(slope, -dtype.max, dtype.max))
        total += substitute(shield(finite) if reach else finite, halfway) * steps[var(name)]
    return total


def _shares(node: Node, g: Node) -> tuple[Node | None, ...]:
    match node.op, node.args:
        case Op.ADD, _:
            return g, g
        case Op.SUB, _:
            return g, -g
        case Op.NEG, _:
            return (-g,)
        case Op.MUL, (a, b):
            return g * b, g * a
        case Op.DIV, (a, b) if a.variables:
            return g / b, -g * (node / b)
        case Op.DIV, (a, b):  # it is a reciprocal, times the constant
            return None, -(g * a) * ((1 / b) * (1 / b))
        case Op.ABS, (a,):
            return (g * fn.sign(a),)
        case Op.SELECT, (condition, _, _):
            return None, select(condition, g, 0), select(condition, 0, g)
        case ((Op.MIN | Op.MAX), (a, b)):
            low, high = (a, b) if node.op is Op.MIN else (b, a)
            share = select(equal(a, b), g / 2, g)
            return select(high < low, 0, share), select(low < high, 0, share)
        case Op.CALL, (x, low, high) if node.value is clipped:
            return select((low <= x) & (x <= high), g, 0), None, None
    rule = _PARTIALS.get(node.value)
    partials = rule(node, *node.args) if rule else node.value.partials(*node.args)
    return tuple(partial and g * partial for partial in partials)


def _detach(node: Node) -> Node:
    return apply(Op.DETACH, node)


def _has_slope(node: Node) -> bool:
    """Whether the step's slope varies with its operands."""
    if node.op in (Op.MUL, Op.DIV):
        return bool(node.args[node.op is Op.DIV].variables)  # a constant factor comes first
    is_linear = node.op in _LINEAR or node.value is clipped
    return bool(node.args) and not node.is_condition and not is_linear
