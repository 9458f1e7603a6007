"""An activation's share of an export."""

from dataclasses import replace

from kgen.api.activation import Activation
from kgen.codegen.function import vector_function
from kgen.codegen.library import Part, inline_namespace
from kgen.codegen.prelude import wide_code, wide_tables
from kgen.codegen.templating import macro
from kgen.exporting.descriptions import bounds, description
from kgen.exporting.functions import Options, Role, functions_of
from kgen.ir.target import Target
from kgen.runtime.lowering import standalone_kernel


def activation_part(f: Activation, name: str, options: Options) -> Part:
    functions = list(functions_of(f, name, options, {}))
    shared: dict[Target, list[str]] = {target: [] for target in options.targets}
    preludes: dict[Target, list[str]] = {target: [] for target in options.targets}
    tables, bodies, inline_bodies, inline_overloads = list[str](), {}, {}, {}
    for target in options.targets:
        structs, entries, inline_structs = [], [], []
        for function in functions:
            kernel = standalone_kernel(replace(function.request, target=target), {})
            preludes[target] += wide_code(kernel)
            tables += wide_tables(kernel)
            if target.is_scalar:
                structs.append(vector_function(kernel, function.struct, function.heading))
                entries.append(macro("export/scalar.cpp.j2", "entries", function.numbered()))
                continue
            loops = function.loops(kernel, Role.ELEMENT)
            shared[target] += [*loops.map_definitions(), loops.single_definition()]
            structs.append(
                vector_function(kernel, function.struct, function.heading, loops.uniform, loops.staging)
            )
            entries.append(_text("entries", function.numbered(), loops))
            if target.native:  # only loops have a use for the stages
                inline_structs.append(
                    vector_function(kernel, function.struct, function.heading, loops.uniform)
                )
        bodies[target] = "\n".join(map(str.__add__, structs, entries))
        if native := target.native:
            inline_bodies[target] = "\n".join(inline_structs)
            scope = f"{inline_namespace(options.library)}::{target}"
            inline_overloads[target] = "".join(_text("inlined", each, scope, native) for each in functions)

    def all_of(text: str) -> str:
        return "".join(_text(text, function, options.library) for function in functions)

    return Part(
        c_declarations=f"{description(f, name, functions, options, {})}\n{all_of('c_declarations')}",
        cpp_declarations=all_of("cpp_declarations"),
        bodies=bodies,
        definitions=all_of("definitions"),
        tables=tables,
        bounds=bounds(functions),
        shared={target: [*preludes[target], *shared[target]] for target in options.targets},
        inline_shared=preludes,
        inline_bodies=inline_bodies,
        inline_overloads=inline_overloads,
    )


def _text(name: str, *arguments: object) -> str:
    return macro("export/activation.cpp.j2", name, *arguments)
