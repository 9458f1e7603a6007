"""Kernels as custom calls, on XLA's buffers and threads."""

from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxlib.version import __version__ as jaxlib_version

from kgen.codegen.folder import TEMPLATES
from kgen.interop.call import Call
from kgen.runtime import library, native
from kgen.runtime.routine import STORAGES, Routine
from kgen.runtime.turns import exclusive

_TARGET = "kgen_run"
_DECLARATIONS = """
int kgen_xla_add(uint64_t key, uintptr_t run, uintptr_t routine);
void* kgen_xla_handle(void* frame);
"""
_registered: dict[int, Routine] = {}  # compiled programs hold on to these


def run(call: Call, operands: Sequence[Array], results: Sequence[Any]) -> list[Array]:
    """The call's results, which have the abstract values `results`."""
    _compile(call.routine, [*operands, *results])
    return list(jax.ffi.ffi_call(_TARGET, results)(*operands, key=np.uint64(_register(call))))


def _register(call: Call) -> int:
    """The key is from content: an address in the program would defeat JAX's persistent cache."""
    content = repr((call.f.digest, call.names, call.derivatives)).encode()
    key = int.from_bytes(blake2b(content, digest_size=8).digest()) >> 1
    with exclusive():
        if key not in _registered:
            if _handler().kgen_xla_add(key, native.run_address(), call.routine.address):
                raise MemoryError
            _registered[key] = call.routine
    return key


def _compile(routine: Routine, ports: Sequence[Any]) -> None:
    """Run on miniatures of the ports, so that errors and warnings reach the caller and not XLA's threads."""
    arrays = [np.zeros([min(extent, 2) for extent in port.shape], port.dtype) for port in ports]
    routine.run(0, *[(x.ctypes.data, STORAGES.index(x.dtype.name), x.shape, None) for x in arrays])


@cache
def _handler() -> Any:
    source = (TEMPLATES / "frameworks" / "xla.cpp").read_text()
    flags = [f"-I{TEMPLATES}", f"-I{jax.ffi.include_dir()}"]
    handler = library.load(("xla", jaxlib_version, source), lambda: source, _DECLARATIONS, flags)
    capsule = jax.ffi.pycapsule(library.address(handler, "kgen_xla_handle"))
    jax.ffi.register_ffi_target(_TARGET, capsule, platform="cpu")
    return handler
