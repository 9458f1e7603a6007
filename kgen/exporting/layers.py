"""A trained layer's share of an export: tables of its parameters, and loops over its channels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b

from kgen.api.activation import Activation
from kgen.codegen.folder import TEMPLATES
from kgen.codegen.function import vector_function
from kgen.codegen.library import Part, detail_namespace
from kgen.codegen.literals import table
from kgen.codegen.names import spell
from kgen.codegen.prelude import wide_code, wide_tables
from kgen.codegen.templating import macro
from kgen.exporting.descriptions import bounds, description
from kgen.exporting.functions import Function, Options, Role, functions_of
from kgen.ir.kernel import Kernel
from kgen.ir.target import Target
from kgen.runtime.lowering import standalone_kernel


def layer_part(f: Activation, held: Mapping[str, Sequence[float]], name: str, options: Options) -> Part:
    """`held` has each parameter as one number, or as one for each channel."""
    channels, library = max(map(len, held.values()), default=1), options.library
    functions, namespace = list(functions_of(f, name, options, held)), detail_namespace(library)
    tables = [
        table(f"{name}_parameter{place}_f{dtype.bits}", [dtype.round(x) for x in numbers], dtype)
        for dtype in options.dtypes
        for place, numbers in enumerate(held.values())
    ]
    definitions = []
    shared: dict[Target, list[str]] = {target: [] for target in options.targets}
    # The code is named after what it computes, so the layers of a model that differ only in numbers share it.
    for function, common in zip(functions, functions_of(f, spell(f.name), options, held), strict=True):
        kernels = {t: standalone_kernel(replace(function.request, target=t), held) for t in options.targets}
        common = replace(common, name=f"{common.name}_{_digest(common, [*kernels.values()])}").numbered()
        for target, kernel in kernels.items():
            shared[target] += [*wide_code(kernel), *_code(common, kernel)]
            tables += wide_tables(kernel)
        tables_of = f"{namespace}::{name}_parameter"
        definitions.append(_text("definition", function, library, common.name, tables_of, channels))

    def all_of(text: str) -> str:
        return "".join(_text(text, function, library) for function in functions)

    summary = description(f, name, functions, options, held)
    return Part(
        c_declarations=f"{summary}\n{_text('channels', library, name, channels)}{all_of('c_declaration')}",
        cpp_declarations=all_of("cpp_declaration"),
        bodies={},
        definitions="".join(definitions),
        tables=tables,
        bounds=bounds(functions),
        shared=shared,
    )


def _code(function: Function, kernel: Kernel) -> Iterator[str]:
    if kernel.target.is_scalar:
        yield vector_function(kernel, function.struct, function.heading)
        yield macro("export/scalar.cpp.j2", "layer", function)
        return
    rows = function.loops(kernel, Role.ELEMENT)
    yield from rows.map_definitions()
    yield vector_function(kernel, function.struct, function.heading, rows.uniform, rows.staging)
    tiles = function.loops(kernel, Role.ELEMENT, Role.CHANNEL) if function.names(Role.CHANNEL) else None
    if tiles:
        yield from tiles.map_definitions()
        yield (TEMPLATES / "export" / "tiles.h").read_text("utf-8")
        yield vector_function(
            kernel, f"{function.struct}_tiled", function.heading, tiles.uniform, tiles.staging
        )
    yield _text("entry", function, rows, tiles)


def _digest(function: Function, kernels: Sequence[Kernel]) -> str:
    outputs = [output.digest for kernel in kernels for output in kernel.outputs]
    content = function.request.digest, function.heading, function.numbered().inputs, outputs
    return blake2b(repr(content).encode(), digest_size=4).hexdigest()


def _text(name: str, *arguments: object) -> str:
    return macro("export/layer.cpp.j2", name, *arguments)
