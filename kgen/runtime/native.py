"""The one cffi API-mode module, which holds the driver, the threads and the NumPy glue. It is built once."""

import sys
import sysconfig
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import _cffi_backend
import numpy as np

from kgen.codegen.folder import TEMPLATES
from kgen.errors import KgenError
from kgen.runtime import compiler, threads
from kgen.runtime.cache import fingerprint
from kgen.runtime.library import cffi_module, open_privately
from kgen.runtime.turns import exclusive
from kgen.system import host

HEADERS = TEMPLATES / "runtime"
_NAME = "_kgen_runtime"
_DECLARATIONS = """
int kgen_initialize(void* module, const int* thread_count);
int kgen_run_routine(void* routine, const void* ports, void* parallel_for);
"""


def module() -> Any:
    with exclusive():
        return _load()


def run_address() -> int:
    """Where the function lies that driver.h declares as `kgen_run`."""
    native = module()
    return int(native.ffi.cast("uintptr_t", native.ffi.addressof(native.lib, "kgen_run_routine")))


@cache
def _load() -> Any:
    threads.get_num_threads()  # settles the default
    versions = sys.version, EXTENSION_SUFFIXES, np.__version__, _cffi_backend.__version__
    binary = compiler.cached_build((_NAME, fingerprint(HEADERS), versions), _source, _flags())
    native = open_privately(binary, _import)
    if native.lib.kgen_initialize(native.ffi.cast("void*", id(native)), threads.count):
        raise KgenError("kgen's runtime could not start.")
    return native


def _source() -> str:
    if not (_python_headers() / "Python.h").exists():
        raise KgenError(
            f"kgen needs Python's C headers, and Python.h is not in {_python_headers()}. "
            "Install them (`apt install python3-dev`, `dnf install python3-devel`)."
        )
    return cffi_module(_NAME, _DECLARATIONS, '#include "module.h"')


def _flags() -> list[str]:
    flags = [f"-I{folder}" for folder in (HEADERS, _python_headers(), np.get_include())]
    flags += ["-D_CFFI_NO_LIMITED_API", "-DPY_SSIZE_T_CLEAN", "-DNDEBUG", "-fvisibility=hidden"]
    return [*flags, *host.EXTENSION_FLAGS]


def _python_headers() -> Path:
    return Path(sysconfig.get_path("include"))


def _import(path: str) -> Any:
    return module_from_spec(ModuleSpec(_NAME, ExtensionFileLoader(_NAME, path), origin=path))
