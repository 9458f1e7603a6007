"""The DSL's operators and conditionals, as operations on formulas, under the names that libraries give them.

Operands and results are numbers: a condition travels as `select(condition, 1, 0)`.
"""

import math
import operator
import sys
from fractions import Fraction
from functools import reduce
from typing import Any

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.frontend.spellings import Operation, in_arrays, on_sequences, spelled
from kgen.ir import node as ir
from kgen.ir.node import Node, apply, const, select
from kgen.ir.ops import Op

ZERO, ONE, HALF = const(0), const(1), const(Fraction(1, 2))
_E = (fn.exp(1), const(math.e))


def counted(condition: Node) -> Node:
    return select(condition, ONE, ZERO)


def holds(number: Node) -> Node:
    """The condition that `number` is not 0."""
    return number.args[0] if is_counted(number) else ~ir.equal(number, ZERO)


def is_counted(number: Node) -> bool:
    return number.op is Op.SELECT and number.args[1:] == (ONE, ZERO)


# Arithmetic.


@spelled(*in_arrays("floor_divide"))
def floor_divide(a: Node, b: Node) -> Node:
    """Over an infinity, a finite number's quotient is just short of 0."""
    is_just_below = ((b >= math.inf) & (a < 0)) | ((b <= -math.inf) & (a > 0))
    return select(is_just_below & (abs(a) < math.inf), -1, fn.floor(a / b))


@spelled(*in_arrays("positive real"), "numpy.conjugate", "builtins.float", "sympy.re", "sympy.conjugate")
@spelled("sympy.UnevaluatedExpr", "torch.clone", "numpy.copy", "torch.Tensor.contiguous")
def same(x: Node) -> Node:
    return x


@spelled(*in_arrays("round"), "numpy.around", "builtins.round")
def rounded(x: Node, decimals: Node | None = None) -> Node:
    if decimals is None or decimals is ZERO:
        return fn.round(x)
    scale = fn.power(10, decimals)
    return fn.round(x * scale) / scale


@spelled(*in_arrays("float_power pow"), "numpy.power", "math.pow", "builtins.pow")
def power(base: Node, exponent: Node) -> Node:
    return fn.exp(exponent) if base in _E else fn.power(base, exponent)


# Conditions.


def _comparison(relation: Operation, *names: str) -> Operation:
    def operation(a: Node, b: Node) -> Node:
        return counted(relation(a, b))

    return spelled(*names)(operation)


def _equation(a: Node, b: Node) -> Node:
    """`x != x` is the usual way to ask for a NaN."""
    return ~ir.isnan(a) if a is b else ir.equal(a, b)


less = _comparison(operator.lt, *in_arrays("less"), "torch.lt", "sympy.Lt")
at_most = _comparison(operator.le, *in_arrays("less_equal"), "torch.le", "sympy.Le")
_comparison(operator.gt, *in_arrays("greater"), "torch.gt", "sympy.Gt")
_comparison(operator.ge, *in_arrays("greater_equal"), "torch.ge", "sympy.Ge")
equal = _comparison(_equation, "numpy.equal", "torch.eq", "sympy.Eq")
equal.__doc__ = "Whether two numbers are equal. On traced values, `==` is the same."
unequal = _comparison(lambda a, b: ~_equation(a, b), *in_arrays("not_equal"), "torch.ne", "sympy.Ne")


@spelled(*in_arrays("isnan"), "math.isnan")
def isnan(x: Node) -> Node:
    """Whether x is NaN. Ask this first to handle one, since any comparison with a NaN gives NaN."""
    return counted(ir.isnan(x))


@spelled(*in_arrays("isinf"), "math.isinf")
def _isinf(x: Node) -> Node:
    return select(ir.isnan(x), ZERO, equal(abs(x), const(math.inf)))


@spelled(*in_arrays("isfinite"), "math.isfinite")
def _isfinite(x: Node) -> Node:
    return select(ir.isnan(x), ZERO, less(abs(x), const(math.inf)))


@spelled(*in_arrays("logical_and"), "sympy.And")
def _all(*numbers: Node) -> Node:
    return counted(reduce(operator.and_, map(holds, numbers)))


