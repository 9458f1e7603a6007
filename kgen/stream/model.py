"""The Model: a stack of layers that runs sample by sample, and remembers."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Real
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kgen.api.activation import Activation
from kgen.errors import KgenError
from kgen.ir.target import Target
from kgen.stream.engine import Engine
from kgen.stream.layers import Floats, Layer, checked
from kgen.stream.network import stack
from kgen.stream.source import LONGEST_DELAY, Design

if TYPE_CHECKING:
    from kgen.codegen.library import Part


class Model:
    """Layers and activations, applied in turn to each sample, in float32. It is compiled on first use.

    Input 0 is the audio, which `input_gain` scales. With `skip`, each output has the input of the same number
    added to it, or the only input. Then `output_gain` scales it. `sample_rate` is that of training, in Hz.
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
        self._design = Design(self._stages)
        self.inputs, self.outputs = self._design.inputs, self._design.outputs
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
        result = self._engine.process(x, out)
        return self._convert_and_process(x, out) if result is None else result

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
        if not self._engine.set_sample_rate(_rate("host_rate", host_rate), _rate("model_rate", model_rate)):
            raise KgenError(
                f"The host's rate must be from 1 to {LONGEST_DELAY} times the model's, and {host_rate:g} Hz "
                f"is {host_rate / model_rate:.3g} times {model_rate:g} Hz. Resample the signal"
            )

    def export_part(self, library: str, name: str, targets: Sequence[Target]) -> "Part":
        """This model's share of what `kgen.export` writes."""
        from kgen.stream.exporting import part

        return part(self._design, self.weights, self.sample_rate, self._summary, library, name, targets)

    def __repr__(self) -> str:
        return f"<kgen.stream.Model {self._summary}>"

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
        return Engine(self._design, self.weights)

    @property
    def _summary(self) -> str:
        return f"{self.name}: {', '.join([*map(repr, self.layers), *['skip'] * self.skip])}"

    def _convert_and_process(self, x: ArrayLike, out: Floats | None) -> Floats:
        given = np.asarray(np.ma.filled(x, 0) if isinstance(x, np.ma.MaskedArray) else x)
        if given.dtype.kind not in "fiub":
            raise TypeError(f"Samples must be real numbers, not {given.dtype}.")
        if given.shape[1:] != (self.inputs,) and not given.ndim == self.inputs == 1:
            raise ValueError(f"{self.name} takes shape (samples, {self.inputs}), not {given.shape}.")
        if out is not None:
            _check_out(out, given.shape if given.ndim == self.outputs == 1 else (len(given), self.outputs))
        with np.errstate(all="ignore"):  # what does not fit float32 is not finite, and so is read as 0
            result = self._engine.process(np.require(given, np.float32, ["C", "A"]), None)
        assert result is not None
        if out is None:
            return result
        out[...] = result
        return out


def _check_out(out: object, shape: tuple[int, ...]) -> None:
    """Before the state moves on."""
    if not isinstance(out, np.ndarray) or out.dtype.kind != "f":
        raise TypeError(f"out must be a NumPy array of floats, not {getattr(out, 'dtype', type(out))}.")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, and the result has shape {shape}.")
    if not out.flags.writeable:
        raise ValueError("out is read-only.")


def _rate(name: str, rate: object) -> float:
    if not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise KgenError(f"{name} must be a positive number of Hz, not {rate!r:.40}")
    return float(rate)
