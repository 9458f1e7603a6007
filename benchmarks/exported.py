"""Exported C++, built with nothing but -O2, beside the JIT. Exits 1 if it is over 10% slower in cache."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cffi
import numpy as np
from formulas import activation
from harness import SIZES, Table, checked, micro, options, prepare, race

import kgen

NAMES = ["gelu", "relu3", "serf", "tanh", "sigmoid", "softplus", "elu", "silu", "mish", "hardswish", "snake"]
SLOWEST = 1.1


def built(functions, compilers, ffi):
    with tempfile.TemporaryDirectory() as folder:
        kgen.export(functions, folder, name="acts", dtypes=["float32"])
        for compiler in compilers:
            library = Path(folder, f"{compiler}.so")
            command = [compiler, "-std=c++17", "-O2", "-shared", "-fPIC", "acts.cpp", "-o", library]
            subprocess.run(command, cwd=folder, check=True)
            yield compiler, ffi.dlopen(str(library))


def main():
    quick = options(__doc__).parse_args().quick
    prepare()
    functions, ffi = {name: activation(name) for name in (NAMES[:3] if quick else NAMES)}, cffi.FFI()
    for name in functions:
        ffi.cdef(f"void acts_{name}_f32(const float*, float*, size_t);")
        ffi.cdef(f"void acts_{name}_vjp_f32(const float*, const float*, float*, size_t);")
    libraries = dict(built(functions, filter(shutil.which, ["g++", "clang++"]), ffi))

    slowest = 0
    for size in SIZES[1:2] if quick else SIZES:
        table = Table(f"{size:,} float32: microseconds (time over the JIT's)", "", "JIT", *libraries)
        dy, x = np.random.default_rng(0).standard_normal((2, size), np.float32)
        for name, f in functions.items():
            y = f(x)
            passes = {name: (partial(f, x, out=y), [x]), f"{name}_vjp": (partial(f.vjp, dy, x), [dy, x])}
            for title, (jit, inputs) in passes.items():
                calls, want = {"JIT": jit}, np.array(jit()).reshape(size)
                pointers = [ffi.from_buffer("float[]", array) for array in (*inputs, y)]
                for compiler, library in libraries.items():
                    call = calls[compiler] = partial(getattr(library, f"acts_{title}_f32"), *pointers, size)
                    checked(f"{title} by {compiler}", lambda call=call, y=y: call() or y, want, tolerance=0)
                times = race(calls)
                ratios = {compiler: times[compiler] / times["JIT"] for compiler in libraries}
                cells = [f"{micro(times[compiler])} ({ratio:.2f})" for compiler, ratio in ratios.items()]
                table.row(title, micro(times["JIT"]), *cells)
                if size == SIZES[1]:
                    slowest = max(slowest, *ratios.values())
    print(f"\nIn cache, the slowest takes {slowest:.2f} times the JIT's time. The limit is {SLOWEST}.")
    return int(slowest > SLOWEST)


if __name__ == "__main__":
    sys.exit(main())
