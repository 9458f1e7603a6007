"""Gives a loaded kernel what its wide programs call: the compiled steps, and the last resort in Python."""

from functools import cache
from typing import Any

from kgen.ir.kernel import Kernel
from kgen.ir.target import Target
from kgen.runtime.cache import passes_fingerprint
from kgen.runtime.callbacks import callback
from kgen.runtime.library import ffi, load
from kgen.wide.program import CALL_PREFIX, Program

LINK = "void kgen_link(void** addresses);"

_programs: dict[int, Program] = {}


def link(library: Any, kernel: Kernel) -> None:
    if kernel.programs:
        _programs.update({program.key: program for program in kernel.programs})
        addresses = [_last_resort(), *(_step(name, kernel.target) for name in kernel.wide_steps)]
        library.kgen_link([ffi.cast("void*", address) for address in addresses])


@cache
def _step(name: str, target: Target) -> Any:
    """Each function's step is a library of its own, and the other steps share one."""

    def source() -> str:
        from kgen.codegen.jit import steps_source

        return steps_source(name, target)

    key = "wide", name if name.startswith(CALL_PREFIX) else "", target, passes_fingerprint()
    return load(key, source, "void* kgen_step(const char* name);").kgen_step(name.encode())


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
