"""A stack of layers whose sizes fit together: all that the generated code depends on, and its weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from kgen.api.activation import Activation
from kgen.errors import KgenError
from kgen.stream.layers import MAX_CHANNELS, Dense, Elementwise, Floats, Layer, Recurrent, Softmax, unary

MAX_LAYERS = 128


@dataclass(frozen=True)
class Stage:
    """A layer in its place."""

    layer: Layer
    inputs: int
    outputs: int

    @property
    def arrays(self) -> Sequence[Floats]:
        if isinstance(self.layer, Elementwise):
            return [np.broadcast_to(values, self.outputs) for values in self.layer.parameters.values()]
        return () if isinstance(self.layer, Softmax) else self.layer.arrays


def stack(items: Sequence[Layer | Activation], inputs: int | None) -> tuple[Stage, ...]:
    if not 1 <= len(items) <= MAX_LAYERS:
        raise KgenError(f"A model has from 1 to {MAX_LAYERS} layers, and this one has {len(items)}")
    layers = []
    for index, item in enumerate(items):
        with blame(f"layer {index}"):
            layers.append(_as_layer(item))
    size = _inputs_needed(layers) if inputs is None else inputs
    stages = []
    for index, layer in enumerate(layers):
        with blame(f"layer {index}, {layer}"):
            stages.append(Stage(layer, size, size := _outputs(layer, size)))
            for channels in (stages[-1].inputs, size):
                if not 1 <= channels <= MAX_CHANNELS:
                    raise KgenError(f"it has {channels} channels, and the limits are 1 and {MAX_CHANNELS}")
    return tuple(stages)


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Say where a KgenError arose."""
    try:
        yield
    except KgenError as error:
        raise KgenError(f"{place}: {error}") from None


def _as_layer(item: Layer | Activation) -> Layer:
    if isinstance(item, Activation):
        return Elementwise(unary(item))
    if not isinstance(item, Layer):
        raise KgenError(
            f"{item!r:.80} is not a Dense, GRU, LSTM, Softmax or Elementwise layer, nor a kgen activation"
        )
    return item


def _inputs_needed(layers: Sequence[Layer]) -> int:
    """The first layer that has a size decides it."""
    parts = 1
    for layer in layers:
        if isinstance(layer, Dense | Recurrent):
            return parts * layer.inputs
        if isinstance(layer, Elementwise):
            parts *= len(layer.parts)
            if (channels := max(map(len, layer.parameters.values()), default=1)) > 1:
                return parts * channels
    if any(isinstance(layer, Softmax) for layer in layers):
        raise KgenError("No layer tells how many channels the Softmax has. Give the model `inputs`")
    return parts


def _outputs(layer: Layer, inputs: int) -> int:
    if isinstance(layer, Softmax):
        return inputs
    if isinstance(layer, Elementwise):
        outputs, left = divmod(inputs, len(layer.parts))
        if left:
            raise KgenError(f"{inputs} channels do not split into the operands ({', '.join(layer.parts)})")
        for name, values in layer.parameters.items():
            if len(values) not in (1, outputs):
                raise KgenError(f"{name} has {len(values)} values for {outputs} channels")
        return outputs
    if layer.inputs != inputs:
        raise KgenError(f"it takes {layer.inputs} inputs, but is given {inputs}")
    return layer.outputs
