"""The operations on formulas that are not function records, under the names that libraries give them.

Operands and results are numbers: a condition travels as `select(condition, 1, 0)`.
"""

import math
import operator
from fractions import Fraction
from functools import reduce
from typing import Any

from kgen.approx import functions as fn
from kgen.errors import KgenError
from kgen.frontend.spellings import Operation, on_sequences, spelled
from kgen.ir import node as ir
from kgen.ir.function import Function
from kgen.ir.node import Node, apply, const, select
from kgen.ir.ops import Op

ZERO, ONE, HALF = const(0), const(1), const(Fraction(1, 2))


def counted(condition: Node) -> Node:
    return select(condition, ONE, ZERO)


def holds(number: Node) -> Node:
    """The condition that `number` is not 0."""
    return number.args[0] if _is_counted(number) else ~ir.equal(number, ZERO)


def _is_counted(number: Node) -> bool:
    return number.op is Op.SELECT and number.args[1:] == (ONE, ZERO)


def _arrays(names: str) -> list[str]:
    return [f"{module}.{name}" for name in names.split() for module in ("numpy", "torch")]


# Arithmetic.

spelled(*_arrays("add"))(operator.add)
spelled(*_arrays("subtract"), "torch.sub")(operator.sub)
spelled(*_arrays("multiply"), "torch.mul")(operator.mul)
spelled(*_arrays("divide true_divide"), "torch.div")(operator.truediv)
spelled(*_arrays("negative"), "torch.neg")(operator.neg)
spelled(*_arrays("abs absolute"), "numpy.fabs", "math.fabs", "sympy.Abs")(abs)
spelled(*_arrays("float_power"), "builtins.pow")(lambda x, exponent: fn.power(x, exponent))
spelled(*_arrays("square"))(lambda x: x * x)
spelled(*_arrays("reciprocal"))(lambda x: 1 / x)
spelled(*_arrays("deg2rad"), "numpy.radians", "math.radians")(lambda x: x * fn.pi() / 180)
spelled(*_arrays("rad2deg"), "numpy.degrees", "math.degrees")(lambda x: x * 180 / fn.pi())
spelled(*_arrays("zeros_like"))(lambda x, dtype=None, device=None: ZERO)
spelled(*_arrays("ones_like"))(lambda x, dtype=None, device=None: ONE)
spelled(*_arrays("full_like"))(lambda x, fill_value, dtype=None, device=None: fill_value)
spelled("math.fsum")(on_sequences(lambda terms: sum(terms, ZERO)))
spelled("numpy.polyval")(on_sequences(lambda p, x: reduce(lambda total, term: total * x + term, p)))
spelled("math.fma", "sympy.codegen.cfunctions.fma")(lambda a, b, c: a * b + c)
spelled("torch.lerp")(lambda start, end, weight: start + weight * (end - start))


@spelled(*_arrays("floor_divide"))
def floor_divide(a: Node, b: Node) -> Node:
    return fn.floor(a / b)


@spelled(*_arrays("fmod"), "math.fmod")
def _remainder_toward_zero(a: Node, b: Node) -> Node:
    size = fn.mod(abs(a), abs(b))
    return select(a < 0, -size, size)


@spelled(*_arrays("positive real"), "numpy.conjugate", "builtins.float", "sympy.re", "sympy.conjugate")
@spelled("sympy.UnevaluatedExpr", "torch.clone", "numpy.copy", "numpy.float32", "numpy.float64")
@spelled(*(f"torch.Tensor.{name}" for name in ("float", "double", "half", "bfloat16", "contiguous", "copy")))
def same(x: Node) -> Node:
    return x


@spelled("numpy.asarray", "numpy.array", "torch.as_tensor", "torch.Tensor.to", "torch.Tensor.astype")
@spelled("torch.Tensor.type", "torch.Tensor.type_as")
@on_sequences
def _converted(x: Any, dtype: Any = None, device: Any = None) -> Any:
    if not (dtype is None or isinstance(dtype, Node) or "float" in str(dtype).lower()):
        raise KgenError(f"a formula cannot convert to {dtype}. To drop the fraction, use kgen.trunc")
    return x


# Conditions.


