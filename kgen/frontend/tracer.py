"""What a user's function holds in place of a number."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.frontend import vocabulary as v
from kgen.frontend.components import as_vector, for_each, has_components
from kgen.frontend.constants import constant
from kgen.frontend.paths import Trace, active, current
from kgen.frontend.slopes import held, passing_through
from kgen.frontend.spellings import Operation, method_named, operation_of
from kgen.frontend.traced_types import OPERANDS, TracedType, promoted
from kgen.ir.graph import rewrite
from kgen.ir.node import Node, select, var
from kgen.ir.ops import Op

# What `x[mask]` holds where the mask is false. Assigning through the same mask removes it.
_UNSELECTED = var("not selected")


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
        if value.is_superseded:
            value.trace.notes.reads_changed_value = True
        return value.node
    if is_sympy(value):
        from kgen.frontend.from_sympy import from_sympy

        return from_sympy([value], {})[0]
    return constant(value)


def has_tracer(value: Any) -> bool:
    return type(value) is Tracer or (type(value) in (list, tuple) and any(map(has_tracer, value)))


def is_recording() -> bool:
    """False under `torch.no_grad()`."""
    torch = sys.modules.get("torch")
    return torch is None or bool(torch.is_grad_enabled())


def traced(node: Node, operands: Iterable[Any] = ()) -> Tracer:
    """The result of an operation on `operands`."""
    result = Tracer(node if is_recording() else held(node), active())
    numbers = [x for x in operands if type(x) is Tracer and not v.is_counted(x.node)]
    if any(x.type_name != OPERANDS for x in numbers):
        result.type_name = promoted(x.type_name for x in numbers)
    return result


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
        return traced(trace.step(operation, *nodes), (self, *others))

    return method


def _operators(operation: Operation) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(operation), _operator(operation, reflected=True)


def _arithmetic(operation: Operation) -> tuple[Callable[..., Any], ...]:
    """With `+=`, which changes an array in place and leaves a float alone. It is traced as on a float."""
    forward, reflected = _operators(operation)

    def augmented(self: Tracer, other: Any) -> Any:
        result = forward(self, other)
        if type(result) is Tracer and (self.base is not None or not is_recording()):  # surely a tensor
            return self.overwrite(result.node)
        self.is_superseded = True
        return result

    return forward, reflected, augmented


class Tracer:
    """A number that is not known yet. Using it builds the formula."""

    __slots__ = ("base", "is_superseded", "node", "trace", "type_name")

    device = "cpu"
    requires_grad = True

    def __init__(self, node: Node, trace: Trace) -> None:
        self.node = node
        self.trace = trace
        self.type_name = OPERANDS
        self.base: Tracer | None = None  # whose memory `x.data` and `x.detach()` share
        self.is_superseded = False  # by `+=`

    def __repr__(self) -> str:
        return f"<traced value of {', '.join(sorted(self.node.variables)) or 'constants'}>"

    __add__, __radd__, __iadd__ = _arithmetic(operator.add)
    __sub__, __rsub__, __isub__ = _arithmetic(operator.sub)
    __mul__, __rmul__, __imul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(v.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(fn.mod)
    __pow__, __rpow__, __ipow__ = _arithmetic(v.power)
    __and__, __rand__, __iand__ = _arithmetic(v.both)
    __or__, __ror__, __ior__ = _arithmetic(v.either)
    __xor__, __rxor__, __ixor__ = _arithmetic(v.one_of)
    __lt__, __gt__ = _operators(v.less)
    __le__, __ge__ = _operators(v.at_most)
    __eq__ = _operator(v.equal)
    __ne__ = _operator(v.unequal)
    __neg__ = _operator(operator.neg)
    __pos__ = _operator(v.same)
    __abs__ = _operator(abs)
    __floor__ = _operator(fn.floor)
    __ceil__ = _operator(fn.ceil)
    __trunc__ = _operator(fn.trunc)
    __round__ = _operator(v.rounded)

    @property
    def real(self) -> Tracer:
        return self

    @property
    def dtype(self) -> TracedType:
        self.trace.notes.reads_type = True
        return TracedType(self.type_name)

    def detach(self) -> Tracer:
        self.trace.notes.libraries.add("torch")
        view = traced(held(node_of(self)), [self])
        view.base = self
        return view

    @property
    def data(self) -> Tracer:
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        self.trace.notes.libraries.add("torch")
        self.node = passing_through(node_of(value), self.node)

    def overwrite(self, node: Node) -> Tracer:
        """A change in place. One that autograd does not see leaves the slope as it was."""
        self.node = node if is_recording() else passing_through(node, self.node)
        if self.base is not None:
            self.base.data = self
        return self

    def __invert__(self) -> Tracer:
        self.trace.notes.inverts = True
        return traced(self.trace.step(v.invert, node_of(self)))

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

    def __hash__(self) -> NoReturn:
        raise _no_look_up()

    def __getitem__(self, mask: Any) -> Tracer:
        self.trace.notes.placeholders[_UNSELECTED.value] = (
            "has a selection such as x[mask] that is not assigned through the same mask. Use kgen.where"
        )
        return traced(select(_condition_of(mask), node_of(self), _UNSELECTED), [self])

    def __setitem__(self, mask: Any, value: Any) -> None:
        condition, new = _condition_of(mask), node_of(value)
        if _UNSELECTED.value in new.variables:
            new = rewrite(new, lambda n: n.args[1] if n.args[::2] == (condition, _UNSELECTED) else None)
        self.overwrite(select(condition, new, node_of(self)))

    def __index__(self) -> NoReturn:
        raise KgenError(
            "a traced value is used as an index or a count. Choose with kgen.where or `if`, "
            "and take a loop's count from outside the function"
        )

    def __getattr__(self, name: str) -> Any:
        operation = method_named(name.removesuffix("_"))
        if operation is None:
            raise AttributeError(str(v.unsupported(f"x.{name}")))
        self.trace.notes.libraries.add("torch")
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
        is_in_place = getattr(function, "__name__", "").endswith("_")  # torch.exp_(x) is x.exp_()
        if is_in_place or getattr(function, "__qualname__", "").startswith(("Tensor.", "TensorBase.")):
            return _tensor_method(function.__name__, args, options or {})
        return _dispatch(function, args, options or {})


def _no_look_up() -> KgenError:
    return KgenError(
        "formulas are elementwise, with no indexing or look-up. Choose with kgen.where or `if`. "
        'For a vector operand, give its length, as in sizes={"y": 3}'
    )


def _condition_of(mask: Any) -> Node:
    if type(mask) is not Tracer or not v.is_counted(node_of(mask)):
        raise _no_look_up()
    return v.holds(mask.node)


def _tensor_method(name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """A tensor's method or operator, with a tracer among its operands."""
    return getattr(args[0] if type(args[0]) is Tracer else traced(node_of(args[0])), name)(
        *args[1:], **options
    )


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
    trace = active()
    read = _nested_operand if hasattr(operation, "takes_sequences") else _operand
    read = (lambda value: value) if hasattr(operation, "takes_values") else read
    operands = [read(value) for value in args]
    keywords = {key: read(value) for key, value in options.items() if key != "inplace"}
    try:
        if hasattr(operation, "takes_values"):
            return operation(*operands, **keywords)
        result = operation(*operands, **keywords) if keywords else trace.step(operation, *operands)
    except (TypeError, AttributeError) as error:
        shown = ", ".join(["_"] * len(args) + [f"{key}=_" for key in keywords])
        raise KgenError(f"calls {name}({shown}), but kgen can compile only its elementwise form") from error
    if isinstance(result, tuple):
        return as_vector(np.frompyfunc(traced, 1, 1)(np.array(result, object)))
    return args[0].overwrite(result) if options.get("inplace") else traced(result, args)


def _nested_operand(value: Any) -> Any:
    if callable(value) and not (isinstance(value, type) or is_sympy(value)):
        return lambda x: node_of(value(Tracer(x, active())))
    is_sequence = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim)
    return tuple(map(_nested_operand, value)) if is_sequence else _operand(value)


def _operand(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    is_option = isinstance(value, type | np.dtype | TracedType) or type(value).__name__ in ("dtype", "device")
    return str(value) if is_option else node_of(value)
