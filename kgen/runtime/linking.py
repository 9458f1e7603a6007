"""Loads a kernel with what its wide programs call: the compiled steps, and the last resort in Python."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from kgen.ir.kernel import Kernel
from kgen.ir.target import Target
from kgen.runtime.cache import passes_fingerprint
from kgen.runtime.callbacks import callback
from kgen.runtime.library import ffi, load
from kgen.wide.program import CALL_PREFIX, Program

_programs: dict[int, Program] = {}


def load_kernel(key: tuple[object, ...], kernel: Kernel, source: Callable[[], str], declaration: str) -> Any:
    """The library of one entry point, ready to call."""
    target = kernel.target

    def source_and_steps() -> str:
        for name in {_library_name(step): step for step in kernel.wide_steps}.values():
            _start_compiling(name, target)
        return source()

    declarations = f"{declaration} void kgen_link(void** addresses);"
    library = load((*key, *_identity(kernel)), source_and_steps, declarations, _flags(target))
    if kernel.programs:
        _programs.update({program.key: program for program in kernel.programs})
        addresses = [_last_resort(), *(_step(name, target) for name in kernel.wide_steps)]
        library.kgen_link([ffi.cast("void*", address) for address in addresses])
    return library


def load_packed(kernel: Kernel, source: Callable[[], str]) -> Any:
    """The packed form has no rare paths, and so nothing to link."""
    key = "packed", *_identity(kernel), [excuse.digest for excuse in kernel.excuses.values()]
    return load(key, source, "void kgen_system();", _flags(kernel.target))


def _identity(kernel: Kernel) -> tuple[object, ...]:
    return kernel.target, *([node.digest for node in nodes] for nodes in (kernel.inputs, kernel.outputs))


def _flags(target: Target) -> list[str]:
    """The source does without them, but GCC reads the intrinsics faster if it need not switch for each."""
    return [f"-m{feature}" for feature in target.features]


def _start_compiling(step: str, target: Target) -> None:
    """Beside the kernel, to save time. Whatever goes wrong here does so again for the caller of `_step`."""

    def attempt() -> None:
        with suppress(Exception):
            _step(step, target)

    with suppress(RuntimeError):  # no thread starts while Python exits
        threading.Thread(target=attempt, name="kgen compiler", daemon=True).start()


def _library_name(step: str) -> str:
    """Each function's step is a library of its own, and the other steps share one."""
    return step if step.startswith(CALL_PREFIX) else ""


@cache
def _step(name: str, target: Target) -> Any:
    def source() -> str:
        from kgen.codegen.jit import steps_source

        return steps_source(name, target)

    key = "wide", _library_name(name), target, passes_fingerprint()
    return load(key, source, "void* kgen_step(const char* name);", _flags(target)).kgen_step(name.encode())


@cache
def _last_resort() -> Any:
    def decide(key: int, arguments: Any, results: Any, lanes: int) -> None:
        from kgen.wide.last_resort import Problem  # imports flint

        program = _programs[key]
        rows = [ffi.unpack(arguments + i * lanes, lanes) for i in range(program.operands + program.results)]
        points = list(zip(*rows[: program.operands], strict=True))
        for (i, lane), value in (
            Problem.unpickled(program.problem).solve(points, rows[program.operands :]).items()
        ):
            results[i * lanes + lane] = value

    return callback("void(uint64_t, double*, double*, size_t)", decide)
