"""The functions that an export has for one activation: its value, derivative and vjp in each type."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from kgen.api.activation import Activation
from kgen.codegen.heading import Heading
from kgen.codegen.literals import C_TYPES
from kgen.codegen.loops import Loops
from kgen.codegen.names import identifier, parameter_names
from kgen.codegen.ports import Access, Port
from kgen.ir.dtypes import DType
from kgen.ir.kernel import Kernel, Request
from kgen.ir.target import Target
from kgen.targets.records import PORTABLE


@dataclass(frozen=True)
class Options:
    library: str
    targets: tuple[Target, ...]
    dtypes: tuple[DType, ...]
    grad: bool
    uniform: frozenset[str]


class Role(StrEnum):
    """What an input has one number for."""

    ELEMENT = "element"
    CHANNEL = "channel"
    CALL = "call"


@dataclass(frozen=True)
class Input:
    name: str  # in C++
    role: Role = Role.ELEMENT
    table: int | None = None  # which of a layer's parameters it is, if the caller does not pass it


@dataclass(frozen=True)
class Function:
    """The value, the derivative or the vjp in one type, as the templates see it."""

    name: str
    heading: Heading
    request: Request
    inputs: tuple[Input, ...]  # in the kernel's order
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

    @property
    def passed(self) -> list[Input]:
        return [each for each in self.inputs if each.table is None]

    def names(self, *roles: Role) -> list[str]:
        """Those of the inputs that have these roles, or of all."""
        return [each.name for each in self.inputs if each.role in roles or not roles]

    def loops(self, kernel: Kernel, *arrays: Role) -> Loops:
        """With the inputs of these roles as arrays, and the others uniform."""
        accesses = [Access.EACH if each.role in arrays else Access.UNIFORM for each in self.inputs]
        accesses += [Access.EACH] * len(self.outputs)
        return Loops(kernel, [Port(kernel.dtype.name, access) for access in accesses])

    def numbered(self) -> "Function":
        """With names for its operands that cannot hide anything in a target's namespace."""
        inputs = tuple(Input(f"in{place}", each.role) for place, each in enumerate(self.inputs))
        return replace(self, inputs=inputs, outputs=tuple(f"out{i}" for i in range(len(self.outputs))))


def passed_operands(f: Activation, options: Options, held: Mapping[str, object]) -> tuple[str, ...]:
    """Those that the kernels take. The others are compiled in."""
    return tuple(name for name in f.operands if name in {*f.required, *options.uniform, *held})


def functions_of(
    f: Activation, name: str, options: Options, held: Mapping[str, Sequence[float]]
) -> Iterator[Function]:
    """`held` has a layer's parameters, each as one number or one for each channel."""
    passed, count = passed_operands(f, options, held), len(f.definition.formulas)
    suffixes = [str(index) for index in range(count)] if f.several else [""]
    results, upstream = [f"y{suffix}" for suffix in suffixes], [f"dy{suffix}" for suffix in suffixes]
    arrays = [operand for operand in passed if operand not in options.uniform and operand not in held]
    # The operands and their gradients are named together, so that `x` and `dx` can both be operands.
    names = parameter_names(
        [*passed, *[f"d{array}" for array in arrays]], "|".join(["n|outer|inner", *results, *upstream])
    )

    def described(operand: str, text: str) -> Input:
        if operand in held:
            return Input(text, Role.CHANNEL if len(held[operand]) > 1 else Role.CALL, [*held].index(operand))
        return Input(text, Role.ELEMENT if operand in arrays else Role.CALL)

    inputs, gradients = tuple(map(described, passed, names)), tuple(names[len(passed) :])
    formula, free = f.heading.formula, [operand for operand in f.operands if operand not in held]
    for dtype in options.dtypes:
        request = f.request(passed, dtype, PORTABLE)
        yield Function(name, Heading(name, formula), request, inputs, tuple(results))
        if options.grad and free:
            heading = Heading(f"The derivative by {free[0]} of {name}", formula)
            request = f.request(passed, dtype, PORTABLE, ((free[0],),))
            yield Function(f"{name}_grad", heading, request, inputs, tuple(results))
        if options.grad and arrays:
            heading = Heading(f"The backward pass of {name}", formula)
            request = f.request(passed, dtype, PORTABLE, tuple((array,) for array in arrays), vjp=True)
            yield Function(f"{name}_vjp", heading, request, (*map(Input, upstream), *inputs), gradients)
