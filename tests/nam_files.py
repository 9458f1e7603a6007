"""Neural Amp Modeler documents with random weights, and a float64 player that reads them directly."""

import numpy as np
from stream_models import convolved


def _sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def _leaky_hardtanh(x, min_val=-1, max_val=1, min_slope=0.01, max_slope=0.01):
    inside = np.clip(x, min_val, max_val)
    return inside + (x - inside) * np.where(x < min_val, min_slope, max_slope)


FUNCTIONS = {
    "Tanh": np.tanh,
    "Hardtanh": lambda x: np.clip(x, -1, 1),
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x, negative_slope=0.01: np.where(x > 0, x, x * negative_slope),
    "PReLU": lambda x, negative_slopes: np.where(x > 0, x, x * negative_slopes),
    "Sigmoid": _sigmoid,
    "SiLU": lambda x: x * _sigmoid(x),
    "Hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Softsign": lambda x: x / (1 + abs(x)),
    "LeakyHardtanh": _leaky_hardtanh,
}


def array(inputs, channels, outputs, dilations=(1, 2, 37), **options):
    """In the older spelling, unless `options` has the newer."""
    sizes = {"input_size": inputs, "condition_size": 1, "channels": channels, "dilations": list(dilations)}
    usual = {"kernel_size": 3, "activation": "Tanh", "gated": False, "head_size": outputs, "head_bias": False}
    return sizes | usual | options


def wavenet(*arrays, seed=0, **extras):
    generator, weights = np.random.default_rng(seed), []

    def draw(*shape):
        values = generator.normal(0, 0.7 / np.prod(shape[1:]) ** 0.5, shape).astype(np.float32)
        weights.extend(values.ravel().tolist())
        return values

    _run(arrays, draw, np.zeros((1, 1)))
    config = {"layers": list(arrays), "head": None, "head_scale": 123}
    return {"version": "0.5.4", "architecture": "WaveNet", "config": config, "weights": weights, **extras}


def played(document, x):
    """From histories of zeros."""
    weights = iter(document["weights"])
    return _run(document["config"]["layers"], lambda *shape: _taken(weights, shape), np.asarray(x, float))


def _taken(weights, shape):
    return np.fromiter(weights, float, int(np.prod(shape))).reshape(shape)


def _run(arrays, take, signal):
    def conv(x, outputs, taps=1, dilation=1, bias=True):
        return convolved(x, take(outputs, x.shape[1], taps), dilation) + (take(outputs) if bias else 0)

    x, skip = signal, 0
    for each in arrays:
        x, inner = conv(x, each["channels"], bias=False), each.get("bottleneck", each["channels"])
        for index, dilation in enumerate(each["dilations"]):
            own = {key: value[index] if isinstance(value, list) else value for key, value in each.items()}
            gated = own.get("gating_mode", "gated" * own["gated"]) == "gated"
            z = conv(x, inner * (1 + gated), own.get("kernel_sizes", own["kernel_size"]), dilation)
            z = z + conv(signal, z.shape[1], bias=False)
            y = _applied(own["activation"], z[:, :inner])
            if gated:
                y = y * _applied(own.get("secondary_activation") or "Sigmoid", z[:, inner:])
            skip, x = skip + y, x + conv(y, x.shape[1])
        head = each.get(
            "head", {"out_channels": each["head_size"], "kernel_size": 1, "bias": each["head_bias"]}
        )
        skip = conv(skip, head["out_channels"], head["kernel_size"], bias=head["bias"])
    return take() * skip


def _applied(function, x):
    options = {"type": function} if isinstance(function, str) else dict(function)
    return FUNCTIONS[options.pop("type")](x, **options)
