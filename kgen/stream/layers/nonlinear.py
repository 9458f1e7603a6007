"""Activations as layers."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kgen import activations
from kgen.api.activation import Activation, activation
from kgen.api.dsl import DSL
from kgen.errors import KgenError
from kgen.stream.arrays import Floats, checked
from kgen.stream.layers.protocol import Function, Layer, Role, Site, single, unary


@activation(name="exp")
def exp(x: Any) -> Any:
    return DSL["exp"](x)


@activation(name="log")
def log(x: Any) -> Any:
    return DSL["log"](x)


class Elementwise(Layer):
    """An activation whose `parameters` are weights: a number each, or one for each channel.

    If several operands are left, as in `swiglu(gate, up)`, they take equal parts of the input in turn.
    """

    role = Role.FUNCTION

    def __init__(self, activation: Activation, /, **parameters: ArrayLike) -> None:
        self.activation = single(activation)
        for name in parameters:
            if name not in activation.operands:
                known = ", ".join(activation.operands)
                raise KgenError(f"{activation.name} has no operand {name!r}. It has: {known}")
        self.parts = tuple(name for name in activation.required if name not in parameters)
        if not self.parts:
            raise KgenError(f"{activation.name} has no operand left to take the signal")
        self.parameters = MappingProxyType(
            {
                name: checked(name, [value] if np.isscalar(value) else value, ("channels",))
                for name, value in parameters.items()
            }
        )
        self.split = len(self.parts)
        if (channels := max(map(len, self.parameters.values()), default=1)) > 1:
            self.inputs = self.split * channels

    def outputs_for(self, inputs: int) -> int:
        outputs, left = divmod(inputs, self.split)
        if left:
            raise KgenError(f"{inputs} channels do not split into the operands ({', '.join(self.parts)})")
        for name, values in self.parameters.items():
            if len(values) not in (1, outputs):
                raise KgenError(f"{name} has {len(values)} values for {outputs} channels")
        return outputs

    def weights_for(self, outputs: int) -> Sequence[Floats]:
        return [np.broadcast_to(values, outputs) for values in self.parameters.values()]

    def cpp_type(self, site: Site) -> str:
        name = site.name(Function(self.activation, (*self.parts, *self.parameters)))
        return f"Elementwise<{site.outputs}, {self.split}, {len(self.parameters)}, {name}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"activation": self.activation, "parameters": dict(self.parameters)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        Elementwise.__init__(self, saved["activation"], **saved["parameters"])

    def __repr__(self) -> str:
        return f"Elementwise({', '.join([self.activation.name, *self.parameters])})"


class PReLU(Elementwise):
    """A leaky ReLU whose slope is a weight: one number, or one for each channel."""

    def __init__(self, weight: ArrayLike) -> None:
        super().__init__(activations.leaky_relu, negative_slope=weight)


class Gated(Layer):
    """`activation` of the first half of the channels, times `gate` of the second."""

    role, arguments, only_planar, split = Role.FUNCTION, ("activation", "gate"), True, 2

    def __init__(
        self,
        activation: Elementwise | Activation = activations.tanh,
        gate: Elementwise | Activation = activations.sigmoid,
    ) -> None:
        self.activation, self.gate = _of_one_part(activation), _of_one_part(gate)
        if channels := self.activation.inputs or self.gate.inputs:
            self.inputs = 2 * channels

    def outputs_for(self, inputs: int) -> int:
        if inputs % 2:
            raise KgenError(f"{inputs} channels do not split into halves")
        return self.gate.outputs_for(self.activation.outputs_for(inputs // 2))

    def weights_for(self, outputs: int) -> Sequence[Floats]:
        return *self.activation.weights_for(outputs), *self.gate.weights_for(outputs)

    def cpp_type(self, site: Site) -> str:
        return f"Gated<{self.activation.cpp_type(site)}, {self.gate.cpp_type(site)}>"

    def __repr__(self) -> str:
        return f"Gated({self.activation.activation.name}, {self.gate.activation.name})"


class Softmax(Layer):
    """The softmax over the channels of each sample, or with `log` its logarithm."""

    role, arguments = Role.OTHER, ("log",)

    def __init__(self, *, log: bool = False) -> None:
        self.log = log

    def cpp_type(self, site: Site) -> str:
        names = [site.name(Function(f, f.required)) for f in ((exp, log) if self.log else (exp,))]
        return f"Softmax<{site.inputs}, {', '.join(names)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Softmax) and other.log == self.log

    def __hash__(self) -> int:
        return hash(self.log)

    def __repr__(self) -> str:
        return f"Softmax(log={self.log})"


def _of_one_part(function: Elementwise | Activation) -> Elementwise:
    if not isinstance(function, Elementwise):
        return Elementwise(unary(function))
    if function.split > 1:
        raise KgenError(f"{function} takes ({', '.join(function.parts)}), and a half is only one operand")
    return function
