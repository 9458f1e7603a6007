"""The Activation: a formula that can be called, differentiated and inspected."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial, reduce
from hashlib import blake2b
from inspect import Signature, cleandoc, signature
from numbers import Real
from operator import add
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

from kgen.adapters import adapter_for, summed_to
from kgen.errors import KgenError
from kgen.frontend import Definition, constant, decode, define, encode, to_sympy
from kgen.ir.dtypes import DTYPES, FLOAT32, DType
from kgen.ir.graph import substitute
from kgen.ir.kernel import Request
from kgen.ir.node import Node, var
from kgen.ir.targets import Target
from kgen.runtime import arrays, native
from kgen.runtime.lowering import lowered
from kgen.runtime.routine import Routine, routine, scalar_function, ufunc
from kgen.runtime.target import target_named

Names = tuple[str, ...]
_PICKLE_VERSION = 1
_CALL, _VALUE_AND_GRAD, _VJP = range(3)  # as in templates/runtime/shortcuts.h


class Activation:
    """A formula, compiled on first use for each type and layout. Make one with `kgen.activation`.

    Derivatives (`by`) and bound arguments stay unapplied, because the passes need the original formula.
    """

    def __init__(
        self,
        definition: Definition,
        by: Names = (),
        bound: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
    ) -> None:
        self.definition, self.by, self.bound, self.tolerance = definition, by, dict(bound or {}), tolerance
        self.constants = tuple((name, constant(number)) for name, number in sorted(self.bound.items()))
        self.operands = tuple(name for name in definition.arguments if name not in self.bound)
        self.required = tuple(name for name in self.operands if name not in definition.defaults)
        self.several = definition.several
        suffixes = ["_grad" if name == definition.arguments[0] else f"_d{name}" for name in by]
        self.name = self.__name__ = definition.name + "".join(suffixes)
        self.__doc__ = f"The derivative of {definition.name} by {', '.join(by)}." if by else definition.doc
        self.__signature__ = replace(definition, arguments=self.operands).signature
        self._least_positional = self.operands.index(self.required[-1]) + 1 if self.required else 0
        self._derivatives: dict[str, Activation] = {}
        self._routines: dict[tuple[Names, tuple[Names, ...], bool], Routine] = {}
        self._shortcuts: tuple[dict[Any, Routine], ...] = ({}, {}, {})

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """The value. Operands go by position or name, and broadcast."""
        names, operands = self._match(args, kwargs)
        adapter = adapter_for(operands)
        if adapter is None:
            compiled = self._remember(_CALL, self.routine(names), len(args), kwargs, names)
            return arrays.call(compiled, operands, out)
        results = adapter(self, names, operands)
        return results if out is None else arrays.deliver(results, out)

    def value_and_grad(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """The value and the derivative by the first argument, in one pass."""
        names, operands = self._match(args, kwargs)
        if adapter := adapter_for(operands):
            results = adapter(self, names, operands), adapter(self.grad, names, operands)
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
        upstream, args = self._split_upstream(dy, args, len(kwargs)) if self.several else ((dy,), args)
        names, operands = self._match(args, kwargs)
        if adapter_for(upstream + operands):
            passed = dict(zip(names, operands, strict=True))
            return tuple(self.diff(name)._weighted(upstream, passed, passed[name]) for name in names)
        compiled = self.routine(names, tuple((name,) for name in names), vjp=True)
        if not self.several:
            self._remember(_VJP, compiled, 1 + len(args), kwargs, names)
        gradients: tuple[Any, ...] = arrays.call(compiled, upstream + operands)
        return gradients

    @cached_property
    def grad(self) -> Activation:
        """The derivative by the first argument."""
        return self.diff(self._first)

    def diff(self, argument: Any) -> Activation:
        """The derivative by an argument, given by name or as a SymPy symbol."""
        name = self._operand(argument)
        if name not in self._derivatives:
            self._derivatives[name] = Activation(
                self.definition, (*self.by, name), self.bound, self.tolerance
            )
        return self._derivatives[name]

    def bind(self, /, **numbers: Any) -> Activation:
        """A new Activation with these arguments compiled in."""
        bound = self.bound | {self._operand(key): number for key, number in numbers.items()}
        return Activation(self.definition, self.by, bound, self.tolerance)

    def approximate(self, tolerance: float) -> Activation:
        """A faster Activation, with value and derivative within `tolerance * max(1, abs(exact))`."""
        if not (isinstance(tolerance, Real) and 0 < float(tolerance) < 1):
            raise ValueError(f"The tolerance must be a number between 0 and 1, not {tolerance!r}.")
        return Activation(self.definition, self.by, self.bound, float(tolerance))

    @cached_property
    def expr(self) -> Any:
        """The formula as a SymPy expression."""
        return to_sympy(self.applied)

    def source(self, dtype: DTypeLike = "float32", target: str | None = None) -> str:
        """The generated C++."""
        from kgen.codegen.heading import Heading
        from kgen.codegen.jit import jit_source

        kernel, _ = lowered(self.request(dtype=_working_type(dtype), target=target), name=self.name)
        return jit_source(kernel, None, Heading(self.name, str(self.expr), self.__doc__ or ""))

    def explain(self, dtype: DTypeLike = "float32", target: str | None = None) -> str:
        """What each pass did to the value and the derivative, and the error that was measured."""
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
        from kgen.check import check

        def run(request: Request) -> Callable[..., Any]:
            compiled = routine(request, self.name, several=True, warn=False)
            return lambda *operands: arrays.call(compiled, operands)

        passed = tuple(name for name in self.operands if name in self.required or name == self._first)
        request = self.request(passed, _working_type(dtype), target, ((), (self._first,)))
        return check(request, run, exhaustive)

    @cached_property
    def ufunc(self) -> np.ufunc:
        """A real NumPy ufunc of the operands that have no default."""
        return ufunc(self.request(), self.name, self.__doc__)

    def cfunc(self, dtype: DTypeLike = "float64") -> Any:
        """A scalar ctypes function of the operands that have no default, for Numba and SciPy."""
        return scalar_function(self.request(dtype=_working_type(dtype)), self.name)

    def request(
        self,
        passed: Names | None = None,
        dtype: DType = FLOAT32,
        target: str | Target | None = None,
        derivatives: tuple[Names, ...] = ((),),
        vjp: bool = False,
        latency: bool = False,
    ) -> Request:
        """For a kernel of the operands `passed`, with the others' defaults compiled in."""
        passed = self.required if passed is None else passed
        defaults = [
            (name, constant(self.definition.defaults[name])) for name in self.operands if name not in passed
        ]
        derivatives = tuple(self.by + names for names in derivatives)
        constants = tuple(sorted([*self.constants, *defaults], key=lambda pair: pair[0]))
        formulas, target = self.definition.formulas, target_named(target)
        return Request(formulas, passed, dtype, target, derivatives, constants, vjp, self.tolerance, latency)

    def routine(self, passed: Names, derivatives: tuple[Names, ...] = ((),), vjp: bool = False) -> Routine:
        key = passed, derivatives, vjp
        if key not in self._routines:
            several = self.several or vjp or len(derivatives) > 1
            request = self.request(passed, derivatives=derivatives, vjp=vjp)
            self._routines.setdefault(key, routine(request, self.name, several))
        return self._routines[key]

    @cached_property
    def formulas(self) -> tuple[Node, ...]:
        """With the derivatives taken and the bound arguments put in."""
        formulas = self.definition.formulas
        for name in self.by:
            from kgen.passes.differentiate import differentiate

            formulas = tuple(differentiate(formula, name) for formula in formulas)
        replacements = {var(name): node for name, node in self.constants}
        return tuple(substitute(formula, replacements) for formula in formulas)

    @cached_property
    def applied(self) -> Definition:
        """A plain definition of what this Activation computes."""
        return replace(self.definition, name=self.name, arguments=self.operands, formulas=self.formulas)

    @cached_property
    def digest(self) -> str:
        """The same in every process for the same name, formulas and settings."""
        constants = [(name, constant(number).digest) for name, number in self.definition.defaults.items()]
        constants += [(name, node.digest) for name, node in self.constants]
        formulas = [formula.digest for formula in self.definition.formulas]
        content = self.name, self.operands, formulas, self.several, self.by, constants, self.tolerance
        return blake2b(repr(content).encode(), digest_size=16).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_PICKLE_VERSION, encode(self.definition), self.by, self.bound, self.tolerance)

    def __repr__(self) -> str:
        settings = [f", {name} bound to {number}" for name, number in self.bound.items()]
        settings += [f", within {self.tolerance:g}"] if self.tolerance else []
        return f"<kgen.Activation {self.name}{self.__signature__}{''.join(settings)}>"

    def _repr_latex_(self) -> str:
        latex: str = self.expr._repr_latex_()
        return latex

    @property
    def _first(self) -> str:
        if not self.operands:
            raise ValueError(f"{self.name} has no argument left to differentiate by.")
        return self.operands[0]

    def _operand(self, key: Any) -> str:
        name = self.definition.argument(key)
        if name in self.bound:
            raise ValueError(f"{self.name} already has {name} bound to {self.bound[name]}.")
        return name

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

    def _split_upstream(
        self, dy: Any, args: tuple[Any, ...], named: int
    ) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The upstream gradients, which come in one sequence or one by one, and the other arguments."""
        count = len(self.definition.formulas)
        if not isinstance(dy, tuple | list) and len(args) + named >= count - 1 + len(self.required):
            return (dy, *args[: count - 1]), args[count - 1 :]
        if not hasattr(dy, "__len__") or len(dy) != count:
            raise ValueError(
                f"{self.name} has {count} outputs, so vjp needs a tuple of {count} upstream gradients."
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
    return Activation(define(function, args, name))


def _working_type(dtype: DTypeLike) -> DType:
    name = np.dtype(dtype).name
    if name not in DTYPES:
        raise ValueError(f"Kernels work in {' or '.join(DTYPES)}, not in {name}.")
    return DTYPES[name]


def _unpickle(version: int, definition: Any, *settings: Any) -> Activation:
    if version != _PICKLE_VERSION:
        raise KgenError(
            f"This Activation was pickled in format {version}, and this kgen reads {_PICKLE_VERSION}."
        )
    return Activation(decode(definition), *settings)


_METHODS = Activation.__call__, Activation.value_and_grad, Activation.vjp


@cache
def _install_shortcuts() -> None:
    def documented(method: Callable[..., Any]) -> str:
        parameters = [p.replace(annotation=p.empty) for p in signature(method).parameters.values()]
        shown = str(Signature(parameters)).replace("self", "$self")
        return f"{method.__name__}{shown}\n--\n\n{cleandoc(method.__doc__ or '')}"

    native.module().install_shortcuts(Activation, _METHODS, *map(documented, _METHODS[1:]))