@spelled(*in_arrays("logical_or"), "sympy.Or")
def _any(*numbers: Node) -> Node:
    return counted(reduce(operator.or_, map(holds, numbers)))


@spelled(*in_arrays("logical_not"), "sympy.Not")
def _not(number: Node) -> Node:
    return counted(~holds(number))


@spelled(*in_arrays("logical_xor"), "sympy.Xor")
def _odd(*numbers: Node) -> Node:
    return counted(reduce(lambda a, b: (a & ~b) | (~a & b), map(holds, numbers)))


spelled("sympy.ITE")(lambda condition, a, b: _any(_all(condition, a), _all(_not(condition), b)))
spelled("sympy.Implies")(lambda a, b: _any(_not(a), b))
spelled("sympy.Equivalent")(lambda *numbers: _any(_all(*numbers), _not(_any(*numbers))))


def _bitwise(logical: Operation, name: str) -> Operation:
    def operation(*numbers: Node) -> Any:
        if not all(is_counted(number) or number in (ZERO, ONE) for number in numbers):
            raise KgenError("& | ^ ~ take conditions, and bind more tightly than <. Write (x > 0) & (x < 1)")
        return logical(*numbers)

    return spelled(*in_arrays(name))(operation)


both = _bitwise(_all, "bitwise_and")
either = _bitwise(_any, "bitwise_or")
one_of = _bitwise(_odd, "bitwise_xor")
invert = _bitwise(_not, "bitwise_not")


# Conditionals.


@spelled(*in_arrays("where"), "jax.lax.select")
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


@spelled(*in_arrays("maximum"))
def maximum(a: Node, b: Node) -> Node:
    """The greater of two numbers, or NaN if either is. At a tie each has half the slope."""
    return ir.maximum(a, b)


@spelled(*in_arrays("minimum"))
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
    spelled(*in_arrays(f"f{name}"))(lambda a, b: select(ir.isnan(a), b, select(ir.isnan(b), a, pick(a, b))))


_extreme(maximum, "max")
_extreme(minimum, "min")


@spelled("torch.Tensor.max", "torch.Tensor.min")
def _reduction(*operands: Node, **options: Node) -> Node:
    raise KgenError(
        "x.max() and x.min() reduce, and formulas are elementwise. Use kgen.maximum or kgen.minimum"
    )


def clip(x: Node, min: Node | None = None, max: Node | None = None) -> Node:
    """x held between two bounds, either of which may be None. The slope at a bound is 1."""
    capped = x if max is None else select(x > max, max, x)
    # Where the bounds cross, the upper one wins, as in NumPy and PyTorch.
    return capped if min is None else select(x < min, min if max is None else clip(min, None, max), capped)


@spelled("numpy.clip")
def _numpy_clip(x: Node, a_min: Node | None = None, a_max: Node | None = None, **bounds: Node) -> Node:
    return clip(x, **({"min": a_min, "max": a_max} | bounds))


@spelled("torch.clamp", "torch.clip")
def _clamp(x: Node, min: Node | None = None, max: Node | None = None) -> Node:
    """From PyTorch 2.14 on, the slope at a constant bound is 0, and a tie with a tensor is split."""
    torch = sys.modules.get("torch")
    if not torch or torch.__version__ < (2, 14):
        return clip(x, min, max)
    if min is not None:
        x = maximum(x, min) if min.variables else select(x > min, x, min)
    if max is not None:
        x = minimum(x, max) if max.variables else select(x < max, x, max)
    return x


spelled("torch.clamp_min")(lambda x, min: _clamp(x, min))
spelled("torch.clamp_max")(lambda x, max: _clamp(x, None, max))


@spelled("torch.detach", "jax.lax.stop_gradient")
def detach(x: Node) -> Node:
    """The value of x, with no derivative."""
    return apply(Op.DETACH, x)


def unsupported(name: str) -> KgenError:
    return KgenError(
        f"calls {name}, which kgen cannot compile. Write it with the elementwise functions in docs/dsl.md, "
        "or compute it outside and pass it as an argument"
    )


CONDITIONALS: dict[str, Operation] = {
    "where": where,
    "maximum": maximum,
    "minimum": minimum,
    "clip": clip,
    "equal": equal,
    "isnan": isnan,
    "detach": detach,
}
