"""The other elementwise functions of math, NumPy, SciPy, SymPy and the frameworks, as formulas."""

import operator
from functools import reduce
from itertools import pairwise
from typing import Any

from kgen import functions as fn
from kgen.frontend.spellings import in_arrays, on_sequences, spelled
from kgen.frontend.traced_types import limit
from kgen.frontend.vocabulary import HALF, ONE, ZERO, clip, counted, first_match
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

spelled("numpy.add")(operator.add)
spelled("numpy.subtract")(operator.sub)
spelled("torch.add")(lambda a, other, *, alpha=ONE: a + alpha * other)
spelled("torch.sub", "torch.subtract")(lambda a, other, *, alpha=ONE: a - alpha * other)
spelled("torch.rsub")(lambda a, other, *, alpha=ONE: other - alpha * a)
spelled("torch.addcmul")(lambda a, tensor1, tensor2, *, value=ONE: a + value * tensor1 * tensor2)
spelled("torch.addcdiv")(lambda a, tensor1, tensor2, *, value=ONE: a + value * tensor1 / tensor2)
spelled(*in_arrays("multiply"), "torch.mul")(operator.mul)
spelled(*in_arrays("true_divide"), "numpy.divide")(operator.truediv)
spelled(*in_arrays("negative"), "torch.neg")(operator.neg)
spelled(*in_arrays("abs absolute"), "numpy.fabs", "math.fabs", "sympy.Abs")(abs)
spelled(*in_arrays("square"))(lambda x: x * x)
spelled(*in_arrays("reciprocal"))(lambda x: 1 / x)
spelled(*in_arrays("deg2rad"), "numpy.radians", "math.radians")(lambda x: x * fn.pi() / 180)
spelled(*in_arrays("rad2deg"), "numpy.degrees", "math.degrees")(lambda x: x * 180 / fn.pi())
spelled(*in_arrays("zeros_like empty_like"), "torch.Tensor.zero")(lambda x, dtype=None, **placement: ZERO)
spelled(*in_arrays("ones_like"))(lambda x, dtype=None, **placement: ONE)
spelled(*in_arrays("full_like"))(lambda x, fill_value, dtype=None, **placement: fill_value)
spelled("torch.fill")(lambda x, value: value)
spelled("torch.Tensor.copy")(lambda x, source=None: source or x)  # NumPy's method, and PyTorch's `copy_`
spelled(*(f"torch.Tensor.{name}_as" for name in ("view", "expand", "reshape")))(lambda x, other: x)
spelled(*in_arrays("stack"))(on_sequences(lambda arrays, axis=ZERO, dim=ZERO: arrays))
spelled("torch.sgn")(fn.sign)
spelled("jax.nn.hard_tanh")(lambda x: clip(x, -ONE, ONE))
spelled("math.fsum")(on_sequences(lambda terms: sum(terms, ZERO)))
spelled("numpy.polyval")(on_sequences(lambda p, x: reduce(lambda total, term: total * x + term, p)))
spelled("math.fma", "sympy.codegen.cfunctions.fma")(lambda a, b, c: a * b + c)
spelled("torch.lerp")(lambda start, end, weight: start + weight * (end - start))
spelled("builtins.int")(fn.trunc)
spelled(*in_arrays("logaddexp"))(lambda a, b: b + fn.softplus(a - b))
spelled("scipy.special.log_expit")(lambda x: -fn.softplus(-x))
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


@spelled("torch.div", "torch.divide")
def _quotient(a: Node, other: Node, rounding_mode: str | None = None) -> Node:
    if rounding_mode not in (None, "floor", "trunc"):
        raise TypeError(f"rounding_mode={rounding_mode!r}")
    return fn.FUNCTIONS[rounding_mode](a / other) if rounding_mode else a / other


@spelled("scipy.special.logit", "torch.logit")
def _logit(p: Node, eps: Node | None = None) -> Node:
    p = p if eps is None else clip(p, eps, 1 - eps)
    return fn.log(p / (1 - p))


@spelled("torch.nan_to_num")
def _finite(x: Node, nan: Node | None = None, posinf: Node | None = None, neginf: Node | None = None) -> Node:
    largest = limit("max")
    bounded = select(x > largest, posinf or largest, select(x < -largest, neginf or -largest, x))
    return select(ir.isnan(x), nan or ZERO, bounded)


@spelled("numpy.nan_to_num")
def _numpy_finite(x: Node, copy: Node = ONE, *replacements: Node, **named: Node) -> Node:
    if copy is not ONE:
        raise TypeError("copy=False")
    return _finite(x, *replacements, **named)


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
