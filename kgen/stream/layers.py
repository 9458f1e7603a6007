"""The layers of a model, as checked data. Weights have PyTorch's layouts."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kgen import activations
from kgen.api.activation import Activation
from kgen.errors import KgenError

Floats: TypeAlias = NDArray[np.float32]

MAX_UNITS = 1024
MAX_CHANNELS = 4096
RECURRENT_ARRAYS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Dense:
    """`weight @ x + bias`, with a weight of shape (outputs, inputs)."""

    def __init__(self, weight: ArrayLike, bias: ArrayLike | None = None) -> None:
        self.weight = checked("weight", weight, ("outputs", "inputs"))
        self.outputs, self.inputs = self.weight.shape
        self.bias = _bias("bias", bias, self.outputs)

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return self.weight, self.bias

    def __repr__(self) -> str:
        return f"Dense({self.inputs} -> {self.outputs})"


class Recurrent:
    """What GRU and LSTM have in common."""

    gates: ClassVar[int]

    def __init__(
        self,
        weight_ih: ArrayLike,
        weight_hh: ArrayLike,
        bias_ih: ArrayLike | None = None,
        bias_hh: ArrayLike | None = None,
        *,
        activation: Activation = activations.tanh,
        gate: Activation = activations.sigmoid,
    ) -> None:
        self.weight_hh = checked("weight_hh", weight_hh, (f"{self.gates} * units", "units"))
        self.outputs: int = self.weight_hh.shape[1]
        if self.outputs > MAX_UNITS:
            raise KgenError(f"weight_hh has {self.outputs} hidden units, and the limit is {MAX_UNITS}")
        rows = self.gates * self.outputs
        check_shape("weight_hh", self.weight_hh, (rows, self.outputs))
        self.weight_ih = checked("weight_ih", weight_ih, (rows, "inputs"))
        self.inputs: int = self.weight_ih.shape[1]
        self.bias_ih, self.bias_hh = _bias("bias_ih", bias_ih, rows), _bias("bias_hh", bias_hh, rows)
        self.activation, self.gate = unary(activation), unary(gate)

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh

    def __repr__(self) -> str:
        usual = (self.activation, self.gate) == (activations.tanh, activations.sigmoid)
        functions = "" if usual else f", activation={self.activation.name}, gate={self.gate.name}"
        return f"{type(self).__name__}({self.inputs} -> {self.outputs}{functions})"


class GRU(Recurrent):
    """PyTorch's GRU. A weight's rows are the reset, update and candidate gates, in that order.

    `activation` takes the place of tanh, and `gate` that of the sigmoid.
    """

    gates = 3


class LSTM(Recurrent):
    """PyTorch's LSTM. A weight's rows are the input, forget, candidate and output gates, in that order.

    `activation` takes the place of both tanh, and `gate` that of the sigmoid.
    """

    gates = 4


@dataclass(frozen=True)
class Softmax:
    """The softmax over the channels of each sample, or with `log` its logarithm."""

    log: bool = field(default=False, kw_only=True)


class Elementwise:
    """An activation whose `parameters` are weights: a number each, or one for each channel.

    If several operands are left, as in `swiglu(gate, up)`, they take equal parts of the input in turn.
    """

    def __init__(self, activation: Activation, /, **parameters: ArrayLike) -> None:
        self.activation = _single(activation)
        for name in parameters:
            if name not in activation.operands:
                known = ", ".join(activation.operands)
                raise KgenError(f"{activation.name} has no operand {name!r}. It has: {known}")
        self.parts = tuple(name for name in activation.required if name not in parameters)
        if not self.parts:
            raise KgenError(f"{activation.name} has no operand left to take the signal")
        self.parameters = {
            name: checked(name, [value] if np.isscalar(value) else value, ("channels",))
            for name, value in parameters.items()
        }

    def __repr__(self) -> str:
        return f"Elementwise({', '.join([self.activation.name, *self.parameters])})"


Layer: TypeAlias = Dense | Recurrent | Softmax | Elementwise


def unary(activation: Activation) -> Activation:
    if len(_single(activation).required) != 1:
        raise KgenError(
            f"{activation.name} needs the operands ({', '.join(activation.required)}), and only one can take "
            "the signal here. Fix the others with its bind(), or make it a layer with Elementwise"
        )
    return activation


def checked(name: str, values: Any, shape: tuple[int | str, ...]) -> Floats:
    """A read-only float32 copy. In `shape`, a word stands for any size."""
    try:
        given = np.asarray(values)
    except ValueError:
        raise KgenError(
            f"{name} has rows of different lengths, and should have shape {_shown(shape)}"
        ) from None
    if given.dtype.kind not in "fiu":
        odd = next(
            (item for item in np.asarray(values, object).flat if type(item) not in (int, float)), values
        )
        raise KgenError(f"{name} should hold real numbers, and has {odd!r:.40}")
    check_shape(name, given, shape)
    with np.errstate(over="ignore", under="ignore"):
        array = np.array(given, np.float32, order="C")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise KgenError(f"{name}{where or ''} is {given[tuple(where)]}, which is not finite in float32")
    array.flags.writeable = False
    return array


def check_shape(name: str, array: NDArray[Any], shape: tuple[int | str, ...]) -> None:
    fits = [
        isinstance(wanted, str) or wanted == size for wanted, size in zip(shape, array.shape, strict=False)
    ]
    if array.ndim != len(shape) or not all(fits) or not array.size:
        raise KgenError(f"{name} has shape {_shown(array.shape)}, and should have shape {_shown(shape)}")


def _shown(shape: tuple[int | str, ...]) -> str:
    return str(shape).replace("'", "")


def _bias(name: str, values: ArrayLike | None, size: int) -> Floats:
    return checked(name, np.zeros(size) if values is None else values, (size,))


def _single(activation: Activation) -> Activation:
    if not isinstance(activation, Activation):
        raise KgenError(f"{activation!r:.80} is not a kgen activation. Make one with kgen.activation")
    if activation.several:
        raise KgenError(f"{activation.name} has several outputs, and a layer's activation must have one")
    return activation
