"""A request as something to call: its kernels for every type and layout, each compiled on first need."""

import ctypes
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np

from kgen.codegen.heading import Heading
from kgen.codegen.ports import Access, Port
from kgen.errors import KgenError
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel, Request
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.runtime import native
from kgen.runtime.dynamo import uncompiled
from kgen.runtime.library import address, load
from kgen.runtime.lowering import lowered
from kgen.runtime.target import runnable_target

STORAGES = ("float16", "bfloat16", "float32", "float64")  # in the order of driver.h's kgen_storage
_UFUNC_OPERANDS = 64  # NumPy's limit
_PORT_COST = 6  # a load or a store that misses the first cache, in vector operations


class Routine(Protocol):
    """The native type of templates/runtime/routine.h."""

    @property
    def address(self) -> int:
        """The first argument of `kgen_run`."""

    def call(self, operands: tuple[Any, ...], out: Any, /) -> Any:
        """On plain float arrays and numbers. Gives NotImplemented for anything else."""

    def on_tensors(self, inputs: tuple[Any, ...], dtype: Any, likes: list[Any] | None, /) -> Any:
        """On PyTorch's tensors, as templates/runtime/tensors.h describes."""

    def run(self, parallel_for: int, /, *ports: Any) -> None:
        """On raw memory. A port is (address, storage, shape, strides in elements or None), or a number."""

    def ufunc(self, name: str, doc: str | None, /) -> np.ufunc: ...


@lru_cache(maxsize=1024)  # shared by equal activations, such as the copies that a Dask worker unpickles
def routine(request: Request, name: str, several: bool, warn: bool = True) -> Routine:
    """Each call's arrays decide the type, whatever `request.dtype` is. With `several`, calls give tuples."""
    runnable_target(request.target)
    compile_variant = partial(uncompiled, _compile_variant, request, name, warn)
    made: Routine = native.module().Routine(compile_variant, *_port_counts(request), several, request.vjp)
    return made


def ufunc(request: Request, name: str, doc: str | None) -> np.ufunc:
    inputs, outputs = _port_counts(request)
    if not inputs or inputs + outputs > _UFUNC_OPERANDS:
        raise KgenError(
            f"{name} has {inputs} operands with no default and {outputs} outputs. "
            f"A NumPy ufunc needs an operand, and has room for {_UFUNC_OPERANDS} with its outputs. "
            f"Call {name} itself, or bind some operands."
        )
    # pandas takes a ufunc that is called "add" for NumPy's own.
    return routine(request, name, outputs > 1).ufunc(f"kgen_{name}", doc)


def scalar_function(request: Request, name: str) -> Any:
    """A ctypes function of numbers. Several results come back through a pointer each."""
    runnable_target(request.target)
    kernel, _ = lowered(request, name=name)

    def source() -> str:
        from kgen.codegen.jit import scalar_source

        return scalar_source(kernel, Heading(name))

    library = load(("scalar", *_identity(kernel)), source, "void kgen_scalar();")
    number = ctypes.c_float if request.dtype is FLOAT32 else ctypes.c_double
    inputs, outputs = _port_counts(request)
    pointers = [ctypes.POINTER(number)] * outputs if outputs > 1 else []
    prototype = ctypes.CFUNCTYPE(None if pointers else number, *[number] * inputs, *pointers)
    return prototype(address(library, "kgen_scalar"))


def _port_counts(request: Request) -> tuple[int, int]:
    if request.vjp:
        return len(request.formulas) + len(request.operands), len(request.derivatives)
    return len(request.operands), len(request.formulas) * len(request.derivatives)


def _compile_variant(
    request: Request, name: str, warn: bool, storages: bytes, accesses: bytes
) -> tuple[int, float]:
    """The entry point for one layout, and its cost for each element. The driver calls this on a miss."""
    ports = tuple(Port(STORAGES[s], list(Access)[a]) for s, a in zip(storages, accesses, strict=True))
    dtype = FLOAT64 if any(port.storage == "float64" for port in ports) else FLOAT32
    kernel, _ = lowered(replace(request, dtype=dtype), name=name, warn=warn)

    def source() -> str:
        from kgen.codegen.jit import jit_source  # imports Jinja2, which a hit does without

        return jit_source(kernel, ports, Heading(name))

    declaration = "void kgen_loop(char** operands, const ptrdiff_t* strides, size_t n);"
    library = load(("loop", *_identity(kernel), ports), source, declaration)
    traffic = _PORT_COST * sum(port.access in (Access.EACH, Access.ACCUMULATE) for port in ports)
    return address(library, "kgen_loop"), (_usual_operations(kernel) + traffic) / kernel.target.lanes(dtype)


def _identity(kernel: Kernel) -> tuple[object, ...]:
    return kernel.target, *([node.digest for node in nodes] for nodes in (kernel.inputs, kernel.outputs))


def _usual_operations(kernel: Kernel) -> int:
    """The operations that run when no lane takes a rare path."""
    needed: set[Node] = set(kernel.outputs)
    for node in reversed(walk(kernel.outputs)):
        if node in needed:
            needed.update(node.args[::2] if node.op is Op.RARELY else node.args)
    return sum(bool(node.args) for node in needed)
