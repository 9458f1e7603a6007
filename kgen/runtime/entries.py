"""The compiled entry points of a request: a loop for each layout, and a function of numbers."""

import ctypes
from dataclasses import replace
from typing import Any

from kgen.codegen.heading import Heading
from kgen.codegen.ports import Access, Port
from kgen.functions.markers import in_type
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel, Request
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.runtime.library import address
from kgen.runtime.linking import load_kernel, load_packed
from kgen.runtime.lowering import lowered
from kgen.runtime.notice import compiling
from kgen.runtime.target import runnable_target

_PORT_COST = 6  # a load or a store that misses the first cache, in vector operations
_WORTH_PACKING = range(10, 4000)  # operations; fewer take no time, and more too long to compile twice


def scalar_function(request: Request, name: str) -> Any:
    """A ctypes function of numbers. Several results come back through a pointer each."""
    runnable_target(request.target)

    def source() -> str:
        from kgen.codegen.jit import scalar_source

        return scalar_source(kernel, Heading(name))

    with compiling(f"{name} for {request.dtype}"):
        kernel, _ = lowered(request)
        library = load_kernel(("scalar",), kernel, source, "void kgen_scalar();")
    number = ctypes.c_float if request.dtype is FLOAT32 else ctypes.c_double
    inputs, outputs = len(kernel.inputs), len(kernel.outputs)
    pointers = [ctypes.POINTER(number)] * outputs if outputs > 1 else []
    prototype = ctypes.CFUNCTYPE(None if pointers else number, *[number] * inputs, *pointers)
    return prototype(address(library, "kgen_scalar"))


def loop(request: Request, ports: tuple[Port, ...], name: str) -> tuple[int, float, bool]:
    """The entry point for one layout: its address, its cost for each element, and whether that is steady."""
    dtype = FLOAT64 if any(port.storage == "float64" for port in ports) else FLOAT32
    first = ports[len(request.formulas) * request.vjp].storage

    def source() -> str:
        from kgen.codegen.jit import jit_source  # imports Jinja2, which a hit does without

        return jit_source(kernel, ports, Heading(name))

    declaration = "void kgen_loop(char** operands, const ptrdiff_t* strides, size_t n);"
    with compiling(f"{'a derivative of ' * any(request.derivatives + request.partials)}{name} for {dtype}"):
        kernel = _kernel(request, dtype, first)
        library = load_kernel(("loop", ports), kernel, source, declaration)
    traffic = _PORT_COST * sum(port.access in (Access.EACH, Access.ACCUMULATE) for port in ports)
    cost = (_usual_operations(kernel) + traffic) / kernel.target.lanes(dtype)
    return address(library, "kgen_loop"), cost, not kernel.programs


def packed(request: Request, name: str) -> int:
    """The address of the entry point for one element in float64, or 0 where that would not pay."""
    kernel = _kernel(request, FLOAT64, "float64")
    if _usual_operations(kernel) not in _WORTH_PACKING or kernel.target.lanes(FLOAT64) < 4:
        return 0

    def source() -> str:
        from kgen.codegen.system import system_source

        return system_source(kernel, Heading(name))

    with compiling(f"{name} for one system"):
        return address(load_packed(kernel, source), "kgen_system")


def _kernel(request: Request, dtype: DType, first_storage: str) -> Kernel:
    formulas = tuple(in_type(formula, dtype, first_storage) for formula in request.formulas)
    return lowered(replace(request, formulas=formulas, dtype=dtype))[0]


def _usual_operations(kernel: Kernel) -> int:
    """The operations that run when no lane takes a rare path."""
    needed: set[Node] = set(kernel.outputs)
    for node in reversed(walk(kernel.outputs)):
        if node in needed:
            needed.update(node.args[::2] if node.op is Op.RARELY else node.args)
    return sum(bool(node.args) for node in needed)
