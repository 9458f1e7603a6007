"""Stream layers with random weights, and what they should compute, in float64 NumPy."""

import numpy as np

from kgen import activations
from kgen.stream import GRU, LSTM, Add, Conv1d, Dense, Elementwise, Gated, Recall, Save, Softmax

_EXACT = {
    activations.tanh: np.tanh,
    activations.sigmoid: lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    activations.relu: lambda x: np.maximum(x, 0),
    activations.softsign: lambda x: x / (1 + abs(x)),
    activations.hardsigmoid: lambda x: np.clip(x / 6 + 0.5, 0, 1),
    activations.leaky_relu: lambda x, negative_slope: np.where(x > 0, x, negative_slope * x),
    activations.swiglu: lambda gate, up: gate * (0.5 + 0.5 * np.tanh(gate / 2)) * up,
}


def signal(samples, channels, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (samples, channels)).astype(np.float32)


def dense(inputs, outputs, seed=0):
    return Dense(*_random(seed, (outputs, inputs), outputs))


def conv(inputs, outputs, taps, seed=0, dilation=1, groups=1):
    weight, bias = _random(seed, (outputs, inputs // groups * taps), outputs)
    return Conv1d(weight.reshape(outputs, -1, taps), bias, dilation=dilation, groups=groups)


def gru(inputs, units, seed=0, **functions):
    return GRU(*_random(seed, (3 * units, inputs), (3 * units, units), 3 * units, 3 * units), **functions)


def lstm(inputs, units, seed=0, **functions):
    return LSTM(*_random(seed, (4 * units, inputs), (4 * units, units), 4 * units, 4 * units), **functions)


def _random(seed, *shapes):
    generator = np.random.default_rng(seed)
    return [generator.normal(0, shape[1] ** -0.5 if np.ndim(shape) else 0.3, shape) for shape in shapes]


def exact(layers, x, delay=1):
    """From the initial state, for a host that runs `delay` times as fast as the model."""
    x = np.asarray(x, np.float64)
    saved = {"input": x}
    for layer in layers:
        match layer:
            case Save():
                saved[layer.name] = x
            case Recall():
                x = saved[layer.name]
            case Add():
                x = x + saved[layer.name]
            case Conv1d():
                x = convolved(x, layer.weight, layer.dilation * delay) + layer.bias
            case Gated():
                first, second = np.split(x, 2, axis=1)
                x = exact([layer.activation], first) * exact([layer.gate], second)
            case Dense():
                x = x @ layer.weight.T + layer.bias
            case GRU() | LSTM():
                x = _recur(layer, x, delay)
            case Softmax():
                x = x - np.logaddexp.reduce(x, axis=1, keepdims=True)
                x = x if layer.log else np.exp(x)
            case Elementwise():
                x = _EXACT[layer.activation](*np.split(x, len(layer.parts), axis=1), **layer.parameters)
            case _:
                x = _EXACT[layer](x)
    return x


def convolved(x, weight, dilation=1):
    groups, taps = x.shape[1] // weight.shape[1], weight.shape[2]
    padded = np.pad(x, [((taps - 1) * dilation, 0), (0, 0)])
    windows = np.stack([padded[tap * dilation :][: len(x)] for tap in range(taps)], axis=-1)
    pairs = zip(np.split(windows, groups, axis=1), np.split(weight, groups), strict=True)
    return np.hstack([np.einsum("tik,oik->to", *pair) for pair in pairs])


def _recur(layer, x, delay):
    squash, gate = _EXACT[layer.activation], _EXACT[layer.gate]
    whole, fraction = int(delay), delay % 1
    initial = 0 if layer.initial_state is None else layer.initial_state
    states = [np.zeros((2, layer.outputs)) + initial] * (whole + 1)
    for given in x @ layer.weight_ih.T + layer.bias_ih:
        h, c = (1 - fraction) * states[-whole] + fraction * states[-whole - 1]
        recalled = layer.weight_hh @ h + layer.bias_hh
        if isinstance(layer, LSTM):
            i, f, g, o = np.split(given + recalled, 4)
            c = gate(f) * c + gate(i) * squash(g)
            h = gate(o) * squash(c)
        else:
            r, z, _ = np.split(gate(given + recalled), 3)
            h = z * h + (1 - z) * squash(np.split(given, 3)[2] + r * np.split(recalled, 3)[2])
        states.append(np.array([h, c]))
    return np.array(states[whole + 1 :])[:, 0]


def every_kind():
    """Each kind of layer, at sizes that fill no target's vectors."""
    return [
        lstm(3, 19),
        gru(19, 7),
        dense(7, 70),
        Elementwise(activations.swiglu),
        Elementwise(activations.leaky_relu, negative_slope=np.linspace(-1, 1, 35)),
        dense(35, 2),
        activations.tanh,
        dense(2, 5),
        Softmax(),
    ]


def every_edge():
    """Convolutions with residual and skip edges, around layers that want their samples interleaved."""
    return [
        *(conv(2, 21, 3, dilation=2), activations.tanh, Save("x"), Save("skip")),
        *(conv(21, 42, 2, dilation=70, groups=3), Gated(), Save("y"), Add("skip"), Save("skip")),
        *(Recall("y"), dense(21, 21), Add("x"), Add("skip"), dense(21, 3), Save("narrow")),
        *(gru(3, 3), Add("narrow"), Softmax(), conv(3, 2, 9), Add("input")),
    ]
