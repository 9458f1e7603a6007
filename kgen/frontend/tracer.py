"""What a user's function holds in place of a number."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.frontend import vocabulary as v
from kgen.frontend.components import as_vector, for_each, has_components
from kgen.frontend.constants import constant
from kgen.frontend.paths import Trace, current
from kgen.frontend.spellings import Operation, method_named, operation_of
from kgen.ir.node import Node
from kgen.ir.ops import Op


def is_sympy(value: Any) -> bool:
    sympy = sys.modules.get("sympy")
    return sympy is not None and isinstance(value, sympy.Basic)


def node_of(value: Any) -> Node:
    """The formula for a tracer or a number."""
    if type(value) is Tracer:
        if value.trace is not current.get():
            raise KgenError(
                "a traced value is used outside the function that it belongs to. Pass it as an argument"
            )
        return value.node
    if is_sympy(value):
        from kgen.frontend.from_sympy import from_sympy

        return from_sympy([value], {})[0]
    return constant(value)


def _active() -> Trace:
    trace = current.get()
    if trace is None:
        raise KgenError("a traced value is used after its function has returned")
    return trace


def _operator(operation: Operation, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Tracer, *others: Any) -> Any:
        if has_components(others):
            return for_each(method, (self, *others), {})
        trace = self.trace
        nodes = [node_of(self)]
        for other in others:
            nodes.append(trace.step(constant, other) if type(other) in (float, int) else node_of(other))
        if reflected:
            nodes.reverse()
        return Tracer(trace.step(operation, *nodes), trace)

    return method


def _operators(operation: Operation) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(operation), _operator(operation, reflected=True)


class Tracer:
    """A number that is not known yet. Using it builds the formula."""

    __slots__ = ("node", "trace")

    # Enough of a tensor for `x.float()` ... `.to(x.dtype)`, which changes nothing in mathematics.
    dtype = "float"
    device = "cpu"

    def __init__(self, node: Node, trace: Trace) -> None:
        self.node = node
        self.trace = trace

    def __repr__(self) -> str:
        return f"<traced value of {', '.join(sorted(self.node.variables)) or 'constants'}>"

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__ = _operators(v.floor_divide)
    __mod__, __rmod__ = _operators(fn.mod)
    __pow__, __rpow__ = _operators(v.power)
    __and__, __rand__ = _operators(v.both)
    __or__, __ror__ = _operators(v.either)
    __xor__, __rxor__ = _operators(v.one_of)
    __lt__, __gt__ = _operators(v.less)
    __le__, __ge__ = _operators(v.at_most)
    __eq__ = _operator(v.equal)
    __ne__ = _operator(v.unequal)
    __neg__ = _operator(operator.neg)
    __pos__ = _operator(v.same)
    __abs__ = _operator(abs)
    __invert__ = _operator(v.invert)
    __floor__ = _operator(fn.floor)
    __ceil__ = _operator(fn.ceil)
    __trunc__ = _operator(fn.trunc)
    __round__ = _operator(v.rounded)

    @property
    def real(self) -> Tracer:
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __bool__(self) -> bool:
        condition = self.trace.step(v.holds, node_of(self))
        if condition.op is Op.TRUTH:
            return bool(condition.value)
        frame = sys._getframe(1)
        return self.trace.decide(condition, (frame.f_code, frame.f_lasti))

    def __float__(self) -> NoReturn:
        raise KgenError(
            "a traced value is handed to code that needs a plain number. Use kgen's functions there, "
            "such as kgen.exp and kgen.floor"
        )

    def _not_a_key(self, *_: Any) -> NoReturn:
        raise KgenError(
            "formulas are elementwise, with no indexing or look-up. Choose with kgen.where or `if`"
        )

    def __index__(self) -> NoReturn:
        raise KgenError(
            "a traced value is used as an index or a count. Choose with kgen.where or `if`, "
            "and take a loop's count from outside the function"
        )

    __hash__ = __getitem__ = __setitem__ = _not_a_key

    def __getattr__(self, name: str) -> Any:
        operation = method_named(name.removesuffix("_"))
        if operation is None:
            raise AttributeError(str(v.unsupported(f"x.{name}")))
        in_place = {"inplace": True} if name.endswith("_") else {}
        return lambda *args, **options: call(operation, f"x.{name}", (self, *args), options | in_place)

    def _sympy_(self) -> NoReturn:
        """Makes SymPy's operators give way to ours."""
        raise sys.modules["sympy"].SympifyError(
            "a traced value. Make an activation of the expression, and call that"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        return _dispatch(ufunc if method == "__call__" else getattr(ufunc, method), args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _dispatch(function, args, options)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        if getattr(function, "__qualname__", "").startswith(("Tensor.", "TensorBase.")):
            return _tensor_method(function.__name__, args, options or {})
        return _dispatch(function, args, options or {})


def _tensor_method(name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """A constant tensor's method or operator, with a tracer among its operands."""
    return getattr(Tracer(node_of(args[0]), _active()), name)(*args[1:], **options)


def _dispatch(function: Any, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    name = getattr(function, "__name__", str(function))
    operation = operation_of(function)
    if operation is None:
        raise v.unsupported(name)
    return call(operation, name, args, options)


def call(operation: Operation, name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Apply an operation to a user's values."""
    if not hasattr(operation, "takes_sequences") and has_components(args):
        return for_each(lambda *items, **named: call(operation, name, items, named), args, options)
    trace = _active()
    read = _nested_operand if hasattr(operation, "takes_sequences") else _operand
    operands = [read(value) for value in args]
    keywords = {key: read(value) for key, value in options.items() if key != "inplace"}
    try:
        result = operation(*operands, **keywords) if keywords else trace.step(operation, *operands)
    except (TypeError, AttributeError) as error:
        shown = ", ".join(["_"] * len(args) + [f"{key}=_" for key in keywords])
        raise KgenError(f"calls {name}({shown}), but kgen can compile only its elementwise form") from error
    if isinstance(result, tuple):
        return as_vector(np.frompyfunc(lambda node: Tracer(node, trace), 1, 1)(np.array(result, object)))
    if options.get("inplace"):
        args[0].node = result
        return args[0]
    return Tracer(result, trace)


def _nested_operand(value: Any) -> Any:
    if callable(value) and not (isinstance(value, type) or is_sympy(value)):
        return lambda x: node_of(value(Tracer(x, _active())))
    is_sequence = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim)
    return tuple(map(_nested_operand, value)) if is_sequence else _operand(value)


def _operand(value: Any) -> Any:
    is_option = value is None or isinstance(value, str | type | np.dtype) or type(value).__name__ == "dtype"
    return value if is_option else node_of(value)
