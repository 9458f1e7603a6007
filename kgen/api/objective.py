"""A sum over data as a function of its parameters, for `scipy.optimize`."""

from collections.abc import Sequence
from functools import cached_property
from inspect import Signature
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kgen.api.adapters import overrides_ufuncs


class Objective:
    """Make one with `f.objective`. It works in float64, whatever the type of the data."""

    def __init__(self, f: Any, parameters: Sequence[str], with_gradient: Any) -> None:
        """`parameters` are operands of the Activation `f`, or components of its vectors."""
        self.f, self.parameters = f, tuple(parameters)
        self._with_gradient = with_gradient.stack
        others = []
        for parameter in f.__signature__.parameters.values():
            components = f.definition.components(parameter.name)
            fitted = [name for name in components if name in self.parameters]
            if fitted and len(fitted) < len(components):
                raise ValueError(f"An objective takes all of the vector {parameter.name}, or none of it.")
            others += [] if fitted else [parameter]
        self._others = Signature(others)
        self._other_names = tuple(self._others.parameters)

    @cached_property
    def _hessian(self) -> Any:
        return self.f.hessian(*self.parameters).stack

    def __call__(self, parameters: ArrayLike, /, *args: Any, **kwargs: Any) -> tuple[float, NDArray[Any]]:
        """The sum and its gradient, from one pass. The other operands follow, by position or name."""
        totals = np.asarray(self._with_gradient.sum(*self._operands(parameters, args, kwargs), None))
        return float(totals[0]), totals[1:]

    def hessian(self, parameters: ArrayLike, /, *args: Any, **kwargs: Any) -> NDArray[Any]:
        """The matrix of the sum's second derivatives."""
        return np.asarray(self._hessian.sum(*self._operands(parameters, args, kwargs), None))

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("objective", *self.parameters), (self.f,)

    def __repr__(self) -> str:
        return f"<kgen objective {self.f.name}{self._others} of {', '.join(self.parameters)}>"

    def _operands(
        self, parameters: ArrayLike, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        point = np.atleast_1d(parameters).astype(np.float64, casting="same_kind", copy=False)
        if point.shape != (len(self.parameters),):
            raise ValueError(
                f"The parameters of {self.f.name} are ({', '.join(self.parameters)}), "
                f"so their shape must be ({len(self.parameters)},), not {point.shape}."
            )
        names = self._other_names
        if kwargs or len(args) != len(names):
            try:
                passed = self._others.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(
                    f"After its parameters, {self.f.name} takes {self._others}: {error}"
                ) from None
            names, args = tuple(passed), tuple(passed.values())
        components, values = self._with_gradient.flatten(names, args)
        given = dict(zip(components, map(_for_numpy, values), strict=True))
        given.update(zip(self.parameters, point, strict=True))  # NumPy's doubles widen float32 data
        names = tuple([name for name in self.f.operands if name in given])
        return names, tuple([given[name] for name in names])


def _for_numpy(operand: Any) -> Any:
    """Tensors become arrays. A container keeps its mask, its labels or its chunks."""
    return operand if overrides_ufuncs(type(operand)) else np.asanyarray(operand)
