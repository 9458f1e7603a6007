"""Runs kernel nodes in NumPy, bit for bit as a target would. Only a NaN's sign and payload may differ."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pkgutil import resolve_name
from typing import Any

import numpy as np

from kgen.ir.fused import Array, fma
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.ir.target import Target

_BLOCK = 8192  # lanes at a time, so that the temporaries stay in the cache
_open_lanes: ContextVar[list[int] | None] = ContextVar("open_lanes", default=None)


@contextmanager
def without_last_resort() -> Iterator[list[int]]:
    """Evaluate as an export does. Each wide program adds to the list how many lanes it left undecided."""
    counts: list[int] = []
    token = _open_lanes.set(counts)
    try:
        yield counts
    finally:
        _open_lanes.reset(token)


def evaluate(outputs: Sequence[Node], inputs: Mapping[str, Array], target: Target) -> list[Array]:
    """The outputs on inputs that broadcast together. Masks come back as bool arrays."""
    shape = np.broadcast_shapes(*[np.shape(array) for array in inputs.values()])
    size = math.prod(shape)
    with np.errstate(all="ignore"):
        known = {
            node: np.broadcast_to(np.asarray(inputs[node.value], _lane_type(node)), shape).ravel()
            for node in walk(outputs)
            if node.op is Op.VAR
        }
        results = _run(outputs, known, size, target)
    return [np.array(result).reshape(shape) for result in results]


def _run(roots: Sequence[Node], known: dict[Node, Array], size: int, target: Target) -> list[Array]:
    """Adds to `known` all but the slow sides of RARELY, which run on the lanes that need them."""
    stack = list(roots)
    while stack:
        node = stack[-1]
        needed = node.args[::2] if node.op is Op.RARELY else node.args
        if node in known:
            stack.pop()
        elif missing := [arg for arg in needed if arg not in known]:
            stack.extend(missing)
        elif node.op is Op.RARELY:
            known[node] = _rarely(node, known, target)
        else:
            known[node] = _step(node, [known[arg] for arg in needed], size, target)
    return [known[root] for root in roots]


def _rarely(node: Node, known: dict[Node, Array], target: Target) -> Array:
    mask, slow, fast = node.args
    lanes = np.flatnonzero(known[mask])
    if not lanes.size:
        return known[fast]
    shared = {used: known[used][lanes] for used in walk([slow], stop=known.__contains__) if used in known}
    result = known[fast].copy()
    [result[lanes]] = _run([slow], shared, lanes.size, target)
    return result


def _step(node: Node, args: list[Array], size: int, target: Target) -> Array:
    match node.op:
        case Op.CONST:
            lane_type = _lane_type(node)
            return _repeated(np.array(node.value, f"u{lane_type.itemsize}").view(lane_type), size)
        case Op.TRUTH:
            return _repeated(np.array(node.value), size)
        case Op.MIN | Op.MAX if target.strict_min_max:
            return _strict_extremum(node.op, *args)
        case Op.CONVERT:
            return args[0] if args[0].dtype == bool else args[0].astype(_lane_type(node))
        case Op.LOOKUP:
            index = args[0].view(f"i{args[0].itemsize}") & (len(node.value) - 1)
            entries: Array = np.array(node.value, _lane_type(node)).take(index)
            return entries
        case Op.REDUCE:
            return _reduce(args[0], 2.0**node.value)
        case Op.SHIFT_LEFT:
            return _on_bits(lambda bits: bits << node.value)(*args)
        case Op.SHIFT_RIGHT:
            return _on_bits(lambda bits: bits >> node.value)(*args)
        case Op.SUBROUTINE:
            called = node.value.kernel
            return _run(called.outputs, dict(zip(called.inputs, args, strict=True)), size, target)[0]
        case Op.RERUN:  # found by name, since its steps are kernels that are themselves run here
            interpret = resolve_name("kgen.wide.interpret:interpret")
            results: Array = interpret(node.value, args, target, _open_lanes.get()).T
            return results
        case Op.RESULT:
            return args[0][:, node.value].copy()
    return _OPERATIONS[node.op](*args)


def _lane_type(node: Node) -> np.dtype[Any]:
    assert node.dtype, f"{node} belongs to a formula, not to a kernel"
    return node.dtype.numpy


def _repeated(scalar: Array, size: int) -> Array:
    return np.ndarray(size, scalar.dtype, scalar, strides=(0,))


def _on_bits(operation: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *args: operation(*[arg.view(f"u{arg.itemsize}") for arg in args]).view(args[0].dtype)


def _fma(a: Array, b: Array, c: Array) -> Array:
    if a.size <= _BLOCK:
        return fma(a, b, c)
    blocks = [slice(start, start + _BLOCK) for start in range(0, a.size, _BLOCK)]
    return np.concatenate([fma(a[block], b[block], c[block]) for block in blocks])


def _minimum(a: Array, b: Array) -> Array:
    return np.where(a < b, a, b)


def _maximum(a: Array, b: Array) -> Array:
    return np.where(a > b, a, b)


def _strict_extremum(op: Op, a: Array, b: Array) -> Array:
    """Passes on any NaN, and puts -0 below +0."""
    extremum, tie = (np.minimum, Op.BIT_OR) if op is Op.MIN else (np.maximum, Op.BIT_AND)
    return np.where(a == b, _OPERATIONS[tie](a, b), extremum(a, b))


def _reduce(x: Array, steps: float) -> Array:
    scaled = x * steps
    return np.where(np.isinf(scaled), 0, (scaled - np.rint(scaled)) / steps)


def _scale(a: Array, b: Array) -> Array:
    result: Array = np.ldexp(a, np.floor(b).clip(-4096, 4096).astype(np.int32))
    if np.isfinite(b).all():
        return result
    # The instruction lets an infinite exponent override a NaN.
    limit = np.where(np.isnan(a), 1, a) * np.exp2(b)
    return np.where(np.isfinite(b), result, limit)


def _exponent(x: Array) -> Array:
    ordinary = np.isfinite(x) & (x != 0)
    return np.where(ordinary, (np.frexp(x)[1] - 1).astype(x.dtype), np.where(x == 0, -np.inf, abs(x)))


def _mantissa(x: Array) -> Array:
    return np.where(np.isinf(x) | (x == 0), 1, 2 * abs(np.frexp(x)[0]))


_OPERATIONS: dict[Op, Callable[..., Array]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
    Op.NEG: np.negative,
    Op.ABS: np.abs,
    Op.MIN: _minimum,
    Op.MAX: _maximum,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.EQ: np.equal,
    Op.ISNAN: np.isnan,
    Op.AND: np.logical_and,
    Op.OR: np.logical_or,
    Op.NOT: np.logical_not,
    Op.SELECT: np.where,
    Op.FMA: _fma,
    Op.FMS: lambda a, b, c: _fma(a, b, -c),
    Op.FNMA: lambda a, b, c: _fma(-a, b, c),
    Op.SQRT: np.sqrt,
    Op.ROUND: np.rint,
    Op.FLOOR: np.floor,
    Op.SCALE: _scale,
    Op.EXPONENT: _exponent,
    Op.MANTISSA: _mantissa,
    Op.BIT_AND: _on_bits(np.bitwise_and),
    Op.BIT_OR: _on_bits(np.bitwise_or),
    Op.BIT_XOR: _on_bits(np.bitwise_xor),
    Op.BIT_SELECT: _on_bits(lambda pattern, a, b: (pattern & a) | (~pattern & b)),
    Op.INT_ADD: _on_bits(np.add),
    Op.INT_SUB: _on_bits(np.subtract),
}
