"""A request as something to call: its kernels for every type and layout, each compiled on first need."""

from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from kgen.codegen.ports import Access, Port
from kgen.errors import KgenError
from kgen.ir.kernel import Request
from kgen.runtime.dynamo import uncompiled
from kgen.runtime.target import runnable_target
from kgen.system.floats import default_float_mode

STORAGES = ("float16", "bfloat16", "float32", "float64")  # in the order of driver.h's kgen_storage
_UFUNC_OPERANDS = 64  # NumPy's limit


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
def routine(request: Request, name: str, several: bool) -> Routine:
    """Each call's arrays decide the type, whatever `request.dtype` is. With `several`, calls give tuples."""
    from kgen.runtime import entries, native  # at the first call, so that `import kgen` stays quick

    def compile_variant(storages: bytes, accesses: bytes) -> tuple[int, float, bool]:
        """The driver calls this on a miss."""
        ports = tuple(Port(STORAGES[s], list(Access)[a]) for s, a in zip(storages, accesses, strict=True))
        with default_float_mode():
            return uncompiled(entries.loop, request, ports, name)

    runnable_target(request.target)
    made: Routine = native.module().Routine(compile_variant, *_port_counts(request), several, request.vjp)
    return made


def packed_address(request: Request, name: str) -> int:
    """Of the kernel's form for a single element in float64, or 0 if it has none."""
    from kgen.runtime import entries

    with default_float_mode():
        return uncompiled(entries.packed, request, name)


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


def _port_counts(request: Request) -> tuple[int, int]:
    if request.vjp:
        return len(request.formulas) + len(request.operands), len(request.derivatives)
    return len(request.operands), len(request.formulas) * len(request.derivatives)
