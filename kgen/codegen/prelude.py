"""What must stand before the vector function of a kernel that has wide programs."""

from functools import cache

from kgen.codegen.function import vector_function
from kgen.codegen.heading import Heading
from kgen.codegen.reruns import interpreter, program_tables
from kgen.codegen.templating import macro
from kgen.ir.kernel import Kernel
from kgen.ir.target import Target


def standalone_prelude(kernel: Kernel) -> list[str]:
    """Texts that kernels in one file share, each of which is needed once. There is no last resort."""
    return [*wide_tables(kernel), *wide_code(kernel)]


def wide_tables(kernel: Kernel) -> list[str]:
    """The part of a prelude that all targets can share."""
    return list(dict.fromkeys(table for program in kernel.programs for table in program_tables(program)))


def wide_code(kernel: Kernel) -> list[str]:
    if not kernel.programs:
        return []
    no_last_resort = "namespace wide { constexpr LastResort last_resort = nullptr; }"
    return [interpreter(), no_last_resort, *(step_source(name, kernel.target) for name in kernel.wide_steps)]


def linked_prelude(kernel: Kernel) -> list[str]:
    """The same with pointers, which `wide::link` fills: the last resort, and then each step."""
    if not kernel.programs:
        return []
    return [*wide_tables(kernel), interpreter(), macro("rerun.cpp.j2", "pointers", kernel.wide_steps)]


@cache
def step_source(name: str, target: Target) -> str:
    from kgen.wide.steps import PARTS, step_kernel  # imports flint

    kernel = step_kernel(name, target)
    function = vector_function(kernel, f"{name}_kernel", Heading(f"The wide step {name}"))
    return macro("rerun.cpp.j2", "step", name, function, "abcd"[: len(kernel.inputs) // len(PARTS)])
