"""From C++ text to a loaded library, through the cache."""

import io
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import _cffi_backend

from kgen.runtime import compiler
from kgen.runtime.cache import cached, emitter_fingerprint
from kgen.runtime.scratch import in_some_folder
from kgen.runtime.turns import exclusive
from kgen.system import host

T = TypeVar("T")

# For casts and buffers. Unlike cffi.FFI(), it does not spend 20 ms on importing a C parser.
ffi: Any = _cffi_backend.FFI()
# Libraries stay loaded, because pointers into them are handed to NumPy, Numba and XLA.
_loaded: dict[str, Any] = {}


def load(
    key: tuple[object, ...], source: Callable[[], str], declarations: str, flags: Sequence[str] = ()
) -> Any:
    """The cffi library of the C++ that `key` stands for. `source` is called only on a miss."""
    key = (*key, *flags, emitter_fingerprint())
    if (name := repr((key, declarations, compiler.identity()))) not in _loaded:
        binary = compiler.cached_build(key, source, flags)
        with exclusive():
            if name not in _loaded:
                _loaded[name] = open_privately(binary, _interface(declarations).dlopen)
    return _loaded[name]


def address(library: Any, name: str) -> int:
    return int(ffi.cast("uintptr_t", getattr(library, name)))


def open_privately(binary: bytes, open_library: Callable[[str], T]) -> T:
    """Open a copy that nothing else can change: a library whose file is cut short crashes its process."""

    def open_in(parent: Path) -> T:
        with host.scratch_library(parent) as path:
            path.write_bytes(binary)
            return open_library(str(path))

    return in_some_folder("load a compiled library", open_in)


def cffi_module(name: str, declarations: str, body: str | None) -> str:
    """cffi's text for a module: C in API mode if there is a body, and Python in ABI mode otherwise."""
    from cffi import FFI
    from cffi.recompiler import recompile  # what `emit_c_code` calls, which cannot be kept from printing

    builder, text = FFI(), io.StringIO()
    builder.cdef(declarations)
    recompile(
        builder, name, body, c_file=text, call_c_compiler=False, compiler_verbose=0, uses_ffiplatform=False
    )
    return text.getvalue()


@cache
def _interface(declarations: str) -> Any:
    """An FFI that knows the declarations. They are parsed once, and cached as cffi's out-of-line module."""

    def parse() -> bytes:
        return cffi_module("interface", declarations, None).encode()

    module: dict[str, Any] = {}
    exec(cached(("interface", declarations, _cffi_backend.__version__), parse), module)
    return module["ffi"]
