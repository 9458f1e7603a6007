"""The plain route: an activation, with its repairs, in the array operations of PyTorch or JAX."""

import operator
import pickle
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from kgen.api.activation import Activation
from kgen.errors import AccuracyWarning
from kgen.functions.markers import in_type
from kgen.interop.call import Call
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import ARITHMETIC, Op
from kgen.passes.plain.libraries import Library
from kgen.passes.plain.program import Program, clipped
from kgen.runtime.cache import cached, passes_fingerprint
from kgen.runtime.dynamo import uncompiled
from kgen.runtime.lowering import _depth_inside_kgen

_OPERATORS: dict[Op, Callable[..., Any]] = {
    **ARITHMETIC,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.invert,
}


@dataclass(frozen=True, eq=False)
class Framework:
    """An array library's operations. Functions are found by their records' spellings."""

    library: Library
    operations: Mapping[Op, Callable[..., Any]]  # those that Python has no operator for
    functions: Mapping[str, Callable[..., Any]]  # by name, where the spellings will not do
    scalar: Callable[[float, DType, Any], Any]  # a number as an array that goes with another array
    widened: Callable[[Any], Any]  # an array in float64

    def operation(self, node: Node) -> Any:
        if node.op is not Op.CALL:
            return _OPERATORS.get(node.op) or self.operations[node.op]
        return self.functions.get(node.value.name) or resolve_name(self.library.spellings(node.value)[0])


def programs_of(call: Call, library: Library, first: Any, trainable: bool = False) -> tuple[Program, ...]:
    """One for each result, where the first operand has the type `first`.

    The framework's own differentiation is right on `trainable` ones.
    """
    types = FLOAT64 if "float64" in str(call.dtype) else FLOAT32, str(first)
    arguments = call.names, types, library, trainable
    return tuple([each for f in call.activations for each in uncompiled(_programs, f, *arguments)])


def warn_of_misses(call: Call, programs: Sequence[Program], library: Library) -> None:
    if miss := next((each.miss for each in programs if each.miss), None):
        warnings.warn(
            f"{call.f.name}({', '.join(call.names)}) misses the accuracy bound in {library}: {miss}. "
            "If such inputs do not occur, declare the ranges with restrict().",
            AccuracyWarning,
            stacklevel=_depth_inside_kgen(),
        )


def evaluate(
    framework: Framework, programs: Sequence[Program], arrays: Mapping[str, Any], dtype: DType
) -> list[Any]:
    """Each program on arrays of the type `dtype`. A result has its type, and the shape of what it uses."""
    results: dict[Program, Any] = {}
    for steps in dict.fromkeys(each.dtype for each in programs):
        own = [each for each in programs if each.dtype is steps]
        used = frozenset().union(*(each.formula.variables for each in own)) if steps is not dtype else ()
        operands = {name: framework.widened(x) if name in used else x for name, x in arrays.items()}
        values = _values(framework, tuple(each.formula for each in own), operands, steps)
        results.update(zip(own, values, strict=True))
    return [results[each] for each in programs]


def _values(
    framework: Framework, formulas: tuple[Node, ...], arrays: Mapping[str, Any], dtype: DType
) -> list[Any]:
    like = next(iter(arrays.values()))
    values: dict[Node, Any] = {}

    def as_array(node: Node) -> Any:
        return framework.scalar(values[node], dtype, like) if node.op is Op.CONST else values[node]

    for node, spent in _schedule(formulas):
        if node.op is Op.VAR:
            values[node] = arrays[node.value]
        elif node.op is Op.CONST:
            values[node] = dtype.round(node.value)
        elif node.variables and (node.op in _OPERATORS or node.value is clipped):
            values[node] = framework.operation(node)(*[values[arg] for arg in node.args])
        else:
            values[node] = framework.operation(node)(*map(as_array, node.args))
        for arg in spent:
            del values[arg]
    return [as_array(formula) for formula in formulas]


@lru_cache(maxsize=1024)
def _programs(
    f: Activation, names: tuple[str, ...], types: tuple[DType, str], library: Library, trainable: bool
) -> list[Program]:
    request = f.request(names, types[0], "portable")
    request = replace(request, formulas=tuple(in_type(each, *types) for each in request.formulas))

    def search() -> bytes:
        from kgen.passes.plain.choose import choose

        return pickle.dumps([choose(request, i, library, trainable) for i in range(len(request.formulas))])

    key = "plain", request.digest, library, trainable, passes_fingerprint()
    programs: list[Program] = pickle.loads(cached(key, search))
    return programs


@lru_cache(maxsize=1024)
def _schedule(formulas: tuple[Node, ...]) -> list[tuple[Node, set[Node]]]:
    """The nodes in order, each with the operands that it is the last to need, which can then be freed."""
    nodes = walk(formulas)
    last_user = {arg: node for node in nodes for arg in node.args if arg not in formulas}
    return [(node, {arg for arg in node.args if last_user.get(arg) is node}) for node in nodes]