def _comparison(relation: Operation, *names: str) -> Operation:
    def operation(a: Node, b: Node) -> Node:
        return counted(relation(a, b))

    return spelled(*names)(operation)


less = _comparison(operator.lt, *_arrays("less"), "torch.lt", "sympy.Lt")
at_most = _comparison(operator.le, *_arrays("less_equal"), "torch.le", "sympy.Le")
greater = _comparison(operator.gt, *_arrays("greater"), "torch.gt", "sympy.Gt")
at_least = _comparison(operator.ge, *_arrays("greater_equal"), "torch.ge", "sympy.Ge")
equal = _comparison(ir.equal, "numpy.equal", "torch.eq", "sympy.Eq")
equal.__doc__ = "Whether two numbers are equal. On traced values, `==` is the same."
unequal = _comparison(lambda a, b: ~ir.equal(a, b), *_arrays("not_equal"), "torch.ne", "sympy.Ne")


@spelled(*_arrays("isnan"), "math.isnan")
def isnan(x: Node) -> Node:
    """Whether x is NaN. Ask this first to handle one, since any comparison with a NaN gives NaN."""
    return counted(ir.isnan(x))


@spelled(*_arrays("isinf"), "math.isinf")
def _isinf(x: Node) -> Node:
    return select(ir.isnan(x), ZERO, equal(abs(x), const(math.inf)))


@spelled(*_arrays("isfinite"), "math.isfinite")
def _isfinite(x: Node) -> Node:
    return select(ir.isnan(x), ZERO, less(abs(x), const(math.inf)))


@spelled(*_arrays("logical_and"), "sympy.And")
def _all(*numbers: Node) -> Node:
    return counted(reduce(operator.and_, map(holds, numbers)))


@spelled(*_arrays("logical_or"), "sympy.Or")
def _any(*numbers: Node) -> Node:
    return counted(reduce(operator.or_, map(holds, numbers)))


@spelled(*_arrays("logical_not"), "sympy.Not")
def _not(number: Node) -> Node:
    return counted(~holds(number))


@spelled(*_arrays("logical_xor"), "sympy.Xor")
def _odd(*numbers: Node) -> Node:
    return counted(reduce(lambda a, b: (a & ~b) | (~a & b), map(holds, numbers)))


spelled("sympy.ITE")(lambda condition, a, b: _any(_all(condition, a), _all(_not(condition), b)))
spelled("sympy.Implies")(lambda a, b: _any(_not(a), b))
spelled("sympy.Equivalent")(lambda *numbers: _any(_all(*numbers), _not(_any(*numbers))))


def _bitwise(logical: Operation, name: str) -> Operation:
    def operation(*numbers: Node) -> Any:
        if not all(_is_counted(number) or number in (ZERO, ONE) for number in numbers):
            raise KgenError("& | ^ ~ take conditions, and bind more tightly than <. Write (x > 0) & (x < 1)")
        return logical(*numbers)

    return spelled(*_arrays(name))(operation)


both = _bitwise(_all, "bitwise_and")
either = _bitwise(_any, "bitwise_or")
one_of = _bitwise(_odd, "bitwise_xor")
invert = _bitwise(_not, "bitwise_not")


# Conditionals.


@spelled(*_arrays("where"), "jax.lax.select")
def where(condition: Node, if_true: Node, if_false: Node) -> Node:
    """`if_true` where the condition holds, else `if_false`. The other arm leaves no trace."""
    return select(holds(condition), if_true, if_false)


spelled("torch.Tensor.where")(lambda x, condition, other: where(condition, x, other))
spelled("torch.masked_fill")(lambda x, mask, value: where(mask, value, x))


@spelled("numpy.select")
@on_sequences
def first_match(condlist: tuple[Node, ...], choicelist: tuple[Node, ...], default: Node = ZERO) -> Node:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@spelled(*_arrays("maximum"))
def maximum(a: Node, b: Node) -> Node:
    """The greater of two numbers, or NaN if either is. At a tie each has half the slope."""
    return ir.maximum(a, b)


@spelled(*_arrays("minimum"))
def minimum(a: Node, b: Node) -> Node:
    """The lesser of two numbers, or NaN if either is. At a tie each has half the slope."""
    return ir.minimum(a, b)


