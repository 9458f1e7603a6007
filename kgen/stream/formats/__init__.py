"""Models from the files of other programs."""

from collections.abc import Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from kgen.api.activation import Activation
from kgen.errors import KgenError
from kgen.stream.formats import guitarml, nam, rtneural
from kgen.stream.formats.document import Overrides, Reading, number, parse
from kgen.stream.graph import blame
from kgen.stream.model import Model
from kgen.system.floats import default_float_mode


@default_float_mode()
def load(
    path: str | PathLike[str],
    activations: Mapping[int, Activation] | None = None,
    *,
    size: float = 1.0,
    **options: Any,
) -> Model:
    """The model in a Neural Amp Modeler, RTNeural, AIDA-X or GuitarML file, named after that file.

    `size`, from 0 to 1, picks from a .nam file that holds several. In the other formats, `activations`
    replaces the activation of layers by their position in the file, from 0, and in a cell that is tanh.
    `options` are those of `Model`, such as `sample_rate`, and replace what the file says.
    """
    if not (isinstance(size, Real) and 0 <= size <= 1):
        raise KgenError(f"size must be a number from 0 to 1, not {size!r:.40}")
    file, overrides = Path(path), dict(activations or {})
    content = file.read_bytes()
    with blame(str(file)):
        document = parse(content)
        layers, settings = _read(document, overrides, size)
        if overrides:
            raise KgenError(f"it has no layer {next(iter(overrides))!r} to give an activation to")
        if "sample_rate" not in options | settings:
            settings["sample_rate"] = _sample_rate(document)
        return Model(layers, **{"name": file.stem, **settings, **options})


def _read(document: Any, overrides: Overrides, size: float) -> Reading:
    keys = list(document) if isinstance(document, dict) else []
    if "architecture" in keys:
        if overrides:
            raise KgenError("a Neural Amp Modeler file names all its activations, and takes no others")
        return nam.read(document, size)
    if "layers" in keys:
        return rtneural.read(document, overrides)
    if "model_data" in keys:
        return guitarml.read(document, overrides)
    if "variables" in keys and "dilations" in keys:
        raise KgenError(
            "it is a WaveNet for GuitarML's SmartAmp or SmartGuitarPedal, in the format of PedalNetRT and "
            "WaveNetVA, which is not supported. GuitarML's LSTM files and Neural Amp Modeler's WaveNets are"
        )
    if any(key == "state_dict" or "weight" in key for key in keys):
        raise KgenError(
            "it is a bare state_dict, which has no graph. Load it into its module and use from_torch"
        )
    raise KgenError(
        "it is not a model: it has no 'architecture' as Neural Amp Modeler's have, no 'layers' as "
        "RTNeural's, and no 'model_data' as GuitarML's"
    )


def _sample_rate(document: dict[str, Any]) -> float | None:
    for place in (document, document.get("metadata"), document.get("model_data")):
        if isinstance(place, dict) and place.get("samplerate"):
            return number(place, "samplerate")
    return None
