"""Exported C++, built with nothing but -O2, beside the JIT. Exits 1 if it is over 10% slower in cache."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cffi
import numpy as np
import torch
from formulas import activation
from harness import SIZES, Table, checked, micro, options, prepare, race

import kgen

NAMES = ["gelu", "relu3", "serf", "tanh", "sigmoid", "softplus", "elu", "silu", "mish", "hardswish", "snake"]
SLOWEST = 1.1
LAYER_SHAPES = [
    (1, 64, 1024),
    (1, 64, 300),
    (4, 64, 100),
    (1, 64, 16),
    (1024, 64, 1),
    (20_000, 3, 1),
    (1, 64, 1),
]


def built(functions, compilers, ffi, grad=True):
    with tempfile.TemporaryDirectory() as folder:
        kgen.export(functions, folder, name="acts", dtypes=["float32"], grad=grad)
        for compiler in compilers:
            library = Path(folder, f"{compiler}.so")
            command = [compiler, "-std=c++17", "-O2", "-shared", "-fPIC", "acts.cpp", "-o", library]
            subprocess.run(command, cwd=folder, check=True)
            yield compiler, ffi.dlopen(str(library))


def layers(ffi):
    """A trained Snake beside its own forward pass, with channels first and last."""
    table = Table("A Snake layer in float32: microseconds (time over the module's)", "Shape", "Module", "g++")
    torch.manual_seed(0)
    modules = {f"layer{size}": snake_layer(size) for size in sorted({shape[1] for shape in LAYER_SHAPES})}
    for name in modules:
        ffi.cdef(f"void acts_{name}_f32(const float*, float*, size_t, size_t);")
    [(_, library)] = built(modules, ["g++"], ffi, grad=False)
    for outer, channels, inner in LAYER_SHAPES:
        module, x = modules[f"layer{channels}"], torch.randn(outer, channels, inner)
        y = np.empty(x.shape, np.float32)
        pointers = [ffi.from_buffer("float[]", array) for array in (x.numpy(), y)]
        call = partial(getattr(library, f"acts_layer{channels}_f32"), *pointers, outer, inner)
        checked("the layer", lambda call=call, y=y: call() or y, module(x), tolerance=0)
        times = race({"module": partial(module, x), "export": call})
        ratio = times["export"] / times["module"]
        table.row(tuple(x.shape), micro(times["module"]), f"{micro(times['export'])} ({ratio:.2f})")


def snake_layer(channels):
    return kgen.torch.Module(kgen.activations.snake, dim=1, alpha=torch.rand(channels) + 0.5)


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
    layers(ffi)
    print(f"\nIn cache, the slowest takes {slowest:.2f} times the JIT's time. The limit is {SLOWEST}.")
    return int(slowest > SLOWEST)


if __name__ == "__main__":
    sys.exit(main())
