"""Formulas, written as SymPy expressions."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from importlib import import_module
from typing import Any

import sympy
from sympy.functions.elementary.piecewise import ExprCondPair

from kgen import functions as fn
from kgen.frontend import sympy_functions
from kgen.frontend.constants import is_short
from kgen.functions import special
from kgen.ir.function import Function
from kgen.ir.graph import rewrite, walk
from kgen.ir.node import Node, const
from kgen.ir.ops import Op

# SymPy tidies an expression as it is built, recursively and with no regard for shared parts. One that has
# more nodes than this, counted as a tree, is built as it stands.
_TIDY_SIZE = 150

_CLASSES: dict[Op, Any] = {
    Op.ADD: sympy.Add,
    Op.MUL: sympy.Mul,
    Op.ABS: sympy.Abs,
    Op.MIN: sympy.Min,
    Op.MAX: sympy.Max,
    Op.LT: sympy.Lt,
    Op.LE: sympy.Le,
    Op.EQ: sympy.Eq,
    Op.AND: sympy.And,
    Op.OR: sympy.Or,
    Op.NOT: sympy.Not,
    Op.DETACH: sympy_functions.detach,
}
# A record's own definition is written to be stable in floats. These are written to be read.
_TEXTBOOK: dict[Function, Callable[..., Node]] = {
    fn.sigmoid: lambda x: 1 / (1 + fn.exp(-x)),
    fn.softplus: lambda x: fn.log(1 + fn.exp(x)),
    fn.cbrt: lambda x: fn.sign(x) * fn.power(abs(x), Fraction(1, 3)),
    special.i0e: lambda x: fn.exp(-abs(x)) * special.i0(x),
    special.i1e: lambda x: fn.exp(-abs(x)) * special.i1(x),
    special.k0e: lambda x: fn.exp(x) * special.k0(x),
    special.k1e: lambda x: fn.exp(x) * special.k1(x),
    special.log_ndtr: lambda x: fn.log(special.ndtr(x)),
    special.ndtri: lambda p: fn.sqrt(2) * special.erfinv(2 * p - 1),
    special.wrightomega: lambda x: special.lambertw(fn.exp(x)),
}
# Records that are one order of a family, which SymPy takes as a first argument.
_ORDERS: dict[Function, tuple[Any, int]] = {
    record: (getattr(sympy, name), order)
    for name, family in {"polygamma": special.POLYGAMMAS, **special.BESSELS}.items()
    for order, record in enumerate(family)
}


def expressions_of(formulas: Sequence[Node], known: Mapping[Node, Any]) -> list[Any]:
    """`known` gives the expressions of some nodes. Any other variable becomes a plain symbol."""
    formulas = [_in_sympys_functions(formula) for formula in formulas]
    nodes = walk(formulas, stop=known.__contains__)
    uses = Counter([*formulas, *(arg for node in nodes for arg in node.args)])
    # A run of sums is one Add, and a run of `elif`s one Piecewise.
    inner = {arg for node in nodes for arg in _continuations(node) if uses[arg] == 1}
    built = dict(known)
    sizes: dict[Node, int] = {}
    piecewise: set[Node] = set()
    for node in nodes:
        sizes[node] = min(1 + sum(sizes.get(arg, 1) for arg in node.args), _TIDY_SIZE)
        if node.op is Op.SELECT or not piecewise.isdisjoint(node.args):
            piecewise.add(node)
            if node.is_condition:  # SymPy would multiply its cases out
                sizes[node] = _TIDY_SIZE
        if node not in built and node not in inner:
            operands = [built[operand] for operand in _operands(node, inner)]
            built[node] = _expression(node, operands, sizes[node] < _TIDY_SIZE)
            if sizes[node] < _TIDY_SIZE and _turns_complex(built[node], operands):
                built[node], sizes[node] = _expression(node, operands, False), _TIDY_SIZE
            hash(built[node])  # SymPy keeps the hash, so that hashing a deep expression need not recurse
    return [built[formula] for formula in formulas]


def _turns_complex(expression: Any, operands: list[Any]) -> bool:
    """SymPy makes `zoo` of x/0 and log(0), and `I` of sqrt(-1). To a formula they are infinite, and NaN."""
    unreal = sympy.zoo, sympy.I
    return expression.has(*unreal) and not any(operand.has(*unreal) for operand in operands)


def _class_of(function: Function) -> Any:
    if function is fn.pi:
        return sympy.pi
    if function in _ORDERS:
        return _ORDERS[function][0]
    for spelling in function.spellings:
        module, _, name = spelling.rpartition(".")
        if module.startswith("sympy"):
            return getattr(import_module(module), name)
    return None


def _in_sympys_functions(formula: Node) -> Node:
    def defined(node: Node) -> Node | None:
        if node.op is Op.CALL and _class_of(node.value) is None:
            return (_TEXTBOOK.get(node.value) or node.value.definition)(*node.args)
        return None

    while (rewritten := rewrite(formula, defined)) is not formula:
        formula = rewritten
    return formula


def _continuations(node: Node) -> list[Node]:
    candidates = node.args if node.op is Op.ADD else node.args[2:] if node.op is Op.SELECT else ()
    return [arg for arg in candidates if arg.op is node.op]


def _operands(node: Node, inner: set[Node]) -> list[Node]:
    operands, stack = [], list(reversed(node.args))
    while stack:
        operand = stack.pop()
        if operand in inner:
            stack += reversed(operand.args)
        else:
            operands.append(operand)
    return operands


def _expression(node: Node, operands: list[Any], tidy: bool) -> Any:
    match node.op:
        case Op.VAR:
            return sympy.Symbol(node.value)
        case Op.TRUTH:
            return sympy.sympify(node.value)
        case Op.CONST:
            return _number(node.value)
    if tidy and not (node.value is fn.power and not -1000 < (node.args[1].number or 0) < 1000):
        try:
            return _compound(node, operands, True)
        except (TypeError, ValueError, ZeroDivisionError):
            pass  # SymPy refuses to evaluate what is NaN to us, such as `x < nan` and `Mod(x, 0)`
    return _compound(node, operands, False)


def _number(number: Fraction | float) -> Any:
    if isinstance(number, float):
        return sympy.sympify(number)
    # A Float would set SymPy rounding, so only a double with no short form is shown as one.
    is_double = abs(number) < 2**1023 and const(float(number)).value == number
    return (
        sympy.Float(float(number))
        if is_double and not is_short(number) and number.denominator > 1 << 20
        else sympy.Rational(number)
    )


def _compound(node: Node, operands: list[Any], evaluate: bool) -> Any:
    def raw(kind: Any, *args: Any) -> Any:
        """Even with evaluate=False, some constructors look through the whole expression."""
        if evaluate:
            return kind(*args)
        if kind in (sympy.Add, sympy.Mul, sympy.Pow):
            return kind(*args, evaluate=False)
        if kind is sympy.sqrt:
            return raw(sympy.Pow, *args, sympy.S.Half)
        made = sympy.Basic.__new__(kind, *args)
        if issubclass(kind, sympy.core.operations.LatticeOp):
            made._argset = frozenset(args)
        return made

    match node.op:
        case Op.NEG:
            return raw(sympy.Mul, sympy.S.NegativeOne, *operands)
        case Op.SUB:
            return raw(sympy.Add, operands[0], raw(sympy.Mul, sympy.S.NegativeOne, operands[1]))
        case Op.DIV:
            return raw(sympy.Mul, operands[0], raw(sympy.Pow, operands[1], sympy.S.NegativeOne))
        case Op.ISNAN:
            return raw(sympy.Eq, raw(sympy_functions.isnan, *operands), sympy.S.One)
        case Op.SELECT:
            conditions, arms = [*operands[:-1:2], sympy.true], [*operands[1::2], operands[-1]]
            return raw(
                sympy.Piecewise, *(raw(ExprCondPair, *pair) for pair in zip(arms, conditions, strict=True))
            )
        case Op.LT | Op.LE if operands[0].is_Number:
            return raw(sympy.Gt if node.op is Op.LT else sympy.Ge, *reversed(operands))
        case Op.EQ if operands[0].is_Number:
            return raw(sympy.Eq, *reversed(operands))
        case Op.CALL if node.value in _ORDERS:
            return raw(_class_of(node.value), sympy.Integer(_ORDERS[node.value][1]), *operands)
        case Op.CALL:
            return raw(_class_of(node.value), *operands) if operands else _class_of(node.value)
    return raw(_CLASSES[node.op], *operands)
