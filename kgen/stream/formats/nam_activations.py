"""The activations that a Neural Amp Modeler file can name."""

from typing import Any

from kgen import activations as catalog
from kgen.api.activation import activation
from kgen.errors import KgenError
from kgen.stream.formats.document import entry, number
from kgen.stream.layers import Elementwise, PReLU


@activation(name="fasttanh")
def _fasttanh(x: Any) -> Any:
    """The format defines it by these numbers, and a model that was trained with it has learnt its error."""
    a, square = abs(x), x * x
    above = 2.45550750702956 * (1 + a) + square * (0.893229853513558 + 0.821226666969744 * a)
    below = 2.44506634652299 + (2.44506634652299 + square) * a * (1 + 0.814642734961073 * a)
    return x * above / below


@activation(name="leaky_hardtanh")
def _leaky_hardtanh(x: Any, min_val: Any, max_val: Any, min_slope: Any, max_slope: Any) -> Any:
    if x < min_val:
        return min_val + min_slope * (x - min_val)
    return max_val + max_slope * (x - max_val) if x > max_val else x


_PLAIN = {
    "Tanh": catalog.tanh,
    "Fasttanh": _fasttanh,
    "Hardtanh": catalog.hardtanh,
    "ReLU": catalog.relu,
    "Sigmoid": catalog.sigmoid,
    "SiLU": catalog.silu,
    "Hardswish": catalog.hardswish,
    "Softsign": catalog.softsign,
}
_LEAKY_HARDTANH = {"min_val": -1.0, "max_val": 1.0, "min_slope": 0.01, "max_slope": 0.01}


def activation_layer(described: Any) -> Elementwise:
    """From a name, or from an object with a `type` and parameters."""
    options = {"type": described} if isinstance(described, str) else described
    name = entry(options, "type", str)
    if name in _PLAIN:
        return Elementwise(_PLAIN[name])
    if name == "PReLU" and "negative_slope" not in options and "negative_slopes" in options:
        return PReLU(entry(options, "negative_slopes", list))
    if name in ("LeakyReLU", "PReLU"):
        return PReLU(number(options, "negative_slope", 0.01))
    if name in ("LeakyHardtanh", "LeakyHardTanh"):
        values = {key: number(options, key, default) for key, default in _LEAKY_HARDTANH.items()}
        return Elementwise(_leaky_hardtanh.bind(**values))
    known = ", ".join([*_PLAIN, "LeakyReLU", "PReLU", "LeakyHardtanh"])
    raise KgenError(f"the activation {name!r:.40} is not one of {known}")
