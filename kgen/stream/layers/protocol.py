"""What a layer tells a model: its sizes, its weights, its state and its C++ type."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar

from kgen.api.activation import Activation
from kgen.api.stored import stored_as
from kgen.errors import KgenError
from kgen.ir.dtypes import FLOAT32
from kgen.ir.kernel import Kernel, Request
from kgen.ir.target import Target
from kgen.runtime.lowering import lowered, warn_if_it_misses
from kgen.stream.arrays import Floats

LINE = 16  # floats in a cache line


class Role(Enum):
    """What a layer does with its channels, which decides the neighbours that it can share a loop with."""

    PRODUCT = auto()  # multiplies them by a matrix
    SUM = auto()  # adds those of two signals
    FUNCTION = auto()  # treats each by itself
    OTHER = auto()  # needs all those of a sample together


@dataclass(frozen=True)
class Function:
    """An activation, and the operands that a layer passes to it."""

    activation: Activation
    operands: tuple[str, ...]
    cell: tuple[int, int, int] = (0, 0, 0)  # the gates, inputs and units of the layer that it is part of

    def request(self, target: Target) -> Request:
        """A small cell waits on its activations. Larger ones, and other layers, have more to do meanwhile."""
        gates, inputs, units = self.cell
        products = gates * -(-units // target.lanes(FLOAT32)) * (inputs + units)
        return self.activation.request(
            self.operands, target=target, latency=0 < products < 16 * target.registers
        )

    def kernel(self, target: Target) -> Kernel:
        return lowered(self.request(target))[0]

    def warn_of_miss(self, target: Target) -> str | None:
        return warn_if_it_misses(self.request(target), self.activation.name)


@dataclass(frozen=True)
class Site:
    """Where a layer stands in the generated code."""

    inputs: int
    outputs: int
    planar: bool  # each channel has a row of its own; otherwise a sample's channels lie side by side
    name: Callable[[Function], str]  # of the C++ type that computes a function


class Layer(ABC):
    """The defaults are those of a layer with no weights and no state, which takes any number of channels."""

    role: ClassVar[Role]
    arguments: ClassVar[tuple[str, ...]]  # the constructor's, which are also attributes and what a pickle has
    only_planar: ClassVar[bool] = False

    inputs: int | None = None  # channels, if the layer fixes them
    split = 1  # input channels for each output, if it does not
    edges: tuple[str, ...] = ()  # the saved signals that it reads, besides the one before it
    lookback = 0  # how many earlier samples of its input it reads
    dilation = 1  # and how far apart they are
    state = 0  # floats that it carries from one sample to the next

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("kgen."):
            stored_as("kgen.stream", cls.__name__)(cls)

    def outputs_for(self, inputs: int) -> int:
        """Raises a KgenError if it cannot take that many channels."""
        return inputs

    def weights_for(self, outputs: int) -> Sequence[Floats]:
        """In the order in which its C++ type reads them."""
        return ()

    def floats_for(self, outputs: int) -> int:
        """The most that its C++ type takes up, on any target."""
        return padded(outputs) * len(self.weights_for(outputs)) + 2 * LINE

    @abstractmethod
    def cpp_type(self, site: Site) -> str:
        """One of templates/stream."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(
                f"A layer's {name} cannot change, since models have copies of it. Make a new layer and a new "
                "Model, which needs no compiler if the sizes stay."
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.arguments}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        type(self).__init__(self, **{name: saved[name] for name in self.arguments if name in saved})


class Sized(Layer):
    """A layer whose weights fix its channels."""

    inputs: int
    outputs: int

    def outputs_for(self, inputs: int) -> int:
        if inputs != self.inputs:
            raise KgenError(f"it takes {self.inputs} inputs, but is given {inputs}")
        return self.outputs


def padded(floats: int) -> int:
    return -(-floats // LINE) * LINE


def single(activation: Activation) -> Activation:
    if not isinstance(activation, Activation):
        raise KgenError(f"{activation!r:.80} is not a kgen activation. Make one with kgen.activation")
    if activation.several:
        raise KgenError(f"{activation.name} has several outputs, and a layer's activation must have one")
    return activation


def unary(activation: Activation) -> Activation:
    if len(single(activation).required) != 1:
        raise KgenError(
            f"{activation.name} needs the operands ({', '.join(activation.required)}), and only one can take "
            "the signal here. Fix the others with its bind(), or make it a layer with Elementwise"
        )
    return activation
