"""The operations of formulas and kernels."""

import operator
from collections.abc import Callable
from enum import Enum
from typing import Any


class Op(Enum):
    """What a node does. The value is the operation's name in generated code and in digests."""

    __hash__ = object.__hash__  # Enum's own runs in Python

    # Both levels.
    VAR = "var"  # value: the operand's name
    CONST = "const"  # value: a Fraction, inf or NaN in a formula; the bit pattern in a kernel
    TRUTH = "truth"  # a constant condition; value: a bool
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"
    NEG = "neg"
    ABS = "abs"
    # In a kernel, a NaN in the second operand comes through. One in the first does so only on
    # targets with `strict_min_max`; elsewhere MIN is `a < b ? a : b` and MAX is `a > b ? a : b`.
    MIN = "min"
    MAX = "max"
    LT = "lt"  # LT, LE and EQ are false on NaN
    LE = "le"
    EQ = "eq"
    ISNAN = "is_nan"
    AND = "both"
    OR = "either"
    NOT = "invert"
    SELECT = "select"  # (condition, if true, if false)

    # Formulas only.
    CALL = "call"  # value: a Function record
    DETACH = "detach"

    # Kernels only.
    FMA = "fma"  # a * b + c
    FMS = "fms"  # a * b - c
    FNMA = "fnma"  # c - a * b
    SQRT = "sqrt"
    ROUND = "round"  # to the nearest integer, ties to even
    FLOOR = "floor"
    REDUCE = "reduce"  # x less its nearest multiple of 2**-value, ties to even; 0 for an infinity
    SCALE = "scale"  # a * 2**floor(b)
    EXPONENT = "exponent"  # floor(log2(abs(x)))
    MANTISSA = "mantissa"  # abs(x) scaled by a power of two into [1, 2)
    # These read and write a float's bit pattern, so kernels need no integer type.
    BIT_AND = "bit_and"
    BIT_OR = "bit_or"
    BIT_XOR = "bit_xor"
    BIT_SELECT = "bit_select"  # (pattern, bits where it is set, bits where it is clear)
    INT_ADD = "int_add"
    INT_SUB = "int_sub"
    SHIFT_LEFT = "shift_left"  # value: the count
    SHIFT_RIGHT = "shift_right"  # value: the count; zeros come in
    CONVERT = "convert"  # a number or a mask, to the node's type, lane for lane
    LOOKUP = "lookup"  # value: 2**k floats, indexed by the low k bits of the operand's pattern
    RARELY = "rarely"  # (mask, slow, fast): a select that may be branched around; value: never queued
    SUBROUTINE = "subroutine"  # value: a Subroutine, which is called on the operands; rare paths only
    RERUN = "rerun"  # value: a wide Program, run on its operands and its results' states; rare paths only
    RESULT = "result"  # value: which of the results of a RERUN

    # Only in the packed form of a kernel, whose lanes hold different steps of one element.
    LANES = "constants"  # value: the text of a list of bit patterns
    PICK = "pick"  # value: the text of a list of places among the lanes of two operands


CONDITIONS = frozenset({Op.TRUTH, Op.LT, Op.LE, Op.EQ, Op.ISNAN, Op.AND, Op.OR, Op.NOT})
COMPARISONS = frozenset({Op.LT, Op.LE, Op.EQ})
COMMUTATIVE = frozenset({Op.ADD, Op.MUL, Op.EQ, Op.AND, Op.OR, Op.BIT_AND, Op.BIT_OR, Op.BIT_XOR, Op.INT_ADD})
# Python's operators, which numbers, balls and arrays all have.
ARITHMETIC: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.NEG: operator.neg,
    Op.ABS: abs,
}
# The value of a RARELY that opens a long branch. Its slow side is short, and spares its lanes the queue.
SHORTCUT = "shortcut"
LONGEST_INLINE_PATH = 35  # operations in the slow side of RARELY; loops queue the lanes for a longer one
