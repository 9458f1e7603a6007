"""The DSL's functions: they build formulas from tracers and SymPy, and compute on numbers and arrays."""

from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature, signature
from typing import Any

from numpy import ndarray

from kgen.api.activation import Activation, activation
from kgen.frontend import is_symbolic
from kgen.frontend.paths import current
from kgen.frontend.special import polygamma_order
from kgen.frontend.spellings import Operation
from kgen.frontend.symbolic import apply_symbolically
from kgen.frontend.vocabulary import CONDITIONALS
from kgen.functions import FUNCTIONS, SPECIAL, special
from kgen.ir.function import Function
from kgen.runtime.dynamo import untraced

# The operands' names, for the functions of two.
_PAIRS = {"atan2": ("y", "x"), "power": ("x", "p")}
_PREDICATES = ("equal", "isnan")
_IRREGULAR = (*_PREDICATES, "clip")  # they give booleans, or take None


def _public(name: str, operation: Operation, declared: Signature, doc: str | None) -> Callable[..., Any]:
    arity = len(declared.parameters)
    on_arrays: Activation | None = None  # a shortcut, since the general route costs more than a small array

    def function(*args: Any, **named: Any) -> Any:
        nonlocal on_arrays
        is_plain = len(args) == arity and type(args[0]) is ndarray and not named
        if is_plain and on_arrays is not None and not current.get():
            return on_arrays(*args)
        if named or len(args) != arity:
            bound = declared.bind(*args, **named)
            bound.apply_defaults()
            args = bound.args
        if _is_tracing() or any(is_symbolic(arg) for arg in args):
            result = apply_symbolically(lambda *nodes: [operation(*nodes)], args)[0]
            return _as_relation(result) if name in _PREDICATES and not current.get() else result
        given = {key: arg for key, arg in zip(declared.parameters, args, strict=True) if arg is not None}
        f = getattr(function, keep_compiled(tuple(given)))
        if is_plain and name not in _IRREGULAR:
            on_arrays = f
        result = f(*given.values())
        # A Python number stays one, so that it does not widen the float32 arrays that it meets.
        if all(type(arg) in (bool, int, float) for arg in given.values()):
            result = float(result)
        return result == 1 if name in _PREDICATES else result

    @untraced
    def keep_compiled(operands: tuple[str, ...]) -> str:
        """Gives the name of the attribute that holds the Activation, which torch.compile can follow."""
        if (attribute := "_".join(("_on", *operands))) not in vars(function):
            setattr(function, attribute, compiled(operands))
        return attribute

    def compiled(operands: tuple[str, ...]) -> Activation:
        def formula(**named: Any) -> Any:
            return function(**named)

        parameters = [Parameter(operand, Parameter.POSITIONAL_OR_KEYWORD) for operand in operands]
        vars(formula)["__signature__"] = Signature(parameters)
        return activation(formula, name=name)

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "kgen", doc
    vars(function)["__signature__"] = declared
    return function


@untraced
def _is_tracing() -> bool:
    return bool(current.get())


def _as_relation(counted: Any) -> Any:
    """The condition of `Piecewise((1, condition), (0, True))`."""
    return counted.args[0].cond if counted.is_Piecewise else counted > 0


def _of_record(record: Function, *operands: str) -> Callable[..., Any]:
    declared = Signature([Parameter(operand, Parameter.POSITIONAL_OR_KEYWORD) for operand in operands])
    doc = f"{record.name}({', '.join(operands)}) of traced values, SymPy expressions, numbers or arrays."
    return _public(record.name, record, declared, doc)


def _conditional(name: str, operation: Operation) -> Callable[..., Any]:
    plain = [p.replace(annotation=Parameter.empty) for p in signature(operation).parameters.values()]
    return _public(name, operation, Signature(plain), operation.__doc__)


@cache
def _of_order(order: int) -> Callable[..., Any]:
    return _of_record(special.polygamma(order), "x")


def polygamma(n: int, x: Any) -> Any:
    """The nth derivative of digamma, for a constant whole number n."""
    return _of_order(polygamma_order(n))(x)


DSL: dict[str, Callable[..., Any]] = {
    **{
        name: _of_record(record, *_PAIRS.get(name, ("x", "y")[: record.arity]))
        for name, record in (FUNCTIONS | SPECIAL).items()
        if record.arity
    },
    **{name: _conditional(name, operation) for name, operation in CONDITIONALS.items()},
    "polygamma": polygamma,
}
