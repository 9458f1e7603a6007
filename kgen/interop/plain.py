"""The plain route: an activation's stabilized formula in the array operations of PyTorch or JAX."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from kgen.api.activation import Activation
from kgen.functions.markers import in_type
from kgen.interop.call import Call
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType
from kgen.ir.function import Function
from kgen.ir.graph import rebuild, rewrite, walk
from kgen.ir.node import Node, apply, const, isnan, select, truth
from kgen.ir.ops import ARITHMETIC, Op
from kgen.numerics import balls
from kgen.passes.prepare import stabilized
from kgen.symbolic.conditionals import bind, lower_conditionals
from kgen.symbolic.differentiate import attach
from kgen.symbolic.stabilize import stabilize

_OPERATORS: dict[Op, Callable[..., Any]] = {
    **ARITHMETIC,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.invert,
}
_LINEAR = (Op.ADD, Op.SUB, Op.NEG, Op.SELECT, Op.DETACH)
_EVERYWHERE, _NOWHERE = truth(True), truth(False)


@dataclass(frozen=True, eq=False)
class Framework:
    """An array library's operations. Functions are found by their records' spellings."""

    module: str
    operations: Mapping[Op, Callable[..., Any]]  # those that Python has no operator for
    scalar: Callable[[float, Any], Any]  # a number as an array that goes with another array
    # By name, where the spellings will not do: the library's function, or a formula in place of it.
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    substitutes: Mapping[str, Callable[..., Node] | None] = field(
        default_factory=dict
    )  # None: its definition

    def function(self, record: Function) -> Callable[..., Any] | None:
        if record.name in self.substitutes:
            return None
        own = (resolve_name(name) for name in record.spellings if name.startswith(f"{self.module}."))
        return self.functions.get(record.name) or next(own, None)


def evaluate(
    framework: Framework, formulas: Sequence[Node], arrays: Mapping[str, Any], dtype: DType
) -> list[Any]:
    """Each formula on arrays of the working type. A result has the shape of the arrays that it uses."""
    like = next(iter(arrays.values()))
    values: dict[Node, Any] = {}

    def as_array(node: Node) -> Any:
        return framework.scalar(values[node], like) if node.op is Op.CONST else values[node]

    for node, spent in _schedule(tuple(formulas)):
        if node.op is Op.VAR:
            values[node] = arrays[node.value]
        elif node.op is Op.CONST:
            values[node] = dtype.round(node.value)
        elif node.op in _OPERATORS and node.variables:
            values[node] = _OPERATORS[node.op](*[values[arg] for arg in node.args])
        else:
            values[node] = _operation(framework, node)(*map(as_array, node.args))
        for arg in spent:
            del values[arg]
    return [as_array(formula) for formula in formulas]


def formulas_of(framework: Framework, call: Call, first: Any, differentiable: bool = False) -> list[Node]:
    """A formula for each result, where the first operand has the type `first`.

    The framework's own differentiation is right on `differentiable` ones.
    """
    prepare = _differentiable if differentiable else _values
    dtype = FLOAT64 if "float64" in str(call.dtype) else FLOAT32
    types = dtype, first
    return [formula for f in call.activations for formula in prepare(framework, f, call.names, types)]


def spell(framework: Framework, formula: Node) -> Node:
    """The formula with its constant parts worked out, and in functions that the framework has."""

    def rule(node: Node) -> Node | None:
        if not node.variables and node.op not in (Op.CONST, Op.TRUTH):
            value = balls.constant(node)
            if node.is_condition:
                return None if value is None else truth(value)
            if value.is_finite():
                return const(float(value))
        if node.op is not Op.CALL:
            return None
        if not framework.function(node.value):
            own = node.value.approximation or node.value.definition
            substitute = framework.substitutes.get(node.value.name) or own
            return spell(framework, substitute(*node.args))
        if len(node.args) > 1 and node.args[1].variables:  # libraries take 1**NaN to be 1, and so on
            return select(isnan(node.args[0]) | isnan(node.args[1]), math.nan, node)
        return None

    return rewrite(formula, rule)


@lru_cache(maxsize=1024)
def _values(framework: Framework, f: Activation, names: tuple[str, ...], types: Any) -> list[Node]:
    request = f.request(names)
    formulas = []
    for index, formula in enumerate([in_type(formula, *types) for formula in request.formulas]):
        body = stabilized(formula, request.names(f.by, index), request.constants)
        original = attach(bind(formula, request.constants))
        formulas.append(lower_conditionals(spell(framework, body), [original, body]))
    return formulas


@lru_cache(maxsize=1024)
def _differentiable(framework: Framework, f: Activation, names: tuple[str, ...], types: Any) -> list[Node]:
    formulas = []
    for value, written in zip(_values(framework, f, names, types), f.formulas, strict=True):
        if any(node.op is Op.DETACH for node in walk([written])):
            # The stable value has lost its surrogate slope. Add an exact zero that carries it.
            written = in_type(written, *types)
            surrogate = spell(framework, stabilize(bind(written, f.request(names).constants)))
            value = _detach(value) + select(abs(surrogate) < math.inf, surrogate - _detach(surrogate), 0)
        formulas.append(_shield(value))
    return formulas


def _operation(framework: Framework, node: Node) -> Any:
    if node.op is Op.CALL:
        return framework.function(node.value)
    return _OPERATORS.get(node.op) or framework.operations[node.op]


@lru_cache(maxsize=1024)
def _schedule(formulas: tuple[Node, ...]) -> list[tuple[Node, set[Node]]]:
    """The nodes in order, each with the operands that it is the last to need, which can then be freed."""
    nodes = walk(formulas)
    last_user = {arg: node for node in nodes for arg in node.args if arg not in formulas}
    return [(node, {arg for arg in node.args if last_user.get(arg) is node}) for node in nodes]


def _detach(node: Node) -> Node:
    return apply(Op.DETACH, node)


def _shield(formula: Node) -> Node:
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
    done: dict[Node, Node] = {}
    for node in nodes:
        args = [done[arg] for arg in node.args]
        if _has_slope(node) and used[node] is not _NOWHERE:
            for place, arg in enumerate(node.args):
                if arg.variables and not (_has_slope(arg) and used[arg] is used[node]):
                    args[place] = select(used[node], args[place], _detach(args[place]))
        done[node] = node if node.is_condition else rebuild(node, args)
    return done[formula]


def _has_slope(node: Node) -> bool:
    """Whether the step's slope varies with its operands."""
    if node.op in (Op.MUL, Op.DIV):
        return bool(node.args[node.op is Op.DIV].variables)  # a constant factor comes first
    return bool(node.args) and not node.is_condition and node.op not in _LINEAR
