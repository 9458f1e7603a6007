"""Models from the files of RTNeural, AIDA-X and GuitarML."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kgen import activations as catalog
from kgen.api.activation import Activation
from kgen.errors import KgenError
from kgen.stream.document import Document, as_size, entry, flag, number, parse, size
from kgen.stream.layers import GRU, LSTM, RECURRENT_ARRAYS, Dense, Floats, Layer, Softmax, checked
from kgen.stream.model import Model
from kgen.stream.network import blame

Overrides: TypeAlias = dict[int, Activation]
Item: TypeAlias = Layer | Activation

_ACTIVATIONS: dict[str, Item] = {name: getattr(catalog, name) for name in ("tanh", "relu", "sigmoid", "elu")}
_ACTIVATIONS["softmax"] = Softmax()
_DENSE = ("dense", "time-distributed-dense")
_CELLS = {"lstm": LSTM, "gru": GRU}


def load(
    path: str | PathLike[str], activations: Mapping[int, Activation] | None = None, **options: Any
) -> Model:
    """The model in an RTNeural, AIDA-X or GuitarML file, named after that file.

    `activations` replaces the activation of layers by their position in the file, from 0. In a cell it takes
    the place of tanh. `options` are those of `Model`, such as `sample_rate`, and replace what the file says.
    """
    file, overrides = Path(path), dict(activations or {})
    content = file.read_bytes()
    with blame(str(file)):
        document = parse(content)
        layers, settings = _read(document, overrides)
        if overrides:
            raise KgenError(f"it has no layer {next(iter(overrides))!r} to give an activation to")
        if "sample_rate" not in options:
            settings["sample_rate"] = _sample_rate(document)
        return Model(layers, **{"name": file.stem, **settings, **options})


def _read(document: Any, overrides: Overrides) -> tuple[list[Item], dict[str, Any]]:
    """The layers and the Model's options. Overrides are removed as they are used."""
    keys = list(document) if isinstance(document, dict) else []
    if "architecture" in keys:
        kind = f"architecture {document['architecture']!r:.40}"
        raise KgenError(f"it is a Neural Amp Modeler file ({kind}), which is not supported")
    if "layers" in keys:
        return _rtneural(document, overrides)
    if "model_data" in keys:
        return _guitarml(document, overrides)
    if any(key == "state_dict" or "weight" in key for key in keys):
        raise KgenError(
            "it is a bare state_dict, which has no graph. Load it into its module and use from_torch"
        )
    raise KgenError("it is not a model: it has neither RTNeural's 'layers' nor GuitarML's 'model_data'")


def _rtneural(document: Document, overrides: Overrides) -> tuple[list[Item], dict[str, Any]]:
    layers: list[Item] = []
    inputs = channels = _last_size(document, "in_shape")
    for index, layer in enumerate(entry(document, "layers", list)):
        with blame(f"layer {index}"):
            kind = entry(layer, "type", str)
            if kind not in (known := (*_DENSE, *_CELLS, "activation")):
                raise KgenError(f"the type {kind!r:.40} is not supported. These are: {', '.join(known)}")
            outputs = _last_size(layer, "shape")
        with blame(f"layer {index}, {kind} from {channels} channels to {outputs}"):
            layers += _rtneural_layer(layer, channels, outputs, overrides.pop(index, None))
        channels = outputs
    # AIDA-X adds these.
    gains = {"input_gain": _gain(document, "in_gain"), "output_gain": _gain(document, "out_gain")}
    return layers, {"inputs": inputs, "skip": _skip(document, "in_skip", inputs, channels), **gains}


def _rtneural_layer(
    layer: Document, inputs: int, outputs: int, override: Activation | None
) -> Iterator[Item]:
    kind, weights = layer["type"], entry(layer, "weights", list, [])
    counts = (3,) if kind in _CELLS else (1, 2) if kind in _DENSE else (0,)
    if len(weights) not in counts:
        raise KgenError(
            f"it has {len(weights)} arrays of weights, and should have {' or '.join(map(str, counts))}"
        )
    if kind in _CELLS:
        rows = _CELLS[kind].gates * outputs
        arrays = [
            checked("the input kernel", weights[0], (inputs, rows)).T,
            checked("the recurrent kernel", weights[1], (outputs, rows)).T,
        ]
        if kind == "lstm":
            arrays.append(checked("the bias", weights[2], (rows,)))
        else:
            arrays = [*map(_reset_gate_first, [*arrays, *checked("the bias", weights[2], (2, rows))])]
        yield _CELLS[kind](*arrays, activation=override or catalog.tanh)
        return
    if kind in _DENSE:
        bias = checked("the bias", weights[1], (outputs,)) if weights[1:] else None
        yield Dense(checked("the kernel", weights[0], (inputs, outputs)).T, bias)
    elif inputs != outputs:
        raise KgenError("an activation cannot change the number of channels")
    name = entry(layer, "activation", str, "")
    if override or name in _ACTIVATIONS:
        yield override or _ACTIVATIONS[name]
    elif name != "linear" and (
        name or kind == "activation"
    ):  # the exporter writes "" for those it does not know
        raise KgenError(
            f"the activation {name!r:.40} is not one of {', '.join(_ACTIVATIONS)}. "
            "Name it in load(path, activations={layer: activation})"
        )


def _reset_gate_first(array: Floats) -> Floats:
    update, reset, candidate = np.split(array, 3)
    return np.concatenate([reset, update, candidate])


def _guitarml(document: Document, overrides: Overrides) -> tuple[list[Item], dict[str, Any]]:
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
    return layers, {"skip": _skip(sizes, "skip", inputs, outputs)}


def _skip(document: Document, key: str, inputs: int, outputs: int) -> bool:
    """These formats add input 0 to every output, as a Model does only with one input or one output."""
    if (skip := flag(document, key)) and min(inputs, outputs) > 1:
        raise KgenError(f"{key!r} is not supported with {inputs} inputs and {outputs} outputs")
    return skip


def _last_size(document: Document, key: str) -> int:
    shape = entry(document, key, list)
    return as_size(f"{key}[-1]", shape[-1] if shape else None)


def _gain(document: Document, key: str) -> float:
    if (decibels := number(document, key, 0)) > 200:
        raise KgenError(f"{key!r} is {decibels:g} dB, and the limit is 200")
    return float(10 ** (decibels / 20))


def _sample_rate(document: Document) -> float | None:
    for place in (document, document.get("metadata"), document.get("model_data")):
        if isinstance(place, dict) and place.get("samplerate"):
            return number(place, "samplerate")
    return None
