"""GuitarML's recurrent models: a PyTorch state_dict beside its sizes."""

from kgen import activations as catalog
from kgen.errors import KgenError
from kgen.stream.arrays import Floats, checked
from kgen.stream.formats.document import Document, Overrides, Reading, entry, size, skip_flag
from kgen.stream.graph import Item, blame
from kgen.stream.layers import GRU, LSTM, Dense
from kgen.stream.layers.recurrent import RECURRENT_ARRAYS

_CELLS = {"lstm": LSTM, "gru": GRU}


def read(document: Document, overrides: Overrides) -> Reading:
    sizes, unread = entry(document, "model_data", dict), dict(entry(document, "state_dict", dict))
    if (model := entry(sizes, "model", str, "SimpleRNN")) != "SimpleRNN":
        raise KgenError(f"the architecture {model!r:.40} is not supported. SimpleRNN is")
    kind = entry(sizes, "unit_type", str)
    if kind.lower() not in _CELLS:
        raise KgenError(f"the unit_type {kind!r:.40} is not supported. LSTM and GRU are")
    cell, depth = _CELLS[kind.lower()], size(sizes, "num_layers", 1)
    inputs, units, outputs = (
        size(sizes, "input_size"),
        size(sizes, "hidden_size"),
        size(sizes, "output_size", 1),
    )

    def take(key: str, *shape: int) -> Floats:
        if key not in unread:
            raise KgenError(f"{key} is missing")
        return checked(key, unread.pop(key), shape)

    layers: list[Item] = []
    with blame(
        f"{kind} with input_size {inputs}, hidden_size {units}, num_layers {depth}, output_size {outputs}"
    ):
        for index in range(depth):
            columns = [(units if index else inputs,), (units,), (), ()]
            arrays = [
                take(f"rec.{name}_l{index}", cell.gates * units, *shape)
                for name, shape in zip(RECURRENT_ARRAYS, columns, strict=True)
            ]
            layers.append(cell(*arrays, activation=overrides.pop(index, catalog.tanh)))
        bias = take("lin.bias", outputs) if "lin.bias" in unread else None
        layers.append(Dense(take("lin.weight", outputs, units), bias))
        if depth in overrides:
            layers.append(overrides.pop(depth))
        if unread:
            raise KgenError(f"such a model has no use for {', '.join(unread):.200}")
    return layers, {"skip": skip_flag(sizes, "skip", inputs, outputs)}
