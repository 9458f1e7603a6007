"""The other elementwise functions of math, NumPy, SciPy, SymPy and the frameworks, as formulas."""

import operator
import re
from functools import partial, reduce
from itertools import pairwise
from typing import Any

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.frontend.spellings import in_arrays, on_sequences, spelled
from kgen.frontend.vocabulary import HALF, ONE, ZERO, counted, first_match, is_counted
from kgen.ir import node as ir
from kgen.ir.function import Function
from kgen.ir.node import Node, select


def _register(record: Function) -> None:
    def operation(*operands: Node) -> Node:
        if len(operands) != record.arity or not all(isinstance(operand, Node) for operand in operands):
            raise TypeError(f"{record.name} takes {record.arity} numbers")
        return record(*operands)

    # The vocabulary has a fuller form of some, such as round with its number of decimals.
    spelled(*record.spellings, f"torch.{record.name}", replace=False)(operation)


for _record in fn.FUNCTIONS.values():
    _register(_record)

spelled(*in_arrays("add"))(operator.add)
spelled(*in_arrays("subtract"), "torch.sub")(operator.sub)
spelled(*in_arrays("multiply"), "torch.mul")(operator.mul)
spelled(*in_arrays("divide true_divide"), "torch.div")(operator.truediv)
spelled(*in_arrays("negative"), "torch.neg")(operator.neg)
spelled(*in_arrays("abs absolute"), "numpy.fabs", "math.fabs", "sympy.Abs")(abs)
spelled(*in_arrays("square"))(lambda x: x * x)
spelled(*in_arrays("reciprocal"))(lambda x: 1 / x)
spelled(*in_arrays("deg2rad"), "numpy.radians", "math.radians")(lambda x: x * fn.pi() / 180)
spelled(*in_arrays("rad2deg"), "numpy.degrees", "math.degrees")(lambda x: x * 180 / fn.pi())
spelled(*in_arrays("zeros_like"))(lambda x, dtype=None, device=None: ZERO)
spelled(*in_arrays("ones_like"))(lambda x, dtype=None, device=None: ONE)
spelled(*in_arrays("full_like"))(lambda x, fill_value, dtype=None, device=None: fill_value)
spelled("math.fsum")(on_sequences(lambda terms: sum(terms, ZERO)))
spelled("numpy.polyval")(on_sequences(lambda p, x: reduce(lambda total, term: total * x + term, p)))
spelled("math.fma", "sympy.codegen.cfunctions.fma")(lambda a, b, c: a * b + c)
spelled("torch.lerp")(lambda start, end, weight: start + weight * (end - start))
spelled("builtins.int")(fn.trunc)
spelled(*in_arrays("logaddexp"))(lambda a, b: b + fn.softplus(a - b))
spelled("scipy.special.logit", "torch.logit")(lambda p: fn.log(p / (1 - p)))
spelled("scipy.special.log_expit")(lambda x: -fn.softplus(-x))
spelled("scipy.special.ndtr")(lambda x: fn.erfc(-x / fn.sqrt(2)) / 2)
spelled("scipy.special.xlogy", "torch.xlogy")(lambda x, y: select(ir.equal(x, 0), ZERO, x * fn.log(y)))
spelled("scipy.special.exprel")(lambda x: select(ir.equal(x, 0), ONE, fn.expm1(x) / x))
spelled("sympy.frac")(lambda x: fn.mod(x, 1))
spelled("torch.frac")(lambda x: x - fn.trunc(x))
spelled("sympy.cot")(lambda x: 1 / fn.tan(x))
spelled("sympy.sec")(lambda x: 1 / fn.cos(x))
spelled("sympy.csc")(lambda x: 1 / fn.sin(x))
spelled("sympy.csch")(lambda x: 1 / fn.sinh(x))
spelled("sympy.acot")(lambda x: fn.atan(1 / x))
spelled("sympy.asec")(lambda x: fn.acos(1 / x))
spelled("sympy.acsc")(lambda x: fn.asin(1 / x))
spelled("sympy.acoth")(lambda x: fn.atanh(1 / x))
spelled("sympy.asech")(lambda x: fn.acosh(1 / x))
spelled("sympy.acsch")(lambda x: fn.asinh(1 / x))


@spelled("sympy.sinc")
def _sinc(x: Node) -> Node:
    return select(ir.equal(x, 0), ONE, fn.sin(x) / x)


spelled(*in_arrays("sinc"))(lambda x: _sinc(fn.pi() * x))


@spelled("math.log", "sympy.log")
def _logarithm(x: Node, base: Node | None = None) -> Node:
    return fn.log(x) if base is None else fn.log(x) / fn.log(base)


@spelled("math.hypot")
def _norm(first: Node, *others: Node) -> Node:
    return reduce(fn.hypot, others, first) if others else abs(first)


@spelled(*in_arrays("fmod"), "math.fmod")
def _remainder_toward_zero(a: Node, b: Node) -> Node:
    size = fn.mod(abs(a), abs(b))
    return select(a < 0, -size, size)


@spelled(*in_arrays("heaviside"), "sympy.Heaviside")
def _step(x: Node, at_zero: Node = HALF) -> Node:
    if at_zero in (ZERO, ONE):
        return counted(x > 0 if at_zero is ZERO else x >= 0)
    return select(x < 0, ZERO, select(x > 0, ONE, at_zero))


@spelled("numpy.asarray", "numpy.array", "torch.as_tensor", "torch.Tensor.to", "torch.Tensor.astype")
@spelled(*in_arrays("stack"), "torch.Tensor.type", "torch.Tensor.type_as")
@on_sequences
def _converted(x: Any, dtype: Any = None, device: Any = None) -> Any:
    if dtype is None or isinstance(dtype, Node) or re.search("float|cpu", str(dtype).lower()):
        return x
    if isinstance(x, Node) and is_counted(x):  # every type holds 0 and 1
        return x
    raise KgenError(f"a formula cannot convert to {dtype}. To drop the fraction, use kgen.trunc")


for _type in ("int", "long", "bool"):
    spelled(f"torch.Tensor.{_type}")(partial(_converted, dtype=_type))


@spelled("numpy.piecewise")
@on_sequences
def _piecewise(x: Node, condlist: Any, funclist: tuple[Any, ...]) -> Node:
    """The last condition that holds wins, and a piece with no condition is the default."""
    conditions = condlist if isinstance(condlist, tuple) else (condlist,)
    arms = tuple(piece(x) if callable(piece) else piece for piece in funclist)
    return first_match(conditions[::-1], arms[: len(conditions)][::-1], *arms[len(conditions) :])


@spelled("numpy.interp")
@on_sequences
def _interpolate(x: Node, xp: tuple[Node, ...], fp: tuple[Node, ...]) -> Node:
    lines = [
        y0 + (y1 - y0) / (x1 - x0) * (x - x0) for (x0, y0), (x1, y1) in pairwise(zip(xp, fp, strict=True))
    ]
    return first_match(tuple(counted(x < knot) for knot in xp), (fp[0], *lines), fp[-1])
