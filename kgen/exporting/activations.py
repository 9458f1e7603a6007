"""The exported functions of one activation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kgen.api.activation import Activation
from kgen.codegen.function import vector_function
from kgen.codegen.heading import Heading
from kgen.codegen.library import Part, inline_namespace
from kgen.codegen.literals import C_TYPES
from kgen.codegen.loops import Loops
from kgen.codegen.names import comment, identifier, parameter_names
from kgen.codegen.ports import Access, Port
from kgen.codegen.prelude import standalone_prelude
from kgen.codegen.templating import macro
from kgen.ir.dtypes import DType
from kgen.ir.kernel import Kernel, Request
from kgen.ir.target import Target
from kgen.runtime.lowering import lowered, warn_if_it_misses
from kgen.targets.records import PORTABLE


@dataclass(frozen=True)
class Options:
    library: str
    targets: tuple[Target, ...]
    dtypes: tuple[DType, ...]
    grad: bool
    uniform: frozenset[str]


@dataclass(frozen=True)
class Function:
    """The value, the derivative or the vjp in one type, as the templates see it."""

    name: str
    heading: Heading
    request: Request
    inputs: tuple[str, ...]  # C++ names
    uniform: tuple[str, ...]  # those of the inputs that are passed by value
    outputs: tuple[str, ...]

    @property
    def scalar(self) -> str:
        return C_TYPES[self.request.dtype.name]

    @property
    def bits(self) -> int:
        return self.request.dtype.bits

    @property
    def overload(self) -> str:
        return identifier(self.name)

    @property
    def struct(self) -> str:
        return f"{self.name}_kernel{self.bits}"

    def loops(self, kernel: Kernel) -> Loops:
        names = [*self.inputs, *self.outputs]
        accesses = [Access.UNIFORM if name in self.uniform else Access.EACH for name in names]
        return Loops(kernel, [Port(kernel.dtype.name, access) for access in accesses])

    def renamed(self, loops: Loops) -> "Function":
        """With the names that `loops` gives the operands."""
        names = tuple(operand.name for operand in loops.operands)
        uniform = tuple(operand.name for operand in loops.operands if operand.role == "uniform")
        return replace(
            self, inputs=names[: len(self.inputs)], uniform=uniform, outputs=names[len(self.inputs) :]
        )


def activation_part(f: Activation, name: str, options: Options) -> Part:
    functions = [function for dtype in options.dtypes for function in _functions(f, name, dtype, options)]
    shared: dict[Target, list[str]] = {target: [] for target in options.targets}
    preludes: dict[Target, dict[str, None]] = {target: {} for target in options.targets}
    bodies, inline_bodies, inline_overloads = {}, {}, {}
    for target in options.targets:
        structs, entries = [], []
        for function in functions:
            kernel, _ = lowered(replace(function.request, target=target))
            preludes[target] |= dict.fromkeys(standalone_prelude(kernel))
            loops = function.loops(kernel)
            shared[target] += [*loops.map_definitions(), loops.single_definition()]
            structs.append(
                vector_function(kernel, function.struct, function.heading, loops.uniform, loops.stages)
            )
            entries.append(_text("entries", function.renamed(loops), loops))
        bodies[target] = "\n".join(map(str.__add__, structs, entries))
        if native := target.native:
            inline_bodies[target] = "\n".join(structs)
            scope = f"{inline_namespace(options.library)}::{target}"
            inline_overloads[target] = "".join(_text("inlined", each, scope, native) for each in functions)

    best = options.targets[0]
    misses = [warn_if_it_misses(replace(each.request, target=best), each.name) for each in functions]
    description = "\n".join(
        [_description(f, name, options), *(f"Warning: {miss}" for miss in misses if miss)]
    )

    def all_of(text: str) -> str:
        return "".join(_text(text, function, options.library) for function in functions)

    return Part(
        c_declarations=f"{comment(description)}\n{all_of('c_declarations')}",
        cpp_declarations=all_of("cpp_declarations"),
        bodies=bodies,
        definitions=all_of("definitions"),
        shared={target: [*preludes[target], *shared[target]] for target in options.targets},
        inline_shared={target: [*texts] for target, texts in preludes.items()},
        inline_bodies=inline_bodies,
        inline_overloads=inline_overloads,
    )


def _text(name: str, *arguments: object) -> str:
    return macro("export/activation.cpp.j2", name, *arguments)


def _passed(f: Activation, options: Options) -> tuple[str, ...]:
    return tuple(name for name in f.operands if name in f.required or name in options.uniform)


def _description(f: Activation, name: str, options: Options) -> str:
    passed = _passed(f, options)
    lines = [str(replace(f.heading, name=f"{name}({', '.join(passed)})"))]
    if fixed := [f"{key} = {f.definition.defaults[key]}" for key in f.operands if key not in passed]:
        lines.append(f"Compiled in: {', '.join(fixed)}.")
    if f.units:
        lines.append(f"Values are {f.accuracy}, and first derivatives within twice as many.")
    if f.tolerance:
        lines.append(f"Approximate: within {f.tolerance:g} * max(1, abs(exact)).")
    return "\n".join(lines)


def _functions(f: Activation, name: str, dtype: DType, options: Options) -> Iterator[Function]:
    passed, count = _passed(f, options), len(f.definition.formulas)
    suffixes = [str(index) for index in range(count)] if f.several else [""]
    results, upstream = [f"y{suffix}" for suffix in suffixes], [f"dy{suffix}" for suffix in suffixes]
    arrays = [operand for operand in passed if operand not in options.uniform]
    # The operands and their gradients are named together, so that `x` and `dx` can both be operands.
    names = parameter_names(
        [*passed, *[f"d{array}" for array in arrays]], "|".join(["n", *results, *upstream])
    )
    inputs, gradients = names[: len(passed)], names[len(passed) :]
    uniform = tuple(text for text, operand in zip(inputs, passed, strict=True) if operand not in arrays)

    formula = f.heading.formula
    value = Function(
        name,
        Heading(name, formula),
        f.request(passed, dtype, PORTABLE),
        tuple(inputs),
        uniform,
        tuple(results),
    )
    yield value
    if options.grad and f.operands:
        heading = Heading(f"The derivative by {f.operands[0]} of {name}", formula)
        yield replace(
            value, name=f"{name}_grad", heading=heading, request=f.grad.request(passed, dtype, PORTABLE)
        )
    if options.grad and arrays:
        heading = Heading(f"The backward pass of {name}", formula)
        request = f.request(passed, dtype, PORTABLE, tuple((array,) for array in arrays), vjp=True)
        yield Function(f"{name}_vjp", heading, request, (*upstream, *inputs), uniform, tuple(gradients))
