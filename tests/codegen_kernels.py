"""Kernels built by hand, which reach parts of the code generator that no formula is sure to."""

import numpy as np

from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.kernel import Kernel, Subroutine
from kgen.ir.node import Node, apply, const, equal, isnan, select, var
from kgen.ir.ops import Op

UNARY = [Op.NEG, Op.ABS, Op.SQRT, Op.ROUND, Op.FLOOR, Op.EXPONENT, Op.MANTISSA]
BINARY = [Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MIN, Op.MAX, Op.SCALE]
ON_BITS = [Op.BIT_AND, Op.BIT_OR, Op.BIT_XOR, Op.INT_ADD, Op.INT_SUB]


def convert(node, dtype):
    return Node(Op.CONVERT, (node,), None, dtype)


def lookup(index, size, seed=0):
    entries = np.random.default_rng([size, seed]).integers(-999, 999, size) / 64
    return apply(Op.LOOKUP, index, value=tuple(entries.tolist()))


def chain(x, length):
    total = x
    for step in range(length):
        total = total * 0.75 + (x if step % 2 else step + 1)
    return total


def rarely(mask, slow, fast):
    return apply(Op.RARELY, mask, slow, fast)


def subroutine(dtype, target):
    x = var("x", dtype)
    return Subroutine("quotient", Kernel((x,), (lookup(x, 8) / x,), dtype, target))


def operations(a, b, c, target):
    """Every operation that `target` has, by name."""
    nodes = {op.name: apply(op, a) for op in UNARY}
    nodes |= {op.name: apply(op, a, b) for op in BINARY + ON_BITS}
    nodes |= {op.name: apply(op, a, b, c) for op in (Op.FMA, Op.FMS, Op.FNMA, Op.BIT_SELECT)}
    nodes |= {op.name: apply(op, a, value=3) for op in (Op.REDUCE, Op.SHIFT_LEFT, Op.SHIFT_RIGHT)}
    nodes["subroutine, twice"] = subroutine(a.dtype, target)(a) - subroutine(a.dtype, target)(b)
    nodes |= {f"table of {size}": lookup(a, size) for size in (2, 4, 8, 16, 32, 64, 128, 256)}
    nodes["never contracted"] = a * b + c
    nodes["never reordered"] = (a + a.dtype.magic) - a.dtype.magic
    nodes["constants"] = select(a <= b, -0.0, np.inf)
    nodes["zero unless"] = select((a < b) & ~equal(b, c), a, 0)
    nodes["zero where"] = select(isnan(a) | (b < c), 0, 1.5)
    nodes["negated"] = select(~(a < 1), b, c)
    return {name: node for name, node in nodes.items() if target.has(node.op)}


def branches(a, b, c):
    """Short, long, nested and shared rare paths."""
    far, shared = ~(abs(a) < 2), chain(a * b, 20)
    inner = rarely(b < -1, chain(b, 20), rarely(c < 0, -a, a))
    short = rarely(a < -1, a * b - c, a + b)
    return {
        "short": short,
        "long": rarely(far, shared + short, a * b),
        "same mask": rarely(far, shared * c, short),
        "nested": rarely(c > 1, select(far, inner, chain(c, 20)), b),
        "constant": rarely(a > 1, 2.5, b),
    }


def named_outputs(dtype, target):
    a, b, c = inputs = tuple(var(name, dtype) for name in "abc")
    nodes = operations(a, b, c, target) | branches(a, b, c)
    if dtype is FLOAT32:
        wide = [convert(node, FLOAT64) for node in inputs]
        inside = {
            "sum": wide[0] * wide[1] + wide[2] * const(0.1, FLOAT64),
            "table": lookup(wide[0] + FLOAT64.magic, 16),
            "mask": select(convert(a < b, FLOAT64), wide[0], wide[2]),
            "rare": rarely(wide[0] < -1, chain(wide[1], 20), wide[2]),
        }
        nodes |= {f"wide {name}": convert(node, FLOAT32) for name, node in inside.items()}
        nodes["narrowed mask"] = select(convert(wide[0] * wide[1] < wide[2], FLOAT32), a, b)
    return inputs, nodes


def table_kernel(dtype, target, pieces=32, degree=5, slow_length=30):
    """The shape of most hot kernels: a piecewise polynomial, under a rare path for the tails."""
    x = var("x", dtype)
    index = x + dtype.magic / 4
    t = apply(Op.REDUCE, x, value=2) if target.has(Op.REDUCE) else x - (index - dtype.magic / 4)
    total = lookup(index, pieces)
    for power in range(degree):
        term = lookup(index, pieces, power + 1)
        total = apply(Op.FMA, total, t, term) if target.has(Op.FMA) else total * t + term
    y = rarely(~(abs(x) < 3.875), chain(x, slow_length), total)
    return Kernel((x,), (y,), dtype, target, {index: "the piece, in the low bits", total: "its polynomial"})
