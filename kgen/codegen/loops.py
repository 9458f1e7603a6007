"""The loops around a vector function."""

from collections.abc import Sequence
from dataclasses import dataclass

from kgen.codegen.literals import C_TYPES
from kgen.codegen.ports import Access, Port
from kgen.codegen.schedule import Branch, count_operations, schedule
from kgen.codegen.templating import render
from kgen.codegen.unit import INSTRUCTION_SETS
from kgen.ir.kernel import Kernel


@dataclass(frozen=True)
class Operand:
    """A port, as the templates see it."""

    index: int
    name: str
    element: str  # its C type in memory
    role: str  # "in", "uniform", "out", "sum" or "accumulate"

    @property
    def pointer(self) -> str:
        return f"{'const ' * (self.role in ('in', 'uniform'))}{self.element}*"


def loop_operands(kernel: Kernel, ports: Sequence[Port]) -> list[Operand]:
    operands = []
    for index, port in enumerate(ports):
        direction = "in" if index < len(kernel.inputs) else "out"
        role = direction if port.access is Access.EACH else port.access.value
        element = "double" if role in ("sum", "accumulate") else C_TYPES[port.storage]
        operands.append(Operand(index, f"{role}{index}", element, role))
    return operands


def map_loop(kernel: Kernel, operands: Sequence[Operand]) -> str:
    """`map<Group>(function, pointers..., n)`. Kernels with the same operands get the same text."""
    arrays = [operand for operand in operands if operand.role != "uniform"]
    stored = [operand for operand in arrays if operand.role == "out"]
    full_width = {operand.element for operand in stored} == {C_TYPES[kernel.dtype.name]}
    return render(
        "map.cpp.j2",
        arrays=arrays,
        stored=stored,
        sums=[operand for operand in arrays if operand.role == "sum"],
        one=_group(kernel, _least_vectors(kernel, operands)),
        streams=full_width and INSTRUCTION_SETS[kernel.target.name].streams,
    )


def group_type(kernel: Kernel, operands: Sequence[Operand]) -> str:
    """The vectors that one pass of the loop takes: enough to hide latency, but few enough for the registers."""
    steps = schedule(kernel.outputs, kernel.inputs)
    always = count_operations(step for step in steps if not isinstance(step, Branch))
    if len(steps) > 400:
        return "void"  # a second copy would only double the time to compile
    room = INSTRUCTION_SETS[kernel.target.name].registers
    vectors = 4 if always <= 1.5 * room else 2 if always <= 150 else 1
    import os; vectors = int(os.environ.get("CG_V", vectors))
    return _group(kernel, max(vectors, _least_vectors(kernel, operands)))


def _least_vectors(kernel: Kernel, operands: Sequence[Operand]) -> int:
    """Narrower storage is converted a whole vector of floats at a time."""
    arrays = [operand for operand in operands if operand.role in ("in", "out")]
    return 2 if kernel.dtype.bits == 64 and any(operand.element != "double" for operand in arrays) else 1


def _group(kernel: Kernel, vectors: int) -> str:
    depth = vectors.bit_length() - 1
    return f"{'Pair<' * depth}F{kernel.dtype.bits}{'>' * depth}"


def single_value(kernel: Kernel, operands: Sequence[Operand]) -> str:
    """`single(function, inputs..., pointers to outputs...)`."""
    varying = [operand for operand in operands if operand.role != "uniform"]
    return render("single.cpp.j2", operands=varying, vector=_group(kernel, 1))
