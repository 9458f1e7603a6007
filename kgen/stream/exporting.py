"""A model's share of a standalone C++ library."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import isfinite
from typing import Any

from kgen.codegen.library import Part
from kgen.codegen.literals import table
from kgen.codegen.names import comment
from kgen.codegen.templating import render
from kgen.errors import KgenError
from kgen.ir.dtypes import FLOAT32
from kgen.ir.target import Target
from kgen.stream.arrays import Floats
from kgen.stream.design import Design, shared_body

_MEMBERS = "inputs outputs weight_count sample_rate process reset settle set_sample_rate set_weights"
_LEVELS = {"loudness": "dB", "input_level_dbu": "dBu at full scale", "output_level_dbu": "dBu at full scale"}


def part(
    design: Design,
    weights: Floats,
    sample_rate: float | None,
    metadata: Mapping[str, Any],
    summary: str,
    library: str,
    name: str,
    targets: Sequence[Target],
) -> Part:
    levels = [
        (key, float(value), unit)
        for key, unit in _LEVELS.items()
        if isinstance(value := metadata.get(key), int | float) and isfinite(value)
    ]
    if name in (*_MEMBERS.split(), *_LEVELS):
        raise KgenError(f"A C++ class cannot be called {name}, as one of its members is. Rename the model.")
    stem = name.removesuffix("_")
    prefix, namespace = f"{library}_{stem}", f"{stem}_network"
    fill = partial(render, design=design, name=name, prefix=prefix)
    misses = [f"Warning: {miss}" for miss in design.warn_of_misses(targets[0])]
    baked = table(f"{prefix}_baked", weights.tolist(), FLOAT32)
    return Part(
        c_declarations=fill("stream/declarations.h.j2", description=comment("\n".join([summary, *misses]))),
        cpp_declarations=fill("stream/class.h.j2", sample_rate=sample_rate, levels=levels),
        bodies={target: design.body(target, namespace) for target in targets},
        definitions=fill("stream/definitions.cpp.j2", namespace=namespace, weights=baked),
        shared={target: [shared_body(target)] for target in targets},
    )
