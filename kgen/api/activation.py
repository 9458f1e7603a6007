"""The Activation: a formula that can be called, differentiated and inspected."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial, reduce
from inspect import Signature, cleandoc, signature
from numbers import Real
from operator import add
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike

from kgen.api.adapters import adapter_for, summed_to
from kgen.api.derivatives import DERIVATIVES, one_output
from kgen.api.objective import Objective
from kgen.api.specification import Names, Specification
from kgen.api.stacks import Stack, split
from kgen.api.stored import stored_as
from kgen.errors import KgenError
from kgen.frontend import Definition, decode, define, encode
from kgen.frontend.definition import is_sequence
from kgen.ir.domain import restricted
from kgen.ir.dtypes import DTYPES, DType
from kgen.ir.kernel import Request
from kgen.ir.node import Node, const, var
from kgen.runtime import arrays
from kgen.runtime.dynamo import uncompiled, untraced
from kgen.runtime.routine import Routine, routine, ufunc
from kgen.system.floats import default_float_mode

_PICKLE_VERSION = 2  # version 1 lacks the settings from `units` on
_CALL, _VALUE_AND_GRAD, _VJP = range(3)  # as in templates/runtime/shortcuts.h
_Route = TypeVar("_Route")


class Activation(Specification):
    """A formula that compiles on first use. Make one with `kgen.activation`."""

    def __init__(self, definition: Definition, *settings: Any) -> None:
        super().__init__(definition, *settings)
        declared = self.__signature__.parameters.values()
        self._needed = tuple(each.name for each in declared if each.default is each.empty)
        self._least_positional = self.parameters.index(self._needed[-1]) + 1 if self._needed else 0
        self._grad: Activation | None = None
        self._stack: Stack | None = None
        self._routines: dict[tuple[Names, tuple[Names, ...], bool], Routine] = {}
        self._shortcuts: tuple[dict[Any, Any], ...] = ({}, {}, {})

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """The value. Operands go by position or name, and broadcast."""
        names, operands = self._match(args, kwargs)
        if self.is_stacked:
            result = self.stack.call(names, operands, out)
            if type(result) is np.ndarray or isinstance(result, np.generic):
                self._remember(_CALL, self.stack.layout(names), len(args), kwargs, names)
            return result
        adapter = adapter_for(operands)
        if self.several and out is not None:
            out = arrays.places_in(out, len(self.definition.formulas))
        if adapter is None:
            compiled = self._remember(_CALL, self.routine(names), len(args), kwargs, names)
            return arrays.call(compiled, operands, out)
        results = adapter.apply(self, names, operands)
        return results if out is None else arrays.deliver(results, out)

    def value_and_grad(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """The value and the derivative by the first argument, in one pass."""
        names, operands = self._match(args, kwargs)
        if self.is_stacked:
            both = getattr(self, self._keep("with_gradient", self.parameters[:1])).stack
            results = both.value_and_grad(names, operands, (self.leading_shape, self.grad.leading_shape))
            return results if out is None else arrays.deliver(results, out)
        if out is not None:
            out = self._places_of_both(out)
        if adapter := adapter_for(operands):
            if adapter.value_and_grad:
                results = adapter.value_and_grad(self, names, operands)
            else:
                results = adapter.apply(self, names, operands), adapter.apply(self.grad, names, operands)
            return results if out is None else tuple(map(arrays.deliver, results, out))
        compiled = self.routine(names, ((), (self._first,)))
        if not self.several:
            return arrays.call(
                self._remember(_VALUE_AND_GRAD, compiled, len(args), kwargs, names), operands, out
            )
        results = arrays.call(compiled, operands, None if out is None else (*out[0], *out[1]))
        return results[: len(results) // 2], results[len(results) // 2 :]

    def vjp(self, dy: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The backward pass: a gradient for each operand passed, summed to that operand's shape.

        With several outputs, `dy` is a tuple that has an upstream gradient for each.
        """
        if self.is_stacked:
            return self.stack.vjp(dy, *self._match(args, kwargs))
        upstream, args = self._split_upstream(dy, args, kwargs) if self.several else ((dy,), args)
        names, operands = self._match(args, kwargs)
        if not names:
            return ()
        if adapter := adapter_for(upstream + operands):
            if adapter.vjp:
                return tuple(adapter.vjp(self, names, upstream, operands))
            passed = dict(zip(names, operands, strict=True))
            return tuple(self.diff(name)._weighted(upstream, passed, passed[name]) for name in names)
        compiled = self.routine(names, tuple((name,) for name in names), vjp=True)
        if not self.several:
            self._remember(_VJP, compiled, 1 + len(args), kwargs, names)
        gradients: tuple[Any, ...] = arrays.call(compiled, upstream + operands)
        return gradients

    def sum(self, /, *args: Any, axis: int | Sequence[int] | None = None, **kwargs: Any) -> Any:
        """The sum of the values over these axes of the operands, added up in float64 with no temporary."""
        totals = self.stack.sum(*self._match(args, kwargs), axis)
        return tuple(totals) if self.several and not self.is_stacked else totals

    @property  # torch.compile cannot follow a cached_property
    def grad(self) -> Activation:
        """The derivative by the first argument."""
        self._keep_grad()
        return self._grad  # type: ignore[return-value]

    def diff(self, argument: Any) -> Activation:
        """The derivative by an argument, given by name or as a SymPy symbol. A vector's comes stacked."""
        derivative: Activation = getattr(self, self._keep("derivative", (argument,)))
        return derivative

    def jacobian(self, *operands: Any) -> Activation:
        """Gives one array `(outputs, n, *shape)` of the derivatives by the `n` components of these operands.

        With one output, its axis is left out.
        """
        jacobian: Activation = getattr(self, self._keep("jacobian", operands))
        return jacobian

    def hessian(self, *operands: Any) -> Activation:
        """Gives one array `(n, n, *shape)` of the second derivatives by these operands' `n` components."""
        hessian: Activation = getattr(self, self._keep("hessian", operands))
        return hessian

    def objective(self, *parameters: Any) -> Objective:
        """The sum of the values as a function of one array of these operands, for `scipy.optimize`."""
        one_output(self, "An objective")
        names = self._components(*parameters)
        return Objective(self, names, getattr(self, self._keep("with_gradient", names)))

    @property
    def T(self) -> Callable[..., Any]:
        """A function that gives the transposed results, as `curve_fit` wants of a Jacobian."""
        return partial(_transposed, self)

    @property
    def stack(self) -> Stack:
        self._keep_stack()
        return self._stack  # type: ignore[return-value]

    def bind(self, /, **numbers: Any) -> Activation:
        """A new Activation with these arguments compiled in."""
        bound = dict(self.bound)
        for key, value in numbers.items():
            names, is_vector = self._components(key), key in self.definition.vectors
            if not is_vector and names[0] not in self.parameters:
                raise ValueError(f"{key} is a component of a vector of {self.name}. Bind the whole vector.")
            values = split(value, len(names), f"{self.name} takes a vector {key}") if is_vector else [value]
            bound.update(zip(names, values, strict=True))
        return self._with(bound=bound)

    def approximate(self, tolerance: float) -> Activation:
        """A faster Activation, with value and derivative within `tolerance * max(1, abs(exact))`."""
        if not (isinstance(tolerance, Real) and 0 < float(tolerance) < 1):
            raise ValueError(f"The tolerance must be a number between 0 and 1, not {tolerance!r}.")
        return self._with(tolerance=float(tolerance))

    def within(self, units: float, float64: float | None = None) -> Activation:
        """A new Activation whose values are within `units`, and first derivatives within twice as many.

        `float64` gives that type a bound of its own.
        """
        bounds = units, units if float64 is None else float64
        for bound in bounds:
            if not (isinstance(bound, Real) and 4 <= float(bound) < math.inf):
                raise ValueError(f"The bound must be a number of units from 4 upwards, not {bound!r}.")
        return self._with(units=tuple(map(float, bounds)))

    @default_float_mode()
    def restrict(self, /, **ranges: tuple[Any, Any]) -> Activation:
        """A new Activation that is NaN outside these closed ranges, and is compiled for their inside."""
        limits = {
            var(name): _limits(key, ends) for key, ends in ranges.items() for name in self._components(key)
        }
        formulas = tuple(restricted(formula, limits) for formula in self.definition.formulas)
        return Activation(replace(self.definition, formulas=formulas), *self.settings.values())

    @default_float_mode()
    def source(self, dtype: DTypeLike = "float32", target: str | None = None) -> str:
        """The generated C++."""
        from kgen.codegen.jit import jit_source
        from kgen.runtime.lowering import lowered

        kernel, _ = lowered(self.request(dtype=_working_type(dtype), target=target))
        return jit_source(kernel, None, self.heading)

    @default_float_mode()
    def explain(
        self, /, *args: Any, dtype: DTypeLike | None = None, target: str | None = None, **kwargs: Any
    ) -> str:
        """What the passes did to the value and the derivative. Given operands, which paths they take."""
        from kgen.api.explain import explanation

        if args and isinstance(args[0], str | type | np.dtype):  # the form explain(dtype, target)
            dtype, target, *_ = *args, target
            args = ()
        data = (
            dict(zip(*self.stack.flatten(*self._match(args, kwargs)), strict=True)) if args or kwargs else {}
        )
        is_double = bool(data) and np.result_type(*map(_as_operand, data.values())).itemsize > 4
        working = _working_type(dtype or ("float64" if is_double else "float32"))
        shown = (self, self.grad) if self.operands else (self,)
        return "\n\n".join(
            explanation(f.stack.flat if f.is_stacked else f, working, target, data) for f in shown
        )

    @default_float_mode()
    def check(self, dtype: DTypeLike = "float32", exhaustive: bool = False, target: str | None = None) -> Any:
        """Measure the compiled value and derivative. The report has `.passed`, worst errors and inputs."""
        from kgen.api.check import check
        from kgen.runtime.threads import get_num_threads

        def run(request: Request) -> Callable[..., Any]:
            compiled = routine(request, self.name, several=True)
            return lambda *operands: arrays.call(compiled, operands)

        passed = tuple(name for name in self.operands if name in self.required or name == self._first)
        request = self.request(passed, _working_type(dtype), target, ((), (self._first,)))
        return check(request, run, exhaustive, get_num_threads())

    @cached_property
    def ufunc(self) -> np.ufunc:
        """A real NumPy ufunc of the operands that have no default."""
        return ufunc(self.request(), self.name, self.__doc__)

    @default_float_mode()
    def cfunc(self, dtype: DTypeLike = "float64") -> Any:
        """A scalar ctypes function of the operands that have no default, for Numba and SciPy."""
        from kgen.runtime.entries import scalar_function

        return scalar_function(self.request(dtype=_working_type(dtype)), self.name)

    def routine(self, passed: Names, derivatives: tuple[Names, ...] = ((),), vjp: bool = False) -> Routine:
        key = passed, derivatives, vjp
        if key not in self._routines:
            several = self.several or vjp or len(derivatives) > 1
            request = self.request(passed, derivatives=derivatives, vjp=vjp)
            made = self._routines.setdefault(key, routine(request, self.name, several))
            if passed == self.operands[: len(passed)] and not self.is_stacked:  # tensors take shortcuts too
                if derivatives == ((),) and not vjp:
                    self._remember(_CALL, made, len(passed), {}, passed)
                elif derivatives == tuple(zip(passed)) and vjp and not self.several:
                    self._remember(_VJP, made, 1 + len(passed), {}, passed)
        return self._routines[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_PICKLE_VERSION, encode(self.definition), *self.settings.values())

    def _with(self, **changes: Any) -> Activation:
        return Activation(self.definition, *(self.settings | changes).values())

    @untraced
    def _keep_grad(self) -> None:
        if self._grad is None:
            self._grad = self.diff(self.parameters[0] if self.parameters else self._first)

    @untraced
    def _keep_stack(self) -> None:
        if self._stack is None:
            self._stack = Stack(self, Activation)

    @untraced
    def _keep(self, kind: str, keys: tuple[Any, ...]) -> str:
        """Makes a derivative once. Gives the name of its attribute, which torch.compile can follow."""
        names = self._components(*keys)
        if kind == "derivative" and (is_sequence(keys[0]) or self.definition.argument(keys[0]) not in names):
            kind = "jacobian"
        if (
            attribute := f"_{kind}_by_{'_and_'.join(str(self.operands.index(x)) for x in names)}"
        ) not in vars(self):
            definition, changes = DERIVATIVES[kind](self, names)
            setattr(self, attribute, Activation(definition, *(self.settings | changes).values()))
        return attribute

    def _match(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Names, tuple[Any, ...]]:
        """The names and values of the operands that were passed, in the order of the signature."""
        if not kwargs and self._least_positional <= len(args) <= len(self.parameters):
            return self.parameters[: len(args)], args
        given = {**dict(zip(self.parameters, args, strict=False)), **kwargs}
        names = tuple([name for name in self.parameters if name in given])
        if len(names) != len(args) + len(kwargs) or not all(name in given for name in self._needed):
            try:
                self.__signature__.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{self.name}{self.__signature__}: {error}") from None
        return names, tuple([given[name] for name in names])

    def _remember(
        self, method: int, compiled: _Route, positional: int, kwargs: Mapping[str, Any], names: Names
    ) -> _Route:
        """From now on, native code takes this way of calling straight to the routine or the layout."""
        _install_shortcuts()
        if tuple(kwargs) == names[len(names) - len(kwargs) :]:
            self._shortcuts[method][(positional, *kwargs) if kwargs else positional] = compiled
        return compiled

    def _places_of_both(self, out: Any) -> tuple[Any, ...]:
        """The `out` of `value_and_grad`, in the shape of its results."""
        count = len(self.definition.formulas)
        both = arrays.places_in(out, 2)
        return tuple(arrays.places_in(each, count) for each in both) if self.several else both

    def _split_upstream(
        self, dy: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The upstream gradients, which come together or one by one, and the other arguments."""
        count = len(self.definition.formulas)
        stacked = isinstance(dy, np.ndarray) and all(dy.ndim > np.ndim(x) for x in (*args, *kwargs.values()))
        if not (isinstance(dy, tuple | list) or (stacked and dy.shape[:1] == (count,))):
            dy, args = (dy, *args[: count - 1]), args[count - 1 :]
        if len(dy) != count:
            raise ValueError(
                f"{self.name} needs an upstream gradient for each output: {count}, not {len(dy)}."
            )
        return tuple(dy), args

    def _weighted(self, upstream: tuple[Any, ...], passed: Mapping[str, Any], operand: Any) -> Any:
        """One gradient of `vjp`, in the operands' own arithmetic."""
        slopes = self(**passed) if self.several else (self(**passed),)
        return summed_to(
            reduce(add, [dy * slope for dy, slope in zip(upstream, slopes, strict=True)]), operand
        )


@overload
def activation(
    function: None = None, *, name: str | None = None, sizes: Mapping[Any, int] | None = None
) -> Callable[[Any], Activation]: ...
@overload
def activation(
    function: Any, args: Any = None, name: str | None = None, *, sizes: Mapping[Any, int] | None = None
) -> Activation: ...
def activation(
    function: Any = None, args: Any = None, name: str | None = None, *, sizes: Mapping[Any, int] | None = None
) -> Any:
    """Make an Activation of a Python function, or of a SymPy expression in the symbols `args`.

    `sizes={"y": 3}` makes `y` a vector of three components, and so does a list of symbols within `args`.
    """
    if function is None:
        return partial(activation, args=args, name=name, sizes=sizes)
    return Activation(uncompiled(define, function, args, name, sizes))


def _transposed(f: Activation, /, *args: Any, **kwargs: Any) -> Any:
    return f(*args, **kwargs).T


def _limits(name: str, ends: Any) -> tuple[Node, Node]:
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not (is_pair and all(isinstance(end, Real) for end in ends) and ends[0] <= ends[1]):
        raise ValueError(f"The range of {name} must be two numbers, the lower one first, not {ends!r}.")
    return const(float(ends[0])), const(float(ends[1]))


def _as_operand(x: Any) -> Any:
    """Python's numbers stay as they are, since they do not widen an array."""
    return x if isinstance(x, int | float) else np.asarray(x)


def _working_type(dtype: DTypeLike) -> DType:
    name = np.dtype(dtype).name
    if name not in DTYPES:
        raise ValueError(f"Kernels work in {' or '.join(DTYPES)}, not in {name}.")
    return DTYPES[name]


@stored_as("kgen.callable", "_unpickle")
def _unpickle(version: int, definition: Any, *settings: Any) -> Activation:
    if version > _PICKLE_VERSION:
        raise KgenError(
            f"This Activation was pickled in format {version}, and this kgen reads up to {_PICKLE_VERSION}."
        )
    return Activation(decode(definition), *settings)


_METHODS = Activation.__call__, Activation.value_and_grad, Activation.vjp


@cache
def _install_shortcuts() -> None:
    from kgen.runtime import native

    def documented(method: Callable[..., Any]) -> str:
        parameters = [p.replace(annotation=p.empty) for p in signature(method).parameters.values()]
        shown = str(Signature(parameters)).replace("self", "$self")
        return f"{method.__name__}{shown}\n--\n\n{cleandoc(method.__doc__ or '')}"

    native.module().install_shortcuts(Activation, _METHODS, *map(documented, _METHODS[1:]))
