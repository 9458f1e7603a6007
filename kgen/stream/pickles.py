"""The stored form of a model, and the migration from the older one.

Format 2 is a dict: `format`, the `layers` and `options` that make the Model, the `ratio` of the host's rate
to the model's, and the `state`, which is None or flat float32. That has first each cell's values, now and
then for the last 16 samples from the oldest, and then each history, a channel at a time from the oldest.
`added` has the attributes that a user or a subclass has set.

Format 1 was a pair: the Model's private attributes, and the bytes of its C++ state.
"""

from typing import Any

import numpy as np

from kgen.api.stored import stored_as
from kgen.errors import KgenError
from kgen.stream.layers.protocol import LINE, padded

FORMAT = 2


def upgraded(saved: Any) -> dict[str, Any]:
    stored: dict[str, Any] = _from_format_1(*saved) if isinstance(saved, tuple) else saved
    if stored["format"] > FORMAT:
        raise KgenError(
            f"This Model was pickled in format {stored['format']}, and this kgen reads up to {FORMAT}."
        )
    return stored


def _from_format_1(attributes: dict[str, Any], memory: bytes | None) -> dict[str, Any]:
    layers = [stage.layer for stage in attributes["_stages"]]
    input_gain, skip, output_gain = attributes["_settings"].tolist()
    options = {"input_gain": input_gain, "skip": bool(skip), "output_gain": output_gain}
    options |= {name: attributes[name] for name in ("inputs", "sample_rate", "name")}
    stored = {"format": 2, "layers": layers, "options": options, "ratio": 1.0, "state": None}
    own = (*options, "outputs", "_stages", "_design", "_settings")
    stored["added"] = {name: value for name, value in attributes.items() if name not in own}
    cells = [layer for layer in layers if layer.state]
    if not (memory and cells):
        return stored
    # Each cell had 17 padded copies of its values, the last 16 in a ring, then a line with its position.
    floats, parts = np.frombuffer(memory, "<f4"), []
    for cell in cells:
        copies, floats = np.split(floats, [17 * cell.carried * padded(cell.outputs)])
        values = copies.reshape(17, cell.carried, -1)[..., : cell.outputs]
        parts += [values[0], np.roll(values[1:], -int(floats.view("<u4")[0] % 16), axis=0)]
        floats = floats[LINE:]
    ratio = int(floats.view("<u4")[0]) + float(floats[1])
    return stored | {"ratio": ratio, "state": np.concatenate(parts, axis=None)}


# The private classes that format 1 names.
for _module, _name in [("network", "Stage"), ("source", "Design"), ("source", "Function")]:
    stored_as(f"kgen.stream.{_module}", _name)(type(_name, (), {}))
