"""The Model: a stack of layers that runs sample by sample, and remembers."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Real
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kgen.callable import Activation
from kgen.errors import KgenError
from kgen.ir.targets import Target
from kgen.stream.engine import Engine
from kgen.stream.layers import Floats, Layer, checked
from kgen.stream.network import stack
from kgen.stream.source import LONGEST_DELAY, Design

if TYPE_CHECKING:
    from kgen.codegen.library import Part


class Model:
    """Layers and activations, applied in turn to each sample, in float32. It is compiled on first use.

    Input 0 is the audio, which `input_gain` scales. With `skip`, each output has the input of the same number
    added to it, or the only input. Then `output_gain` scales it. `sample_rate` is the rate of training, in Hz.
    `inputs` is needed only where no layer has a size.
    """

    def __init__(
        self,
        layers: Iterable[Layer | Activation],
        *,
        skip: bool = False,
        input_gain: float = 1.0,
        output_gain: float = 1.0,
        sample_rate: float | None = None,
        inputs: int | None = None,
        name: str = "model",
    ) -> None:
        self._stages = stack(list(layers), None if inputs is None else index(inputs))
        self.inputs, self.outputs = self._stages[0].inputs, self._stages[-1].outputs
        if skip and 1 < self.inputs < self.outputs:
            raise KgenError(f"A skip cannot add {self.inputs} inputs to {self.outputs} outputs")
        gains = checked("input_gain", input_gain, ()), checked("output_gain", output_gain, ())
        self._settings = np.array([gains[0], bool(skip), gains[1]], np.float32)
        self.sample_rate = None if sample_rate is None else _rate("sample_rate", sample_rate)
        self.name = name

    @property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(stage.layer for stage in self._stages)

    @property
    def skip(self) -> bool:
        return bool(self._settings[1])

    @property
    def weights(self) -> Floats:
        """Each layer's arrays in turn, then the input's gain, the skip and the output's gain.

        This is what `set_weights` takes in exported code.
        """
        return np.concatenate([*[a.ravel() for stage in self._stages for a in stage.arrays], self._settings])

    def process(self, x: ArrayLike, out: Floats | None = None) -> Floats:
        """The next block of the signal: from (samples, inputs) to (samples, outputs).

        With one input, `x` may be 1-D, and so is the result if there is one output. `out` may be `x`.
        """
        samples = self._samples(x)
        shape = samples.shape if samples.ndim == self.outputs == 1 else (len(samples), self.outputs)
        if out is None:
            out = np.empty(shape, np.float32)
        elif not isinstance(out, np.ndarray) or out.dtype.kind != "f":
            raise TypeError(f"out must be a NumPy array of floats, not {getattr(out, 'dtype', type(out))}.")
        elif out.shape != shape:
            raise ValueError(f"out has shape {out.shape}, and the result has shape {shape}.")
        elif not out.flags.writeable:
            raise ValueError("out is read-only.")
        direct = (
            out.dtype == np.float32
            and out.flags.carray
            and (out is samples or not np.may_share_memory(out, samples))
        )
        result = out if direct else np.empty(shape, np.float32)
        self._engine.process(samples, result)
        if not direct:
            out[...] = result
        return out

    def reset(self) -> None:
        """Back to the state of zeros that the model starts in. The host's sample rate stays."""
        self._engine.reset()

    def settle(self, *knobs: float) -> bool:
        """Run silence until the start-up thump has gone, and say whether it has.

        `knobs` are the values of the inputs after the first, and 0 if left out.
        """
        if len(knobs) not in (0, self.inputs - 1):
            raise ValueError(f"The model has {self.inputs - 1} inputs after the first, not {len(knobs)}.")
        return self._engine.settle(np.array(knobs or [0] * self.inputs, np.float32))

    def set_sample_rate(self, host_rate: float, model_rate: float | None = None) -> None:
        """Correct the recurrent layers for a host that runs up to 16 times as fast as the model's rate."""
        model_rate = self.sample_rate if model_rate is None else model_rate
        if model_rate is None:
            raise KgenError(f"{self.name} does not say at which rate it was trained. Pass that as model_rate")
        ratio = _rate("host_rate", host_rate) / _rate("model_rate", model_rate)
        if not 1 <= ratio <= LONGEST_DELAY:
            raise KgenError(
                f"The host's rate must be from 1 to {LONGEST_DELAY} times the model's, and {host_rate:g} Hz is "
                f"{ratio:.3g} times {model_rate:g} Hz. Resample the signal"
            )
        self._engine.set_rate_ratio(ratio)

    def export_part(self, library: str, name: str, targets: Sequence[Target]) -> "Part":
        """This model's share of what `kgen.export` writes."""
        from kgen.stream.exporting import part

        return part(Design(self._stages), self.weights, self.sample_rate, repr(self), library, name, targets)

    def __repr__(self) -> str:
        return (
            f"<kgen.stream.Model {self.name}: {', '.join([*map(repr, self.layers), *['skip'] * self.skip])}>"
        )

    def __getstate__(self) -> tuple[dict[str, Any], bytes | None]:
        """A copy has the same state, and goes on by itself."""
        attributes = dict(vars(self))
        engine = attributes.pop("_engine", None)
        return attributes, engine and bytes(engine.state)

    def __setstate__(self, saved: tuple[dict[str, Any], bytes | None]) -> None:
        attributes, state = saved
        vars(self).update(attributes)
        if state:
            self._engine.state[:] = state

    @cached_property
    def _engine(self) -> Engine:
        return Engine(Design(self._stages), self.weights)

    def _samples(self, x: ArrayLike) -> Floats:
        given = np.asarray(x)
        if given.dtype.kind not in "fiub":
            raise TypeError(f"Samples must be real numbers, not {given.dtype}.")
        if given.shape[1:] != (self.inputs,) and not given.ndim == self.inputs == 1:
            raise ValueError(f"{self.name} takes shape (samples, {self.inputs}), not {given.shape}.")
        if given.dtype == np.float32 and given.flags.carray:
            return given
        with np.errstate(all="ignore"):  # what does not fit float32 is not finite, and so is read as 0
            return np.array(given, np.float32, order="C")


def _rate(name: str, rate: object) -> float:
    if not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise KgenError(f"{name} must be a positive number of Hz, not {rate!r:.40}")
    return float(rate)
