"""Batch normalization, which after training is a scale and a shift, and mostly fits into a neighbour."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kgen.api.activation import activation
from kgen.errors import KgenError
from kgen.stream.arrays import checked, checked_bias
from kgen.stream.layers.linear import Conv1d, Dense
from kgen.stream.layers.nonlinear import Elementwise
from kgen.stream.layers.protocol import Layer
from kgen.stream.layers.recurrent import Recurrent
from kgen.system.floats import default_float_mode

T = TypeVar("T")


@activation(name="affine")
def _affine(x: Any, scale: Any, shift: Any) -> Any:
    return x * scale + shift


class BatchNorm(Elementwise):
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with a value of each for each channel."""

    @default_float_mode()
    def __init__(
        self,
        mean: ArrayLike,
        variance: ArrayLike,
        weight: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        *,
        eps: float = 1e-5,
    ) -> None:
        mean = checked("mean", mean, ("channels",))
        spread = checked("variance", variance, mean.shape).astype(float) + checked("eps", eps, ())
        if spread.min() <= 0:
            raise KgenError(f"variance[{spread.argmin()}] + eps is {spread.min():g}, and must be positive")
        scale = (1 if weight is None else checked("weight", weight, mean.shape)) / np.sqrt(spread)
        super().__init__(_affine, scale=scale, shift=checked_bias("bias", bias, len(mean)) - mean * scale)


@default_float_mode()
def folded(items: Iterable[T]) -> list[T | Layer]:
    """The same function, with each BatchNorm inside the layer before or after it, where it fits."""
    kept: list[T | Layer] = []
    for item in items:
        if kept and (both := _merged(kept[-1], item)):
            kept[-1] = both
        else:
            kept.append(item)
    return kept


def _merged(first: object, second: object) -> Layer | None:
    match first, second:
        case Dense() | Conv1d() as layer, BatchNorm() as norm:
            scale, shift = np.array(norm.weights_for(layer.outputs), float)
            return _changed(layer, weight=(layer.weight.T * scale).T, bias=layer.bias * scale + shift)
        # Not into a convolution: before the first sample, its input is 0 and not the shift.
        case BatchNorm() as norm, Dense() | Recurrent() as layer:
            scale, shift = np.array(norm.weights_for(layer.inputs), float)
            names = ("weight", "bias") if isinstance(layer, Dense) else ("weight_ih", "bias_ih")
            weight, bias = (getattr(layer, name) for name in names)
            return _changed(layer, **dict(zip(names, (weight * scale, bias + weight @ shift), strict=True)))
    return None


def _changed(layer: Layer, **changes: Any) -> Layer:
    return type(layer)(**layer.__getstate__() | changes)
