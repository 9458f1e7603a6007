"""The Activation: a formula that can be called, differentiated and inspected."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial, reduce
from inspect import Signature, cleandoc, signature
from numbers import Real
from operator import add
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

from kgen.api.adapters import adapter_for, summed_to
from kgen.api.specification import Names, Specification
from kgen.api.stored import stored_as
from kgen.errors import KgenError
from kgen.frontend import Definition, constant, decode, define, encode
from kgen.ir.domain import restricted
from kgen.ir.dtypes import DTYPES, DType
from kgen.ir.kernel import Request
from kgen.ir.node import Node, var
from kgen.runtime import arrays
from kgen.runtime.dynamo import uncompiled, untraced
from kgen.runtime.routine import Routine, routine, ufunc

_PICKLE_VERSION = 2  # version 1 lacks the last of the settings, `units`
_CALL, _VALUE_AND_GRAD, _VJP = range(3)  # as in templates/runtime/shortcuts.h


class Activation(Specification):
    """A formula that compiles on first use. Make one with `kgen.activation`."""

    def __init__(self, definition: Definition, *settings: Any) -> None:
        super().__init__(definition, *settings)
        self._least_positional = self.operands.index(self.required[-1]) + 1 if self.required else 0
        self._grad: Activation | None = None
        self._routines: dict[tuple[Names, tuple[Names, ...], bool], Routine] = {}
        self._shortcuts: tuple[dict[Any, Routine], ...] = ({}, {}, {})

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """The value. Operands go by position or name, and broadcast."""
        names, operands = self._match(args, kwargs)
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

    @property  # torch.compile cannot follow a cached_property
    def grad(self) -> Activation:
        """The derivative by the first argument."""
        self._keep_grad()
        return self._grad  # type: ignore[return-value]

    def diff(self, argument: Any) -> Activation:
        """The derivative by an argument, given by name or as a SymPy symbol."""
        derivative: Activation = getattr(self, self._keep_derivative(argument))
        return derivative

    def bind(self, /, **numbers: Any) -> Activation:
        """A new Activation with these arguments compiled in."""
        bound = self.bound | {self._operand(key): number for key, number in numbers.items()}
        return self._with(bound=bound)

    def approximate(self, tolerance: float) -> Activation:
        """A faster Activation, with value and derivative within `tolerance * max(1, abs(exact))`."""
        if not (isinstance(tolerance, Real) and 0 < float(tolerance) < 1):
            raise ValueError(f"The tolerance must be a number between 0 and 1, not {tolerance!r}.")
        return self._with(tolerance=float(tolerance))

    def within(self, units: float) -> Activation:
        """A new Activation whose values are within `units`, and first derivatives within twice as many."""
        if not (isinstance(units, Real) and 4 <= float(units) < math.inf):
            raise ValueError(f"The bound must be a number of units from 4 upwards, not {units!r}.")
        return self._with(units=float(units))

    def restrict(self, /, **ranges: tuple[Any, Any]) -> Activation:
        """A new Activation that is NaN outside these closed ranges, and is compiled for their inside."""
        limits = {var(self._operand(name)): _limits(name, ends) for name, ends in ranges.items()}
        formulas = tuple(restricted(formula, limits) for formula in self.definition.formulas)
        return Activation(replace(self.definition, formulas=formulas), *self.settings.values())

    def source(self, dtype: DTypeLike = "float32", target: str | None = None) -> str:
        """The generated C++."""
        from kgen.codegen.jit import jit_source
        from kgen.runtime.lowering import lowered

        kernel, _ = lowered(self.request(dtype=_working_type(dtype), target=target), name=self.name)
        return jit_source(kernel, None, self.heading)

    def explain(self, dtype: DTypeLike = "float32", target: str | None = None) -> str:
        """What each pass did to the value and the derivative, and the error that was measured."""
        from kgen.runtime.lowering import lowered

        sections = []
        for f in (self, self.grad) if self.operands else (self,):
            request = f.request(dtype=_working_type(dtype), target=target)
            _, report = lowered(request, warn=False)
            lines = [
                f"{f.name}{f.__signature__} in {request.dtype} on {request.target}",
                *str(report).splitlines(),
            ]
            sections.append("\n  ".join(lines))
        return "\n\n".join(sections)

    def check(self, dtype: DTypeLike = "float32", exhaustive: bool = False, target: str | None = None) -> Any:
        """Measure the compiled value and derivative. The report has `.passed`, worst errors and inputs."""
        from kgen.api.check import check
        from kgen.runtime.threads import get_num_threads

        def run(request: Request) -> Callable[..., Any]:
            compiled = routine(request, self.name, several=True, warn=False)
            return lambda *operands: arrays.call(compiled, operands)

        passed = tuple(name for name in self.operands if name in self.required or name == self._first)
        request = self.request(passed, _working_type(dtype), target, ((), (self._first,)))
        return check(request, run, exhaustive, get_num_threads())

    @cached_property
    def ufunc(self) -> np.ufunc:
        """A real NumPy ufunc of the operands that have no default."""
        return ufunc(self.request(), self.name, self.__doc__)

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
            if passed == self.operands[: len(passed)]:  # tensors take the shortcuts too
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
            self._grad = self.diff(self._first)

    @untraced
    def _keep_derivative(self, argument: Any) -> str:
        """Gives the name of the attribute that holds it, which is something that torch.compile can follow."""
        name = self._operand(argument)
        if (attribute := f"_by_{name}") not in vars(self):
            setattr(self, attribute, self._with(by=(*self.by, name)))
        return attribute

    def _match(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Names, tuple[Any, ...]]:
        """The names and values of the operands that were passed, in the order of the signature."""
        if not kwargs and self._least_positional <= len(args) <= len(self.operands):
            return self.operands[: len(args)], args
        given = {**dict(zip(self.operands, args, strict=False)), **kwargs}
        names = tuple([name for name in self.operands if name in given])
        if len(names) != len(args) + len(kwargs) or not all(name in given for name in self.required):
            try:
                self.__signature__.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{self.name}{self.__signature__}: {error}") from None
        return names, tuple([given[name] for name in names])

    def _remember(
        self, method: int, compiled: Routine, positional: int, kwargs: Mapping[str, Any], names: Names
    ) -> Routine:
        """From now on, native code takes this way of calling straight to the routine."""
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
def activation(function: None = None, *, name: str | None = None) -> Callable[[Any], Activation]: ...
@overload
def activation(function: Any, args: Sequence[Any] | None = None, name: str | None = None) -> Activation: ...
def activation(function: Any = None, args: Sequence[Any] | None = None, name: str | None = None) -> Any:
    """Make an Activation of a Python function, or of a SymPy expression in the symbols `args`."""
    if function is None:
        return partial(activation, args=args, name=name)
    return Activation(uncompiled(define, function, args, name))


def _limits(name: str, ends: Any) -> tuple[Node, Node]:
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not (is_pair and all(isinstance(end, Real) for end in ends) and ends[0] <= ends[1]):
        raise ValueError(f"The range of {name} must be two numbers, the lower one first, not {ends!r}.")
    return constant(ends[0]), constant(ends[1])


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
