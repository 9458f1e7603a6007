"""The one immutable, interned node class, for formulas and for kernels."""

from __future__ import annotations

import math
import operator
import threading
from fractions import Fraction
from hashlib import blake2b
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from kgen.ir.dtypes import DType
from kgen.ir.ops import ARITHMETIC, COMMUTATIVE, CONDITIONS, Op
from kgen.system import host

Number: TypeAlias = int | float | Fraction
Operand: TypeAlias = "Node | Number"

_interned: WeakValueDictionary[bytes, Node] = WeakValueDictionary()
_interning = threading.RLock()
# A fork waits its turn, or the child could inherit the lock from a thread that it lacks.
host.register_at_fork(
    before=_interning.acquire, after_in_parent=_interning.release, after_in_child=_interning.release
)


class Node:
    """An operation on other nodes. Equal content gives the same object, so compare with `is`.

    In a formula `dtype` is None. In a kernel it is the lane type, for masks too.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "digest",
        "dtype",
        "is_condition",
        "number",
        "op",
        "value",
        "variables",
    )
    op: Op
    args: tuple[Node, ...]
    value: Any
    dtype: DType | None
    digest: bytes
    variables: frozenset[str]
    number: Fraction | float | None  # a constant's value, and None for any other node
    is_condition: bool

    def __new__(
        cls, op: Op, args: tuple[Node, ...] = (), value: Any = None, dtype: DType | None = None
    ) -> Node:
        # Hexadecimal, because Python refuses to print very long integers in decimal.
        payload = f"{value.numerator:x}/{value.denominator:x}" if type(value) is Fraction else repr(value)
        content = f"{op._name_} {dtype and dtype.name} {len(args)} {payload}".encode()
        for arg in args:
            content += arg.digest
        digest = blake2b(content, digest_size=16).digest()
        with _interning:
            node = _interned.get(digest)
            if node is None:
                node = super().__new__(cls)
                node.op, node.args, node.value, node.dtype, node.digest = op, args, value, dtype, digest
                node.variables = frozenset([value]) if op is Op.VAR else _variables_of(args)
                node.number = None if op is not Op.CONST else dtype.decode(value) if dtype else value
                node.is_condition = op in CONDITIONS or (op is Op.CONVERT and args[0].is_condition)
                _interned[digest] = node
        return node

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.digest.hex()[:6]}{'' if self.value is None else f' {self.value!r}'}>"

    @property
    def jumps(self) -> bool:
        """Whether it calls a function that has jumps, such as floor."""
        return self.op is Op.CALL and self.value.jumps

    def __add__(self, other: Operand) -> Node:
        return apply(Op.ADD, self, other)

    def __sub__(self, other: Operand) -> Node:
        return apply(Op.SUB, self, other)

    def __rsub__(self, other: Operand) -> Node:
        return apply(Op.SUB, other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply(Op.MUL, self, other)

    def __truediv__(self, other: Operand) -> Node:
        return apply(Op.DIV, self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return apply(Op.DIV, other, self)

    def __neg__(self) -> Node:
        return apply(Op.NEG, self)

    def __abs__(self) -> Node:
        return apply(Op.ABS, self)

    def __lt__(self, other: Operand) -> Node:
        return apply(Op.LT, self, other)

    def __le__(self, other: Operand) -> Node:
        return apply(Op.LE, self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply(Op.LT, other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply(Op.LE, other, self)

    def __and__(self, other: Node) -> Node:
        return apply(Op.AND, self, other)

    def __or__(self, other: Node) -> Node:
        return apply(Op.OR, self, other)

    def __invert__(self) -> Node:
        return apply(Op.NOT, self)

    __radd__ = __add__
    __rmul__ = __mul__


def _variables_of(args: tuple[Node, ...]) -> frozenset[str]:
    names: frozenset[str] = frozenset()
    for arg in args:
        if not arg.variables <= names:
            names = arg.variables if names <= arg.variables else names | arg.variables
    return names


def var(name: str, dtype: DType | None = None) -> Node:
    return Node(Op.VAR, (), name, dtype)


def const(number: Number, dtype: DType | None = None) -> Node:
    """The number itself in a formula, or rounded to `dtype` in a kernel."""
    if dtype:
        return Node(Op.CONST, (), dtype.encode(number), dtype)
    if isinstance(number, float) and not math.isfinite(number):
        return Node(Op.CONST, (), float(number))
    return Node(Op.CONST, (), Fraction(number))


def truth(holds: bool, dtype: DType | None = None) -> Node:
    return Node(Op.TRUTH, (), holds, dtype)


def select(condition: Node, if_true: Operand, if_false: Operand) -> Node:
    return apply(Op.SELECT, condition, if_true, if_false)


def equal(a: Operand, b: Operand) -> Node:
    return apply(Op.EQ, a, b)


def isnan(a: Operand) -> Node:
    return apply(Op.ISNAN, a)


def minimum(a: Operand, b: Operand) -> Node:
    return apply(Op.MIN, a, b)


def maximum(a: Operand, b: Operand) -> Node:
    return apply(Op.MAX, a, b)


def apply(op: Op, *operands: Operand, value: Any = None) -> Node:
    """Build a node of its operands' type. Only folds that hold for every input, NaN included, are made."""
    dtype = None
    for operand in operands:
        if isinstance(operand, Node):
            dtype = operand.dtype
            break
    args = tuple([operand if isinstance(operand, Node) else const(operand, dtype) for operand in operands])
    if op in COMMUTATIVE:
        args = tuple(sorted(args, key=_constants_first))
    return _fold_constants(op, args) or _fold_identity(op, args) or Node(op, args, value, dtype)


def _constants_first(node: Node) -> tuple[bool, bytes]:
    return node.op not in _CONSTANTS, node.digest


_CONSTANTS = frozenset({Op.CONST, Op.TRUTH})
_ON_NUMBERS: dict[Op, Any] = {
    **ARITHMETIC,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.ISNAN: lambda number: False,
}


def _fold_constants(op: Op, args: tuple[Node, ...]) -> Node | None:
    if op not in _ON_NUMBERS or args[0].number is None or args[-1].number is None:
        return None
    numbers: list[Any] = [arg.number for arg in args]
    if any(number != number for number in numbers) or (op is Op.DIV and numbers[1] == 0):
        return None
    result = _ON_NUMBERS[op](*numbers)
    return truth(result, args[0].dtype) if op in CONDITIONS else const(result, args[0].dtype)


def _fold_identity(op: Op, args: tuple[Node, ...]) -> Node | None:
    match op, args:
        case Op.ADD, (a, b) if a.number == 0:
            return b
        case Op.SUB, (a, b) if b.number == 0:
            return a
        case Op.MUL, (a, b) if a.number in (1, -1):
            return b if a.number == 1 else -b
        case Op.DIV, (a, b) if b.number == 1:
            return a
        case ((Op.NEG | Op.NOT), (a,)) if a.op is op:
            return a.args[0]
        case ((Op.MIN | Op.MAX), (a, b)) if a is b:
            return a
        case Op.ABS, (a,) if a.op in (Op.ABS, Op.NEG):
            return abs(a.args[0])
        case Op.NOT, (a,) if a.op is Op.TRUTH:
            return truth(not a.value, a.dtype)
        case ((Op.AND | Op.OR), (a, b)) if a is b or a.op is Op.TRUTH:
            return b if a.value == (op is Op.AND) else a
        case ((Op.SELECT | Op.RARELY), (condition, a, b)) if condition.op is Op.TRUTH:
            return a if condition.value else b
    return None
