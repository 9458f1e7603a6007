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

    __slots__ = ("__weakref__", "args", "digest", "dtype", "op", "value", "variables")
    op: Op
    args: tuple[Node, ...]
    value: Any
    dtype: DType | None
    digest: bytes
    variables: frozenset[str]

    def __new__(
        cls, op: Op, args: tuple[Node, ...] = (), value: Any = None, dtype: DType | None = None
    ) -> Node:
        # Hexadecimal, because Python refuses to print very long integers in decimal.
        payload = f"{value.numerator:x}/{value.denominator:x}" if type(value) is Fraction else repr(value)
        header = f"{op.name} {dtype} {len(args)} {payload}".encode()
        digest = blake2b(b"".join([header, *[arg.digest for arg in args]]), digest_size=16).digest()
        with _interning:
            node = _interned.get(digest)
            if node is None:
                node = super().__new__(cls)
                node.op, node.args, node.value, node.dtype, node.digest = op, args, value, dtype, digest
                node.variables = frozenset([value]) if op is Op.VAR else _variables_of(args)
                _interned[digest] = node
        return node

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.digest.hex()[:6]}{'' if self.value is None else f' {self.value!r}'}>"

    @property
    def jumps(self) -> bool:
        """Whether it calls a function that has jumps, such as floor."""
        return self.op is Op.CALL and self.value.jumps

    @property
    def is_condition(self) -> bool:
        return self.op in CONDITIONS or (self.op is Op.CONVERT and self.args[0].is_condition)

    @property
    def number(self) -> Fraction | float | None:
        """A constant's value, and None for any other node."""
        if self.op is not Op.CONST:
            return None
        number: Fraction | float = self.dtype.decode(self.value) if self.dtype else self.value
        return number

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
    dtype = next((operand.dtype for operand in operands if isinstance(operand, Node)), None)
    args = tuple(operand if isinstance(operand, Node) else const(operand, dtype) for operand in operands)
    if op in COMMUTATIVE:
        args = tuple(sorted(args, key=lambda arg: (arg.op not in (Op.CONST, Op.TRUTH), arg.digest)))
    return _fold_constants(op, args) or _fold_identity(op, args) or Node(op, args, value, dtype)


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
    if op not in _ON_NUMBERS or any(arg.op is not Op.CONST for arg in args):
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
