"""RTNeural's files, which have Keras's layouts, and AIDA-X's, which add gains and a skip."""

from typing import Any

import numpy as np

from kgen import activations as catalog
from kgen.api.activation import Activation, activation
from kgen.errors import KgenError
from kgen.stream.arrays import Floats, checked
from kgen.stream.formats.document import Document, Overrides, Reading, as_size, entry, number, size, skip_flag
from kgen.stream.graph import Item, blame
from kgen.stream.layers import GRU, LSTM, BatchNorm, Conv1d, Dense, Layer, PReLU, Softmax

_FUNCTIONS: dict[str, Activation] = {
    name: getattr(catalog, name) for name in ("tanh", "relu", "sigmoid", "elu")
}
# Each type of layer, and how many arrays of weights it may have.
_COUNTS = {
    "dense": (1, 2),
    "time-distributed-dense": (1, 2),
    "conv1d": (1, 2),
    "lstm": (3,),
    "gru": (3,),
    "prelu": (1,),
    "batchnorm": (2, 4),
    "activation": (0,),
}


@activation(name="linear")
def _linear(x: Any) -> Any:
    return x


def read(document: Document, overrides: Overrides) -> Reading:
    layers: list[Item] = []
    inputs = channels = _last_size(document, "in_shape")
    for index, layer in enumerate(entry(document, "layers", list)):
        with blame(f"layer {index}"):
            kind = entry(layer, "type", str)
            if kind not in _COUNTS:
                raise KgenError(f"the type {kind!r:.40} is not supported. These are: {', '.join(_COUNTS)}")
            outputs = _last_size(layer, "shape")
        with blame(f"layer {index}, {kind} from {channels} channels to {outputs}"):
            layers += _items(layer, channels, outputs, overrides.pop(index, None))
        channels = outputs
    # AIDA-X adds these.
    gains = {"input_gain": _gain(document, "in_gain"), "output_gain": _gain(document, "out_gain")}
    return layers, {"inputs": inputs, "skip": skip_flag(document, "in_skip", inputs, channels), **gains}


def _items(layer: Document, inputs: int, outputs: int, override: Activation | None) -> list[Item]:
    kind, weights, name = (
        layer["type"],
        entry(layer, "weights", list, []),
        entry(layer, "activation", str, ""),
    )
    if len(weights) not in _COUNTS[kind]:
        wanted = " or ".join(map(str, _COUNTS[kind]))
        raise KgenError(f"it has {len(weights)} arrays of weights, and should have {wanted}")
    if kind in ("lstm", "gru"):
        squash = override or _function(name or "tanh", _FUNCTIONS | {"linear": _linear})
        return [(_lstm if kind == "lstm" else _gru)(weights, inputs, outputs, squash)]
    if kind in ("prelu", "batchnorm", "activation") and inputs != outputs:
        raise KgenError(
            f"{'an' if kind == 'activation' else 'a'} {kind} cannot change the number of channels"
        )
    items: list[Item] = [] if kind == "activation" else [_feedforward(layer, inputs, outputs)]
    # The exporter writes "" for none, but also for those that it does not know.
    if override or not (name == "linear" or (items and not name)):
        items.append(override or (Softmax() if name == "softmax" else _function(name, _FUNCTIONS)))
    return items


def _function(name: str, known: dict[str, Activation]) -> Activation:
    if name not in known:
        raise KgenError(
            f"the activation {name!r:.40} is not one of {', '.join(_FUNCTIONS)} or, outside a cell, softmax. "
            "Name it in load(path, activations={layer: activation})"
        )
    return known[name]


def _feedforward(layer: Document, inputs: int, outputs: int) -> Layer:
    kind, weights = layer["type"], layer["weights"]
    if kind == "prelu":
        slopes = weights[0]
        while isinstance(slopes, list) and len(slopes) == 1:  # the axes that share a slope
            slopes = slopes[0]
        return PReLU(checked("the slopes", slopes, (outputs,) if isinstance(slopes, list) else ()).ravel())
    if kind == "batchnorm":
        names = ("gamma", "beta", "the mean", "the variance")[-len(weights) :]
        *affine, mean, variance = (checked(*pair, (outputs,)) for pair in zip(names, weights, strict=True))
        return BatchNorm(mean, variance, *affine, eps=number(layer, "epsilon"))
    bias = checked("the bias", weights[1], (outputs,)) if weights[1:] else None
    if kind != "conv1d":
        return Dense(checked("the kernel", weights[0], (inputs, outputs)).T, bias)
    if "strides" in layer and (stride := _last_size(layer, "strides")) != 1:
        raise KgenError(f"its stride is {stride}, and a stream has an output for every input")
    if inputs % (groups := size(layer, "groups", 1)):
        raise KgenError(f"{inputs} inputs do not split into {groups} groups")
    kernel = checked("the kernel", weights[0], (_last_size(layer, "kernel_size"), inputs // groups, outputs))
    return Conv1d(kernel.T, bias, dilation=_last_size(layer, "dilation"), groups=groups)


def _kernels(weights: list[Any], inputs: int, units: int, gates: int) -> list[Floats]:
    return [
        checked("the input kernel", weights[0], (inputs, gates * units)).T,
        checked("the recurrent kernel", weights[1], (units, gates * units)).T,
    ]


def _lstm(weights: list[Any], inputs: int, units: int, squash: Activation) -> LSTM:
    arrays = *_kernels(weights, inputs, units, 4), checked("the bias", weights[2], (4 * units,))
    return LSTM(*arrays, activation=squash)


def _gru(weights: list[Any], inputs: int, units: int, squash: Activation) -> GRU:
    arrays = *_kernels(weights, inputs, units, 3), *checked("the bias", weights[2], (2, 3 * units))
    return GRU(*map(_reset_gate_first, arrays), activation=squash)


def _reset_gate_first(array: Floats) -> Floats:
    update, reset, candidate = np.split(array, 3)
    return np.concatenate([reset, update, candidate])


def _last_size(document: Document, key: str) -> int:
    """Of a list such as a shape. A lone size may also stand without brackets."""
    if isinstance(document.get(key), int | float):
        return size(document, key)
    shape = entry(document, key, list)
    return as_size(f"{key}[-1]", shape[-1] if shape else None)


def _gain(document: Document, key: str) -> float:
    if (decibels := number(document, key, 0)) > 200:
        raise KgenError(f"{key!r} is {decibels:g} dB, and the limit is 200")
    return float(10 ** (decibels / 20))
