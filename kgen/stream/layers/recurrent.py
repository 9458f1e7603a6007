"""GRU and LSTM cells."""

from collections.abc import Sequence
from typing import ClassVar

from numpy.typing import ArrayLike

from kgen import activations
from kgen.api.activation import Activation
from kgen.errors import KgenError
from kgen.stream.arrays import Floats, check_shape, checked, checked_bias
from kgen.stream.layers.gates import GatePower, WeightedTanh
from kgen.stream.layers.protocol import LINE, Function, Role, Site, Sized, padded, unary

MAX_UNITS = 1024
LONGEST_DELAY = 16  # as in templates/stream/basics.h
RECURRENT_ARRAYS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Recurrent(Sized):
    """What GRU and LSTM have in common."""

    role, arguments = Role.OTHER, (*RECURRENT_ARRAYS, "activation", "gate", "initial_state")
    gates: ClassVar[int]
    carried: ClassVar[int]  # values that a unit keeps

    def __init__(
        self,
        weight_ih: ArrayLike,
        weight_hh: ArrayLike,
        bias_ih: ArrayLike | None = None,
        bias_hh: ArrayLike | None = None,
        *,
        activation: Activation = activations.tanh,
        gate: Activation = activations.sigmoid,
        initial_state: ArrayLike | None = None,
    ) -> None:
        self.weight_hh = checked("weight_hh", weight_hh, (f"{self.gates} * units", "units"))
        self.outputs = units = self.weight_hh.shape[1]
        if units > MAX_UNITS:
            raise KgenError(f"weight_hh has {units} hidden units, and the limit is {MAX_UNITS}")
        rows = self.gates * units
        check_shape("weight_hh", self.weight_hh, (rows, units))
        self.weight_ih = checked("weight_ih", weight_ih, (rows, "inputs"))
        self.inputs = self.weight_ih.shape[1]
        self.bias_ih = checked_bias("bias_ih", bias_ih, rows)
        self.bias_hh = checked_bias("bias_hh", bias_hh, rows)
        self.activation, self.gate = unary(activation), unary(gate)
        shape = (self.carried, units) if self.carried > 1 else (units,)
        self.initial_state = None if initial_state is None else checked("initial_state", initial_state, shape)
        self.state = (1 + LONGEST_DELAY) * self.carried * units

    def weights_for(self, outputs: int) -> Sequence[Floats]:
        arrays = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh, self.initial_state
        return [array for array in arrays if array is not None]

    def floats_for(self, outputs: int) -> int:
        weights = self.gates * (self.inputs + outputs + 2)
        return (weights + self.carried * (2 + LONGEST_DELAY)) * padded(outputs) + 5 * LINE

    def cpp_type(self, site: Site) -> str:
        sizes = self.gates, self.inputs, self.outputs

        def name(f: Activation) -> str:
            if f == activations.tanh:
                return f"Tanh<{site.name(WeightedTanh(cell=sizes))}>"
            return f"Weighted<{site.name(Function(f, f.required, sizes))}>"

        if self.gate == activations.sigmoid:
            gate = (
                f"Sigmoid<{self.gates}, {self.outputs}, {name(activations.tanh)}, {site.name(GatePower())}>"
            )
        else:
            gate = name(self.gate)
        cell = f"{'Lstm' if self.gates == 4 else 'Gru'}<{gate}, {name(self.activation)}>"
        return (
            f"Recurrent<{self.inputs}, {self.outputs}, {cell}{', true' * (self.initial_state is not None)}>"
        )

    def __repr__(self) -> str:
        usual = (self.activation, self.gate) == (activations.tanh, activations.sigmoid)
        functions = "" if usual else f", activation={self.activation.name}, gate={self.gate.name}"
        return f"{type(self).__name__}({self.inputs} -> {self.outputs}{functions})"


class GRU(Recurrent):
    """PyTorch's GRU. A weight's rows are the reset, update and candidate gates, in that order.

    `activation` takes the place of tanh, and `gate` that of the sigmoid. `initial_state` is `h`.
    """

    gates, carried = 3, 1


class LSTM(Recurrent):
    """PyTorch's LSTM. A weight's rows are the input, forget, candidate and output gates, in that order.

    `activation` takes the place of both tanh, and `gate` that of the sigmoid. `initial_state` is `(h, c)`.
    """

    gates, carried = 4, 2
