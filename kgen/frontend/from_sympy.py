"""SymPy expressions, read into formulas. SymPy's own traversals recurse, so none is used."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import sympy

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.frontend import sympy_functions
from kgen.frontend import vocabulary as v
from kgen.frontend.constants import exactly
from kgen.frontend.definition import Definition
from kgen.frontend.spellings import Operation, operation_of
from kgen.frontend.sympy_arguments import VARIABLES, named_arguments
from kgen.frontend.sympy_floats import float_constant, offset_by, scaled_exp
from kgen.ir.node import Node, const, var
from kgen.ir.ops import Op

_ATOMS: dict[Any, Node] = {
    sympy.pi: fn.pi(),
    sympy.E: fn.exp(1),
    sympy.oo: const(math.inf),
    -sympy.oo: const(-math.inf),
    sympy.nan: const(math.nan),
    sympy.true: v.ONE,
    sympy.false: v.ZERO,
}
_OWN: dict[Any, Operation] = {sympy_functions.detach: v.detach, sympy_functions.isnan: v.isnan}


def define_sympy(source: Any, args: Any, name: str, sizes: Any) -> Definition:
    if isinstance(source, sympy.Lambda):
        source, args = source.expr, source.variables if args is None else args
    if isinstance(source, sympy.NDimArray):
        source = sympy.flatten(source)
    several = isinstance(source, list | tuple | sympy.Tuple | sympy.MatrixBase)
    expressions = [_sympified(item) for item in (source if several else [source])]
    if not expressions:
        raise KgenError("has no results")
    free = [part for part in _walk(expressions) if isinstance(part, VARIABLES)]
    if args is None and len(set(free)) == 1 and isinstance(free[0], sympy.Derivative):
        _refuse_variable(free[0])
    arguments, vectors = named_arguments(free, args, sizes, name)
    formulas = from_sympy(expressions, {symbol: var(argument) for argument, symbol in arguments.items()})
    return Definition(name, None, tuple(arguments), {}, tuple(formulas), several, arguments, vectors)


def from_sympy(expressions: Sequence[Any], bound: Mapping[Any, Node]) -> list[Node]:
    """The formulas of expressions whose variables are the keys of `bound`."""
    nodes: dict[int, Node] = {}
    for expression in _walk(expressions):
        if isinstance(expression, VARIABLES):
            nodes[id(expression)] = bound.get(expression) or _refuse_variable(expression)
        elif not isinstance(expression, sympy.Tuple):
            nodes[id(expression)] = _convert(expression, lambda part: nodes[id(part)])
    return [nodes[id(expression)] for expression in expressions]


def call_sympy(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    """Call any SymPy function on formulas, alone or in tuples, by way of a symbol for each."""
    bound: dict[Any, Node] = {}

    def symbolic(operand: Any) -> Any:
        if not isinstance(operand, Node):
            return tuple(map(symbolic, operand)) if isinstance(operand, tuple) else operand
        if isinstance(operand.number, Fraction):
            return sympy.Rational(operand.number)
        symbol = sympy.Symbol(f"_{operand.digest.hex()}")
        bound[symbol] = operand
        return symbol

    result = function(*symbolic(operands), **options)
    if isinstance(result, sympy.MatrixBase):
        return tuple(from_sympy(list(result), bound))
    return from_sympy([_sympified(result)], bound)[0]


def _sympified(item: Any) -> Any:
    if isinstance(item, sympy.Poly):
        return item.as_expr()
    if isinstance(item, int | float | Fraction):
        return sympy.sympify(item)
    if not isinstance(item, sympy.Basic) or isinstance(item, sympy.Tuple) or item.is_Matrix:
        raise KgenError(f"has a {type(item).__name__} where a SymPy expression of one number belongs")
    return item


def _walk(expressions: Sequence[Any]) -> Iterator[Any]:
    """Each object once, operands first. By identity, because comparing deep expressions recurses."""
    seen: set[int] = set()
    stack = [(expression, False) for expression in expressions]
    while stack:
        expression, finished = stack.pop()
        if finished:
            yield expression
        elif id(expression) not in seen:
            seen.add(id(expression))
            stack.append((expression, True))
            if not isinstance(expression, VARIABLES):
                _check_known(expression)
                stack += [(arg, False) for arg in expression.args]


def _check_known(expression: Any) -> None:
    kind = type(expression)
    structural = (
        sympy.Atom,
        sympy.logic.boolalg.BooleanAtom,
        sympy.Add,
        sympy.Mul,
        sympy.Pow,
        sympy.Piecewise,
    )
    if kind is sympy.functions.elementary.piecewise.ExprCondPair or isinstance(expression, structural):
        return
    if isinstance(expression, sympy.Sum | sympy.Product | sympy.Integral | sympy.Limit | sympy.Subs):
        raise KgenError(f"has an unevaluated {kind.__name__}. Call .doit() on the expression first")
    if isinstance(expression, sympy.im | sympy.arg):
        raise KgenError(f"has sympy.{kind.__name__}, and formulas are real. Make the symbols with real=True")
    if kind not in _OWN and not operation_of(kind):
        raise v.unsupported(f"sympy.{kind.__name__}")


def _refuse_variable(variable: Any) -> Node:
    if isinstance(variable, sympy.Derivative):
        raise KgenError(f"has the unevaluated {variable}. Call .doit() on the expression, or use f.grad")
    raise KgenError(
        f"has the unbound symbol {variable}. Make it an argument, or substitute a value. "
        "Symbols of one name differ if their assumptions do, such as real=True"
    )


def _convert(expression: Any, node: Callable[[Any], Node]) -> Node:
    if not expression.args:
        return _atom(expression)
    if expression.is_Add:
        return _sum(expression.args, node)
    if expression.is_Mul or expression.is_Pow:
        return _product(expression.args if expression.is_Mul else [expression], node)
    if expression.is_Piecewise:
        arms, conditions = zip(*(map(node, pair.args) for pair in expression.args), strict=True)
        return v.first_match(conditions, arms, const(math.nan))
    if (
        isinstance(expression, sympy.Eq)
        and isinstance(expression.lhs, sympy_functions.isnan)
        and expression.rhs == 1
    ):
        return node(expression.lhs)
    operation = _OWN.get(type(expression)) or operation_of(type(expression))
    assert operation
    result: Node = operation(*map(node, expression.args))
    return result


def _atom(atom: Any) -> Node:
    if atom.is_Rational:
        return exactly(Fraction(int(atom.p), int(atom.q)))
    if atom.is_Float:
        return float_constant(atom)
    if atom in _ATOMS:
        return _ATOMS[atom]
    if atom.is_NumberSymbol:
        return float_constant(atom.evalf(60))
    if atom is sympy.zoo:
        raise KgenError("has zoo, SymPy's complex infinity. Look for a division by zero, or log(0)")
    if atom is sympy.I:
        raise KgenError("is complex, and formulas are real. Compute its two parts as two results")
    raise KgenError(f"has {atom}, which is not a real number")


def _sum(terms: Sequence[Any], node: Callable[[Any], Node]) -> Node:
    """SymPy has no subtraction, and puts the constant first."""
    if len(terms) == 2 and terms[0].is_Float and terms[1].is_Mul and terms[1].args[0].is_Float:
        return offset_by(node(terms[1]), node(terms[0]))
    signed = [_signed(node(term)) for term in terms]
    signed.sort(key=lambda term: (term[0], term[1].op is Op.CONST))
    total = -signed[0][1] if signed[0][0] else signed[0][1]
    for negative, size in signed[1:]:
        total = total - size if negative else total + size
    return total


def _signed(term: Node) -> tuple[bool, Node]:
    if term.op is Op.NEG or (term.number or 0) < 0:
        return True, -term
    if term.op is Op.MUL and (term.args[0].number or 0) < 0:
        return True, -term.args[0] * term.args[1]
    return False, term


def _product(factors: Sequence[Any], node: Callable[[Any], Node]) -> Node:
    """SymPy has no division, and no square root."""
    scale, above, below = v.ONE, [], []
    for factor in factors:
        if factor.is_Number:
            scale *= node(factor)
        elif not factor.is_Pow:
            above.append(node(factor))
        elif (node(factor.exp).number or 0) < 0 and factor.exp.is_finite:
            below.append(_power(node(factor.base), -node(factor.exp)))
        else:
            above.append(_power(node(factor.base), node(factor.exp)))
    exponentials = [place for place, factor in enumerate(above) if factor.value is fn.exp]
    if exponentials and factors[0].is_Float and isinstance(scale.number, Fraction) and scale.number:
        restored = scaled_exp(abs(scale.number), above[exponentials[0]].args[0])
        if restored:
            above[exponentials[0]], scale = restored, scale / abs(scale)
    if not above and not (below and scale.number == -1):
        above, scale = [scale], v.ONE
    product: Node = reduce(operator.mul, above, v.ONE) / reduce(operator.mul, below, v.ONE)
    return scale * product


def _power(base: Node, exponent: Node) -> Node:
    if exponent is v.HALF:
        return fn.sqrt(base)
    return base if exponent is v.ONE else v.power(base, exponent)
