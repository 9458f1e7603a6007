"""The Model: a graph of layers that runs sample by sample, and remembers."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kgen.errors import KgenError
from kgen.ir.target import Target
from kgen.stream import pickles
from kgen.stream.arrays import Floats, checked
from kgen.stream.design import Design
from kgen.stream.engine import Engine
from kgen.stream.graph import Graph, Item, Recall, Save
from kgen.stream.layers import Layer
from kgen.stream.layers.normalization import folded
from kgen.stream.layers.recurrent import LONGEST_DELAY
from kgen.system.floats import default_float_mode

if TYPE_CHECKING:
    from kgen.codegen.library import Part

_OWN = ("_graph", "_design", "_settings", "_engine", "inputs", "outputs", "sample_rate", "name", "metadata")
_LISTED = 16  # the layers of a longer model are only counted


class Model:
    """Layers and activations, applied in turn to each sample, in float32. It is compiled on first use.

    Input 0 is the audio, which `input_gain` scales. With `skip`, each output has the input of the same number
    added to it, or the only input. Then `output_gain` scales it. `sample_rate` is that of training, in Hz.
    `inputs` is needed only where no layer has a size. `max_ratio` is how many times the model's rate a host
    may run at, which convolutions need room for. `metadata` is kept, and changes nothing.
    """

    def __init__(
        self,
        layers: Iterable[Item],
        *,
        skip: bool = False,
        input_gain: float = 1.0,
        output_gain: float = 1.0,
        sample_rate: float | None = None,
        inputs: int | None = None,
        name: str = "model",
        max_ratio: int = LONGEST_DELAY,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        if not 1 <= index(max_ratio) <= LONGEST_DELAY:
            raise KgenError(f"max_ratio must be from 1 to {LONGEST_DELAY}, not {max_ratio}")
        given = Graph(
            list(layers), None if inputs is None else index(inputs)
        )  # errors count the user's layers
        self._graph = Graph(folded(given.items), given.channels[0])
        self._design = Design(self._graph, index(max_ratio))
        self.inputs, self.outputs = self._design.inputs, self._design.outputs
        if skip and 1 < self.inputs < self.outputs:
            raise KgenError(f"A skip cannot add {self.inputs} inputs to {self.outputs} outputs")
        gains = checked("input_gain", input_gain, ()), checked("output_gain", output_gain, ())
        self._settings = np.array([gains[0], bool(skip), gains[1]], np.float32)
        self.sample_rate = None if sample_rate is None else _rate("sample_rate", sample_rate)
        self.name, self.metadata = name, dict(metadata or {})

    @property
    def layers(self) -> tuple[Layer | Save | Recall, ...]:
        return self._graph.items

    @property
    def receptive_field(self) -> int:
        """How many samples the convolutions make an output from, at the model's own rate."""
        return self._graph.receptive_field

    @property
    def skip(self) -> bool:
        return bool(self._settings[1])

    @property
    def weights(self) -> Floats:
        """Each layer's arrays in turn, then the input's gain, the skip and the output's gain.

        This is what `set_weights` takes in exported code.
        """
        return np.concatenate(
            [*[a for node in self._graph.nodes for a in node.weights], self._settings], None
        )

    def process(self, x: ArrayLike, out: Floats | None = None) -> Floats:
        """The next block of the signal: from (samples, inputs) to (samples, outputs).

        With one input, `x` may be 1-D, and so is the result if there is one output. `out` may be `x`.
        """
        result = self._engine.process(x, out)
        return self._convert_and_process(x, out) if result is None else result

    def reset(self) -> None:
        """Back to zeros, or to a cell's initial state, as the model starts. The host's sample rate stays."""
        self._engine.reset()

    def settle(self, *knobs: float) -> bool:
        """Reach the state that long silence leads to, with no start-up thump, and say whether it has.

        `knobs` are the values of the inputs after the first, and 0 if left out.
        """
        if len(knobs) not in (0, self.inputs - 1):
            raise ValueError(f"The model has {self.inputs - 1} inputs after the first, not {len(knobs)}.")
        return self._engine.settle(np.array(knobs or [0] * self.inputs, np.float32))

    @default_float_mode()
    def set_sample_rate(self, host_rate: float, model_rate: float | None = None) -> None:
        """Correct for a host at up to 16 times the model's rate. Convolutions need a whole multiple."""
        model_rate = self.sample_rate if model_rate is None else model_rate
        if model_rate is None:
            raise KgenError(f"{self.name} does not say at which rate it was trained. Pass that as model_rate")
        ratio = _rate("host_rate", host_rate) / _rate("model_rate", model_rate)
        if not self._engine.set_ratio(ratio):
            whole = "a whole multiple, " * bool(self._design.histories)
            raise KgenError(
                f"The host's rate must be {whole}from 1 to {self._design.max_ratio} times the model's, and "
                f"{host_rate:g} Hz is {ratio:.4g} times {model_rate:g} Hz. Resample the signal"
            )

    def export_part(self, library: str, name: str, targets: Sequence[Target]) -> "Part":
        """This model's share of what `kgen.export` writes."""
        from kgen.stream.exporting import part

        facts = self.sample_rate, self.metadata, self._summary
        return part(self._design, self.weights, *facts, library, name, targets)

    def __repr__(self) -> str:
        return f"<kgen.stream.Model {self._summary}>"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same state, and goes on by itself."""
        input_gain, _, output_gain = self._settings.tolist()
        options = {"input_gain": input_gain, "output_gain": output_gain, "max_ratio": self._design.max_ratio}
        options |= {
            name: getattr(self, name) for name in ("skip", "inputs", "sample_rate", "name", "metadata")
        }
        ratio, state = (self._engine.ratio, self._engine.save()) if "_engine" in vars(self) else (1.0, None)
        stored = {"layers": list(self.layers), "options": options, "ratio": ratio, "state": state}
        added = {name: value for name, value in vars(self).items() if name not in _OWN}
        return {"format": pickles.FORMAT, **stored, "added": added}

    def __setstate__(self, saved: Any) -> None:
        stored = pickles.upgraded(saved)
        Model.__init__(self, stored["layers"], **stored["options"])
        vars(self).update(stored["added"])
        if stored["state"] is not None:
            self._engine.restore(stored["ratio"], stored["state"])

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self._design, self.weights)

    @property
    def _summary(self) -> str:
        parts = list(map(repr, self.layers))
        if len(parts) > _LISTED:
            kinds = Counter(type(node.layer).__name__ for node in self._graph.nodes)
            parts = [f"{count} {kind}" for kind, count in kinds.items()]
        return f"{self.name}: {', '.join([*parts, *['skip'] * self.skip])}"

    @default_float_mode()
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
