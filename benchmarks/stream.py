"""Stream models, from Python and exported, beside fixed-size Eigen code. Exits 1 if Eigen is faster."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import cffi
import numpy as np
import torch
from harness import Table, checked, options, prepare, race
from torch import nn

import kgen
from kgen.runtime.target import runnable_targets

SAMPLES, RATE = 2048, 48_000
BLOCKS = (SAMPLES, 64, 1)
EIGEN = Path("/usr/include/eigen3")
# A kind, then the inputs and each layer's size. A model with one input ends in a Dense layer with one output.
QUICK = ["dense_16_16", "tanh_16_16", "gru_16_16", "lstm_16_16", "gru_1_8", "lstm_1_20", "lstm_1_40"]
MORE = [
    "gru_1_10",
    "gru_1_12",
    "lstm_1_12",
    "lstm_1_32",
    "lstm_1_64",
    "gru_1_8_8",
    "lstm_1_32_32",
    "tanh_1_8_8_8",
]


def layers_of(name):
    """As (kind, inputs, outputs)."""
    kind, *sizes = name.split("_")
    sizes = list(map(int, sizes))
    layers = [(kind, inputs, outputs) for inputs, outputs in pairwise(sizes)]
    return layers + [("dense", sizes[-1], 1)] * (sizes[0] == 1)


def modules_of(name):
    for kind, *sizes in layers_of(name):
        yield {"gru": nn.GRU, "lstm": nn.LSTM}.get(kind, nn.Linear)(*sizes)
        if kind == "tanh":
            yield nn.Tanh()


@torch.no_grad()
def by_torch(modules, x):
    y = torch.from_numpy(x)
    for module in modules:
        y = module(y)[0] if isinstance(module, nn.RNNBase) else module(y)
    return y.numpy()


def host_of(models, target):
    """A library that feeds each exported model, and its Eigen twin, a signal in blocks."""
    ffi, eigen = cffi.FFI(), EIGEN.exists()
    flags = ["-O3", "-DNDEBUG", "-w", "-march=haswell" if target == "avx2" else "-march=native", f"-I{EIGEN}"]
    lines = ['#include "models.h"', f'#include "{Path(__file__).resolve().with_name("stream_host.h")}"']
    for name in models:
        types = [f"{kind.capitalize()}<{inputs}, {outputs}>" for kind, inputs, outputs in layers_of(name)]
        twins = {"kgen": f"models::{name}"} | ({"eigen": f"Stack<{', '.join(types)}>"} if eigen else {})
        for label, cpp_type in twins.items():
            lines.append(f"HOST({label}_{name}, {cpp_type})")
            ffi.cdef(f"void {label}_{name}(void* x, void* y, size_t n, size_t block, const void* weights);")
    with tempfile.TemporaryDirectory() as folder:
        kgen.export(models, folder, name="models", targets=[target])
        Path(folder, "host.cpp").write_text("\n".join(lines))
        build = partial(subprocess.run, cwd=folder, check=True)
        build(["g++", "-std=c++17", "-fPIC", "-O2", "-c", "models.cpp"])
        build(["g++", "-std=c++17", "-fPIC", *flags, "-shared", "host.cpp", "models.o", "-o", "host.so"])
        return ffi, ffi.dlopen(f"{folder}/host.so")


def measure(name, model, modules, ffi, host):
    x = np.random.default_rng(0).uniform(-1, 1, (SAMPLES, model.inputs)).astype(np.float32)
    want = by_torch(modules, x)
    y = np.empty_like(want)
    blocks = list(zip(np.split(x, SAMPLES // 64), np.split(y, SAMPLES // 64), strict=True))

    def in_blocks():
        for block, out in blocks:
            model.process(block, out)

    calls = {"python": partial(model.process, x, y), "python 64": in_blocks}
    for label, call in calls.items():
        checked(f"{name}, {label}", lambda call=call: (model.reset(), call(), y)[-1], want, 2e-5)
    for side, block in [*(("kgen", block) for block in BLOCKS), *[("eigen", SAMPLES)] * EIGEN.exists()]:
        call = partial(
            getattr(host, f"{side}_{name}"), ffi.from_buffer(x), ffi.from_buffer(y), SAMPLES, block
        )
        restarted = partial(call, ffi.from_buffer(model.weights))
        checked(f"{name}, {side}", lambda restarted=restarted: restarted() or y, want, 2e-5)
        calls[block if side == "kgen" else side] = partial(call, ffi.NULL)
    return {label: seconds / SAMPLES * 1e9 for label, seconds in race(calls).items()}


def main():
    quick = options(__doc__).parse_args().quick
    prepare()
    torch.manual_seed(0)
    modules = {name: list(modules_of(name)) for name in QUICK + MORE * (not quick)}
    targets = [target.name for target in runnable_targets()]
    least = 1
    for target in targets[: 1 if quick or "avx512" not in targets else 2]:
        os.environ["KGEN_TARGET"] = target
        models = {name: kgen.stream.from_torch(each) for name, each in modules.items()}
        ffi, host = host_of(models, target)
        columns = (
            "Python",
            "times real time",
            "Python, 64",
            "C++",
            "C++, 64",
            "C++, 1",
            "Eigen",
            "Eigen / Python",
        )
        table, ratios = Table(f"Stream models on {target}: ns a sample", "", *columns), []
        for name, model in models.items():
            ns = measure(name, model, modules[name], ffi, host)
            cells = [f"{ns[label]:.1f}" for label in ("python 64", *BLOCKS)]
            if "eigen" in ns:
                ratios.append(ns["eigen"] / ns["python"])
                cells += [f"{ns['eigen']:.1f}", f"{ratios[-1]:.2f}"]
            table.row(name, f"{ns['python']:.1f}", f"{1e9 / RATE / ns['python']:,.0f}", *cells)
        if ratios:
            print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}.")
        else:
            print(f"\nEigen is not in {EIGEN}, so nothing was compared.")
        least = min([least, *ratios])
    return int(least < 1)


if __name__ == "__main__":
    sys.exit(main())
