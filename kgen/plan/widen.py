"""Remedies that keep the formula and spend more precision on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from kgen import functions as fn
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.graph import rewrite, walk
from kgen.ir.node import Node, apply, isnan, select, truth, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range, analyse
from kgen.numerics import balls
from kgen.numerics.pairs import Pair
from kgen.plan.expand import Assumed, expand, expand_all
from kgen.plan.rescale import rescale
from kgen.targets.machine import Machine


@dataclass(frozen=True)
class Remedy:
    spelling: Node
    doubled: bool
    rescaled: bool

    def __str__(self) -> str:
        how = "twice the precision" if self.doubled else "rounding errors carried along"
        return how + ", with exponents kept apart" * self.rescaled

    def build(self, m: Machine, operands: Mapping[Node, Node]) -> Node:
        return (widen if self.doubled else carry)(self.spelling, m, operands)


def remedies(formula: Node) -> list[Remedy]:
    """The least code first."""
    spellings = dict.fromkeys([formula, rescale(formula)])
    return [Remedy(each, doubled, each is not formula) for doubled in (False, True) for each in spellings]


def step_by_step(
    formula: Node, m: Machine, known: Mapping[Node, Node], assumed: Assumed = None
) -> dict[Node, Node]:
    """Like `expand_all`, but a large angle carries its rounding error.

    Where a wave is flat that error is of second order, and no unit allows for it. Samples seldom land there.
    """
    ranges, large = analyse([formula], assumed), 2.0 ** (m.dtype.fraction_bits // 2)
    nodes = [
        node for node in walk([formula], stop=known.__contains__) if node.variables and node not in known
    ]
    waves = [node for node in nodes if node.op is Op.CALL and node.value.periodic and m.relaxed]
    angles = [wave.args[0] for wave in waves if not ranges[wave.args[0]].within(-large, large)]
    steps = expand_all(formula, m, known, ranges | dict.fromkeys(angles, Range(-large, large)))
    if angles:
        mask = reduce(or_, [abs(steps[angle]) > large for angle in angles])
        steps[formula] = m.rarely(mask, carry(formula, m, known), steps[formula])
    return steps


def widen(formula: Node, m: Machine, operands: Mapping[Node, Node]) -> Node:
    """The formula in float64 for a float32 kernel, and in pairs of doubles for a float64 one."""
    if m.dtype is FLOAT32:
        wide = replace(m, dtype=FLOAT64)
        return m.convert(expand(formula, wide, {name: wide.convert(x) for name, x in operands.items()}))
    return _in_pairs(_reduced(formula), m, operands, whole_calls=True)


def carry(formula: Node, m: Machine, operands: Mapping[Node, Node]) -> Node:
    """Keep what each sum and product loses to rounding, and pass it through functions by their slopes."""
    return _in_pairs(formula, m, operands, whole_calls=False)


def _reduced(formula: Node) -> Node:
    """The formula in terms of the functions that have an expansion in pairs."""

    def rule(node: Node) -> Node | None:
        defined = node.op is Op.CALL and not node.value.expand_pair
        return _reduced(node.value.definition(*node.args)) if defined else None

    return rewrite(formula, rule)


def _in_pairs(formula: Node, m: Machine, operands: Mapping[Node, Node], whole_calls: bool) -> Node:
    m = replace(m, ranges={}, relaxed=False)
    pairs = {name: Pair.of(m, x) for name, x in operands.items()}
    masks: dict[Node, Node] = {}
    for node in walk([formula], stop=lambda node: node in operands or not node.variables):
        args = [pairs[arg] for arg in node.args if arg in pairs]
        if node in operands:
            continue
        if node.is_condition:
            masks[node] = (
                _mask(node, args, masks) if node.variables else truth(bool(balls.constant(node)), m.dtype)
            )
        elif not node.variables:
            value = node.value if node.op is Op.CONST else balls.constant(node)
            pairs[node] = Pair.constant(m, value)
        elif node.op is Op.CALL:
            pairs[node] = node.value.expand_pair(m, *args) if whole_calls else _first_order(node, args, m)
        elif node.op is Op.SELECT:
            pairs[node] = Pair.select(masks[node.args[0]], *args)
        else:
            pairs[node] = _arithmetic(node.op, *args)
    return pairs[formula].high


def _arithmetic(op: Op, a: Pair, b: Pair | None = None) -> Pair:
    if b is None:
        return -a if op is Op.NEG else abs(a)
    if op in (Op.MIN, Op.MAX):
        return Pair.select(a < b if op is Op.MIN else a > b, a, b)
    return a + b if op is Op.ADD else a - b if op is Op.SUB else a * b if op is Op.MUL else a / b


def _mask(node: Node, args: list[Pair], masks: dict[Node, Node]) -> Node:
    match node.op, args:
        case Op.ISNAN, [a]:
            return isnan(a.high)
        case _, [a, b]:
            return a < b if node.op is Op.LT else a <= b if node.op is Op.LE else a.equal(b)
    return apply(node.op, *[masks[arg] for arg in node.args])


def _first_order(node: Node, args: list[Pair], m: Machine) -> Pair:
    names = [var(f"argument{i}") if arg.variables else arg for i, arg in enumerate(node.args)]
    highs = {name: arg.high for name, arg in zip(names, args, strict=True)}
    value, correction = expand(node.value(*names), m, highs), m.const(0)
    if node.value in (fn.sin, fn.cos) and args[0].low.number != 0:  # exactly, by the sum of angles
        low = select(abs(args[0].low) < 2.0**10, args[0].low, 0)
        cosine, sine = (
            function.expand(m, m.known(low, -(2.0**10), 2.0**10)) for function in (fn.cos, fn.sin)
        )
        return Pair.of(m, m.fma(expand(node.value.partials(*names)[0], m, highs), sine, value * cosine))
    for partial, arg in zip(node.value.partials(*names), args, strict=True):
        if partial and arg.low.number != 0:
            # The low part of a huge argument is no small step.
            correction = m.fma(
                expand(partial, m, highs), select(abs(arg.low) < 2.0**-8, arg.low, 0), correction
            )
    return Pair(m, value, correction).normalized()
