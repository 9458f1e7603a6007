"""A list of layers as a graph whose sizes fit together.

Each layer takes the signal before it. `Save` names that signal, `Recall` goes on from a named one, and `Add`
adds one. That is enough for residual and skip edges, and cannot make a cycle.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from kgen.api.activation import Activation
from kgen.api.stored import stored_as
from kgen.errors import KgenError
from kgen.stream.arrays import Floats
from kgen.stream.layers import Elementwise, Layer
from kgen.stream.layers.protocol import Role, unary

MAX_LAYERS = 2048
MAX_CHANNELS = 4096
MAX_RECEPTIVE_FIELD = 1 << 18


@stored_as("kgen.stream", "Save")
@dataclass(frozen=True)
class Save:
    """Gives the signal a name, until the next Save of that name. The model's own input is "input"."""

    name: str


@stored_as("kgen.stream", "Recall")
@dataclass(frozen=True)
class Recall:
    """The next layer takes the signal of this name."""

    name: str


Item: TypeAlias = Layer | Activation | Save | Recall


@dataclass(frozen=True)
class Node:
    """A layer in its place. Signal 0 is the model's input, and node i makes signal i + 1."""

    layer: Layer
    sources: tuple[int, ...]
    inputs: int
    outputs: int

    @property
    def weights(self) -> Sequence[Floats]:
        return self.layer.weights_for(self.outputs)


class Graph:
    """Its result is that of the last node."""

    def __init__(self, items: Sequence[Item], inputs: int | None) -> None:
        if not 1 <= len(items) <= MAX_LAYERS:
            raise KgenError(f"A model has from 1 to {MAX_LAYERS} layers, and this one has {len(items)}")
        self.items = tuple(_checked(index, item) for index, item in enumerate(items))
        wired = _wired(self.items)
        self.nodes: list[Node] = []
        self.channels = [_inputs_needed(wired) if inputs is None else inputs]  # of each signal
        fields = [1]
        for index, layer, sources in wired:
            with blame(f"layer {index}, {layer}"):
                self.nodes.append(self._sized(layer, sources))
            self.channels.append(self.nodes[-1].outputs)
            fields.append(layer.lookback + max(fields[source] for source in sources))
        self.receptive_field = fields[-1]
        if max(fields) > MAX_RECEPTIVE_FIELD:
            raise KgenError(
                f"The receptive field is {max(fields):,} samples, and the limit is {MAX_RECEPTIVE_FIELD:,}"
            )

    def _sized(self, layer: Layer, sources: tuple[int, ...]) -> Node:
        inputs, *others = (self.channels[source] for source in sources)
        for name, channels in zip(layer.edges, others, strict=True):
            if channels != inputs:
                raise KgenError(f"it is given {inputs} channels, but {name!r} has {channels}")
        outputs = layer.outputs_for(inputs)
        for channels in (inputs, outputs):
            if not 1 <= channels <= MAX_CHANNELS:
                raise KgenError(f"it has {channels} channels, and the limits are 1 and {MAX_CHANNELS}")
        return Node(layer, sources, inputs, outputs)


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Say where a KgenError arose."""
    try:
        yield
    except KgenError as error:
        raise KgenError(f"{place}: {error}") from None


_Wired: TypeAlias = list[tuple[int, Layer, tuple[int, ...]]]  # a layer's position, itself and its sources


def _checked(index: int, item: Item) -> Layer | Save | Recall:
    with blame(f"layer {index}"):
        if isinstance(item, Activation):
            return Elementwise(unary(item))
        if not isinstance(item, Layer | Save | Recall):
            raise KgenError(f"{item!r:.80} is not a layer of kgen.stream, nor a kgen activation")
        return item


def _wired(items: Sequence[Layer | Save | Recall]) -> _Wired:
    wired: _Wired = []
    saved, current = {"input": 0}, 0

    def find(index: int, name: str) -> int:
        if name not in saved:
            known = ", ".join(map(repr, saved))
            raise KgenError(f"layer {index}: no signal has been saved as {name!r:.40}. These have: {known}")
        return saved[name]

    for index, item in enumerate(items):
        if isinstance(item, Save):
            saved[item.name] = current
        elif isinstance(item, Recall):
            current = find(index, item.name)
        else:
            wired.append((index, item, (current, *[find(index, name) for name in item.edges])))
            current = len(wired)
    if not wired or current != len(wired):
        raise KgenError(
            "A model's result is that of its last layer, so it cannot end in a Recall or its input"
        )
    return wired


def _inputs_needed(wired: _Wired) -> int:
    """The first layer that has a size decides it."""
    parts = [1]  # for each signal, the model's inputs that make one of its channels
    for _, layer, (source, *_) in wired:
        if layer.inputs:
            return parts[source] * layer.inputs
        parts.append(parts[source] * layer.split)
    for _, layer, _ in wired:
        if layer.role is Role.OTHER:
            raise KgenError(f"No layer tells how many channels {layer} has. Give the model `inputs`")
    return parts[-1]
