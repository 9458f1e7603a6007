"""Neural Amp Modeler's files: a configuration, and all the weights in one flat list."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgen.errors import KgenError
from kgen.stream.arrays import Floats, checked
from kgen.stream.formats.document import Document, Reading, as_size, entry, flag, number, size
from kgen.stream.formats.nam_activations import activation_layer
from kgen.stream.graph import MAX_LAYERS, Item, Recall, Save, blame
from kgen.stream.layers import LSTM, Add, Conv1d, Dense, Gated

_VERSIONS = re.compile(r"0\.[5-7]\.\d+")
_USUAL_RATE = 48_000
_Shape = tuple[int, ...]


def read(document: Any, wanted: float) -> Reading:
    """`wanted` is the size to pick from a container."""
    if not _VERSIONS.match(version := entry(document, "version", str)):
        raise KgenError(f"its version is {version!r:.40}, and Neural Amp Modeler's 0.5 to 0.7 are supported")
    kind, config = entry(document, "architecture", str), entry(document, "config", dict)
    notes = {key: value for key, value in entry(document, "metadata", dict, {}).items() if value is not None}
    rate = number(document, "sample_rate", -1)  # which is also how files say that they do not know
    own = {"metadata": notes, "sample_rate": _USUAL_RATE if rate == -1 else rate}
    if kind == "SlimmableContainer":
        index, model = _pick(entry(config, "submodels", list), wanted)
        with blame(f"submodel {index}"):
            layers, inner = read(model, wanted)
        rate_from = own if number(model, "sample_rate", -1) == -1 else inner
        return layers, {"metadata": notes | inner["metadata"], "sample_rate": rate_from["sample_rate"]}
    if kind not in ("WaveNet", "LSTM"):
        raise KgenError(
            f"the architecture {kind!r:.40} is not supported. WaveNet, LSTM and SlimmableContainer are"
        )
    weights = entry(document, "weights", list)
    return _wavenet(config, weights, wanted) if kind == "WaveNet" else _lstm(config, weights), own


def _pick(submodels: list[Any], wanted: float) -> tuple[int, Document]:
    if not submodels:
        raise KgenError("the container has no submodels")
    models = [entry(submodel, "model", dict) for submodel in submodels]
    fits = [wanted < number(submodel, "max_value") for submodel in submodels]
    index = fits.index(True) if any(fits) else len(models) - 1
    return index, models[index]


def _arrays(weights: list[Any], shapes: Sequence[_Shape], what: str) -> Iterator[Floats]:
    """The weights in these shapes, which must use them all."""
    sizes = [math.prod(shape) for shape in shapes]
    if len(weights) != sum(sizes):
        raise KgenError(f"it has {len(weights):,} weights, and {what} needs {sum(sizes):,}")
    parts = np.split(checked("weights", weights, (len(weights),)), np.cumsum(sizes)[:-1])
    return map(np.ndarray.reshape, parts, shapes)


def _lstm(config: Document, weights: list[Any]) -> list[Item]:
    inputs, units, depth = (size(config, key) for key in ("input_size", "hidden_size", "num_layers"))
    if depth >= MAX_LAYERS:
        raise KgenError(f"'num_layers' is {depth:,}, and a model has at most {MAX_LAYERS} layers")
    outputs, widths = size(config, "out_channels", 1), [inputs, *[units] * (depth - 1)]
    cells = [shape for width in widths for shape in [(4 * units, width + units), (4 * units,), (2, units)]]
    what = f"an LSTM with input_size {inputs}, hidden_size {units} and num_layers {depth}"
    arrays = _arrays(weights, [*cells, (outputs, units), (outputs,)], what)
    layers: list[Item] = []
    for width in widths:
        joined, bias, initial = next(arrays), next(arrays), next(arrays)
        layers.append(LSTM(joined[:, :width], joined[:, width:], bias, initial_state=initial))
    return [*layers, Dense(*arrays)]


@dataclass(frozen=True)
class _Blank:
    """A convolution that has no weights yet."""

    outputs: int
    inputs: int
    taps: int = 1
    dilation: int = 1
    biased: bool = True

    @property
    def shapes(self) -> list[_Shape]:
        return [(self.outputs, self.inputs, self.taps), *[(self.outputs,)] * self.biased]

    def filled(self, arrays: Iterator[Floats], scale: float) -> Conv1d:
        return Conv1d(*[scale * next(arrays).astype(float) for _ in self.shapes], dilation=self.dilation)


def _wavenet(config: Document, weights: list[Any], wanted: float) -> list[Item]:
    for key in ("condition_dsp", "head"):
        if config.get(key) is not None:
            raise KgenError(f"its WaveNet has a {key!r}, which is not supported")
    if not (stacks := entry(config, "layers", list)):
        raise KgenError("its WaveNet has no 'layers'")
    inputs = size(config, "in_channels", 1)
    plan: list[Item | _Blank] = [Save("x")]
    channels, skipped, described = inputs, None, []
    for index, stack in enumerate(stacks):
        with blame(f"layer array {index}"):
            dilations = entry(stack, "dilations", list)
            _refuse_extras(stack, wanted)
            for key, given in (("input_size", channels), ("condition_size", inputs)):
                if size(stack, key) != given:
                    raise KgenError(f"its {key!r} is {size(stack, key)}, but it is given {given} channels")
            head = _head(stack)
            if skipped not in (None, head.inputs):
                raise KgenError(
                    f"its layers have {head.inputs} outputs, but the head before it has {skipped}"
                )
            plan += [*_layers(stack, first=index == 0), Recall("skip"), head, Save("skip")]
        channels, skipped = size(stack, "channels"), head.outputs
        described.append(f"{len(dilations)} layers of {channels} channels")
    shapes = [shape for item in plan if isinstance(item, _Blank) for shape in item.shapes]
    *arrays, scale = _arrays(weights, [*shapes, ()], f"a WaveNet with {' and '.join(described):.200}")
    unread = iter(arrays)
    layers = [
        item.filled(unread, float(scale) if item is head else 1) if isinstance(item, _Blank) else item
        for item in plan
    ]
    last = max(at for at, item in enumerate(layers) if item == Recall("y"))
    return [*layers[:last], layers[-2]]  # the head follows at once, as nothing reads the last residual


def _layers(stack: Document, first: bool) -> list[Item | _Blank]:
    """Of one array. Its convolutions come in the order of their weights."""
    inputs, condition, channels = (size(stack, key) for key in ("input_size", "condition_size", "channels"))
    inner = size(stack, "bottleneck", channels)
    if not (dilations := [as_size("dilations", each) for each in stack["dilations"]]):
        raise KgenError("it has no 'dilations'")

    def for_each(key: str, default: object = None) -> list[Any]:
        if (value := default if stack.get(key) is None else stack[key]) is None:
            raise KgenError(f"{key!r} is missing")
        if isinstance(value, list) and len(value) != len(dilations):
            raise KgenError(f"{key!r} has {len(value)} entries for {len(dilations)} dilations")
        return value if isinstance(value, list) else [value] * len(dilations)

    kernels = for_each("kernel_size" if stack.get("kernel_sizes") is None else "kernel_sizes")
    modes = for_each("gating_mode", "gated" if flag(stack, "gated") else "none")
    functions, gates = for_each("activation"), for_each("secondary_activation", "")
    plan: list[Item | _Blank] = [Recall("x"), _Blank(channels, inputs, biased=False), Save("x")]
    for index, dilation in enumerate(dilations):
        if modes[index] not in ("none", "gated"):
            raise KgenError(f"the gating_mode {modes[index]!r:.40} is not supported. 'none' and 'gated' are")
        function: Any = activation_layer(functions[index])
        if modes[index] == "gated":
            function = Gated(function, activation_layer(gates[index] or "Sigmoid"))
        rows, taps = inner * function.split, as_size("kernel_size", kernels[index])
        plan += [_Blank(rows, channels, taps, dilation), Save("z")]
        plan += [Recall("input"), _Blank(rows, condition, biased=False), Add("z"), function, Save("y")]
        plan += [Save("skip")] if first and index == 0 else [Add("skip"), Save("skip")]
        plan += [Recall("y"), _Blank(channels, inner), Add("x"), Save("x")]
    return plan


def _head(stack: Document) -> _Blank:
    inner = size(stack, "bottleneck", size(stack, "channels"))
    if stack.get("head") is None:
        return _Blank(size(stack, "head_size"), inner, biased=flag(stack, "head_bias"))
    head = entry(stack, "head", dict)
    taps, dilation = size(head, "kernel_size"), size(head, "head_dilation", 1)
    return _Blank(size(head, "out_channels"), inner, taps, dilation, flag(head, "bias"))


def _refuse_extras(stack: Document, wanted: float) -> None:
    """The options that no preset uses, though files list them."""
    for key, value in stack.items():
        if key.endswith("_film") or key == "head1x1":
            used = value.get("active", True) if isinstance(value, dict) else value
        elif key == "layer1x1":
            used = isinstance(value, dict) and (not value.get("active", True) or value.get("groups", 1) != 1)
        else:
            used = key.startswith("groups_") and value not in (1, None)
        if used:
            kind = "FiLM, " * key.endswith("_film")
            raise KgenError(f"it uses {kind}{key!r}: {value!r:.60}, which is not supported")
    if stack.get("slimmable") and wanted < 1:
        raise KgenError("it is 'slimmable' by dropping channels, and only its full size, 1, is supported")
