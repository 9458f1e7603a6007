"""A model's share of a standalone C++ library."""

from collections.abc import Sequence
from functools import partial

from kgen.codegen.library import Part
from kgen.codegen.literals import table
from kgen.codegen.names import comment
from kgen.codegen.templating import render
from kgen.errors import KgenError
from kgen.ir.dtypes import FLOAT32
from kgen.ir.target import Target
from kgen.stream.layers import Floats
from kgen.stream.source import Design, shared_body

_MEMBERS = "inputs outputs weight_count sample_rate process reset settle set_sample_rate set_weights"


def part(
    design: Design,
    weights: Floats,
    sample_rate: float | None,
    summary: str,
    library: str,
    name: str,
    targets: Sequence[Target],
) -> Part:
    if name in _MEMBERS.split():
        raise KgenError(f"A C++ class cannot be called {name}, as one of its members is. Rename the model.")
    stem = name.removesuffix("_")
    prefix, namespace = f"{library}_{stem}", f"{stem}_network"
    fill = partial(render, design=design, name=name, prefix=prefix)
    baked = table(f"{prefix}_baked", weights.tolist(), FLOAT32)
    return Part(
        c_declarations=fill("stream/declarations.h.j2", description=comment(summary)),
        cpp_declarations=fill("stream/class.h.j2", sample_rate=sample_rate),
        bodies={target: design.body(target, namespace) for target in targets},
        definitions=fill("stream/definitions.cpp.j2", namespace=namespace, weights=baked),
        shared={target: [shared_body(target)] for target in targets},
    )