def _extreme(pick: Operation, name: str) -> None:
    def of_tensors(a: Node, other: Node) -> Any:
        return pick(a, other)

    @on_sequences
    def of_any_number(*numbers: Any) -> Any:
        return reduce(pick, numbers[0] if len(numbers) == 1 else numbers)

    spelled(f"builtins.{name}", f"sympy.{name.title()}")(of_any_number)
    spelled(f"torch.{name}", f"jax.lax.{name}")(of_tensors)
    spelled(*_arrays(f"f{name}"))(lambda a, b: select(ir.isnan(a), b, select(ir.isnan(b), a, pick(a, b))))


_extreme(maximum, "max")
_extreme(minimum, "min")


@spelled("torch.Tensor.max", "torch.Tensor.min")
def _reduction(*operands: Node, **options: Node) -> Node:
    raise KgenError(
        "x.max() and x.min() reduce, and formulas are elementwise. Use kgen.maximum or kgen.minimum"
    )


@spelled("torch.clamp", "torch.clip")
def clip(x: Node, min: Node | None = None, max: Node | None = None) -> Node:
    """x held between two bounds, either of which may be None. The slope at a bound is 1."""
    capped = x if max is None else select(x > max, max, x)
    # Where the bounds cross, the upper one wins, as in NumPy and PyTorch.
    return capped if min is None else select(x < min, min if max is None else clip(min, None, max), capped)


@spelled("numpy.clip")
def _numpy_clip(x: Node, a_min: Node | None = None, a_max: Node | None = None, **bounds: Node) -> Node:
    return clip(x, **({"min": a_min, "max": a_max} | bounds))


spelled("torch.clamp_min")(lambda x, min: clip(x, min))
spelled("torch.clamp_max")(lambda x, max: clip(x, None, max))


@spelled(*_arrays("heaviside"), "sympy.Heaviside")
def _step(x: Node, at_zero: Node = HALF) -> Node:
    if at_zero in (ZERO, ONE):
        return counted(x > 0 if at_zero is ZERO else x >= 0)
    return select(x < 0, ZERO, select(x > 0, ONE, at_zero))


@spelled("torch.detach", "jax.lax.stop_gradient")
def detach(x: Node) -> Node:
    """The value of x, with no derivative."""
    return apply(Op.DETACH, x)


# The function records, and what is made of them.


def _register(record: Function) -> None:
    def operation(*operands: Node) -> Node:
        if len(operands) != record.arity or not all(isinstance(operand, Node) for operand in operands):
            raise TypeError(f"{record.name} takes {record.arity} numbers")
        return record(*operands)

    spelled(*record.spellings, f"torch.{record.name}")(operation)


for _record in fn.FUNCTIONS.values():
    _register(_record)

spelled("builtins.int")(fn.trunc)
spelled(*_arrays("logaddexp"))(lambda a, b: b + fn.softplus(a - b))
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


spelled(*_arrays("sinc"))(lambda x: _sinc(fn.pi() * x))


@spelled("math.log", "sympy.log")
def _logarithm(x: Node, base: Node | None = None) -> Node:
    return fn.log(x) if base is None else fn.log(x) / fn.log(base)


@spelled("math.hypot")
def _norm(first: Node, *others: Node) -> Node:
    return reduce(fn.hypot, others, first) if others else abs(first)


@spelled(*_arrays("round"), "numpy.around", "builtins.round")
def rounded(x: Node, decimals: Node | None = None) -> Node:
    if decimals is None or decimals is ZERO:
        return fn.round(x)
    scale = fn.power(10, decimals)
    return fn.round(x * scale) / scale


def unsupported(name: str) -> KgenError:
    names = sorted({*fn.FUNCTIONS, *CONDITIONALS, "abs"} - {"pi"})
    return KgenError(f"calls {name}, which kgen cannot compile. Supported functions: {' '.join(names)}")


CONDITIONALS: dict[str, Operation] = {
    "where": where,
    "maximum": maximum,
    "minimum": minimum,
    "clip": clip,
    "equal": equal,
    "isnan": isnan,
    "detach": detach,
}
